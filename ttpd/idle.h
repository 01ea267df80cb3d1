/* What a worker does when a turn found no work: spin, give way, or sleep. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct idle {
	uint64_t spin_until;
	uint64_t crowded_until; /* giving way has proved slow, so sleep at once */
};

/* Call on the worker's own thread. */
void idle_init(struct idle *idle);
/* The turn that began at `now` had work. */
void idle_worked(struct idle *idle, uint64_t now);
/* It had none. Returns true, perhaps after giving way, for another turn; false to sleep. */
bool idle_spin(struct idle *idle, uint64_t now);
/* Until a descriptor is ready or the deadline has come. */
void idle_sleep(struct idle *idle, struct pollfd *fds, unsigned count, uint64_t deadline);
