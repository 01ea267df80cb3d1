/* `ttpcli perf bw`, `rate` and `lat`. */
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/latency.h"
#include "cli/traffic/pattern.h"
#include "cli/traffic/peer.h"
#include "cli/traffic/perf_in_place.h"
#include "cli/traffic/progress.h"
#include "common/clock.h"
#include "common/json.h"

#define SMALL_MESSAGE 64
#define LARGE_MESSAGE (256 * KIB)
/* Reading the clock costs about as much as sending a small message. */
#define BYTES_PER_CLOCK (16 * KIB)

struct measurement {
	struct peer peer;
	struct pattern pattern;
	enum note_kind offer;
	struct in_place_sender in_place;
	uint64_t size, duration_ns;
	uint64_t messages;
	uint64_t elapsed_ns; /* as the server saw it, up to the last message that it took */
	struct latency latency;
};

static int send_next(struct measurement *run)
{
	uint64_t number = run->messages++;
	int err = run->offer == NOTE_IN_PLACE ? in_place_send(&run->in_place, number)
					      : ttp_send(run->peer.endpoint, run->peer.address,
							 pattern_message(&run->pattern, number),
							 run->size, TTP_FOREVER);

	return err ? peer_send_failed(&run->peer, err) : CLI_OK;
}

static int stream(struct measurement *run)
{
	uint64_t burst = MAX(BYTES_PER_CLOCK / MAX(run->size, SMALL_MESSAGE), 1);
	uint64_t end = clock_now() + run->duration_ns;

	do {
		for (uint64_t i = 0; i < burst; i++)
			if (send_next(run))
				return CLI_FAILED;
		progress_update(run->messages * run->size);
	} while (clock_now() < end);
	return CLI_OK;
}

static int await_echo(struct measurement *run)
{
	struct ttp_message message = { 0 };
	ssize_t size;

	do {
		size = ttp_recv(run->peer.endpoint, run->pattern.buffer, run->pattern.capacity,
				&message, TTP_TRUNCATE, TTP_FOREVER);
	} while (!failed_locally(size, &message) && !same_address(message.from, run->peer.address));
	if (size < 0)
		return peer_error(&run->peer, (int)size);
	if (message.size == run->size &&
	    memcmp(run->pattern.buffer, pattern_message(&run->pattern, run->messages - 1),
		   run->size) == 0)
		return CLI_OK;
	struct note note = note_parse(run->pattern.buffer, (size_t)size);

	if (note.kind == NOTE_FAIL)
		return peer_unexpected(&run->peer, &note);
	progress_stop();
	return cli_error("%s: data check failed: the answer has wrong bytes", run->peer.name);
}

static int ping_pong(struct measurement *run)
{
	uint64_t now = clock_now(), end = now + run->duration_ns;

	do {
		uint64_t sent_at = now;

		if (send_next(run) || await_echo(run))
			return CLI_FAILED;
		now = clock_now();
		latency_add(&run->latency, now - sent_at);
		progress_update(run->messages * run->size);
	} while (now < end);
	return CLI_OK;
}

static int measure(struct measurement *run)
{
	struct peer *peer = &run->peer;

	if (!pattern_reserve(&run->pattern, run->size))
		return cli_error("out of memory");
	if (peer_offer(peer, run->offer, run->size))
		return CLI_FAILED;
	int err = run->offer == NOTE_IN_PLACE
			  ? in_place_open(&run->in_place, peer, &run->pattern, run->size)
			  : 0;

	if (err)
		return cli_error("%s", ttp_strerror(err));
	progress_start("measuring:", 0);
	if (run->offer == NOTE_ECHO ? ping_pong(run) : stream(run))
		return CLI_FAILED;
	err = note_send(peer->endpoint, peer->address, NOTE_END, run->messages,
			run->size == NOTE_HEADER ? "." : NULL, TTP_FOREVER);
	if (!err)
		err = ttp_flush(peer->endpoint, peer->address, TTP_FOREVER);
	if (err)
		return peer_send_failed(peer, err);
	int status = peer_expect(peer, NOTE_DONE, &run->elapsed_ns, TTP_FOREVER);

	progress_stop();
	return status;
}

