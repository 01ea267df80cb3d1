#include "cli/traffic/peer.h"

#include <string.h>
#include <unistd.h>

#include "cli/daemon.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/progress.h"
#include "common/bytes.h"
#include "common/clock.h"
#include "common/frame.h"
#include "common/rundir.h"

#define NOTE_MAGIC   "ttpc"
#define NOTE_VERSION 1

/* How long a receiver may take to start, and how often we look. */
#define START_WAIT     (5 * SEC)
#define START_RETRY_US 20000
/* For our own daemon, which a script may have started on the line before. */
#define DAEMON_WAIT (1 * SEC)
/* For the answer to an offer that the peer has read. */
#define ANSWER_WAIT_MS 8000
/* For the last words of a peer that has closed. */
#define LAST_WORDS_MS 300
#define PATIENCE_MS   3000

int peer_read_options(const struct cli *cli, struct ttp_address *address)
{
	static const char *const channels[] = {
		[TTP_CHANNEL_NORMAL] = "normal",
		[TTP_CHANNEL_URGENT] = "urgent",
		[TTP_CHANNEL_BULK] = "bulk",
		NULL,
	};
	const char *name = cli_option(cli, "channel");
	uint64_t service = address->service, vc = address->channel;

	if (cli_option_quantity(cli, "service", QUANTITY_NUMBER, 1, UINT16_MAX, &service) ||
	    cli_option_quantity(cli, "vc", QUANTITY_NUMBER, 0, VC_COUNT - 1, &vc))
		return CLI_USAGE;
	unsigned channel = (unsigned)vc;

	if (name && cli_option(cli, "vc"))
		return cli_usage(cli, "--vc and --channel say the same; give one");
	if (name && cli_choice(cli, "--channel", name, channels, &channel))
		return CLI_USAGE;
	address->service = (uint16_t)service;
	address->channel = (uint8_t)channel;
	return CLI_OK;
}

static int peer_open_failed(int error)
{
	if (error == -ENOTCONN || error == -EPERM || error == -ENAMETOOLONG)
		return daemon_error(rundir(), error == -ENOTCONN ? -ECONNREFUSED : error);
	if (error == -ETIMEDOUT)
		return cli_error("ttpd does not answer; is it stopped or overloaded?");
	return cli_error("%s", ttp_strerror(error));
}

/* `which` is a service, or the channels of a raw endpoint. */
static int open_patiently(struct ttp_endpoint **endpoint, bool raw, unsigned which)
{
	for (uint64_t deadline = clock_now() + DAEMON_WAIT;; usleep(START_RETRY_US)) {
		int err = raw ? ttp_open_raw(endpoint, which)
			      : ttp_open(endpoint, (uint16_t)which, TTP_REPORT_SENDERS);

		if (err != -ENOTCONN || clock_now() >= deadline)
			return err;
	}
}

int peer_listen_raw(struct ttp_endpoint **endpoint, unsigned channels)
{
	int err = open_patiently(endpoint, true, channels);

	if (err == -EADDRINUSE)
		return cli_error(
			"another program takes this node's bare payloads; stop it, or give "
			"each a channel of its own with --vc");
	return err ? peer_open_failed(err) : CLI_OK;
}

int peer_listen(struct ttp_endpoint **endpoint, uint16_t service)
{
	int err = open_patiently(endpoint, false, service);

	if (err == -EADDRINUSE)
		return cli_error(
			"service %u is in use on this node, or kept for another user; stop the "
			"program that has it, wait 10 s if another user's has just ended, "
			"or pick another with --service",
			service);
	return err ? peer_open_failed(err) : CLI_OK;
}

int peer_resolve(struct peer *peer)
{
	int err = ttp_resolve(peer->name, &peer->address.node);

	if (err == -ENOENT)
		return cli_error(
			"'%s' is neither the name of a node in this node's pod nor an id "
			"from 1 to %d; see 'ttpcli pod list', or on a standalone node give "
			"the id",
			peer->name, NODE_ID_MAX);
	return err ? peer_open_failed(err) : CLI_OK;
}

int peer_error(const struct peer *peer, int error)
{
	progress_stop();
	if (error == -ENOTCONN || error == -ENETRESET)
		return cli_error("%s", ttp_strerror(error));
	if (error == -ECONNREFUSED && peer->program)
		return cli_error("%s: no receiver is listening on service %u; run '%s' there",
				 peer->name, peer->address.service, peer->program);
	if (error == -EPIPE && peer->program)
		return cli_error("%s: the receiver closed before the end: '%s' was interrupted or "
				 "killed",
				 peer->name, peer->program);
	return cli_error("%s: %s", peer->name, ttp_strerror(error));
}

