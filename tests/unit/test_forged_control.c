/* Forged and recorded hellos and probes, on the simulated cables of two nodes' real ports. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "tests/unit/cable_rig.h"

#define KEYED	   1
#define PLAIN	   2
#define TAPE_MAX   1024
#define FRAME_ROOM 1536

/* End 0 is the victim, and its port 0 the cable that the attacker is on. */
static struct rig *rig;

/* What end 1 has sent. */
static struct {
	unsigned port, count;
	struct recording {
		uint8_t bytes[FRAME_ROOM];
		uint32_t length;
	} frames[TAPE_MAX];
} tape;

static void record(unsigned end, unsigned port, struct nic_frame frame)
{
	if (end != 1 || port != tape.port || tape.count == TAPE_MAX)
		return;
	memcpy(tape.frames[tape.count].bytes, frame.data, frame.length);
	tape.frames[tape.count++].length = frame.length;
}

static int stop(void **state UNUSED)
{
	rig_destroy(rig);
	rig = NULL;
	return 0;
}

static struct port *victim(void)
{
	return &rig->end[0].ports.port[0];
}

static bool carries(void)
{
	return victim()->condition == LINK_UP && rig->end[0].ports.outlook.usable.active & 1 &&
	       rig->end[1].ports.outlook.usable.active & 1;
}

/* The tape has the first second of that port. */
static void start(uint64_t seed, unsigned taped_port)
{
	stop(NULL);
	rig = rig_create(2, 0, seed);
	tape.port = taped_port;
	tape.count = 0;
	rig->tap = record;
	rig_run(rig, 1 * SEC);
	rig->tap = NULL;
	assert_true(carries());
}

static void inject(struct recording *frame)
{
	rig_inject(rig, 0, 0, (struct nic_frame){ frame->bytes, frame->length });
}

static void inject_hello(const struct hello *hello)
{
	struct envelope envelope = { .kind = ENVELOPE_HELLO, .to_mac = MAC_NEAREST_BRIDGE };
	struct recording frame;

	frame.length = envelope_write(&envelope, frame.bytes,
				      hello_encode(hello, frame.bytes + ETHERNET_HEADER));
	inject(&frame);
}

static void inject_probe(uint8_t mark, bool damaged)
{
	struct envelope envelope = { .kind = ENVELOPE_HELLO, .to_mac = MAC_NEAREST_BRIDGE };
	struct link_probe probe = { .mark = mark, .length = 200 };
	struct recording frame;

	link_probe_encode(&probe, frame.bytes + ETHERNET_HEADER);
	frame.length = envelope_write(&envelope, frame.bytes, probe.length);
	frame.bytes[100] ^= damaged;
	inject(&frame);
}

/* Plays the tape over and over, a frame a millisecond. Returns for how many the link carried. */
static unsigned play(unsigned ms)
{
	unsigned carried = 0;

	for (unsigned i = 0; i < ms; i++) {
		inject(&tape.frames[i % tape.count]);
		rig_run(rig, MSEC);
		carried += carries();
	}
	return carried;
}

static void cut(unsigned from, bool is_cut)
{
	rig->wire[from][0].loss_ppm = is_cut ? PPM : 0;
}

/* Returns how many of the forgeries had an effect. */
static unsigned try_forgeries(uint64_t seed)
{
	unsigned effects = 0;

	for (unsigned kind = 0; kind < 7; kind++) {
		start(seed, 0);

		struct hello hello = victim()->link.neighbour;

		hello.stamped = hello.stamped && kind % 2;
		hello.flags |= kind == 0 ? HELLO_DEAF : 0;
		hello.flags &= kind == 1 ? ~HELLO_READY : ~0;
		hello.id += kind == 2;
		hello.instance += 2 * (kind == 3);
		hello.mtu = kind == 4 ? 1280 : hello.mtu;
		hello.bulletin.flags |= kind == 5 ? BULLETIN_DRAINING : 0;
		hello.bulletin.evidence.fault = kind == 6 ? FAULT_LOSS : FAULT_NONE;
		inject_hello(&hello);
		ports_review(&rig->end[0].ports, rig->now);
		effects += !carries() || rig->end[0].ports.outlook.mtu[0] != 1500 ||
			   victim()->health.draining || victim()->health.heard.evidence.fault;
	}
	return effects;
}

