/*
 * The frame that carries flits one way, and the status of those that go the other. It follows
 * ETHERTYPE_HELLO:
 *
 *    0 a hello's first 8 bytes, with the length of this header   8 flags   9 the mark
 *   10 ticket (4)   14 serial (4)
 *   18 the status: ticket (4), serial (4), next (4), reach (2), three credits (2), gaps (4 each)
 *   and the CRC32C of the header (4). Whole flits fill the rest.
 */
#pragma once

#include "ttpd/link/retry/link_flit.h"

#define RETRY_GAPS_MAX 32u
/* The longest header, and one flit. */
#define FLIT_FRAME_MTU_MIN 810u

/* What a receiver has. Every number is a running one, so a later status replaces a lost one. */
struct retry_status {
	uint32_t ticket;	    /* 0: there is no receiver */
	uint32_t serial;	    /* of the last flit frame that has arrived */
	uint32_t next;		    /* the first flit that has not */
	uint16_t reach;		    /* none has from next + reach on */
	uint16_t credits[VC_COUNT]; /* all that were given back */
	unsigned gap_count;
	struct retry_gap {
		uint16_t offset, count; /* from `next` */
	} gaps[RETRY_GAPS_MAX];
};

struct flit_frame {
	bool polls; /* it asks for a status at once */
	uint8_t mark;
	uint32_t ticket; /* of its flits; 0: there is no sender */
	uint32_t serial; /* the flits that were sent so far, its own and replays included */
	struct retry_status status;

	/* Set by flit_frame_decode(). */
	const uint8_t *flits;
	unsigned flit_count;
};

/* Where the flits begin. */
uint32_t flit_frame_header_size(const struct flit_frame *frame);
void flit_frame_encode(const struct flit_frame *frame, uint8_t *bytes);
/* False if the header is damaged. The flits are not checked. */
bool flit_frame_decode(struct flit_frame *frame, const uint8_t *bytes, size_t length);
