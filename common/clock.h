/* The clocks. Protocol logic never includes this: it takes the time as an argument. */
#pragma once

#include <time.h>

#include "common/util.h"

static inline uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SEC + (uint64_t)now.tv_nsec;
}

/* Nanoseconds since 1970, for stamps that people read. It can jump, so no timer uses it. */
static inline uint64_t clock_calendar(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * SEC + (uint64_t)now.tv_nsec;
}
