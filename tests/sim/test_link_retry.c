/* Link retry on a simulated 1 Gb/s cable. Time is virtual, and chance is seeded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <isa-l/crc.h>
#include <stdlib.h>

#include "tests/sim/retry_rig.h"

#define STEP	     (2 * USEC)
#define BYTE_TIME    8
#define WIRE_EXTRA   38
#define CABLE_FRAMES 256
#define FULL_FRAME   1514
#define SEEDS	     40

struct lane {
	unsigned first, count;
	struct passage {
		uint64_t at;
		uint32_t length;
		uint8_t bytes[MTU_JUMBO];
	} frames[CABLE_FRAMES];
};

static struct world {
	struct retry_rig *rig;
	uint64_t random, delay, wire_free_at;
	unsigned loss, damage, repeats, swaps; /* of a thousand frames, each way */
	unsigned lose_next[2];
	unsigned channels;	/* a bit for each that always has frames */
	uint32_t length;	/* of those; 0 for any */
	unsigned taken_in_step; /* by the receiver */
} world;

/* Towards the receiver, and back. */
static struct lane lanes[2];

static uint32_t below(uint32_t limit)
{
	return (uint32_t)(random_next(&world.random) % limit);
}

static int stop(void **state UNUSED)
{
	free(world.rig);
	world.rig = NULL;
	return 0;
}

static struct retry_rig *start(uint32_t mtu, uint64_t seed)
{
	stop(NULL);
	world = (struct world){ retry_rig_create(mtu), seed, 10 * USEC, .taken_in_step = 64 };
	lanes[0].count = lanes[1].count = 0;
	return world.rig;
}

static void feed(void *context UNUSED)
{
	for_each_bit(vc, world.channels) {
		uint32_t longest = below(8) ? 200 : RECORD_FRAME_MAX - RECORD_FRAME_MIN + 1;

		while (retry_rig_put(world.rig, (unsigned)vc,
				     world.length ? world.length
						  : RECORD_FRAME_MIN + below(longest)))
			;
	}
}

static struct passage *passage(struct lane *lane, unsigned place)
{
	return &lane->frames[(lane->first + place) % CABLE_FRAMES];
}

static void enter(unsigned way, const uint8_t *bytes, uint32_t length)
{
	struct lane *lane = &lanes[way];

	if (world.lose_next[way]) {
		world.lose_next[way]--;
		return;
	}
	for (unsigned copies = 1 + (below(1000) < world.repeats); copies; copies--) {
		if (below(1000) < world.loss || lane->count == CABLE_FRAMES)
			continue;

		struct passage *entered = passage(lane, lane->count++);

		entered->at = world.rig->now + world.delay;
		if (lane->count > 1 && below(1000) < world.swaps) {
			struct passage *before = passage(lane, lane->count - 2);

			entered->length = before->length;
			memcpy(entered->bytes, before->bytes, before->length);
			entered = before;
		}
		entered->length = length;
		memcpy(entered->bytes, bytes, length);
		if (below(1000) < world.damage)
			entered->bytes[below(length)] ^= (uint8_t)(1 + below(255));
	}
}

static void step(void)
{
	static uint8_t bytes[MTU_JUMBO];
	struct retry_rig *rig = world.rig;
	uint32_t length;

	if (rig->now >= world.wire_free_at && (length = retry_rig_send(rig, bytes, feed, NULL))) {
		world.wire_free_at = MAX(world.wire_free_at, rig->now - STEP) +
				     (uint64_t)(length + WIRE_EXTRA) * BYTE_TIME;
		enter(0, bytes, length);
	}
	for (struct lane *lane = lanes; lane < lanes + 2; lane++)
		for (; lane->count && passage(lane, 0)->at <= rig->now;
		     lane->first++, lane->count--)
			retry_rig_hear(rig, passage(lane, 0)->bytes, passage(lane, 0)->length);
	retry_rig_take(rig, world.taken_in_step);
	if ((length = retry_rig_answer(rig, bytes)))
		enter(1, bytes, length);
	rig->now += STEP;
}

