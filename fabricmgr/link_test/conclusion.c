/* What came of a link test: its verdict in words, its output, and its event. */
#include <math.h>

#include "fabricmgr/events.h"
#include "fabricmgr/link_test/link_test.h"
#include "fabricmgr/link_test/output.h"
#include "fabricmgr/output.h"

#define MILLION 1e6

static void say_errors(struct link_test *test, int side)
{
	const struct test_result *result = &test->from[side];
	const char *from = test->ends[side].node, *to = test->ends[!side].node;
	struct job *job = &test->job;

	if (result->lost || result->damaged)
		job_say(job, "%s -> %s lost %u and damaged %u of %u frames", from, to, result->lost,
			result->damaged, result->frames);
	if (result->nic.fcs_errors || result->nic.fec_uncorrectable)
		job_say(job, "the NIC of %s counted %u FCS errors and %u uncorrectable blocks", to,
			result->nic.fcs_errors, result->nic.fec_uncorrectable);
	if (result->verdict != TEST_INCONCLUSIVE)
		return;
	if (!result->frames)
		job_say(job, "the driver of %s took no frame", from);
	else
		job_say(job,
			"%s was too busy to account for %u frames, so lower the rate or drain the "
			"link",
			to, result->unaccounted + result->dropped_by_host);
}

static bool has_only_lost(const struct link_test *test)
{
	for (const struct test_result *from = test->from; from < test->from + 2; from++)
		if (from->damaged || from->nic.fcs_errors || from->nic.fec_uncorrectable)
			return false;
	return true;
}

/* Why frames that failed across a switch do not convict the link; NULL if they do. */
static const char *doubt_across_switch(const struct link_test *test)
{
	if (test->over_udp && !test->ends[0].counts.intact && !test->ends[1].counts.intact)
		return "if that is a router, it passes no test frames, and only the probes of "
		       "'ttpcli link show' can judge the link";
	if (!*test->failed_partner)
		return "the fault may be in the switch or in the partner's cable too, so test with "
		       "another partner";
	if (test->ends[test->own_side].counts.traffic && has_only_lost(test))
		return "the switch may have dropped them for congestion, so drain the link and "
		       "test "
		       "again";
	return NULL;
}

static void say_if_short(struct link_test *test)
{
	const struct fabric_health *limits = &test->job.manager->plan.fabric->health;
	uint32_t limit_ppm = MAX(MIN(limits->loss_ppm, limits->corrupt_ppm), 1);
	double limit = limit_ppm / MILLION;

	if (MAX(test->from[0].rate.upper, test->from[1].rate.upper) <= limit)
		return;
	if (test->verdict == TEST_GOOD)
		job_say(&test->job, "to show that it meets the limit of %u ppm takes %.0f frames",
			limit_ppm, trials_needed(limit));
	else
		job_say(&test->job, "a longer test would show whether it meets the limit of %u ppm",
			limit_ppm);
}

void test_conclude(struct link_test *test)
{
	static const char *const findings[] = {
		[TEST_GOOD] = "is good",
		[TEST_MARGINAL] = "has errors, but few enough for the fabric's limits",
		[TEST_INCONCLUSIVE] = "could not be judged",
		[TEST_BAD] = "is bad",
	};
	const char *doubt =
		*test->via && test->verdict == TEST_BAD ? doubt_across_switch(test) : NULL;
	struct job *job = &test->job;

	if (doubt)
		test->verdict = TEST_INCONCLUSIVE;
	job_say(job, "link %s %s", test->link, findings[test->verdict]);
	say_errors(test, 0);
	say_errors(test, 1);
	if (*test->via)
		job_say(job, "the frames also crossed %s and link %s", test->via, test->partner);
	if (*test->failed_partner)
		job_say(job,
			test->verdict <= TEST_MARGINAL
				? "the test failed by way of link %s, so test that one"
				: "by way of link %s it failed too",
			test->failed_partner);
	if (doubt)
		job_say(job, "%s", doubt);
	if (test->verdict <= TEST_MARGINAL)
		say_if_short(test);
	if (test->slowed)
		job_say(job, "the rate was held to what the ports could spare");
}

static void output_direction(const struct link_test *test, int side)
{
	const struct test_result *result = &test->from[side];
	struct lyd_node *direction = test_output_direction(test->job.output, side, result);
	uint32_t bits = test_frame_bits(test), us = MAX(test->ends[side].counts.us, 1);
	double mbps = (double)result->frames * bits / us;

	output_string(direction, "from", test->ends[side].node);
	output_string(direction, "to", test->ends[!side].node);
	output_string(direction, "verdict", test_verdict_name(result->verdict));
	output_uint(direction, "dropped-by-host", result->dropped_by_host);
	output_uint(direction, "duration-ms", us / 1000);
	output_uint(direction, "rate-mbps", (uint32_t)MIN(round(mbps), UINT32_MAX));
	test_output_rate(direction, "bit-error-rate",
			 (struct error_rate){ bit_error_rate(result->rate.estimate, bits),
					      bit_error_rate(result->rate.lower, bits),
					      bit_error_rate(result->rate.upper, bits) });
	if (result->frames)
		output_uint(direction, "seconds-for-wanted-ber",
			    (uint32_t)MIN(ceil(trials_needed(test->wanted_ber) / (mbps * MILLION)),
					  UINT32_MAX));
}

void test_report(struct job *job)
{
	const struct link_test *test = link_test_of(job);

	output_string(job->output, "verdict", test_verdict_name(test->verdict));
	output_string(job->output, "partner", test->partner);
	events_add(job->manager, test->verdict == TEST_GOOD ? EVENT_INFO : EVENT_WARNING,
		   "link-test", test->link, "%s; tested by %s", job->message,
		   restconf_user(job->call));
	if (!test->measured)
		return;
	output_uint(job->output, "frame-size", test->size);
	output_uint(job->output, "confidence-percent", TEST_CONFIDENCE_PERCENT);
	output_direction(test, 0);
	output_direction(test, 1);
}
