/* Numbers that differ from run to run. */
#pragma once

#include <sys/random.h>

#include "common/clock.h"

/* For hashes, ids and choices, not for secrets: without random numbers it comes from the clock. */
static inline uint64_t fresh_seed(void)
{
	uint64_t seed;

	return getrandom(&seed, sizeof(seed), 0) == sizeof(seed) ? seed : mix64(clock_now());
}
