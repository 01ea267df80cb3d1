/* Base TTP on a bad network and in crowds. TTP_SEED replays one seed; TTP_SEEDS sets how many. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/base_rig.h"
#include "ttpd/transport/base/remnants.h"

#define PEERS	   2000
#define FIRST_PEER 10

static uint64_t current_seed;
static const char *current_test;

static int name_failing_seed(void **state UNUSED)
{
	if (current_seed)
		fprintf(stderr, "To replay: TTP_SEED=%llu %s %s\n",
			(unsigned long long)current_seed, program_invocation_name, current_test);
	current_seed = 0;
	return 0;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : otherwise;
}

static void for_each_seed(const char *test, void (*scenario)(struct rig *rig), uint64_t seeds)
{
	uint64_t first = setting("TTP_SEED", 1);
	uint64_t count = getenv("TTP_SEED") ? 1 : setting("TTP_SEEDS", seeds);

	current_test = test;
	for (current_seed = first; current_seed < first + count; current_seed++) {
		struct rig *rig = rig_create(mix64(current_seed));

		rig->trace = getenv("TTP_SEED");
		scenario(rig);
		rig_destroy(rig);
	}
	current_seed = 0;
}

static uint32_t below(struct rig *rig, uint64_t limit)
{
	return (uint32_t)(random_next(&rig->random) % limit);
}

static void spoil_network(struct rig *rig)
{
	rig->loss = below(rig, 16);
	rig->duplication = below(rig, 10);
	rig->reordering = below(rig, 20);
	rig->delay = 5 * USEC + below(rig, 2 * MSEC);
	rig->jitter = 1 + below(rig, 5 * MSEC);
}

/* Ids start low, so the only quick way to the wrap is to have had an earlier connection. */
static void start_near_wrap(struct rig_node *node, uint32_t peer)
{
	struct remnant remnant = { .next_id = ~below(node->rig, 40), .history.real = true };

	if (!node->t->base->memory)
		node->t->base->memory = remnants_create(1);
	remnants_put(node->t->base->memory, peer, 0, &remnant, node->rig->now);
}

static void assert_all_arrived(const struct rig_node *from, const struct rig_node *to, unsigned vc)
{
	const struct rig_flow *sent = &from->flows[to->id][vc], *got = &to->flows[from->id][vc];

	assert_int_equal(got->repeats, 0);
	assert_int_equal(sent->error, 0);
	assert_int_equal(got->gaps, 0);
	assert_int_equal(got->delivered, sent->wanted);
	assert_int_equal(sent->acked, sent->wanted);
}

/* Bursts both ways, with pauses that end around the moment when the connection closes as idle. */
static void bursts_between_two(struct rig *rig)
{
	struct rig_node *a = rig_add(rig, (struct transport_config){ .id = 1 });
	struct rig_node *b = rig_add(rig, (struct transport_config){ .id = 2 });

	spoil_network(rig);
	if (rig_chance(rig, 50)) {
		start_near_wrap(a, 2);
		start_near_wrap(b, 1);
	}
	for (int round = 0; round < 6; round++) {
		if (rig_chance(rig, 70))
			assert_int_equal(rig_write(a, 2, 0, 1 + below(rig, 60)), 0);
		rig_run(rig, rig_chance(rig, 50) ? 0 : below(rig, 4 * rig->delay));
		if (rig_chance(rig, 70))
			assert_int_equal(rig_write(b, 1, 0, 1 + below(rig, 60)), 0);
		b->reader_full = rig_chance(rig, 20);
		rig_run(rig, below(rig, 50 * MSEC));
		b->reader_full = false;
		for (uint64_t end = rig->now + 12 * SEC;
		     rig->now < end && strcmp(rig_report(a, 2, 0).state, "close-sent") != 0;)
			rig_run(rig, 20 * MSEC);
	}
	rig_run(rig, 60 * SEC);
	assert_all_arrived(a, b, 0);
	assert_all_arrived(b, a, 0);
	assert_int_equal(rig_connections(a) + rig_connections(b), 0);
}

static void test_bad_network_loses_and_repeats_nothing(void **state UNUSED)
{
	for_each_seed(__func__, bursts_between_two, 150);
}

