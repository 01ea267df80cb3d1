#include "tests/fuzz/skip.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/util.h"

static _Atomic uint64_t skipped;

void skip_time(uint64_t duration)
{
	skipped += duration;
}

/* libFuzzer goes by the time of day, which stays true. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int err = (int)syscall(SYS_clock_gettime, clock, time);

	if (!err && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE)) {
		uint64_t now = (uint64_t)time->tv_sec * SEC + (uint64_t)time->tv_nsec + skipped;

		*time = (struct timespec){ (time_t)(now / SEC), (long)(now % SEC) };
	}
	return err;
}
