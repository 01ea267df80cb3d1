/* The standard streams of a program that was started without some of them. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/*
 * Otherwise the next socket or file would take the number, and get what is meant for the stream.
 * Each is opened the wrong way round, so that using it still fails.
 */
static inline void streams_hold_closed(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}
