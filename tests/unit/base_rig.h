/* Real transports on a made-up wire, in virtual time, for the tests of base TTP. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/frame.h"
#include "common/util.h"
#include "ttpd/transport/transport.h"

/* Nodes with ids below this have a flow on each node. */
#define RIG_IDS 2100

/* A payload is its serial number in its flow, and filling that follows from it. */
struct rig_frame {
	uint32_t from, to;
	uint32_t tx, rx, serial, length;
	uint8_t opcode, vc, path;
};

/* A node's user, for one peer and channel. */
struct rig_flow {
	uint32_t wanted, filled, acked;
	uint32_t delivered, last_serial;
	uint32_t repeats, gaps; /* deliveries that were not the next serial */
	uint32_t failures;
	int error;
};

struct rig_node {
	struct wire wire;
	struct transport_user user;
	struct rig *rig;
	struct transport *t;
	uint32_t id;
	uint16_t paths;
	int route_error;
	bool reader_full, port_full;
	struct wire_address to;
	uint8_t packet[PACKET_MAX];
	struct rig_flow flows[RIG_IDS][VC_COUNT];
};

struct rig_event {
	uint64_t at, order;
	struct rig_frame frame;
};

struct rig {
	uint64_t now, random;
	bool trace;		   /* prints each frame that arrives */
	struct rig_node *nodes[8]; /* by id */

	/* The network: chances in percent, and a delay of up to `jitter` for reordered frames. */
	unsigned loss, duplication, reordering;
	uint64_t delay, jitter;
	/* If set, frames to node 1 take this long each, and queue up to `queue_limit`. */
	uint64_t service_time, queue_limit, busy_until;
	/* Takes the frames for ids that are not nodes. */
	void (*outside)(struct rig *rig, const struct rig_frame *frame);
	void *context;

	struct rig_event *events;
	size_t event_count, event_room;
	uint64_t order;
};

extern const char *const rig_opcodes[OP_BASE_COUNT];

struct rig *rig_create(uint64_t seed);
void rig_destroy(struct rig *rig);
struct rig_node *rig_add(struct rig *rig, struct transport_config config);
bool rig_chance(struct rig *rig, unsigned percent);

/* Through the network, with its faults. */
void rig_send(struct rig *rig, const struct rig_frame *frame);
/* Straight to its node. */
void rig_input(struct rig *rig, const struct rig_frame *frame);
void rig_run(struct rig *rig, uint64_t duration);

/* The node's user queues more payloads. Returns what transport_raw_wake() does. */
int rig_write(struct rig_node *node, uint32_t peer, unsigned vc, uint32_t payloads);
uint64_t rig_counter(const struct rig_node *node, const char *name);
/* Its state is "none" if there is no such connection. */
struct connection_report rig_report(const struct rig_node *node, uint32_t peer, unsigned vc);
unsigned rig_connections(const struct rig_node *node);
