#include "cli/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"

bool output_has_color(FILE *stream)
{
	const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");

	if ((refused && *refused) || (terminal && strcmp(terminal, "dumb") == 0))
		return false;
	return isatty(fileno(stream));
}

const char *output_color_sequence(enum color color)
{
	static const char *const sequences[] = {
		[COLOR_NONE] = "\033[0m", [COLOR_GOOD] = "\033[32m", [COLOR_WARNING] = "\033[33m",
		[COLOR_BAD] = "\033[31m", [COLOR_DIM] = "\033[2m",   [COLOR_BOLD] = "\033[1m",
	};

	return sequences[color];
}

/* The length of the control character at `text`, or 0. Those of C1 take two bytes in UTF-8. */
static size_t control_length(const unsigned char *text)
{
	if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] <= 0x9f)
		return 2;
	return text[0] < ' ' || text[0] == 0x7f;
}

char *output_vformat(const char *format, va_list args)
{
	char *text;
	int length = vasprintf(&text, format, args);

	if (length < 0)
		return NULL;
	char *escaped = malloc(4 * (size_t)length + 1), *out = escaped;

	for (const unsigned char *in = (const unsigned char *)text; escaped && *in;) {
		size_t control = control_length(in);

		if (!control)
			*out++ = (char)*in++;
		while (control--)
			out += snprintf(out, 5, "\\x%02x", *in++);
	}
	if (escaped)
		*out = '\0';
	free(text);
	return escaped;
}

__attribute__((format(printf, 4, 0))) static void
print_line(FILE *stream, enum color color, const char *prefix, const char *format, va_list args)
{
	char *text = output_vformat(format, args);
	bool colored = color != COLOR_NONE && output_has_color(stream);

	/* Keeps the order when both streams go to one place. */
	if (stream == stderr)
		fflush(stdout);
	fprintf(stream, "%s%s%s%s\n", colored ? output_color_sequence(color) : "", prefix,
		text ? text : "out of memory", colored ? output_color_sequence(COLOR_NONE) : "");
	free(text);
}

#define PRINT_ARGUMENTS(stream, color, prefix, format)           \
	do {                                                     \
		va_list args;                                    \
		va_start(args, format);                          \
		print_line(stream, color, prefix, format, args); \
		va_end(args);                                    \
	} while (0)

void cli_verror(const char *format, va_list args)
{
	print_line(stderr, COLOR_NONE, "ttpcli: ", format, args);
}

int cli_error(const char *format, ...)
{
	PRINT_ARGUMENTS(stderr, COLOR_NONE, "ttpcli: ", format);
	return CLI_FAILED;
}

void cli_warning(const char *format, ...)
{
	PRINT_ARGUMENTS(stderr, COLOR_WARNING, "ttpcli: warning: ", format);
}

void cli_note(const char *format, ...)
{
	PRINT_ARGUMENTS(stderr, COLOR_NONE, "", format);
}

void cli_print(const char *format, ...)
{
	PRINT_ARGUMENTS(stdout, COLOR_NONE, "", format);
}

void cli_print_color(enum color color, const char *format, ...)
{
	PRINT_ARGUMENTS(stdout, color, "", format);
}

int cli_print_json(struct json_object *json)
{
	int flags =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text = json ? json_object_to_json_string_ext(json, flags) : NULL;
	int status = text ? CLI_OK : cli_error("out of memory");

	if (text)
		puts(text);
	json_object_put(json);
	return status;
}

struct json_object *cli_json_decimal(double value, int decimals)
{
	char text[64];

	snprintf(text, sizeof(text), "%.*f", decimals, value);
	return json_object_new_double_s(value, text);
}
