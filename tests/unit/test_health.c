/* Two nodes' real ports, joined by simulated cables, in seeded virtual time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "tests/unit/cable_rig.h"
#include "xdp/diagnostics.h"

#define SEEDS 6

static struct rig *rig;

static int stop(void **state UNUSED)
{
	rig_destroy(rig);
	rig = NULL;
	return 0;
}

static void start(unsigned links, uint64_t spares, uint64_t seed)
{
	stop(NULL);
	rig = rig_create(links, spares, seed);
	rig_run(rig, 1 * SEC);
}

static const struct health *health(unsigned end, unsigned port)
{
	return &rig->end[end].ports.port[port].health;
}

static enum fault fault(unsigned end, unsigned port)
{
	return health(end, port)->verdict.evidence.fault;
}

static uint64_t active(unsigned end)
{
	return rig->end[end].ports.outlook.usable.active;
}

static void run_until_active(unsigned end, uint64_t ports, uint64_t limit)
{
	for (uint64_t until = rig->now + limit; active(end) != ports; rig_run(rig, 10 * MSEC))
		if (rig->now > until)
			fail_msg("seed %ju: end %u sends on %#jx, not on %#jx",
				 (uintmax_t)rig->seed, end, (uintmax_t)active(end),
				 (uintmax_t)ports);
}

/* Takes the steps since the last call. The list ends with -1. */
static void assert_steps(unsigned end, ...)
{
	struct step step;
	va_list kinds;

	va_start(kinds, end);
	for (int kind; (kind = va_arg(kinds, int)) >= 0;) {
		assert_true(steps_take(&rig->end[end].ports.steps, &step));
		assert_int_equal(step.kind, kind);
	}
	va_end(kinds);
	assert_int_equal(rig->end[end].ports.steps.count, 0);
}

static void test_counts_are_exact_despite_reordering_and_the_hosts_own_drops(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		start(1, 0, seed);
		rig->load = 20000;
		rig->wire[0][0] = (struct rig_wire){ .skew = 40 * MSEC,
						     .refuse_ppm = 10000,
						     .overflow_ppm = 10000 };
		rig_run(rig, 4 * SEC);
		assert_true(health(0, 0)->verdict.recent_loss.total > 20000);
		assert_true(health(0, 0)->verdict.recent_loss.bad == 0);
		assert_steps(0, -1);
	}
}

static void test_bursts_and_loss_below_the_limit_convict_nobody(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		start(2, 0x2, seed);
		rig->load = 20000;
		for (int burst = 0; burst < 8; burst++) {
			rig->wire[0][0].loss_ppm = PPM;
			rig_run(rig, 10 * MSEC);
			rig->wire[0][0].loss_ppm = 50;
			rig_run(rig, 1500 * MSEC);
		}
		assert_int_equal(fault(0, 0), FAULT_NONE);
		assert_steps(0, -1);
	}
}

static void
test_a_tenth_of_a_percent_under_light_traffic_is_out_in_five_seconds(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < 4 * SEEDS; seed++) {
		start(2, 0x2, seed);
		rig->load = 1000;
		rig->wire[0][0].loss_ppm = 1000;
		run_until_active(0, 0x2, 5 * SEC);
		assert_int_equal(fault(0, 0), FAULT_LOSS);
		assert_int_equal(fault(0, 1) | fault(1, 0) | fault(1, 1), FAULT_NONE);
	}
}

static void test_the_ladder_goes_one_way_then_both_then_out_then_stays(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		start(3, 0x4, seed);
		rig->load = 2000;
		rig->wire[0][0].loss_ppm = 20000;
		run_until_active(0, 0x6, 3 * SEC);
		assert_int_equal(active(1), 0x3);
		assert_steps(0, STEP_SPARE_ONE_WAY, -1);

		rig->wire[1][0].loss_ppm = 20000;
		run_until_active(1, 0x6, 3 * SEC);
		rig_run(rig, 200 * MSEC);
		assert_steps(0, STEP_SPARE_BOTH_WAYS, -1);

		rig->wire[0][2].loss_ppm = 20000;
		run_until_active(0, 0x2, 3 * SEC);
		assert_steps(0, STEP_REMOVED, STEP_REMOVED, -1);

		rig->wire[0][1].loss_ppm = 2000;
		run_until_active(0, 0, 5 * SEC);
		rig_run(rig, 1 * SEC);
		assert_int_equal(health(0, 1)->rung, RUNG_KEPT);
		assert_int_equal(usable_among(&rig->end[0].ports.outlook.usable, 0x7), 0x2);
	}
}

static void test_two_links_that_are_each_bad_one_way_make_one_good_one(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		start(2, seed % 2 ? 0x2 : 0, seed);
		rig->wire[0][0].loss_ppm = rig->wire[1][1].loss_ppm = 100000;
		rig_run(rig, 5 * SEC);
		for (int glance = 0; glance < 100; glance++) {
			rig_run(rig, 7 * MSEC);
			assert_int_equal(active(0), 0x2);
			assert_int_equal(active(1), 0x1);
		}
	}
}

