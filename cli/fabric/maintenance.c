/* `drain`, `restore` and `reset`, for links, nodes and pods. */
#include <string.h>

#include "cli/fabric/names.h"
#include "cli/fabric/outcome.h"

static int print_outcome(struct json_object *outcome)
{
	const char *message = json_text(outcome, "message", "");

	if (json_flag(outcome, "complete"))
		cli_print("%s", message);
	return CLI_OK;
}

static int judge(struct json_object *outcome)
{
	fflush(stdout);
	if (json_length(member_of(outcome, "away")))
		cli_warning("not connected to the manager: %s",
			    names_fold(member_of(outcome, "away")));
	if (json_flag(outcome, "complete"))
		return CLI_OK;
	if (json_length(member_of(outcome, "late")))
		cli_warning("no confirmation from %s; run the command again to wait longer",
			    names_fold(member_of(outcome, "late")));
	return cli_error("%s", json_text(outcome, "message", "it is not complete"));
}

/* "link drain" is the operation link-drain, whose input is "link", and so on. */
static int run(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *input = outcome_input(cli);
	char operation[32];

	if (!input)
		return CLI_USAGE;
	snprintf(operation, sizeof(operation), "%s", cli->command->words);
	char *space = strchr(operation, ' ');

	*space = '\0';
	json_set_string(input, operation, argv[0]);
	*space = '-';
	if (cli_flag(cli, "force"))
		json_set_bool(input, "force", true);
	struct json_object *outcome = manager_invoke(cli, operation, input);

	if (!outcome)
		return CLI_FAILED;
	if (!member_of(outcome, "late"))
		json_set_array(outcome, "late");
	if (!member_of(outcome, "away"))
		json_set_array(outcome, "away");
	int status = manager_show(cli, json_object_get(outcome), print_outcome);

	if (judge(outcome))
		status = CLI_FAILED;
	json_object_put(outcome);
	return status;
}

static const struct command_option drain_options[] = {
	{ "force", NULL, "Go ahead even if that cuts a pod" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "link drain",
	  .args = "LINK",
	  .run = run,
	  .help = "Move all traffic off a link, without losing a frame",
	  .details = "Exits 0 once it is safe to pull the cable. The link stays out, also across\n"
		     "restarts, until 'link restore'.",
	  .options = drain_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "link restore",
	  .args = "LINK",
	  .run = run,
	  .help = "Put a drained or removed link back into use",
	  .details =
		  "It trains before it carries traffic. If it is still bad, it is removed again.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
	{ .words = "link reset",
	  .args = "LINK",
	  .run = run,
	  .help = "Forget a link's faults and flaps, and train it again",
	  .details = "Traffic is moved off it first, if there is another path. A drain stays.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
	{ .words = "node drain",
	  .args = "NODE",
	  .run = run,
	  .help = "Move all traffic off a switch, without losing a frame",
	  .details = "Exits 0 once it is safe to turn it off. It stays out, also across restarts,\n"
		     "until 'node restore'. An endpoint can be drained once it has left its pod.",
	  .options = drain_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "node restore",
	  .args = "NODE",
	  .run = run,
	  .help = "Put a drained node back into use",
	  .details = "Links that were drained or removed one by one stay out.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
	{ .words = "node reset",
	  .args = "NODE",
	  .run = run,
	  .help = "Reset all links of a node",
	  .details = "Traffic is moved off them first, where there is another path.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod reset",
	  .args = "POD",
	  .run = run,
	  .help = "Close a pod's connections and empty its queues",
	  .details = "Its transfers carry on over new connections. No other pod is touched.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
