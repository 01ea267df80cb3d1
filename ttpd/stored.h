/* Slices on disk: the last one from the manager, or the file that a node runs from without one. */
#pragma once

#include "ttpd/daemon.h"

/* Applies the slice in a file. Returns 0 or a negative errno. */
int stored_apply_file(struct daemon *daemon, const char *path, struct json_error *error);
/*
 * Applies the slice in the state directory, if there is one. One that cannot be used is reported
 * and set aside. Fails, having logged why, only if the directory cannot be used.
 */
int stored_restore(struct daemon *daemon);

/*
 * Writes the daemon's slice on a thread, since a disk can take seconds. `done` is then called from
 * the event loop. NULL if the write could not start; a failure is logged either way.
 */
struct saving *stored_save(struct daemon *daemon, void (*done)(void *context), void *context);
/* Frees it, after waiting for the write if that is not over. Harmless for NULL. */
void stored_finish(struct saving *saving);

enum stored_state {
	STORED_CURRENT,
	STORED_NOTHING,	 /* the last write failed, and the file was removed */
	STORED_OUTDATED, /* nor could it be removed */
};

enum stored_state stored_state(void);
