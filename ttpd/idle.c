#include "ttpd/idle.h"

#include <sched.h>
#include <sys/prctl.h>

#include "common/clock.h"

/* Longer than a round trip, so that an answer finds us awake. */
#define SPIN_TIME (50 * USEC)
/* A task that keeps the core this long is no partner of ours, and only a wake-up preempts it. */
#define SLOW_YIELD   (1 * MSEC)
#define CROWDED_TIME (20 * MSEC)
#define TIMER_SLACK  (1 * USEC)

void idle_init(struct idle *idle)
{
	*idle = (struct idle){ 0 };
	prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK);
}

void idle_worked(struct idle *idle, uint64_t now)
{
	idle->spin_until = now + SPIN_TIME;
}

bool idle_spin(struct idle *idle, uint64_t now)
{
	if (now >= idle->spin_until || now < idle->crowded_until)
		return false;
	/* Returns at once on a core of our own; on a shared one, whoever we wait for can run. */
	sched_yield();

	uint64_t after = clock_now();

	if (after - now > SLOW_YIELD)
		idle->crowded_until = after + CROWDED_TIME;
	return true;
}

void idle_sleep(struct idle *idle UNUSED, struct pollfd *fds, unsigned count, uint64_t deadline)
{
	uint64_t now = clock_now(), wait = deadline > now ? deadline - now : 0;
	struct timespec timeout = { (time_t)(wait / SEC), (long)(wait % SEC) };

	/* Not epoll: a socket in an epoll set costs its sender a callback for every frame. */
	ppoll(fds, count, &timeout, NULL);
}
