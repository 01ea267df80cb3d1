/*
 * The receiving end of a protected direction: it puts flits in order, and frames together. No I/O
 * and no clock.
 *
 * Credits stand for its own room alone. They go back as frames are taken, whatever becomes of
 * those.
 */
#pragma once

#include "ttpd/link/retry/flit_frame.h"

struct retry_receiver {
	uint32_t ticket, serial;
	uint32_t taken, next, end; /* flits: the first not passed on, not arrived, and past all */
	unsigned segment, offset;  /* how far the first has been read */
	uint16_t credits[VC_COUNT];
	unsigned unreported; /* flits that have come or gone since the last status */
	bool asked;	     /* by a poll, or by a loss */
	bool broken;	     /* a stream made no sense, and nothing more can be taken */

	struct assembly {
		uint32_t length, filled; /* the length is 0 between two records */
		uint8_t bytes[roundup(RECORD_FRAME_MAX, SECTOR)];
	} assemblies[VC_COUNT];
	bool held[RETRY_WINDOW];
	uint8_t flits[RETRY_WINDOW][LINK_FLIT_SIZE];
};

/* What became of one flit frame's flits. */
struct flit_arrivals {
	unsigned kept, damaged;
	unsigned stray; /* here before, or beyond the window */
	bool shows_loss;
};

/* It must be zeroed. */
void retry_receiver_init(struct retry_receiver *receiver, uint32_t ticket);
/* For a flit frame with the receiver's ticket. */
struct flit_arrivals retry_receiver_hear(struct retry_receiver *receiver,
					 const struct flit_frame *frame);

static inline bool retry_receiver_has_flits(const struct retry_receiver *receiver)
{
	return receiver->taken != receiver->next && !receiver->broken;
}

/* The next whole frame, or NULL. It is lent until the next call. */
uint8_t *retry_receiver_take(struct retry_receiver *receiver, uint32_t *length);

/* Whether a status should go now, even with no flits to take it along. */
bool retry_receiver_owes_status(const struct retry_receiver *receiver);
/* It counts as sent. */
void retry_receiver_status(struct retry_receiver *receiver, struct retry_status *status);
