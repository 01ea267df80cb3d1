/* Routes and slices on seeded random graphs, against a slow and plain computation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/util.h"
#include "fabricmgr/route/slice.h"
#include "tests/unit/graphs.h"
#include "tests/unit/seeded.h"

#define SEEDS	  1500
#define NODES_MAX 14
#define LINKS_MAX 32
#define FAR	  1000

/* Distances count links, except those between two unmanaged switches. */
struct graph {
	struct plan plan;
	bool usable[2 * LINKS_MAX];
	unsigned distance[NODES_MAX][NODES_MAX];
	struct json_object *tables[NODES_MAX];
};

static void name_node(struct fabric *fabric, uint32_t at, uint32_t id, int pod)
{
	snprintf(fabric->nodes[at].name, sizeof(fabric->name), "n%u", at);
	fabric->nodes[at].id = id;
	fabric->nodes[at].managed = true;
	fabric->nodes[at].is_switch = pod < 0;
	if (pod >= 0)
		snprintf(fabric->nodes[at].pod_name, sizeof(fabric->name), "pod%d", pod);
}

static struct plan plan_of(struct fabric *fabric, const bool *usable)
{
	struct fabric_error error;

	for (uint32_t i = 0; i < fabric->pod_count; i++)
		snprintf(fabric->pods[i].name, sizeof(fabric->name), "pod%u", i);
	assert_int_equal(fabric_resolve(fabric, &error), 0);
	return (struct plan){ .fabric = fabric,
			      .membership = calloc(fabric->node_count, sizeof(uint32_t)),
			      .ideal = routes_compute(fabric, NULL),
			      .live = usable ? routes_compute(fabric, usable) : NULL };
}

static void free_plan(struct plan *plan)
{
	routes_free(plan->ideal);
	routes_free(plan->live);
	free(plan->membership);
	fabric_free(plan->fabric);
}

static bool is_inner(const struct fabric_link *link)
{
	return fabric_is_unmanaged_switch(link->ends[0].node) &&
	       fabric_is_unmanaged_switch(link->ends[1].node);
}

static void make_graph(struct graph *graph, uint64_t *random)
{
	uint32_t nodes = 2 + random_next(random) % (NODES_MAX - 1);
	struct fabric *fabric = fabric_new(2, nodes, random_next(random) % (LINKS_MAX + 1));
	uint32_t first_id = random_next(random) % 4;

	for (uint32_t i = 0; i < nodes; i++) {
		int pod = random_next(random) % 2 ? -1 : random_next(random) % 5 == 0;

		name_node(fabric, i, (first_id + i * 5) % NODES_MAX * 77 + 1, pod);
		fabric->nodes[i].managed = random_next(random) % 4;
	}
	for (uint32_t i = 0; i < fabric->link_count; i++) {
		uint32_t a = random_next(random) % nodes;
		uint32_t b = (a + 1 + random_next(random) % (nodes - 1)) % nodes;

		join(fabric, i, a, b);
		fabric->links[i].spare = random_next(random) % 6 == 0;
		/* Nobody reports on a link between two unmanaged nodes. */
		bool unseen = !fabric->nodes[a].managed && !fabric->nodes[b].managed;
		uint64_t luck = random_next(random) % 10;

		graph->usable[2 * (size_t)i] = unseen || (luck != 0 && luck != 1);
		graph->usable[2 * (size_t)i + 1] = unseen || (luck != 0 && luck != 2);
	}
	graph->plan = plan_of(fabric, graph->usable);
}

/* Floyd and Warshall, with only switches in the middle. */
static void measure(struct graph *graph)
{
	const struct fabric *fabric = graph->plan.fabric;

	for (uint32_t a = 0; a < fabric->node_count; a++)
		for (uint32_t b = 0; b < fabric->node_count; b++)
			graph->distance[a][b] = a == b ? 0 : FAR;
	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		const struct fabric_port *port = direction_sender(fabric, i);

		if (graph->usable[i])
			graph->distance[port->node - fabric->nodes]
				       [port->far->node - fabric->nodes] = !is_inner(port->link);
	}
	for (uint32_t via = 0; via < fabric->node_count; via++)
		for (uint32_t a = 0; fabric->nodes[via].is_switch && a < fabric->node_count; a++)
			for (uint32_t b = 0; b < fabric->node_count; b++)
				graph->distance[a][b] =
					MIN(graph->distance[a][b],
					    graph->distance[a][via] + graph->distance[via][b]);
}

