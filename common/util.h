/* Small helpers with no subject of their own. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

/* Those of libc read an argument twice, and another thread or process may change it meanwhile. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)

#define PICK(a, beats, b, unique) PICK_AS(a, beats, b, unique)
#define PICK_AS(a, beats, b, n)                                            \
	({                                                                 \
		__typeof__(1 ? (a) : (b)) first##n = (a), second##n = (b); \
		first##n beats second##n ? first##n : second##n;           \
	})

#define ARRAY_SIZE(array)		    (sizeof(array) / sizeof((array)[0]))
#define CLAMP(value, low, high)		    MIN(MAX(value, low), high)
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define UNUSED		    __attribute__((unused))

/* Times are monotonic nanoseconds throughout. */
#define USEC  UINT64_C(1000)
#define MSEC  UINT64_C(1000000)
#define SEC   UINT64_C(1000000000)
#define NEVER UINT64_MAX

#define KIB UINT32_C(1024)
#define MIB UINT32_C(1048576)

/* Visits the number of each set bit, lowest first. */
#define for_each_bit(bit, mask)                                                \
	for (uint64_t bit##_left = (mask), bit;                                \
	     bit##_left && ((bit) = (uint64_t)__builtin_ctzll(bit##_left), 1); \
	     bit##_left &= bit##_left - 1)

/* Of two rates, where 0 stands for no limit. */
static inline uint32_t lower_rate(uint32_t a, uint32_t b)
{
	return a && b ? MIN(a, b) : a | b;
}

/* Spreads the bits of a key, for hash tables and seeded choices. Not for secrets. */
static inline uint64_t mix64(uint64_t x)
{
	x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
	return x ^ (x >> 31);
}

/* The next number of the repeatable sequence that *state seeds. */
static inline uint64_t random_next(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	return mix64(*state);
}
