/*
 * The flit of a protected link, as docs/protected-links.md has it:
 *
 *    0 sequence number (3)   3 five segment headers   8 the segments (628)   636 CRC32C (4)
 *
 * Each segment holds the next sectors of one channel's stream. A stream is a row of records: a
 * frame's length and its complement, and the frame, padded to a whole sector.
 */
#pragma once

#include "common/bytes.h"
#include "common/frame.h"
#include "common/util.h"

#define LINK_FLIT_SIZE	  640u
#define LINK_FLIT_PAYLOAD 628u
#define SEGMENTS	  5u
#define SECTOR		  4u

#define RECORD_HEADER	 SECTOR
#define RECORD_FRAME_MIN 60u
#define RECORD_FRAME_MAX (MTU_JUMBO + 18u)

/* The flits that a receiver has room for, and each channel's share of them. */
#define RETRY_WINDOW  2048u
#define RETRY_CREDITS 680u

static inline uint8_t segment_header(unsigned vc, uint32_t length)
{
	return (uint8_t)(vc << 6 | length / SECTOR);
}

static inline unsigned segment_vc(uint8_t header)
{
	return header >> 6;
}

static inline uint32_t segment_length(uint8_t header)
{
	return (header & 0x3fu) * SECTOR;
}

/* Where a segment begins in its flit. The last one ends at segment_start(SEGMENTS). */
static inline uint32_t segment_start(unsigned segment)
{
	static const uint16_t starts[SEGMENTS + 1] = { 8, 136, 264, 392, 516, 636 };

	return starts[MIN(segment, SEGMENTS)];
}

static inline uint32_t segment_room(unsigned segment)
{
	return segment_start(segment + 1) - segment_start(segment);
}

static inline const uint8_t *link_flit_headers(const uint8_t *flit)
{
	return flit + 3;
}

/* A bit for each channel that has a segment here, and so pays a credit for the flit. */
unsigned segments_channels(const uint8_t headers[SEGMENTS]);

/* Completes a flit whose segments are in place. The ticket seeds the CRC. */
void link_flit_seal(uint8_t *flit, uint32_t sequence, const uint8_t headers[SEGMENTS],
		    uint32_t ticket);
/* Whether its CRC is good under that ticket, and its segment headers make sense. */
bool link_flit_is_intact(const uint8_t *flit, uint32_t ticket);
/* How far its sequence number is ahead of `base`. One that is behind gives a large number. */
uint32_t link_flit_ahead(const uint8_t *flit, uint32_t base);

static inline bool number_is_after(uint32_t number, uint32_t other)
{
	return (int32_t)(number - other) > 0;
}

/* The first sequence number and serial, so that their wrap is in everyday use. */
#define RETRY_FIRST UINT32_C(0xffffff00)
