/*
 * One job on simulated switches. The test plays the manager, and the linker sends the library's
 * requests that would wait for a daemon here.
 */
#pragma once

#include "tests/collectives/job.h"
#include "tests/sim/grove.h"

#define NOBODY (-1)

extern struct stage_set {
	struct grove *grove;
	struct job *job;
	struct circle circle;
	struct shape shape;
	unsigned size;
	int lacks_context, lacks_region; /* ranks whose quota is used up */
} set;

/* Rank R is on node R + 1. The rank `old` knows no contexts. */
void begin_joining(unsigned size, uint64_t seed, struct faults faults, int old);
/* Gives the ranks a tree once all have asked for one. False if they do not. */
bool answer_claims(void);
/* The arguments are those of shape_plant(). */
void plant(unsigned fan, uint64_t *random);
void revoke_tree(enum ttp_route why);
void tear_down(void);
