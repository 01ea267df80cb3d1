/* Congestion control, paths, channels and the table, in virtual time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/sim/traffic.h"
#include "ttpd/transport/extended/congestion.h"
#include "ttpd/transport/extended/packet.h"

#define assert_at_least(value, least) assert_in_range(1000 * (value), 1000 * (least), UINT32_MAX)
#define assert_at_most(value, most)   assert_in_range(1000 * (value), 0, 1000 * (most))

static struct network_config network(unsigned nodes, unsigned planes, double gbps)
{
	return (struct network_config){ .seed = 1,
					.nodes = nodes,
					.planes = planes,
					.max_packet = 1472,
					.gbps = gbps,
					.latency = 2 * USEC,
					.buffer_bytes = (size_t)512 * KIB };
}

/* Every node but the first sends to the first. */
static struct traffic *start_incast(void **state, struct network_config config, uint32_t table)
{
	struct traffic *traffic = traffic_create(&config, table);

	*state = traffic;
	for (unsigned from = 1; from < config.nodes; from++)
		traffic_start(traffic, from, 0, VC_BULK);
	return traffic;
}

static int stop(void **state)
{
	if (*state)
		traffic_destroy(*state);
	*state = NULL;
	return 0;
}

static struct traffic_result settle_and_measure(struct traffic *traffic, uint64_t duration)
{
	network_run_for(traffic->network, duration / 2);
	return traffic_measure(traffic, 1, duration);
}

static void test_random_loss_costs_only_its_replays(void **state)
{
	static const double losses[] = { 0, 0.01, 0.05 };

	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		struct network_config config = network(2, 1, 10);

		config.faults.loss = losses[i];
		struct traffic_result result =
			settle_and_measure(start_incast(state, config, 512), 40 * MSEC);

		assert_at_least(result.utilisation, 0.95 - 1.5 * losses[i]);
		assert_at_most(result.replayed, 1.2 * losses[i]);
		stop(state);
	}
}

static void test_eight_senders_share_a_link_with_a_deep_or_shallow_buffer(void **state)
{
	for (size_t buffer = 64; buffer <= 4096; buffer *= 8) {
		struct network_config config = network(9, 1, 1);

		config.buffer_bytes = buffer * KIB;
		struct traffic_result result =
			settle_and_measure(start_incast(state, config, 512), 400 * MSEC);

		assert_at_least(result.utilisation, 0.9);
		assert_at_least(result.fairness, 0.95);
		assert_at_most(result.replayed, 0.02);
		stop(state);
	}
}

static void test_a_late_sender_gets_its_share(void **state)
{
	struct network_config config = network(5, 1, 1);
	struct traffic *traffic = *state = traffic_create(&config, 512);

	for (unsigned from = 1; from < config.nodes; from++) {
		traffic_start(traffic, from, 0, VC_BULK);
		network_run_for(traffic->network, 100 * MSEC);
	}
	assert_at_least(settle_and_measure(traffic, 400 * MSEC).fairness, 0.95);
}

static void test_a_thousand_senders_keep_the_link_full_and_none_starves(void **state)
{
	struct traffic_result result =
		settle_and_measure(start_incast(state, network(1024, 1, 10), 1024), 100 * MSEC);

	assert_at_least(result.utilisation, 0.85);
	assert_at_least(result.least_share, 0.1);
	assert_int_equal(result.failures, 0);
}

static void test_a_long_link_is_filled(void **state)
{
	struct network_config config = network(2, 1, 1);

	config.latency = MSEC;
	assert_at_least(
		settle_and_measure(start_incast(state, config, 512), 400 * MSEC).utilisation, 0.9);
}

static void test_one_connection_fills_all_planes_with_no_replay(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 4, 1), 512);

	assert_at_least(settle_and_measure(traffic, 50 * MSEC).utilisation, 0.93);
	assert_int_equal(traffic_counter(traffic, "frames-replayed"), 0);
}

static void test_a_slow_plane_does_not_hold_back_a_fast_one(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 2, 1), 512);

	traffic->network->nodes[0].ports[1].down_gbps = 0.1;
	assert_at_least(settle_and_measure(traffic, 100 * MSEC).utilisation, 0.9 * 1.1 / 2);
}

