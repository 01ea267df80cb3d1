/*
 * The flows that have something to send to one peer on one channel. Users take turns, a payload
 * each, so one gains nothing on another by opening more flows. A lone user pays for none of this.
 */
#pragma once

#include "common/list.h"
#include "ttpd/session/users.h"

struct round {
	struct list flows; /* of the user whose turn it is */
	uint8_t turn;
	uint8_t waiting; /* a bit for each of the others' lists that is in use; it may be empty */
	struct list others[USER_TURNS];
};

_Static_assert(USER_TURNS == 8, "a round has a bit for each");

struct list *round_other_list(struct round *round, unsigned turn);
/* Whether any user but the present one has a flow in it. */
bool round_has_others(struct round *round);
/* Gives the turn to the next of them, if there is one. */
void round_pass(struct round *round);

static inline void round_init(struct round *round)
{
	list_init(&round->flows);
	round->turn = round->waiting = 0;
}

/* Where a user's flows line up. */
static inline struct list *round_list(struct round *round, unsigned turn)
{
	return likely(turn == round->turn) ? &round->flows : round_other_list(round, turn);
}
