/*
 * How the members agree on a route. Whoever has reason to change it stops and reports to the root,
 * which stops all others. Once all have reported, it starts them on the tree that all are offered,
 * or on the hosts. The change is settled once all are known to have followed. The same flows tell
 * the root of each member's death, and each of the root's.
 */
#pragma once

#include "lib/context/note.h"

struct ttp_context;

/* The root has one for every member, and the others use the root's alone. */
struct partner {
	bool met, gone;
	bool settled, owes_state, owes_settled, owes_farewell;
	uint32_t epoch; /* of its last report, from which the rest comes */
	uint32_t have, serial;
	struct context_offer offer;
};

struct accord {
	uint32_t epoch;
	bool stopped, joined;
	bool changing, has_followed; /* the route, from a stop until it is settled; we ourselves */
	uint32_t reach;
	struct context_offer offer; /* the newest that we have */
	uint32_t serial, agreed_serial;
	struct partner *partners;
	bool owes, has_said_farewell;

	/* The root's. */
	uint32_t reports, followers, gone;
	uint64_t decide_at;
	struct context_offer chosen, spent;
	uint32_t base;
};

/* 0 or -ENOMEM. */
int accord_begin(struct ttp_context *context);
void accord_offer(struct ttp_context *context, struct context_offer offer);
/* The tree that is in use has failed. */
void accord_tree_broken(struct ttp_context *context);

void accord_hear(struct ttp_context *context, struct ttp_address from, const struct note *note);
void accord_sender_gone(struct ttp_context *context, struct ttp_address from, int error);
/* Looks for a root that has yet to come. */
void accord_tick(struct ttp_context *context);
/* Decides what is due, and sends what is owed. */
void accord_run(struct ttp_context *context);
/* A slot has come back on the present route. */
void accord_slot_back(struct ttp_context *context);
/* A member that has not reported or followed, or -1 if this one cannot tell. */
int accord_awaited(const struct ttp_context *context);
/* Passes the context's ending on, once. */
void accord_say_farewell(struct ttp_context *context);