static void test_a_silent_plane_is_left_at_once_and_taken_back(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 2, 1), 512);
	struct sim_port *far = &traffic->network->nodes[0].ports[1];
	const struct sim_port *near = &traffic->network->nodes[1].ports[1];

	network_run_for(traffic->network, 20 * MSEC);
	far->loss = 1;
	uint64_t sent = near->frames_sent;

	/* It would have taken 800 frames in this time. */
	network_run_for(traffic->network, 10 * MSEC);
	assert_in_range(near->frames_sent - sent, 1, 100);
	assert_at_least(settle_and_measure(traffic, 40 * MSEC).utilisation, 0.45);
	assert_int_equal(traffic_counter(traffic, "paths-avoided"), 1);

	far->loss = 0;
	assert_at_least(settle_and_measure(traffic, 600 * MSEC).utilisation, 0.9);
	assert_int_equal(traffic_counter(traffic, "paths-restored"), 1);
}

static void test_a_lossy_plane_is_avoided(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 2, 1), 512);

	traffic->network->nodes[0].ports[1].loss = 0.2;
	assert_at_most(settle_and_measure(traffic, SEC).replayed, 0.01);
}

static void test_a_lost_carrier_is_replayed_at_once(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 2, 1), 512);

	network_run_for(traffic->network, 20 * MSEC);
	traffic->network->nodes[0].ports[1].no_carrier = true;
	traffic->network->nodes[1].ports[1].no_carrier = true;
	transport_routes_changed(traffic->stations[1].transport, traffic->network->now);
	assert_at_least(traffic_measure(traffic, 1, 2 * MSEC).utilisation, 0.4);
}

static void test_a_stalled_switch_causes_probes_and_no_replay(void **state)
{
	for (unsigned planes = 1; planes <= 2; planes++) {
		struct network_config config = network(2, planes, 1);

		config.buffer_bytes = (size_t)8 * MIB;
		struct traffic *traffic = start_incast(state, config, 512);

		network_run_for(traffic->network, 20 * MSEC);
		uint64_t probes = traffic_counter(traffic, "probes-sent");

		traffic->network->nodes[0].ports[0].down_busy_until =
			traffic->network->now + 11 * MSEC;
		assert_at_least(settle_and_measure(traffic, 40 * MSEC).utilisation, 0.9);
		assert_true(traffic_counter(traffic, "probes-sent") > probes);
		assert_int_equal(traffic_counter(traffic, "frames-replayed"), 0);
		stop(state);
	}
}

static void test_channels_have_priority_and_none_starves(void **state)
{
	struct traffic *traffic = start_incast(state, network(2, 1, 1), 512);
	const uint64_t *received = traffic->stations[0].received_on;

	traffic_start(traffic, 1, 0, VC_NORMAL);
	traffic_start(traffic, 1, 0, VC_URGENT);
	settle_and_measure(traffic, 100 * MSEC);
	assert_true(received[VC_URGENT] > 4 * received[VC_NORMAL]);
	assert_true(received[VC_NORMAL] > 2 * received[VC_BULK]);
	assert_true(received[VC_BULK] > received[VC_URGENT] / 64);
}

static void test_more_busy_peers_than_places_all_get_turns(void **state)
{
	struct network_config config = network(13, 1, 1);
	struct traffic *traffic = *state = traffic_create(&config, 4);

	for (unsigned to = 1; to < config.nodes; to++)
		traffic_start(traffic, 0, to, VC_BULK);
	network_run_for(traffic->network, SEC);
	for (unsigned to = 1; to < config.nodes; to++)
		assert_true(traffic->stations[to].received[0] > MIB);
	assert_int_equal(traffic_counter(traffic, "peers-failed"), 0);
}

/* A receiver has nothing of its own to send, but evicting it in mid-stream wastes a window. */
static void test_more_busy_senders_than_places_take_turns_and_waste_little(void **state)
{
	struct traffic_result result =
		settle_and_measure(start_incast(state, network(9, 1, 1), 4), 2 * SEC);

	assert_at_least(result.utilisation, 0.85);
	assert_at_most(result.replayed, 0.05);
	assert_at_least(result.least_share, 0.1);
}

