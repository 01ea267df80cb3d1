/* The parts of ttpcli that need no daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cli/parse.h"
#include "cli/traffic/latency.h"

static void test_quantities_are_read_exactly(UNUSED void **state)
{
	static const struct {
		enum quantity kind;
		const char *text;
		uint64_t value;
	} cases[] = {
		{ QUANTITY_NUMBER, "0", 0 },
		{ QUANTITY_NUMBER, "010", 10 },
		{ QUANTITY_NUMBER, "0x2a", 42 },
		{ QUANTITY_NUMBER, "18446744073709551615", UINT64_MAX },
		{ QUANTITY_SIZE, "64", 64 },
		{ QUANTITY_SIZE, "16K", 16384 },
		{ QUANTITY_SIZE, "1.5MiB", 1572864 },
		{ QUANTITY_SIZE, "2MB", 2000000 },
		{ QUANTITY_RATE, "500mbit", 500000000 },
		{ QUANTITY_RATE, "2.5Gb/s", 2500000000 },
		{ QUANTITY_DURATION, "2", 2 * SEC },
		{ QUANTITY_DURATION, ".5", 500 * MSEC },
		{ QUANTITY_DURATION, "0.001", MSEC },
		{ QUANTITY_DURATION, "0.30000000000000004", 300 * MSEC },
		{ QUANTITY_DURATION, "0.69999999999999999999999", 700 * MSEC },
		{ QUANTITY_DURATION, "10ms", 10 * MSEC },
		{ QUANTITY_DURATION, "1m", 60 * SEC },
		{ QUANTITY_PERCENT, "0.1%", 1000 },
		{ QUANTITY_PERCENT, "100", 1000000 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = 1;

		if (!parse_quantity(cases[i].kind, cases[i].text, &value) ||
		    value != cases[i].value)
			fail_msg("misread '%s'", cases[i].text);
	}
}

static void test_junk_is_no_quantity(UNUSED void **state)
{
	static const char *const junk[] = {
		"",   "-1", "+1",   " 1",  "1 ",  "1x", "1e3", "1,5",
		"1.", ".",  "1..2", "nan", "inf", "0x", "1,",  "18446744073709551616",
	};
	uint64_t value;

	for (enum quantity kind = QUANTITY_NUMBER; kind <= QUANTITY_PERCENT; kind++)
		for (size_t i = 0; i < ARRAY_SIZE(junk); i++)
			if (parse_quantity(kind, junk[i], &value))
				fail_msg("took '%s' for a quantity of kind %d", junk[i], kind);
	assert_false(parse_quantity(QUANTITY_NUMBER, "1.0", &value));
	assert_false(parse_quantity(QUANTITY_SIZE, "1.5", &value));
	assert_false(parse_quantity(QUANTITY_SIZE, "17179869184G", &value));
	assert_false(parse_quantity(QUANTITY_RATE, "100", &value));
	assert_false(parse_quantity(QUANTITY_RATE, "100MB/s", &value));
	assert_false(parse_quantity(QUANTITY_PERCENT, "0.00001%", &value));
}

static void test_quantities_print_in_the_nearest_unit(UNUSED void **state)
{
	assert_string_equal(format_quantity(QUANTITY_SIZE, 0).text, "0 B");
	assert_string_equal(format_quantity(QUANTITY_SIZE, 1572864).text, "1.5 MiB");
	assert_string_equal(format_quantity(QUANTITY_SIZE, 1048575).text, "1024 KiB");
	assert_string_equal(format_quantity(QUANTITY_RATE, 2314000000).text, "2.31 Gb/s");
	assert_string_equal(format_quantity(QUANTITY_DURATION, 12430).text, "12.4 us");
	assert_string_equal(format_quantity(QUANTITY_NUMBER, 65535).text, "65535");
}

static void test_percentiles_are_within_their_error(UNUSED void **state)
{
	for (uint64_t step = 1; step < 1000 * SEC; step = 7 * step + 3) {
		struct latency *latency = calloc(1, sizeof(*latency));

		assert_non_null(latency);
		for (uint64_t i = 1000; i > 0; i--)
			latency_add(latency, i * step);
		assert_int_equal(latency_percentile(latency, 0), step);
		assert_in_range(latency_percentile(latency, 50), 498 * step, 502 * step);
		assert_in_range(latency_percentile(latency, 99), 986 * step, 994 * step);
		assert_int_equal(latency_percentile(latency, 100), 1000 * step);
		free(latency);
	}
}

static void test_percentiles_of_few_and_extreme_samples(UNUSED void **state)
{
	static struct latency latency;

	assert_int_equal(latency_percentile(&latency, 50), 0);
	latency_add(&latency, 12345);
	assert_int_equal(latency_percentile(&latency, 50), 12345);
	latency_add(&latency, 0);
	latency_add(&latency, UINT64_MAX);
	assert_in_range(latency_percentile(&latency, 50), 12300, 12390);
	assert_int_equal(latency_percentile(&latency, 99), UINT64_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_quantities_are_read_exactly),
		cmocka_unit_test(test_junk_is_no_quantity),
		cmocka_unit_test(test_quantities_print_in_the_nearest_unit),
		cmocka_unit_test(test_percentiles_are_within_their_error),
		cmocka_unit_test(test_percentiles_of_few_and_extreme_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
