/* Protected links between two nodes' real ports: agreeing, ending, restarts and the ladder. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/cable_rig.h"
#include "ttpd/link/retry/retry_receiver.h"
#include "ttpd/link/retry/retry_sender.h"
#include "ttpd/port/protection.h"

#define KEYED	       1
#define FRAMES_IN_TURN 6
#define PERCENT	       (PPM / 100)

static struct rig *rig;

/* By the end that sends. */
static struct tally {
	uint32_t sent[VC_COUNT], next[VC_COUNT];
	unsigned arrived, skipped, late;
} tallies[2];
static bool sending;

static struct port *port_of(unsigned end)
{
	return &rig->end[end].ports.port[0];
}

static void offer(unsigned end)
{
	const struct envelope envelope = { .kind = ENVELOPE_RAW, .extended = true };
	struct port *port = port_of(end);

	for (unsigned i = 0; sending && i < FRAMES_IN_TURN && port->condition == LINK_UP &&
			     port_has_room(port, rig->now);
	     i++) {
		struct nic_frame frame = { .data = nic_take(port->nic) };
		uint8_t *packet = frame.data + FRAME_PACKET;
		uint64_t chance = random_next(&rig->random);
		unsigned vc = chance % VC_COUNT;

		put32(put8(put8(packet, OP_DATA), (uint8_t)vc), tallies[end].sent[vc]++);
		frame.length = envelope_write(&envelope, frame.data,
					      PACKET_HEADER + (uint32_t)(chance >> 32) % 500);
		port_send(port, frame, rig->now);
	}
}

static void receive(unsigned end, struct nic_frame frame)
{
	struct tally *tally = &tallies[!end];
	const uint8_t *packet = frame.data + FRAME_PACKET;
	uint32_t number = get32(packet + PACKET_TAG), *next = &tally->next[packet[PACKET_VC]];

	tally->arrived++;
	tally->late += number < *next;
	tally->skipped += number - MIN(number, *next);
	*next = MAX(*next, number + 1);
}

static int stop(void **state UNUSED)
{
	rig_destroy(rig);
	rig = NULL;
	return 0;
}

static void protect(unsigned end, bool on)
{
	rig->end[end].tables.port[0].protect = on;
	ports_configure(&rig->end[end].ports, &rig->end[end].tables, rig->now);
}

static bool is_protected(unsigned end)
{
	return port_of(end)->health.pact.state == PACT_RUNNING;
}

static void start(uint64_t seed, bool protected)
{
	stop(NULL);
	rig = rig_create(1, 0, seed);
	rig->offer = offer;
	rig->receive = receive;
	sending = false;
	memset(tallies, 0, sizeof(tallies));
	for (unsigned end = 0; end < 2; end++) {
		rig->end[end].tables.health.auto_protect = true;
		rig->end[end].tables.health.clean_s = 1;
		rig->end[end].tables.health.loss_ppm = rig->end[end].tables.health.corrupt_ppm =
			1000;
		protect(end, protected);
	}
	rig_run(rig, 200 * MSEC);
	assert_int_equal(is_protected(0) + is_protected(1), 2 * protected);
	sending = true;
}

static void run_until_protected(unsigned end, bool on, uint64_t limit)
{
	for (uint64_t until = rig->now + limit; is_protected(end) != on; rig_run(rig, MSEC))
		assert_true(rig->now < until);
}

/* From now on, with what is under way. */
static void assert_nothing_is_lost_for(uint64_t duration)
{
	tallies[0].skipped = tallies[0].late = tallies[1].skipped = tallies[1].late = 0;
	rig_run(rig, duration);
	sending = false;
	rig_run(rig, 200 * MSEC);
	sending = true;
	for (const struct tally *tally = tallies; tally < tallies + 2; tally++) {
		assert_int_equal(tally->skipped + tally->late, 0);
		assert_memory_equal(tally->sent, tally->next, sizeof(tally->sent));
	}
}

/* The link's round trip is a turn, and it is paced so that queues form. */
static void test_switching_on_and_off_loses_and_reorders_nothing(void **state UNUSED)
{
	for (uint64_t seed = 1; seed <= 6; seed++) {
		start(seed, false);
		rig->end[0].tables.port[0].rate_mbps = seed > 2 ? 12 : 0;
		for (unsigned change = 0; change < 60; change++) {
			uint64_t chance = random_next(&rig->random);

			protect(chance % 2, chance & 2);
			rig_run(rig, (chance >> 8) % (chance & 4 ? 4 : 40) * MSEC);
		}
		for (unsigned end = 0; end < 2; end++) {
			assert_int_equal(tallies[end].skipped + tallies[end].late, 0);
			assert_true(port_of(end)->counters[PORT_FLITS_SENT] > 100);
			assert_int_equal(port_of(end)->counters[PORT_PROTECTION_FAILURES], 0);
			protect(end, false);
		}
		assert_nothing_is_lost_for(200 * MSEC);
		assert_int_equal(rig->end[0].ports.protecting | rig->end[1].ports.protecting, 0);
	}
}

