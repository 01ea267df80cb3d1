/* `link test`, and the words for its figures that `link show` uses for a training too. */
#include <stdlib.h>
#include <string.h>

#include "cli/fabric/link.h"
#include "cli/fabric/manager.h"
#include "cli/parse.h"

#define TIME_MAX     (600 * SEC)
#define FRAMES_MAX   120000000
#define RATE_MIN     UINT64_C(1000000)
#define RATE_MAX     (UINT64_C(100000) * RATE_MIN)
#define BER_DEFAULT  "1e-12"
#define BER_LEAST    1e-15
#define BER_GREATEST 1e-3

static const char *const directions[] = { "a-to-b", "b-to-a" };

static double rate_of(struct json_object *direction, const char *name, const char *suffix)
{
	char key[64];

	snprintf(key, sizeof(key), "%s%s", name, suffix);
	return json_object_get_double(member_of(direction, key));
}

void link_rates_to_numbers(struct json_object *result)
{
	for (size_t i = 0; i < ARRAY_SIZE(directions); i++) {
		struct json_object *direction = member_of(result, directions[i]);

		if (!json_object_is_type(direction, json_type_object))
			continue;
		json_object_object_foreach(direction, key, value) {
			if (!strstr(key, "-error-rate"))
				continue;
			double rate = json_object_get_double(value);
			char text[32];

			snprintf(text, sizeof(text), "%.4g", rate);
			json_object_object_add(direction, key,
					       json_object_new_double_s(rate, text));
		}
	}
}

struct short_text link_error_rate(struct json_object *direction, const char *name)
{
	double estimate = rate_of(direction, name, ""), upper = rate_of(direction, name, "-upper");
	struct short_text shown;

	if (estimate > 0)
		snprintf(shown.text, sizeof(shown.text), "%.1e (%.1e to %.1e)", estimate,
			 rate_of(direction, name, "-lower"), upper);
	else
		snprintf(shown.text, sizeof(shown.text), "below %.1e", upper);
	return shown;
}

static const struct row {
	const char *label, *key;
	const char *absent; /* NULL leaves the row out unless a direction has more than 0 */
} rows[] = {
	{ "verdict", "verdict", "?" },
	{ "frames sent", "frames", "?" },
	{ "  in ms", "duration-ms", "?" },
	{ "  at Mb/s", "rate-mbps", "?" },
	{ "lost", "lost-frames", "?" },
	{ "arrived damaged", "damaged-frames", "?" },
	{ "  corrected words", "corrected-words", "?" },
	{ "  uncorrectable words", "uncorrectable-words", "?" },
	{ "dropped by the host", "dropped-by-host", NULL },
	{ "dropped by host or cable", "unaccounted-frames", NULL },
	{ "NIC: FCS errors", "fcs-errors", "no counter" },
	{ "NIC: corrected by FEC", "fec-corrected", "no counter" },
	{ "NIC: uncorrectable", "fec-uncorrectable", "no counter" },
};

static enum color color_of(const char *verdict)
{
	if (!strcmp(verdict, "good"))
		return COLOR_GOOD;
	if (!strcmp(verdict, "bad"))
		return COLOR_BAD;
	return !strcmp(verdict, "marginal") || !strcmp(verdict, "inconclusive") ? COLOR_WARNING
										: COLOR_NONE;
}

static int print_figures(struct json_object *const ways[2])
{
	struct table *table = table_new("", "", "");

	table_cell(table, "%s", "");
	for (int side = 0; side < 2; side++)
		table_cell_color(table, COLOR_BOLD, "%s -> %s", json_text(ways[side], "from", "?"),
				 json_text(ways[side], "to", "?"));
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		if (!row->absent && !json_number(ways[0], row->key) &&
		    !json_number(ways[1], row->key))
			continue;
		table_cell(table, "%s", row->label);
		for (int side = 0; side < 2; side++) {
			const char *text =
				json_text(ways[side], row->key, row->absent ? row->absent : "0");

			table_cell_color(table, color_of(text), "%s", text);
		}
	}
	table_cell(table, "frame error rate");
	for (int side = 0; side < 2; side++)
		table_cell(table, "%s", link_error_rate(ways[side], "frame-error-rate").text);
	table_cell(table, "bit error rate");
	for (int side = 0; side < 2; side++)
		table_cell(table, "%s", link_error_rate(ways[side], "bit-error-rate").text);
	return table_print(table);
}

