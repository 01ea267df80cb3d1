#include "ttpd/link/retry/link_flit.h"

#include <isa-l/crc.h>

#define CRC_OFFSET    (LINK_FLIT_SIZE - 4)
#define SEQUENCE_MASK 0xffffffu

_Static_assert(RETRY_WINDOW >= VC_COUNT * RETRY_CREDITS, "credits must not promise too much");

unsigned segments_channels(const uint8_t headers[SEGMENTS])
{
	unsigned channels = 0;

	for (unsigned segment = 0; segment < SEGMENTS; segment++)
		if (segment_length(headers[segment]))
			channels |= 1U << segment_vc(headers[segment]);
	return channels;
}

static uint32_t checksum(const uint8_t *flit, uint32_t ticket)
{
	return ~crc32_iscsi((uint8_t *)flit, CRC_OFFSET, ~ticket);
}

void link_flit_seal(uint8_t *flit, uint32_t sequence, const uint8_t headers[SEGMENTS],
		    uint32_t ticket)
{
	memcpy(put24(flit, sequence), headers, SEGMENTS);
	put32(flit + CRC_OFFSET, checksum(flit, ticket));
}

bool link_flit_is_intact(const uint8_t *flit, uint32_t ticket)
{
	const uint8_t *headers = link_flit_headers(flit);

	for (unsigned segment = 0; segment < SEGMENTS; segment++)
		if (segment_vc(headers[segment]) >= VC_COUNT ||
		    segment_length(headers[segment]) > segment_room(segment))
			return false;
	return get32(flit + CRC_OFFSET) == checksum(flit, ticket);
}

uint32_t link_flit_ahead(const uint8_t *flit, uint32_t base)
{
	return (get24(flit) - base) & SEQUENCE_MASK;
}