static void test_forgeries_that_work_without_a_key_do_nothing(void **state UNUSED)
{
	assert_int_equal(try_forgeries(PLAIN), 7);
	assert_int_equal(try_forgeries(KEYED), 0);
	assert_int_equal(victim()->counters[PORT_CONTROL_UNTAGGED], 1);
}

static void test_every_bit_of_a_hello_is_covered(void **state UNUSED)
{
	start(KEYED, 0);
	tape.count = 0;
	rig->tap = record;
	cut(1, true);
	while (!tape.count || tape.frames[0].bytes[ETHERNET_HEADER + 5] != HELLO_LINK) {
		tape.count = 0;
		rig_run(rig, MSEC);
	}

	const struct nonce before = victim()->freshness.proven;
	size_t covered = tape.frames[0].length - ETHERNET_HEADER - HELLO_CRC_SIZE;

	for (size_t bit = 0; bit < 8 * covered; bit++) {
		struct recording frame = tape.frames[0];
		uint8_t *body = frame.bytes + ETHERNET_HEADER;

		body[bit / 8] ^= (uint8_t)(1 << bit % 8);
		put32(body + covered, hello_checksum(body, covered));
		inject(&frame);
		assert_int_equal(victim()->freshness.proven.count, before.count);
	}
	assert_int_equal(victim()->counters[PORT_DROP_CONTROL_KEY], 32);
	assert_true(victim()->counters[PORT_DROP_CONTROL_TAG] > 8 * (covered - 24));
	inject(&tape.frames[0]);
	assert_int_not_equal(victim()->freshness.proven.count, before.count);
}

static void test_replays_disturb_nothing_whoever_restarts(void **state UNUSED)
{
	start(KEYED, 0);
	assert_int_equal(play(2000), 2000);
	assert_int_equal(victim()->counters[PORT_DROP_CONTROL_REPLAYED], 2000);
	for (unsigned turn = 0; turn < 6; turn++) {
		rig_restart(rig, turn / 2 % 2);
		play(800);
		assert_int_equal(play(4000), 4000);
		assert_int_equal(rig->end[1].ports.port[0].health.verdict.evidence.fault,
				 FAULT_NONE);
	}
}

static void set_hello_ms(uint16_t ms)
{
	for (struct rig_end *end = rig->end; end < rig->end + 2; end++) {
		end->tables.hello_ms = ms;
		for (unsigned port = 0; port < rig->links; port++)
			end->tables.port[port].link.hello_ms = ms;
		ports_configure(&end->ports, &end->tables, rig->now);
	}
}

/* They come just so that each hello of the victim's has an unproven run to echo. */
static void test_replays_do_not_starve_the_neighbour_of_echoes(void **state UNUSED)
{
	start(KEYED, 0);
	set_hello_ms(1000);
	rig_run(rig, 1500 * MSEC);
	rig_restart(rig, 1);
	rig_run(rig, 20 * SEC);
	for (unsigned ms = 0, next = 0; ms < 20000; ms++) {
		if (!victim()->freshness.candidates[0].run)
			next = 0;
		if (!next || victim()->freshness.answers < FRESHNESS_ANSWERS)
			inject(&tape.frames[next++ % tape.count]);
		rig_run(rig, MSEC);
		assert_true(carries());
	}
	assert_true(victim()->counters[PORT_CONTROL_UNPROVEN] > 80);
}

static void test_replays_neither_keep_a_dead_link_alive_nor_revive_it(void **state UNUSED)
{
	start(KEYED, 0);
	cut(1, true);
	play(LINK_GRACE_MS + 600);
	assert_int_equal(victim()->condition, LINK_SILENT);
	play(1000);
	assert_int_equal(victim()->condition, LINK_SILENT);
	rig_set_carrier(rig, 0, false);
	rig_set_carrier(rig, 0, true);
	play(1000);
	assert_int_equal(victim()->condition, LINK_WAITING);
	rig_restart(rig, 0);
	play(1000);
	assert_int_equal(victim()->condition, LINK_WAITING);
	assert_false(victim()->accepts);
	cut(1, false);
	play(800);
	assert_true(carries());
}

