#include "tests/fuzz/edits.h"

#include <stdlib.h>

/* A longer packet is mostly data, and would slow the search down. */
#define SPELLED_MAX  400
#define SPELLED_MOST 6

void edits_read(struct edits *edits, struct reader *input)
{
	*edits = (struct edits){ 0 };
	while (edits->count < EDITS_MAX && input->left && read8(input) & 1) {
		struct edit *edit = &edits->list[edits->count++];

		edit->first = read8(input);
		edit->more = read8(input);
		edit->kind = read8(input) % EDIT_KINDS;
		edit->flags = read8(input) | EDIT_DONE;
		edit->offset = read16(input);
		edit->bytes = read_block(input);
	}
}

void edits_free(struct edits *edits)
{
	for (unsigned i = 0; i < EDITS_RECORDED; i++)
		free((void *)edits->recorded[i].at);
}

static uint32_t replace(uint8_t *packet, uint32_t room, struct reader with)
{
	uint32_t length = (uint32_t)MIN(with.left, room);

	memcpy(packet, with.at, length);
	return length;
}

static uint32_t apply(const struct edits *edits, const struct edit *edit, uint8_t *packet,
		      uint32_t length, uint32_t room)
{
	uint32_t at = edit->offset % (length + 1), count = (uint32_t)edit->bytes.left;
	struct reader bytes = edit->bytes;

	switch (edit->kind) {
	case EDIT_REPLACE:
		return replace(packet, room, bytes);
	case EDIT_XOR:
		while (at < length && bytes.left)
			packet[at++] ^= read8(&bytes);
		return length;
	case EDIT_ADD:
		if (at + 4 <= length)
			put32(packet + at, get32(packet + at) + (uint32_t)(int16_t)read16(&bytes));
		return length;
	case EDIT_INSERT:
		count = MIN(count, room - length);
		memmove(packet + at + count, packet + at, length - at);
		memcpy(packet + at, bytes.at, count);
		return length + count;
	case EDIT_CUT:
		return at;
	default:
		return replace(packet, room,
			       edits->recorded[edit->offset %
					       (MIN(edits->packets - 1, EDITS_RECORDED - 1) + 1)]);
	}
}

unsigned edits_apply(struct edits *edits, uint8_t *packet, uint32_t *length, uint32_t room)
{
	unsigned number = edits->packets++, flags = 0;

	if (number < EDITS_RECORDED)
		edits->recorded[number] =
			(struct reader){ .at = fuzz_copy(packet, *length), .left = *length };
	for (const struct edit *edit = edits->list; edit < edits->list + edits->count; edit++) {
		if (number - edit->first > edit->more)
			continue;
		*length = apply(edits, edit, packet, *length, room);
		flags |= edit->flags;
	}
	return flags;
}

void seed_conversation(void (*play)(struct edits *edits, struct reader *script),
		       const uint8_t *script, size_t length)
{
	struct edits edits = { 0 };
	unsigned spelled = 0;

	play(&edits, &(struct reader){ .at = script, .left = length });
	for (uint8_t i = 0; i < MIN(edits.packets, EDITS_RECORDED) && spelled < SPELLED_MOST; i++) {
		struct reader packet = edits.recorded[i];

		if (packet.left > SPELLED_MAX)
			continue;
		SEED(1, i, 0, EDIT_REPLACE, 0, 0, 0);
		seed_block(packet.at, packet.left);
		SEED(0);
		seed_bytes(script, length);
		seed_end();
		spelled++;
	}
	SEED(1, (uint8_t)(edits.packets / 2), 0, EDIT_XOR, 0, 0, 3, 0, 1, 1, 0);
	seed_bytes(script, length);
	seed_end();
	edits_free(&edits);
}
