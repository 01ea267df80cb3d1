/* An encrypted pod against one who records, damages, forges and replays its packets. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/rig.h"
#include "ttpd/transport/extended/sealing.h"

#define RECORDS_MAX 20000
#define SERVICE	    7
#define TEXT	    "the weights of the model"

struct record {
	struct wire_address to;
	uint32_t source, length;
	uint8_t *bytes;
};

/* On every cable. */
static struct {
	struct rig *rig;
	void (*commit)(struct wire *wire, uint32_t length);
	void (*input)(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		      uint32_t length);
	struct record records[RECORDS_MAX];
	unsigned count;
	bool holds;	  /* records, and lets nothing pass */
	bool flips;	  /* sends damaged copies ahead of the first packet of each kind */
	uint64_t flipped; /* a bit for each opcode */
} spy;

/* All that a dropped packet must leave alone, and the drops. */
struct state {
	uint64_t digest, drops, unsealed;
};

static void digest_counter(void *context, const char *name, uint64_t value)
{
	struct state *state = context;

	if (!strncmp(name, "dropped-", strlen("dropped-")))
		state->drops += value;
	else if (!strcmp(name, "frames-unsealed"))
		state->unsealed = value;
	else if (strcmp(name, "frames-received") != 0 && strcmp(name, "frames-sent") != 0 &&
		 strcmp(name, "frames-sealed") != 0)
		state->digest = mix64(state->digest + value + 1);
}

static void digest_connection(void *context, const struct connection_report *report)
{
	const uint64_t values[] = { report->peer,      report->vc,     report->window,
				    report->in_flight, report->rtt_ns, report->frames_received };
	struct state *state = context;

	for (size_t i = 0; i < ARRAY_SIZE(values) && !strcmp(report->state, "open"); i++)
		state->digest = mix64(state->digest + values[i] + 1);
}

static struct state state_of(uint32_t node)
{
	struct state state = { 0 };

	endpoint_counters(spy.rig->hosts[node - 1].endpoint, digest_counter, &state);
	endpoint_connections(spy.rig->hosts[node - 1].endpoint, digest_connection, &state);
	return state;
}

static uint64_t counter(uint32_t node, const char *name)
{
	return host_counter(&spy.rig->hosts[node - 1], name);
}

static void inject(uint32_t source, uint32_t node, const uint8_t *bytes, uint32_t length,
		   bool extended)
{
	struct sim_node *target = spy.rig->hosts[node - 1].node;

	spy.input(target, &(struct wire_address){ .peer = source, .extended = extended }, bytes,
		  length);
	network_wake(target, 0);
}

static void expect_only_a_drop(uint32_t source, uint32_t node, const uint8_t *bytes,
			       uint32_t length, bool extended)
{
	struct state before = state_of(node);

	inject(source, node, bytes, length, extended);

	struct state after = state_of(node);

	assert_int_equal(after.digest, before.digest);
	assert_int_equal(after.unsealed, before.unsealed);
	assert_int_equal(after.drops, before.drops + 1);
	assert_false(endpoint_input_was_fresh(spy.rig->hosts[node - 1].endpoint));
}

static void spy_commit(struct wire *wire, uint32_t length)
{
	struct sim_node *node = container_of(wire, struct sim_node, wire);
	struct record *record = &spy.records[spy.count];

	assert_in_range(spy.count++, 0, RECORDS_MAX - 1);
	*record = (struct record){ node->network->reserved_to, node->id, length, malloc(length) };
	assert_non_null(record->bytes);
	memcpy(record->bytes, node->network->reserved, length);
	if (!spy.holds)
		spy.commit(wire, length);
}

static void damage_in_every_way(uint32_t source, uint32_t node, const uint8_t *packet,
				uint32_t length)
{
	uint8_t copy[PACKET_MAX + 1] = { 0 };

	memcpy(copy, packet, length);
	spy.holds = true;
	for (uint32_t bit = 0; bit < 8 * length; bit++) {
		copy[bit / 8] ^= 1U << bit % 8;
		expect_only_a_drop(source, node, copy, length, true);
		copy[bit / 8] ^= 1U << bit % 8;
	}
	for (uint32_t other = 0; other <= length + 1; other++)
		if (other != length)
			expect_only_a_drop(source, node, copy, other, true);
	/* In a third node's name, to a third node, and back to its sender. */
	expect_only_a_drop(3, node, copy, length, true);
	expect_only_a_drop(source, 3, copy, length, true);
	expect_only_a_drop(node, source, copy, length, true);
	spy.holds = false;
}

