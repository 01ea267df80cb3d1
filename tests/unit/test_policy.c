/* The removal policy on seeded random fabrics, against a slow and plain search for paths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/health/policy.h"
#include "fabricmgr/health/reach.h"
#include "fabricmgr/route/routes.h"
#include "tests/unit/graphs.h"
#include "tests/unit/seeded.h"

#define SEEDS	  2000
#define ROUNDS	  6
#define NODES_MAX 70 /* more than one word of a set */
#define LINKS_MAX 160

static void name_node(struct fabric *fabric, uint32_t at, int pod)
{
	struct fabric_node *node = &fabric->nodes[at];

	snprintf(node->name, sizeof(node->name), "n%u", at);
	node->id = at + 1;
	node->managed = true;
	node->is_switch = pod < 0;
	if (pod >= 0)
		snprintf(node->pod_name, sizeof(node->pod_name), "pod%d", pod);
}

static struct fabric *resolved(struct fabric *fabric, uint32_t max_removed)
{
	struct fabric_error error;

	for (uint32_t i = 0; i < fabric->pod_count; i++)
		snprintf(fabric->pods[i].name, sizeof(fabric->name), "pod%u", i);
	fabric->health.max_removed = max_removed;
	assert_int_equal(fabric_resolve(fabric, &error), 0);
	return fabric;
}

static struct fabric *random_fabric(uint64_t *random)
{
	uint32_t nodes = seed % 100 ? 2 + random_next(random) % 10 : NODES_MAX;
	struct fabric *fabric = fabric_new(2, nodes, nodes + random_next(random) % (nodes + 10));

	for (uint32_t i = 0; i < nodes; i++) {
		name_node(fabric, i, random_next(random) % 2 ? -1 : random_next(random) % 4 == 0);
		fabric->nodes[i].managed = random_next(random) % 5;
	}
	for (uint32_t i = 0; i < fabric->link_count; i++) {
		uint32_t a = random_next(random) % nodes;

		join(fabric, i, a, (a + 1 + random_next(random) % (nodes - 1)) % nodes);
	}
	return resolved(fabric, random_next(random) % 8);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void visit(const struct fabric *fabric, const bool *usable, const struct fabric_node *node,
		  bool *seen)
{
	for (uint32_t i = 0; i < node->port_count; i++) {
		const struct fabric_node *far = node->ports[i]->far->node;

		if (!usable[direction_of(fabric, node->ports[i])] || seen[far - fabric->nodes])
			continue;
		seen[far - fabric->nodes] = true;
		if (far->is_switch)
			visit(fabric, usable, far, seen);
	}
}

static unsigned joined_pairs(const struct fabric *fabric, const bool *usable)
{
	unsigned pairs = 0;

	for (uint32_t a = 0; a < fabric->node_count; a++) {
		bool seen[NODES_MAX] = { 0 };

		if (!fabric->nodes[a].pod)
			continue;
		visit(fabric, usable, &fabric->nodes[a], seen);
		for (uint32_t b = 0; b < fabric->node_count; b++)
			pairs += a != b && seen[b] && fabric->nodes[a].pod == fabric->nodes[b].pod;
	}
	return pairs;
}

static bool has_other_link(const struct fabric *fabric, const bool *usable,
			   const struct fabric_port *port, bool inwards)
{
	bool found = !port->node->pod;

	for (uint32_t i = 0; i < port->node->port_count; i++)
		found |= usable[direction_of(fabric, port->node->ports[i]) ^ inwards];
	return found;
}

static void check_last_path(const struct fabric *fabric, bool *usable, uint32_t direction)
{
	const struct fabric_port *port = direction_sender(fabric, direction);
	unsigned pairs = joined_pairs(fabric, usable);

	usable[direction] = false;
	check(joined_pairs(fabric, usable) < pairs ||
	      !has_other_link(fabric, usable, port, false) ||
	      !has_other_link(fabric, usable, port->far, true));
	usable[direction] = true;
}

static void check_verdicts(const struct fabric *fabric, const struct policy_case *cases,
			   unsigned *seen)
{
	bool alive[2 * LINKS_MAX], usable[2 * LINKS_MAX], removed[2 * LINKS_MAX];
	uint32_t links_out = 0;

	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		alive[i] = cases[i].alive;
		usable[i] = alive[i] && !verdict_is_out(cases[i].verdict);
		removed[i] = alive[i] && cases[i].verdict == VERDICT_REMOVE;
		links_out += i % 2 && (removed[i] || removed[i - 1]);
	}
	check(joined_pairs(fabric, usable) == joined_pairs(fabric, alive));
	check(links_out <= fabric->health.max_removed);
	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		const struct policy_case *one = &cases[i];

