/*
 * The promise of contexts, over many seeds: two pods share the switches, while frames are lost and
 * repeated, trees rebuilt, and switches and members killed. `test_context_promise FIRST [COUNT]`
 * picks other seeds.
 */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/sim/chorus.h"

#define SEEDS 60
#define PODS  2
/* The longest silence, and the grace of a member that has left. */
#define STALL_MAX (18 * SEC)

struct coverage {
	uint64_t reroutes, switches_killed, errors, on_hosts, on_deep_trees, finals_met, replays;
};

/* A context, and the manager's dealings with it. */
struct tenant {
	struct chorus chorus;
	unsigned fan;
	bool leaves_early; /* members close as soon as they are done */
	bool has_tree;	   /* the last shape stands */
	bool may_fail;
	uint64_t rebuild_at, offer_at[GROVE_MEMBERS];
};

struct run {
	uint64_t random;
	struct grove *grove;
	struct tenant tenants[PODS];
	struct coverage *seen;
};

static const char *program;
static uint64_t first_seed, seed_count = SEEDS;

static unsigned below(struct run *run, uint64_t limit)
{
	return (unsigned)random_below(&run->random, limit);
}

static unsigned size_of(const struct tenant *tenant)
{
	return (unsigned)tenant->chorus.circle.definition.member_count;
}

static struct shape *last_shape(struct tenant *tenant)
{
	return &tenant->chorus.shapes[tenant->chorus.shape_count - 1];
}

static void rebuild(struct run *run, struct tenant *tenant, bool refuse)
{
	struct chorus *chorus = &tenant->chorus;

	if (tenant->has_tree && below(run, 4))
		shape_uproot(last_shape(tenant));
	tenant->has_tree = !refuse && chorus->shape_count < CHORUS_SHAPES_MAX &&
			   shape_plant(&chorus->shapes[chorus->shape_count], &chorus->circle,
				       tenant->fan, &run->random);
	chorus->shape_count += tenant->has_tree;
	run->seen->on_deep_trees += tenant->has_tree && last_shape(tenant)->fork_count >= 4;
	tenant->rebuild_at = NEVER;
	for (unsigned place = 0; place < size_of(tenant); place++)
		tenant->offer_at[place] = run->grove->network->now + below(run, 300 * USEC);
}

static void play_manager(struct run *run, struct tenant *tenant)
{
	struct circle *circle = &tenant->chorus.circle;
	uint64_t now = run->grove->network->now;

	if (now >= tenant->rebuild_at)
		rebuild(run, tenant, false);
	for (unsigned place = 0; place < size_of(tenant); place++) {
		if (now < tenant->offer_at[place] || !circle->members[place])
			continue;
		tenant->offer_at[place] = NEVER;
		if (tenant->has_tree)
			shape_offer(last_shape(tenant), circle, place);
		else
			accord_offer(circle->members[place],
				     (struct context_offer){ .route = TTP_ROUTE_NO_QUOTA });
	}
}

static void kill_switch(struct run *run, struct tenant *tenant)
{
	const struct shape *shape = last_shape(tenant);
	struct sim_switch *victim = shape->forks[below(run, shape->fork_count)].at;
	bool has_manager = below(run, 4);

	switch_kill(victim);
	if (!below(run, 3))
		switch_start(run->grove, victim);
	run->seen->switches_killed++;
	for (struct tenant *each = run->tenants; each < run->tenants + PODS; each++) {
		each->may_fail |= each->leaves_early;
		if (has_manager)
			each->rebuild_at = run->grove->network->now + below(run, 5 * MSEC);
	}
}

static void disturb(struct run *run)
{
	struct tenant *tenant = &run->tenants[below(run, PODS)];
	unsigned what = below(run, 12), place = below(run, size_of(tenant));

	tenant->may_fail |= tenant->leaves_early;
	if (what == 0 && tenant->chorus.circle.members[place] &&
	    tenant->chorus.singers[place].joined) {
		circle_kill(&tenant->chorus.circle, place);
		tenant->may_fail = true;
	} else if (what < 6 && tenant->has_tree) {
		kill_switch(run, tenant);
	} else {
		rebuild(run, tenant, what == 6);
	}
}

/* Whether some members have a result that others will get by the next route. */
static bool is_split(const struct circle *circle)
{
	const struct ttp_context *root = circle->members[0];

	for (unsigned place = 1; root && place < circle->definition.member_count; place++)
		if (circle->members[place] && root->accord.stopped &&
		    circle->members[place]->accord.stopped &&
		    circle->members[place]->window.have != root->window.have)
			return circle->definition.kind == TTP_CONTEXT_ALLREDUCE;
	return false;
}

