/*
 * Bare AF_XDP: frames with no protocol, whose payload nobody writes or reads. No transport on
 * AF_XDP can do better on the same machine.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xdp/xsk.h>

#include "bench/measure.h"
#include "common/clock.h"

#define CHUNK	    2048
#define RING	    2048
#define BATCH	    64
#define PAYLOAD_MAX 1500
/* Few, so that what is sent stays in the cache. They follow those for receiving. */
#define TX_CHUNKS 256
#define SILENCE	  (2 * SEC)

struct port {
	uint8_t *memory;
	struct xsk_ring_prod fill, tx;
	struct xsk_ring_cons done, rx;
	uint32_t sent, completed;
	int fd;
};

/* return bpf_redirect_map(map, 0, XDP_DROP); It goes when the process does. */
static void redirect_to_socket(unsigned ifindex, int socket)
{
	int map = (int)must(bpf_map_create(BPF_MAP_TYPE_XSKMAP, NULL, 4, 4, 1, NULL), "map");
	const struct bpf_insn program[] = {
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map },
		{ 0 }, /* the upper half of that load */
		{ BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, 0 },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_3, 0, 0, XDP_DROP },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_redirect_map },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	LIBBPF_OPTS(bpf_link_create_opts, native, .flags = XDP_FLAGS_DRV_MODE);
	int loaded = (int)must(bpf_prog_load(BPF_PROG_TYPE_XDP, "floor", "Dual BSD/GPL", program,
					     ARRAY_SIZE(program), NULL),
			       "cannot load the XDP program");

	must(bpf_map_update_elem(map, &(int){ 0 }, &socket, 0), "cannot enter the socket");
	must(bpf_link_create(loaded, (int)ifindex, BPF_XDP, &native), "cannot attach XDP");
}

static int bind_queue(struct port *port, const char *name, size_t bytes)
{
	const struct xsk_umem_config memory = { RING, RING, CHUNK, 0, 0 };
	const struct xsk_socket_config rings = {
		.rx_size = RING,
		.tx_size = RING,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = XDP_USE_NEED_WAKEUP,
	};
	struct xsk_socket *socket;
	struct xsk_umem *umem;
	int error = xsk_umem__create(&umem, port->memory, bytes, &port->fill, &port->done, &memory);

	if (error)
		return error;
	error = xsk_socket__create(&socket, name, 0, umem, &port->rx, &port->tx, &rings);
	if (error)
		xsk_umem__delete(umem);
	else
		port->fd = xsk_socket__fd(socket);
	return error;
}

static void port_open(struct port *port, const char *name)
{
	size_t bytes = (size_t)(RING + TX_CHUNKS) * CHUNK;
	uint64_t deadline = clock_now() + SILENCE;
	uint32_t first = 0;
	int error;

	*port = (struct port){ .memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) };
	if (port->memory == MAP_FAILED)
		err(CLI_FAILED, "mmap");
	/* The queue of an earlier run is freed a moment after its process has gone. */
	while ((error = bind_queue(port, name, bytes)) == -EBUSY && clock_now() < deadline)
		usleep(10000);
	if (error)
		errx(CLI_FAILED, "cannot bind to %s: %s", name, strerror(-error));
	xsk_ring_prod__reserve(&port->fill, RING, &first);
	for (uint32_t i = 0; i < RING; i++)
		*xsk_ring_prod__fill_addr(&port->fill, first + i) = (uint64_t)i * CHUNK;
	xsk_ring_prod__submit(&port->fill, RING);
	redirect_to_socket(if_nametoindex(name), port->fd);
}

/* Queues a frame, with a copy of `bytes` unless that is NULL. Flush after BATCH at most. */
static void port_queue(struct port *port, const void *bytes, uint32_t length)
{
	uint64_t address = (uint64_t)(RING + port->sent++ % TX_CHUNKS) * CHUNK;
	uint32_t slot = 0;

	if (bytes)
		memcpy(port->memory + address, bytes, length);
	xsk_ring_prod__reserve(&port->tx, 1, &slot);
	*xsk_ring_prod__tx_desc(&port->tx, slot) = (struct xdp_desc){ address, length, 0 };
	xsk_ring_prod__submit(&port->tx, 1);
}

static void port_flush(struct port *port)
{
	do {
		/* EBUSY tells of a frame that the far end had no room for. */
		bool failed = sendto(port->fd, NULL, 0, MSG_DONTWAIT, NULL, 0) < 0;
		uint32_t first, count = xsk_ring_cons__peek(&port->done, RING, &first);

		if (failed && errno != EAGAIN && errno != EBUSY && errno != ENOBUFS)
			err(CLI_FAILED, "cannot send");
		xsk_ring_cons__release(&port->done, count);
		port->completed += count;
	} while (xsk_prod_nb_free(&port->tx, RING) < RING ||
		 port->sent - port->completed > TX_CHUNKS - BATCH);
}

