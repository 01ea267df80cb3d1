/* Link tests and trainings on the simulated cables of two nodes' real ports. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/cable_rig.h"
#include "ttpd/link/test_frame.h"

#define KEYED	    1
#define PLAIN	    2
#define MTU	    1500
#define WORDS	    57
#define TEST_ID	    77
#define BODY(frame) ((frame).data + ETHERNET_HEADER)

static struct rig *rig;
static uint8_t recorded[ETHERNET_HEADER + MTU];

static int stop(void **state UNUSED)
{
	rig_destroy(rig);
	rig = NULL;
	return 0;
}

static struct port *port(unsigned end)
{
	return &rig->end[end].ports.port[0];
}

static struct tester *tester(unsigned end)
{
	return &port(end)->tester;
}

/* The link that is tested has a twin, and is the bundle's spare if `spare` is set. */
static void start(uint64_t seed, bool spare)
{
	stop(NULL);
	rig = rig_create(2, spare, seed);
	rig_run(rig, 1 * SEC);
}

static void begin_test(uint32_t frames, uint32_t rate)
{
	for (unsigned end = 0; end < 2; end++) {
		tester_open(tester(end), &(struct test_plan){ TEST_ID, .second = end }, rig->now);
		tester_send(tester(end), &(struct test_load){ MTU, rate, frames, NEVER }, rig->now);
		rig->end[end].ports.next_pulse = 0;
	}
}

static bool is_test_frame(struct nic_frame frame)
{
	return frame_is_link_test(ETHERTYPE_HELLO, BODY(frame));
}

static void test_every_frame_of_a_good_cable_arrives_and_health_is_unmoved(void **state UNUSED)
{
	for (uint64_t seed = KEYED; seed <= PLAIN; seed++) {
		start(seed, false);
		rig->load = 4000;
		begin_test(3000, 4000);
		rig_run(rig, 1 * SEC);
		for (unsigned end = 0; end < 2; end++) {
			assert_false(tester(end)->sending);
			assert_int_equal(tester(end)->sent, 3000);
			assert_int_equal(tester(end)->arrivals.intact, 3000);
			assert_false(verdict_inquires(&port(end)->health.verdict));
			assert_int_equal(rig->end[end].ports.outlook.usable.active, 0x3);
		}
	}
}

static void test_a_cable_that_is_silent_one_way_is_tested_both_ways(void **state UNUSED)
{
	start(KEYED, false);
	rig->wire[0][0].loss_ppm = PPM;
	rig_run(rig, 1 * SEC);
	assert_false(port(0)->health.up);
	begin_test(500, 4000);
	rig_run(rig, 1 * SEC);
	assert_int_equal(tester(0)->sent, 500);
	assert_int_equal(tester(1)->arrivals.intact, 0);
	assert_int_equal(tester(0)->arrivals.intact, 500);
}

/* In turn: one bit; two of a group; a word that is valid and wrong; a bit outside the words. */
static void damage_words(unsigned end, unsigned number UNUSED, struct nic_frame frame)
{
	uint8_t *word = BODY(frame) + TEST_FRAME_WORDS + (size_t)(WORDS - 1) * STAR_BYTES;

	if (end || !is_test_frame(frame))
		return;
	switch (get32(BODY(frame) + 16) % 10) {
	case 0:
		word[3] ^= 0x10;
		break;
	case 1:
		word[3] ^= 0x21;
		break;
	case 2:
		star_encode(word,
			    &(struct star_message){ { .words = { 1, 2 } }, 0, STAR_LINK_TEST });
		break;
	case 3:
		BODY(frame)[HELLO_OFFSET_LENGTH] ^= 0x40;
		break;
	default:
		break;
	}
}

static void test_the_words_of_damaged_frames_are_counted(void **state UNUSED)
{
	start(KEYED, false);
	rig->tap = damage_words;
	begin_test(100, 4000);
	rig_run(rig, 100 * MSEC);
	assert_int_equal(tester(1)->arrivals.intact, 60);
	assert_int_equal(tester(1)->arrivals.damaged, 40);
	assert_int_equal(tester(1)->arrivals.words.corrected, 10);
	assert_int_equal(tester(1)->arrivals.words.uncorrectable, 20);
	assert_int_equal(tester(0)->arrivals.intact, 100);
}

static void test_a_link_in_use_gives_a_sixteenth_and_a_spare_more(void **state UNUSED)
{
	for (unsigned spare = 0; spare < 2; spare++) {
		start(PLAIN, spare);
		rig->end[0].tables.port[0].rate_mbps = 100;
		begin_test(UINT32_MAX, 10000);
		rig_run(rig, 1 * SEC);
		/* 100 Mb/s are 8,106 such frames a second. */
		assert_in_range(tester(0)->sent, spare ? 7000 : 500, spare ? 7100 : 510);
	}
	/* The spare goes into use. */
	rig_set_carrier(rig, 1, false);
	rig_run(rig, 10 * MSEC);

	uint32_t before = tester(0)->sent;

	rig_run(rig, 1 * SEC);
	assert_in_range(tester(0)->sent - before, 500, 510);
}

