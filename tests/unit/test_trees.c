/* Contexts' trees on seeded random graphs, against a slow and plain computation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/contexts/tree.h"
#include "fabricmgr/route/routes.h"
#include "tests/unit/graphs.h"
#include "tests/unit/seeded.h"

#define SEEDS	    3000
#define NODES_MAX   16
#define LINKS_MAX   48
#define MEMBERS_MAX 150
#define FAR	    1000

/* The endpoints come first. */
static struct fabric *draft(uint32_t endpoints, uint32_t switches, uint32_t links)
{
	struct fabric *fabric = fabric_new(0, endpoints + switches, links);

	for (uint32_t i = 0; i < fabric->node_count; i++) {
		snprintf(fabric->nodes[i].name, sizeof(fabric->name), "n%u", i);
		fabric->nodes[i].id = i + 1;
		fabric->nodes[i].managed = true;
		fabric->nodes[i].is_switch = i >= endpoints;
	}
	fabric->link_count = 0;
	return fabric;
}

static void add_link(struct fabric *fabric, uint32_t a, uint32_t b)
{
	join(fabric, fabric->link_count++, a, b);
}

static struct tree_map *map_of(struct fabric *fabric, const bool *usable)
{
	struct fabric_error error;

	assert_int_equal(fabric_resolve(fabric, &error), 0);
	return tree_map_new(fabric, usable);
}

static unsigned depth_of(const struct tree_hop *hops, uint32_t at)
{
	unsigned depth = 0;

	for (; at; at = hops[at].parent)
		depth++;
	return depth;
}

struct graph {
	struct fabric *fabric;
	bool usable[2 * LINKS_MAX], joined[NODES_MAX][NODES_MAX];
	uint32_t load[NODES_MAX], members[MEMBERS_MAX];
	struct tree_wish wish;
	unsigned distance[NODES_MAX][NODES_MAX];
};

static void make_graph(struct graph *g, uint64_t *random)
{
	uint32_t endpoints = 1 + random_next(random) % 6, switches = 1 + random_next(random) % 10;
	uint32_t nodes = endpoints + switches, links = random_next(random) % (LINKS_MAX + 1);

	g->fabric = draft(endpoints, switches, links);
	for (uint32_t i = endpoints; i < nodes; i++) {
		g->fabric->nodes[i].managed = random_next(random) % 8;
		g->load[i] = random_next(random) % 8 ? random_next(random) % 3 : TREE_BARRED;
	}
	for (size_t i = 0; i < links; i++) {
		uint32_t a = random_next(random) % nodes;
		uint32_t b = (a + 1 + random_next(random) % (nodes - 1)) % nodes;

		/* Half of the graphs are strung out, so that trees get deep. */
		if (seed % 2 && a < endpoints)
			b = endpoints + a * switches / endpoints;
		else if (seed % 2 && a + 1 < nodes)
			b = a + 1;
		add_link(g->fabric, a, b);
		g->usable[2 * i] = random_next(random) % 8;
		g->usable[2 * i + 1] = random_next(random) % 8;
	}
	g->wish = (struct tree_wish){
		.members = g->members,
		.member_count = 1 + random_next(random) % (seed % 4 ? 6 : MEMBERS_MAX),
		.load = g->load,
		.as_if_links_worked = seed % 7 == 0,
		.as_if_all_managed = seed % 11 == 0,
	};
	/* The last endpoint appears only past the first word of members. */
	for (uint32_t i = 0; i < g->wish.member_count; i++)
		g->members[i] = random_next(random) % MAX(endpoints - (i < 64), 1);
}

static bool may_hold(const struct graph *g, uint32_t node)
{
	return g->fabric->nodes[node].is_switch && g->load[node] != TREE_BARRED &&
	       (g->fabric->nodes[node].managed || g->wish.as_if_all_managed);
}

