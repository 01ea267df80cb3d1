/* Slices, as docs/manager-protocol.md has them: reading them, and merging their changes. */
#pragma once

#include "ttpd/settings.h"

/*
 * The full slice that results from a message; `current` may be NULL, and is not changed.
 * The caller puts the result. NULL on failure.
 */
struct json_object *slice_merge(struct json_object *current, struct json_object *message,
				struct json_error *error);
/* Reads a full slice from a file. Returns 0 or a negative errno. */
int slice_read_file(const char *path, struct json_object **slice, struct json_error *error);