static void test_hellos_that_were_held_back_do_not_bring_a_link_up(void **state UNUSED)
{
	start(KEYED, 0);
	tape.count = 0;
	rig->tap = record;
	cut(1, true);
	rig_run(rig, 1 * SEC);
	rig->tap = NULL;
	rig_run(rig, 1 * SEC);
	for (unsigned i = 0; i < tape.count; i++) {
		inject(&tape.frames[i]);
		rig_run(rig, MSEC);
		assert_int_not_equal(victim()->condition, LINK_UP);
	}
	assert_int_equal(victim()->condition, LINK_UNHEARD);
}

static void test_another_cables_hellos_are_named_only_on_a_dead_link(void **state UNUSED)
{
	start(KEYED, 1);
	assert_int_equal(play(1000), 1000);
	assert_true(victim()->counters[PORT_CONTROL_STRANGER] > 0);
	assert_int_equal(victim()->link.claim.life_ms, 0);
	cut(1, true);
	play(LINK_GRACE_MS + 1000);
	assert_int_equal(victim()->condition, LINK_SILENT);
	assert_true(victim()->link.claim.life_ms && victim()->link.claim.tagged);
	assert_string_equal(victim()->link.claim.hello.port, "p1");
}

static void forge_probes(uint64_t duration, bool damaged)
{
	for (uint64_t until = rig->now + duration; rig->now < until; rig_run(rig, MSEC))
		for (uint8_t colour = 0; colour < MARK_COLOURS; colour++)
			inject_probe(MARK_SET | MARK_FULL | colour, damaged);
}

static enum fault fault_towards_victim(void)
{
	return rig->end[1].ports.port[0].health.verdict.evidence.fault;
}

static void test_forged_probes_neither_convict_nor_cure_nor_stop_training(void **state UNUSED)
{
	start(KEYED, 0);
	rig->end[1].tables.health.clean_s = 1;
	rig_restart(rig, 1);
	forge_probes(3 * SEC, true);
	forge_probes(3 * SEC, false);
	assert_true(carries());
	assert_int_equal(fault_towards_victim(), FAULT_NONE);

	rig->wire[1][0].loss_ppm = PPM / 100;
	while (!fault_towards_victim())
		rig_run(rig, 100 * MSEC);
	for (unsigned i = 0; i < 100; i++) {
		forge_probes(100 * MSEC, false);
		assert_int_equal(fault_towards_victim(), FAULT_LOSS);
	}
}

static void test_keys_come_change_and_go_without_a_flap(void **state UNUSED)
{
	const struct secret one = { 1, "one" }, two = { 2, "two" };
	const struct keyring walk[] = {
		{ { one }, 1, 0, false },     { { one }, 1, 1, false },	    { { one }, 1, 1, true },
		{ { one, two }, 2, 1, true }, { { one, two }, 2, 2, true }, { { two }, 1, 2, true },
		{ { two }, 1, 2, false },     { { two }, 1, 0, false },	    { .count = 0 },
	};

	start(PLAIN, 0);
	for (size_t step = 0; step < 2 * ARRAY_SIZE(walk); step++) {
		rig_set_keys(rig, step % 2, &walk[step / 2]);
		for (unsigned ms = 0; ms < 4000; ms++) {
			rig_run(rig, MSEC);
			assert_true(carries());
		}
	}
	for (enum port_counter counter = PORT_CONTROL_UNTAGGED; counter < PORT_COUNTER_COUNT;
	     counter++)
		assert_int_equal(victim()->counters[counter], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_forgeries_that_work_without_a_key_do_nothing),
		cmocka_unit_test(test_every_bit_of_a_hello_is_covered),
		cmocka_unit_test(test_replays_disturb_nothing_whoever_restarts),
		cmocka_unit_test(test_replays_do_not_starve_the_neighbour_of_echoes),
		cmocka_unit_test(test_replays_neither_keep_a_dead_link_alive_nor_revive_it),
		cmocka_unit_test(test_hellos_that_were_held_back_do_not_bring_a_link_up),
		cmocka_unit_test(test_another_cables_hellos_are_named_only_on_a_dead_link),
		cmocka_unit_test(test_forged_probes_neither_convict_nor_cure_nor_stop_training),
		cmocka_unit_test(test_keys_come_change_and_go_without_a_flap),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
