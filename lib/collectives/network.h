/*
 * Collectives in the switches, over a context of all ranks. A call may have several stages, each
 * either a plan or a call of the context. All ranks go through the same ones, since they decide by
 * nothing but the call's arguments and what they have voted on.
 */
#pragma once

#include "lib/collectives/call.h"
#include "lib/ttp_context.h"
#include "lib/ttp_memory.h"

/* One wait cannot watch both the context and the group's messages, so they take turns. */
#define NETWORK_SLICE_MS 10

struct ttp_group;

enum stage {
	STAGE_PLAIN, /* the call is its plan */
	STAGE_GREET,
	STAGE_SHARE_SERVICES,
	STAGE_VOTE,
	STAGE_COMPARE_CALLS,
	/* In these, the rank waits for the context. */
	STAGE_JOIN_CONTEXT,
	STAGE_POLL,
	STAGE_CARRY,
	STAGE_FAIL,
};

struct ballot {
	struct ttp_fabric_address receipt;
	int32_t route;
	uint32_t planes;
};

struct network_state {
	struct ttp_context *context; /* NULL once it is clear that there is no tree */
	bool willing;		     /* this rank, as its messages say */
	bool unwilling_peer;
	unsigned nodes;	 /* that have ranks */
	unsigned planes; /* the fewest that any of them has */
	/* One for each rank, while the group forms. */
	int32_t *services; /* of its context */
	struct ballot *ballots;
	int32_t polled; /* an enum ttp_route; the greatest wins */

	enum stage stage;
	int result;	   /* of the context's call */
	uint64_t deadline; /* of the stage */

	const char *no_tree;  /* why the group has none */
	const char *fallback; /* why the last call did not run in the switches */
};

static inline bool network_is_awaited(const struct network_state *network)
{
	return network->stage >= STAGE_JOIN_CONTEXT;
}

/* group->plan is ready to run on the hosts. This decides whether the switches take its place. */
void network_begin(struct ttp_group *group);
/* Goes through the stages for as long as none has to wait. Returns whether the call is finished. */
bool network_advance(struct ttp_group *group);
/* Waits for the context, and then looks for messages. Returns whether anything has happened. */
bool network_listen(struct ttp_group *group, int timeout_ms);
/* For a rank that waits in a plan: the others may need its context to finish an earlier call. */
void network_serve(struct ttp_group *group);
/* Afterwards the context no longer touches the caller's buffers. */
void network_close(struct ttp_group *group);
