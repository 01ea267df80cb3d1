/* Groups on simulated switches. */
#include <stdlib.h>

#include "tests/collectives/switched.h"

static const struct faults clean;
static const struct faults rough = {
	.loss = 0.02, .duplication = 0.01, .reordering = 0.02, .jitter = 50 * USEC
};
static const struct trial sum = { COLLECTIVE_ALLREDUCE, .algorithm = TTP_ALGORITHM_NETWORK,
				  .count = 5, .in_place = true, .seed = 1 };

static void expect_all_to_succeed(uint64_t limit)
{
	job_settle(set.job, limit);
	for (unsigned rank = 0; rank < set.size; rank++)
		rank_expect_success(&set.job->ranks[rank]);
}

static void form(unsigned size, uint64_t seed, struct faults faults)
{
	begin_joining(size, seed, faults, NOBODY);
	assert_true(answer_claims());
	expect_all_to_succeed(SEC);
}

/* `why` is NULL, or part of the reason. */
static void expect_to_run(struct trial trial, enum ttp_algorithm algorithm, const char *why)
{
	job_try(set.job, &trial);
	for (unsigned rank = 0; rank < set.size; rank++) {
		const struct ttp_group *group = set.job->ranks[rank].group;
		const char *fallback = ttp_group_fallback(group);

		assert_int_equal(ttp_group_algorithm(group), algorithm);
		assert_true(why ? fallback && strstr(fallback, why) : !fallback);
	}
}

static void expect_fallback(uint64_t limit, const char *why)
{
	expect_all_to_succeed(limit);
	expect_to_run(sum, TTP_ALGORITHM_DIRECT, why);
	tear_down();
}

static void test_one_rank_keeps_all_on_the_hosts(void **state UNUSED)
{
	for (int odd = 0; odd < 3; odd++) {
		begin_joining(3, 1, rough, odd);
		expect_fallback(SEC, "too old");

		begin_joining(3, 1, rough, NOBODY);
		set.lacks_context = odd;
		expect_fallback(SEC, "no room");

		begin_joining(3, 1, rough, NOBODY);
		set.lacks_region = odd;
		assert_true(answer_claims());
		expect_fallback(SEC, "refused");
	}
}

static void test_a_silent_manager_delays_the_join_by_two_seconds(void **state UNUSED)
{
	begin_joining(3, 1, clean, NOBODY);
	expect_fallback(2100 * MSEC, "manager");
}

static void test_the_switches_are_the_default_where_they_are_faster(void **state UNUSED)
{
	const struct trial large = { COLLECTIVE_ALLREDUCE, .count = 30000 };

	form(4, 1, clean);
	expect_to_run((struct trial){ COLLECTIVE_BARRIER, .count = 0 }, TTP_ALGORITHM_NETWORK,
		      NULL);
	expect_to_run(large, TTP_ALGORITHM_NETWORK, NULL);
	expect_to_run((struct trial){ COLLECTIVE_BROADCAST, .count = 3000, .root = 2 },
		      TTP_ALGORITHM_NETWORK, NULL);
	expect_to_run((struct trial){ COLLECTIVE_BROADCAST, .count = 8 }, TTP_ALGORITHM_TREE,
		      "small broadcast");
	expect_to_run((struct trial){ COLLECTIVE_REDUCE, .algorithm = TTP_ALGORITHM_NETWORK },
		      TTP_ALGORITHM_TREE, "only barrier");
	revoke_tree(TTP_ROUTE_NO_QUOTA);
	expect_to_run(sum, TTP_ALGORITHM_TREE, "quota");
	expect_to_run(large, TTP_ALGORITHM_RING, "quota");
	tear_down();

	form(2, 1, clean);
	expect_to_run(large, TTP_ALGORITHM_DOUBLING, "two nodes");
	expect_to_run(sum, TTP_ALGORITHM_NETWORK, NULL);
	tear_down();
}

static void disturb(uint64_t *random)
{
	struct sim_switch *victim = set.shape.forks[random_below(random, set.shape.fork_count)].at;

	if (random_chance(random, 0.3)) {
		revoke_tree(TTP_ROUTE_ENCRYPTED);
		return;
	}
	switch_kill(victim);
	switch_start(set.grove, victim);
	shape_uproot(&set.shape);
	plant(2 + (unsigned)random_below(random, 3), random);
}

/* Each rank goes on to its next call by itself, so a fault finds them in different ones. */
static void run_program(uint64_t seed)
{
	enum {
		CALLS = 30
	};
	struct trial trials[CALLS];
	unsigned next[GROVE_HOSTS] = { 0 }, finished = 0;
	uint64_t random = mix64(seed);

	form(3 + seed % 4, seed, rough);
	for (unsigned call = 0; call < CALLS; call++) {
		trials[call] = trial_at_random(&random, (int)set.size, 256 * KIB);
		if (random_chance(&random, 0.7))
			trials[call].algorithm = TTP_ALGORITHM_NETWORK;
	}
	uint64_t deadline = set.grove->network->now + 60 * SEC;

	for (unsigned faults = 0; finished < set.size; job_run(set.job, 40 * USEC)) {
		assert_true(set.grove->network->now < deadline);
		for (unsigned i = 0; i < set.size; i++) {
			struct rank *rank = &set.job->ranks[i];

			/* One that has nothing more to do still serves the others. */
			if (next[i] > CALLS)
				network_serve(rank->group);
			if (rank->result == -EAGAIN || next[i] > CALLS)
				continue;
			rank_expect_success(rank);
			if (next[i] < CALLS)
				rank_start(rank, &trials[next[i]]);
			finished += next[i]++ == CALLS;
		}
		if (next[0] > 5 * faults && random_chance(&random, 0.2)) {
			disturb(&random);
			faults++;
		}
	}
	tear_down();
}

