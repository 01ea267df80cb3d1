#include "ttpd/telemetry/telemetry.h"

#include <errno.h>
#include <stdlib.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/counters.h"
#include "common/histogram.h"
#include "common/tls.h"
#include "ttpd/interfaces.h"
#include "ttpd/manager_link.h"
#include "ttpd/report.h"
#include "ttpd/telemetry/exporter.h"
#include "ttpd/telemetry/metrics.h"
#include "xdp/ethtool.h"

struct telemetry {
	struct event *timer;
	struct exporter *exporter;
	time_t started;
	/* Some drivers ask their firmware, so we ask only when carrier has come. */
	struct speed {
		unsigned ifindex;
		uint64_t failures;
		uint32_t mbps;
	} speeds[PORTS_MAX];
};

/* A port's other drops are of good frames that it had received. */
static const struct {
	const char *key;
	enum reported_counter counter;
} drop_classes[] = {
	{ "dropped-short-frame", REPORTED_RX_ERRORS },
	{ "dropped-bad-length", REPORTED_RX_ERRORS },
	{ "dropped-bad-hello", REPORTED_RX_ERRORS },
	{ "dropped-bad-probe", REPORTED_RX_ERRORS },
	{ "dropped-bad-flit-frame", REPORTED_RX_ERRORS },
	{ "dropped-bad-flit", REPORTED_RX_ERRORS },
	{ "dropped-queue-full", REPORTED_TX_DISCARDS },
	{ "dropped-by-driver", REPORTED_TX_DISCARDS },
	{ "dropped-invalid-send-descriptor", REPORTED_TX_ERRORS },
};

static void extend_port(struct daemon *daemon, struct json_object *row)
{
	const char *name = json_object_get_string(json_object_object_get(row, "name"));
	int number = name ? tables_port(daemon->tables, name) : -ENODEV;

	if (number < 0)
		return;
	const struct kernel_link *link = &daemon->interfaces->port[number].link;
	uint64_t failures = json_number(json_object_object_get(row, "counters"), "link-failures");
	struct speed *speed = &daemon->telemetry->speeds[number];

	if (!link->carrier)
		*speed = (struct speed){ 0 };
	else if (speed->ifindex != link->ifindex || speed->failures != failures)
		*speed = (struct speed){ link->ifindex, failures, ethtool_speed_mbps(name) };
	if (speed->mbps)
		json_set_uint(row, "speed-mbps", speed->mbps);
	if (daemon->tables->port[number].pause)
		json_set_bool(row, "pause", daemon->tables->port[number].pause == PAUSE_ON);
}

static void sum_round_trips(struct datapath *datapath, void *argument)
{
	struct histogram *sums = argument;

	for (unsigned vc = 0; datapath->endpoint && vc < VC_COUNT; vc++) {
		const struct histogram *own = &endpoint_round_trips(datapath->endpoint)[vc];

		sums[vc].sum_ns += own->sum_ns;
		for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
			sums[vc].counts[i] += own->counts[i];
	}
}

static void add_round_trips(struct daemon *daemon, struct json_object *by_channel)
{
	static const char *const channels[VC_COUNT] = {
		[VC_NORMAL] = "normal", [VC_URGENT] = "urgent", [VC_BULK] = "bulk"
	};
	struct histogram histograms[VC_COUNT] = { 0 };

	workers_call(&daemon->workers, sum_round_trips, histograms);
	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		struct json_object *entry = json_set_object(by_channel, channels[vc]);
		struct json_object *counts = json_set_array(entry, "counts");

		json_set_uint(entry, "sum-ns", histograms[vc].sum_ns);
		for (unsigned i = 0; counts && i < HISTOGRAM_BUCKETS; i++)
			json_object_array_add(counts,
					      json_object_new_uint64(histograms[vc].counts[i]));
	}
}

static void add_manager(struct daemon *daemon, struct json_object *stats)
{
	struct tls *tls = manager_link_tls(daemon->manager);

	json_set_string(stats, "manager-problem", manager_link_problem(daemon->manager));
	if (!tls)
		return;
	struct tls_expiry expiry = tls_expiry(tls);
	struct json_object *certificate = json_set_object(stats, "certificate");

	json_set_uint(certificate, "expires", (uint64_t)expiry.own);
	json_set_uint(certificate, "ca-expires", (uint64_t)expiry.authority);
}

struct json_object *telemetry_stats(struct daemon *daemon)
{
	struct json_object *stats = report_stats(daemon);
	struct json_object *ports = json_object_object_get(stats, "ports");

