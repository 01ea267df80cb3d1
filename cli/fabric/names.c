#include "cli/fabric/names.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/daemon.h"
#include "cli/output.h"
#include "model/range.h"

#define DIGITS_MAX 9

/* A name, split before its trailing digits. */
struct numbered {
	const char *text;
	int stem, digits;
	unsigned long number;
};

static struct numbered split(struct json_object *names, size_t index)
{
	const char *text = json_object_get_string(json_object_array_get_idx(names, index));
	struct numbered name = { .text = text ? text : "" };

	name.stem = (int)strlen(name.text);
	while (name.stem && name.digits < DIGITS_MAX &&
	       isdigit((unsigned char)name.text[name.stem - 1])) {
		name.stem--;
		name.digits++;
	}
	name.number = strtoul(name.text + name.stem, NULL, 10);
	return name;
}

static bool same_stem(struct numbered a, struct numbered b)
{
	return a.digits && b.digits && a.stem == b.stem && !strncmp(a.text, b.text, (size_t)a.stem);
}

/* Whether a range that starts at `first` has `name` after so many steps. */
static bool continues(struct numbered first, size_t steps, struct numbered name)
{
	char digits[32];

	snprintf(digits, sizeof(digits), "%0*lu", first.digits, first.number + steps);
	return !strcmp(name.text + name.stem, digits);
}

static void write_ranges(FILE *out, struct json_object *names, size_t start, size_t end)
{
	for (size_t at = start, next; at < end; at = next) {
		struct numbered first = split(names, at);

		for (next = at + 1; next < end && continues(first, next - at, split(names, next));)
			next++;
		fprintf(out, "%s%s", at > start ? "," : "", first.text + first.stem);
		if (next - at > 1)
			fprintf(out, "-%s", split(names, next - 1).text + first.stem);
	}
}

static int compare(const void *a, const void *b)
{
	const char *left = json_object_get_string(*(struct json_object *const *)a);
	const char *right = json_object_get_string(*(struct json_object *const *)b);

	return strverscmp(left ? left : "", right ? right : "");
}

const char *names_fold(struct json_object *names)
{
	static char *text;
	size_t count = json_length(names), size;

	free(text);
	text = NULL;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return "?";
	if (count)
		json_object_array_sort(names, compare);
	for (size_t at = 0, next; at < count; at = next) {
		struct numbered first = split(names, at);

		for (next = at + 1; next < count && same_stem(first, split(names, next));)
			next++;
		fputs(at ? "," : "", out);
		if (next - at == 1) {
			fputs(first.text, out);
			continue;
		}
		fprintf(out, "%.*s[", first.stem, first.text);
		write_ranges(out, names, at, next);
		fputc(']', out);
	}
	return fclose(out) ? "?" : text;
}

static int append_name(void *names, const char *name)
{
	return json_object_array_add(names, json_object_new_string(name)) ? -ENOMEM : 0;
}

struct json_object *names_expand(char **arguments)
{
	struct json_object *names = json_object_new_array();
	struct fabric_error error = { .message = "out of memory" };

	for (; *arguments; arguments++) {
		if (!range_expand(*arguments, append_name, names, &error))
			continue;
		cli_error("%s", error.message);
		json_object_put(names);
		return NULL;
	}
	return names;
}