		seen[one->verdict]++;
		check(!one->verdict || one->faulty || one->held ||
		      (one->follows && cases[i ^ 1].faulty));
		check(!fabric->health.report_only ||
		      one->verdict == (one->faulty ? VERDICT_REPORT_ONLY : VERDICT_NONE));
		if (!(one->faulty || one->held) || !one->alive || fabric->health.report_only)
			continue;
		check(one->verdict);
		check(one->verdict != VERDICT_CAP || links_out == fabric->health.max_removed);
		if (one->verdict == VERDICT_LAST_PATH)
			check_last_path(fabric, usable, i);
	}
}

static void stir(struct fabric *fabric, struct policy_case *cases, uint64_t *random)
{
	fabric->health.report_only = random_next(random) % 12 == 0;
	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		cases[i].alive = random_next(random) % 8;
		cases[i].follows = random_next(random) % 3 == 0;
		if (random_next(random) % 3)
			continue;
		cases[i].faulty = random_next(random) % 2;
		cases[i].held = !cases[i].faulty && random_next(random) % 4 == 0;
		cases[i].severity = random_next(random) % 10000;
	}
}

static void test_no_pod_loses_a_path_and_no_bad_link_stays_needlessly(UNUSED void **state)
{
	const char *only = getenv("SEED");
	unsigned seen[VERDICT_UNMANAGED + 1] = { 0 };

	for (seed = only ? strtoull(only, NULL, 10) : 1; seed <= SEEDS; seed++) {
		uint64_t random = seed;
		struct fabric *fabric = random_fabric(&random);
		struct policy_case cases[2 * LINKS_MAX] = { 0 }, again[2 * LINKS_MAX];

		for (int round = 0; round < ROUNDS; round++) {
			stir(fabric, cases, &random);
			check(!policy_judge(fabric, cases));
			check_verdicts(fabric, cases, seen);
			/* Without news, no link changes sides. */
			memcpy(again, cases, sizeof(again));
			check(!policy_judge(fabric, again));
			for (uint32_t i = 0; i < direction_count(fabric); i++)
				check((again[i].verdict == VERDICT_REMOVE) ==
				      (cases[i].verdict == VERDICT_REMOVE));
		}
		fabric_free(fabric);
		if (only)
			return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		assert_true(seen[i] > SEEDS / 10);
}

static void test_of_two_bad_paths_the_better_stays(UNUSED void **state)
{
	struct fabric *fabric = fabric_new(1, 2, 2);
	struct policy_case cases[4] = { { .alive = true, .faulty = true, .severity = 1000 },
					{ .alive = true },
					{ .alive = true },
					{ .alive = true } };

	for (uint32_t i = 0; i < 2; i++) {
		name_node(fabric, i, 0);
		join(fabric, i, 0, 1);
	}
	assert_int_equal(policy_judge(resolved(fabric, 16), cases), 0);
	assert_int_equal(cases[0].verdict, VERDICT_REMOVE);

	cases[2] = (struct policy_case){ .alive = true, .faulty = true, .severity = 2000 };
	assert_int_equal(policy_judge(fabric, cases), 0);
	assert_int_equal(cases[0].verdict, VERDICT_REMOVE);
	assert_int_equal(cases[2].verdict, VERDICT_LAST_PATH);

	cases[2].severity = 100000;
	assert_int_equal(policy_judge(fabric, cases), 0);
	assert_int_equal(cases[0].verdict, VERDICT_LAST_PATH);
	assert_int_equal(cases[2].verdict, VERDICT_REMOVE);
	fabric_free(fabric);
}

/* Each endpoint hangs on a router of its own, and the file does not say what joins those. */
static void test_udp_needs_a_link_at_each_end(UNUSED void **state)
{
	struct fabric *fabric = fabric_new(1, 4, 3);

	for (uint32_t i = 0; i < 2; i++) {
		name_node(fabric, i, 0);
		snprintf(fabric->nodes[i].address, sizeof(fabric->nodes[i].address), "10.0.%u.1",
			 i);
		name_node(fabric, 2 + i, -1);
		fabric->nodes[2 + i].managed = false;
		join(fabric, i, i, 2 + i);
	}
	join(fabric, 2, 0, 2);
	struct reach *reach = reach_new(resolved(fabric, 16));
	struct cut cut;

	reach_set_baseline(reach, NULL);
	assert_false(reach_is_cut(reach, (bool[]){ 0, 0, 1, 1, 1, 1 }, NULL));
	assert_true(reach_is_cut(reach, (bool[]){ 0, 1, 1, 1, 0, 1 }, NULL));
	assert_true(reach_is_cut(reach, (bool[]){ 1, 1, 1, 0, 1, 1 }, &cut));
	assert_string_equal(cut.to->name, "n1");
	reach_free(reach);
	fabric_free(fabric);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_no_pod_loses_a_path_and_no_bad_link_stays_needlessly),
		cmocka_unit_test(test_of_two_bad_paths_the_better_stays),
		cmocka_unit_test(test_udp_needs_a_link_at_each_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
