/*
 * The sending end of a protected direction. No I/O and no clock.
 *
 * Frames wait in a stream for each channel, and stay there until they have arrived. A flit is cut
 * from the streams only when the wire can take it, so it is full exactly when a queue has formed.
 *
 * A cable keeps frames in order, so a flit that is missing when a later serial has arrived is lost.
 * A timeout replays nothing: it sends a poll, which shows whether the last flits came.
 */
#pragma once

#include "ttpd/link/retry/flit_frame.h"

#define RETRY_STREAM_BYTES (512 * KIB)

struct retry_sender {
	uint32_t ticket, serial;
	uint32_t oldest, next;		/* the flits that are not acknowledged */
	uint32_t lost_from, lost_count; /* those of them that wait for their replay */
	unsigned turn, turn_left;	/* the channel being served, and its segments yet to go */
	uint64_t poll_at, poll_interval;

	struct sent_flit {
		uint32_t from[VC_COUNT]; /* its place in each stream */
		uint32_t serial;	 /* of its last copy */
		uint8_t headers[SEGMENTS];
		bool lost, replayed;
	} flits[RETRY_WINDOW];

	struct retry_stream {
		/* Positions: of the first record not wholly arrived, and of the first byte not
		 * sent. */
		uint32_t kept, cut, end;
		uint16_t spent, returned; /* credits */
		uint8_t bytes[RETRY_STREAM_BYTES];
	} streams[VC_COUNT];
};

enum flit_kind {
	FLIT_NONE,
	FLIT_NEW,
	FLIT_REPLAYED,
};

/* It must be zeroed. */
void retry_sender_init(struct retry_sender *sender, uint32_t ticket);

/* Whether the next flit could use another frame of that channel. Only then may one be put. */
bool retry_sender_wants(const struct retry_sender *sender, unsigned vc);
/* Copies a frame of RECORD_FRAME_MIN to RECORD_FRAME_MAX bytes. */
void retry_sender_put(struct retry_sender *sender, unsigned vc, const uint8_t *frame,
		      uint32_t length);

bool retry_sender_has_flit(const struct retry_sender *sender);
/* Writes the next flit, if there is one and credit for it. Replays go first. */
enum flit_kind retry_sender_write(struct retry_sender *sender, uint8_t *flit, uint64_t now);
/* Whether to send a poll now. If so, it counts as sent. */
bool retry_sender_poll(struct retry_sender *sender, uint64_t now);
/* When that is next true, or NEVER. */
uint64_t retry_sender_deadline(const struct retry_sender *sender);

/* False for a status that is out of date, of another ticket, or impossible. */
bool retry_sender_hear(struct retry_sender *sender, const struct retry_status *status);
/* Whether the receiver has passed on all that was put. */
bool retry_sender_is_idle(const struct retry_sender *sender);

/*
 * For a sender that is given up: takes out the channel's oldest frame that may not have arrived.
 * Returns its length, or 0 if there is none. With NULL for `frame` it is discarded.
 */
uint32_t retry_sender_salvage(struct retry_sender *sender, unsigned vc, uint8_t *frame);
