/* Timers in a pairing heap: intrusive, so arming one never allocates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/util.h"

struct transport;

struct timer {
	uint64_t due; /* NEVER while it is not armed */
	void (*expire)(struct transport *t, struct timer *timer, uint64_t now);
	struct timer *child, *sibling;
	struct timer *before; /* the parent of a first child, else the previous sibling */
};

struct timers {
	struct timer *root;
};

void timer_init(struct timer *timer, void (*expire)(struct transport *, struct timer *, uint64_t));
/* NEVER stops the timer. */
void timer_set(struct timers *timers, struct timer *timer, uint64_t due);

/*
 * Makes the timer expire by `due`, and leaves an earlier time alone. A deadline that moves on with
 * every frame then costs one comparison; the handler works out what is really due, and sets it
 * again.
 */
static inline void timer_by(struct timers *timers, struct timer *timer, uint64_t due)
{
	if (due < timer->due)
		timer_set(timers, timer, due);
}

static inline uint64_t timers_next(const struct timers *timers)
{
	return timers->root ? timers->root->due : NEVER;
}

/* Stops and returns the earliest timer that is due, or NULL. */
struct timer *timers_pop(struct timers *timers, uint64_t now);
