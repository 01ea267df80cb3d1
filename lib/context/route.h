/*
 * Carries a member's slots up and down: to its first switch, or through a tree of the members, in
 * which those with children have a junction of their own.
 */
#pragma once

#include "lib/context/junction.h"
#include "lib/context/offer.h"

#define ROUTE_CHILDREN 4U

struct ttp_context;

struct route {
	bool running, on_switches;
	uint32_t generation;
	struct ttp_address uplink; /* the first switch, or the parent among the members */
	bool blocked;		   /* a flow has had no room */

	uint32_t child_count;
	unsigned lost_sides;	  /* a bit for each that takes nothing any more */
	struct junction junction; /* its first branch is the member itself */
	struct junction_tally tally;
};

/* 0 or -ENOMEM. */
int route_init(struct ttp_context *context);
/* Slots of that epoch may come from children before our own start does. */
void route_stop(struct ttp_context *context, uint32_t epoch);
void route_start(struct ttp_context *context, const struct context_offer *offer, uint32_t epoch);

void route_receive(struct ttp_context *context, struct ttp_address from, struct slot *slot);
void route_sender_gone(struct ttp_context *context, struct ttp_address from);
/* Sends all that may go. */
void route_run(struct ttp_context *context);
/* Whether something that the member has given would leave only in a later call. */
bool route_holds_back(const struct ttp_context *context);
/* Looks for flows that have failed. */
void route_tick(struct ttp_context *context);

/* Sends one slot as a message, or gives ttp_send()'s error. */
int route_send(struct ttp_context *context, struct ttp_address to, const struct slot *slot);
