/* The connection table, with connections that do only what each test says. */
#include "tests/unit/base_rig.h"
#include "ttpd/transport/core.h"

struct fake {
	struct conn conn;
	bool busy, lingers;
};

static struct transport t;
static uint64_t now, idle_calls;

static bool fake_idle(const struct conn *conn)
{
	idle_calls++;
	return !((const struct fake *)conn)->busy;
}

static void fake_evict(struct transport *transport, struct conn *conn, uint64_t at UNUSED)
{
	if (!((struct fake *)conn)->lingers)
		table_remove(transport->table, conn);
}

static const struct conn_ops plain = { .idle = fake_idle, .evict = fake_evict };
static const struct conn_ops extended = { .extended = true };

static void create(uint32_t connections, bool two_way)
{
	t = (struct transport){ .config = { .connections = connections, .two_way = two_way } };
	t.table = table_create(&t.config, sizeof(struct fake));
	assert_non_null(t.table);
}

static void remove_one(void *context UNUSED, struct conn *conn)
{
	table_remove(t.table, conn);
}

static int destroy(void **state UNUSED)
{
	table_visit(t.table, remove_one, NULL);
	table_destroy(t.table);
	return 0;
}

static struct fake *add(uint32_t peer, bool ours)
{
	return (struct fake *)table_add(&t, &plain, peer, 0, ours, ++now);
}

static struct fake *find(uint32_t peer)
{
	return (struct fake *)table_find(t.table, peer, 0, false);
}

static bool establish(uint32_t peer)
{
	return table_establish(&t, &(find(peer) ? find(peer) : add(peer, false))->conn, ++now);
}

static void fill(uint32_t count, bool busy)
{
	for (uint32_t peer = 1; peer <= count; peer++) {
		assert_true(establish(peer));
		find(peer)->busy = busy;
	}
}

static void test_key_is_peer_channel_and_kind(void **state UNUSED)
{
	create(4, false);
	struct conn *first = table_add(&t, &plain, 7, 1, false, 0);
	struct conn *second = table_add(&t, &extended, 7, 1, false, 0);

	assert_ptr_equal(table_find(t.table, 7, 1, false), first);
	assert_ptr_equal(table_find(t.table, 7, 1, true), second);
	assert_null(table_find(t.table, 7, 0, false));
	assert_null(table_find(t.table, 8, 1, false));
}

static void test_victim_is_least_recently_used_and_idle(void **state UNUSED)
{
	create(4, false);
	fill(4, false);
	find(1)->busy = true;
	table_touch(t.table, &find(2)->conn, ++now);
	assert_true(establish(5));
	assert_null(find(3));

	find(1)->busy = false;
	table_rested(t.table, &find(1)->conn);
	assert_true(establish(6));
	assert_null(find(1));
	assert_true(establish(7));
	assert_null(find(4));
	assert_int_equal(t.counters[COUNT_CONNECTIONS_OPENED], 7);
	assert_int_equal(t.counters[COUNT_CONNECTIONS_EVICTED], 3);
}

static void test_search_in_a_busy_table_is_cheap(void **state UNUSED)
{
	const uint32_t searches = CONNECTIONS_MAX / 4;

	create(CONNECTIONS_MAX, false);
	fill(CONNECTIONS_MAX, true);
	idle_calls = 0;
	for (uint32_t i = 0; i < searches; i++)
		assert_false(establish(0));
	assert_in_range(idle_calls, 0, CONNECTIONS_MAX + 10 * searches);

	/* Even unannounced, an idle one is found in the end. */
	find(12345)->busy = false;
	for (uint32_t i = 0; !establish(0); i++)
		assert_true(i < searches);
	assert_null(find(12345));
}

static void test_asking_again_costs_no_second_victim(void **state UNUSED)
{
	create(3, false);
	fill(3, false);
	find(1)->lingers = true;
	for (int i = 0; i < 5; i++)
		assert_false(establish(4));
	assert_true(find(1)->conn.leaving);
	assert_int_equal(t.counters[COUNT_CONNECTIONS_EVICTED], 1);
	/* Another newcomer does not have to wait for that one. */
	assert_true(establish(5));
	table_remove(t.table, &find(1)->conn);
	assert_true(establish(4));
	assert_non_null(find(3));
}

static void test_half_open_displace_only_their_own_kind(void **state UNUSED)
{
	create(1, false);
	fill(1, false);
	add(2, true);
	for (uint32_t i = 0; i < 3 * HALF_OPEN_MAX; i++)
		assert_non_null(add(100 + i, false));
	assert_non_null(find(1));
	assert_non_null(find(2));
	assert_null(find(100 + 2 * HALF_OPEN_MAX - 1));
	assert_non_null(find(100 + 2 * HALF_OPEN_MAX));
}

static void test_busy_half_open_area_refuses(void **state UNUSED)
{
	create(1, false);
	for (uint32_t i = 0; i < HALF_OPEN_MAX; i++)
		add(i, true)->busy = true;
	assert_null(add(HALF_OPEN_MAX, true));
	assert_non_null(add(HALF_OPEN_MAX, false));
}

static void test_capacity_changes(void **state UNUSED)
{
	create(6, false);
	fill(6, false);
	table_set_capacity(t.table, 7);
	assert_true(establish(7));
	assert_int_equal(t.counters[COUNT_CONNECTIONS_EVICTED], 0);
	table_set_capacity(t.table, 2);
	assert_true(establish(8));
	assert_int_equal(t.counters[COUNT_CONNECTIONS_EVICTED], 6);
	assert_non_null(find(7));
}

static void test_two_way_sets(void **state UNUSED)
{
	/* 0x01 reversed is 0x80, so all three are in set 5. */
	const uint32_t a = 0x000005, b = 0x000185, c = 0x040001;

	create(CONNECTIONS_DEFAULT, true);
	assert_true(establish(a));
	assert_true(establish(b));
	find(a)->busy = find(b)->busy = true;
	assert_false(establish(c));
	assert_true(table_set_is_busy(t.table, &find(c)->conn));
	assert_true(establish(0x000105));
	assert_true(table_establish(&t, table_add(&t, &plain, c, 1, false, now), now));

	find(a)->busy = find(b)->busy = false;
	table_touch(t.table, &find(a)->conn, ++now);
	assert_true(establish(c));
	assert_null(find(b));
	assert_non_null(find(a));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_key_is_peer_channel_and_kind, destroy),
		cmocka_unit_test_teardown(test_victim_is_least_recently_used_and_idle, destroy),
		cmocka_unit_test_teardown(test_search_in_a_busy_table_is_cheap, destroy),
		cmocka_unit_test_teardown(test_asking_again_costs_no_second_victim, destroy),
		cmocka_unit_test_teardown(test_half_open_displace_only_their_own_kind, destroy),
		cmocka_unit_test_teardown(test_busy_half_open_area_refuses, destroy),
		cmocka_unit_test_teardown(test_capacity_changes, destroy),
		cmocka_unit_test_teardown(test_two_way_sets, destroy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
