/* `ttpcli send`. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/traffic/progress.h"
#include "cli/traffic/transfer.h"

struct source {
	int fd;
	const char *name;
	uint64_t size; /* 0 if it is not known */
	uint64_t sent;
};

static uint8_t message[NOTE_HEADER + TRANSFER_CHUNK];

static int read_failed(const struct source *source, int number)
{
	progress_stop();
	return cli_error("cannot read %s: %s", source->name, strerror(number));
}

static int source_open(struct source *source, const char *path)
{
	struct stat info;

	*source = (struct source){ .fd = STDIN_FILENO, .name = "standard input" };
	if (path && strcmp(path, "-") != 0)
		*source = (struct source){ .fd = open(path, O_RDONLY | O_CLOEXEC), .name = path };
	if (source->fd < 0 || fstat(source->fd, &info))
		return read_failed(source, errno);
	if (S_ISDIR(info.st_mode))
		return cli_error("%s is a directory; send it as one stream: tar c DIRECTORY | "
				 "ttpcli send NODE",
				 source->name);
	if (S_ISREG(info.st_mode))
		source->size = (uint64_t)MAX(info.st_size - lseek(source->fd, 0, SEEK_CUR), 0);
	transfer_widen_pipe(source->fd);
	return CLI_OK;
}

/* These never wait. They report a failure, and leave the endpoint's descriptor quiet. */
typedef int peer_check(const struct peer *peer);

static int check_receiver(const struct peer *peer)
{
	return peer_expect(peer, NOTE_NONE, NULL, 0);
}

static int check_raw_peer(const struct peer *peer)
{
	int err = (int)ttp_recv(peer->endpoint, NULL, 0, NULL, 0, 0);

	if (err == -EAGAIN)
		err = ttp_flush(peer->endpoint, peer->address, 0);
	return err && err != -EAGAIN ? peer_error(peer, err) : CLI_OK;
}

/*
 * Reads what there is into the message, and meanwhile watches the peer.
 * Returns the size, 0 at the end, or -1 after a failure that it has reported.
 */
static ssize_t read_chunk(const struct source *source, const struct peer *peer, peer_check *check)
{
	struct pollfd waits[] = { { .fd = source->fd, .events = POLLIN },
				  { .fd = ttp_fd(peer->endpoint), .events = POLLIN } };

	for (;;) {
		if (check(peer))
			return -1;
		if (poll(waits, ARRAY_SIZE(waits), -1) < 0 && errno != EINTR)
			return -read_failed(source, errno);
		if (!waits[0].revents)
			continue;
		ssize_t size = read(source->fd, message + NOTE_HEADER, TRANSFER_CHUNK);

		if (size >= 0)
			return size;
		if (errno != EAGAIN && errno != EINTR)
			return -read_failed(source, errno);
	}
}

static int send_transfer(struct peer *peer, struct source *source)
{
	uint64_t written = 0;
	ssize_t size;
	int err;

	if (peer_offer(peer, NOTE_FILE, source->size))
		return CLI_FAILED;
	progress_start("sent", source->size);
	while ((size = read_chunk(source, peer, check_receiver)) > 0) {
		note_put(message, NOTE_DATA, source->sent);
		err = ttp_send(peer->endpoint, peer->address, message, NOTE_HEADER + (size_t)size,
			       TTP_FOREVER);
		if (err)
			return peer_send_failed(peer, err);
		source->sent += (uint64_t)size;
		progress_update(source->sent);
	}
	if (size < 0)
		return CLI_FAILED;
	err = note_send(peer->endpoint, peer->address, NOTE_END, source->sent, NULL, TTP_FOREVER);
	if (!err)
		err = ttp_flush(peer->endpoint, peer->address, TTP_FOREVER);
	if (err)
		return peer_send_failed(peer, err);
	if (peer_expect(peer, NOTE_DONE, &written, TTP_FOREVER))
		return CLI_FAILED;
	if (written != source->sent)
		return peer_unexpected(peer, &(struct note){ .kind = NOTE_DONE });
	progress_finish(source->sent);
	return CLI_OK;
}

static int send_payloads(struct peer *peer, struct source *source)
{
	ssize_t size = 0;
	int err = 0;

	if (peer_listen_raw(&peer->endpoint, 0) || peer_resolve(peer))
		return CLI_FAILED;
	progress_start("sent", source->size);
	while (!err && (size = read_chunk(source, peer, check_raw_peer)) > 0) {
		for (ssize_t at = 0; at < size && !err; at += TTP_RAW_MAX)
			err = ttp_send(peer->endpoint, peer->address, message + NOTE_HEADER + at,
				       (size_t)MIN(size - at, TTP_RAW_MAX), TTP_FOREVER);
		source->sent += (uint64_t)size;
		progress_update(source->sent);
	}
	if (size < 0)
		return CLI_FAILED;
	if (!err)
		err = ttp_flush(peer->endpoint, peer->address, TTP_FOREVER);
	if (err)
		return peer_error(peer, err);
	progress_finish(source->sent);
	return CLI_OK;
}

static int run_send(struct cli *cli, UNUSED int argc, char **argv)
{
	bool raw = cli_flag(cli, "raw");
	struct peer peer = { .name = argv[0], .program = raw ? NULL : "ttpcli recv" };
	struct source source;

	if (transfer_read_options(cli, &peer.address))
		return CLI_USAGE;
	if (raw)
		peer.address.service = 0;
	if (source_open(&source, argv[1]))
		return CLI_FAILED;
	transfer_catch_signals(NULL);
	int status = raw ? send_payloads(&peer, &source) : send_transfer(&peer, &source);

	ttp_close(peer.endpoint);
	return status;
}

static const struct command_option options[] = {
	{ "service", "S", "The receiver's service, from 1 to 65535 (default 1)" },
	{ "channel", "normal|urgent|bulk", "The virtual channel (default normal)" },
	{ "vc", "V", "The same by its number: 0, 1 or 2" },
	{ "raw", NULL, "Send bare TTP payloads, for any TTPoE peer" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "send",
	  .args = "NODE [FILE]",
	  .run = run_send,
	  .help = "Send a file, or standard input, to 'ttpcli recv'",
	  .details = "NODE is a name or an id. Waits 5 s for a receiver that is just starting,\n"
		     "and exits with 0 only once the receiver has written it all.\n"
		     "\n"
		     "With --raw the input goes out in payloads of up to 1,024 bytes, and 0 means\n"
		     "that the peer has acknowledged them all.",
	  .options = options },
};
REGISTER_COMMANDS(commands)
