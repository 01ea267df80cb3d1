/* What a worker shows an application that several serve, and whose turn it is to send. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ttpd/session/sharing.h"

#define SHARING_SIZE (sizeof(struct sharing) + sizeof(struct share))

static int make_share(void **state)
{
	struct sharing *sharing = memory_reserve(SHARING_SIZE);
	struct share *share = sharing->shares;

	pthread_mutex_init(&sharing->publishing, NULL);
	sharing->outlet.ours = memory_reserve(sizeof(struct daemon_area));
	sharing->outlet.theirs = memory_reserve(sizeof(struct application_area));
	sharing->outlet.memory = &sharing->outlet_memory;
	share->sharing = sharing;
	share->app = &share->own;
	share->own.share = share;
	share->own.memory = &share->memory;
	*state = share;
	return 0;
}

static int free_share(void **state)
{
	struct sharing *sharing = ((struct share *)*state)->sharing;

	memory_release(sharing->outlet.ours, sizeof(struct daemon_area));
	memory_release(sharing->outlet.theirs, sizeof(struct application_area));
	memory_release(sharing, SHARING_SIZE);
	return 0;
}

/* Each result's value is its number. Expects the newest `shown` of them, in order. */
static void publish(struct share *share, uint32_t added, uint32_t shown)
{
	const struct daemon_area *area = share->sharing->outlet.ours;
	uint32_t before = area->result_count, end = share->memory.results += added;

	for (uint32_t number = end - MIN(added, PIECES_MAX); number != end; number++)
		share->results[number % PIECES_MAX].value = number;
	share->own.events = EVENT_RESULT;
	sharing_publish(share->app);
	assert_int_equal(area->result_count - before, shown);
	for (uint32_t i = 0; i < shown; i++)
		assert_int_equal(area->results[(before + i) % PIECES_MAX].value,
				 (uint32_t)(end - shown + i));
}

static void test_an_application_that_never_waits_is_shown_one_ring_of_results(void **state)
{
	publish(*state, 3, 3);
	publish(*state, PIECES_MAX, PIECES_MAX);
	publish(*state, PIECES_MAX + 1, PIECES_MAX);
	/* This wraps the count. */
	publish(*state, UINT32_MAX - PIECES_MAX, PIECES_MAX);
	publish(*state, 2, 2);
}

static void test_users_take_turns_and_one_that_has_left_gets_none(void **state UNUSED)
{
	static const unsigned turns[] = { 0, 0, 0, 5, 7 }, expected[] = { 3, 4, 0, 3, 0, 3, 0 };
	struct list flows[ARRAY_SIZE(turns)];
	struct round round;

	round_init(&round);
	for (size_t i = 0; i < ARRAY_SIZE(turns); i++)
		list_append(round_list(&round, turns[i]), &flows[i]);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		round_pass(&round);
		assert_ptr_equal(round.present.next, &flows[expected[i]]);
		if (i == 2)
			list_remove(&flows[4]);
	}
	assert_true(round_has_others(&round));
	list_remove(&flows[3]);
	assert_false(round_has_others(&round));
	round_pass(&round);
	assert_ptr_equal(round.present.next, &flows[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			test_an_application_that_never_waits_is_shown_one_ring_of_results,
			make_share, free_share),
		cmocka_unit_test(test_users_take_turns_and_one_that_has_left_gets_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
