#include "fabricmgr/link_test/result.h"

#include <math.h>

#include "common/util.h"

#define DOUBT	   (1 - TEST_CONFIDENCE_PERCENT / 100.0)
#define BISECTIONS 48
#define NEGLIGIBLE 1e-9
#define MILLION	   UINT64_C(1000000)

static uint32_t read_count(struct json_object *row, const char *key, struct json_error *error)
{
	uint64_t count = json_get_uint(row, key, 0, UINT64_MAX, 0, error);

	return (uint32_t)MIN(count, UINT32_MAX);
}

void test_counts_read(struct test_counts *counts, struct json_object *row, struct json_error *error)
{
	struct json_object *nic = json_get(row, "nic", json_type_object, error);

	counts->sent = read_count(row, "sent", error);
	counts->us = read_count(row, "us", error);
	counts->traffic = read_count(row, "traffic", error);
	counts->intact = read_count(row, "intact", error);
	counts->damaged = read_count(row, "damaged", error);
	counts->corrected_words = read_count(row, "corrected-words", error);
	counts->uncorrectable_words = read_count(row, "uncorrectable-words", error);
	counts->arrived = read_count(row, "arrived", error);
	counts->ring_drops = read_count(row, "ring-drops", error);
	counts->uncounted = read_count(row, "uncounted", error);
	counts->all_frames = read_count(row, "all-frames", error);
	counts->nic.has_fcs = json_object_object_get(nic, "fcs-errors");
	counts->nic.has_fec = json_object_object_get(nic, "fec-uncorrectable");
	counts->nic.fcs_errors = read_count(nic, "fcs-errors", error);
	counts->nic.fec_corrected = read_count(nic, "fec-corrected", error);
	counts->nic.fec_uncorrectable = read_count(nic, "fec-uncorrectable", error);
	counts->nic.missed = read_count(nic, "missed", error);
}

void training_report_read(struct training_report *report, struct json_object *row,
			  struct json_error *error)
{
	report->present = row;
	report->passed = json_get_bool(row, "passed", false, error);
	report->size = (uint32_t)json_get_uint(row, "size", 0, UINT16_MAX, 0, error);
	report->expected = (uint32_t)json_get_uint(row, "expected", 0, UINT16_MAX, 0, error);
	test_counts_read(&report->counts, row, error);
	report->counts.sent = MIN(report->counts.sent, UINT16_MAX);
	report->counts.intact = MIN(report->counts.intact, report->expected);
}

/* The chance of at most k errors in n trials. For p >= k / n, where the terms fall from k down. */
static double chance_of_at_most(uint32_t k, uint32_t n, double p)
{
	double rest = n - k;
	double term = exp(lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(rest + 1) + k * log(p) +
			  rest * log1p(-p));
	double sum = term;

	for (uint32_t i = k; i && term > sum * NEGLIGIBLE; i--) {
		term *= i * (1 - p) / ((n - i + 1.0) * p);
		sum += term;
	}
	return sum;
}

static double upper_bound(uint32_t k, uint32_t n)
{
	double low = (double)k / n, high = 1;

	for (unsigned i = 0; i < BISECTIONS && k < n; i++) {
		double middle = (low + high) / 2;

		if (chance_of_at_most(k, n, middle) > DOUBT / 2)
			low = middle;
		else
			high = middle;
	}
	return high;
}

struct error_rate error_rate_of(uint32_t errors, uint32_t trials)
{
	if (!errors)
		return (struct error_rate){ .upper = trials ? -expm1(log(DOUBT) / trials) : 1 };
	return (struct error_rate){ .estimate = (double)errors / trials,
				    .lower = 1 - upper_bound(trials - errors, trials),
				    .upper = upper_bound(errors, trials) };
}

double bit_error_rate(double frame_rate, uint32_t frame_bits)
{
	return frame_rate < 1 ? -expm1(log1p(-frame_rate) / frame_bits) : 1;
}

double trials_needed(double rate)
{
	return ceil(log(DOUBT) / log1p(-rate));
}

static uint32_t take(uint32_t *left, uint64_t most)
{
	uint32_t taken = (uint32_t)MIN(*left, most);

	*left -= taken;
	return taken;
}

static bool exceeds(uint64_t errors, uint64_t frames, uint32_t limit_ppm)
{
	return errors * MILLION > frames * limit_ppm;
}

static enum test_verdict verdict_of(const struct test_result *result,
				    const struct test_counts *receiver,
				    const struct fabric_health *limits)
{
	/* The NIC counts for all that the port receives, and not for the test alone. */
	uint32_t nic_errors = MAX(result->nic.fcs_errors, result->nic.fec_uncorrectable);
	uint64_t nic_frames = MAX((uint64_t)receiver->all_frames + nic_errors, result->frames);

	if (exceeds(result->lost, result->frames, limits->loss_ppm) ||
	    exceeds(result->damaged, result->frames - result->dropped_by_host,
		    limits->corrupt_ppm) ||
	    exceeds(nic_errors, nic_frames, limits->corrupt_ppm))
		return TEST_BAD;
	if (!receiver->intact ||
	    exceeds(result->lost + result->unaccounted, result->frames, limits->loss_ppm))
		return TEST_INCONCLUSIVE;
	return result->lost || result->damaged || nic_errors ? TEST_MARGINAL : TEST_GOOD;
}

/* Frames that the host dropped may have been damaged, so they are no part of the sample. */
static struct error_rate rate_among_examined(const struct test_result *result, uint32_t lost)
{
	uint32_t examined = result->frames - result->dropped_by_host;

	if (result->dropped_by_host)
		lost = (uint32_t)(((uint64_t)lost * examined + result->frames - 1) /
				  result->frames);
	return error_rate_of(lost + result->damaged, examined);
}

struct test_result test_judge(uint32_t sent, const struct test_counts *receiver,
			      const struct fabric_health *limits)
{
	struct test_result result = { .frames = MAX(sent, receiver->intact), .nic = receiver->nic };
	uint64_t seen = (uint64_t)receiver->intact + receiver->damaged;
	uint32_t missing = result.frames - receiver->intact;

	/* Anybody can send damaged frames, and XDP counts forged ones too. So neither is enough. */
	result.damaged = take(&missing, receiver->damaged);
	result.dropped_by_host =
		take(&missing,
		     MIN(receiver->arrived - MIN(seen, receiver->arrived), receiver->ring_drops));
	result.unaccounted = take(&missing, (uint64_t)receiver->uncounted + receiver->nic.missed);
	result.lost = missing;
	if (result.damaged) {
		result.corrected_words = receiver->corrected_words;
		result.uncorrectable_words = receiver->uncorrectable_words;
	}

	result.rate = rate_among_examined(&result, result.lost);
	if (result.unaccounted)
		result.rate.upper =
			rate_among_examined(&result, result.lost + result.unaccounted).upper;
	result.verdict = verdict_of(&result, receiver, limits);
	return result;
}

/* A sender goes on until it hears that its training has passed. Those last probes do not count. */
struct test_result training_judge(const struct training_report *sender,
				  const struct training_report *receiver,
				  const struct fabric_health *limits)
{
	return test_judge(sender->passed ? receiver->expected : sender->counts.sent,
			  &receiver->counts, limits);
}

const char *test_verdict_name(enum test_verdict verdict)
{
	static const char *const names[] = {
		[TEST_GOOD] = "good",
		[TEST_MARGINAL] = "marginal",
		[TEST_INCONCLUSIVE] = "inconclusive",
		[TEST_BAD] = "bad",
	};

	return names[verdict];
}
