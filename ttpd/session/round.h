/*
 * The flows, or the queues of memory operations, that have something for one peer on one channel.
 * Users take turns, so one gains nothing on another by opening more. A lone user pays nothing.
 */
#pragma once

#include "common/list.h"
#include "ttpd/session/users.h"

struct round {
	struct list present; /* of the user whose turn it is */
	uint8_t turn;
	uint8_t waiting; /* a bit for each of the others' lists that is in use; it may be empty */
	struct list others[USER_TURNS];
};

_Static_assert(USER_TURNS == 8, "a round has a bit for each");

struct list *round_other_list(struct round *round, unsigned turn);
/* Whether any user but the present one has anything in it. */
bool round_has_others(const struct round *round);
/* Gives the turn to the next of them, if there is one. */
void round_pass(struct round *round);

static inline void round_init(struct round *round)
{
	list_init(&round->present);
	round->turn = round->waiting = 0;
}

/* Where a user lines up. */
static inline struct list *round_list(struct round *round, unsigned turn)
{
	return likely(turn == round->turn) ? &round->present : round_other_list(round, turn);
}

static inline bool round_is_empty(const struct round *round)
{
	return list_empty(&round->present) && (likely(!round->waiting) || !round_has_others(round));
}
