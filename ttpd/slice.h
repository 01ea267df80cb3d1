/* Slices, as docs/manager-protocol.md has them, and the tables that they come to. */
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

/*
 * The tables for a full slice, or with NULL for the settings alone. Ports keep the numbers that
 * they have in `previous`, which may be NULL too. NULL on failure.
 */
struct tables *slice_tables(struct json_object *slice, const struct settings *settings,
			    const struct tables *previous, struct json_error *error);
