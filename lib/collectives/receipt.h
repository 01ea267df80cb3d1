/*
 * A tree may fail when some ranks have the end of a result and others do not. The context then
 * needs them all in a call, and one that has finished may be waiting elsewhere for one that has
 * not. From outside, that looks like a rank that has yet to begin. So each rank keeps the number of
 * its last finished call where the others can read it through its daemon.
 */
#pragma once

#include <stdbool.h>

#include "lib/ttp_memory.h"

struct ttp_group;

struct receipts {
	_Atomic uint64_t *own;
	bool asking;
	int asked; /* the rank */
	uint64_t ask_at;
	uint64_t call;	 /* that the count is about */
	unsigned checks; /* that have found it finished */
};

/* The endpoint owns the region. Returns 0 or an error of ttp_region_create(). */
int receipts_open(struct ttp_group *group, struct ttp_fabric_address *address);
void receipts_sign(struct ttp_group *group);
/* For each turn of waiting for the context. It dooms a call that others have long finished. */
void receipts_check(struct ttp_group *group);
