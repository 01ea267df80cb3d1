#include "cli/top/rates.h"

#include <stdlib.h>
#include <string.h>

#include "common/counters.h"
#include "common/histogram.h"

/* Counters at two times. */
struct span {
	struct json_object *before, *now;
	double seconds;
};

static struct span within(struct span span, const char *key)
{
	return (struct span){ member_of(span.before, key), member_of(span.now, key), span.seconds };
}

static double per_second(struct span counters, const char *key)
{
	uint64_t before = json_number(counters.before, key), now = json_number(counters.now, key);

	return (double)(now - MIN(before, now)) / counters.seconds;
}

static void set_rate(struct json_object *object, const char *key, double rate)
{
	json_object_object_add(object, key, cli_json_decimal(rate, rate > 0 && rate < 10 ? 1 : 0));
}

static void copy_as(struct json_object *to, const char *key, struct json_object *value)
{
	if (value)
		json_object_object_add(to, key, json_object_get(value));
}

/* `by_reason`, unless NULL, gets those that are not zero. Returns their sum. */
static double drop_rates(struct span counters, struct json_object *by_reason)
{
	double sum = 0;

	if (!json_object_is_type(counters.now, json_type_object))
		return 0;
	json_object_object_foreach(counters.now, key, value) {
		double rate = value && counter_drop_reason(key) ? per_second(counters, key) : 0;

		if (by_reason && rate > 0)
			set_rate(by_reason, counter_drop_reason(key), rate);
		sum += rate;
	}
	return sum;
}

static void set_place(struct json_object *object, const char *key, const char *node,
		      const char *port)
{
	char text[512];

	snprintf(text, sizeof(text), "%s:%s", node, port);
	json_set_string(object, key, text);
}

static void describe_port(struct json_object *row, struct span port)
{
	struct json_object *far = member_of(port.now, "neighbour"),
			   *lldp = member_of(port.now, "lldp");
	struct json_object *paced = member_of(port.now, "rate-mbps");
	struct span counters = within(port, "counters");

	copy_as(row, "name", member_of(port.now, "name"));
	copy_as(row, "state", member_of(port.now, "state"));
	copy_as(row, "speed-mbps", paced ? paced : member_of(port.now, "speed-mbps"));
	if (far)
		set_place(row, "neighbour", json_text(far, "node", json_text(far, "id", "?")),
			  json_text(far, "port", "?"));
	else if (lldp)
		set_place(row, "neighbour", json_text(lldp, "system", "?"),
			  json_text(lldp, "port", "?"));
	if (!counters.before)
		return;
	set_rate(row, "rx-bps", 8 * per_second(counters, "rx-bytes"));
	set_rate(row, "tx-bps", 8 * per_second(counters, "tx-bytes"));
	set_rate(row, "rx-frames-per-second", per_second(counters, "rx-frames"));
	set_rate(row, "tx-frames-per-second", per_second(counters, "tx-frames"));
	set_rate(row, "drops-per-second", drop_rates(counters, NULL));
}

static struct json_object *port_named(struct json_object *stats, const char *name)
{
	json_for_each(port, member_of(stats, "ports"))
		if (!strcmp(name_of(port), name))
			return port;
	return NULL;
}

static uint64_t count_in_bucket(struct json_object *stats, unsigned bucket)
{
	struct json_object *channels = member_of(stats, "round-trips");
	uint64_t sum = 0;

	if (!json_object_is_type(channels, json_type_object))
		return 0;
	json_object_object_foreach(channels, name, channel) {
		struct json_object *counts = member_of(channel, "counts");

		if (name && bucket < json_length(counts))
			sum += json_object_get_uint64(json_object_array_get_idx(counts, bucket));
	}
	return sum;
}