static unsigned distance(const struct graph *graph, const struct fabric_node *a,
			 const struct fabric_node *b)
{
	return graph->distance[a - graph->plan.fabric->nodes][b - graph->plan.fabric->nodes];
}

static bool leads_nearer(const struct graph *graph, const struct fabric_port *port,
			 const struct fabric_node *to)
{
	const struct fabric_node *far = port->far->node;
	bool bundle_works = false;

	for (uint32_t i = 0; i < port->node->port_count; i++)
		bundle_works |=
			port->node->ports[i]->far->node == far &&
			graph->usable[direction_of(graph->plan.fabric, port->node->ports[i])];
	return bundle_works && (far == to || far->is_switch) &&
	       distance(graph, far, to) + 1 == distance(graph, port->node, to);
}

/* The message, or NULL if nothing has changed. */
static struct json_object *update(struct slice *slice, const struct plan *plan,
				  const struct fabric_node *node, uint64_t base)
{
	const struct slice_stamp stamp = { .store = "", .generation = base + 1, .base = base };
	struct json_error error = { 0 };
	char *text;

	assert_int_equal(slice_update(slice, plan, node, SLICE_ALL, &stamp, &text), 0);
	struct json_object *message = text ? json_parse(text, strlen(text), &error) : NULL;

	free(text);
	assert_string_equal(error.text, "");
	return message;
}

static struct json_object *tables_of(struct json_object *message)
{
	struct json_object *tables = json_object_get(json_object_object_get(message, "tables"));

	json_object_put(message);
	return tables;
}

static struct json_object *full_slice(const struct plan *plan, const struct fabric_node *node)
{
	struct slice slice = { 0 };
	struct json_object *tables = tables_of(update(&slice, plan, node, 0));

	slice_clear(&slice);
	return tables;
}

static struct json_object *route_of(const struct graph *graph, const struct fabric_node *from,
				    const struct fabric_node *to)
{
	struct json_object *tables = graph->tables[from - graph->plan.fabric->nodes];
	char id[16];

	snprintf(id, sizeof(id), "%u", to->id);
	return json_object_object_get(json_object_object_get(tables, "routes"), id);
}

static uint32_t number_at(struct json_object *array, size_t at)
{
	return (uint32_t)json_object_get_int(json_object_array_get_idx(array, at));
}

/* What a frame can do by the slices alone. A port's index is the number of its link. */
struct walk {
	const struct graph *graph;
	const struct fabric_node *to;
	bool live;
	unsigned ways;
};

static void walk_hop(struct walk *walk, const struct fabric_node *from, struct json_object *hop,
		     uint32_t visited);

