#include "fabricmgr/link_test/output.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "fabricmgr/links.h"
#include "fabricmgr/output.h"

/* The type `probability` has 18 decimals. Four significant ones are more than is known. */
#define WHOLE	    UINT64_C(1000000000000000000)
#define SIGNIFICANT 10000

static void output_probability(struct lyd_node *parent, const char *name, const char *suffix,
			       double value)
{
	double digits = value * (double)WHOLE;
	uint64_t scale = 1;
	char leaf[64], text[48];

	while (digits >= SIGNIFICANT) {
		digits /= 10;
		scale *= 10;
	}
	uint64_t parts = (uint64_t)llround(digits) * scale;

	snprintf(leaf, sizeof(leaf), "%s%s", name, suffix);
	snprintf(text, sizeof(text), "%" PRIu64 ".%018" PRIu64, parts / WHOLE, parts % WHOLE);
	output_string(parent, leaf, text);
}

void test_output_rate(struct lyd_node *parent, const char *name, struct error_rate rate)
{
	output_probability(parent, name, "", rate.estimate);
	output_probability(parent, name, "-lower", rate.lower);
	output_probability(parent, name, "-upper", rate.upper);
}

struct lyd_node *test_output_direction(struct lyd_node *parent, int side,
				       const struct test_result *result)
{
	struct lyd_node *direction = output_container(parent, side ? "b-to-a" : "a-to-b");

	output_uint(direction, "frames", result->frames);
	output_uint(direction, "lost-frames", result->lost);
	output_uint(direction, "damaged-frames", result->damaged);
	if (result->unaccounted)
		output_uint(direction, "unaccounted-frames", result->unaccounted);
	output_uint(direction, "corrected-words", result->corrected_words);
	output_uint(direction, "uncorrectable-words", result->uncorrectable_words);
	if (result->nic.has_fcs)
		output_uint(direction, "fcs-errors", result->nic.fcs_errors);
	if (result->nic.has_fec) {
		output_uint(direction, "fec-corrected", result->nic.fec_corrected);
		output_uint(direction, "fec-uncorrectable", result->nic.fec_uncorrectable);
	}
	test_output_rate(direction, "frame-error-rate", result->rate);
	return direction;
}

void test_output_training(const struct manager *manager, const struct fabric_link *link,
			  struct lyd_node *entry)
{
	const struct port_report *ends[2] = { link_end_report(manager, &link->ends[0]),
					      link_end_report(manager, &link->ends[1]) };

	if (!ends[0] || !ends[1] || !ends[0]->training.present || !ends[1]->training.present)
		return;

	struct lyd_node *training = output_container(entry, "training");

	for (int side = 0; training && side < 2; side++) {
		const struct training_report *sender = &ends[side]->training;
		struct test_result result = training_judge(sender, &ends[!side]->training,
							   &manager->plan.fabric->health);
		struct lyd_node *direction = test_output_direction(training, side, &result);

		output_bool(direction, "passed", sender->passed);
		output_uint(direction, "frame-size", sender->size);
	}
}
