/*
 * Waiting awake, for ttpd's worker and libttp alike. Waking a sleeper on another core takes some
 * 50 us, so a shorter wait is better spent spinning. How depends on who else wants the core:
 *
 * - nobody: spin with no system call, and only now and then ask whether that is still so;
 * - a partner that spins too: give way at once, for it may be the one that we wait for;
 * - a process that keeps the core: do not spin at all. Giving way would cost its whole time slice,
 *   whereas a wake-up preempts it.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "common/clock.h"

#define SPIN_TIME	 (70 * USEC)
#define SPIN_ALONE	 (20 * USEC)
#define SPIN_YIELD_ALONE (3 * USEC / 2) /* a longer yield has let another process run */
#define SPIN_YIELD_LOST	 (1 * MSEC)
#define SPIN_SURE_ALONE	 512U /* quick yields in a row: the scheduler ignores many */
#define SPIN_BAN_MIN	 (4 * MSEC)
#define SPIN_BAN_MAX	 (512 * MSEC)

struct spinner {
	unsigned quick_yields; /* in a row */
	uint64_t banned_until, ban;
};

static inline void spin_ban(struct spinner *spinner, uint64_t now)
{
	bool again = now < spinner->banned_until + SPIN_BAN_MIN + spinner->ban / 4;

	spinner->ban = again ? MIN(2 * spinner->ban, SPIN_BAN_MAX) : SPIN_BAN_MIN;
	spinner->banned_until = now + spinner->ban;
}

/* One moment of a wait that began at `since`. False if it is time to sleep instead. */
static inline bool spin(struct spinner *spinner, uint64_t since, uint64_t now)
{
	if (now - since >= SPIN_TIME || now < spinner->banned_until) {
		/* It may wake up on another core. */
		spinner->quick_yields = 0;
		return false;
	}
	if (spinner->quick_yields >= SPIN_SURE_ALONE && now - since < SPIN_ALONE) {
#if defined(__x86_64__)
		__builtin_ia32_pause();
#endif
		return true;
	}
	sched_yield();
	uint64_t after = clock_now();

	spinner->quick_yields = after - now > SPIN_YIELD_ALONE
					? 0
					: MIN(spinner->quick_yields + 1, SPIN_SURE_ALONE);
	if (after - now > SPIN_YIELD_LOST)
		spin_ban(spinner, after);

	return true;
}
