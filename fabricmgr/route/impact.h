/* What a change of configuration takes from a pod. */
#pragma once

#include "fabricmgr/route/slice.h"

struct impact {
	uint32_t lost_members;
	uint32_t pairs_cut, pairs_reduced;
	char example[2 * FABRIC_NAME_MAX + 64]; /* empty if no pair loses a path */
};

/* Whether a node of another fabric is in the same pod in `after`, under the same id. */
bool impact_stays(const struct fabric_node *member, const struct fabric *after);
/* Whether any member of a pod does not stay. */
bool impact_lost(const struct fabric_pod *pod, const struct fabric *after);
/*
 * `pod` is one of before's. Paths are counted as if all links worked, and not at all if `after` has
 * no routes of its own because only pods have changed.
 */
struct impact impact_on(const struct fabric_pod *pod, const struct plan *before,
			const struct plan *after);
