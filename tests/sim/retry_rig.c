#include "tests/sim/retry_rig.h"

#include <stdlib.h>

struct retry_rig *retry_rig_create(uint32_t mtu)
{
	struct retry_rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		abort();
	rig->now = SEC;
	rig->mtu = mtu;
	retry_sender_init(&rig->sender, RETRY_RIG_TICKET);
	retry_receiver_init(&rig->receiver, RETRY_RIG_TICKET);
	return rig;
}

/* `frame` has room for a whole last word. */
static void make_frame(uint8_t *frame, unsigned vc, uint32_t number, uint32_t length)
{
	uint64_t word = mix64((uint64_t)number << 32 | length << 2 | vc);

	for (uint32_t at = 0; at < length; at += sizeof(word), word += word >> 7 | 1)
		memcpy(frame + at, &word, sizeof(word));
	frame[0] = (uint8_t)vc;
}

bool retry_rig_put(struct retry_rig *rig, unsigned vc, uint32_t length)
{
	static uint8_t frame[RECORD_FRAME_MAX + 8];

	if (!retry_sender_wants(&rig->sender, vc))
		return false;
	make_frame(frame, vc, rig->put[vc]++, length);
	retry_sender_put(&rig->sender, vc, frame, length);
	return true;
}

void retry_rig_take(struct retry_rig *rig, unsigned count)
{
	static uint8_t expected[RECORD_FRAME_MAX + 8];
	const uint8_t *frame;
	uint32_t length;

	while (count-- && (frame = retry_receiver_take(&rig->receiver, &length))) {
		unsigned vc = frame[0] % VC_COUNT;

		make_frame(expected, vc, rig->taken[vc]++, length);
		rig->wrong += memcmp(frame, expected, length) != 0;
		rig->bytes_taken += length;
	}
}

uint32_t retry_rig_send(struct retry_rig *rig, uint8_t *bytes, void (*feed)(void *context),
			void *context)
{
	struct flit_frame frame = { .ticket = RETRY_RIG_TICKET };
	uint32_t length = flit_frame_header_size(&frame);

	for (; length + LINK_FLIT_SIZE <= rig->mtu; length += LINK_FLIT_SIZE) {
		if (feed)
			feed(context);

		enum flit_kind kind = retry_sender_write(&rig->sender, bytes + length, rig->now);

		if (kind == FLIT_NONE)
			break;
		rig->flits += kind == FLIT_NEW;
		rig->replays += kind == FLIT_REPLAYED;
	}
	frame.polls = retry_sender_poll(&rig->sender, rig->now);
	frame.serial = rig->sender.serial;
	rig->polls += frame.polls;
	flit_frame_encode(&frame, bytes);
	return frame.polls || length > flit_frame_header_size(&frame) ? length : 0;
}

uint32_t retry_rig_answer(struct retry_rig *rig, uint8_t *bytes)
{
	struct flit_frame frame = { 0 };

	if (!retry_receiver_owes_status(&rig->receiver))
		return 0;
	retry_receiver_status(&rig->receiver, &frame.status);
	flit_frame_encode(&frame, bytes);
	return flit_frame_header_size(&frame);
}

void retry_rig_hear(struct retry_rig *rig, const uint8_t *bytes, uint32_t length)
{
	struct flit_frame frame;

	if (!flit_frame_decode(&frame, bytes, length))
		return;
	retry_sender_hear(&rig->sender, &frame.status);
	if (frame.ticket == RETRY_RIG_TICKET)
		rig->damaged += retry_receiver_hear(&rig->receiver, &frame).damaged;
}
