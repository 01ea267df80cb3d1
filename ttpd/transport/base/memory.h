/*
 * What is kept of base connections that have left the table: enough to resume one that the peer
 * still holds open, and to deliver no replay twice.
 *
 * Peers that have only sent OPEN are kept apart, so a flood of those displaces no other.
 */
#pragma once

#include "ttpd/transport/base/connection.h"

/* Of each of the two kinds. The oldest makes way. */
#define MEMORY_ENTRIES 16384
/* For a peer that has carried data. One that has only opened waits until it is displaced. */
#define MEMORY_LIFETIME (120 * SEC)

struct remnant {
	struct inbound in;
	struct history history;
	uint32_t next_id;
};

/* Memory is touched only as it is used. */
struct memory *memory_create(uint64_t seed);
void memory_destroy(struct memory *memory);

/* The peer and channel must not be there yet. */
void memory_put(struct memory *memory, uint32_t peer, unsigned vc, const struct remnant *remnant,
		uint64_t now);
/* Valid until the next call. */
struct remnant *memory_find(struct memory *memory, uint32_t peer, unsigned vc, uint64_t now);
void memory_remove(struct memory *memory, uint32_t peer, unsigned vc);
