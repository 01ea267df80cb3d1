/*
 * A connection's paths: their delay and loss, which one takes the next frames, and which are
 * avoided until probes show that they work. A path that has never answered starts avoided.
 *
 * A `number` is what goes on the wire; `usable` is a route's mask.
 */
#pragma once

#include "ttpd/transport/wire.h"

struct path {
	uint64_t probe_at;    /* while avoided */
	uint64_t progress_at; /* its last acknowledgement, or the start of its flight */
	uint32_t rtt;	      /* smoothed, in nanoseconds */
	uint16_t in_flight, limit;
	uint16_t loss; /* a moving average, in 65,536ths */
	uint16_t good_run;
	uint8_t number;
	uint8_t strikes; /* each doubles the time between probes */
};

struct paths {
	struct path path[WIRE_PATHS];
	uint64_t acked_at; /* the last acknowledgement on any */
	uint16_t good;
	uint16_t failed; /* avoided for a reason, not only untried */
};

static inline unsigned path_index(unsigned number)
{
	return number % WIRE_PATHS;
}

/* `number` is the path on which the peer was heard. */
void paths_init(struct paths *paths, unsigned number);

/* Those that may take data: the good ones, or all if none is. */
static inline unsigned paths_for_data(const struct paths *paths, unsigned usable)
{
	return usable & paths->good ? usable & paths->good : usable;
}

/* Those of `candidates` that are not far slower than the rest, nor quiet for `patience`. */
unsigned paths_keeping_up(const struct paths *paths, unsigned candidates, uint64_t patience);
/* The number of the least loaded of `candidates`, which is not 0. */
unsigned paths_choose(const struct paths *paths, unsigned candidates);
static inline unsigned paths_room(const struct paths *paths, unsigned number)
{
	const struct path *path = &paths->path[path_index(number)];

	return path->limit - path->in_flight;
}

/* The number of each usable path in turn. */
unsigned paths_rotate(const struct paths *paths, unsigned usable, unsigned turn);
/* The number of an avoided path whose probe is due, or -1. The caller sends that probe. */
int paths_next_probe(struct paths *paths, unsigned usable, uint64_t now);

void paths_sent(struct paths *paths, unsigned number, uint64_t now);
void paths_acked(struct paths *paths, unsigned number, uint64_t now);
/* `silent`: nothing sent later on that path arrived either. Returns whether it is now avoided. */
bool paths_lost(struct paths *paths, unsigned number, bool silent, uint64_t now);
void paths_sample(struct paths *paths, unsigned number, uint64_t rtt);
/* Returns whether that brought a failed path back. */
bool paths_probe_answered(struct paths *paths, unsigned number);
