/* `ttpcli lab run`: which ranks to start, and where. */
#include <string.h>
#include <unistd.h>

#include "cli/lab/launch.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "common/clock.h"

static int place_ranks(struct launch *launch, const char *pod, unsigned per_node)
{
	struct lab_members members;

	if (lab_pod_members(launch->lab, pod, &members))
		return CLI_FAILED;
	if (members.count * per_node > LAUNCH_RANKS_MAX)
		return cli_error("that is more than %d ranks; lower --per-node", LAUNCH_RANKS_MAX);
	for (; launch->size < members.count * per_node; launch->size++)
		launch->nodes[launch->size] = members.nodes[launch->size / per_node];
	return CLI_OK;
}

static bool asks_for_json(char **command)
{
	for (; *command; command++)
		if (strcmp(*command, "--json") == 0)
			return true;
	return false;
}

static int run_ranks(struct cli *cli, UNUSED int argc, char **argv)
{
	struct lab lab;
	struct launch launch = { .lab = &lab, .command = argv + 1, .grace_ns = 10 * SEC };
	uint64_t per_node = 1;
	char group[LAB_NAME_MAX + 16];

	if (cli_option_quantity(cli, "per-node", QUANTITY_NUMBER, 1, LAUNCH_PER_NODE_MAX,
				&per_node) ||
	    cli_option_quantity(cli, "grace", QUANTITY_DURATION, 0, 3600 * SEC, &launch.grace_ns))
		return CLI_USAGE;
	snprintf(group, sizeof(group), "%.*s-%d", LAB_NAME_MAX, argv[0], getpid());
	launch.group = cli_option(cli, "group") ?: group;
	launch.label_errors = !cli_flag(cli, "no-labels");
	launch.label_output = launch.label_errors && !asks_for_json(launch.command);
	int status = lab_open_to_enter(&lab) || place_ranks(&launch, argv[0], (unsigned)per_node);

	if (status == CLI_OK)
		status = launch_run(&launch);
	lab_close(&lab);
	return status;
}

static const struct command_option options[] = {
	{ "per-node", "N", "Ranks on each endpoint, up to 64 (default 1)" },
	{ "group", "NAME", "The group's name (default: one that no other run has)" },
	{ "grace", "S", "How long ranks may go on after a failure or a signal (default 10)" },
	{ "no-labels", NULL, "Do not put the rank and the node before each line" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "lab run",
	  .args = "POD -- COMMAND...",
	  .run = run_ranks,
	  .help = "Run a command on every endpoint of a pod, as the ranks of a group",
	  .details =
		  "Ranks follow the nodes' ids. Each has TTP_GROUP, TTP_RANK, TTP_SIZE and "
		  "TTP_NODE\n"
		  "set, and no input. If COMMAND has --json, its standard output gets no labels.\n"
		  "The exit status is that of the first rank to fail. Signals are passed on, and "
		  "a\n"
		  "second Ctrl-C kills.\n"
		  "Example: ttpcli lab run train -- ttpcli perf allreduce",
	  .options = options },
};
REGISTER_COMMANDS(commands)
