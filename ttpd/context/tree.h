/* A switch's part in one tree of a context, as the manager gives it. */
#pragma once

#include <stdint.h>

#include "lib/context/junction.h"

#define TREE_BRANCHES_MAX 256
/* Trees on one switch. */
#define TREES_MAX 1024

/* A member whose node is our neighbour; or a neighbouring switch, with the tree's service. */
struct tree_branch {
	uint32_t node;
	uint16_t service;
};

struct tree {
	/* From 1, and the same on all its switches. A rebuilt tree has another. */
	uint16_t service;
	uint32_t generation; /* from 1; with `service`, it never recurs */
	uint32_t context;    /* the id that STAR messages must bear */
	uint32_t root;	     /* the first member's node: all members must be in its pod */
	uint32_t parent;     /* a neighbouring switch, or 0 at the apex */
	uint32_t branch_count;
	struct tree_branch branches[TREE_BRANCHES_MAX]; /* in the order of the sum */
};

/* The most that a switch holds for a tree. */
static inline uint64_t tree_bytes(uint32_t branch_count)
{
	return junction_bytes(branch_count);
}