static void test_random_programs_survive_the_loss_of_their_trees(void **state UNUSED)
{
	const char *given = getenv("TTP_TEST_SEEDS");

	for (uint64_t seed = 1; seed <= (given ? strtoull(given, NULL, 10) : 8); seed++)
		run_program(seed);
}

static void test_a_slow_rank_is_waited_for_while_the_tree_changes(void **state UNUSED)
{
	form(3, 1, clean);
	rank_start(&set.job->ranks[1], &sum);
	rank_start(&set.job->ranks[2], &sum);
	shape_uproot(&set.shape);
	plant(2, NULL);
	job_run(set.job, 70 * SEC);
	rank_expect_error(&set.job->ranks[1], -EAGAIN, 0, "is waiting for rank 0");
	rank_start(&set.job->ranks[0], &sum);
	expect_all_to_succeed(SEC);
	tear_down();
}

/* The switch dies when ranks 0 and 1 have the result, and rank 2 has not. */
static struct rank *strand_a_rank(void)
{
	form(3, 1, clean);

	struct rank *ranks = set.job->ranks;
	struct sim_port *port = &set.grove->hosts[2].node->ports[0];

	rank_start(&ranks[2], &sum);
	job_run(set.job, MSEC);
	port->loss = 1;
	rank_start(&ranks[0], &sum);
	rank_start(&ranks[1], &sum);
	job_run(set.job, MSEC);
	rank_expect_success(&ranks[0]);
	rank_expect_success(&ranks[1]);
	switch_kill(set.shape.forks[0].at);
	port->loss = 0;
	revoke_tree(TTP_ROUTE_NO_SWITCH);
	assert_false(job_settle(set.job, 15 * SEC));
	return &ranks[2];
}

static void test_a_stranded_rank_gets_its_result_in_the_others_next_call(void **state UNUSED)
{
	const struct trial on_hosts = { COLLECTIVE_ALLGATHER, .count = 8 };
	struct rank *stranded = strand_a_rank();

	rank_start(&set.job->ranks[0], &on_hosts);
	rank_start(&set.job->ranks[1], &on_hosts);
	job_run(set.job, 100 * MSEC);
	rank_expect_success(stranded);
	rank_start(stranded, &on_hosts);
	expect_all_to_succeed(SEC);
	tear_down();
}

static void test_it_gives_up_if_they_make_none(void **state UNUSED)
{
	struct rank *stranded = strand_a_rank();

	assert_true(job_settle(set.job, 8 * SEC));
	rank_expect_error(stranded, -EDEADLK, 0, "the switches failed at the end of call 1");
	rank_start(&set.job->ranks[1], &sum);
	assert_true(job_settle(set.job, SEC));
	rank_expect_error(&set.job->ranks[1], -EDEADLK, 0, "at the end of call 1");
	tear_down();
}

static void test_any_two_calls_that_differ_give_no_result(void **state UNUSED)
{
	static const struct trial calls[] = {
		{ COLLECTIVE_BARRIER, .algorithm = TTP_ALGORITHM_NETWORK },
		{ COLLECTIVE_BARRIER, .algorithm = TTP_ALGORITHM_TREE },
		{ COLLECTIVE_ALLREDUCE, .count = 4 },
		{ COLLECTIVE_ALLREDUCE, .count = 4, .reduction = TTP_MAX },
		{ COLLECTIVE_ALLREDUCE, .count = 30000 },
		{ COLLECTIVE_BROADCAST, .algorithm = TTP_ALGORITHM_NETWORK, .count = 16 },
		{ COLLECTIVE_BROADCAST, .algorithm = TTP_ALGORITHM_NETWORK, .count = 16,
		  .root = 2 },
		{ COLLECTIVE_ALLGATHER, .count = 16 },
	};

	for (unsigned pair = 0; pair < ARRAY_SIZE(calls) * ARRAY_SIZE(calls); pair++) {
		const struct trial *usual = &calls[pair / ARRAY_SIZE(calls)];
		const struct trial *odd = &calls[pair % ARRAY_SIZE(calls)];

		if (usual == odd)
			continue;
		form(3, 1, clean);
		for (unsigned i = 0; i < set.size; i++)
			rank_start(&set.job->ranks[i], i == pair % set.size ? odd : usual);
		job_settle(set.job, 2 * SEC);
		/* A broadcast may be right for some ranks. They learn of the others in the next
		 * call. */
		for (struct rank *rank = set.job->ranks; rank < set.job->ranks + set.size; rank++) {
			if (rank->result)
				continue;
			assert_int_equal(rank->part.trial.collective, COLLECTIVE_BROADCAST);
			rank_expect_success(rank);
			rank_start(rank, &sum);
		}
		job_settle(set.job, 2 * SEC);
		for (unsigned i = 0; i < set.size; i++)
			if (set.job->ranks[i].result != -EBADE)
				fail_msg("pair %u, rank %u: %s", pair, i,
					 ttp_group_error(set.job->ranks[i].group));
		tear_down();
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_one_rank_keeps_all_on_the_hosts),
		cmocka_unit_test(test_a_silent_manager_delays_the_join_by_two_seconds),
		cmocka_unit_test(test_the_switches_are_the_default_where_they_are_faster),
		cmocka_unit_test(test_random_programs_survive_the_loss_of_their_trees),
		cmocka_unit_test(test_a_slow_rank_is_waited_for_while_the_tree_changes),
		cmocka_unit_test(test_a_stranded_rank_gets_its_result_in_the_others_next_call),
		cmocka_unit_test(test_it_gives_up_if_they_make_none),
		cmocka_unit_test(test_any_two_calls_that_differ_give_no_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
