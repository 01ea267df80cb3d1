/*
 * A frame of a link test. It starts as a hello does.
 *
 *    0 "TTPH"   4 version   5 type   6 length (2)   8 flags   9 zeros (3)   12 test (4)
 *   16 sequence (4)   20 STAR words, a stamp if flag 1 is set, and last the CRC32C of all before
 * it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TEST_FRAME_WORDS 20
#define TEST_FRAME_MIN	 68

struct test_frame {
	uint32_t test, sequence;
	uint16_t length;
	bool stamped;
	bool second; /* its sender is the second end, so that a looped cable does not pass */
};

void test_frame_encode(const struct test_frame *frame, uint8_t *bytes);
/* Returns whether it is intact. Needs TEST_FRAME_MIN bytes. */
bool test_frame_decode(struct test_frame *frame, const uint8_t *bytes, uint32_t length);
