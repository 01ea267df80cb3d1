/* For tests that go through many seeds. Include it after cmocka.h. */
#pragma once

#include <stdint.h>

static uint64_t seed;

#define check(condition)                                                                 \
	do {                                                                             \
		if (!(condition))                                                        \
			fail_msg("%s; replay with SEED=%u", #condition, (unsigned)seed); \
	} while (0)
