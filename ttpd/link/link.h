/*
 * One end of a cable: who is at the other, and whether it works. No I/O and no clock.
 *
 * Silence is counted in the owner's ticks, not in time. So a stall of this process, or of the
 * whole machine, costs one miss however long it lasts. And a node that finds itself starved
 * of time asks its neighbours to wait longer for it.
 */
#pragma once

#include "ttpd/link/hello.h"

#define HELLO_MS_DEFAULT 100
#define MISSES_DEFAULT	 3
/* How much longer a guarded link lives without hellos, while other frames come. */
#define LINK_GRACE_MS 3000

enum link_expectation {
	EXPECT_NOTHING,	  /* in no link of the fabric: it only looks around */
	EXPECT_ANYONE,	  /* standalone */
	EXPECT_UNMANAGED, /* no hellos will come */
	EXPECT_MANAGED,	  /* exactly this node and port */
};

struct link_plan {
	enum link_expectation expect;
	uint32_t id;
	char node[HELLO_NAME_MAX + 1], port[HELLO_NAME_MAX + 1];
	uint16_t hello_ms, misses;
};

/* Only LINK_UP carries traffic; the two after it do when nothing else is left. */
enum link_condition {
	LINK_UP,
	LINK_SILENT,
	LINK_UNHEARD,
	LINK_NO_CARRIER,
	LINK_UNPLANNED,
	LINK_WAITING,
	LINK_REFUSED,
	LINK_MISWIRED,
};

/* What a hello has said that could not be believed. It is only ever shown. */
struct claim {
	unsigned life_ms; /* 0: there is none */
	bool tagged;	  /* a node of this fabric made it, at some time and on some cable */
	struct hello hello;
};

struct link {
	bool guarded; /* only hellos that were proven genuine and new reach link_hear() */
	bool muted;   /* it is guarded and silent, so that only such a hello is a sign of life */
	unsigned ticks_without_hello;
	struct claim claim;
	bool paused; /* its port is being opened again, which is no fault of the cable */
	struct link_plan plan;
	uint32_t instance; /* our own */
	bool carrier;
	bool heard; /* `neighbour` is valid */
	struct hello neighbour;
	bool alive;	 /* a frame has arrived since the last tick */
	unsigned missed; /* ticks in a row without one */
	unsigned ticks_since_hello;
	unsigned patience_ms;  /* what we ask of the neighbour, because our ticks have come late */
	unsigned extra_hellos; /* sent ahead of their time since the last tick */
	unsigned hurried_hellos; /* the same, for a bulletin */
	bool hello_wanted, hurried;
	bool leaving; /* the next hello is the last before a pause */
	uint8_t flags_sent;
};

void link_configure(struct link *link, const struct link_plan *plan, uint32_t instance);
/* Losing carrier forgets the neighbour: the cable may be plugged in elsewhere. */
void link_set_carrier(struct link *link, bool carrier);
/* Returns whether the neighbour said anything new. */
bool link_hear(struct link *link, const struct hello *hello);
/* Call every `hello_ms`, after reading the frames that wait, and say how late the call is. */
void link_tick(struct link *link, uint64_t late_ms);

/* Whether it names another node or port than the plan does. */
bool link_is_stranger(const struct link *link, const struct hello *hello);
/* How old the echo in this hello may be, if the neighbour hears us. */
unsigned link_echo_ms(const struct link *link, const struct hello *hello);
/* Keeps a refused hello, unless the real neighbour is there. Returns whether that is news. */
bool link_note_claim(struct link *link, const struct hello *hello, bool tagged);

/* Any frame is a sign of life. Returns whether that may have changed the condition. */
static inline bool link_alive(struct link *link)
{
	bool was_silent = link->heard && link->missed >= link->plan.misses;

	if (link->muted)
		return false;
	link->alive = true;
	link->missed = 0;
	return was_silent;
}

/* The bulletin has news, which should not wait for the next tick. */
static inline void link_hurry(struct link *link)
{
	link->hurried = true;
}

/* Makes a hello due that asks the neighbour for all its patience, until the one after it. */
static inline void link_take_leave(struct link *link)
{
	link->leaving = true;
}

/* If a hello is due, adds the link's part to one that names the node, and returns true. */
bool link_next_hello(struct link *link, struct hello *hello);

enum link_condition link_condition(const struct link *link);
/* Whether frames that arrive here may be believed. */
bool link_accepts(const struct link *link);
