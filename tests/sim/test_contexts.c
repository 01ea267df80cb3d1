/* Contexts, case by case: what switches refuse, what the check bits save, and how members fail. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/sim/chorus.h"

#define HOSTS 8

struct scene {
	struct grove *grove;
	struct circle circle;
	struct shape shape;
	int results[HOSTS];
};

static const uint32_t nodes[HOSTS] = { 1, 2, 3, 4, 5, 6, 7, 8 };

static int setup(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(struct scene));

	if (scene)
		scene->grove = grove_create(1, HOSTS, 2, (struct faults){ 0 });
	return scene ? 0 : -1;
}

static int teardown(void **state)
{
	struct scene *scene = *state;

	circle_close(&scene->circle);
	grove_destroy(scene->grove);
	free(scene);
	return 0;
}

/* Runs until each member whose result is -EAGAIN has another, and returns how long that took. */
static uint64_t finish(struct scene *scene, uint64_t limit)
{
	uint64_t start = scene->grove->network->now, taken = 0;

	for (bool waiting = true; waiting && taken < limit;) {
		grove_run(scene->grove, CLAMP(taken / 8, 20 * USEC, 100 * MSEC));
		taken = scene->grove->network->now - start;
		waiting = false;
		for (unsigned place = 0; place < HOSTS; place++) {
			if (scene->results[place] == -EAGAIN)
				scene->results[place] =
					ttp_context_wait(scene->circle.members[place], 0);
			waiting |= scene->results[place] == -EAGAIN;
		}
	}
	return taken;
}

static void expect_all(const struct scene *scene, int result)
{
	for (unsigned place = 0; place < scene->circle.definition.member_count; place++)
		if (scene->circle.members[place])
			assert_int_equal(scene->results[place], result);
}

static void wait_for_join(struct scene *scene)
{
	for (unsigned place = 0; place < scene->circle.definition.member_count; place++)
		scene->results[place] = -EAGAIN;
	finish(scene, 5 * SEC);
}

static void offer_tree(struct scene *scene)
{
	assert_true(shape_plant(&scene->shape, &scene->circle, HOSTS, NULL));
	for (unsigned place = 0; place < scene->circle.definition.member_count; place++)
		shape_offer(&scene->shape, &scene->circle, place);
}

static struct ttp_context **join(struct scene *scene, enum ttp_reduction reduction, unsigned count)
{
	circle_open(&scene->circle, scene->grove, TTP_CONTEXT_ALLREDUCE, nodes, count);
	scene->circle.definition.reduction = reduction;
	circle_define(&scene->circle);
	offer_tree(scene);
	wait_for_join(scene);
	expect_all(scene, 0);
	assert_int_equal(ttp_context_state(scene->circle.members[1]).route, TTP_ROUTE_SWITCHES);
	return scene->circle.members;
}

static void start_sum(struct scene *scene, unsigned place, double *values, size_t count)
{
	scene->results[place] = ttp_context_reduce(scene->circle.members[place], values, values,
						   count, TTP_FP64, TTP_SUM, 0, 0);
}

static void sum_places(struct scene *scene)
{
	unsigned count = (unsigned)scene->circle.definition.member_count;
	double values[HOSTS][2];

	for (unsigned place = 0; place < count; place++) {
		values[place][0] = place;
		values[place][1] = 1;
		start_sum(scene, place, values[place], 2);
	}
	finish(scene, 10 * SEC);
	expect_all(scene, 0);
	for (unsigned place = 0; place < count; place++)
		assert_true(values[place][0] == count * (count - 1) / 2.0 &&
			    values[place][1] == count);
}

static uint64_t counter(const struct scene *scene, const char *name)
{
	return switch_counter(&scene->grove->switches[0], name);
}

static uint64_t data_frames_sent(const struct host *host)
{
	return host_counter(host, "frames-sent") - host_counter(host, "acks-sent") -
	       host_counter(host, "probes-sent");
}

static void test_a_small_sum_takes_one_frame_of_a_member(void **state)
{
	struct scene *scene = *state;

	join(scene, TTP_SUM, HOSTS);
	sum_places(scene);

	uint64_t before = data_frames_sent(&scene->grove->hosts[3]);

	for (unsigned round = 0; round < 20; round++)
		sum_places(scene);
	assert_int_equal(data_frames_sent(&scene->grove->hosts[3]) - before, 20);
	assert_int_equal(counter(scene, "context-star-messages"), 21 * HOSTS);
	assert_int_equal(counter(scene, "context-slots-merged"), 21);
}