static void send_offer_from(struct traffic *traffic, uint32_t node, uint32_t nonce)
{
	struct offer offer = { .token = nonce, .nonce = nonce, .max_packet = 1472 };
	uint8_t bytes[PACKET_MIN_LIMIT];
	uint8_t *body =
		packet_write_header(bytes, &(struct packet){ .opcode = OP_OPEN, .vc = VC_BULK });

	transport_input(traffic->stations[0].transport,
			&(struct wire_address){ .peer = node, .extended = true }, bytes,
			packet_seal(bytes, offer_write(body, &offer), packet_crc_seed(node, 1)),
			traffic->network->now);
}

static void count_connection(void *context, const struct connection_report *report UNUSED)
{
	++*(unsigned *)context;
}

static void test_a_flood_of_offers_displaces_nothing(void **state)
{
	struct network_config config = network(2, 1, 10);

	config.silent_nodes = 5000;
	struct traffic *traffic = *state = traffic_create(&config, 2);
	unsigned connections = 0;

	traffic_start(traffic, 1, 0, VC_BULK);
	network_run_for(traffic->network, MSEC);
	/* Some claim to come from the sender itself, as if it had restarted. */
	for (uint32_t i = 0; i < 20000; i++) {
		send_offer_from(traffic, 2 + i % config.silent_nodes, i);
		network_run_for(traffic->network, USEC);
	}
	transport_connections(traffic->stations[0].transport, count_connection, &connections);
	assert_in_range(connections, 2, 1100);
	assert_at_least((double)traffic->stations[0].received[1] * 8 / (21.0 * MSEC), 9);
	assert_int_equal(traffic_counter(traffic, "connections-evicted"), 0);
	assert_int_equal(traffic_counter(traffic, "peers-restarted"), 0);
}

/* The ids and the bytes spell "123456789", whose CRC-32C is the standard's check value. */
static void test_the_checksum_is_crc32c_over_ids_and_packet(void **state UNUSED)
{
	uint8_t bytes[PACKET_OVERHEAD] = "789";

	assert_int_equal(packet_seal(bytes, bytes + 3, packet_crc_seed(0x313233, 0x343536)), 7);
	assert_int_equal(get32(bytes + 3), 0xe3069283);
}

static void test_a_stall_after_heavy_loss_does_not_pause_the_sender_for_long(void **state UNUSED)
{
	const uint64_t rtt = 100 * USEC, stall = 200 * MSEC;
	uint64_t now = SEC;
	struct congestion cc;

	congestion_init(&cc, now);
	for (int round = 0; round <= 20; round++) {
		uint64_t sent_at = now, delay = round < 20 ? rtt : stall;

		now += delay;
		congestion_count(&cc, 0, 1);
		congestion_sample(&cc, sent_at, delay, now);
	}
	congestion_sent(&cc, now);
	assert_in_range(congestion_next_send(&cc, 0, now) - now, stall, SEC);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, stop)
	const struct CMUnitTest tests[] = {
		TEST(test_random_loss_costs_only_its_replays),
		TEST(test_eight_senders_share_a_link_with_a_deep_or_shallow_buffer),
		TEST(test_a_late_sender_gets_its_share),
		TEST(test_a_thousand_senders_keep_the_link_full_and_none_starves),
		TEST(test_a_long_link_is_filled),
		TEST(test_a_stall_after_heavy_loss_does_not_pause_the_sender_for_long),
		TEST(test_one_connection_fills_all_planes_with_no_replay),
		TEST(test_a_slow_plane_does_not_hold_back_a_fast_one),
		TEST(test_a_silent_plane_is_left_at_once_and_taken_back),
		TEST(test_a_lossy_plane_is_avoided),
		TEST(test_a_lost_carrier_is_replayed_at_once),
		TEST(test_a_stalled_switch_causes_probes_and_no_replay),
		TEST(test_channels_have_priority_and_none_starves),
		TEST(test_more_busy_peers_than_places_all_get_turns),
		TEST(test_more_busy_senders_than_places_take_turns_and_waste_little),
		TEST(test_a_flood_of_offers_displaces_nothing),
		TEST(test_the_checksum_is_crc32c_over_ids_and_packet),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