void note_put(uint8_t header[NOTE_HEADER], enum note_kind kind, uint64_t number)
{
	uint8_t *at = put32(header, get32((const uint8_t *)NOTE_MAGIC));

	put64(put16(put8(put8(at, NOTE_VERSION), (uint8_t)kind), 0), number);
}

struct note note_parse(const uint8_t *message, size_t size)
{
	if (size < NOTE_HEADER || memcmp(message, NOTE_MAGIC, 4) != 0 || message[4] != NOTE_VERSION)
		return (struct note){ .kind = NOTE_NONE };
	return (struct note){ message[5], get64(message + 8), message + NOTE_HEADER,
			      size - NOTE_HEADER };
}

int note_send(struct ttp_endpoint *endpoint, struct ttp_address to, enum note_kind kind,
	      uint64_t number, const char *text, int timeout_ms)
{
	uint8_t message[NOTE_HEADER + NOTE_TEXT_MAX];
	size_t length = text ? strnlen(text, NOTE_TEXT_MAX) : 0;

	note_put(message, kind, number);
	if (length)
		memcpy(message + NOTE_HEADER, text, length);
	return ttp_send(endpoint, to, message, NOTE_HEADER + length, timeout_ms);
}

int peer_unexpected(const struct peer *peer, const struct note *note)
{
	progress_stop();
	if (note->kind == NOTE_FAIL)
		return cli_error("%s: %.*s", peer->name, (int)MIN(note->body_size, NOTE_TEXT_MAX),
				 (const char *)note->body);
	return cli_error("%s: what listens on service %u does not answer as '%s' does", peer->name,
			 peer->address.service, peer->program);
}

int peer_next_note(const struct peer *peer, struct note *note, int timeout_ms)
{
	static uint8_t buffer[NOTE_HEADER + NOTE_TEXT_MAX];

	for (;;) {
		struct ttp_message message = { 0 };
		ssize_t size = ttp_recv(peer->endpoint, buffer, sizeof(buffer), &message,
					TTP_TRUNCATE, timeout_ms);

		if (failed_locally(size, &message))
			return (int)size;
		if (!same_address(message.from, peer->address))
			continue;
		if (size < 0)
			return (int)size;
		*note = note_parse(buffer, (size_t)size);
		return 0;
	}
}

int peer_expect(const struct peer *peer, enum note_kind kind, uint64_t *number, int timeout_ms)
{
	struct note note = { 0 };
	int err = peer_next_note(peer, &note, timeout_ms);

	if (err == -EAGAIN && kind == NOTE_NONE)
		return CLI_OK;
	if (err && err != -ETIMEDOUT)
		return peer_error(peer, err);
	if (note.kind != kind || kind == NOTE_NONE)
		return peer_unexpected(peer, &note);
	if (number)
		*number = note.number;
	return CLI_OK;
}

int peer_send_failed(const struct peer *peer, int error)
{
	bool closed = error == -EPIPE || error == -ECONNREFUSED;
	struct note note = { 0 };

	if (closed && peer_next_note(peer, &note, LAST_WORDS_MS) == 0 && note.kind == NOTE_FAIL)
		return peer_unexpected(peer, &note);
	return peer_error(peer, closed ? -EPIPE : error);
}

static int connect_patiently(const struct peer *peer)
{
	uint64_t deadline = clock_now() + START_WAIT;
	int err;

	while ((err = ttp_connect(peer->endpoint, peer->address, TTP_FOREVER)) == -ECONNREFUSED &&
	       clock_now() < deadline)
		usleep(START_RETRY_US);
	return err;
}

int peer_offer(struct peer *peer, enum note_kind kind, uint64_t number)
{
	if (peer_listen(&peer->endpoint, TTP_ANY_SERVICE) || peer_resolve(peer))
		return CLI_FAILED;
	int err = connect_patiently(peer);

	if (err)
		return peer_error(peer, err);
	err = note_send(peer->endpoint, peer->address, kind, number, NULL, TTP_FOREVER);
	if (!err)
		err = ttp_flush(peer->endpoint, peer->address, PATIENCE_MS);
	if (err == -ETIMEDOUT) {
		cli_note("Waiting for %s to read service %u...", peer->name, peer->address.service);
		err = ttp_flush(peer->endpoint, peer->address, TTP_FOREVER);
	}
	if (err)
		return peer_send_failed(peer, err);
	return peer_expect(peer, NOTE_ACCEPT, NULL, ANSWER_WAIT_MS);
}