static void test_a_test_ends_with_its_lease_or_its_carrier(void **state UNUSED)
{
	start(PLAIN, false);
	begin_test(UINT32_MAX, 100);
	rig_run(rig, TEST_LEASE + 1 * SEC);
	assert_int_equal(tester(0)->plan.id, 0);
	assert_in_range(tester(0)->sent, 499, 501);

	begin_test(UINT32_MAX, 100);
	rig_set_carrier(rig, 0, false);
	rig_set_carrier(rig, 0, true);
	rig_run(rig, 100 * MSEC);
	assert_true(tester(0)->interrupted && !tester(0)->sending);
}

static void record(unsigned end, unsigned number UNUSED, struct nic_frame frame)
{
	if (!end && is_test_frame(frame))
		memcpy(recorded, frame.data, sizeof(recorded));
}

static void test_repeated_looped_old_and_unstamped_frames_do_not_count(void **state UNUSED)
{
	const struct nic_frame frame = { recorded, sizeof(recorded) };

	start(KEYED, false);
	rig->tap = record;
	begin_test(10, 4000);
	rig_run(rig, 100 * MSEC);
	rig_inject(rig, 1, 0, frame);
	assert_int_equal(tester(1)->arrivals.intact, 10);

	tester_open(tester(0), &(struct test_plan){ .id = TEST_ID }, rig->now);
	rig_inject(rig, 0, 0, frame);
	assert_int_equal(tester(0)->arrivals.intact, 0);

	tester_open(tester(1), &(struct test_plan){ TEST_ID + 1, .second = true }, rig->now);
	rig_inject(rig, 1, 0, frame);
	test_frame_encode(&(struct test_frame){ TEST_ID + 1, .sequence = 1, .length = MTU },
			  BODY(frame));
	rig_inject(rig, 1, 0, frame);
	assert_int_equal(tester(1)->arrivals.intact, 0);
}

static void test_a_clean_training_has_eight_frames_on_record(void **state UNUSED)
{
	start(KEYED, false);
	for (unsigned end = 0; end < 2; end++) {
		const struct training *training = &port(end)->health.training;

		assert_true(health_training_is_over(&port(end)->health));
		assert_int_equal(training_expected(training), 8);
		assert_int_equal(training->arrivals.intact, 8);
		assert_int_equal(training->length, MTU);
	}
}

/* The first probe is lost, and a bit of the third flips. */
static void spoil_training(unsigned end, unsigned number, struct nic_frame frame)
{
	struct link_probe probe;

	if (end || number || !frame_is_link_probe(ETHERTYPE_HELLO, BODY(frame)) ||
	    !link_probe_decode(&probe, BODY(frame), frame.length - ETHERNET_HEADER) ||
	    !probe.training)
		return;
	BODY(frame)[HELLO_OFFSET_TYPE] ^= probe.sequence == 1 ? 0x80 : 0;
	BODY(frame)[LINK_PROBE_WORDS] ^= probe.sequence == 3;
}

static void test_a_training_records_what_was_lost_and_damaged_in_it(void **state UNUSED)
{
	start(KEYED, false);
	rig->tap = spoil_training;
	rig_set_carrier(rig, 0, false);
	rig_run(rig, 200 * MSEC);
	rig_set_carrier(rig, 0, true);
	rig_run(rig, 1 * SEC);

	const struct training *training = &port(1)->health.training;

	assert_true(port(0)->health.trained);
	assert_int_equal(training_expected(training), 11);
	assert_int_equal(training->arrivals.intact, 9);
	assert_int_equal(training->arrivals.damaged, 1);
	assert_int_equal(training->arrivals.words.corrected, 1);
	assert_int_equal(training_expected(&port(0)->health.training), 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_frame_of_a_good_cable_arrives_and_health_is_unmoved),
		cmocka_unit_test(test_a_cable_that_is_silent_one_way_is_tested_both_ways),
		cmocka_unit_test(test_the_words_of_damaged_frames_are_counted),
		cmocka_unit_test(test_a_link_in_use_gives_a_sixteenth_and_a_spare_more),
		cmocka_unit_test(test_a_test_ends_with_its_lease_or_its_carrier),
		cmocka_unit_test(test_repeated_looped_old_and_unstamped_frames_do_not_count),
		cmocka_unit_test(test_a_clean_training_has_eight_frames_on_record),
		cmocka_unit_test(test_a_training_records_what_was_lost_and_damaged_in_it),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
