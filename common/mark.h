/*
 * The mark by which a link counts its frames, as docs/link-protocol.md has it. BPF includes this.
 *
 * The sender paints extended frames, flit frames and link probes in the colour of its epoch, and
 * the receiver counts each colour. Once a colour has rested, the two counts differ by exactly what
 * was lost.
 */
#pragma once

#include <linux/types.h>

#include "common/frame.h"

/* Offsets from the byte after the ethertype. */
#define MARK_OFFSET	  9
#define HELLO_OFFSET_TYPE 5

#define HELLO_TYPE_PROBE 3
#define HELLO_TYPE_FLITS 8
#define HELLO_TYPE_TEST	 10

#define MARK_SET     0x80
#define MARK_FULL    0x40 /* a probe of the link's full size */
#define MARK_COLOURS 4

/* Running counts, which wrap. */
struct mark_counts {
	__u32 frames[MARK_COLOURS], full[MARK_COLOURS];
	__u32 tests; /* frames of link tests, which have no mark */
};

/* `body` is what follows the ethertype, up to MARK_OFFSET at least. */
static inline int frame_is_link_probe(unsigned ethertype, const __u8 *body)
{
	return ethertype == ETHERTYPE_HELLO && body[HELLO_OFFSET_TYPE] == HELLO_TYPE_PROBE;
}

static inline int frame_is_link_test(unsigned ethertype, const __u8 *body)
{
	return ethertype == ETHERTYPE_HELLO && body[HELLO_OFFSET_TYPE] == HELLO_TYPE_TEST;
}

static inline int frame_has_flits(unsigned ethertype, const __u8 *body)
{
	return ethertype == ETHERTYPE_HELLO && body[HELLO_OFFSET_TYPE] == HELLO_TYPE_FLITS;
}

static inline int frame_is_extended(unsigned ethertype, const __u8 *body)
{
	return ethertype == ETHERTYPE_TTP && body[FRAME_FLAGS - FRAME_TYPE] & FRAME_FLAG_EXTENDED;
}

/* 0 for a frame that has none. */
static inline unsigned frame_mark(unsigned ethertype, const __u8 *body)
{
	int has_place = frame_is_extended(ethertype, body) ||
			frame_is_link_probe(ethertype, body) || frame_has_flits(ethertype, body);

	return has_place && body[MARK_OFFSET] & MARK_SET ? body[MARK_OFFSET] : 0;
}
