/*
 * Counts what one cable loses, by the marks of common/mark.h. No I/O and no clock.
 *
 * The sender opens an epoch only after the receiver has echoed the last. On hearing of epoch E,
 * the receiver counts epoch E - 2, which has had a whole epoch to leave rings and queues.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/mark.h"
#include "common/util.h"

/* Just short of the default interval between hellos. */
#define EPOCH_MIN (90 * MSEC)

/* What arrived of one epoch. */
struct receipt {
	uint32_t frames, full;
	uint32_t damaged; /* full probes with a wrong CRC */
	uint32_t excused; /* dropped by the receiving host before they could be counted, at most */
	uint16_t longest; /* of the intact probes */
};

/* The meter's part of a hello. A new session voids all counts. */
struct reading {
	uint8_t session, epoch;
	uint8_t heard_session, heard_epoch;
	bool has_receipt; /* for heard_epoch - 2 */
	struct receipt receipt;
};

/* What the host says of the port. The counts are running ones. */
struct host_counts {
	struct mark_counts tally;
	uint32_t rx_overruns, tx_refused;
};

struct epoch {
	uint32_t frames, full; /* marked */
	uint32_t unwatched;    /* of the former: those that the driver may have dropped uncounted */
	uint32_t data;	       /* frames that are not the link's own, marked or not */
	uint64_t data_bytes;   /* theirs */
	uint64_t began, duration; /* the latter once it has ended */
	uint32_t refused_before;
};

/* One epoch, with its outcome. */
struct sample {
	struct epoch sent;
	uint32_t lost;
	uint32_t full_arrived, damaged;
	uint16_t longest;
	bool inflated; /* more arrived than was sent, so losses may have been covered up */
};

struct meter {
	struct reading own; /* as the next hello has it */
	bool answered;	    /* the neighbour has echoed this session */
	bool echoed;	    /* and this epoch */
	struct epoch open, closed[MARK_COLOURS];
	uint32_t unwatched_lost; /* kept out of the samples; the owner clears it */

	unsigned epochs_heard; /* in the neighbour's session */
	struct mark_counts counted;
	struct {
		uint32_t intact, damaged, overruns_before; /* the first two are full probes */
		uint16_t longest;
	} arriving[MARK_COLOURS];
};

/* Voids what is under way in both directions. */
void meter_restart(struct meter *meter);
/* Opens the next epoch if it is time. Returns the one that has ended, or NULL. */
const struct epoch *meter_tick(struct meter *meter, uint32_t tx_refused, uint64_t now);

static inline uint8_t meter_mark(const struct meter *meter)
{
	return MARK_SET | meter->own.epoch % MARK_COLOURS;
}

/* Counts marked frames that were sent out of our sight, perhaps just before their epoch ended. */
static inline void meter_add_unwatched(struct meter *meter, unsigned colour, uint32_t frames)
{
	struct epoch *epoch =
		colour == meter->own.epoch % MARK_COLOURS ? &meter->open : &meter->closed[colour];

	epoch->frames += frames;
	epoch->unwatched += frames;
}

void meter_probe_arrived(struct meter *meter, uint8_t mark, uint16_t length, bool intact);
/* Whether the neighbour has begun a session that meter_hear() has not seen yet. */
bool meter_is_new_session(const struct meter *meter, const struct reading *reading);
/* Takes the neighbour's reading. Returns whether that completes a sample. */
bool meter_hear(struct meter *meter, const struct reading *reading, const struct host_counts *host,
		struct sample *sample);