/* Floyd and Warshall, through the switches that may hold the tree. */
static void measure(struct graph *g)
{
	const struct fabric *fabric = g->fabric;
	bool sends[NODES_MAX][NODES_MAX] = { 0 };

	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		const struct fabric_port *port = direction_sender(fabric, i);

		sends[port->node - fabric->nodes][port->far->node - fabric->nodes] |=
			g->usable[i] || g->wish.as_if_links_worked;
	}
	for (uint32_t a = 0; a < fabric->node_count; a++) {
		for (uint32_t b = 0; b < fabric->node_count; b++) {
			g->joined[a][b] = sends[a][b] && sends[b][a];
			g->distance[a][b] = a == b ? 0 : g->joined[a][b] ? 1 : FAR;
		}
	}
	for (uint32_t via = 0; via < fabric->node_count; via++)
		for (uint32_t a = 0; may_hold(g, via) && a < fabric->node_count; a++)
			for (uint32_t b = 0; b < fabric->node_count; b++)
				g->distance[a][b] = MIN(g->distance[a][b],
							g->distance[a][via] + g->distance[via][b]);
}

static unsigned radius_of(const struct graph *g, uint32_t node)
{
	unsigned radius = may_hold(g, node) ? 0 : FAR;

	for (uint32_t i = 0; i < g->wish.member_count; i++)
		radius = MAX(radius, g->distance[node][g->members[i]]);
	return radius;
}

static void check_tree(const struct graph *g, const struct tree_hop *hops, uint32_t count)
{
	uint32_t place[NODES_MAX], first_beneath[NODES_MAX];

	memset(place, 0xff, sizeof(place));
	memset(first_beneath, 0xff, sizeof(first_beneath));
	check(hops[0].parent == TREE_NO_PARENT);
	for (uint32_t i = 0; i < count; i++) {
		check(place[hops[i].node] == UINT32_MAX);
		place[hops[i].node] = i;
		check(depth_of(hops, i) == g->distance[hops[0].node][hops[i].node]);
		if (!i)
			continue;
		check(hops[i].parent < i && may_hold(g, hops[hops[i].parent].node));
		check(g->joined[hops[i].node][hops[hops[i].parent].node]);
	}
	for (uint32_t rank = g->wish.member_count; rank--;) {
		check(place[g->members[rank]] < count);
		for (uint32_t at = place[g->members[rank]]; at != TREE_NO_PARENT;
		     at = hops[at].parent)
			first_beneath[at] = rank;
	}
	/* No branch is bare, and children are in the order of their members. */
	for (uint32_t i = 0; i < count; i++)
		check(first_beneath[i] != UINT32_MAX &&
		      (!i || first_beneath[i - 1] <= first_beneath[i]));
}

static void test_random_graphs_get_a_shallowest_tree_if_there_is_any(UNUSED void **state)
{
	const char *only = getenv("SEED");
	unsigned built = 0, deep = 0;

	for (uint64_t round = 0; round < (only ? 1 : SEEDS); round++) {
		uint64_t random = seed = only ? strtoull(only, NULL, 10) : round;
		struct graph g = { 0 };
		struct tree_hop again[NODES_MAX];
		const struct tree_hop *hops;
		unsigned least = FAR;

		make_graph(&g, &random);
		struct tree_map *map = map_of(g.fabric, g.usable);
		uint32_t count = tree_build(map, &g.wish, &hops);

		measure(&g);
		for (uint32_t i = 0; i < g.fabric->node_count; i++) {
			least = MIN(least, radius_of(&g, i));
			if (g.fabric->nodes[i].is_switch && !g.wish.as_if_links_worked)
				check(tree_map_joins(map, 0, i) == g.joined[0][i]);
		}
		check(!count == (least == FAR));
		if (count) {
			check(radius_of(&g, hops[0].node) == least);
			check_tree(&g, hops, count);
		}
		memcpy(again, hops, count * sizeof(*hops));
		check(tree_build(map, &g.wish, &hops) == count);
		check(!memcmp(again, hops, count * sizeof(*hops)));
		built += count > 0;
		deep += count && least > 2;
		tree_map_free(map);
		fabric_free(g.fabric);
	}
	check(only || (built > SEEDS / 4 && built < SEEDS * 9 / 10 && deep > 10));
}

static uint32_t *first_endpoints(uint32_t count)
{
	uint32_t *members = calloc(count, sizeof(*members));

	for (uint32_t i = 0; i < count; i++)
		members[i] = i;
	return members;
}