static void run(uint64_t duration)
{
	for (uint64_t until = world.rig->now + duration; world.rig->now < until;)
		step();
}

/* Stops the load. Returns whether all then arrives, once and in order. */
static bool settles(void)
{
	struct retry_rig *rig = world.rig;

	world.channels = 0;
	for (uint64_t until = rig->now + SEC;
	     !retry_sender_is_idle(&rig->sender) && rig->now < until;)
		step();
	return retry_sender_is_idle(&rig->sender) && !rig->wrong &&
	       !memcmp(rig->put, rig->taken, sizeof(rig->put)) &&
	       retry_sender_deadline(&rig->sender) == NEVER;
}

static void test_a_flit_has_the_published_layout(void **state UNUSED)
{
	static const uint8_t head[] = { 0xff, 0xff, 0x00, 0xa0, 0xa0,
					0xa0, 0x9f, 0x9e, /* a flit */
					0x05, 0xea, 0xfa, 0x15, VC_BULK /* a record */ };
	struct retry_rig *rig = start(1500, 1);
	uint8_t flit[640];

	retry_rig_put(rig, VC_BULK, FULL_FRAME);
	assert_int_equal(retry_sender_write(&rig->sender, flit, 0), FLIT_NEW);
	assert_memory_equal(flit, head, sizeof(head));
	assert_memory_equal(flit + 8, rig->sender.streams[VC_BULK].bytes, 628);
	assert_int_equal(get32(flit + 636), ~crc32_iscsi(flit, 636, ~RETRY_RIG_TICKET));
	assert_false(link_flit_is_intact(flit, RETRY_RIG_TICKET + 2));
	for (unsigned bit = 0; bit < 8 * sizeof(flit); bit++) {
		assert_true(link_flit_is_intact(flit, RETRY_RIG_TICKET));
		flit[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_false(link_flit_is_intact(flit, RETRY_RIG_TICKET));
		flit[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}
}

static void test_small_frames_share_a_flit_and_none_waits_for_company(void **state UNUSED)
{
	struct retry_rig *rig = start(1500, 1);

	retry_rig_put(rig, VC_NORMAL, 64);
	run(world.delay + 2 * STEP);
	assert_int_equal(rig->taken[VC_NORMAL], 1);
	for (unsigned i = 0; i < 6; i++)
		retry_rig_put(rig, i < 4 ? VC_NORMAL : VC_URGENT, 64);
	assert_true(settles());
	assert_int_equal(rig->flits, 2);
}

static void test_frames_arrive_once_and_in_order_whatever_the_cable_does(void **state UNUSED)
{
	static const uint32_t mtus[] = { 1100, 1500, 3400, MTU_JUMBO };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct retry_rig *rig = start(mtus[seed % ARRAY_SIZE(mtus)], seed);

		world.delay = (1 + below(300)) * USEC;
		world.loss = 20 + below(300);
		world.damage = below(200);
		world.repeats = below(2) * below(100);
		world.swaps = below(2) * below(100);
		for (unsigned spell = 0; spell < 20; spell++) {
			world.channels = below(1 << VC_COUNT);
			world.taken_in_step = below(4);
			run(below(2000) * USEC);
		}
		world.taken_in_step = 1;
		if (!settles() || !rig->replays)
			fail_msg("seed %u", (unsigned)seed);
	}
}

/* The share of the cable's rate that full frames get. */
static double goodput(uint32_t mtu, unsigned loss)
{
	struct retry_rig *rig = start(mtu, 1);

	world.loss = loss;
	world.delay = 100 * USEC;
	world.channels = 1 << VC_NORMAL;
	world.length = mtu + 14;
	run(100 * MSEC);
	return (double)rig->bytes_taken * BYTE_TIME / (double)(100 * MSEC);
}

static void test_only_what_was_lost_is_replayed(void **state UNUSED)
{
	assert_true(goodput(1500, 0) > 0.91);
	assert_int_equal(world.rig->replays + world.rig->polls, 0);
	assert_true(goodput(1500, 10) > 0.90);
	assert_in_range(world.rig->replays * 1000 / world.rig->flits, 5, 15);
	assert_true(goodput(9000, 10) > 0.95);
}

static void test_a_damaged_flit_is_replayed_without_its_neighbours(void **state UNUSED)
{
	struct retry_rig *rig = start(9000, 1);

	world.damage = 1000;
	retry_rig_put(rig, VC_NORMAL, 8000);
	step();
	world.damage = 0;
	assert_true(settles());
	assert_int_equal(rig->damaged, 1);
	assert_int_equal(rig->replays, 1);
}

/* The transport waits 100 us and a round trip before it even asks. */
static void test_a_lost_last_frame_is_repaired_before_the_transport_probes(void **state UNUSED)
{
	struct retry_rig *rig = start(1500, 1);

	world.lose_next[0] = 1;
	retry_rig_put(rig, VC_NORMAL, 64);
	run(35 * USEC + 3 * world.delay);
	assert_int_equal(rig->taken[VC_NORMAL], 1);
}

static void test_credits_stop_a_sender_and_survive_lost_updates(void **state UNUSED)
{
	struct retry_rig *rig = start(1500, 1);

	world.taken_in_step = 0;
	world.channels = 1 << VC_BULK;
	run(20 * MSEC);
	assert_int_equal(rig->flits, RETRY_CREDITS);

	/* Another channel has credit of its own. */
	retry_rig_put(rig, VC_URGENT, 64);
	run(MSEC);
	assert_int_equal(rig->flits, RETRY_CREDITS + 1);

	world.lose_next[1] = 5;
	world.taken_in_step = UINT32_MAX;
	run(10 * MSEC);
	assert_int_equal(rig->flits, RETRY_CREDITS + 1);
	run(20 * MSEC);
	assert_true(rig->flits > 2 * RETRY_CREDITS);
	assert_true(settles());
	assert_int_equal(rig->replays, 0);
}

static void test_channels_share_the_cable_by_their_weights(void **state UNUSED)
{
	struct retry_rig *rig = start(1500, 1);

	world.channels = (1 << VC_COUNT) - 1;
	world.length = 200;
	run(20 * MSEC);
	assert_in_range(rig->taken[VC_URGENT] / rig->taken[VC_BULK], 30, 34);
	assert_in_range(10 * rig->taken[VC_NORMAL] / rig->taken[VC_BULK], 36, 44);
}

static void test_what_a_cut_cable_has_not_delivered_can_be_salvaged(void **state UNUSED)
{
	static uint8_t frame[RECORD_FRAME_MAX];
	struct retry_rig *rig = start(1500, 1);
	uint32_t salvaged = 0;

	world.channels = 1 << VC_NORMAL;
	world.length = FULL_FRAME;
	run(5 * MSEC);
	world.loss = 1000;
	run(10 * MSEC);
	while (retry_sender_salvage(&rig->sender, VC_NORMAL, frame) == FULL_FRAME)
		salvaged++;

	uint32_t missing = rig->put[VC_NORMAL] - rig->taken[VC_NORMAL];

	assert_true(missing > 200);
	assert_in_range(salvaged, missing, missing + 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_flit_has_the_published_layout),
		cmocka_unit_test(test_small_frames_share_a_flit_and_none_waits_for_company),
		cmocka_unit_test(test_frames_arrive_once_and_in_order_whatever_the_cable_does),
		cmocka_unit_test(test_only_what_was_lost_is_replayed),
		cmocka_unit_test(test_a_damaged_flit_is_replayed_without_its_neighbours),
		cmocka_unit_test(test_a_lost_last_frame_is_repaired_before_the_transport_probes),
		cmocka_unit_test(test_credits_stop_a_sender_and_survive_lost_updates),
		cmocka_unit_test(test_channels_share_the_cable_by_their_weights),
		cmocka_unit_test(test_what_a_cut_cable_has_not_delivered_can_be_salvaged),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
