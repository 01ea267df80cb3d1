#include "ttpd/link/test_frame.h"

#include "ttpd/link/hello.h"
#include "ttpd/link/test_words.h"

#define OFFSET_FLAGS	8
#define OFFSET_TEST	12
#define OFFSET_SEQUENCE 16
#define FLAG_STAMPED	0x01
#define FLAG_SECOND	0x02

_Static_assert(TEST_FRAME_WORDS + STAMP_SIZE + HELLO_CRC_SIZE == TEST_FRAME_MIN,
	       "a stamp must fit");

void test_frame_encode(const struct test_frame *frame, uint8_t *bytes)
{
	uint32_t covered = frame->length - HELLO_CRC_SIZE;
	uint8_t *at = hello_put_prefix(bytes, HELLO_TYPE_TEST, frame->length);

	at = put8(at, (frame->stamped ? FLAG_STAMPED : 0) | (frame->second ? FLAG_SECOND : 0));
	put32(put32(put24(at, 0), frame->test), frame->sequence);
	test_words_write(bytes, frame->length, TEST_FRAME_WORDS, frame->sequence);
	put32(bytes + covered, hello_checksum(bytes, covered));
}

bool test_frame_decode(struct test_frame *frame, const uint8_t *bytes, uint32_t length)
{
	*frame = (struct test_frame){ .test = get32(bytes + OFFSET_TEST),
				      .sequence = get32(bytes + OFFSET_SEQUENCE),
				      .length = get16(bytes + HELLO_OFFSET_LENGTH),
				      .stamped = bytes[OFFSET_FLAGS] & FLAG_STAMPED,
				      .second = bytes[OFFSET_FLAGS] & FLAG_SECOND };
	return frame->length >= TEST_FRAME_MIN && frame->length <= length &&
	       get32(bytes + frame->length - HELLO_CRC_SIZE) ==
		       hello_checksum(bytes, frame->length - HELLO_CRC_SIZE);
}