/* NOLINTNEXTLINE(misc-no-recursion) */
static void arrive(struct walk *walk, const struct fabric_port *port, uint32_t visited)
{
	uint32_t bit = 1u << (port->node - walk->graph->plan.fabric->nodes);

	check(!(visited & bit));
	if (port->node == walk->to) {
		walk->ways++;
		return;
	}
	struct json_object *hops =
		json_object_object_get(route_of(walk->graph, port->node, walk->to), "hops");

	check(port->node->is_switch && port->node->managed && json_length(hops));
	for (size_t i = 0; i < json_length(hops); i++) {
		struct json_object *hop = json_object_array_get_idx(hops, i);
		const char *name = json_object_get_string(json_object_object_get(hop, "port"));

		if (!walk->live ||
		    routes_carries(walk->graph->plan.live, fabric_port(port->node, name)))
			walk_hop(walk, port->node, hop, visited | bit);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void walk_hop(struct walk *walk, const struct fabric_node *from, struct json_object *hop,
		     uint32_t visited)
{
	const struct fabric *fabric = walk->graph->plan.fabric;
	const struct fabric_port *port =
		fabric_port(from, json_object_get_string(json_object_object_get(hop, "port")));
	struct json_object *via = json_object_object_get(hop, "via");

	check(fabric_is_unmanaged_switch(port->far->node) == (json_length(via) > 0));
	if (!via)
		arrive(walk, port->far, visited);
	for (size_t i = 0; i < json_length(via); i++) {
		struct json_object *pair = json_object_array_get_idx(via, i);
		const struct fabric_link *link = &fabric->links[number_at(pair, 1)];
		const struct fabric_port *next =
			&link->ends[link->ends[1].node->id == number_at(pair, 0)];

		check(next->node->id == number_at(pair, 0));
		check(distance(walk->graph, port->far->node, next->far->node) == 0);
		check(!walk->live || walk->graph->usable[direction_of(fabric, next->far)]);
		arrive(walk, next, visited);
	}
}

static void check_route(const struct graph *graph, const struct fabric_node *from,
			const struct fabric_node *to)
{
	struct json_object *route = route_of(graph, from, to);
	struct json_object *hops = json_object_object_get(route, "hops");
	bool live = distance(graph, from, to) < FAR;
	unsigned expected = 0, ways = 0;

	if (!from->is_switch && from->pod != to->pod) {
		check(!route);
		return;
	}
	for (uint32_t i = 0; i < from->port_count; i++)
		expected += leads_nearer(graph, from->ports[i], to);
	check(!live || (expected && json_length(hops) == expected));
	for (size_t i = 0; i < json_length(hops); i++) {
		struct json_object *hop = json_object_array_get_idx(hops, i);
		const struct fabric_port *port = fabric_port(
			from, json_object_get_string(json_object_object_get(hop, "port")));
		struct walk walk = { .graph = graph, .to = to, .live = live };

		check(!live || leads_nearer(graph, port, to));
		walk_hop(&walk, from, hop, 1u << (from - graph->plan.fabric->nodes));
		check(walk.ways);
		ways += routes_carries(graph->plan.live, port) ? walk.ways : 0;
	}
	if (live && !from->is_switch)
		check(json_object_get_int(json_object_object_get(route, "ways")) ==
		      (int)MIN(ways, ROUTE_WAYS_MAX));
}

static void for_each_seed(void (*run)(uint64_t random))
{
	const char *only = getenv("SEED");

	for (seed = only ? strtoul(only, NULL, 10) : 0; seed < SEEDS; seed += only ? SEEDS : 1)
		run(seed);
}

static void check_routes(uint64_t random)
{
	struct graph graph;

	make_graph(&graph, &random);
	measure(&graph);
	const struct fabric_node *nodes = graph.plan.fabric->nodes;
	uint32_t count = graph.plan.fabric->node_count;

	for (uint32_t i = 0; i < count; i++)
		graph.tables[i] = nodes[i].managed ? full_slice(&graph.plan, &nodes[i]) : NULL;
	for (uint32_t from = 0; from < count; from++)
		for (uint32_t to = 0; nodes[from].managed && to < count; to++)
			if (from != to && !nodes[to].is_switch)
				check_route(&graph, &nodes[from], &nodes[to]);
	for (uint32_t i = 0; i < count; i++)
		json_object_put(graph.tables[i]);
	free_plan(&graph.plan);
}

static void test_routes_are_all_shortest_paths_and_have_no_loop(UNUSED void **state)
{
	for_each_seed(check_routes);
}

static void merge(struct json_object *tables, struct json_object *delta)
{
	json_object_object_foreach(delta, name, rows) {
		struct json_object *table = json_object_object_get(tables, name);

		if (!table)
			table = json_set_object(tables, name);
		json_object_object_foreach(rows, key, row) {
			check(!json_object_equal(json_object_object_get(table, key), row));
			if (row)
				json_object_object_add(table, key, json_object_get(row));
			else
				json_object_object_del(table, key);
		}
		if (!json_object_object_length(table))
			json_object_object_del(tables, name);
	}
}

static void check_deltas(uint64_t random)
{
	struct json_object *held = json_object_new_object();
	struct slice slice = { 0 };

	for (uint64_t step = 0; step < 4; step++) {
		struct graph graph;

		make_graph(&graph, &random);
		const struct fabric_node *node = graph.plan.fabric->nodes;

		if (!node->managed)
			node = NULL;
		struct json_object *delta = tables_of(update(&slice, &graph.plan, node, step));
		struct json_object *full = full_slice(&graph.plan, node);

		if (delta)
			merge(held, delta);
		check(json_object_equal(held, full));
		check(!update(&slice, &graph.plan, node, step + 1));
		json_object_put(delta);
		json_object_put(full);
		free_plan(&graph.plan);
	}
	slice_clear(&slice);
	json_object_put(held);
}

static void test_deltas_add_up_to_the_full_slice_and_repeat_nothing(UNUSED void **state)
{
	for_each_seed(check_deltas);
}

/* 1,024 endpoints in 16 pods, on 4 switches. */
static struct plan large_plan(int pod_of_first)
{
	struct fabric *fabric = fabric_new(16, 1028, 4096);

	for (uint32_t i = 0; i < fabric->node_count; i++)
		name_node(fabric, i, i + 1, i >= 1024 ? -1 : i ? (int)i / 64 : pod_of_first);
	for (uint32_t i = 0; i < fabric->link_count; i++)
		join(fabric, i, i / 4, 1024 + i % 4);
	return plan_of(fabric, NULL);
}

static void test_a_move_among_1024_is_a_small_delta(UNUSED void **state)
{
	static const struct {
		uint32_t node;
		const char *delta;
	} cases[] = {
		{ 1, "{\"routes\":{\"1\":null},\"peers\":{\"1\":null}}" },
		{ 1024, "{\"members\":{\"1\":{\"pod\":\"pod1\"}}}" },
		{ 500, "null" },
	};
	struct plan before = large_plan(0), after = large_plan(1);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct slice slice = { 0 };

		json_object_put(update(&slice, &before, &before.fabric->nodes[cases[i].node], 0));
		struct json_object *delta =
			tables_of(update(&slice, &after, &after.fabric->nodes[cases[i].node], 1));

		assert_string_equal(json_print(delta), cases[i].delta);
		json_object_put(delta);
		slice_clear(&slice);
	}
	free_plan(&before);
	free_plan(&after);
}

static void test_a_spare_stands_in_for_one_failed_link(UNUSED void **state)
{
	static const struct {
		bool usable[4], carries[4];
	} cases[] = {
		{ { 1, 1, 1, 1 }, { 1, 1, 0, 0 } },
		{ { 0, 1, 1, 1 }, { 0, 1, 1, 0 } },
		{ { 0, 1, 0, 1 }, { 0, 1, 0, 1 } },
		{ { 0, 0, 1, 1 }, { 0, 0, 1, 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fabric *fabric = fabric_new(1, 2, 4);

		name_node(fabric, 0, 1, 0);
		name_node(fabric, 1, 2, 0);
		for (uint32_t link = 0; link < 4; link++) {
			join(fabric, link, 0, 1);
			fabric->links[link].spare = link >= 2;
		}
		bool usable[8];

		for (uint32_t direction = 0; direction < 8; direction++)
			usable[direction] = direction % 2 || cases[i].usable[direction / 2];
		struct plan plan = plan_of(fabric, usable);

		for (uint32_t link = 0; link < 4; link++) {
			assert_int_equal(routes_carries(plan.live, &fabric->links[link].ends[0]),
					 cases[i].carries[link]);
			assert_int_equal(routes_carries(plan.live, &fabric->links[link].ends[1]),
					 link < 2);
		}
		free_plan(&plan);
	}
}

/* n0 is the switch. n1 is on it; n2 and n3 are behind the unmanaged n4 and n5; n6 is a switch. */
static void test_a_switch_learns_which_sources_belong_on_each_port(UNUSED void **state)
{
	static const uint32_t ends[][2] = { { 0, 1 }, { 0, 4 }, { 0, 6 },
					    { 4, 5 }, { 2, 4 }, { 3, 5 } };
	static const char *const sources[] = { "[2]", "[3,4]", "null" };
	struct fabric *fabric = fabric_new(1, 7, ARRAY_SIZE(ends));

	for (uint32_t i = 0; i < fabric->node_count; i++)
		name_node(fabric, i, i + 1, i >= 1 && i <= 3 ? 0 : -1);
	fabric->nodes[4].managed = fabric->nodes[5].managed = false;
	for (uint32_t i = 0; i < fabric->link_count; i++)
		join(fabric, i, ends[i][0], ends[i][1]);
	struct plan plan = plan_of(fabric, NULL);
	struct json_object *tables = full_slice(&plan, fabric->nodes);

	for (uint32_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct json_object *port = json_object_object_get(
			json_object_object_get(tables, "ports"), fabric->nodes->ports[i]->name);

		assert_string_equal(json_print(json_object_object_get(port, "sources")),
				    sources[i]);
	}
	json_object_put(tables);
	free_plan(&plan);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_routes_are_all_shortest_paths_and_have_no_loop),
		cmocka_unit_test(test_deltas_add_up_to_the_full_slice_and_repeat_nothing),
		cmocka_unit_test(test_a_move_among_1024_is_a_small_delta),
		cmocka_unit_test(test_a_spare_stands_in_for_one_failed_link),
		cmocka_unit_test(test_a_switch_learns_which_sources_belong_on_each_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