static void test_without_a_spare_both_ends_leave_the_link(void **state UNUSED)
{
	start(2, 0, 1);
	rig->wire[1][1].corrupt_ppm = 50000;
	run_until_active(0, 0x1, 5 * SEC);
	assert_int_equal(active(1), 0x1);
	assert_int_equal(fault(1, 1), FAULT_CORRUPTION);
	assert_int_equal(health_rx_evidence(health(0, 1))->fault, FAULT_CORRUPTION);
}

static void test_a_link_that_fails_its_training_carries_nothing(void **state UNUSED)
{
	stop(NULL);
	rig = rig_create(2, 0, 1);
	rig->wire[0][0].longest = 1000;
	for (int glance = 0; glance < 300; glance++) {
		rig_run(rig, 10 * MSEC);
		assert_int_equal(active(0) & 0x1, 0);
	}
	assert_int_equal(fault(0, 0), FAULT_LARGE_FRAMES);
	assert_in_range(health(0, 0)->verdict.evidence.longest, 900, 1000);
}

static void test_slowing_is_kept_only_where_it_cures(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		start(1, 0, seed);
		rig->load = 10000;
		rig->wire[0][0].loss_ppm = 10000;
		rig_run(rig, 5 * SEC);
		assert_steps(0, STEP_KEPT, STEP_SLOWED, STEP_SLOW_UNDONE, -1);
		assert_int_equal(health(0, 0)->throttle.rate_mbps, 0);

		start(1, 0, seed);
		rig->load = 10000;
		rig->wire[0][0].mbps = 60;
		rig_run(rig, 8 * SEC);
		assert_steps(0, STEP_KEPT, STEP_SLOWED, STEP_SLOW_CURED, -1);
		assert_in_range(health(0, 0)->throttle.rate_mbps, 35, 59);
	}
}

static void test_slowing_waits_while_protection_is_being_agreed(void **state UNUSED)
{
	start(1, 0, 1);
	rig->end[0].tables.health.auto_protect = true;
	/* The neighbour may make no receiver yet, so it leaves the offer unanswered. */
	rig->end[1].ports.port[0].health.pact.paid_until = rig->now + 60 * SEC;
	rig->load = 10000;
	rig->wire[0][0].loss_ppm = 10000;
	rig_run(rig, 5 * SEC);
	assert_int_equal(health(0, 0)->pact.state, PACT_OFFERED);
	assert_steps(0, STEP_KEPT, -1);
}

static void test_a_link_returns_when_clean_and_later_after_a_relapse(void **state UNUSED)
{
	start(2, 0x2, 1);
	rig->end[0].tables.health.clean_s = 4;
	for (uint64_t clean = 4 * SEC; clean <= 8 * SEC; clean *= 2) {
		rig->load = 1000;
		rig->wire[0][0].loss_ppm = 2000;
		run_until_active(0, 0x2, 5 * SEC);
		rig->load = 0;
		rig_run(rig, 2 * clean);
		rig->wire[0][0].loss_ppm = 0;
		rig_run(rig, clean - SEC);
		assert_int_equal(active(0), 0x2);
		run_until_active(0, 0x1, 2 * SEC);
		assert_steps(0, STEP_SPARE_ONE_WAY, STEP_RETURNED, -1);
	}
}

static void flap(unsigned port)
{
	rig_set_carrier(rig, port, false);
	rig_run(rig, 100 * MSEC);
	rig_set_carrier(rig, port, true);
	rig_run(rig, 100 * MSEC);
}

static void test_a_second_flap_holds_a_link_out_for_as_long_as_the_decay_takes(void **state UNUSED)
{
	start(2, 0, 1);
	flap(0);
	assert_int_equal(active(0), 0x3);
	flap(0);
	/* From 1,991 to 1,200, at a half-life of 15 s, takes 10.95 s. */
	rig_run(rig, 10600 * MSEC);
	assert_int_equal(active(0) | active(1), 0x2);
	rig_run(rig, 400 * MSEC);
	assert_int_equal(active(0) & active(1), 0x3);
	assert_steps(0, STEP_HELD, STEP_RELEASED, -1);

	for (int more = 0; more < 100; more++)
		flap(0);
	run_until_active(0, 0x3, 61 * SEC);
}

static void test_orders_overrule_the_node_and_a_reset_forgets(void **state UNUSED)
{
	start(2, 0x2, 1);
	rig->wire[0][0].loss_ppm = 100000;
	run_until_active(0, 0x2, 5 * SEC);
	rig_order(rig, 0, 0, (struct orders){ .tx = ORDER_KEEP });
	assert_int_equal(active(0), 0x1);
	rig->wire[0][0].loss_ppm = 0;
	rig_order(rig, 0, 0, (struct orders){ .tx = ORDER_REMOVE });
	ports_reset(&rig->end[0].ports, 0, rig->now);
	rig_run(rig, 1 * SEC);
	assert_int_equal(fault(0, 0), FAULT_NONE);
	assert_int_equal(active(0), 0x2);
	rig_order(rig, 0, 0, (struct orders){ 0 });
	assert_int_equal(active(0), 0x1);
}