/* Takes the frames that have come, and sends them on through `onward` unless that is NULL. */
static uint32_t port_receive(struct port *port, struct port *onward)
{
	uint32_t first = 0, slot = 0, count = xsk_ring_cons__peek(&port->rx, BATCH, &first);

	if (!count)
		return 0;
	xsk_ring_prod__reserve(&port->fill, count, &slot);
	for (uint32_t i = 0; i < count; i++) {
		const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&port->rx, first + i);

		if (onward)
			port_queue(onward, port->memory + frame->addr, frame->len);
		*xsk_ring_prod__fill_addr(&port->fill, slot + i) = frame->addr;
	}
	xsk_ring_prod__submit(&port->fill, count);
	xsk_ring_cons__release(&port->rx, count);
	if (onward)
		port_flush(onward);
	return count;
}

/* A spinner yields, since three of these programs may have to share two cores. */
static void idle(const struct port *a, const struct port *b, bool spin)
{
	struct pollfd waits[] = { { .fd = a->fd, .events = POLLIN },
				  { .fd = b ? b->fd : -1, .events = POLLIN } };

	if (spin)
		sched_yield();
	else
		poll(waits, ARRAY_SIZE(waits), 100);
}

static uint32_t await_frames(struct port *port, bool spin, uint64_t since)
{
	uint32_t count;

	while (!(count = port_receive(port, NULL))) {
		if (clock_now() > since + SILENCE)
			errx(CLI_FAILED, "no frame has come for 2 s");
		idle(port, NULL, spin);
	}
	return count;
}

static int flood(struct cli *cli, UNUSED int argc, char **argv)
{
	struct measure_options options = measure_read_options(cli, ETH_ZLEN, PAYLOAD_MAX);
	struct port port;

	port_open(&port, argv[0]);
	measure_ready();
	for (;;) {
		for (int i = 0; i < BATCH; i++)
			port_queue(&port, NULL, ETH_HLEN + (uint32_t)options.size);
		port_flush(&port);
	}
	return CLI_OK;
}

static int sink(struct cli *cli, UNUSED int argc, char **argv)
{
	struct measure_options options = measure_read_options(cli, ETH_ZLEN, PAYLOAD_MAX);
	uint64_t frames = 0, start, now;
	struct port port;

	port_open(&port, argv[0]);
	await_frames(&port, options.spin, clock_now());
	while (port_receive(&port, NULL) == BATCH)
		continue;
	for (start = now = clock_now(); now < start + options.duration_ns; now = clock_now())
		frames += await_frames(&port, options.spin, now);
	return measure_report(frames, options.size, now - start, NULL);
}

static int forward(struct cli *cli, int argc, char **argv)
{
	struct port ports[2], *last = &ports[argc - 1];
	bool spin = cli_flag(cli, "spin");

	for (int i = 0; i < argc; i++)
		port_open(&ports[i], argv[i]);
	measure_ready();
	for (;;)
		if (port_receive(ports, last) + port_receive(last, ports) == 0)
			idle(ports, last != ports ? last : NULL, spin);
	return CLI_OK;
}

static int ping(struct cli *cli, UNUSED int argc, char **argv)
{
	struct measure_options options = measure_read_options(cli, ETH_ZLEN, PAYLOAD_MAX);
	static struct latency latency;
	uint64_t start, now;
	struct port port;

	port_open(&port, argv[0]);
	for (start = now = clock_now(); now < start + options.duration_ns;) {
		uint64_t sent_at = now;

		port_queue(&port, NULL, ETH_HLEN + (uint32_t)options.size);
		port_flush(&port);
		await_frames(&port, options.spin, sent_at);
		now = clock_now();
		latency_add(&latency, now - sent_at);
	}
	return measure_report(latency.count, options.size, now - start, &latency);
}

static const struct command commands[] = {
	{ "flood", "PORT", flood, "Send frames until stopped", .options = measure_options },
	{ "sink", "PORT", sink, "Count the frames that arrive", .options = measure_options },
	{ "forward", "PORT [PORT]", forward, "Pass frames between two ports, or back through one",
	  .options = measure_options },
	{ "ping", "PORT", ping, "Time frames that are sent back", .options = measure_options },
};
REGISTER_COMMANDS(commands)
