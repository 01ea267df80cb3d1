/* The promise to applications, over many seeds. `test_promise FIRST [COUNT]` picks others. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/sim/scenario.h"

#define SEEDS 2000

static const char *program;
static uint64_t first_seed, seed_count = SEEDS;

static void test_every_message_arrives_once_or_its_sender_is_told(void **state)
{
	struct coverage seen = { 0 };

	(void)state;
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
		const char *failure = scenario_run(seed, &seen);

		if (failure)
			fail_msg("%s. Replay it with: %s %llu", failure, program,
				 (unsigned long long)seed);
	}
	if (seed_count < SEEDS)
		return;
	assert_true(seen.messages > 20 * seed_count);
	assert_true(seen.raw_payloads && seen.errors && seen.base_only_refusals);
	assert_true(seen.replays && seen.evictions && seen.restarts);
	assert_true(seen.bad_checksums && seen.duplicates && seen.paths_avoided);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_message_arrives_once_or_its_sender_is_told),
	};

	program = argv[0];
	if (argc > 1) {
		first_seed = strtoull(argv[1], NULL, 10);
		seed_count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