static void test_contexts_spread_over_planes_and_spines(UNUSED void **state)
{
	const uint32_t endpoints = 1024, leaves = 32, spines = 4, plane = leaves + spines;
	struct fabric *fabric = draft(endpoints, 2 * plane, 2 * (endpoints + leaves * spines));
	uint32_t *load = calloc(fabric->node_count, sizeof(*load));
	uint32_t *members = first_endpoints(endpoints);
	const struct tree_wish wish = { members, endpoints, load, false, false };
	const struct tree_hop *hops;

	for (uint32_t base = endpoints; base < fabric->node_count; base += plane) {
		for (uint32_t i = 0; i < endpoints; i++)
			add_link(fabric, i, base + i * leaves / endpoints);
		for (uint32_t i = 0; i < leaves * spines; i++)
			add_link(fabric, base + i % leaves, base + leaves + i / leaves);
	}
	struct tree_map *map = map_of(fabric, NULL);

	for (unsigned context = 0; context < 2 * spines * 3; context++) {
		assert_int_equal(tree_build(map, &wish, &hops), endpoints + leaves + 1);
		for (uint32_t i = 0; i < endpoints + leaves + 1; i++)
			load[hops[i].node]++;
	}
	for (uint32_t i = endpoints; i < fabric->node_count; i++)
		assert_int_equal(load[i], (i - endpoints) % plane < leaves ? 3 * spines : 3);
	tree_map_free(map);
	fabric_free(fabric);
	free(members);
	free(load);
}

static void test_three_port_switches_meet_at_the_lowest_that_has_all(UNUSED void **state)
{
	const uint32_t endpoints = 1024;
	struct fabric *fabric = draft(endpoints, endpoints - 1, 2 * endpoints);
	uint32_t *members = first_endpoints(endpoints);
	const struct tree_hop *hops;

	for (uint32_t i = 0; i < fabric->node_count - 1; i++)
		add_link(fabric, i, endpoints + i / 2);
	struct tree_map *map = map_of(fabric, NULL);

	for (uint32_t size = 2, depth = 1; size <= endpoints; size *= 2, depth++) {
		const struct tree_wish wish = { .members = members, .member_count = size };

		assert_int_equal(tree_build(map, &wish, &hops), 2 * size - 1);
		assert_int_equal(depth_of(hops, 2 * size - 2), depth);
	}
	tree_map_free(map);
	fabric_free(fabric);
	free(members);
}

/* Two endpoints at the ends of a chain. Returns the apex, or -1. */
static int apex_of_chain(uint32_t switches, const uint32_t *load)
{
	struct fabric *fabric = draft(2, switches, switches + 1);
	const struct tree_wish wish = { (uint32_t[]){ 0, 1 }, 2, load, false, false };
	const struct tree_hop *hops;

	add_link(fabric, 0, 2);
	for (uint32_t i = 2; i < fabric->node_count; i++)
		add_link(fabric, i, i + 1 < fabric->node_count ? i + 1 : 1);
	struct tree_map *map = map_of(fabric, NULL);
	int apex = tree_build(map, &wish, &hops) ? (int)hops[0].node : -1;

	tree_map_free(map);
	fabric_free(fabric);
	return apex;
}

static void test_load_does_not_change_the_shape(UNUSED void **state)
{
	assert_int_equal(apex_of_chain(2, (uint32_t[]){ 0, 0, 9, 0 }), 2);
	assert_int_equal(apex_of_chain(2, (uint32_t[]){ 0, 0, 0, 9 }), 2);
}

static void test_depth_has_a_limit(UNUSED void **state)
{
	assert_int_equal(apex_of_chain(2 * TREE_DEPTH_MAX - 1, NULL), TREE_DEPTH_MAX + 1);
	assert_int_equal(apex_of_chain(2 * TREE_DEPTH_MAX, NULL), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_graphs_get_a_shallowest_tree_if_there_is_any),
		cmocka_unit_test(test_contexts_spread_over_planes_and_spines),
		cmocka_unit_test(test_three_port_switches_meet_at_the_lowest_that_has_all),
		cmocka_unit_test(test_load_does_not_change_the_shape),
		cmocka_unit_test(test_depth_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
