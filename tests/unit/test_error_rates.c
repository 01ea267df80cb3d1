/* The verdicts and error rates of link tests. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/util.h"
#include "fabricmgr/link_test/result.h"

#define SENT 100000

static const struct fabric_health limits = { .loss_ppm = 100, .corrupt_ppm = 100 };

static void assert_close(double got, double wanted)
{
	if (!(fabs(got - wanted) <= wanted / 1000))
		fail_msg("%g is not %g", got, wanted);
}

static void test_intervals_match_the_binomial_and_poisson_tables(void **state UNUSED)
{
	static const struct {
		uint32_t errors, trials;
		double lower, upper;
	} known[] = {
		{ 0, 10, 0, 0.2589 },
		{ 1, 10, 0.002529, 0.4450 },
		{ 5, 10, 0.1871, 0.8129 },
		{ 10, 10, 0.6915, 1 },
		{ 0, 100000000, 0, 2.996e-8 },
		{ 1, 100000000, 0.02532e-8, 5.572e-8 },
		{ 100, 100000000, 81.36e-8, 121.63e-8 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		struct error_rate rate = error_rate_of(known[i].errors, known[i].trials);

		assert_close(rate.lower, known[i].lower);
		assert_close(rate.upper, known[i].upper);
	}
	assert_close(error_rate_of(0, 0).upper, 1);
}

static void test_the_trials_needed_are_just_enough(void **state UNUSED)
{
	uint32_t needed = (uint32_t)trials_needed(1e-4);

	assert_true(error_rate_of(0, needed).upper <= 1e-4);
	assert_true(error_rate_of(0, needed - 1).upper > 1e-4);
	assert_close(trials_needed(1e-12), 2.996e12);
	assert_close(bit_error_rate(1e-4, 10000), 1e-8);
}

static void test_what_became_of_the_missing_frames_decides(void **state UNUSED)
{
	static const struct {
		struct test_counts counts;
		enum test_verdict verdict;
		uint32_t lost;
	} cases[] = {
		{ { .intact = SENT }, TEST_GOOD, 0 },
		{ { .intact = SENT - 10 }, TEST_MARGINAL, 10 },
		{ { .intact = SENT - 11 }, TEST_BAD, 11 },
		{ { .intact = SENT - 11, .damaged = 11 }, TEST_BAD, 0 },
		/* Damaged frames that were never sent. */
		{ { .intact = SENT, .damaged = 500 }, TEST_GOOD, 0 },
		/* A ring overflows; XDP has counted more, and no ring has; a ring drops traffic. */
		{ { .intact = SENT - 500, .arrived = SENT, .ring_drops = 900 }, TEST_GOOD, 0 },
		{ { .intact = SENT - 500, .arrived = SENT }, TEST_BAD, 500 },
		{ { .intact = SENT - 500, .arrived = SENT - 500, .ring_drops = 900 },
		  TEST_BAD,
		  500 },
		/* Two damaged frames are too many if only a tenth could be examined. */
		{ { .intact = SENT / 10 - 2, .damaged = 2, .arrived = SENT, .ring_drops = SENT },
		  TEST_BAD,
		  0 },
		/* Nobody knows whose frames a NIC or a packet socket has dropped. */
		{ { .intact = SENT - 500, .nic.missed = 900 }, TEST_INCONCLUSIVE, 0 },
		{ { .intact = SENT - 500, .uncounted = 400 }, TEST_BAD, 100 },
		/* The NIC's errors, which may have hit other frames. */
		{ { .intact = SENT, .all_frames = SENT, .nic.fcs_errors = 50 }, TEST_BAD, 0 },
		{ { .intact = SENT, .all_frames = 10 * SENT, .nic.fcs_errors = 50 },
		  TEST_MARGINAL,
		  0 },
		{ { .intact = SENT, .nic.fec_uncorrectable = 50 }, TEST_BAD, 0 },
		{ { .intact = SENT, .nic.fec_corrected = 5000 }, TEST_GOOD, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct test_result result = test_judge(SENT, &cases[i].counts, &limits);

		if (result.verdict != cases[i].verdict || result.lost != cases[i].lost)
			fail_msg("case %zu is %s, with %u lost", i,
				 test_verdict_name(result.verdict), result.lost);
	}
	assert_int_equal(test_judge(0, &(struct test_counts){ 0 }, &limits).verdict,
			 TEST_INCONCLUSIVE);
}

static void test_frames_that_are_unaccounted_for_raise_only_the_upper_bound(void **state UNUSED)
{
	const struct test_counts counts = { .intact = SENT - 100, .uncounted = 100 };
	struct error_rate rate = test_judge(SENT, &counts, &limits).rate;

	assert_true(rate.estimate == 0 && rate.lower == 0 && rate.upper > 100.0 / SENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_intervals_match_the_binomial_and_poisson_tables),
		cmocka_unit_test(test_the_trials_needed_are_just_enough),
		cmocka_unit_test(test_what_became_of_the_missing_frames_decides),
		cmocka_unit_test(test_frames_that_are_unaccounted_for_raise_only_the_upper_bound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
