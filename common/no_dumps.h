/* Secrets pass through the buffers of libraries, so no part of a daemon's memory may be dumped. */
#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/*
 * The kernel then writes no core file. The filter is for gcore, which root may still run. Call it
 * first: afterwards /proc/self belongs to root.
 */
static inline void forbid_dumps(void)
{
	int filter = open("/proc/self/coredump_filter", O_WRONLY | O_CLOEXEC);

	if (filter >= 0) {
		ssize_t ignored __attribute__((unused)) = write(filter, "0", 1);

		close(filter);
	}
	prctl(PR_SET_DUMPABLE, 0);
}