static int report(const struct cli *cli, const struct measurement *run)
{
	double seconds = (double)MAX(run->elapsed_ns, 1) / SEC;
	double per_second = (double)run->messages / seconds;
	double bits_per_second = 8 * (double)run->size * per_second;

	if (!cli->json) {
		cli_print("%s, %.0f %s a second (%" PRIu64 " of %s in %.2f s, checked)",
			  format_quantity(QUANTITY_RATE, (uint64_t)bits_per_second).text,
			  per_second, run->latency.count ? "round trips" : "messages",
			  run->messages, format_quantity(QUANTITY_SIZE, run->size).text, seconds);
		latency_print(&run->latency);
		return CLI_OK;
	}
	struct json_object *json = json_object_new_object();

	json_object_object_add(json, "gbps", cli_json_decimal(bits_per_second / 1e9, 6));
	json_object_object_add(json, "ops-per-second", cli_json_decimal(per_second, 1));
	if (run->latency.count)
		latency_report(&run->latency, json);
	json_set_uint(json, "size", run->size);
	json_set_uint(json, "messages", run->messages);
	json_object_object_add(json, "seconds", cli_json_decimal(seconds, 6));
	return cli_print_json(json);
}

static int run_perf(const struct cli *cli, const char *node, uint64_t size, enum note_kind offer)
{
	struct measurement run = {
		.peer = { .name = node,
			  .address = { .service = SERVICE_PERF },
			  .program = "ttpcli perf serve" },
		.offer = offer,
		.size = size,
		.duration_ns = 3 * SEC,
	};

	if (peer_read_options(cli, &run.peer.address) ||
	    cli_option_quantity(cli, "size", QUANTITY_SIZE, 0, PERF_SIZE_MAX, &run.size) ||
	    cli_option_quantity(cli, "time", QUANTITY_DURATION, MSEC, 24 * (3600 * SEC),
				&run.duration_ns))
		return CLI_USAGE;
	int status = measure(&run) || report(cli, &run);

	pattern_free(&run.pattern);
	ttp_close(run.peer.endpoint);
	return status;
}

static int run_bw(struct cli *cli, UNUSED int argc, char **argv)
{
	return run_perf(cli, argv[0], LARGE_MESSAGE,
			cli_flag(cli, "zero-copy") ? NOTE_IN_PLACE : NOTE_MEASURE);
}

static int run_rate(struct cli *cli, UNUSED int argc, char **argv)
{
	return run_perf(cli, argv[0], SMALL_MESSAGE, NOTE_MEASURE);
}

static int run_lat(struct cli *cli, UNUSED int argc, char **argv)
{
	return run_perf(cli, argv[0], SMALL_MESSAGE, NOTE_ECHO);
}

/* Only `perf bw` has the first. */
static const struct command_option options[] = {
	{ "zero-copy", NULL, "Send from, and receive into, registered memory" },
	{ "size", "BYTES", "The size of a message, up to 1 GiB" },
	{ "time", "S", "How long to send, in seconds (default 3)" },
	{ "channel", "normal|urgent|bulk", "The virtual channel (default normal)" },
	{ "service", "S", "The server's service (default 2)" },
	{ 0 },
};

#define NEEDS_SERVER "NODE runs 'ttpcli perf serve', which checks the data. "

static const struct command commands[] = {
	{ .words = "perf bw",
	  .args = "NODE",
	  .run = run_bw,
	  .help = "Measure throughput, with messages of 256 KiB",
	  .details = NEEDS_SERVER "Only what it has\nreceived counts.",
	  .options = options,
	  .flags = COMMAND_JSON },
	{ .words = "perf rate",
	  .args = "NODE",
	  .run = run_rate,
	  .help = "Measure messages a second, of 64 bytes",
	  .details = NEEDS_SERVER "Only what it has\nreceived counts.",
	  .options = options + 1,
	  .flags = COMMAND_JSON },
	{ .words = "perf lat",
	  .args = "NODE",
	  .run = run_lat,
	  .help = "Measure round trips between applications, of 64 bytes",
	  .details = NEEDS_SERVER "It sends each\nmessage back.",
	  .options = options + 1,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
