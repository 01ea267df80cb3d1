/*
 * A network in virtual time. Every node has one port on each plane, and each plane is a switch
 * with a plain first-in, first-out queue per output, as a commodity switch has. All chance comes
 * from the seed.
 */
#pragma once

#include <stddef.h>

#include "common/frame.h"
#include "common/util.h"
#include "ttpd/transport/wire.h"

#define PLANES_MAX 4

struct faults {
	double loss, duplication, corruption;
	double reordering; /* held back by up to `jitter` */
	double staleness;  /* repeated up to `stale_after` later */
	uint64_t jitter, stale_after;
};

struct network_config {
	uint64_t seed;
	unsigned nodes, planes;
	unsigned silent_nodes; /* more ids that are in the pod, with nothing behind them */
	uint16_t max_packet;
	double gbps;
	uint64_t latency;    /* of each cable */
	size_t buffer_bytes; /* of each switch output */
	struct faults faults;
};

struct sim_port {
	bool no_carrier;
	double loss;	  /* on top of the network's, both ways */
	double down_gbps; /* from the switch to the node */
	uint64_t up_busy_until, down_busy_until;
	uint64_t frames_sent, bytes_received;
};

struct sim_node {
	struct wire wire;
	struct network *network;
	uint32_t id; /* its index plus 1 */
	bool base_only;
	struct sim_port ports[PLANES_MAX];
	uint64_t wake_at;

	void *owner;
	void (*input)(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		      uint32_t length);
	/* Called after input, and at the time last asked for. */
	void (*run)(struct sim_node *node);
};

struct network {
	struct network_config config;
	uint64_t now, random;
	struct sim_node *nodes;
	uint64_t overflows;

	struct event *events;
	size_t event_count, event_capacity;
	uint64_t event_serial;
	struct wire_address reserved_to;
	uint8_t reserved[PACKET_MAX];
};

struct network *network_create(const struct network_config *config);
void network_destroy(struct network *network);
void network_wake(struct sim_node *node, uint64_t at);
void network_run_for(struct network *network, uint64_t duration);

uint64_t random_below(uint64_t *state, uint64_t limit);
bool random_chance(uint64_t *state, double probability);