/* Each percentile is the end of its bucket. */
static void describe_round_trips(struct json_object *node, struct span stats)
{
	uint64_t up_to[HISTOGRAM_BUCKETS], total = 0;
	unsigned median = 0, high = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint64_t now = count_in_bucket(stats.now, i);

		total += now - MIN(count_in_bucket(stats.before, i), now);
		up_to[i] = total;
	}
	if (!total)
		return;
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		median += up_to[i] * 2 < total;
		high += up_to[i] * 100 < total * 99;
	}
	struct json_object *times = json_set_object(node, "rtt-under-us");

	json_set_uint(times, "p50", histogram_bound_us(median));
	json_set_uint(times, "p99", histogram_bound_us(high));
}

struct json_object *rates_of_node(struct json_object *before, struct json_object *now)
{
	static const char *const identity[] = { "id", "role", "pod", "manager", "applications" };
	uint64_t from = json_number(before, "time-us"), to = json_number(now, "time-us");
	bool continues =
		from && to > from && json_number(before, "started") == json_number(now, "started");
	struct span stats = { continues ? before : NULL, now, (double)(to - from) / 1e6 };
	struct span counters = within(stats, "counters");
	struct json_object *node = json_object_new_object();

	copy_as(node, "name", member_of(now, "node"));
	for (size_t i = 0; i < ARRAY_SIZE(identity); i++)
		copy_as(node, identity[i], member_of(now, identity[i]));
	if (continues) {
		set_rate(node, "sent-bps", 8 * per_second(counters, "payload-bytes-sent"));
		set_rate(node, "received-bps", 8 * per_second(counters, "payload-bytes-received"));
		set_rate(node, "replays-per-second", per_second(counters, "frames-replayed"));
		drop_rates(counters, json_set_object(node, "drops-per-second"));
		describe_round_trips(node, stats);
	}
	struct json_object *rows = json_set_array(node, "ports");

	json_for_each(port, member_of(now, "ports"))
		describe_port(json_append_object(rows),
			      (struct span){ port_named(stats.before, name_of(port)), port,
					     stats.seconds });
	sort_by_name(rows);
	return node;
}

static bool is_well(struct json_object *link)
{
	const char *state = json_text(link, "state", "");

	return !strcmp(state, "up") || !strcmp(state, "standby");
}

/* In whole percent, so that rows with nearly the same load do not trade places all the time. */
static uint64_t load_of(struct json_object *link)
{
	uint64_t busier = MAX(json_number(link, "a-to-b-bps"), json_number(link, "b-to-a-bps"));
	uint64_t mbps = json_number(link, "speed-mbps");

	return busier / (10000 * (mbps ? mbps : 1000));
}

static int compare_links(const void *left, const void *right)
{
	struct json_object *a = *(struct json_object *const *)left;
	struct json_object *b = *(struct json_object *const *)right;

	if (is_well(a) != is_well(b))
		return is_well(a) - is_well(b);
	if (load_of(a) != load_of(b))
		return load_of(a) < load_of(b) ? 1 : -1;
	return strverscmp(name_of(a), name_of(b));
}

struct json_object *rates_of_fabric(struct json_object *links)
{
	struct json_object *fabric = json_object_new_object();
	struct json_object *states = json_set_object(fabric, "states");
	struct json_object *rows = json_set_array(fabric, "links");

	json_for_each(link, links) {
		struct json_object *row = json_append_object(rows);
		const char *state = json_text(link, "state", "unknown");

		json_set_uint(states, state, json_number(states, state) + 1);
		copy_as(row, "name", member_of(link, "name"));
		json_set_string(row, "state", state);
		copy_as(row, "speed-mbps", member_of(link, "speed-mbps"));
		for (int side = 0; side < 2; side++) {
			struct json_object *end = member_of(link, side ? "b" : "a");

			set_place(row, side ? "b" : "a", json_text(end, "node", "?"),
				  json_text(end, "port", "?"));
			if (member_of(end, "tx-bps"))
				json_set_uint(row, side ? "b-to-a-bps" : "a-to-b-bps",
					      json_number(end, "tx-bps"));
		}
	}
	if (rows)
		json_object_array_sort(rows, compare_links);
	return fabric;
}
