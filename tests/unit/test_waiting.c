/* When a waiter holds on to a shared core, and when it gives that up. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ttpd/company.h"

#define START (1000 * SPIN_RETRY + MSEC)

static void test_a_worker_holds_on_only_when_its_own_turn_is_next(void **state UNUSED)
{
	static const struct {
		struct company company;
		enum spin_plan plan;
	} cases[] = {
		{ { COMPANY_BESIDE, .sent = true }, SPIN_HOLD_ON },
		{ { COMPANY_BESIDE, .fed_beside = true }, SPIN_GIVE_WAY },
		{ { COMPANY_BESIDE, .sent = true, .fed_beside = true }, SPIN_GIVE_WAY },
		{ { COMPANY_APART, .sent = false }, SPIN_HOLD_ON },
		{ { COMPANY_APART, .sent = true }, SPIN_GIVE_WAY_ONCE },
		{ { COMPANY_NONE, .sent = true }, SPIN_GIVE_WAY_ONCE },
		{ { COMPANY_NONE, .sent = false }, SPIN_GIVE_WAY },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct company company = cases[i].company;

		assert_int_equal(company_plan(&company), cases[i].plan);
		assert_false(company.sent || company.fed_beside);
	}
}

/* Waits that all end in vain. Returns how many of them held on. */
static unsigned hold_in_vain(struct spinner *spinner, uint64_t now)
{
	unsigned held = 0;

	for (unsigned i = 0; i < 100; i++) {
		spin_begin(spinner, SPIN_HOLD_ON, now);
		if (spinner->hold_until) {
			held++;
			spin_end_hold(spinner, false, now);
		}
	}
	return held;
}

static void test_holds_in_vain_stop_until_all_try_again(void **state UNUSED)
{
	const unsigned allowed = SPIN_DOUBT_MAX / SPIN_DOUBT;
	struct spinner early = { 0 }, late = { 0 };

	assert_int_equal(hold_in_vain(&early, START), allowed);
	assert_int_equal(hold_in_vain(&late, START + SPIN_RETRY / 2), allowed);
	assert_int_equal(early.retry_at, late.retry_at);
	assert_int_equal(hold_in_vain(&early, early.retry_at - 1), 0);
	assert_int_equal(hold_in_vain(&early, early.retry_at), allowed);
}

static void test_a_steady_stream_does_not_keep_the_core_from_a_neighbour(void **state UNUSED)
{
	struct spinner spinner = { 0 };
	unsigned held = 0;

	do
		spin_begin(&spinner, SPIN_HOLD_ON, START);
	while (spinner.hold_until && ++held < 1000);
	assert_in_range(held, SPIN_HOLDS_MAX, SPIN_HOLDS_MAX + SPIN_DOUBT_MAX / SPIN_DOUBT);
}

static void *yield_until(void *done)
{
	while (!atomic_load((atomic_bool *)done))
		sched_yield();
	return NULL;
}

/* However fast the machine changes threads: who takes itself for alone holds the partner up. */
static void test_a_partner_that_gives_the_core_straight_back_is_noticed(void **state UNUSED)
{
	struct spinner spinner = { 0 };
	atomic_bool done = false;
	cpu_set_t all, one;
	pthread_t partner;

	CPU_ZERO(&one);
	CPU_SET((unsigned)sched_getcpu(), &one);
	assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
	assert_int_equal(pthread_create(&partner, NULL, yield_until, &done), 0);

	/* A scheduler may ignore yields, and then the core is ours. Only the others count. */
	unsigned switches = 0, missed = 0;

	for (unsigned i = 0; i < 1000000 && switches < 20 * SPIN_ASK_EVERY; i++) {
		long preemptions = spin_preemptions();
		unsigned quick = spinner.quick_yields = i % (SPIN_ASK_EVERY + 1);

		spin_give_way(&spinner, clock_now());
		if (spin_preemptions() != preemptions) {
			switches++;
			missed += spinner.quick_yields > quick;
		}
	}
	atomic_store(&done, true);
	pthread_join(partner, NULL);
	sched_setaffinity(0, sizeof(all), &all);
	assert_true(switches > 0);
	assert_in_range(missed, 0, switches / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_worker_holds_on_only_when_its_own_turn_is_next),
		cmocka_unit_test(test_holds_in_vain_stop_until_all_try_again),
		cmocka_unit_test(test_a_steady_stream_does_not_keep_the_core_from_a_neighbour),
		cmocka_unit_test(test_a_partner_that_gives_the_core_straight_back_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