static void serve_without(struct scene *scene, unsigned absent, uint64_t duration)
{
	for (unsigned round = 0; round < 20; round++) {
		grove_run(scene->grove, duration / 20);
		for (unsigned place = 0; place < scene->circle.definition.member_count; place++)
			if (place != absent)
				ttp_context_wait(scene->circle.members[place], 0);
	}
}

static void serve(struct scene *scene, uint64_t duration)
{
	serve_without(scene, HOSTS, duration);
}

static void test_a_pivot_search_finds_the_lowest_index_of_the_maximum(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_MAX_INDEX, 4);
	struct ttp_star star = { .type = TTP_STAR_TWO_DOUBLES };

	assert_int_equal(ttp_star_send(members[0], &star, 1, 0), -EINVAL);
	for (unsigned place = 0; place < 4; place++) {
		star = (struct ttp_star){ .payload.indexed = { place % 2, 100 - place },
					  .type = TTP_STAR_DOUBLE_AND_INDEX };
		assert_int_equal(ttp_star_send(members[place], &star, 1, 0), 0);
	}
	serve(scene, MSEC);
	assert_int_equal(ttp_context_reduce(members[0], NULL, NULL, 0, TTP_FP64, TTP_SUM, 0, 0),
			 -EBUSY);
	for (unsigned place = 0; place < 4; place++) {
		assert_int_equal(ttp_star_recv(members[place], &star, 1, 0), 1);
		assert_true(star.payload.indexed.value == 1 && star.payload.indexed.index == 97);
	}
}

/* Between two trees a member holds what it is given, and there the bits are flipped. */
static void sum_with_flipped_bits(struct scene *scene, uint8_t bits, double values[2])
{
	struct ttp_context **members = join(scene, TTP_SUM, 2);

	offer_tree(scene);
	ttp_context_wait(members[1], 0);
	start_sum(scene, 1, &values[1], 1);
	window_slot(&members[1]->window, SLOT_FIRST)->data[2] ^= bits;
	start_sum(scene, 0, &values[0], 1);
	finish(scene, SEC);
}

static void test_the_switch_corrects_one_flipped_bit(void **state)
{
	double values[2] = { 1.5, 2.25 };

	sum_with_flipped_bits(*state, 0x10, values);
	expect_all(*state, 0);
	assert_true(values[0] == 3.75 && values[1] == 3.75);
	assert_int_equal(counter(*state, "context-star-corrected"), 1);
}

/* Bits that are five apart are in one group. */
static void test_two_flipped_bits_are_an_error_for_all(void **state)
{
	double values[2] = { 1.5, 2.25 };

	sum_with_flipped_bits(*state, 0x21, values);
	expect_all(*state, -EILSEQ);
	assert_true(values[0] == 1.5 && values[1] == 2.25);
	assert_int_equal(counter(*state, "context-star-uncorrectable"), 1);
}

static void test_the_receiver_corrects_what_has_waited_in_its_memory(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 2);
	struct ttp_star star = { .payload.integers = { 20, 1 }, .type = TTP_STAR_TWO_INTEGERS };

	for (unsigned place = 0; place < 2; place++)
		assert_int_equal(ttp_star_send(members[place], &star, 1, 0), 0);
	serve(scene, MSEC);
	window_result(&members[0]->window)->data[7] ^= 0x01;
	window_result(&members[1]->window)->data[7] ^= 0x21;
	assert_int_equal(ttp_star_recv(members[0], &star, 1, 0), 1);
	assert_true(star.payload.integers[0] == 40 && star.payload.integers[1] == 2);
	assert_int_equal(ttp_context_state(members[0]).corrected, 1);
	assert_int_equal(ttp_star_recv(members[1], &star, 1, 0), -EILSEQ);
}

static int knock(struct scene *scene, uint32_t node, uint16_t own_service, uint16_t service)
{
	struct ttp_address to = { .node = scene->grove->switches[0].node->id, .service = service };
	struct ttp_endpoint *endpoint;

	assert_int_equal(
		host_open(&scene->grove->hosts[node - 1], &endpoint, false, own_service, 0), 0);
	ttp_connect(endpoint, to, 0);
	grove_run(scene->grove, MSEC);

	int result = ttp_connect(endpoint, to, 0);

	ttp_close(endpoint);
	grove_run(scene->grove, MSEC);
	return result;
}

