/* Lists of names as schedulers write them: gpu[01-64,70],rack[1-2]n[1-8],ingest1 */
#pragma once

#include "model/fabric.h"

#define RANGE_NAMES_MAX 65536

/*
 * Calls `visit` with each name, and stops with its result if that is not 0. A number keeps the
 * width of the range's first, so 01 pads with zeros. Bad syntax gives -EINVAL and a message.
 */
int range_expand(const char *list, int (*visit)(void *context, const char *name), void *context,
		 struct fabric_error *error);
