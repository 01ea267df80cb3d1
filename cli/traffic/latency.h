/* Percentiles of round trips, within 0.4%, in the same memory for any number of samples. */
#pragma once

#include <json-c/json.h>
#include <stdint.h>

/* Each doubling of the time has 2^LATENCY_BITS buckets. */
#define LATENCY_BITS 7

/* Start it zeroed. */
struct latency {
	uint64_t count, min_ns, max_ns;
	uint64_t buckets[(64 - LATENCY_BITS + 1) << LATENCY_BITS];
};

void latency_add(struct latency *latency, uint64_t ns);
/* The time that this many percent of the samples did not exceed; 0 if there are none. */
uint64_t latency_percentile(const struct latency *latency, unsigned percent);

/* Adds "rtt-us": {"min", "p50", "p99", "max"}, whose members are null without samples. */
void latency_report(const struct latency *latency, struct json_object *report);
void latency_print(const struct latency *latency);
