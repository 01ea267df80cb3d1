/*
 * Waiting awake, for ttpd's worker and libttp alike. Waking a sleeper on another core takes some
 * 50 us, so a shorter wait is better spent spinning. How depends on who else wants the core:
 *
 * - nobody: spin with no system call, and only now and then ask whether that is still so;
 * - a partner that spins too: give way if its turn comes before ours, and else hold on to the core,
 *   since getting it back would take longer than the answer does;
 * - a process that keeps the core: do not spin at all. Giving way would cost its whole time slice,
 *   whereas a wake-up preempts it.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "common/clock.h"

#define SPIN_TIME	 (70 * USEC)
#define SPIN_HOLD	 (30 * USEC) /* a round trip, and an interrupt in it */
#define SPIN_YIELD_MIN	 (USEC / 10)
#define SPIN_YIELD_ALONE (3 * USEC) /* on a slow machine; see spin_alone_limit() */
#define SPIN_YIELD_LOST	 (1 * MSEC)
#define SPIN_SURE_ALONE	 512U /* quick yields: the scheduler ignores many */
#define SPIN_ASK_EVERY	 64U  /* quick yields, before we ask the kernel about one */
#define SPIN_BAN_MIN	 (4 * MSEC)
#define SPIN_BAN_MAX	 (512 * MSEC)
/* Holds in a row. Whoever shares the core has no part in a longer exchange, and is kept waiting. */
#define SPIN_HOLDS_MAX 5
/* A hold that is in vain adds this much doubt, and one that pays takes 1 off. */
#define SPIN_DOUBT     8
#define SPIN_DOUBT_MAX (12 * SPIN_DOUBT)
/* Holding pays only if the partners do it too, so all try again at the same times. */
#define SPIN_RETRY (32 * MSEC)

/* Whose turn the waiter expects next on its core. */
enum spin_plan {
	SPIN_GIVE_WAY,	    /* another's, for all it knows */
	SPIN_GIVE_WAY_ONCE, /* another's, and then its own */
	SPIN_HOLD_ON,	    /* its own */
};

struct spinner {
	enum spin_plan plan;
	uint64_t hold_until; /* 0 unless it holds on */
	uint64_t retry_at;
	unsigned holds, doubt;
	unsigned quick_yields;
	uint64_t quickest_switch; /* of the yields known to have let another run, or 0 */
	uint64_t banned_until, ban;
};

/* Tells a partner where we run. Never 0, which it reads before we have told it. */
static inline uint32_t spin_core(void)
{
	return (uint32_t)sched_getcpu() + 1;
}

static inline void spin_doubt(struct spinner *spinner, unsigned doubt, uint64_t now)
{
	spinner->doubt += doubt;
	if (spinner->doubt < SPIN_DOUBT_MAX)
		return;
	spinner->doubt = 0;
	spinner->retry_at = now - now % SPIN_RETRY + SPIN_RETRY;
}

static inline void spin_end_hold(struct spinner *spinner, bool paid, uint64_t now)
{
	spinner->hold_until = 0;
	if (paid)
		spinner->doubt -= spinner->doubt > 0;
	else
		spin_doubt(spinner, SPIN_DOUBT, now);
}

/* A wait begins, so the one before has got what it waited for. */
static inline void spin_begin(struct spinner *spinner, enum spin_plan plan, uint64_t now)
{
	if (spinner->hold_until)
		spin_end_hold(spinner, ++spinner->holds <= SPIN_HOLDS_MAX, now);
	spinner->plan = now < spinner->retry_at ? SPIN_GIVE_WAY : plan;
	if (spinner->plan == SPIN_HOLD_ON)
		spinner->hold_until = now + SPIN_HOLD;
}

static inline void spin_ban(struct spinner *spinner, uint64_t now)
{
	bool again = now < spinner->banned_until + SPIN_BAN_MIN + spinner->ban / 4;

	spinner->ban = again ? MIN(2 * spinner->ban, SPIN_BAN_MAX) : SPIN_BAN_MIN;
	spinner->banned_until = now + spinner->ban;
}

/* A yield that takes longer than this has let another process run. */
static inline uint64_t spin_alone_limit(const struct spinner *spinner)
{
	return spinner->quickest_switch ? MIN(spinner->quickest_switch / 2, SPIN_YIELD_ALONE)
					: SPIN_YIELD_ALONE;
}

/* How often this thread has lost its core while it could have gone on. */
static inline long spin_preemptions(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/*
 * Yields, and says whether the core stayed ours. Time tells that cheaply, but a fast machine runs a
 * partner and returns sooner than a slow one does nothing. So now and then the kernel is asked.
 */
static inline bool spin_yield(struct spinner *spinner, uint64_t now, uint64_t *after)
{
	bool ask = spinner->quick_yields && spinner->quick_yields % SPIN_ASK_EVERY == 0;
	long preemptions = ask ? spin_preemptions() : 0;

	sched_yield();
	bool switched = ask && spin_preemptions() != preemptions;

	*after = clock_now();
	if (switched && (!spinner->quickest_switch || *after - now < spinner->quickest_switch))
		spinner->quickest_switch = *after - now;
	return ask ? !switched && *after - now <= SPIN_YIELD_LOST
		   : *after - now <= spin_alone_limit(spinner);
}

static inline void spin_give_way(struct spinner *spinner, uint64_t now)
{
	uint64_t after;

	if (spinner->hold_until)
		spin_end_hold(spinner, false, now);
	spinner->holds = 0;
	if (spin_yield(spinner, now, &after)) {
		spinner->quick_yields = MIN(spinner->quick_yields + 1, SPIN_SURE_ALONE);
		/* Between scheduling groups a yield is ignored until the other's holds are made up
		 * for. */
		if (now >= spinner->retry_at)
			spin_doubt(spinner, 1, now);
		return;
	}
	/* It may only have been an interrupt, so it undoes no more than would fit in its time. */
	spinner->quick_yields -=
		(unsigned)MIN(spinner->quick_yields, (after - now) / SPIN_YIELD_MIN);
	if (after - now > SPIN_YIELD_LOST)
		spin_ban(spinner, after);
	else if (spinner->plan == SPIN_GIVE_WAY_ONCE)
		spinner->hold_until = after + SPIN_HOLD;
	spinner->plan = SPIN_GIVE_WAY;
}

/* One moment of a wait that began at `since`. False if it is time to sleep instead. */
static inline bool spin(struct spinner *spinner, uint64_t since, uint64_t now)
{
	if (now - since >= SPIN_TIME || now < spinner->banned_until) {
		/* It may wake up on another core. */
		spinner->quick_yields = 0;
		spinner->hold_until = 0;
		return false;
	}
	if (now < spinner->hold_until ||
	    (spinner->quick_yields >= SPIN_SURE_ALONE && now - since < SPIN_HOLD)) {
#if defined(__x86_64__)
		__builtin_ia32_pause();
#endif
		return true;
	}
	spin_give_way(spinner, now);
	return true;
}