static void spy_input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		      uint32_t length)
{
	uint64_t kind = UINT64_C(1) << (packet[PACKET_OPCODE] & PACKET_OPCODE_MASK);

	/* Answers come in two states, the opener's and the answerer's. */
	if (spy.flips && (!(spy.flipped & kind) || kind == UINT64_C(1) << OP_OPEN_ACK)) {
		damage_in_every_way(from->peer, node->id, packet, length);
		spy.flipped |= kind;
	}
	spy.input(node, from, packet, length);
}

static void replay_first(unsigned count)
{
	for (const struct record *record = spy.records; record < spy.records + count; record++)
		if (spy.rig->hosts[record->to.peer - 1].endpoint)
			inject(record->source, record->to.peer, record->bytes, record->length,
			       true);
}

/* A secret's bytes follow from `fill`. */
static struct keyring ring_of(uint32_t id, uint8_t fill)
{
	struct keyring ring = { .count = 1, .send = id, .strict = true, .secrets[0].id = id };

	memset(ring.secrets[0].bytes, fill, SECRET_SIZE);
	return ring;
}

static void set_keys(uint32_t node, struct keyring ring)
{
	endpoint_set_keys(spy.rig->hosts[node - 1].endpoint, &ring, spy.rig->network->now);
	network_wake(spy.rig->hosts[node - 1].node, 0);
}

static void restart(uint32_t node)
{
	host_stop(&spy.rig->hosts[node - 1]);
	host_start(&spy.rig->hosts[node - 1]);
	set_keys(node, ring_of(1, 1));
}

static void close_connections(uint32_t node)
{
	endpoint_close_connections(spy.rig->hosts[node - 1].endpoint, spy.rig->network->now);
	network_wake(spy.rig->hosts[node - 1].node, 0);
}

static int setup(void **state)
{
	if (rig_setup(state))
		return -1;
	memset(&spy, 0, sizeof(spy));
	spy.rig = *state;
	for (uint32_t id = 1; id <= RIG_NODES; id++) {
		struct sim_node *node = spy.rig->hosts[id - 1].node;

		spy.commit = node->wire.commit;
		spy.input = node->input;
		node->wire.commit = spy_commit;
		node->input = spy_input;
		set_keys(id, ring_of(1, 1));
	}
	return 0;
}

static int teardown(void **state)
{
	rig_teardown(state);
	while (spy.count)
		free(spy.records[--spy.count].bytes);
	return 0;
}

struct talk {
	struct ttp_endpoint *sender, *receiver;
};

static void say(struct talk talk)
{
	send_text(talk.sender, address(2, SERVICE), TEXT);
	rig_run(spy.rig, 5 * MSEC);
	expect_text(talk.receiver, TEXT);
	assert_int_equal(try_receive(talk.receiver, NULL), -EAGAIN);
	rig_run(spy.rig, 5 * MSEC);
}

static struct talk begin_talk(void)
{
	struct talk talk = { rig_open(spy.rig, 1, 0, 0), rig_open(spy.rig, 2, SERVICE, 0) };

	say(talk);
	return talk;
}

/* Loses full frames, and shrinks the route under them, so they are probed for and go in parts. */
static void use_every_kind_of_packet(struct talk talk)
{
	static uint8_t large[12000], received[sizeof(large)];
	struct network *network = spy.rig->network;

	assert_int_equal(ttp_send(talk.sender, address(2, SERVICE), large, sizeof(large), 0), 0);
	network->config.faults.loss = 1;
	rig_run(spy.rig, 200 * USEC);
	network->config.faults.loss = 0;
	network->config.max_packet = 1100;
	rig_run(spy.rig, 100 * MSEC);
	assert_int_equal(ttp_recv(talk.receiver, received, sizeof(received), NULL, 0, 0),
			 sizeof(large));
	assert_int_equal(ttp_send(talk.sender, address(2, SERVICE), large, sizeof(large), 0), 0);
	rig_run(spy.rig, 3 * SEC);
	assert_int_equal(ttp_recv(talk.receiver, received, sizeof(received), NULL, 0, 0),
			 sizeof(large));
	close_connections(2);
	rig_run(spy.rig, MSEC);
	say(talk);
}

static void test_every_bit_of_every_kind_of_packet_is_protected(void **state UNUSED)
{
	uint64_t all = UINT64_C(1) << OP_OPEN_ACK;

	for (unsigned opcode = OP_DATA; opcode <= OP_DATA_PART; opcode++)
		all |= UINT64_C(1) << opcode;
	spy.flips = true;
	use_every_kind_of_packet(begin_talk());
	assert_int_equal(spy.flipped, all);
	for (const struct record *record = spy.records; record < spy.records + spy.count;
	     record++) {
		assert_true(record->bytes[PACKET_OPCODE] & PACKET_SEALED);
		assert_null(memmem(record->bytes, record->length, TEXT, strlen(TEXT)));
		assert_null(memmem(record->bytes, record->length, "XTTP", 4));
	}
}

