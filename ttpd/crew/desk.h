/*
 * A data path as one of several. Each has ports, paths and an endpoint of its own, and so needs no
 * lock. The lead's alone judges the links; the others follow copies of its findings.
 */
#pragma once

#include "ttpd/crew/crew.h"
#include "ttpd/crew/handoff.h"
#include "ttpd/port/counters.h"
#include "ttpd/tables.h"

struct datapath;

struct desk {
	struct office *office;
	struct member *member;
	struct datapath *datapath;
	uint32_t unpublished;		  /* a bit for each worker that it has added parcels for */
	uint64_t handed_over, taken_over; /* frames */
	uint64_t refusals_due;		  /* when it may next tell the lead of any */
	uint64_t gathered[PORT_COUNTER_COUNT]; /* what the lead has moved to its own ports */
} CACHE_ALIGNED;

/* What the data paths have in common. */
struct office {
	struct crew crew;
	struct desk desks[WORKERS_MAX];

	/* The lead's. */
	unsigned meetings CACHE_ALIGNED; /* they nest */
	uint64_t met_at;
	bool routes_changed;
	uint32_t await_allowance[PORTS_MAX]; /* a bit for each worker that has handed it frames */

	/* For each port, and last for the node's cap: until when its rate has been given out. */
	_Atomic uint64_t paced_until[PORTS_MAX + 1] CACHE_ALIGNED;
	struct handoff handoffs[]; /* from each worker to each */
};

static inline bool desk_is_lead(const struct desk *desk)
{
	return desk->member->number == LEAD;
}

/* Whether a data path with this desk, or with none, leaves the links to another. */
static inline bool desk_follows(const struct desk *desk)
{
	return desk && !desk_is_lead(desk);
}

static inline struct handoff *office_handoff(struct office *office, unsigned from, unsigned to)
{
	return &office->handoffs[to * office->crew.size + from];
}

/* NULL without memory. */
struct office *office_create(unsigned workers);
void office_destroy(struct office *office);
/* For a data path that has had no tables yet. */
void desk_occupy(struct office *office, unsigned number, struct datapath *datapath, int bell);

/* A turn begins with the first, which returns whether frames came, and ends with the second. */
bool desk_begin_turn(struct desk *desk);
void desk_end_turn(struct desk *desk);
