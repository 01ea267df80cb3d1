#include "fabricmgr/link_test/link_test.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/seed.h"
#include "fabricmgr/backend.h"
#include "model/model.h"

#define DEFAULT_FRAMES 100000
#define DEFAULT_MS     10000
#define DEFAULT_RATE   20000
#define LONGEST_MS     600000

#define READING_INTERVAL (100 * MSEC)
/* For a node's answer. It is within the lease for which the other keeps the test. */
#define PATIENCE (4 * SEC)
/* Missing frames may wait in a ring, and a NIC may be slow to count what it has dropped. */
#define SETTLING (1 * SEC)

static struct link_test *test_of(struct job *job)
{
	return container_of(job, struct link_test, job);
}

static void take_result(struct request *request, struct json_object *result,
			struct json_error *error)
{
	struct test_end *end = container_of(request, struct test_end, request);

	end->carrier = json_get_bool(result, "carrier", end->carrier, error);
	end->mtu = (uint32_t)json_get_uint(result, "mtu", 1, UINT16_MAX, end->mtu, error);
	end->rate = (uint32_t)json_get_uint(result, "rate", 1, UINT32_MAX, end->rate, error);
	end->sending = json_get_bool(result, "sending", false, error);
	end->interrupted = json_get_bool(result, "interrupted", false, error);
	test_counts_read(&end->counts, result, error);
}

typedef void params_filler(const struct link_test *test, int side, struct json_object *params);

/* `fill` may be NULL. */
static void ask_both(struct link_test *test, const char *method, params_filler *fill)
{
	test->asked_at = clock_now();
	for (int side = 0; side < 2; side++) {
		struct test_end *end = &test->ends[side];
		struct node *node = nodes_find(test->job.manager, end->node);

		request_cancel(&end->request);
		if (!node || !node->connection) {
			snprintf(end->request.error, sizeof(end->request.error),
				 "it has disconnected");
			continue;
		}
		struct json_object *params = json_object_new_object();

		json_set_string(params, "port", end->port);
		json_set_uint(params, "test", test->id);
		if (fill)
			fill(test, side, params);
		request_send(&end->request, node, method, params);
		end->request.take = take_result;
	}
}

/* The caller says why. A node that misses this stops when its lease ends. */
static bool give_up(struct link_test *test, enum test_verdict verdict)
{
	ask_both(test, "test-close", NULL);
	test->verdict = verdict;
	test->ended = true;
	return true;
}

/* Returns whether both have answered, or the test has ended because one has not. */
static bool await_both(struct link_test *test)
{
	bool overdue = clock_now() - test->asked_at > PATIENCE;

	for (const struct test_end *end = test->ends; end < test->ends + 2; end++) {
		if (*end->request.error || (end->request.pending && overdue)) {
			job_say(&test->job, "link %s could not be tested, because of %s: %s",
				test->link, end->node,
				end->request.pending ? "it does not answer" : end->request.error);
			if (strstr(end->request.error, "unknown method"))
				job_say(&test->job, "upgrade its ttpd");
			return give_up(test, TEST_INCONCLUSIVE);
		}
	}
	return !test->ends[0].request.pending && !test->ends[1].request.pending;
}

/* A partner's cable says nothing about the one that is tested. */
static bool lose_carrier(struct link_test *test, int side, const char *how)
{
	bool is_partner = *test->via && side != test->own_side;

	job_say(&test->job, "link %s %s: %s%s:%s %s", test->link,
		is_partner ? "could not be tested" : "is bad", is_partner ? "its partner " : "",
		test->ends[side].node, test->ends[side].port, how);
	return give_up(test, is_partner ? TEST_INCONCLUSIVE : TEST_BAD);
}

static void fill_opening(const struct link_test *test, int side, struct json_object *params)
{
	json_set_bool(params, "second", side);
	if (!*test->via)
		return;
	params = json_set_object(params, "partner");
	json_set_uint(params, "id", test->ends[!side].id);
	json_set_uint(params, "index", test->ends[!side].index);
}

/* Both count before either sends. */
static bool open_ends(struct job *job, bool first)
{
	struct link_test *test = test_of(job);

	if (test->ended)
		return true;
	if (first) {
		test->id = (uint32_t)fresh_seed() | 1;
		test->measured = false;
		ask_both(test, "test-open", fill_opening);
	}
	if (!await_both(test))
		return false;
	for (int side = 0; side < 2 && !test->ended; side++)
		if (!test->ends[side].carrier)
			lose_carrier(test, side, "has no carrier");
	return true;
}

static void fill_load(const struct link_test *test, int side UNUSED, struct json_object *params)
{
	json_set_uint(params, "size", test->size);
	json_set_uint(params, "rate", test->rate);
	json_set_uint(params, "frames", test->frames);
	json_set_uint(params, "ms", test->ms);
}