static void test_a_stranger_cannot_tell_a_tree_from_none(void **state)
{
	struct scene *scene = *state;

	join(scene, TTP_SUM, 2);
	scene->grove->pod_of[2] = 1;
	assert_int_equal(knock(scene, 3, scene->circle.addresses[1].service, 999), -ECONNREFUSED);
	assert_int_equal(
		knock(scene, 3, scene->circle.addresses[1].service, scene->shape.offer.service),
		-ECONNREFUSED);
	assert_int_equal(knock(scene, 2, 77, scene->shape.offer.service), -ECONNREFUSED);
	assert_int_equal(counter(scene, "context-flows-refused"), 3);
	sum_places(scene);
	assert_int_equal(counter(scene, "context-slots-merged"), 1);
}

static void test_the_switch_checks_pods_whatever_the_tree_says(void **state)
{
	struct scene *scene = *state;
	struct tree tree = { .service = 50,
			     .generation = 1,
			     .root = 1,
			     .branch_count = 3,
			     .branches = { { 1, 70 }, { 2, 70 }, { 3, 70 } } };

	switch_plant(&scene->grove->switches[0], &tree);
	scene->grove->pod_of[2] = 1;
	assert_int_equal(knock(scene, 3, 70, 50), -ECONNREFUSED);
	assert_int_equal(knock(scene, 2, 70, 50), 0);
	hub_review(scene->grove->switches[0].hub);
	assert_int_equal(counter(scene, "context-trees-broken"), 0);
	scene->grove->pod_of[1] = 1;
	hub_review(scene->grove->switches[0].hub);
	assert_int_equal(counter(scene, "context-trees-broken"), 1);
}

static void test_a_slot_that_is_sent_twice_counts_once(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 2);
	double values[2] = { 1, 2 };

	start_sum(scene, 1, &values[1], 1);
	route_send(members[1], members[1]->route.uplink,
		   window_slot(&members[1]->window, SLOT_FIRST));
	grove_run(scene->grove, MSEC);
	start_sum(scene, 0, &values[0], 1);
	finish(scene, SEC);
	expect_all(scene, 0);
	assert_true(values[0] == 3 && values[1] == 3);
	assert_int_equal(counter(scene, "context-slots-refused"), 1);
}

static void test_a_late_member_holds_up_one_window_of_its_own_context(void **state)
{
	struct scene *scene = *state, other = { .grove = scene->grove };
	size_t count = (size_t)2 * SLOT_WINDOW * SLOT_BYTES / sizeof(double);
	double *values = calloc(count, sizeof(double));

	join(scene, TTP_SUM, 2);
	start_sum(scene, 0, values, count);
	finish(scene, 20 * MSEC);
	assert_int_equal(scene->results[0], -EAGAIN);
	assert_in_range(counter(scene, "context-bytes-received"), SLOT_WINDOW * SLOT_BYTES,
			(SLOT_WINDOW + 1) * SLOT_BYTES);
	join(&other, TTP_SUM, 2);
	sum_places(&other);
	circle_close(&other.circle);
	circle_close(&scene->circle);
	free(values);
}

static void test_members_that_disagree_about_a_call_get_no_sum(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 3);
	double values[3] = { 1, 2, 3 };

	start_sum(scene, 0, &values[0], 1);
	start_sum(scene, 1, &values[1], 1);
	scene->results[2] = ttp_context_copy(members[2], &values[2], sizeof(double), 0, 0, 0);
	finish(scene, SEC);
	expect_all(scene, -EBADE);
	assert_true(values[0] == 1 && values[2] == 3);
}

static void test_members_that_disagree_about_the_definition_do_not_join(void **state)
{
	struct scene *scene = *state;

	circle_open(&scene->circle, scene->grove, TTP_CONTEXT_COPY, nodes, 3);
	for (unsigned place = 0; place < 3; place++) {
		scene->circle.definition.id = place == 2;
		assert_int_equal(
			context_define(scene->circle.members[place], &scene->circle.definition), 0);
	}
	wait_for_join(scene);
	expect_all(scene, -EBADE);
	assert_int_equal(ttp_context_state(scene->circle.members[1]).culprit, 2);
}

