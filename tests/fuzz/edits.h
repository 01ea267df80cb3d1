/*
 * Changes to the packets of a real conversation. The peers supply the ids, keys and timing that
 * lead deep into a protocol, and the input says what becomes of which packet.
 */
#pragma once

#include "tests/fuzz/fuzz.h"

#define EDITS_MAX      16
#define EDITS_RECORDED 32

enum edit_kind {
	EDIT_REPLACE,
	EDIT_XOR,
	EDIT_ADD, /* to a big-endian number of four bytes */
	EDIT_INSERT,
	EDIT_CUT,
	EDIT_REPLAY, /* an earlier packet takes its place */
	EDIT_KINDS,
};

/* What the caller does with a changed packet. */
enum edit_flag {
	EDIT_DONE = 0x01,
	EDIT_UNSEALED = 0x02, /* it leaves the checksum or tag as it is */
	EDIT_BESIDE = 0x04,   /* the true packet comes too, after this one */
	EDIT_OWN = 0x08,      /* the target's own meaning */
};

struct edits {
	struct edit {
		uint8_t first, more, kind, flags;
		uint16_t offset;
		struct reader bytes;
	} list[EDITS_MAX];
	unsigned count, packets;
	struct reader recorded[EDITS_RECORDED];
};

void edits_read(struct edits *edits, struct reader *input);
void edits_free(struct edits *edits);
/* Call it for each packet in turn. Returns the flags of its edits, or 0 if it has none. */
unsigned edits_apply(struct edits *edits, uint8_t *packet, uint32_t *length, uint32_t room);

/*
 * For a target whose input is edits and then a script. Plays the script as it is, and makes seeds
 * that each spell out one of its packets.
 */
void seed_conversation(void (*play)(struct edits *edits, struct reader *script),
		       const uint8_t *script, size_t length);
#define SEED_CONVERSATION(play, ...)                              \
	seed_conversation(play, (const uint8_t[]){ __VA_ARGS__ }, \
			  sizeof((uint8_t[]){ __VA_ARGS__ }))
