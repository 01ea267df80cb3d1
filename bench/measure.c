#include "bench/measure.h"

#include <err.h>
#include <stdlib.h>

#include "cli/output.h"
#include "common/json.h"

const struct command_option measure_options[] = {
	{ "size", "BYTES", "The size of a message (default 64)" },
	{ "time", "S", "How long to measure (default 1)" },
	{ "spin", NULL, "Wait by spinning, not asleep" },
	{ 0 },
};

struct measure_options measure_read_options(const struct cli *cli, uint64_t size_min,
					    uint64_t size_max)
{
	struct measure_options options = { 64, SEC, cli_flag(cli, "spin") };

	if (cli_option_quantity(cli, "size", QUANTITY_SIZE, size_min, size_max, &options.size) ||
	    cli_option_quantity(cli, "time", QUANTITY_DURATION, MSEC, 3600 * SEC,
				&options.duration_ns))
		exit(CLI_USAGE);
	return options;
}

long must(long result, const char *what)
{
	if (result < 0)
		err(CLI_FAILED, "%s", what);
	return result;
}

void measure_ready(void)
{
	cli_note("Ready.");
}

int measure_report(uint64_t messages, uint64_t size, uint64_t elapsed_ns,
		   const struct latency *latency)
{
	struct json_object *json = json_object_new_object();
	double seconds = (double)MAX(elapsed_ns, 1) / SEC, per_second = (double)messages / seconds;

	json_object_object_add(json, "gbps",
			       cli_json_decimal(8 * (double)size * per_second / 1e9, 6));
	json_object_object_add(json, "ops-per-second", cli_json_decimal(per_second, 1));
	json_object_object_add(json, "seconds", cli_json_decimal(seconds, 6));
	if (latency)
		latency_report(latency, json);
	return cli_print_json(json);
}

int main(int argc, char **argv)
{
	return command_main(argc, argv);
}
