/* Bare transports on a simulated network, with senders that never run out of data. */
#pragma once

#include "tests/sim/network.h"
#include "ttpd/transport/transport.h"

struct station {
	struct transport_user user;
	struct transport *transport;
	struct sim_node *node;
	uint64_t *received; /* bytes, by the sender's index */
	uint64_t received_on[VC_COUNT];
	unsigned failures;
};

struct traffic {
	struct network *network;
	struct station *stations;
};

struct traffic_result {
	double utilisation; /* payload bytes, over what the receivers' links could carry in frames
			     */
	double fairness;    /* Jain's index over the pairs */
	double least_share; /* the slowest pair, over the mean */
	double least_sender_share;
	double replayed; /* share of frames */
	unsigned failures;
};

struct traffic *traffic_create(const struct network_config *config, uint32_t connections);
void traffic_destroy(struct traffic *traffic);
/* Nodes are given by index. */
void traffic_start(struct traffic *traffic, unsigned from, unsigned to, unsigned vc);
uint64_t traffic_counter(const struct traffic *traffic, const char *name);

/* Runs the network, and judges what the first `receivers` nodes get from all the others. */
struct traffic_result traffic_measure(struct traffic *traffic, unsigned receivers,
				      uint64_t duration);
