/* `metrics`: what Prometheus would read from this node. */
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/output.h"

static int print_metrics(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *reply = daemon_ask("metrics");

	if (!reply)
		return CLI_FAILED;
	if (cli->json)
		return cli_print_json(reply);
	fputs(json_text(reply, "text", ""), stdout);
	json_object_put(reply);
	return CLI_OK;
}

static const struct command commands[] = {
	{ .words = "metrics",
	  .run = print_metrics,
	  .help = "Print this node's Prometheus metrics",
	  .details = "They are what ttpd --metrics serves. This needs no TCP port, and suits the\n"
		     "textfile collector of node_exporter.",
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