static void test_the_end_that_is_reset_first_does_not_repeat_the_old_verdict(void **state UNUSED)
{
	start(2, 0x2, 1);
	rig->wire[0][0].loss_ppm = 100000;
	run_until_active(0, 0x2, 5 * SEC);
	rig->wire[0][0].loss_ppm = 0;
	ports_reset(&rig->end[1].ports, 0, rig->now);
	rig_run(rig, 300 * MSEC);
	assert_int_equal(health_rx_evidence(health(1, 0))->fault, FAULT_NONE);
	rig_run(rig, 1 * SEC);
	assert_int_equal(health_rx_evidence(health(1, 0))->fault, FAULT_LOSS);
}

static void test_a_drain_at_one_end_moves_both_and_leaves_no_last_resort(void **state UNUSED)
{
	start(2, 0x2, 1);
	rig->load = 5000;
	rig_order(rig, 1, 0, (struct orders){ .drain = true });
	rig_run(rig, 2 * MSEC);
	assert_int_equal(active(0) | active(1), 0x2);
	assert_false(health_is_drained(health(1, 0)));
	rig_run(rig, 100 * MSEC);
	assert_true(health_is_drained(health(0, 0)) && health_is_drained(health(1, 0)));
	assert_int_equal(usable_among(&rig->end[0].ports.outlook.usable, 0x1), 0);
	assert_steps(0, -1);
}

static void test_nonsense_in_bulletins_leaves_a_last_link_in_use(void **state UNUSED)
{
	start(1, 0, 1);
	rig->load = 1000;
	rig->wire[1][0].garble_bulletins = true;
	rig_run(rig, 20 * SEC);
	rig->wire[1][0].garble_bulletins = false;
	rig_run(rig, 1 * SEC);
	assert_int_equal(usable_among(&rig->end[0].ports.outlook.usable, 0x1), 0x1);
}

static void test_optical_power_is_that_of_the_weakest_lane(void **state UNUSED)
{
	uint8_t sfp[512] = { [0] = 0x03, [92] = 0x68 }, qsfp[256] = { [0] = 0x11 };
	struct diagnostics found = { 0 };

	put16(put16(sfp + 256 + 102, 10000), 5012);
	diagnostics_read_module(&found, sfp, 256);
	assert_false(found.has_power);
	diagnostics_read_module(&found, sfp, sizeof(sfp));
	assert_true(found.has_power && found.tx_power_mdbm == 0 && found.rx_power_mdbm == -3000);

	put16(put16(put16(put16(qsfp + 34, 9000), 1000), 9000), 9000);
	diagnostics_read_module(&found, qsfp, sizeof(qsfp));
	assert_true(found.rx_power_mdbm == -10000 && found.tx_power_mdbm == -40000);
	found.has_power = false;
	qsfp[147] = 0xa0;
	diagnostics_read_module(&found, qsfp, sizeof(qsfp));
	assert_false(found.has_power);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_counts_are_exact_despite_reordering_and_the_hosts_own_drops),
		cmocka_unit_test(test_bursts_and_loss_below_the_limit_convict_nobody),
		cmocka_unit_test(
			test_a_tenth_of_a_percent_under_light_traffic_is_out_in_five_seconds),
		cmocka_unit_test(test_the_ladder_goes_one_way_then_both_then_out_then_stays),
		cmocka_unit_test(test_two_links_that_are_each_bad_one_way_make_one_good_one),
		cmocka_unit_test(test_without_a_spare_both_ends_leave_the_link),
		cmocka_unit_test(test_a_link_that_fails_its_training_carries_nothing),
		cmocka_unit_test(test_slowing_is_kept_only_where_it_cures),
		cmocka_unit_test(test_slowing_waits_while_protection_is_being_agreed),
		cmocka_unit_test(test_a_link_returns_when_clean_and_later_after_a_relapse),
		cmocka_unit_test(
			test_a_second_flap_holds_a_link_out_for_as_long_as_the_decay_takes),
		cmocka_unit_test(test_orders_overrule_the_node_and_a_reset_forgets),
		cmocka_unit_test(test_the_end_that_is_reset_first_does_not_repeat_the_old_verdict),
		cmocka_unit_test(test_a_drain_at_one_end_moves_both_and_leaves_no_last_resort),
		cmocka_unit_test(test_nonsense_in_bulletins_leaves_a_last_link_in_use),
		cmocka_unit_test(test_optical_power_is_that_of_the_weakest_lane),
	};

	return cmocka_run_group_tests(tests, NULL, stop);
}