static bool start_sending(struct job *job, bool first)
{
	struct link_test *test = test_of(job);

	if (test->ended)
		return true;
	if (first) {
		test->size = MIN(test->ends[0].mtu, test->ends[1].mtu);

		uint64_t asked = test->asked_mbps * UINT64_C(1000000) / test_frame_bits(test);
		uint32_t spared = MIN(test->ends[0].rate, test->ends[1].rate);

		test->rate = (uint32_t)MIN(asked ? asked : DEFAULT_RATE, spared);
		test->slowed = asked > spared;
		test->quiet_since = clock_now();
		ask_both(test, "test-send", fill_load);
	}
	return await_both(test);
}

/* Whether all has been sent, and has arrived or had its time to. */
static bool is_settled(struct link_test *test)
{
	const struct test_end *ends = test->ends;
	bool sending = ends[0].sending || ends[1].sending, missing = false;
	uint64_t seen = 0;

	for (int side = 0; side < 2; side++) {
		const struct test_counts *counts = &ends[side].counts;

		seen += counts->intact;
		missing |= (uint64_t)counts->intact + counts->damaged < ends[!side].counts.sent;
	}
	if (sending || seen != test->seen)
		test->quiet_since = test->asked_at;
	test->seen = seen;
	return !sending && (!missing || test->asked_at - test->quiet_since >= SETTLING);
}

static bool watch(struct job *job, bool first UNUSED)
{
	struct link_test *test = test_of(job);

	if (test->ended)
		return true;
	if (!await_both(test) || clock_now() - test->asked_at < READING_INTERVAL)
		return false;
	for (int side = 0; side < 2 && !test->ended; side++)
		if (test->ends[side].interrupted)
			lose_carrier(test, side,
				     "has lost carrier, or was reopened, during the test");
	/* Until the first reading, the last answers are those to test-send. */
	if (test->ended || (test->asked_at > job->step_began && is_settled(test)))
		return true;
	if (restconf_client_has_left(job->call)) {
		job_say(job, "the test of link %s was interrupted", test->link);
		return give_up(test, TEST_INCONCLUSIVE);
	}
	if (clock_now() - job->step_began > test->ms * MSEC + 2 * PATIENCE) {
		job_say(job, "link %s could not be tested, because its ends do not stop",
			test->link);
		return give_up(test, TEST_INCONCLUSIVE);
	}
	ask_both(test, "test-read", NULL);
	return false;
}

static bool close_ends(struct job *job, bool first)
{
	struct link_test *test = test_of(job);

	if (test->ended)
		return true;
	if (first)
		ask_both(test, "test-close", NULL);
	return await_both(test);
}

/* Across a switch, the fault may as well be in the partner's cable. So another gets a turn. */
static bool judge(struct job *job, bool first UNUSED)
{
	struct link_test *test = test_of(job);

	if (test->ended)
		return true;
	for (int side = 0; side < 2; side++)
		test->from[side] =
			test_judge(test->ends[side].counts.sent, &test->ends[!side].counts,
				   &job->manager->plan.fabric->health);
	test->measured = true;
	test->verdict = MAX(test->from[0].verdict, test->from[1].verdict);
	test->ended = test->verdict != TEST_BAD || !*test->via || test->partner_named ||
		      *test->failed_partner || !test_change_partner(test);
	if (test->ended)
		test_conclude(test);
	return true;
}

#define ROUND open_ends, start_sending, watch, close_ends, judge

static job_step *const steps[] = { ROUND, ROUND, NULL };

struct link_test *link_test_of(struct job *job)
{
	return job->report == test_report ? test_of(job) : NULL;
}

static void release(struct job *job)
{
	struct link_test *test = test_of(job);

	request_cancel(&test->ends[0].request);
	request_cancel(&test->ends[1].request);
	free(test);
}

static void read_input(struct link_test *test, const struct lyd_node *input)
{
	uint32_t frames = model_uint(input, "frames"), ms = model_uint(input, "duration-ms");

	test->frames = frames ? frames : ms ? UINT32_MAX : DEFAULT_FRAMES;
	test->ms = ms ? ms : frames ? LONGEST_MS : DEFAULT_MS;
	test->asked_mbps = model_uint(input, "rate-mbps");
	test->wanted_ber = strtod(model_string(input, "wanted-ber"), NULL);
}

void link_test_run(struct manager *manager, struct restconf_call *call,
		   const struct lyd_node *input)
{
	struct link_test *test = calloc(1, sizeof(*test));
	struct fabric_error error = { 0 };

	if (!test) {
		restconf_fail(call, RESTCONF_OPERATION_FAILED, NULL, "out of memory");
		return;
	}
	test->job = (struct job){
		.manager = manager, .step = steps, .report = test_report, .release = release
	};
	read_input(test, input);

	int err = test_find_ends(test, model_string(input, "link"), model_string(input, "partner"),
				 &error);

	if (err) {
		free(test);
		backend_fail(call, err, &error);
		return;
	}
	job_start(&test->job, manager, call, input, 0);
}
