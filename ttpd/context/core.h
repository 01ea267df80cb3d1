/* What the parts of a hub share. */
#pragma once

#include "common/fragments.h"
#include "common/frame.h"
#include "common/list.h"
#include "common/pool.h"
#include "lib/context/junction.h"
#include "ttpd/context/counters.h"
#include "ttpd/context/hub.h"
#include "ttpd/session/chunk.h"
#include "ttpd/transport/transport.h"

/* A side of a tree's junction, with its flows while they last. */
struct edge {
	struct planted *planted;
	struct tree_branch far;
	struct intake *intake;
	struct outlet *outlet;
	bool had_intake, had_outlet; /* a second flow could not know where the first had stopped */
};

struct planted {
	struct list in_hub;
	uint16_t service;
	uint32_t root;
	bool broken; /* it has closed its flows, and takes no more */
	struct junction junction;
	uint32_t edge_count;
	struct edge edges[];
};

/* What the hub has in progress with one peer. */
struct neighbour {
	struct peer *peer;
	struct list intakes, outlets;
	uint32_t flow_count;
	bool broken; /* it has made no sense, and is about to be failed */
	struct list answering[VC_COUNT], sending;
};

struct hub {
	struct transport_user user;
	struct transport *transport;
	const struct hub_guard *guard;
	uint64_t now;

	struct pool neighbours, intakes, outlets;
	struct list trees;
	uint32_t tree_count;

	uint64_t counters[HUB_COUNTER_COUNT];
	struct junction_tally tally;
	struct planted *by_service[UINT16_MAX + 1];
};

/* Flows with one neighbour: far more than its applications or trees can have in use. */
#define NEIGHBOUR_FLOWS_MAX 16384U

static inline uint32_t edge_side(const struct edge *edge)
{
	return (uint32_t)(edge - edge->planted->edges);
}

static inline bool edge_leads_up(const struct edge *edge)
{
	return edge_side(edge) == junction_parent(&edge->planted->junction);
}

/* In hub.c. NULL if the node cannot be reached. */
struct neighbour *hub_neighbour(struct hub *hub, uint32_t node);

/* In planted.c. The edge that a new flow from there belongs to, or NULL. */
struct edge *planted_find_edge(const struct hub *hub, uint16_t service, struct tree_branch from);
bool planted_is_admitted(const struct hub *hub, const struct planted *planted);
/* A slot has come in whole. */
void planted_accept(struct hub *hub, struct edge *edge);
/* Closes its flows, which tells the members. Harmless a second time. */
void planted_close(struct hub *hub, struct planted *planted);
/* The same, for a fault. */
void planted_break(struct hub *hub, struct planted *planted);
