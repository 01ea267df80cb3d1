/* The transport's state, shared by its parts and by nothing outside. */
#pragma once

#include "common/frame.h"
#include "ttpd/crypto/vault.h"
#include "ttpd/transport/conn.h"
#include "ttpd/transport/counters.h"
#include "ttpd/transport/lines.h"
#include "ttpd/transport/table.h"
#include "ttpd/transport/transport.h"

struct transport {
	struct transport_config config;
	struct wire *wire;
	struct transport_user *user;

	struct table *table;
	struct base *base;
	struct peers *peers;
	struct timers timers;
	struct lines send_lines, reorder_lines;
	uint64_t random; /* for random_next() */

	struct list answering;
	struct list ready[VC_COUNT];
	uint32_t turn_left[VC_COUNT];
	bool runnable;	   /* a ready connection has not been found blocked yet */
	uint64_t input_at; /* the time of the last packet, for judging who is idle */
	bool crowded;	   /* a place is being sought in a table that has no idle connection */
	bool has_keys;	   /* or wants them: the vault's ring is not just plain text */
	bool input_is_fresh;

	uint64_t counters[TRANSPORT_COUNTER_COUNT];
	struct histogram round_trips[VC_COUNT];

	struct vault vault;
	/* A sealed body is opened here, and nothing reads it before its tag has been checked. */
	uint8_t opened[PACKET_MAX];
};

/* Ids and packet numbers wrap. */
static inline bool id_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* NULL if the path has no room. A control packet is then counted as dropped. */
static inline uint8_t *transport_reserve(struct transport *t, const struct wire_address *to,
					 enum wire_class kind)
{
	uint8_t *packet = t->wire->reserve(t->wire, to, kind);

	if (!packet && kind != WIRE_DATA)
		t->counters[COUNT_DROP_CONTROL_UNSENT]++;
	return packet;
}

static inline void transport_commit(struct transport *t, uint32_t length)
{
	t->counters[COUNT_FRAMES_SENT]++;
	t->wire->commit(t->wire, length);
}