static void test_health_sees_the_loss_and_the_damage_that_traffic_does_not(void **state UNUSED)
{
	start(KEYED, true);
	rig->wire[0][0].loss_ppm = 5 * PERCENT;
	rig->wire[1][0].corrupt_ppm = 5 * PERCENT;
	assert_nothing_is_lost_for(3 * SEC);
	assert_int_equal(port_of(0)->health.verdict.evidence.fault, FAULT_LOSS);
	assert_in_range(port_of(0)->health.figures.tx.loss_ppm, 4 * PERCENT, 6 * PERCENT);
	assert_int_equal(port_of(1)->health.verdict.evidence.fault, FAULT_CORRUPTION);
	assert_int_equal(port_of(1)->health.figures.tx.loss_ppm, 0);
	assert_true(port_of(0)->counters[PORT_DROP_FLIT] > 50);

	/* It is neither slowed, nor is its protection a step. */
	struct step step;

	assert_true(steps_take(&rig->end[0].ports.steps, &step) && step.kind == STEP_KEPT);
	assert_false(steps_take(&rig->end[0].ports.steps, &step));
}

static void assert_step(enum step_kind kind)
{
	struct step step;

	do
		assert_true(steps_take(&rig->end[0].ports.steps, &step));
	while (step.kind >= STEP_SLOWED && step.kind <= STEP_SLOW_UNDONE);
	assert_int_equal(step.kind, kind);
}

static void test_the_ladder_protects_a_last_link_until_it_is_cured(void **state UNUSED)
{
	start(KEYED, false);
	rig->wire[0][0].loss_ppm = 2 * PERCENT;
	run_until_protected(0, true, 3 * SEC);
	assert_true(tallies[0].skipped > 0);
	rig_run(rig, 10 * MSEC);
	assert_nothing_is_lost_for(SEC);
	assert_false(is_protected(1));
	rig->wire[0][0].loss_ppm = 0;
	assert_nothing_is_lost_for(4 * SEC);
	assert_false(is_protected(0));
	assert_step(STEP_KEPT);
	assert_step(STEP_PROTECTED);
	assert_step(STEP_RETURNED);
	assert_step(STEP_UNPROTECTED);
}

static void test_either_end_may_restart(void **state UNUSED)
{
	for (uint64_t seed = 1; seed <= 4; seed++) {
		start(seed, true);
		rig_run(rig, (100 + 17 * seed) * MSEC);
		rig_restart(rig, seed > 2);
		rig_run(rig, 300 * MSEC);
		assert_true(is_protected(0) && is_protected(1));
		/* What the other end had sent meanwhile is sent again. */
		assert_int_equal(tallies[seed <= 2].skipped, 0);
		rig->wire[0][0].loss_ppm = rig->wire[1][0].loss_ppm = 5 * PERCENT;
		assert_nothing_is_lost_for(200 * MSEC);
		assert_int_equal(port_of(seed <= 2)->counters[PORT_PROTECTION_FAILURES], 0);
	}
}

static void test_a_cut_returns_frames_to_the_queues(void **state UNUSED)
{
	start(KEYED, true);
	rig_run(rig, 50 * MSEC);
	rig->wire[0][0].loss_ppm = PPM;
	rig_run(rig, 20 * MSEC);
	rig_set_carrier(rig, 0, false);
	ports_review(&rig->end[0].ports, rig->now);

	const struct tally *tally = &tallies[0];
	unsigned missing = tally->sent[0] + tally->sent[1] + tally->sent[2] - tally->arrived;

	assert_true(missing > 100);
	assert_in_range(port_of(0)->queues.total, missing, missing + 2 * FRAMES_IN_TURN);
	assert_int_equal(port_of(0)->counters[PORT_SALVAGED], port_of(0)->queues.total);
}

static void test_a_drain_waits_for_the_last_flit(void **state UNUSED)
{
	start(KEYED, true);
	rig->wire[0][0].longest = 600;
	rig_run(rig, 5 * MSEC);
	sending = false;
	rig_order(rig, 0, 0, (struct orders){ .drain = true });
	rig_run(rig, 200 * MSEC);
	assert_false(port_of(0)->health.flushed);
	rig->wire[0][0].longest = 0;
	assert_nothing_is_lost_for(0);
	assert_true(health_is_drained(&port_of(0)->health));
}

static void inject(struct flit_frame *forged, const uint8_t *flit)
{
	const struct envelope envelope = { .kind = ENVELOPE_HELLO, .to_mac = MAC_NEAREST_BRIDGE };
	uint8_t bytes[1500];
	uint32_t length = flit_frame_header_size(forged);

	flit_frame_encode(forged, bytes + ETHERNET_HEADER);
	if (flit)
		memcpy(bytes + ETHERNET_HEADER + length, flit, LINK_FLIT_SIZE);
	length = envelope_write(&envelope, bytes, length + (flit ? LINK_FLIT_SIZE : 0));
	rig_inject(rig, flit != NULL, 0, (struct nic_frame){ bytes, length });
}

