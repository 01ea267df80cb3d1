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
#include "ttpd/session/session.h"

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

/* The handles of flows that are yet to be refused. One user's flood must not end a node's trees. */
struct refusals {
	uint32_t count;
	uint32_t *handles; /* OUTBOUND_MAX, which is all that a ttpd can open */
};

/* What the hub has in progress with one peer. */
struct neighbour {
	struct peer *peer;
	struct list intakes, outlets;
	uint32_t flow_count;
	bool broken;			/* it has made no sense, and is about to be failed */
	struct list answering, sending; /* on the normal channel, which has all flows */
	struct refusals refusals[VC_COUNT];
};

struct hub {
	struct transport_user user;
	struct transport *transport;
	const struct hub_guard *guard;
	uint64_t now;

	struct pool neighbours, intakes, outlets;
	uint32_t *refused_handles;
	struct list trees;
	uint32_t tree_count;

	uint64_t counters[HUB_COUNTER_COUNT];
	struct junction_tally tally;
	struct planted *by_service[UINT16_MAX + 1];
};

/* Flows of trees with one neighbour: four times what its applications or trees can have in use. */
#define NEIGHBOUR_FLOWS_MAX 8192U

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