	if (!stats)
		return NULL;
	json_set_uint(stats, "time-us", clock_now() / USEC);
	json_set_uint(stats, "started", (uint64_t)daemon->telemetry->started);
	if (daemon->tables->id && !daemon->tables->standalone)
		json_set_uint(stats, "fabric-mtu", daemon->tables->mtu);
	for (size_t i = 0; i < json_length(ports); i++)
		extend_port(daemon, json_object_array_get_idx(ports, i));
	add_round_trips(daemon, json_set_object(stats, "round-trips"));
	if (daemon->manager)
		add_manager(daemon, stats);
	return stats;
}

static int write_metrics(void *daemon, struct evbuffer *out)
{
	struct json_object *stats = telemetry_stats(daemon);
	int err = metrics_of_stats(stats, out);

	json_object_put(stats);
	return err;
}

struct json_object *telemetry_metrics(struct daemon *daemon)
{
	struct evbuffer *text = evbuffer_new();
	struct json_object *answer = NULL;

	if (!text)
		return NULL;
	if (!write_metrics(daemon, text) && !evbuffer_add(text, "", 1)) {
		answer = json_object_new_object();
		json_set_string(answer, "text", (const char *)evbuffer_pullup(text, -1));
	}
	evbuffer_free(text);
	return answer;
}

static enum reported_counter class_of_drop(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(drop_classes); i++)
		if (!strcmp(key, drop_classes[i].key))
			return drop_classes[i].counter;
	return REPORTED_RX_DISCARDS;
}

static void copy_member(struct json_object *to, struct json_object *from, const char *key)
{
	struct json_object *value = json_object_object_get(from, key);

	if (to && value)
		json_object_object_add(to, key, json_object_get(value));
}

static void summarise_port(struct json_object *rows, struct json_object *port)
{
	const char *name = json_object_get_string(json_object_object_get(port, "name"));
	struct json_object *counters = json_object_object_get(port, "counters");
	uint64_t values[REPORTED_COUNT];

	if (!name || !counters)
		return;
	struct json_object *row = json_set_object(rows, name);

	for (enum reported_counter i = 0; i < REPORTED_COUNT; i++)
		values[i] = json_number(counters, reported_counter_key(i));
	json_object_object_foreach(counters, key, value)
		if (counter_drop_reason(key))
			values[class_of_drop(key)] += json_object_get_uint64(value);
	for (enum reported_counter i = 0; i < REPORTED_COUNT; i++)
		if (values[i])
			json_set_uint(row, reported_counter_key(i), values[i]);
	copy_member(row, port, "speed-mbps");
}

static void summarise_node(struct json_object *totals, struct json_object *counters)
{
	if (!counters)
		return;
	copy_member(totals, counters, "payload-bytes-sent");
	copy_member(totals, counters, "payload-bytes-received");
	copy_member(totals, counters, "frames-sent");
	copy_member(totals, counters, "frames-replayed");
	copy_member(totals, counters, "peers-failed");
	json_object_object_foreach(counters, key, value)
		if (counter_drop_reason(key) && json_object_get_uint64(value))
			copy_member(totals, counters, key);
}

/* The manager parses this for every node, so it leaves out what is zero. */
static struct json_object *counters_message(struct json_object *stats)
{
	struct json_object *message = channel_message("counters");
	struct json_object *ports = json_object_object_get(stats, "ports");
	struct json_object *rows = json_set_object(message, "ports");

	copy_member(message, stats, "time-us");
	copy_member(message, stats, "started");
	copy_member(message, stats, "certificate");
	summarise_node(json_set_object(message, "node"), json_object_object_get(stats, "counters"));
	for (size_t i = 0; i < json_length(ports); i++)
		summarise_port(rows, json_object_array_get_idx(ports, i));
	return message;
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct daemon *daemon = context;

	event_after(daemon->telemetry->timer, COUNTERS_INTERVAL);
	if (!manager_link_connected(daemon->manager))
		return;
	struct json_object *stats = telemetry_stats(daemon);

	if (stats)
		manager_link_send(daemon->manager, counters_message(stats));
	json_object_put(stats);
}

int telemetry_start(struct daemon *daemon)
{
	struct telemetry *telemetry = daemon->telemetry = calloc(1, sizeof(*telemetry));

	if (telemetry)
		telemetry->timer = evtimer_new(daemon->events, on_timer, daemon);
	if (!telemetry || !telemetry->timer) {
		log_error("out of memory");
		return -ENOMEM;
	}
	telemetry->started = time(NULL);
	/* Nodes that are started together must not report together. */
	if (daemon->manager)
		event_after(telemetry->timer, mix64(clock_now()) % COUNTERS_INTERVAL);
	if (!daemon->settings->metrics[0])
		return 0;
	return exporter_open(&telemetry->exporter, daemon->events, daemon->settings->metrics,
			     write_metrics, daemon);
}

void telemetry_stop(struct daemon *daemon)
{
	if (!daemon->telemetry)
		return;
	exporter_close(daemon->telemetry->exporter);
	event_release(daemon->telemetry->timer);
	free(daemon->telemetry);
}
