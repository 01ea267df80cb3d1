/* What the counts of a link test or a training say about one direction of a cable. */
#pragma once

#include "common/json.h"
#include "model/fabric.h"

#define TEST_CONFIDENCE_PERCENT 95

/* The change of a NIC's counters. */
struct nic_change {
	bool has_fcs, has_fec;
	uint32_t fcs_errors, fec_corrected, fec_uncorrectable, missed;
};

/* What one end reports, as docs/manager-protocol.md has it. */
struct test_counts {
	uint32_t sent, us, traffic;
	uint32_t intact, damaged, corrected_words, uncorrectable_words;
	uint32_t arrived, ring_drops, uncounted, all_frames;
	struct nic_change nic;
};

struct training_report {
	bool present, passed;
	uint32_t size, expected;
	struct test_counts counts;
};

/* From best to worst. */
enum test_verdict {
	TEST_GOOD,
	TEST_MARGINAL,
	TEST_INCONCLUSIVE,
	TEST_BAD,
};

struct error_rate {
	double estimate, lower, upper;
};

struct test_result {
	enum test_verdict verdict;
	uint32_t frames, lost, damaged;
	uint32_t dropped_by_host; /* they crossed the cable, and nobody looked inside */
	uint32_t unaccounted;	  /* either the cable or the host has dropped them */
	uint32_t corrected_words, uncorrectable_words;
	struct nic_change nic;
	struct error_rate rate; /* of frames */
};

void test_counts_read(struct test_counts *counts, struct json_object *row,
		      struct json_error *error);
/* `row` is NULL if the port reports no training. */
void training_report_read(struct training_report *report, struct json_object *row,
			  struct json_error *error);

struct test_result test_judge(uint32_t sent, const struct test_counts *receiver,
			      const struct fabric_health *limits);
struct test_result training_judge(const struct training_report *sender,
				  const struct training_report *receiver,
				  const struct fabric_health *limits);
const char *test_verdict_name(enum test_verdict verdict);

/*
 * The exact (Clopper-Pearson) interval for independent errors. With none seen, all the doubt goes
 * to the upper bound.
 */
struct error_rate error_rate_of(uint32_t errors, uint32_t trials);
/* The rate of bit errors that would spoil this share of such frames. */
double bit_error_rate(double frame_rate, uint32_t frame_bits);
/* How many trials without an error show that the rate is below this one. */
double trials_needed(double rate);
