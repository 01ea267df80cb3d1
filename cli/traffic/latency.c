#include "cli/traffic/latency.h"

#include "cli/output.h"
#include "cli/parse.h"
#include "common/json.h"

#define STEPS (UINT64_C(1) << LATENCY_BITS)

void latency_add(struct latency *latency, uint64_t ns)
{
	unsigned shift = 63 - (unsigned)__builtin_clzll(ns | STEPS) - LATENCY_BITS;

	latency->buckets[shift * STEPS + (ns >> shift)]++;
	latency->min_ns = latency->count++ ? MIN(latency->min_ns, ns) : ns;
	latency->max_ns = MAX(latency->max_ns, ns);
}

static uint64_t bucket_middle(uint64_t bucket)
{
	uint64_t shift = MAX(bucket / STEPS, 1) - 1;

	return ((bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t latency_percentile(const struct latency *latency, unsigned percent)
{
	uint64_t rank = (latency->count * percent + 99) / 100, seen = 0, bucket = 0;

	if (rank == 0 || rank >= latency->count)
		return rank ? latency->max_ns : latency->min_ns;
	while ((seen += latency->buckets[bucket]) < rank)
		bucket++;
	return CLAMP(bucket_middle(bucket), latency->min_ns, latency->max_ns);
}

void latency_report(const struct latency *latency, struct json_object *report)
{
	static const struct {
		const char *key;
		unsigned percent;
	} members[] = { { "min", 0 }, { "p50", 50 }, { "p99", 99 }, { "max", 100 } };
	struct json_object *rtt = json_set_object(report, "rtt-us");

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		double us = (double)latency_percentile(latency, members[i].percent) / USEC;

		json_object_object_add(rtt, members[i].key,
				       latency->count ? cli_json_decimal(us, 2) : NULL);
	}
}

void latency_print(const struct latency *latency)
{
	if (latency->count)
		cli_print("round trip: min %s, median %s, p99 %s, max %s",
			  format_quantity(QUANTITY_DURATION, latency->min_ns).text,
			  format_quantity(QUANTITY_DURATION, latency_percentile(latency, 50)).text,
			  format_quantity(QUANTITY_DURATION, latency_percentile(latency, 99)).text,
			  format_quantity(QUANTITY_DURATION, latency->max_ns).text);
}
