#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "ttpd/path_map.h"
#include "ttpd/slice.h"
#include "ttpd/slice_tables.h"
#include "ttpd/switch/switch.h"

#define NOW (100 * SEC)

#define PORT(name, id, role, more)                                                                \
	"'" name "': {'index': 0, 'bundle': " #id ", 'neighbour': {'id': " #id ", 'role': '" role \
	"'}" more "}"

/* clang-format off */
/* Endpoints 1 and 2 are on a and b. 3 is behind three spines, and 9 in another pod on c. */
static const char leaf[] =
	"'node': {'self': {'id': 100, 'name': 'leaf', 'role': 'switch'}}, 'ports': {"
	PORT("a", 1, "endpoint", ", 'sources': [1]") ","
	PORT("b", 2, "endpoint", ", 'sources': [2]") ","
	PORT("c", 9, "endpoint", ", 'sources': [9]") ","
	PORT("u1", 201, "switch", "") ","
	PORT("u2", 202, "switch", "") ","
	PORT("u3", 203, "switch", "") ","
	PORT("u4", 203, "switch", ", 'spare': true") "},"
	"'routes': {'1': {'hops': [{'port': 'a'}]}, '2': {'hops': [{'port': 'b'}]},"
	"'9': {'hops': [{'port': 'c'}]},"
	"'3': {'hops': [{'port': 'u1'}, {'port': 'u2'}, {'port': 'u3'}, {'port': 'u4'}]}},"
	"'members': {'1': {'pod': 'x'}, '2': {'pod': 'x'}, '3': {'pod': 'x'}, '9': {'pod': 'y'}}";
enum { A, B, C, U1, U2, U3, U4 };

static const char endpoint[] =
	"'node': {'self': {'id': 1, 'name': 'gpu1', 'pod': 'x'}}, 'ports': {"
	PORT("a", 101, "switch", "") "," PORT("b", 102, "switch", "") "},"
	"'routes': {'2': {'hops': [{'port': 'a'}, {'port': 'b'}], 'ways': 2},"
	"'3': {'hops': [{'port': 'a'}, {'port': 'b'}], 'ways': 6},"
	"'4': {'hops': [{'port': 'a', 'via': [[4, 0], [4, 1]]}, {'port': 'b', 'via': [[4, 0], [4, 1]]}],"
	"'ways': 4}},"
	"'peers': {'2': {'name': 'gpu2'}, '3': {}, '4': {}, '5': {}}";
/* clang-format on */

static struct settings settings;
static struct tables *tables;
static struct outlook outlook;
static struct path_map map;

static struct json_object *message(const char *members, unsigned base)
{
	struct json_error error = { 0 };
	char text[4096];

	snprintf(text, sizeof(text),
		 "{'type': 'slice', 'version': 1, 'generation': %u, 'base': %u, 'tables': {%s}}",
		 base + 1, base, members);
	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';

	struct json_object *parsed = json_parse(text, strlen(text), &error);

	assert_string_equal(error.text, "");
	return parsed;
}

static void set_healthy(uint64_t healthy)
{
	usable_init(&outlook.usable, healthy);
	for_each_bit(port, tables->ports) {
		usable_add_bundle(&outlook.usable, tables->port[port].bundle, tables->spares,
				  healthy);
		outlook.base_port[port] = (uint8_t)port;
		outlook.mtu[port] = 1500;
	}
	path_map_invalidate(&map);
}

/* With NULL, a standalone node with two ports. */
static void load(const char *members)
{
	struct json_object *slice = members ? message(members, 0) : NULL;
	struct json_error error = { 0 };

	settings = (struct settings){ .standalone = !members,
				      .id = 1,
				      .port_count = members ? 0 : 2,
				      .ports = { { .name = "a" }, { .name = "b" } } };
	tables = slice_tables(slice, &settings, NULL, &error);
	json_object_put(slice);
	assert_string_equal(error.text, "");
	path_map_init(&map, &outlook, 1);
	map.tables = tables;
	set_healthy(tables->ports);
}

static int unload(void **state UNUSED)
{
	tables_free(tables);
	tables = NULL;
	return 0;
}

static struct envelope frame(uint32_t source, uint32_t destination, uint8_t path)
{
	return (struct envelope){ .from_mac = mac_of_port(source, 0),
				  .to_mac = mac_of_node(destination),
				  .source = source,
				  .destination = destination,
				  .extended = true,
				  .path = path,
				  .hop_limit = 2,
				  .length = 1472 };
}

static enum port_counter verdict(unsigned in, struct envelope envelope)
{
	unsigned out;

	return switch_route(tables, &outlook, in, &envelope, &out);
}

