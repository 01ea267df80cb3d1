/*
 * Trees that join endpoints over managed switches. No I/O and no clock. Nodes are named by their
 * place in the fabric's list.
 *
 * The apex is a switch whose farthest member is as near as can be, and each member is as near to it
 * as can be. Among equals, the switch with the least load is taken.
 */
#pragma once

#include "model/fabric.h"

/* In links, from the apex to a member. */
#define TREE_DEPTH_MAX 32
#define TREE_BARRED    UINT32_MAX
#define TREE_NO_PARENT UINT32_MAX

/* Which nodes are neighbours, and room to work in. */
struct tree_map;

/* `usable` is as for routes_compute(). The fabric is lent. NULL if out of memory. */
struct tree_map *tree_map_new(const struct fabric *fabric, const bool *usable);
void tree_map_free(struct tree_map *map);
/* Whether the bundle between a node and a switch works in both directions. */
bool tree_map_joins(const struct tree_map *map, uint32_t node, uint32_t to_switch);

struct tree_wish {
	const uint32_t *members; /* endpoints; one may stand here several times */
	uint32_t member_count;
	const uint32_t *load; /* by node, or NULL; a switch with TREE_BARRED is not used */
	bool as_if_links_worked, as_if_all_managed;
};

struct tree_hop {
	uint32_t node;
	uint32_t parent; /* the place of an earlier hop; the first is the apex */
};

/*
 * Returns the number of hops, or 0 if there is no tree. They last until the map's next use. The
 * children of a switch stand in the order of the first member beneath each, so that equal shapes
 * add in the same order, whichever plane and spine they have.
 */
uint32_t tree_build(struct tree_map *map, const struct tree_wish *wish,
		    const struct tree_hop **hops);