static void test_a_definition_is_checked(void **state)
{
	struct scene *scene = *state;
	struct ttp_context_definition *definition = &scene->circle.definition;

	circle_open(&scene->circle, scene->grove, TTP_CONTEXT_COPY, nodes, 3);
	definition->member_count = 1;
	assert_int_equal(ttp_context_join(scene->circle.members[0], definition, 0), -EINVAL);
	definition->member_count = 2;
	assert_int_equal(ttp_context_join(scene->circle.members[2], definition, 0), -EINVAL);
	definition->member_count = 3;
	scene->circle.addresses[2] = scene->circle.addresses[1];
	assert_int_equal(ttp_context_join(scene->circle.members[0], definition, 0), -EINVAL);
	assert_int_equal(ttp_context_wait(scene->circle.members[0], 0), -EINVAL);
}

static void test_one_refusal_puts_all_on_the_hosts_with_its_reason(void **state)
{
	struct scene *scene = *state;

	circle_open(&scene->circle, scene->grove, TTP_CONTEXT_ALLREDUCE, nodes, HOSTS);
	circle_define(&scene->circle);
	offer_tree(scene);
	accord_offer(scene->circle.members[5],
		     (struct context_offer){ .route = TTP_ROUTE_ENCRYPTED });
	wait_for_join(scene);
	sum_places(scene);
	for (unsigned place = 0; place < HOSTS; place++)
		assert_int_equal(ttp_context_state(scene->circle.members[place]).first_route,
				 TTP_ROUTE_ENCRYPTED);
	assert_int_equal(counter(scene, "context-slots-merged"), 0);

	offer_tree(scene);
	sum_places(scene);
	assert_int_equal(counter(scene, "context-slots-merged"), 1);
}

static void test_with_no_manager_the_hosts_take_over_from_a_dead_switch(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 3);

	sum_places(scene);
	switch_kill(&scene->grove->switches[0]);
	sum_places(scene);
	assert_int_equal(ttp_context_state(members[2]).route, TTP_ROUTE_BROKEN);
}

static void test_a_death_is_told_to_all_within_a_second(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 3);

	circle_kill(&scene->circle, 2);
	start_sum(scene, 0, NULL, 0);
	start_sum(scene, 1, NULL, 0);
	finish(scene, SEC);
	expect_all(scene, -EPIPE);
	assert_int_equal(ttp_context_state(members[1]).culprit, 2);
}

static void test_a_member_that_stays_away_from_a_reroute_is_given_up(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 2);

	offer_tree(scene);
	start_sum(scene, 0, NULL, 0);
	assert_in_range(finish(scene, 70 * SEC), 60 * SEC, 61 * SEC);
	assert_int_equal(scene->results[0], -ENOLINK);
	assert_int_equal(ttp_context_state(members[0]).culprit, 1);
}

static void test_a_member_that_reports_and_then_stays_away_is_given_up(void **state)
{
	struct scene *scene = *state;
	struct ttp_context **members = join(scene, TTP_SUM, 3);

	offer_tree(scene);
	assert_int_equal(ttp_context_wait(members[2], 0), 0);
	serve_without(scene, 2, 20 * MSEC);
	assert_int_equal(ttp_context_state(members[0]).reroutes, 1);
	start_sum(scene, 0, NULL, 0);
	start_sum(scene, 1, NULL, 0);
	assert_in_range(finish(scene, 70 * SEC), 60 * SEC, 62 * SEC);
	assert_int_equal(scene->results[0], -ENOLINK);
	assert_int_equal(scene->results[1], -ENOLINK);
	assert_int_equal(ttp_context_state(members[0]).culprit, 2);
}

static void test_a_member_that_has_followed_a_reroute_may_take_its_time(void **state)
{
	struct scene *scene = *state;

	join(scene, TTP_SUM, 3);
	for (unsigned slow = 0; slow < 3; slow++) {
		offer_tree(scene);
		serve(scene, 20 * MSEC);
		for (unsigned place = 0; place < 3; place++)
			if (place != slow)
				start_sum(scene, place, NULL, 0);
		assert_true(finish(scene, 70 * SEC) >= 70 * SEC);
		start_sum(scene, slow, NULL, 0);
		finish(scene, SEC);
		expect_all(scene, 0);
	}
}

static void test_a_member_cannot_wait_for_ever_for_itself(void **state)
{
	struct ttp_context **members = join(*state, TTP_SUM, 2);
	struct ttp_star star = { .type = TTP_STAR_TWO_DOUBLES };

	assert_int_equal(ttp_star_recv(members[0], &star, 1, TTP_FOREVER), -EINVAL);
	for (unsigned batch = 0; batch < SLOT_WINDOW; batch++)
		assert_int_equal(ttp_star_send(members[0], &star, 1, TTP_FOREVER), 0);
	assert_int_equal(ttp_star_send(members[0], &star, 1, 0), -EAGAIN);
	assert_int_equal(ttp_star_send(members[0], &star, 1, TTP_FOREVER), -EBUSY);
}