static void crowded_tables(struct rig *rig)
{
	const uint32_t nodes = 4;

	spoil_network(rig);
	for (uint32_t id = 1; id <= nodes; id++)
		rig_add(rig,
			(struct transport_config){ .id = id, .connections = 1 + below(rig, 3) });
	for (int round = 0; round < 60; round++) {
		uint32_t from = below(rig, nodes), to = (from + 1 + below(rig, nodes - 1)) % nodes;
		int err =
			rig_write(rig->nodes[from + 1], to + 1, below(rig, 2), 1 + below(rig, 20));

		assert_true(!err || err == -EAGAIN);
		rig_run(rig, below(rig, 150 * MSEC));
	}
	rig_run(rig, 60 * SEC);
	for (uint32_t from = 1; from <= nodes; from++)
		for (uint32_t to = 1; to <= nodes; to++)
			for (unsigned vc = 0; vc < 2; vc++)
				assert_all_arrived(rig->nodes[from], rig->nodes[to], vc);
}

static void test_victims_lose_and_repeat_nothing(void **state UNUSED)
{
	for_each_seed(__func__, crowded_tables, 80);
}

/* A sender that keeps to the letter of the specification, written apart from ours. */
struct model {
	enum {
		MODEL_CLOSED,
		MODEL_OPENING,
		MODEL_OPEN,
		MODEL_DRAINING
	} state;
	uint32_t id, origin; /* payload n has the id origin + n */
	uint32_t total, limit, acked, sent, highest, close_id;
	uint64_t due;
};

static void model_send(struct rig *rig, struct model *m, uint8_t opcode, uint32_t tx, uint32_t rx)
{
	rig_send(rig, &(struct rig_frame){ .from = m->id,
					   .to = 1,
					   .opcode = opcode,
					   .tx = tx,
					   .rx = rx,
					   .serial = tx - m->origin });
}

static void model_pump(struct rig *rig, struct model *m)
{
	uint32_t limit = m->state == MODEL_DRAINING ? m->highest : m->limit;

	while (m->state >= MODEL_OPEN && m->sent < MIN(limit, m->acked + 4)) {
		model_send(rig, m, OP_PAYLOAD, m->origin + ++m->sent, 0);
		m->highest = MAX(m->highest, m->sent);
	}
	if (m->state == MODEL_DRAINING && m->acked == m->highest) {
		model_send(rig, m, OP_CLOSE_ACK, 0, m->close_id);
		m->state = MODEL_CLOSED;
	}
}

static void model_acked(struct model *m, uint32_t id)
{
	if (m->state >= MODEL_OPEN &&
	    id_within(id, m->origin + m->acked, m->highest - m->acked + 1))
		m->acked = id - m->origin;
	m->sent = MAX(m->sent, m->acked);
}

static void model_close(struct rig *rig, struct model *m, const struct rig_frame *frame)
{
	model_acked(m, frame->rx);
	m->close_id = frame->tx;
	if (m->state < MODEL_OPEN) {
		model_send(rig, m, OP_CLOSE_ACK, 0, frame->tx);
		m->state = MODEL_CLOSED;
		return;
	}
	m->state = MODEL_DRAINING;
	if (m->acked < m->highest)
		model_send(rig, m, OP_CLOSE_NACK, m->origin + m->highest, frame->tx);
}

static void model_input(struct rig *rig, const struct rig_frame *frame)
{
	struct model *m = (struct model *)rig->context + (frame->to - FIRST_PEER);

	if (frame->opcode == OP_OPEN_ACK && m->state == MODEL_OPENING &&
	    frame->rx == m->origin + m->acked)
		m->state = MODEL_OPEN;
	else if (frame->opcode == OP_OPEN_NACK && m->state == MODEL_OPENING)
		m->state = MODEL_CLOSED;
	else if (frame->opcode == OP_ACK)
		model_acked(m, frame->rx);
	else if (frame->opcode == OP_NACK)
		m->sent = m->acked;
	else if (frame->opcode == OP_CLOSE)
		model_close(rig, m, frame);
	else if (frame->opcode == OP_NACK_NOLINK && m->state == MODEL_OPEN)
		fail_msg("peer %u was told that its connection is dead", m->id);
	model_pump(rig, m);
}

