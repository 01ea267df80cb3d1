/*
 * A manager's part in a simulated pod: it turns encryption on and off and changes the secret, again
 * and again, and the nodes hear of each step at different times.
 */
#pragma once

#include "common/keyring.h"
#include "tests/sim/world.h"

#define ROTATION_HOSTS 4

struct rotation {
	struct host *hosts;
	unsigned count;
	uint64_t random;
	struct secret from, to; /* id 0 is plain text */
	unsigned phase;		/* 0 at rest */
	uint32_t last_id;
	struct keyring wanted, stored[ROTATION_HOSTS];
	bool current[ROTATION_HOSTS];
	uint64_t finished;
};

void rotation_init(struct rotation *rotation, struct host *hosts, unsigned count, uint64_t seed);
/* A daemon that starts has the ring that it last stored. */
void rotation_restore(struct rotation *rotation, struct host *host);
/* One node catches up. When all have, the next phase begins. */
void rotation_step(struct rotation *rotation);