/* What the replays provoke is delivered too, and nothing else is due meanwhile. */
static void expect_replays_to_change_nothing(unsigned count)
{
	struct state before[] = { state_of(1), state_of(2) };

	replay_first(count);
	rig_run(spy.rig, 5 * MSEC);
	for (uint32_t node = 1; node <= 2; node++) {
		assert_int_equal(state_of(node).digest, before[node - 1].digest);
		assert_true(state_of(node).drops > before[node - 1].drops);
	}
}

static void test_replays_change_nothing_in_any_later_life(void **state UNUSED)
{
	struct talk talk = begin_talk();
	uint64_t unsealed = counter(1, "frames-unsealed") + counter(2, "frames-unsealed");

	expect_replays_to_change_nothing(spy.count);
	/* But for the two answers, which their echoes refuse, none even counts as authentic. */
	assert_int_equal(counter(1, "frames-unsealed") + counter(2, "frames-unsealed"),
			 unsealed + 2);
	assert_true(counter(1, "dropped-replayed") && counter(2, "dropped-replayed"));
	use_every_kind_of_packet(talk);

	unsigned recorded = spy.count;

	expect_replays_to_change_nothing(recorded);
	close_connections(1);
	rig_run(spy.rig, MSEC);
	expect_replays_to_change_nothing(recorded);
	say(talk);

	restart(1);
	expect_replays_to_change_nothing(recorded);
	talk.sender = rig_open(spy.rig, 1, 0, 0);
	say(talk);
	expect_replays_to_change_nothing(recorded);

	restart(2);
	talk = (struct talk){ rig_open(spy.rig, 1, 0, 0), rig_open(spy.rig, 2, SERVICE, 0) };
	expect_replays_to_change_nothing(recorded);
	say(talk);
	expect_replays_to_change_nothing(recorded);
	say(talk);
}

static void test_a_stream_of_old_offers_cannot_keep_a_connection_from_opening(void **state UNUSED)
{
	begin_talk();
	restart(1);
	restart(2);

	struct talk talk = { rig_open(spy.rig, 1, 0, 0), rig_open(spy.rig, 2, SERVICE, 0) };

	assert_int_equal(spy.records[0].bytes[PACKET_OPCODE], PACKET_SEALED | OP_REOPEN);
	send_text(talk.sender, address(2, SERVICE), TEXT);
	for (unsigned i = 0; i < 200; i++) {
		replay_first(1);
		rig_run(spy.rig, USEC);
	}
	expect_text(talk.receiver, TEXT);
	assert_int_equal(counter(1, "connections-opened"), 1);
}

static void test_replays_do_not_keep_a_dead_peer_alive(void **state UNUSED)
{
	begin_talk();
	rig_run(spy.rig, 3 * SEC);

	unsigned recorded = spy.count;

	host_stop(&spy.rig->hosts[1]);
	for (unsigned i = 0; i < 20; i++) {
		replay_first(recorded);
		rig_run(spy.rig, 500 * MSEC);
	}
	assert_int_equal(counter(1, "peers-failed"), 1);
}

static void test_plain_packets_with_the_right_tag_and_checksum_are_dropped(void **state UNUSED)
{
	struct talk talk = begin_talk();
	struct packet header = packet_read_header(spy.records[spy.count - 1].bytes);
	uint8_t bytes[PACKET_MIN_LIMIT] = { 0 };

	header.number += 100;
	for (header.opcode = 0; header.opcode <= OP_DATA_PART; header.opcode++) {
		uint8_t *end =
			offer_write(packet_write_header(bytes, &header),
				    &(struct offer){ .max_packet = 1472, .has_random = true });

		expect_only_a_drop(2, 1, bytes, packet_seal(bytes, end, packet_crc_seed(2, 1)),
				   true);
		/* As base TTP, which has CLOSE, ACK and NACK. */
		expect_only_a_drop(2, 1, bytes, PACKET_HEADER, false);
	}
	assert_int_equal(counter(1, "dropped-plain-text"), 2 * (OP_DATA_PART + 1));
	say(talk);
	assert_int_equal(counter(1, "connections-opened"), 1);
}