static void test_a_flood_of_flows_from_a_members_node_breaks_no_tree(void **state)
{
	struct scene *scene = *state;
	struct ttp_address to = { .node = scene->grove->switches[0].node->id };
	struct ttp_endpoint *floods[3];

	join(scene, TTP_SUM, 2);
	sum_places(scene);
	scene->grove->hosts[0].node->ports[0].down_gbps = 0.01;
	for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
		assert_int_equal(host_open(&scene->grove->hosts[0], &floods[i], false, 0, 0), 0);
		for (to.service = 1; to.service <= 4000; to.service++)
			ttp_connect(floods[i], to, 0);
	}
	sum_places(scene);
	serve(scene, 200 * MSEC);
	assert_int_equal(counter(scene, "context-flows-refused"), 12000);
	assert_int_equal(counter(scene, "context-trees-broken"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(floods); i++)
		ttp_close(floods[i]);
}

/* On the hosts they make five levels, and they change from those to two switches in mid-call. */
static void test_ninety_members_get_the_same_sums(void **state)
{
	struct scene *scene = *state;
	struct chorus *chorus = calloc(1, sizeof(*chorus));
	uint32_t places[GROVE_MEMBERS];

	assert_non_null(chorus);
	for (unsigned place = 0; place < GROVE_MEMBERS; place++)
		places[place] = nodes[place % HOSTS];
	circle_open(&chorus->circle, scene->grove, TTP_CONTEXT_ALLREDUCE, places, GROVE_MEMBERS);
	chorus_begin(chorus, 1, 10, 16 * KIB);
	accord_offer(chorus->circle.members[0],
		     (struct context_offer){ .route = TTP_ROUTE_NO_QUOTA });
	for (unsigned round = 0; !chorus_is_over(chorus); round++) {
		assert_in_range(round, 0, 2000);
		if (chorus->singers[0].call >= 5 && !chorus->shape_count) {
			assert_true(shape_plant(&chorus->shapes[chorus->shape_count++],
						&chorus->circle, 50, NULL));
			for (unsigned place = 0; place < GROVE_MEMBERS; place++)
				shape_offer(&chorus->shapes[0], &chorus->circle, place);
		}
		for (unsigned place = 0; place < GROVE_MEMBERS; place++)
			chorus_step(chorus, place);
		grove_run(scene->grove, 100 * USEC);
	}
	assert_null(chorus->failure);
	for (unsigned place = 0; place < GROVE_MEMBERS; place++)
		assert_true(chorus->singers[place].done);
	assert_true(counter(scene, "context-slots-merged"));
	chorus_end(chorus);
	free(chorus);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_small_sum_takes_one_frame_of_a_member),
		TEST(test_a_pivot_search_finds_the_lowest_index_of_the_maximum),
		TEST(test_the_switch_corrects_one_flipped_bit),
		TEST(test_two_flipped_bits_are_an_error_for_all),
		TEST(test_the_receiver_corrects_what_has_waited_in_its_memory),
		TEST(test_a_stranger_cannot_tell_a_tree_from_none),
		TEST(test_the_switch_checks_pods_whatever_the_tree_says),
		TEST(test_a_slot_that_is_sent_twice_counts_once),
		TEST(test_a_late_member_holds_up_one_window_of_its_own_context),
		TEST(test_members_that_disagree_about_a_call_get_no_sum),
		TEST(test_members_that_disagree_about_the_definition_do_not_join),
		TEST(test_a_definition_is_checked),
		TEST(test_one_refusal_puts_all_on_the_hosts_with_its_reason),
		TEST(test_with_no_manager_the_hosts_take_over_from_a_dead_switch),
		TEST(test_a_death_is_told_to_all_within_a_second),
		TEST(test_a_member_that_stays_away_from_a_reroute_is_given_up),
		TEST(test_a_member_that_reports_and_then_stays_away_is_given_up),
		TEST(test_a_member_that_has_followed_a_reroute_may_take_its_time),
		TEST(test_a_member_cannot_wait_for_ever_for_itself),
		TEST(test_a_flood_of_flows_from_a_members_node_breaks_no_tree),
		TEST(test_ninety_members_get_the_same_sums),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
