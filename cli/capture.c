/* ttpcli capture: a port's frames as pcap. tcpdump sees nothing that AF_XDP takes or sends. */
#include <errno.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/daemon.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "common/capture.h"
#include "common/json.h"
#include "common/rundir.h"

#define CAPTURE_TIME_MAX (UINT64_C(365) * 24 * 3600 * SEC)

struct recording {
	pcap_dumper_t *file;
	uint64_t limit, frames, missed;
	size_t held;
	uint8_t bytes[16 * CAPTURE_FRAME_MAX];
};

static int stream = -1;
static volatile sig_atomic_t stopping;

/* The daemon then sends what it still holds, and hangs up. */
static void stop(int signal UNUSED)
{
	shutdown(stream, stopping ? SHUT_RDWR : SHUT_WR);
	stopping = 1;
}

static void stop_on_signals(uint64_t time)
{
	const struct sigaction action = { .sa_handler = stop, .sa_flags = SA_RESTART };
	const struct itimerval timer = { .it_value = { (time_t)(time / SEC),
						       (suseconds_t)(time % SEC / USEC) } };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

static int ask_for_capture(const char *port)
{
	struct json_object *request = json_object_new_object(), *reply = NULL;

	json_set_string(request, "request", "capture");
	json_set_string(request, "port", port);
	stream = daemon_connect(rundir());

	int err = stream < 0 ? stream : daemon_exchange(stream, request, &reply);
	int status = CLI_OK;

	if (err)
		status = daemon_error(rundir(), err);
	else if (json_text(reply, "error", NULL))
		status = cli_error("%s", json_text(reply, "error", NULL));
	else if (json_number(reply, "format") != CAPTURE_VERSION)
		status =
			cli_error("ttpd captures in another format; use the ttpcli of its version");
	json_object_put(request);
	json_object_put(reply);
	return status;
}

static void write_whole_frames(struct recording *recording)
{
	struct capture_record record;
	size_t at = 0;

	while (recording->frames < recording->limit && recording->held - at >= sizeof(record)) {
		memcpy(&record, recording->bytes + at, sizeof(record));
		if (recording->held - at - sizeof(record) < record.length)
			break;

		/* The file has nanosecond precision, so that is what tv_usec holds. */
		struct pcap_pkthdr header = {
			.ts = { (time_t)(record.time_ns / SEC),
				(suseconds_t)(record.time_ns % SEC) },
			.caplen = record.length,
			.len = record.length,
		};

		pcap_dump((u_char *)recording->file, &header,
			  recording->bytes + at + sizeof(record));
		recording->frames++;
		recording->missed += record.missed;
		at += sizeof(record) + record.length;
	}
	recording->held -= at;
	memmove(recording->bytes, recording->bytes + at, recording->held);
}

static int record_frames(struct recording *recording)
{
	const struct timeval no_timeout = { 0 };
	ssize_t length = 1;

	setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &no_timeout, sizeof(no_timeout));
	for (;;) {
		if (pcap_dump_flush(recording->file) || ferror(pcap_dump_file(recording->file)))
			return cli_error("cannot write the capture: %s", strerror(errno));
		if (length <= 0 || recording->frames == recording->limit)
			break;
		length = read(stream, recording->bytes + recording->held,
			      sizeof(recording->bytes) - recording->held);
		recording->held += (size_t)MAX(length, 0);
		write_whole_frames(recording);
	}
	cli_note("%ju frames captured", (uintmax_t)recording->frames);
	if (recording->missed)
		cli_warning("at least %ju frames were left out, because they came faster than they "
			    "could be written",
			    (uintmax_t)recording->missed);
	if (length <= 0 && !stopping)
		return cli_error(
			"the capture has ended: ttpd has stopped, or no longer has the port");
	return CLI_OK;
}

static int record_to(struct recording *recording, const char *path, const char *port)
{
	pcap_t *pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, CAPTURE_FRAME_MAX,
							    PCAP_TSTAMP_PRECISION_NANO);
	int status;

	if (!pcap)
		return cli_error("out of memory");
	recording->file = pcap_dump_open(pcap, path);
	if (recording->file) {
		cli_note("capturing on %s; stop with Ctrl-C", port);
		status = record_frames(recording);
		pcap_dump_close(recording->file);
	} else {
		status = cli_error("cannot write %s", pcap_geterr(pcap));
	}
	pcap_close(pcap);
	return status;
}

static int capture(struct cli *cli, int argc, char **argv)
{
	static struct recording recording;
	const char *path = argc > 1 ? argv[1] : "-";
	uint64_t time = 0;

	recording.limit = UINT64_MAX;
	if (cli_option_quantity(cli, "count", QUANTITY_NUMBER, 1, UINT64_MAX, &recording.limit) ||
	    cli_option_quantity(cli, "time", QUANTITY_DURATION, MSEC, CAPTURE_TIME_MAX, &time))
		return CLI_USAGE;
	if (!strcmp(path, "-") && isatty(STDOUT_FILENO))
		return cli_usage(
			cli, "pcap is not for a terminal; name a file, or pipe it to tshark -r -");

	/* The file is replaced only once there is something to put in it. */
	int status = ask_for_capture(argv[0]);

	if (status == CLI_OK) {
		stop_on_signals(time);
		status = record_to(&recording, path, argv[0]);
	}
	if (stream >= 0)
		close(stream);
	return status;
}

static void complete_ports(struct cli *cli UNUSED)
{
	struct json_object *stats = daemon_ask("stats");
	struct json_object *ports = json_object_object_get(stats, "ports");

	for (size_t i = 0; i < json_length(ports); i++)
		complete_offer(json_text(json_object_array_get_idx(ports, i), "name", ""));
	json_object_put(stats);
}

static const struct command_option capture_options[] = {
	{ "count", "N", "Stop after this many frames" },
	{ "time", "S", "Stop after this long" },
	{ 0 },
};

static const struct command capture_commands[] = {
	{ .words = "capture",
	  .args = "PORT [FILE]",
	  .run = capture,
	  .help = "Write the frames that a port sends and receives as pcap",
	  .details = "Writes to standard output unless FILE is given. A capture never slows the\n"
		     "port: frames that cannot be written in time are left out, and counted.",
	  .options = capture_options },
};

REGISTER_COMMANDS(capture_commands)
REGISTER_COMPLETER("PORT", complete_ports)
