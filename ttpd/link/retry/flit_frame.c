#include "ttpd/link/retry/flit_frame.h"

#include "common/mark.h"
#include "ttpd/link/hello.h"

#define FIXED_SIZE (38u + HELLO_CRC_SIZE)
#define GAP_SIZE   4u
#define FLAG_POLLS 0x01

_Static_assert(FIXED_SIZE + RETRY_GAPS_MAX * GAP_SIZE + LINK_FLIT_SIZE == FLIT_FRAME_MTU_MIN,
	       "a flit must fit beside any status");

uint32_t flit_frame_header_size(const struct flit_frame *frame)
{
	return FIXED_SIZE + frame->status.gap_count * GAP_SIZE;
}

void flit_frame_encode(const struct flit_frame *frame, uint8_t *bytes)
{
	const struct retry_status *status = &frame->status;
	uint8_t *at =
		hello_put_prefix(bytes, HELLO_TYPE_FLITS, (uint16_t)flit_frame_header_size(frame));

	at = put8(put8(at, frame->polls ? FLAG_POLLS : 0), frame->mark);
	at = put32(put32(at, frame->ticket), frame->serial);
	at = put32(put32(at, status->ticket), status->serial);
	at = put16(put32(at, status->next), status->reach);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		at = put16(at, status->credits[vc]);
	for (unsigned gap = 0; gap < status->gap_count; gap++)
		at = put16(put16(at, status->gaps[gap].offset), status->gaps[gap].count);
	put32(at, hello_checksum(bytes, (size_t)(at - bytes)));
}

static void read_status(struct retry_status *status, struct reader *reader)
{
	status->ticket = read32(reader);
	status->serial = read32(reader);
	status->next = read32(reader);
	status->reach = read16(reader);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		status->credits[vc] = read16(reader);
	status->gap_count = (unsigned)MIN(reader->left / GAP_SIZE, RETRY_GAPS_MAX);
	for (unsigned gap = 0; gap < status->gap_count; gap++) {
		status->gaps[gap].offset = read16(reader);
		status->gaps[gap].count = read16(reader);
	}
}

bool flit_frame_decode(struct flit_frame *frame, const uint8_t *bytes, size_t length)
{
	struct reader reader = { .at = bytes, .left = length };
	bool known = read32(&reader) == HELLO_MAGIC && read8(&reader) == HELLO_VERSION &&
		     read8(&reader) == HELLO_TYPE_FLITS;
	size_t size = read16(&reader);

	if (!known || size < FIXED_SIZE || size > length ||
	    get32(bytes + size - HELLO_CRC_SIZE) != hello_checksum(bytes, size - HELLO_CRC_SIZE))
		return false;
	reader.left -= length - size + HELLO_CRC_SIZE;
	frame->polls = read8(&reader) & FLAG_POLLS;
	frame->mark = read8(&reader);
	frame->ticket = read32(&reader);
	frame->serial = read32(&reader);
	read_status(&frame->status, &reader);
	frame->flits = bytes + size;
	frame->flit_count = (unsigned)((length - size) / LINK_FLIT_SIZE);
	return true;
}
