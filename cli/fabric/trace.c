/* `trace`: the paths between two endpoints. */
#include "cli/fabric/link.h"
#include "cli/fabric/manager.h"

static void print_path(struct table *table, size_t number, struct json_object *hops)
{
	for (size_t i = 0; i < json_length(hops); i++) {
		struct json_object *hop = json_object_array_get_idx(hops, i);
		struct json_object *ends[] = { member_of(hop, "from"), member_of(hop, "to") };
		const char *state = json_text(hop, "state", "?");

		if (i)
			table_cell(table, "%s", "");
		else
			table_cell(table, "%zu", number);
		for (size_t end = 0; end < ARRAY_SIZE(ends); end++)
			table_cell(table, "%s:%s", json_text(ends[end], "node", "?"),
				   json_text(ends[end], "port", "?"));
		table_cell(table, "%s", json_text(hop, "link", "?"));
		table_cell_color(table, link_color(state), "%s", state);
	}
}

static int print_trace(struct json_object *trace)
{
	struct table *table = table_new(">PATH", "FROM", "TO", "LINK", "STATE");
	size_t number = 0;

	json_for_each(path, member_of(trace, "path"))
		print_path(table, ++number, member_of(path, "hop"));

	int status = table_print(table);

	if (json_flag(trace, "truncated"))
		cli_print("there are more paths than these");
	if (!json_flag(trace, "reachable"))
		cli_print_color(COLOR_BAD, "no path: %s", json_text(trace, "reason", "?"));
	else if (member_of(trace, "reason"))
		cli_print("%s", json_text(trace, "reason", ""));
	return status;
}

static int run_trace(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *input = json_object_new_object();

	json_set_string(input, "from", argv[0]);
	json_set_string(input, "to", argv[1]);

	struct json_object *trace = manager_invoke(cli, "trace", input);
	bool reachable = json_flag(trace, "reachable");

	if (trace && !member_of(trace, "path"))
		json_set_array(trace, "path");
	return manager_show(cli, trace, print_trace) || !reachable ? CLI_FAILED : CLI_OK;
}

static const struct command commands[] = {
	{ .words = "trace",
	  .args = "NODE NODE",
	  .run = run_trace,
	  .help = "Show the paths from one endpoint to another, or why there is none",
	  .details = "Exits 1 if there is none.",
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
