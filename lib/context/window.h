/*
 * A member's own slots. It keeps what it has given until the result comes, and results for another
 * window after that: a new route starts from the member that is furthest behind, and no two are
 * more than a window apart. No I/O and no clock.
 */
#pragma once

#include "lib/context/slot.h"

#define WINDOW_SLOTS (2 * SLOT_WINDOW)

struct window {
	/* The first slot that is not: taken by the program; back; given. */
	uint32_t taken, have, next;
	/* The same on the present route: back; sent. */
	uint32_t echoed, sent;
	struct slot slots[WINDOW_SLOTS];
	uint8_t *memory;
};

/* 0 or -ENOMEM. */
int window_init(struct window *window);
/* Harmless for a zeroed one. */
void window_destroy(struct window *window);

static inline struct slot *window_slot(struct window *window, uint32_t number)
{
	return &window->slots[number % WINDOW_SLOTS];
}

static inline uint32_t window_room(const struct window *window)
{
	return SLOT_WINDOW - (window->next - window->taken);
}

/* Needs room. The caller fills the data in. */
uint8_t *window_give(struct window *window, struct slot_header header, uint32_t length);

/* False if that cannot be where a route starts. */
bool window_rewind(struct window *window, uint32_t base);
/* The next slot to go up, or NULL. Its generation is for the caller to set. */
struct slot *window_unsent(struct window *window);

/* Takes a slot that has come down. 0, -EBADMSG if it is out of turn, -EBADE or -EILSEQ. */
int window_return(struct window *window, const struct slot *result, uint32_t member_count);

/* The next result for the program, or NULL. */
struct slot *window_result(struct window *window);
void window_take(struct window *window);

/* 0, -EBADE or -EILSEQ. */
int slot_fault_error(enum slot_fault fault);
