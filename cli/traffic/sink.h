/* Where a transfer is written. A file gets its name only once it is complete. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct sink {
	int fd;
	const char *name;	  /* for messages */
	char target[PATH_MAX];	  /* the file to make; "" for a stream, written in place */
	char temporary[PATH_MAX]; /* the unfinished file's name, while it has one */
};

/* Each returns 0 or a negative errno. */

/* NULL or "-" is standard output. `in_place` is for data that has no end to wait for. */
int sink_open(struct sink *sink, const char *path, bool in_place);
int sink_write(struct sink *sink, const void *bytes, size_t size);
/* Makes it durable, and replaces any older file. */
int sink_commit(struct sink *sink);

/* Drops an unfinished file. Safe in a signal handler, and after sink_commit(). */
void sink_discard(struct sink *sink);