static void model_timer(struct rig *rig, struct model *m)
{
	m->due = rig->now + 100 * MSEC + below(rig, 100 * MSEC);
	m->limit = m->acked + below(rig, 12);
	if (m->state == MODEL_CLOSED && m->acked < m->total) {
		m->origin = rig_chance(rig, 50) ? 1 - m->acked : below(rig, UINT32_MAX);
		m->state = MODEL_OPENING;
	}
	if (m->state == MODEL_OPENING)
		model_send(rig, m, OP_OPEN, m->origin + m->acked, 0);
	m->limit = CLAMP(m->limit, m->highest, m->total);
	m->sent = m->acked;
	model_pump(rig, m);
}

static void crowd_of_peers(struct rig *rig)
{
	static struct model models[PEERS];
	struct rig_node *node = rig_add(rig, (struct transport_config){ .id = 1 });
	uint64_t end = rig->now + 120 * SEC;
	unsigned done = 0;

	rig->delay = 50 * USEC;
	rig->loss = below(rig, 6);
	rig->outside = model_input;
	rig->context = models;
	for (uint32_t i = 0; i < PEERS; i++)
		models[i] = (struct model){ .id = FIRST_PEER + i, .total = 20 };
	while (done < PEERS && rig->now < end) {
		done = 0;
		for (struct model *m = models; m < models + PEERS; m++) {
			if (rig->now >= m->due)
				model_timer(rig, m);
			done += m->acked == m->total;
		}
		rig_run(rig, 10 * MSEC);
		assert_true(rig_connections(node) <= CONNECTIONS_DEFAULT + HALF_OPEN_MAX);
	}
	assert_int_equal(done, PEERS);
	assert_true(rig_counter(node, "connections-evicted") >= PEERS - CONNECTIONS_DEFAULT);
	for (uint32_t i = 0; i < PEERS; i++) {
		const struct rig_flow *flow = &node->flows[FIRST_PEER + i][0];

		assert_int_equal(flow->delivered, 20);
		assert_int_equal(flow->repeats + flow->gaps, 0);
	}
}

static void test_2000_peers_lose_nothing(void **state UNUSED)
{
	for_each_seed(__func__, crowd_of_peers, 3);
}

static void flood(struct rig *rig, uint32_t opens)
{
	for (uint32_t i = 0; i < opens; i++) {
		rig_input(rig, &(struct rig_frame){ .from = RIG_IDS + below(rig, 1 << 23),
						    .to = 1,
						    .opcode = OP_OPEN,
						    .vc = (uint8_t)below(rig, VC_COUNT),
						    .tx = i });
		rig_run(rig, USEC);
	}
}

static unsigned long resident_pages(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + strcspn(line, " "), NULL, 10);
}

static void test_flood_of_opens_stops_nobody(void **state UNUSED)
{
	struct rig *rig = rig_create(1);
	struct rig_node *node =
		rig_add(rig, (struct transport_config){ .id = 1, .connections = 2 });
	struct rig_node *old = rig_add(rig, (struct transport_config){ .id = 2 });
	struct rig_node *new = rig_add(rig, (struct transport_config){ .id = 3 });
	unsigned long pages;

	/* A round trip outlasts a half-open entry. */
	rig->delay = 2 * MSEC;
	rig_write(old, 1, 0, 3000);
	flood(rig, 100000);
	pages = resident_pages();
	rig_write(new, 1, 0, 100);
	flood(rig, 150000);
	assert_in_range(resident_pages(), 1, pages + 256);
	assert_int_equal(rig_connections(node), 2 + HALF_OPEN_MAX);
	assert_int_equal(rig_counter(node, "connections-evicted"), 0);
	assert_int_equal(rig_counter(old, "frames-replayed"), 0);
	assert_all_arrived(old, node, 0);
	assert_all_arrived(new, node, 0);
	rig_destroy(rig);
}

static void test_incast_fills_the_link_fairly(void **state UNUSED)
{
	struct rig *rig = rig_create(1);
	struct rig_node *node = rig_add(rig, (struct transport_config){ .id = 1 });
	const uint32_t senders = 6, slots = 100000;
	uint32_t total = 0, least = UINT32_MAX;

	rig->delay = 20 * USEC;
	rig->service_time = 10 * USEC;
	rig->queue_limit = 64;
	for (uint32_t id = 2; id < 2 + senders; id++)
		rig_write(rig_add(rig, (struct transport_config){ .id = id }), 1, 0, slots);
	rig_run(rig, slots * rig->service_time);
	for (uint32_t id = 2; id < 2 + senders; id++) {
		total += node->flows[id][0].delivered;
		least = MIN(least, node->flows[id][0].delivered);
	}
	assert_in_range(total, slots * 8 / 10, slots);
	assert_in_range(least, total / senders / 2, slots);
	rig_destroy(rig);
}