static unsigned exit_of(uint8_t path)
{
	struct envelope envelope = frame(1, 3, path);
	unsigned out;

	assert_int_equal(switch_route(tables, &outlook, A, &envelope, &out), PORT_ACCEPT);
	assert_int_equal(envelope.hop_limit, 1);
	return out;
}

static void test_a_switch_drops_each_bad_frame_for_its_own_reason(void **state UNUSED)
{
	struct envelope tired = frame(1, 2, 0), large = tired, by_mac = tired;

	load(leaf);
	tired.hop_limit = 1;
	large.length++;
	by_mac.from_mac = mac_of_node(3);
	by_mac.extended = false;
	assert_int_equal(verdict(A, frame(1, 2, 0)), PORT_ACCEPT);
	assert_int_equal(verdict(A, frame(1, 9, 0)), PORT_DROP_OTHER_POD);
	assert_int_equal(verdict(U1, frame(77, 1, 0)), PORT_DROP_OTHER_POD);
	assert_int_equal(verdict(C, frame(1, 2, 0)), PORT_DROP_FORGED);
	assert_int_equal(verdict(A, frame(77, 2, 0)), PORT_DROP_FORGED);
	assert_int_equal(verdict(A, by_mac), PORT_DROP_FORGED);
	assert_int_equal(verdict(A, frame(1, 77, 0)), PORT_DROP_NO_ROUTE);
	assert_int_equal(verdict(A, frame(1, 1, 0)), PORT_DROP_NO_ROUTE);
	assert_int_equal(verdict(A, tired), PORT_DROP_HOP_LIMIT);
	assert_int_equal(verdict(A, large), PORT_DROP_TOO_LONG);
	set_healthy(port_bit(A));
	assert_int_equal(verdict(A, frame(1, 2, 0)), PORT_DROP_LINK_DOWN);
}

static void test_a_frame_never_goes_back_over_its_bundle(void **state UNUSED)
{
	load(leaf);
	set_healthy(port_bit(U3) | port_bit(U4));
	assert_int_equal(verdict(A, frame(1, 3, 0)), PORT_ACCEPT);
	assert_int_not_equal(verdict(U4, frame(1, 3, 0)), PORT_ACCEPT);
}

static void test_a_lost_hop_moves_only_its_own_paths(void **state UNUSED)
{
	unsigned before[64], share[PORTS_MAX] = { 0 };

	load(leaf);
	for (uint8_t path = 0; path < 64; path++)
		share[before[path] = exit_of(path)]++;
	for (unsigned port = U1; port <= U3; port++)
		assert_in_range(share[port], 12, 32);
	assert_int_equal(share[U4], 0);

	set_healthy(tables->ports & ~port_bit(U1));
	for (uint8_t path = 0; path < 64; path++)
		assert_true(before[path] == U1 ? exit_of(path) != U1
					       : exit_of(path) == before[path]);
	set_healthy(tables->ports & ~port_bit(U3));
	for (uint8_t path = 0; path < 64; path++)
		assert_int_equal(exit_of(path), before[path] == U3 ? U4 : before[path]);
}

static void test_an_endpoint_admits_only_its_pod(void **state UNUSED)
{
	struct envelope flooded = frame(2, 1, 0), by_shim = flooded, good = flooded;
	struct envelope stranger = frame(9, 1, 0), own = frame(1, 1, 0);
	uint32_t peer;

	load(endpoint);
	flooded.to_mac = mac_of_port(1, 5);
	by_shim.source = 3;
	assert_int_equal(switch_admit(tables, A, &stranger, &peer), PORT_DROP_OTHER_POD);
	assert_int_equal(switch_admit(tables, A, &own, &peer), PORT_DROP_FORGED);
	assert_int_equal(switch_admit(tables, A, &by_shim, &peer), PORT_DROP_FORGED);
	assert_int_equal(switch_admit(tables, A, &flooded, &peer), PORT_DROP_NOT_OURS);
	assert_int_equal(switch_admit(tables, A, &good, &peer), PORT_ACCEPT);
	assert_int_equal(peer, 2);
}

static void test_a_route_has_as_few_paths_as_cover_its_ways(void **state UNUSED)
{
	load(endpoint);
	assert_int_equal(path_map_of(&map, 2, NOW)->route.paths, 0x3);
	assert_int_equal(path_map_of(&map, 2, NOW)->route.max_packet, 1472);
	assert_int_equal(path_map_of(&map, 3, NOW)->route.paths, 0xffff);
	assert_int_equal(path_map_of(&map, 4, NOW)->route.paths, 0xf);
	assert_int_equal(path_map_of(&map, 5, NOW)->error, -EHOSTUNREACH);
	assert_int_equal(path_map_of(&map, 9, NOW)->error, -EACCES);
	assert_int_equal(
		path_map_arrival(&map, 4, &(struct way){ B, mac_of_port(4, 0) }, 0x31, NOW), 0x32);

	set_healthy(port_bit(B));
	assert_int_equal(path_map_of(&map, 2, NOW)->route.paths, 0x2);
	assert_int_equal(path_map_of(&map, 3, NOW)->route.paths, 0xaaaa);
}