static int error_of_sending(uint32_t source, uint32_t node)
{
	struct ttp_endpoint *sender = rig_open(spy.rig, source, 0, 0);

	send_text(sender, address(node, SERVICE), TEXT);
	rig_run(spy.rig, 10 * SEC);
	return ttp_flush(sender, address(node, SERVICE), 0);
}

static void test_nodes_that_share_no_key_say_so_and_send_no_message(void **state UNUSED)
{
	const struct keyring others[] = { ring_of(1, 2), ring_of(2, 1), { .strict = false } };

	rig_open(spy.rig, 1, SERVICE, 0);
	rig_open(spy.rig, 2, SERVICE, 0);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		set_keys(2, others[i]);
		assert_int_equal(error_of_sending(1, 2), -ENOKEY);
		assert_int_equal(error_of_sending(2, 1), -ENOKEY);
	}
	assert_int_equal(counter(1, "connections-opened") + counter(2, "connections-opened"), 0);
	assert_int_equal(counter(2, "dropped-bad-crc"), 0);

	unsigned sent = spy.count;

	set_keys(1, (struct keyring){ .strict = true });
	assert_int_equal(error_of_sending(1, 2), -ENOKEY);
	assert_int_equal(spy.count, sent);
}

static void test_a_member_that_has_left_loses_its_open_connection(void **state UNUSED)
{
	struct talk talk = begin_talk();
	struct keyring both = ring_of(1, 1);

	both.secrets[both.count++] = ring_of(2, 2).secrets[0];
	both.send = 2;
	set_keys(1, both);
	both.send = 1;
	set_keys(2, both);
	say(talk);
	/* Node 1 keeps only the secret that node 2 now drops. */
	set_keys(1, ring_of(1, 1));
	say(talk);
	set_keys(2, ring_of(2, 2));
	send_text(talk.sender, address(2, SERVICE), TEXT);
	rig_run(spy.rig, 10 * SEC);
	assert_int_equal(try_receive(talk.receiver, NULL), -EAGAIN);
	assert_int_equal(ttp_flush(talk.sender, address(2, SERVICE), 0), -ENOKEY);
}

static void test_raw_payloads_are_refused_and_the_node_still_reaches_itself(void **state UNUSED)
{
	struct ttp_endpoint *raw, *own = rig_open(spy.rig, 1, SERVICE, 0);

	assert_int_equal(host_open(&spy.rig->hosts[0], &raw, true, 0, 0), 0);
	send_text(raw, address(2, 0), TEXT);
	send_text(own, address(1, SERVICE), TEXT);
	rig_run(spy.rig, 5 * MSEC);
	assert_int_equal(ttp_flush(raw, address(2, 0), 0), -ENOPROTOOPT);
	ttp_close(raw);
	expect_text(own, TEXT);
	assert_int_equal(spy.count, 0);
}

static void test_the_window_admits_each_number_once_across_the_wrap(void **state UNUSED)
{
	static bool seen[1 << 20];
	const uint32_t first = UINT32_MAX - 100000;
	uint32_t highest = 2 * REPLAY_WINDOW;
	uint64_t random = 1;
	struct replay replay;

	memset(seen, true, highest + 1);
	replay_start(&replay, first + highest);
	while (highest < sizeof(seen) - (size_t)2 * REPLAY_WINDOW) {
		uint32_t reach = random_below(&random, 500) ? 10 : 2 * REPLAY_WINDOW;
		uint32_t step = (uint32_t)random_below(&random, reach);
		uint32_t back = (uint32_t)random_below(&random, REPLAY_WINDOW + 200);
		uint32_t number = random_below(&random, 2) ? highest + step : highest - back;
		bool fresh = !seen[number] && number + REPLAY_WINDOW > highest;

		assert_int_equal(replay_admit(&replay, first + number), fresh);
		seen[number] = true;
		highest = MAX(highest, number);
	}
}

#define SPY_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SPY_TEST(test_every_bit_of_every_kind_of_packet_is_protected),
		SPY_TEST(test_replays_change_nothing_in_any_later_life),
		SPY_TEST(test_a_stream_of_old_offers_cannot_keep_a_connection_from_opening),
		SPY_TEST(test_replays_do_not_keep_a_dead_peer_alive),
		SPY_TEST(test_plain_packets_with_the_right_tag_and_checksum_are_dropped),
		SPY_TEST(test_nodes_that_share_no_key_say_so_and_send_no_message),
		SPY_TEST(test_a_member_that_has_left_loses_its_open_connection),
		SPY_TEST(test_raw_payloads_are_refused_and_the_node_still_reaches_itself),
		cmocka_unit_test(test_the_window_admits_each_number_once_across_the_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
