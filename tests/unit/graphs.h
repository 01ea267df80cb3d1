/* Builds fabrics without a file. Node i is named "n" and i. */
#pragma once

#include <stdio.h>

#include "model/fabric.h"

/* Makes link `at` a cable between nodes `a` and `b`. */
static inline void join(struct fabric *fabric, uint32_t at, uint32_t a, uint32_t b)
{
	struct fabric_link *link = &fabric->links[at];

	snprintf(link->name, sizeof(link->name), "l%u", at);
	for (int side = 0; side < 2; side++) {
		snprintf(link->ends[side].node_name, sizeof(link->name), "n%u", side ? b : a);
		snprintf(link->ends[side].name, sizeof(link->name), "p%u", at);
	}
}