static void test_more_ways_than_paths_still_cover_every_port_at_both_ends(void **state UNUSED)
{
	unsigned far_ports = 0, on_a = 0;

	load(endpoint);

	struct destination *wide = tables_find(tables, 5);

	wide->ports = tables->ports;
	wide->ways = calloc(18, sizeof(struct way));
	for (unsigned i = 0; i < 18; i++)
		wide->ways[wide->way_count++] = (struct way){ i / 9, mac_of_port(5, i % 9) };

	const struct peer_paths *peer = path_map_of(&map, 5, NOW);

	assert_int_equal(peer->route.paths, 0xffff);
	for (unsigned path = 0; path < WIRE_PATHS; path++) {
		far_ports |= 1u << get16(peer->ways[path].mac.bytes + 1);
		on_a += peer->ways[path].port == A;
	}
	assert_int_equal(far_ports, 0x1ff);
	assert_int_equal(on_a, 8);
}

static void test_a_peer_that_has_rejoined_counts_as_gone_once(void **state UNUSED)
{
	load(endpoint);

	struct tables *former = tables;

	load(endpoint);
	tables_find(tables, 2)->membership++;
	map.former = former;
	assert_int_equal(path_map_of(&map, 2, NOW)->error, -EACCES);
	assert_int_equal(path_map_of(&map, 3, NOW)->error, 0);
	map.former = NULL;
	path_map_invalidate(&map);
	assert_int_equal(path_map_of(&map, 2, NOW)->error, 0);
	tables_free(former);
}

static void test_silent_ports_serve_when_nothing_else_does(void **state UNUSED)
{
	load(endpoint);
	set_healthy(0);
	assert_int_equal(path_map_of(&map, 2, NOW)->error, -EHOSTUNREACH);
	set_healthy(port_bit(B));
	outlook.usable.last_resort = tables->ports;
	assert_int_equal(path_map_of(&map, 2, NOW)->route.paths, 0x2);
	set_healthy(0);
	outlook.usable.last_resort = tables->ports;
	assert_int_equal(path_map_of(&map, 2, NOW)->route.paths, 0x3);
}

static void test_a_standalone_node_floods_until_it_learns_and_after_it_forgets(void **state UNUSED)
{
	load(NULL);
	assert_int_equal(path_map_of(&map, 2, NOW)->also_ports, port_bit(B));
	path_map_arrival(&map, 2, &(struct way){ B, mac_of_port(2, 0) }, 0, NOW);

	const struct peer_paths *peer = path_map_of(&map, 2, NOW);

	assert_int_equal(peer->also_ports, 0);
	assert_int_equal(peer->base.port, B);
	assert_true(peer->is_daemon && mac_is_node(&peer->base.mac));
	path_map_invalidate(&map);
	assert_int_equal(path_map_of(&map, 2, NOW + 60 * SEC)->also_ports, port_bit(B));
	assert_false(peer->is_daemon);
}

static void test_made_up_ids_do_not_displace_a_peer_in_use(void **state UNUSED)
{
	load(NULL);
	path_map_arrival(&map, 2, &(struct way){ B, mac_of_port(2, 0) }, 0, NOW);
	path_map_of(&map, 2, NOW)->sent_s = 1;
	for (uint32_t id = 3; id < 200000; id++)
		path_map_arrival(&map, id, &(struct way){ A, mac_of_node(id) }, 0, NOW + SEC);
	assert_true(path_map_of(&map, 2, NOW + SEC)->is_daemon);
}

static void test_a_change_keeps_other_rows_and_port_numbers(void **state UNUSED)
{
	struct json_object *full = message(leaf, 0);
	struct json_object *change = message("'ports': {'a': null}, 'routes': {'1': null}", 1);
	struct json_error error = { 0 };
	struct json_object *merged = slice_merge(full, change, &error);

	load(leaf);

	struct tables *next = slice_tables(merged, &settings, tables, &error);

	assert_non_null(next);
	assert_int_equal(tables_port(next, "a"), -ENODEV);
	assert_int_equal(tables_port(next, "u2"), U2);
	assert_int_equal(tables_find(next, 1)->ports, 0);
	assert_int_equal(tables_find(next, 2)->ports, port_bit(B));
	assert_null(slice_merge(merged, change, &error));
	assert_non_null(strstr(error.text, "generation 1"));
	tables_free(next);
	json_object_put(merged);
	json_object_put(change);
	json_object_put(full);
}

