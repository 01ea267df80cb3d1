#include "cli/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/suggest.h"

#define FRACTION_DIGITS_MAX 18

struct unit {
	const char *shown;     /* by format_quantity(), or NULL */
	const char *spellings; /* each ends with a comma */
	uint64_t scale;
};

static const struct kind {
	const char *example;
	struct unit units[9]; /* those that are shown come smallest first */
} kinds[] = {
	[QUANTITY_NUMBER] = { "a whole number", { { NULL, ",", 1 } } },
	[QUANTITY_SIZE] = { "a size such as 64, 16K or 1MiB",
			    { { " B", ",B,", 1 },
			      { " KiB", "k,K,KiB,", KIB },
			      { " MiB", "m,M,MiB,", MIB },
			      { " GiB", "g,G,GiB,", UINT64_C(1) << 30 },
			      { " TiB", "T,TiB,", UINT64_C(1) << 40 },
			      { NULL, "kB,KB,", 1000 },
			      { NULL, "MB,", 1000000 },
			      { NULL, "GB,", 1000000000 } } },
	[QUANTITY_RATE] = { "a rate such as 500mbit or 1gbit",
			    { { " b/s", "bit,bps,b/s,bit/s,", 1 },
			      { " kb/s", "k,K,kbit,Kbit,kbps,Kbps,kb/s,Kb/s,kbit/s,", 1000 },
			      { " Mb/s", "m,M,mbit,Mbit,mbps,Mbps,mb/s,Mb/s,Mbit/s,", 1000000 },
			      { " Gb/s", "g,G,gbit,Gbit,gbps,Gbps,gb/s,Gb/s,Gbit/s,",
				1000000000 } } },
	[QUANTITY_DURATION] = { "seconds, or a time such as 10ms",
				{ { " ns", "ns,", 1 },
				  { " us", "us,", USEC },
				  { " ms", "ms,", MSEC },
				  { " s", ",s,", SEC },
				  { NULL, "m,min,", 60 * SEC },
				  { " h", "h,", 3600 * SEC } } },
	[QUANTITY_PERCENT] = { "a percentage such as 1% or 0.1%", { { "%", ",%,", PERCENT } } },
};

/* 0 if the kind has no such unit. */
static uint64_t unit_scale(enum quantity kind, const char *text)
{
	size_t length = strlen(text);

	for (const struct unit *unit = kinds[kind].units; unit->spellings; unit++)
		for (const char *at = unit->spellings; *at; at = strchr(at, ',') + 1)
			if (strcspn(at, ",") == length && strncmp(at, text, length) == 0)
				return unit->scale;
	return 0;
}

bool parse_quantity(enum quantity kind, const char *text, uint64_t *value)
{
	bool whole = kind == QUANTITY_NUMBER;
	bool hexadecimal = whole && text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
	uint64_t divisor = 1;
	char *end;

	if (!isdigit((unsigned char)text[*text == '.' && !whole]))
		return false;
	errno = 0;
	unsigned __int128 number = strtoull(text, &end, hexadecimal ? 16 : 10);

	if (errno == ERANGE)
		return false;
	if (*end == '.' && !whole) {
		size_t digits = strspn(++end, "0123456789");

		if (!digits)
			return false;
		for (size_t i = 0; i < MIN(digits, FRACTION_DIGITS_MAX); i++, divisor *= 10)
			number = number * 10 + (unsigned)(end[i] - '0');
		end += digits;
	}
	uint64_t scale = unit_scale(kind, end);

	if (!scale || __builtin_mul_overflow(number, scale, &number))
		return false;
	/* Scripts pass 0.30000000000000004 seconds. Half a byte, or too little to count, is a slip.
	 */
	unsigned __int128 rounded = number / divisor + (2 * (number % divisor) >= divisor);

	if ((kind == QUANTITY_SIZE && number % divisor) || (number && !rounded) ||
	    rounded > UINT64_MAX)
		return false;
	*value = (uint64_t)rounded;
	return true;
}

struct quantity_text format_quantity(enum quantity kind, uint64_t value)
{
	const struct unit *best = kinds[kind].units;
	struct quantity_text out;

	for (const struct unit *unit = best; unit->spellings; unit++)
		if (unit->shown && value >= unit->scale)
			best = unit;
	const char *shown = best->shown ? best->shown : "";
	double scaled = (double)value / (double)best->scale;

	if (value % best->scale == 0)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / best->scale, shown);
	else
		snprintf(out.text, sizeof(out.text), scaled < 100 ? "%.3g%s" : "%.0f%s", scaled,
			 shown);
	return out;
}

int cli_quantity(const struct cli *cli, const char *what, const char *text, enum quantity kind,
		 uint64_t min, uint64_t max, uint64_t *value)
{
	uint64_t parsed;

	if (!parse_quantity(kind, text, &parsed))
		return cli_usage(cli, "%s must be %s, not '%s'", what, kinds[kind].example, text);
	if (parsed < min || parsed > max)
		return cli_usage(cli, "%s must be from %s to %s, not '%s'", what,
				 format_quantity(kind, min).text, format_quantity(kind, max).text,
				 text);
	*value = parsed;
	return CLI_OK;
}

int cli_option_quantity(const struct cli *cli, const char *name, enum quantity kind, uint64_t min,
			uint64_t max, uint64_t *value)
{
	const char *text = cli_option(cli, name);
	char what[64];

	snprintf(what, sizeof(what), "--%s", name);
	return text ? cli_quantity(cli, what, text, kind, min, max, value) : CLI_OK;
}

int cli_choice(const struct cli *cli, const char *what, const char *text,
	       const char *const *choices, unsigned *index)
{
	struct suggestion suggestion;
	char list[256] = "";

	suggest_start(&suggestion, text);
	for (unsigned i = 0; choices[i]; i++) {
		const char *separator = choices[i + 1] ? ", " : " or ";
		size_t used = strlen(list);

		if (strcmp(choices[i], text) == 0) {
			*index = i;
			return CLI_OK;
		}
		suggest_consider(&suggestion, choices[i]);
		snprintf(list + used, sizeof(list) - used, "%s%s", i ? separator : "", choices[i]);
	}
	return cli_usage(cli, "%s must be %s, not '%s'%s", what, list, text,
			 suggest_text(&suggestion));
}
