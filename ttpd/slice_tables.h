/* Builds the tables that a slice and the settings come to. */
#pragma once

#include "ttpd/settings.h"

/*
 * The tables for a full slice, or with NULL for the settings alone. Ports keep the numbers that
 * they have in `previous`, which may be NULL too. NULL on failure.
 */
struct tables *slice_tables(struct json_object *slice, const struct settings *settings,
			    const struct tables *previous, struct json_error *error);