static int print_result(struct json_object *result, double ber)
{
	struct json_object *const ways[2] = { member_of(result, directions[0]),
					      member_of(result, directions[1]) };

	if (!ways[0] || !ways[1])
		return CLI_OK;

	int status = print_figures(ways);
	uint64_t seconds = MAX(json_number(ways[0], "seconds-for-wanted-ber"),
			       json_number(ways[1], "seconds-for-wanted-ber"));

	cli_print("%s", "");
	cli_print("Frames of %s bytes. The bounds have a confidence of %s%%.",
		  json_text(result, "frame-size", "?"),
		  json_text(result, "confidence-percent", "?"));
	if (seconds)
		cli_print("At this rate, a bit error rate below %g takes %ju s without an error to "
			  "show.",
			  ber, (uintmax_t)seconds);
	return status;
}

static int read_ber(const struct cli *cli, double *ber)
{
	const char *text = cli_option(cli, "ber");
	char *end;

	*ber = strtod(text ? text : BER_DEFAULT, &end);
	if (*end || !(*ber >= BER_LEAST && *ber <= BER_GREATEST))
		return cli_usage(cli, "--ber must be from %g to %g, as in " BER_DEFAULT, BER_LEAST,
				 BER_GREATEST);
	return CLI_OK;
}

/* NULL after wrong usage. */
static struct json_object *read_options(const struct cli *cli, double *ber)
{
	uint64_t time = 0, frames = 0, rate = 0;
	char decimal[32];

	if (cli_option_quantity(cli, "time", QUANTITY_DURATION, MSEC, TIME_MAX, &time) ||
	    cli_option_quantity(cli, "frames", QUANTITY_NUMBER, 1, FRAMES_MAX, &frames) ||
	    cli_option_quantity(cli, "rate", QUANTITY_RATE, RATE_MIN, RATE_MAX, &rate) ||
	    read_ber(cli, ber))
		return NULL;

	struct json_object *input = json_object_new_object();

	if (time)
		json_set_uint(input, "duration-ms", time / MSEC);
	if (frames)
		json_set_uint(input, "frames", frames);
	if (rate)
		json_set_uint(input, "rate-mbps", rate / RATE_MIN);
	snprintf(decimal, sizeof(decimal), "%.18f", *ber);
	json_set_string(input, "wanted-ber", decimal);
	json_set_string(input, "partner", cli_option(cli, "partner"));
	return input;
}

/* Takes `input`. NULL once the failure is reported. */
static struct json_object *invoke(const struct cli *cli, struct json_object *input)
{
	uint64_t ms = json_number(input, "duration-ms");
	struct json_object *result = NULL;
	struct client client;

	if (manager_open(cli, &client)) {
		json_object_put(input);
		return NULL;
	}
	/* Across an unmanaged switch it may run twice. */
	client.timeout_ms += 2 * (long)(ms || !member_of(input, "frames") ? ms : TIME_MAX / MSEC);
	if (client_invoke(&client, "link-test", input, &result))
		cli_error("%s", client.error);
	client_close(&client);
	return result;
}

static int link_test(struct cli *cli, UNUSED int argc, char **argv)
{
	double ber;
	struct json_object *input = read_options(cli, &ber);

	if (!input)
		return CLI_USAGE;
	json_set_string(input, "link", argv[0]);

	struct json_object *result = invoke(cli, input);

	if (!result)
		return CLI_FAILED;
	link_rates_to_numbers(result);

	const char *verdict = json_text(result, "verdict", "");
	const char *message = json_text(result, "message", "the manager gave no verdict");
	int status =
		cli->json ? cli_print_json(json_object_get(result)) : print_result(result, ber);

	fflush(stdout);
	if (strcmp(verdict, "good") != 0 && strcmp(verdict, "marginal") != 0)
		status = cli_error("%s", message);
	else if (!cli->json)
		cli_print_color(color_of(verdict), "%s", message);
	json_object_put(result);
	return status;
}

static const struct command_option options[] = {
	{ "time", "S", "How long to send, up to 10m" },
	{ "frames", "N", "How many frames to send each way" },
	{ "rate", "RATE", "How fast to send, as in 2gbit (20,000 frames a second)" },
	{ "ber", "RATE",
	  "The bit error rate for which to say how long a test needs (" BER_DEFAULT ")" },
	{ "partner", "LINK", "Across an unmanaged switch: the link to test with" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "link test",
	  .args = "LINK",
	  .run = link_test,
	  .help = "Measure a cable's error rate in each direction",
	  .details = "Both ends send full-size frames: 100,000 or for 10 s, unless --frames or "
		     "--time\n"
		     "is given. It works in every state but miswired, and changes none. On a link\n"
		     "that is in use it takes at most a sixteenth of the rate.\n"
		     "Exits 1 if the link is bad, or could not be judged.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
