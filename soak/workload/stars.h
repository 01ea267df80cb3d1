/*
 * Numbered STAR messages, which a group's rank 0 sends to the others through a context. No call
 * waits for the context, so that it never holds the group up.
 */
#pragma once

#include "soak/workload/workload.h"
#include "ttp_context.h"

struct stars {
	struct ttp_context *context; /* the caller closes it, also after an error */
	uint64_t name, sent;
};

/* Both return 0, or an error of the group or the context. */
int stars_join(struct stars *stars, struct ttp_group *group, uint64_t name);
int stars_tick(struct stars *stars, struct workload *w);