static void test_slow_peer_is_not_flooded_with_replays(void **state UNUSED)
{
	struct rig *rig = rig_create(1);
	struct rig_node *a = rig_add(rig, (struct transport_config){ .id = 1 });
	struct rig_node *b = rig_add(rig, (struct transport_config){ .id = 2 });

	rig->delay = 200 * MSEC;
	rig_write(a, 2, 0, 500);
	rig_run(rig, 60 * SEC);
	assert_all_arrived(a, b, 0);
	assert_in_range(rig_counter(a, "frames-replayed"), 0, 25);
	rig_destroy(rig);
}

static void test_busy_set_refuses_open(void **state UNUSED)
{
	struct rig *rig = rig_create(1);
	struct rig_node *node = rig_add(rig, (struct transport_config){ .id = 1, .two_way = true });
	struct rig_node *third = rig_add(rig, (struct transport_config){ .id = 2 });

	/* With 2, these share a set. */
	for (uint32_t from = 0x182; from <= 0x242; from += 0xc0) {
		rig_input(rig, &(struct rig_frame){ from, 1, .opcode = OP_OPEN, .tx = 1 });
		rig_input(rig, &(struct rig_frame){ from, 1, .opcode = OP_PAYLOAD, .tx = 2 });
	}
	rig_write(third, 1, 0, 5);
	rig_run(rig, 0);
	assert_int_equal(rig_counter(node, "base-opens-refused"), 1);
	assert_string_equal(rig_report(third, 1, 0).state, "closed");
	assert_string_equal(rig_report(node, 2, 0).state, "none");
	rig_run(rig, SEC);
	assert_all_arrived(third, node, 0);
	rig_destroy(rig);
}

/* Whatever a peer sends, the user hears an answer and the table empties. */
static void nonsense(struct rig *rig)
{
	struct rig_node *node =
		rig_add(rig, (struct transport_config){ .id = 1, .connections = 2 });

	for (int i = 0; i < 3000; i++) {
		uint32_t peer = FIRST_PEER + below(rig, 3);
		uint32_t near = node->flows[peer][0].filled;

		rig_input(rig, &(struct rig_frame){
				       .from = peer,
				       .to = 1,
				       .opcode = (uint8_t)below(rig, OP_BASE_COUNT),
				       .tx = below(rig, 6),
				       .rx = rig_chance(rig, 30) ? 0 : near + below(rig, 8) - 2 });
		if (rig_chance(rig, 5))
			rig_write(node, peer, 0, 1 + below(rig, 3));
		node->reader_full = rig_chance(rig, 10);
		node->port_full = rig_chance(rig, 10);
		if (rig_chance(rig, 70))
			rig_run(rig, below(rig, rig_chance(rig, 2) ? 4 * SEC : 10 * MSEC));
	}
	node->port_full = false;
	rig_run(rig, 60 * SEC);
	assert_int_equal(rig_connections(node), 0);
	assert_int_equal(node->t->send_lines.standard.used, 0);
	for (uint32_t peer = FIRST_PEER; peer < FIRST_PEER + 3; peer++)
		assert_int_equal(node->flows[peer][0].acked, node->flows[peer][0].wanted);
}

static void test_nonsense_leaves_nothing_behind(void **state UNUSED)
{
	for_each_seed(__func__, nonsense, 100);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_bad_network_loses_and_repeats_nothing,
					  name_failing_seed),
		cmocka_unit_test_teardown(test_victims_lose_and_repeat_nothing, name_failing_seed),
		cmocka_unit_test_teardown(test_2000_peers_lose_nothing, name_failing_seed),
		cmocka_unit_test_teardown(test_nonsense_leaves_nothing_behind, name_failing_seed),
		cmocka_unit_test(test_flood_of_opens_stops_nobody),
		cmocka_unit_test(test_incast_fills_the_link_fairly),
		cmocka_unit_test(test_slow_peer_is_not_flooded_with_replays),
		cmocka_unit_test(test_busy_set_refuses_open),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