/* Returns a number that grows with all progress. */
static uint64_t step(struct run *run, struct tenant *tenant)
{
	struct chorus *chorus = &tenant->chorus;

	play_manager(run, tenant);
	for (unsigned place = 0; place < size_of(tenant); place++) {
		if (below(run, 4))
			chorus_step(chorus, place);
		if (chorus->singers[place].error ||
		    (chorus->singers[place].done && tenant->leaves_early))
			circle_leave(&chorus->circle, place);
	}
	run->seen->finals_met += is_split(&chorus->circle);
	return chorus->steps;
}

static void open_tenant(struct run *run, unsigned pod)
{
	static const enum ttp_context_kind kinds[] = {
		TTP_CONTEXT_DELIVER,   TTP_CONTEXT_COPY,      TTP_CONTEXT_REDUCE,
		TTP_CONTEXT_ALLREDUCE, TTP_CONTEXT_ALLREDUCE, TTP_CONTEXT_ALLREDUCE
	};
	struct tenant *tenant = &run->tenants[pod];
	unsigned count = 2 + below(run, pod ? 2 : 7);
	uint32_t nodes[GROVE_MEMBERS];

	for (unsigned place = 0; place < count; place++)
		nodes[place] = pod ? 4 + below(run, 2) : 1 + below(run, 3);
	circle_open(&tenant->chorus.circle, run->grove, kinds[below(run, ARRAY_SIZE(kinds))], nodes,
		    count);
	chorus_begin(&tenant->chorus, random_next(&run->random), 12,
		     count <= 3 && !below(run, 6) ? 3 * MIB : 64 * KIB);
	tenant->fan = 2 + below(run, 2) * below(run, 7);
	tenant->leaves_early = !below(run, 4);
	rebuild(run, tenant, !below(run, 6));
}

static const char *judge(struct run *run, struct tenant *tenant)
{
	const struct chorus *chorus = &tenant->chorus;

	for (unsigned place = 0; place < size_of(tenant); place++) {
		int error = chorus->singers[place].error;

		run->seen->errors += error != 0;
		if (error && (!tenant->may_fail || error != -EPIPE))
			return ttp_strerror(error);
		if (!chorus->circle.members[place])
			continue;

		struct ttp_context_state state = ttp_context_state(chorus->circle.members[place]);

		run->seen->reroutes += state.reroutes;
		run->seen->on_hosts += state.route == TTP_ROUTE_BROKEN;
	}
	return chorus->failure;
}

static const char *play(struct run *run)
{
	uint64_t steps = 0, progress_at = run->grove->network->now;
	unsigned disturbances = below(run, 6);

	while (!chorus_is_over(&run->tenants[0].chorus) ||
	       !chorus_is_over(&run->tenants[1].chorus)) {
		uint64_t now = run->grove->network->now;
		uint64_t total = step(run, &run->tenants[0]) + step(run, &run->tenants[1]);

		if (total != steps) {
			progress_at = now;
			if (disturbances && !below(run, 8)) {
				disturbances--;
				disturb(run);
			}
		}
		steps = total;
		if (now - progress_at > STALL_MAX)
			return "a member hangs";
		grove_run(run->grove, CLAMP((now - progress_at) / 4, 10 * USEC, 100 * MSEC));
	}
	return NULL;
}

static const char *run_seed(uint64_t seed, struct coverage *seen)
{
	struct run *run = calloc(1, sizeof(*run));
	struct faults faults = { .jitter = 50 * USEC };

	assert_non_null(run);
	run->random = mix64(seed);
	run->seen = seen;
	if (below(run, 3)) {
		faults.loss = below(run, 50) / 1000.0;
		faults.duplication = faults.reordering = below(run, 50) / 1000.0;
		faults.corruption = below(run, 10) / 1000.0;
	}
	run->grove = grove_create(seed, 5, 2 + below(run, 8), faults);
	run->grove->pod_of[3] = run->grove->pod_of[4] = 1;
	for (unsigned pod = 0; pod < PODS; pod++)
		open_tenant(run, pod);

	const char *failure = play(run);

	seen->replays += host_counter(&run->grove->hosts[0], "frames-replayed");
	for (unsigned pod = 0; pod < PODS; pod++) {
		failure = failure ? failure : judge(run, &run->tenants[pod]);
		chorus_end(&run->tenants[pod].chorus);
	}
	grove_destroy(run->grove);
	free(run);
	return failure;
}

static void test_members_get_the_same_right_results_or_an_error(void **state)
{
	struct coverage seen = { 0 };

	(void)state;
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
		const char *failure = run_seed(seed, &seen);

		if (failure)
			fail_msg("%s. Replay it with: %s %llu", failure, program,
				 (unsigned long long)seed);
	}
	if (seed_count < SEEDS)
		return;
	assert_true(seen.reroutes && seen.switches_killed && seen.errors && seen.replays);
	assert_true(seen.on_hosts && seen.on_deep_trees && seen.finals_met);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_members_get_the_same_right_results_or_an_error),
	};

	program = argv[0];
	if (argc > 1) {
		first_seed = strtoull(argv[1], NULL, 10);
		seed_count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
