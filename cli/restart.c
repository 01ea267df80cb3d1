/* `restart`: a restart of this host's ttpd that disturbs no application. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/output.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/rundir.h"

#define RETURN_S 90
#define POLL_US	 50000

static int show(const struct cli *cli, struct json_object *stats, bool restarted)
{
	const char *version = json_text(stats, "version", "?");

	if (!cli->json) {
		cli_print("ttpd %s %s", version, restarted ? "has restarted" : "needs no restart");
		return CLI_OK;
	}

	struct json_object *result = json_object_new_object();

	json_set_bool(result, "restarted", restarted);
	json_set_string(result, "version", version);
	return cli_print_json(result);
}

/* The first stats of the next daemon, or NULL. */
static struct json_object *await_successor(void)
{
	for (uint64_t deadline = clock_now() + RETURN_S * SEC; clock_now() < deadline;) {
		struct json_object *stats;

		if (!daemon_query(rundir(), "stats", &stats) &&
		    !json_object_object_get(stats, "restarting"))
			return stats;
		json_object_put(stats);
		usleep(POLL_US);
	}
	cli_error("ttpd has not come back within %d s; see 'journalctl -u ttpd'", RETURN_S);
	return NULL;
}

static struct json_object *restart(void)
{
	struct json_object *consent = daemon_ask("restart");

	if (!consent)
		return NULL;
	json_object_put(consent);
	return await_successor();
}

static int run_restart(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *stats = daemon_ask("stats");

	if (!stats)
		return CLI_FAILED;

	bool due = !cli_flag(cli, "if-pending") || json_text(stats, "pending-restart", NULL);

	if (due) {
		json_object_put(stats);
		stats = restart();
	}

	int status = stats ? show(cli, stats, due) : CLI_FAILED;

	json_object_put(stats);
	return status;
}

static const struct command_option options[] = {
	{ "if-pending", NULL, "Only if an upgrade or new settings wait for it" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "restart",
	  .run = run_restart,
	  .help = "Restart this host's ttpd, unless it is in use",
	  .details = "It fails, and changes nothing, while an application is attached or has left\n"
		     "messages unsent, and on a switch. ttpd must run under systemd.",
	  .options = options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
