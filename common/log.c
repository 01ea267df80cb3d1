#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"

#define LOG_LINE_MAX 2048
#define LOG_BURST    10

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
	threshold = level;
}

void log_write(enum log_level level, const char *format, ...)
{
	static const char *const prefixes[] = { "error: ", "warning: ", "", "debug: " };
	char text[LOG_LINE_MAX], escaped[4 * LOG_LINE_MAX];
	char *out = escaped;
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	for (const char *in = text; *in; in++) {
		unsigned char byte = (unsigned char)*in;

		if (byte < ' ' || byte == 0x7f)
			out += snprintf(out, 5, "\\x%02x", byte);
		else
			*out++ = *in;
	}
	*out = '\0';
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, prefixes[level], escaped);
}

bool log_allowed(struct log_limit *limit)
{
	uint64_t now = clock_now();

	if (limit->busy_until_ns >= now + (LOG_BURST - 1) * SEC + 1)
		return false;
	limit->busy_until_ns = MAX(limit->busy_until_ns, now) + SEC;
	return true;
}
