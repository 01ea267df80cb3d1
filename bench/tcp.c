/*
 * Kernel TCP at its best: large reads, no look at the data, and Nagle's delay only in a stream,
 * where it lets small writes share frames. A stream flows from the server to the client, which
 * counts what arrives in its time and need not wait for the rest.
 */
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/measure.h"
#include "bench/tls.h"
#include "cli/output.h"
#include "common/clock.h"

#define TCP_PORT 5201

/* Between two copies of this program on one machine. */
struct request {
	struct measure_options options;
	bool echo, tls;
	int cpu, server_cpu; /* for measure_pin() */
	char congestion[16];
};

static uint8_t buffer[MIB];
static bool over_tls; /* once the request has passed */

static ssize_t receive(int fd, void *into, size_t size, bool spin)
{
	return over_tls ? tls_receive(into, size) : recv(fd, into, size, spin ? MSG_DONTWAIT : 0);
}

static ssize_t send_buffer(int fd, size_t size)
{
	return over_tls ? tls_send(buffer, size) : send(fd, buffer, size, MSG_NOSIGNAL);
}

static void secure(int fd, const struct request *request, bool server)
{
	over_tls = request->tls;
	/* The server of a stream only writes, and waits asleep as it does without TLS. */
	if (over_tls)
		tls_begin(fd, server, request->options.spin && (request->echo || !server));
}

static void set_option(int fd, int level, int name, const void *value, size_t size)
{
	must(setsockopt(fd, level, name, value, (socklen_t)size), "setsockopt");
}

static void tune(int fd, const struct request *request)
{
	size_t length = strnlen(request->congestion, sizeof(request->congestion));

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ request->echo }, sizeof(int));
	if (length)
		set_option(fd, IPPROTO_TCP, TCP_CONGESTION, request->congestion, length);
}

/* False once the other side has closed. */
static bool receive_all(int fd, void *into, size_t size, bool spin)
{
	for (size_t have = 0; have < size;) {
		ssize_t got = receive(fd, (char *)into + have, size - have, spin);

		if (got > 0)
			have += (size_t)got;
		else if (got == 0 || errno != EAGAIN)
			return false;
	}
	return true;
}

static void answer(int fd)
{
	struct request request;

	if (!receive_all(fd, &request, sizeof(request), false) ||
	    request.options.size > sizeof(buffer))
		return;
	tune(fd, &request);
	measure_pin(request.server_cpu);
	secure(fd, &request, true);
	while (!request.echo || receive_all(fd, buffer, request.options.size, request.options.spin))
		if (send_buffer(fd, request.options.size) < 0)
			return;
}

static int serve(UNUSED struct cli *cli, UNUSED int argc, char **argv)
{
	int listener = measure_listen(measure_address(argv[0], TCP_PORT));

	signal(SIGCHLD, SIG_IGN);
	measure_ready();
	for (;;) {
		int fd = (int)must(accept(listener, NULL, NULL), "accept");

		if (measure_fork()) {
			close(listener);
			answer(fd);
			_exit(CLI_OK);
		}
		close(fd);
	}
	return CLI_OK;
}

static const struct command_option options[] = {
	{ "size", "BYTES", "The size of a message (default 64)" },
	{ "time", "S", "How long to measure (default 1)" },
	{ "spin", NULL, "Wait by spinning, not asleep; the ends are then pinned to two cores" },
	{ "cores", "1|2", "Pin both ends to one core, or each to its own" },
	{ "tls", NULL, "Speak TLS 1.3, with AES-256-GCM" },
	{ 0 },
};

static struct request read_request(const struct cli *cli, bool echo)
{
	struct measure_options given = measure_read_options(cli, 1, sizeof(buffer));
	/* Two ends that came to spin on one core would wait out each other's time slices. */
	uint64_t cores = given.spin ? 2 : 0;

	if (cli_option_quantity(cli, "cores", QUANTITY_NUMBER, 1, 2, &cores))
		exit(CLI_USAGE);
	return (struct request){ given, echo, cli_flag(cli, "tls"), cores ? 0 : -1,
				 .server_cpu = (int)cores - 1 };
}

static int dial(const char *host, const struct request *request)
{
	struct sockaddr_in address = measure_address(host, TCP_PORT);
	int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	tune(fd, request);
	measure_pin(request->cpu);
	must(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
	must(send(fd, request, sizeof(*request), 0), "send");
	secure(fd, request, false);
	return fd;
}

static int stream(struct cli *cli, int argc, char **argv)
{
	struct request request = read_request(cli, false);
	uint64_t bytes = 0, start, now;

	if (argc > 1)
		memcpy(request.congestion, argv[1], strnlen(argv[1], sizeof(request.congestion)));
	int fd = dial(argv[0], &request);

	must(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1), "poll");
	set_option(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_usec = 20000 },
		   sizeof(struct timeval));
	for (start = now = clock_now(); now < start + request.options.duration_ns;) {
		ssize_t got = receive(fd, buffer, sizeof(buffer), request.options.spin);

		if (got == 0 || (got < 0 && errno != EAGAIN))
			errx(CLI_FAILED, "the server has closed the connection");
		bytes += (uint64_t)MAX(got, 0);
		now = clock_now();
	}
	return measure_report((double)bytes / (double)request.options.size, request.options.size,
			      now - start, NULL);
}

static int ping(struct cli *cli, UNUSED int argc, char **argv)
{
	struct request request = read_request(cli, true);
	static struct latency latency;
	int fd = dial(argv[0], &request);
	uint64_t start, now;

	for (start = now = clock_now(); now < start + request.options.duration_ns;) {
		uint64_t sent_at = now;

		must(send_buffer(fd, request.options.size), "send");
		if (!receive_all(fd, buffer, request.options.size, request.options.spin))
			errx(CLI_FAILED, "the server has closed the connection");
		now = clock_now();
		latency_add(&latency, now - sent_at);
	}
	return measure_report((double)latency.count, request.options.size, now - start, &latency);
}

/* What it costs to wait on a connection that has nothing to say. */
static int idle(struct cli *cli, UNUSED int argc, char **argv)
{
	struct request request = read_request(cli, true);
	struct pollfd wait = { .fd = dial(argv[0], &request), .events = POLLIN };
	struct json_object *json = json_object_new_object();
	uint64_t start = clock_now(), end = start + request.options.duration_ns, now;
	clock_t used = clock();

	while ((now = clock_now()) < end)
		must(poll(&wait, 1, request.options.spin ? 0 : (int)((end - now) / MSEC) + 1),
		     "poll");
	double seconds = (double)(clock() - used) / CLOCKS_PER_SEC;

	json_object_object_add(json, "cpu",
			       cli_json_decimal(seconds * SEC / (double)(now - start), 6));
	return cli_print_json(json);
}

static const struct command commands[] = {
	{ "serve", "ADDRESS", serve, "Answer the other commands", .options = NULL },
	{ "stream", "ADDRESS [CONGESTION-CONTROL]", stream, "Count what the server sends",
	  .options = options },
	{ "ping", "ADDRESS", ping, "Time round trips", .options = options },
	{ "idle", "ADDRESS", idle, "Measure the CPU time of waiting", .options = options },
};
REGISTER_COMMANDS(commands)
