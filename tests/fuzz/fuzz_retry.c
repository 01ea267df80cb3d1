/*
 * The two ends of a protected direction, with the input as their cable. It loses, repeats, reorders
 * and damages their frames, and then all must still arrive, once and in order. It may also change
 * them behind good CRCs, and then they must only stay within their bounds.
 */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/sim/retry_rig.h"
#include "ttpd/link/hello.h"

#define MOVES_MAX  400
#define PLACES	   8
#define ROUNDS_MAX 10000

/* Each is added to MOVE_COUNT times a place on the cable, which is also a channel or a number. */
enum move {
	MOVE_PUT,
	MOVE_SEND,
	MOVE_ANSWER,
	MOVE_ARRIVE,
	MOVE_DAMAGE,
	MOVE_FORGE,
	MOVE_TAKE,
	MOVE_WAIT,
	MOVE_FLOOD, /* full flits, of which each `place`th frame is lost */
	MOVE_COUNT,
};

static struct place {
	uint32_t length;
	uint8_t bytes[MTU_JUMBO];
} cable[PLACES];

static void arrive(struct retry_rig *rig, const uint8_t *bytes, uint32_t length)
{
	uint8_t *exact = fuzz_copy(bytes, length);

	retry_rig_hear(rig, exact, length);
	free(exact);
}

static void mend(struct place *frame)
{
	uint32_t at = get16(frame->bytes + HELLO_OFFSET_LENGTH);

	if (at < HELLO_CRC_SIZE || at > frame->length)
		return;
	put32(frame->bytes + at - HELLO_CRC_SIZE,
	      hello_checksum(frame->bytes, at - HELLO_CRC_SIZE));
	for (; at + LINK_FLIT_SIZE <= frame->length; at += LINK_FLIT_SIZE) {
		uint8_t *flit = frame->bytes + at, headers[SEGMENTS];

		memcpy(headers, link_flit_headers(flit), SEGMENTS);
		link_flit_seal(flit, get24(flit), headers, RETRY_RIG_TICKET);
	}
}

/* A CRC finds any one wrong byte. */
static void arrive_changed(struct retry_rig *rig, const struct place *frame, bool mended,
			   struct reader *input)
{
	static struct place changed;

	changed.length = frame->length;
	memcpy(changed.bytes, frame->bytes, frame->length);
	for (unsigned edits = mended ? 1 + read8(input) % 4 : 1; edits; edits--) {
		uint32_t at = read16(input) % frame->length;

		changed.bytes[at] ^= read8(input);
	}
	if (mended)
		mend(&changed);
	arrive(rig, changed.bytes, changed.length);
}

static void flood(struct retry_rig *rig, unsigned lost_of, unsigned frames)
{
	for (unsigned sent = 0; sent < frames; sent++) {
		while (retry_rig_put(rig, lost_of % VC_COUNT, 1514))
			;
		cable[0].length = retry_rig_send(rig, cable[0].bytes, NULL, NULL);
		if (!lost_of || sent % lost_of)
			arrive(rig, cable[0].bytes, cable[0].length);
	}
}

/* Returns whether it has forged a frame. */
static bool make_move(struct retry_rig *rig, struct reader *input)
{
	uint8_t code = read8(input);
	unsigned place = code / MOVE_COUNT % PLACES;
	struct place *frame = &cable[place];
	enum move move = code % MOVE_COUNT;

	if (move == MOVE_PUT)
		retry_rig_put(rig, place % VC_COUNT,
			      RECORD_FRAME_MIN +
				      read16(input) % (RECORD_FRAME_MAX - RECORD_FRAME_MIN + 1));
	else if (move == MOVE_SEND)
		frame->length = retry_rig_send(rig, frame->bytes, NULL, NULL);
	else if (move == MOVE_ANSWER)
		frame->length = retry_rig_answer(rig, frame->bytes);
	else if (move == MOVE_ARRIVE)
		arrive(rig, frame->bytes, frame->length);
	else if (move == MOVE_TAKE)
		retry_rig_take(rig, 1U << place);
	else if (move == MOVE_WAIT)
		rig->now += 10 * USEC << place;
	else if (move == MOVE_FLOOD)
		flood(rig, place, read8(input));
	else if (frame->length)
		arrive_changed(rig, frame, move == MOVE_FORGE, input);
	return move == MOVE_FORGE;
}

static void heal(struct retry_rig *rig, unsigned rounds)
{
	for (; rounds && !retry_sender_is_idle(&rig->sender); rounds--) {
		retry_rig_hear(rig, cable[0].bytes,
			       retry_rig_send(rig, cable[0].bytes, NULL, NULL));
		retry_rig_take(rig, UINT32_MAX);
		retry_rig_hear(rig, cable[0].bytes, retry_rig_answer(rig, cable[0].bytes));
		rig->now += MSEC;
	}
}

static void run(struct reader *input)
{
	static const uint32_t mtus[] = { 1500, 1100, MTU_JUMBO };
	struct retry_rig *rig = retry_rig_create(mtus[read8(input) % ARRAY_SIZE(mtus)]);
	bool forged = false;

	for (unsigned place = 0; place < PLACES; place++)
		cable[place].length = 0;
	for (unsigned moves = 0; input->left && moves < MOVES_MAX; moves++)
		forged |= make_move(rig, input);
	heal(rig, forged ? 100 : ROUNDS_MAX);
	require(forged || (retry_sender_is_idle(&rig->sender) && !rig->wrong &&
			   !memcmp(rig->put, rig->taken, sizeof(rig->put))));
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		for (uint32_t length, count = 0;
		     (length = retry_sender_salvage(&rig->sender, vc, NULL));)
			require(length >= RECORD_FRAME_MIN && length <= RECORD_FRAME_MAX &&
				++count <= rig->put[vc]);
	free(rig);
}

#define AT(place, move) ((place)*MOVE_COUNT + (move))
/* Three frames of flits, of which the middle one is yet to arrive, and the status of that. */
#define GAP                                                                                     \
	AT(0, MOVE_PUT), 30, 0, AT(1, MOVE_PUT), 0, 9, AT(0, MOVE_SEND), AT(2, MOVE_PUT), 1, 0, \
		AT(1, MOVE_SEND), AT(1, MOVE_PUT), 0, 0, AT(2, MOVE_SEND), AT(0, MOVE_ARRIVE),  \
		AT(2, MOVE_ARRIVE), AT(3, MOVE_ANSWER)

static void sow(void)
{
	for (uint8_t mtu = 0; mtu < 3; mtu++) {
		SEED(mtu, GAP, AT(3, MOVE_ARRIVE), AT(1, MOVE_DAMAGE), 0, 99, 1, AT(4, MOVE_SEND),
		     AT(4, MOVE_ARRIVE), AT(1, MOVE_ARRIVE), AT(5, MOVE_TAKE), AT(3, MOVE_WAIT));
		seed_end();
		SEED(mtu, AT(3, MOVE_FLOOD), 255, AT(0, MOVE_FLOOD), 255, AT(1, MOVE_FLOOD), 255);
		seed_end();
	}
	/* Each byte of the status, and of the headers of a frame, its flit and its record. */
	for (uint8_t at = 0; at < 56; at++) {
		SEED(0, GAP, AT(3, MOVE_FORGE), 0, 0, at, 1, AT(1, MOVE_FORGE), 0, 0, at, 0x41);
		seed_end();
	}
}

const struct fuzz_target fuzz_target = { .name = "retry", .run = run, .sow = sow };