/* These three are against the direction from end 0, by somebody who reads the cable. */
static void forge_acknowledgement(void)
{
	const struct retry_sender *sender = port_of(0)->retry_sender;

	rig->wire[0][0].loss_ppm = PPM;
	rig_run(rig, 3 * MSEC);
	rig->wire[0][0].loss_ppm = 0;
	inject(&(struct flit_frame){ .status = { sender->ticket, sender->serial, sender->next,
						 .credits = { sender->streams[0].spent,
							      sender->streams[1].spent,
							      sender->streams[2].spent } } },
	       NULL);
}

static void forge_flits(unsigned count, uint8_t header)
{
	const struct retry_receiver *receiver = port_of(1)->retry_receiver;
	uint8_t flit[LINK_FLIT_SIZE] = { 0 };

	while (count--) {
		link_flit_seal(flit, receiver->next, (uint8_t[SEGMENTS]){ header },
			       receiver->ticket);
		inject(&(struct flit_frame){ .ticket = receiver->ticket }, flit);
	}
}

static void forge_nonsense(void)
{
	forge_flits(1, segment_header(VC_NORMAL, 128));
}

static void forge_progress(void)
{
	forge_flits(1500, 0);
}

static void test_a_forged_frame_costs_a_spell_of_plain_frames_and_no_more(void **state UNUSED)
{
	void (*const forgeries[])(void) = { forge_acknowledgement, forge_nonsense, forge_progress };

	for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++) {
		start(KEYED, true);
		rig_run(rig, 50 * MSEC);
		forgeries[i]();
		run_until_protected(0, false, 1300 * MSEC);
		assert_int_equal(port_of(0)->counters[PORT_PROTECTION_FAILURES], 1);
		rig_run(rig, 100 * MSEC);
		assert_nothing_is_lost_for(100 * MSEC);
		run_until_protected(0, true, SEC);
		assert_nothing_is_lost_for(100 * MSEC);
		assert_true(is_protected(1));
		assert_int_equal(port_of(0)->counters[PORT_LINK_FAILURES], 0);
	}
}

static void test_a_forged_hello_ends_no_protection(void **state UNUSED)
{
	const struct envelope envelope = { .kind = ENVELOPE_HELLO, .to_mac = MAC_NEAREST_BRIDGE };
	uint8_t bytes[ETHERNET_HEADER + HELLO_SIZE_MAX];

	for (uint64_t seed = KEYED; seed <= KEYED + 1; seed++) {
		start(seed, true);

		struct hello hello = port_of(0)->link.neighbour;

		hello.terms = (struct terms){ .present = true };
		rig_inject(rig, 0, 0,
			   (struct nic_frame){
				   bytes,
				   envelope_write(&envelope, bytes,
						  hello_encode(&hello, bytes + ETHERNET_HEADER)) });
		rig_run(rig, 10 * MSEC);
		assert_int_equal(is_protected(0), seed == KEYED);
	}
}

static void test_a_flood_of_offers_makes_few_receivers(void **state UNUSED)
{
	const struct envelope envelope = { .kind = ENVELOPE_HELLO, .to_mac = MAC_NEAREST_BRIDGE };
	uint8_t bytes[ETHERNET_HEADER + HELLO_SIZE_MAX];
	unsigned answered = 0;

	start(KEYED + 1, true);

	struct hello hello = port_of(0)->link.neighbour;

	for (hello.terms.offer = 1; hello.terms.offer <= 200; hello.terms.offer++) {
		uint32_t length = hello_encode(&hello, bytes + ETHERNET_HEADER);

		rig_inject(rig, 0, 0,
			   (struct nic_frame){ bytes, envelope_write(&envelope, bytes, length) });
		ports_review(&rig->end[0].ports, rig->now);
		answered += port_of(0)->health.pact.own.echo == hello.terms.offer;
	}
	assert_in_range(answered, 8, 16);
	rig_run(rig, 3 * SEC);
	assert_true(is_protected(0) && is_protected(1));
	assert_nothing_is_lost_for(100 * MSEC);
}

static void test_a_neighbour_without_terms_is_sent_plain_frames(void **state UNUSED)
{
	struct pact pact = { 0 };

	pact_hear(&pact, &(struct terms){ 0 });
	assert_int_equal(pact_follow(&pact, (struct pact_facts){ 1, true, true, true }, SEC),
			 PACT_STAY);
	assert_true(pact.state == PACT_OFF && !pact.own.offer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_switching_on_and_off_loses_and_reorders_nothing),
		cmocka_unit_test(test_health_sees_the_loss_and_the_damage_that_traffic_does_not),
		cmocka_unit_test(test_the_ladder_protects_a_last_link_until_it_is_cured),
		cmocka_unit_test(test_either_end_may_restart),
		cmocka_unit_test(test_a_cut_returns_frames_to_the_queues),
		cmocka_unit_test(test_a_drain_waits_for_the_last_flit),
		cmocka_unit_test(test_a_forged_frame_costs_a_spell_of_plain_frames_and_no_more),
		cmocka_unit_test(test_a_forged_hello_ends_no_protection),
		cmocka_unit_test(test_a_flood_of_offers_makes_few_receivers),
		cmocka_unit_test(test_a_neighbour_without_terms_is_sent_plain_frames),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
