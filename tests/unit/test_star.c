#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "common/star.h"
#include "common/util.h"

#define WORD_BITS (8 * STAR_BYTES)
#define SAMPLES	  64 /* two of each type */

static struct star_message sample(unsigned n, uint8_t *wire)
{
	uint64_t random = n;
	struct star_message message = { .type = n % STAR_TYPES };

	if (n) {
		message.payload.words[0] = random_next(&random);
		message.payload.words[1] = random_next(&random);
		message.context = (uint32_t)random_next(&random);
	}
	star_encode(wire, &message);
	return message;
}

static bool bit_of(const uint8_t *wire, unsigned bit)
{
	return wire[bit / 8] >> (7 - bit % 8) & 1;
}

static void flip(uint8_t *wire, unsigned bit)
{
	wire[bit / 8] ^= 0x80 >> bit % 8;
}

static bool same(const struct star_message *a, const struct star_message *b)
{
	return !memcmp(a->payload.bytes, b->payload.bytes, sizeof(a->payload.bytes)) &&
	       a->context == b->context && a->type == b->type;
}

static void expect(const uint8_t *wire, enum star_outcome outcome, const struct star_message *sent)
{
	const struct star_message untouched = { .type = UINT8_MAX };
	struct star_message got = untouched;

	assert_int_equal(star_decode(&got, wire), outcome);
	assert_true(same(&got, outcome == STAR_UNCORRECTABLE ? &untouched : sent));
}

static void test_the_documented_examples(void **state UNUSED)
{
	static const struct {
		struct star_message message;
		const char *hex;
	} examples[] = {
		{ { .type = STAR_RAW }, "000000000000000000000000000000000000000007ffffffe0" },
		{ { { .bytes = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 } },
		    9,
		    STAR_RAW },
		  "000102030405060708090a0b0c0d0e0f00000009007beaf5a8" },
		{ { { .indexed = { 1.5, 7 } }, 0x01020304, STAR_DOUBLE_AND_INDEX },
		  "3ff80000000000000000000000000007010203041500303941" },
		{ { { .floats = { 1, 2, 3, 4 } }, 9, STAR_FOUR_FLOATS },
		  "3f80000040000000404000004080000000000009247c1683bf" },
	};

	for (size_t n = 0; n < ARRAY_SIZE(examples); n++) {
		uint8_t wire[STAR_BYTES];
		char hex[2 * STAR_BYTES + 1];

		star_encode(wire, &examples[n].message);
		for (size_t i = 0; i < STAR_BYTES; i++)
			snprintf(hex + 2 * i, 3, "%02x", wire[i]);
		assert_string_equal(hex, examples[n].hex);
		expect(wire, STAR_CLEAN, &examples[n].message);
	}
}

/* Bit by bit, as docs/star.md has it. */
static void test_each_group_has_the_documented_check_bits(void **state UNUSED)
{
	for (unsigned n = 0; n < 2000; n++) {
		uint8_t wire[STAR_BYTES];
		struct star_message sent = sample(n, wire);

		expect(wire, STAR_CLEAN, &sent);
		for (unsigned group = 0; group < STAR_GROUPS; group++) {
			uint64_t bits = 0;

			for (unsigned at = group; at < WORD_BITS; at += STAR_GROUPS)
				bits = bits << 1 | bit_of(wire, at);
			uint64_t remainder = bits >> 7 << 6;

			for (unsigned power = 38; power >= 6; power--)
				if (remainder >> power & 1)
					remainder ^= UINT64_C(0x43) << (power - 6);
			assert_int_equal(~bits >> 1 & 0x3f, remainder);
			assert_false(__builtin_parityll(bits));
		}
	}
}

static void test_every_single_error_is_corrected(void **state UNUSED)
{
	for (unsigned n = 0; n < SAMPLES; n++) {
		uint8_t wire[STAR_BYTES];
		struct star_message sent = sample(n, wire);

		for (unsigned bit = 0; bit < WORD_BITS; bit++) {
			flip(wire, bit);
			expect(wire, STAR_CORRECTED, &sent);
			flip(wire, bit);
		}
	}
}

static void test_every_double_error_is_detected_in_a_group_and_corrected_across(void **state UNUSED)
{
	for (unsigned n = 0; n < STAR_TYPES; n++) {
		uint8_t wire[STAR_BYTES];
		struct star_message sent = sample(n, wire);

		for (unsigned first = 0; first < WORD_BITS; first++) {
			flip(wire, first);
			for (unsigned second = first + 1; second < WORD_BITS; second++) {
				bool apart = (second - first) % STAR_GROUPS;

				flip(wire, second);
				expect(wire, apart ? STAR_CORRECTED : STAR_UNCORRECTABLE, &sent);
				flip(wire, second);
			}
			flip(wire, first);
		}
	}
}

static void test_one_error_in_each_of_any_groups_is_corrected(void **state UNUSED)
{
	uint64_t random = 1;

	for (unsigned n = 0; n < 20000; n++) {
		uint8_t wire[STAR_BYTES];
		struct star_message sent = sample(n, wire);

		for_each_bit(group, 1 + n % 31)
			flip(wire, (unsigned)(random_next(&random) % 40 * STAR_GROUPS + group));
		expect(wire, STAR_CORRECTED, &sent);
	}
}

static void test_every_burst_of_up_to_ten_bits_is_corrected_or_detected(void **state UNUSED)
{
	for (unsigned start = 0; start + 10 <= WORD_BITS; start++) {
		for (unsigned burst = 1; burst < 1024; burst++) {
			uint8_t wire[STAR_BYTES];
			struct star_message sent = sample(start, wire);
			bool twice_in_a_group = burst & burst >> STAR_GROUPS;

			for_each_bit(bit, burst)
				flip(wire, start + (unsigned)bit);
			expect(wire, twice_in_a_group ? STAR_UNCORRECTABLE : STAR_CORRECTED, &sent);
		}
	}
}

static void test_a_stuck_line_is_no_message_even_with_a_flipped_bit(void **state UNUSED)
{
	for (unsigned level = 0; level <= 0xff; level += 0xff) {
		uint8_t wire[STAR_BYTES];

		memset(wire, (int)level, sizeof(wire));
		expect(wire, STAR_UNCORRECTABLE, NULL);
		for (unsigned bit = 0; bit < WORD_BITS; bit++) {
			flip(wire, bit);
			expect(wire, STAR_UNCORRECTABLE, NULL);
			flip(wire, bit);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_documented_examples),
		cmocka_unit_test(test_each_group_has_the_documented_check_bits),
		cmocka_unit_test(test_every_single_error_is_corrected),
		cmocka_unit_test(
			test_every_double_error_is_detected_in_a_group_and_corrected_across),
		cmocka_unit_test(test_one_error_in_each_of_any_groups_is_corrected),
		cmocka_unit_test(test_every_burst_of_up_to_ten_bits_is_corrected_or_detected),
		cmocka_unit_test(test_a_stuck_line_is_no_message_even_with_a_flipped_bit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