static void test_a_bad_slice_is_refused_with_its_row(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "'routes': {'2': {'hops': [{'port': 'x'}]}}", "route 2: the slice has no port" },
		{ "'routes': {'two': {'hops': []}}", "route two" },
		{ "'routes': {'2': {'hops': [7]}}", "route 2" },
		{ "'peers': {'2': {'address': 'nowhere'}}", "peer 2: \"nowhere\"" },
		{ "'peers': {'2': {'address': '::1'}}", "family" },
		{ "'members': {'2': 5}", "member 2" },
		{ "'ports': {'a': {'index': 0}}", "port a" },
		{ "'ports': {" PORT("a/b", 1, "switch", "") "}", "port a/b" },
		{ "'node': {'self': {'id': 0}}", "\"id\"" },
		{ "'ports': []", "\"ports\"" },
	};

	settings = (struct settings){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct json_object *slice = message(cases[i][0], 0);
		struct json_error error = { 0 };

		assert_null(slice_tables(slice, &settings, NULL, &error));
		if (!strstr(error.text, cases[i][1]))
			fail_msg("%s gave: %s", cases[i][0], error.text);
		json_object_put(slice);
	}
}

static bool is_for_tree(unsigned in, struct envelope envelope)
{
	return switch_is_for_tree(tables, in, &envelope);
}

static void test_a_switch_has_trees_with_its_neighbours_of_the_roots_pod(void **state UNUSED)
{
	struct envelope base = frame(1, 100, 0);

	load(leaf);
	base.extended = false;
	assert_true(is_for_tree(A, frame(1, 100, 0)) && is_for_tree(U1, frame(201, 100, 0)));
	assert_false(is_for_tree(C, frame(1, 100, 0)) || is_for_tree(U1, frame(3, 100, 0)));
	assert_false(is_for_tree(A, base) || is_for_tree(A, frame(1, 201, 0)));
	assert_true(switch_admits_to_tree(tables, 1, 3) && switch_admits_to_tree(tables, 201, 3));
	assert_false(switch_admits_to_tree(tables, 9, 3) || switch_admits_to_tree(tables, 1, 77));
	assert_int_equal(path_map_of(&map, 203, NOW)->error, 0);
	assert_int_equal(path_map_of(&map, 3, NOW)->error, -EACCES);
}

static void test_an_endpoint_talks_to_its_switches_unless_it_encrypts(void **state UNUSED)
{
	load(endpoint);
	assert_true(is_for_tree(A, frame(101, 1, 0)));
	assert_false(is_for_tree(A, frame(102, 1, 0)));
	assert_int_equal(path_map_of(&map, 102, NOW)->ways[0].port, B);
	assert_int_equal(path_map_of(&map, 103, NOW)->error, -EACCES);

	tables->pod_keys.strict = true;
	path_map_invalidate(&map);
	assert_false(is_for_tree(A, frame(101, 1, 0)));
	assert_int_equal(path_map_of(&map, 102, NOW)->error, -EACCES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_a_switch_drops_each_bad_frame_for_its_own_reason,
					  unload),
		cmocka_unit_test_teardown(test_a_frame_never_goes_back_over_its_bundle, unload),
		cmocka_unit_test_teardown(test_a_lost_hop_moves_only_its_own_paths, unload),
		cmocka_unit_test_teardown(test_an_endpoint_admits_only_its_pod, unload),
		cmocka_unit_test_teardown(test_a_route_has_as_few_paths_as_cover_its_ways, unload),
		cmocka_unit_test_teardown(
			test_more_ways_than_paths_still_cover_every_port_at_both_ends, unload),
		cmocka_unit_test_teardown(test_a_peer_that_has_rejoined_counts_as_gone_once,
					  unload),
		cmocka_unit_test_teardown(test_silent_ports_serve_when_nothing_else_does, unload),
		cmocka_unit_test_teardown(
			test_a_standalone_node_floods_until_it_learns_and_after_it_forgets, unload),
		cmocka_unit_test_teardown(test_made_up_ids_do_not_displace_a_peer_in_use, unload),
		cmocka_unit_test_teardown(test_a_change_keeps_other_rows_and_port_numbers, unload),
		cmocka_unit_test_teardown(test_a_bad_slice_is_refused_with_its_row, unload),
		cmocka_unit_test_teardown(
			test_a_switch_has_trees_with_its_neighbours_of_the_roots_pod, unload),
		cmocka_unit_test_teardown(test_an_endpoint_talks_to_its_switches_unless_it_encrypts,
					  unload),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
