/* `ttpcli recv`. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/progress.h"
#include "cli/traffic/transfer.h"
#include "common/frame.h"

/* Not an exit status: the transfer goes on. */
#define UNDER_WAY (-1)

struct receiver {
	struct ttp_endpoint *endpoint;
	struct sink sink;
	struct ttp_address sender;
	bool has_sender, has_warned;
	uint64_t received;
};

static uint8_t buffer[NOTE_HEADER + TRANSFER_CHUNK];

static int incomplete(const struct receiver *receiver, const char *cause)
{
	progress_stop();
	if (!receiver->has_sender)
		return cli_error("%s", cause);
	return cli_error("the transfer from node %u is incomplete, after %s: %s",
			 receiver->sender.node,
			 format_quantity(QUANTITY_SIZE, receiver->received).text, cause);
}

static int give_up(const struct receiver *receiver, const char *cause)
{
	note_send(receiver->endpoint, receiver->sender, NOTE_FAIL, 0, cause, 0);
	return incomplete(receiver, cause);
}

static int write_failed(const struct receiver *receiver, int error)
{
	char cause[NOTE_TEXT_MAX];

	snprintf(cause, sizeof(cause), "the receiver cannot write %.300s: %s", receiver->sink.name,
		 strerror(-error));
	return give_up(receiver, cause);
}

/* For a message from anybody but the transfer's sender. */
static int meet(struct receiver *receiver, struct ttp_address from, const struct note *note)
{
	const char *refusal =
		receiver->has_sender
			? "the receiver is busy with another transfer; try again later, "
			  "or use another --service"
			: "'ttpcli recv' has this service, and takes only 'ttpcli send'";

	if (note->kind == NOTE_FILE && !receiver->has_sender) {
		receiver->sender = from;
		receiver->has_sender = true;
		/* Data on the terminal would be mixed up with it. */
		if (!isatty(receiver->sink.fd))
			progress_start("received", note->number);
		int err = note_send(receiver->endpoint, from, NOTE_ACCEPT, 0, NULL, TTP_FOREVER);

		return err ? incomplete(receiver, ttp_strerror(err)) : UNDER_WAY;
	}
	if (note->kind != NOTE_NONE && note->kind != NOTE_FAIL) {
		note_send(receiver->endpoint, from, NOTE_FAIL, 0, refusal, 0);
	} else if (!receiver->has_warned) {
		cli_warning("dropping messages from node %u that are not from 'ttpcli send'",
			    from.node);
		receiver->has_warned = true;
	}
	return UNDER_WAY;
}

static int take(struct receiver *receiver, const struct note *note)
{
	int err;

	if ((note->kind != NOTE_DATA && note->kind != NOTE_END) ||
	    note->number != receiver->received)
		return give_up(receiver, "the sender's messages are not those of a transfer");
	if (note->kind == NOTE_DATA) {
		err = sink_write(&receiver->sink, note->body, note->body_size);
		if (err)
			return write_failed(receiver, err);
		receiver->received += note->body_size;
		progress_update(receiver->received);
		return UNDER_WAY;
	}
	err = sink_commit(&receiver->sink);
	if (err)
		return write_failed(receiver, err);
	progress_finish(receiver->received);
	/* All is here, whether or not the sender lives to hear it. */
	note_send(receiver->endpoint, receiver->sender, NOTE_DONE, receiver->received, NULL,
		  TTP_FOREVER);
	return CLI_OK;
}

static int receive_one(struct receiver *receiver)
{
	struct ttp_message message = { 0 };
	ssize_t size = ttp_recv(receiver->endpoint, buffer, sizeof(buffer), &message, TTP_TRUNCATE,
				TTP_FOREVER);
	bool from_sender = receiver->has_sender && same_address(message.from, receiver->sender);

	if (size == -EPIPE && from_sender)
		return incomplete(receiver, "the sender was interrupted or killed, or failed");
	if (size < 0 && (from_sender || failed_locally(size, &message)))
		return incomplete(receiver, ttp_strerror((int)size));
	if (size < 0)
		return UNDER_WAY;
	struct note note = note_parse(buffer, message.size > sizeof(buffer) ? 0 : (size_t)size);

	return from_sender ? take(receiver, &note) : meet(receiver, message.from, &note);
}

static int receive_transfer(struct receiver *receiver, uint16_t service)
{
	int status;

	if (isatty(STDERR_FILENO))
		cli_note("Waiting on node %u, service %u.",
			 ttp_local_address(receiver->endpoint).node, service);
	do
		status = receive_one(receiver);
	while (status == UNDER_WAY);
	return status;
}

static int receive_payloads(struct receiver *receiver, uint64_t count)
{
	for (uint64_t taken = 0; taken < count; taken++) {
		ssize_t size =
			ttp_recv(receiver->endpoint, buffer, sizeof(buffer), NULL, 0, TTP_FOREVER);

		if (size < 0)
			return cli_error("%s", ttp_strerror((int)size));
		int err = sink_write(&receiver->sink, buffer, (size_t)size);

		if (err)
			return cli_error("cannot write %s: %s", receiver->sink.name,
					 strerror(-err));
	}
	return CLI_OK;
}

static int run_recv(struct cli *cli, UNUSED int argc, char **argv)
{
	static struct receiver receiver;
	bool raw = cli_flag(cli, "raw"), one_channel = cli_option(cli, "vc");
	uint64_t count = UINT64_MAX;
	struct ttp_address own;
	int status;

	if (transfer_read_options(cli, &own) ||
	    cli_option_quantity(cli, "count", QUANTITY_NUMBER, 1, UINT64_MAX, &count))
		return CLI_USAGE;
	if (!raw && (one_channel || cli_option(cli, "count")))
		return cli_usage(cli, "--vc and --count go with --raw");
	if (raw ? peer_listen_raw(&receiver.endpoint,
				  one_channel ? 1u << own.channel : (1u << VC_COUNT) - 1)
		: peer_listen(&receiver.endpoint, own.service))
		return CLI_FAILED;
	transfer_catch_signals(&receiver.sink);
	int err = sink_open(&receiver.sink, argv[0], raw);

	if (err) {
		status = cli_error("cannot write %s: %s", receiver.sink.name, strerror(-err));
	} else {
		transfer_widen_pipe(receiver.sink.fd);
		status = raw ? receive_payloads(&receiver, count)
			     : receive_transfer(&receiver, own.service);
	}
	sink_discard(&receiver.sink);
	ttp_close(receiver.endpoint);
	return status;
}

static const struct command_option options[] = {
	{ "service", "S", "The service to listen on, from 1 to 65535 (default 1)" },
	{ "raw", NULL, "Take bare TTP payloads, from any TTPoE peer" },
	{ "vc", "V", "With --raw: only those of channel 0, 1 or 2" },
	{ "count", "N", "With --raw: stop after this many" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "recv",
	  .args = "[FILE]",
	  .run = run_recv,
	  .help = "Receive one transfer, into a file or standard output",
	  .details = "FILE appears, or is replaced, only once the transfer is complete. Anything\n"
		     "less exits with 1.\n"
		     "\n"
		     "With --raw each payload is written as it comes, until you stop it.",
	  .options = options },
};
REGISTER_COMMANDS(commands)
