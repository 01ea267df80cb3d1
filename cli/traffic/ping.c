/* `ttpcli ping`. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/latency.h"
#include "cli/traffic/peer.h"
#include "common/clock.h"
#include "common/json.h"

#define PING_SIZE_MAX ((uint64_t)MIB)

struct ping {
	struct peer peer;
	uint64_t count, interval_ns, size, sent;
	struct latency latency;
	bool quiet;
};

static volatile sig_atomic_t stopping;

static void on_signal(UNUSED int number)
{
	stopping = 1;
}

static void sleep_until(uint64_t time)
{
	const struct timespec until = { (time_t)(time / SEC), (long)(time % SEC) };

	if (time > clock_now() && !stopping)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* Returns 0 or an error of libttp. */
static int send_pings(struct ping *ping)
{
	const struct peer *peer = &ping->peer;
	/* Beforehand, so that no sample includes the handshake. */
	int err = ttp_connect(peer->endpoint, peer->address, TTP_FOREVER);

	if (err)
		ping->sent++;
	while (!err && !stopping && ping->sent < ping->count) {
		uint64_t next = clock_now() + ping->interval_ns, rtt_ns;

		ping->sent++;
		err = ttp_ping(peer->endpoint, peer->address.node, peer->address.channel,
			       ping->size, &rtt_ns, TTP_FOREVER);
		if (err)
			break;
		latency_add(&ping->latency, rtt_ns);
		if (!ping->quiet) {
			cli_print("%" PRIu64 " bytes from %s: number %" PRIu64 ", %s", ping->size,
				  peer->name, ping->sent,
				  format_quantity(QUANTITY_DURATION, rtt_ns).text);
			fflush(stdout);
		}
		if (ping->sent < ping->count)
			sleep_until(next);
	}
	return err;
}

static int report(const struct cli *cli, const struct ping *ping)
{
	if (!cli->json) {
		cli_print("%" PRIu64 " sent, %" PRIu64 " received", ping->sent,
			  ping->latency.count);
		latency_print(&ping->latency);
		return CLI_OK;
	}
	struct json_object *json = json_object_new_object();

	json_set_uint(json, "sent", ping->sent);
	json_set_uint(json, "received", ping->latency.count);
	latency_report(&ping->latency, json);
	return cli_print_json(json);
}

static int run_ping(struct cli *cli, UNUSED int argc, char **argv)
{
	const struct sigaction stop = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
	struct ping ping = { .peer = { .name = argv[0] },
			     .count = 5,
			     .interval_ns = 100 * MSEC,
			     .size = 64,
			     .quiet = cli->json || cli_flag(cli, "quiet") };

	if (peer_read_options(cli, &ping.peer.address) ||
	    cli_option_quantity(cli, "count", QUANTITY_NUMBER, 1, UINT32_MAX, &ping.count) ||
	    cli_option_quantity(cli, "interval", QUANTITY_DURATION, 0, 3600 * SEC,
				&ping.interval_ns) ||
	    cli_option_quantity(cli, "size", QUANTITY_SIZE, 0, PING_SIZE_MAX, &ping.size))
		return CLI_USAGE;
	int status = peer_listen(&ping.peer.endpoint, TTP_ANY_SERVICE) || peer_resolve(&ping.peer);

	if (status == CLI_OK) {
		sigaction(SIGINT, &stop, NULL);
		sigaction(SIGTERM, &stop, NULL);
		int err = send_pings(&ping);

		if (err && err != -EINTR)
			status = peer_error(&ping.peer, err);
		status |= report(cli, &ping) || !ping.latency.count;
	}
	ttp_close(ping.peer.endpoint);
	return status;
}

static const struct command_option options[] = {
	{ "count", "N", "Send this many (default 5)" },
	{ "interval", "S", "Seconds from one to the next (default 0.1)" },
	{ "size", "BYTES", "The size of each, up to 1 MiB (default 64)" },
	{ "channel", "normal|urgent|bulk", "The virtual channel (default normal)" },
	{ "quiet", NULL, "Print only the summary" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "ping",
	  .args = "NODE",
	  .run = run_ping,
	  .help = "Time round trips to a node's daemon",
	  .details = "Pings are reliable messages: a lost frame makes one slow, and only a node\n"
		     "that cannot be reached makes one fail. Ctrl-C prints the summary so far.",
	  .options = options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
