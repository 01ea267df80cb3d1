/*
 * What is kept of base connections that have left the table: enough to resume one that the peer
 * still holds open, and to deliver no replay twice.
 *
 * Peers that have only sent OPEN are kept apart, so a flood of those displaces no other.
 */
#pragma once

#include "ttpd/transport/base/connection.h"

/* Of each of the two kinds. The oldest makes way. */
#define REMNANTS_MAX 16384
/* For a peer that has carried data. One that has only opened waits until it is displaced. */
#define REMNANT_LIFETIME (120 * SEC)

struct remnant {
	struct inbound in;
	struct history history;
	uint32_t next_id;
};

/* Memory is touched only as it is used. */
struct remnants *remnants_create(uint64_t seed);
void remnants_destroy(struct remnants *memory);

/* The peer and channel must not be there yet. */
void remnants_put(struct remnants *memory, uint32_t peer, unsigned vc,
		  const struct remnant *remnant, uint64_t now);
/* Valid until the next call. */
struct remnant *remnants_find(struct remnants *memory, uint32_t peer, unsigned vc, uint64_t now);
void remnants_remove(struct remnants *memory, uint32_t peer, unsigned vc);
