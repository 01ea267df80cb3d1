#include "ttpd/link/test_words.h"

#include "ttpd/link/hello.h"

#define FCS_SIZE 4

/* No transitions and the most, then noise: marginal receivers fail on different ones. */
static struct star_message expected(uint32_t sequence, uint32_t place)
{
	static const uint8_t steady[] = { 0x00, 0xff, 0x55, 0x0f };
	struct star_message message = { .context = sequence, .type = STAR_LINK_TEST };
	unsigned turn = sequence % (2 * sizeof(steady));
	uint64_t state = (uint64_t)sequence << 32 | place;

	if (turn < sizeof(steady)) {
		memset(message.payload.bytes, steady[turn], sizeof(message.payload.bytes));
	} else {
		message.payload.words[0] = random_next(&state);
		message.payload.words[1] = random_next(&state);
	}
	return message;
}

static uint32_t word_count(uint32_t length, uint32_t first)
{
	return (length - MIN(length, first + STAMP_SIZE + HELLO_CRC_SIZE)) / STAR_BYTES;
}

void test_words_write(uint8_t *frame, uint32_t length, uint32_t first, uint32_t sequence)
{
	uint32_t count = word_count(length, first);
	uint8_t *at = frame + first;

	for (uint32_t place = 0; place < count; place++, at += STAR_BYTES) {
		struct star_message message = expected(sequence, place);

		star_encode(at, &message);
	}
	memset(at, 0, (size_t)(frame + length - HELLO_CRC_SIZE - at));
}

void test_words_check(const uint8_t *frame, uint32_t length, uint32_t first,
		      struct star_tally *tally)
{
	/* Some NICs leave their FCS on. */
	if (get16(frame + HELLO_OFFSET_LENGTH) == length - FCS_SIZE)
		length -= FCS_SIZE;

	uint32_t count = word_count(length, first);
	const uint8_t *at = frame + first;

	for (uint32_t place = 0; place < count; place++, at += STAR_BYTES) {
		struct star_message got = { 0 };
		enum star_outcome outcome = star_decode(&got, at);
		struct star_message sent = expected(got.context, place);

		if (got.type != sent.type ||
		    memcmp(got.payload.bytes, sent.payload.bytes, sizeof(got.payload.bytes)) != 0)
			tally->uncorrectable++;
		else if (outcome == STAR_CORRECTED)
			tally->corrected++;
	}
}
