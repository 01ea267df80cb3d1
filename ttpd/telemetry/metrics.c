#include "ttpd/telemetry/metrics.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "common/counters.h"
#include "common/metrics.h"
#include "ttpd/port/counters.h"

#define KEY_MAX 96

static struct json_object *member(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

/* Adds a member times `scale`, if it is there. */
static void add_member(struct metrics *metrics, struct metric metric, const struct labels *labels,
		       struct json_object *object, const char *key, double scale)
{
	if (member(object, key))
		metrics_real(metrics, metric, labels,
			     json_object_get_double(member(object, key)) * scale);
}

static bool is_port_counter(const char *key)
{
#define X(name, text) text,
	static const char *const keys[] = { PORT_COUNTERS(X) };
#undef X

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

/* The unit comes last: payload-bytes-sent is ttpd_endpoint_payload_sent_bytes_total. */
static void name_counter(char *name, size_t size, const char *scope, const char *key)
{
	static const char unit[] = "bytes-";
	const char *at = strstr(key, unit);

	if (at)
		snprintf(name, size, "ttpd_%s_%.*s%s_bytes_total", scope, (int)(at - key), key,
			 at + strlen(unit));
	else
		snprintf(name, size, "ttpd_%s_%s_total", scope, key);
	for (; *name; name++)
		if (!isalnum((unsigned char)*name))
			*name = '_';
}

/* Whatever `ttpcli stats` counts becomes a metric, with no list to keep. */
static void add_counter(struct metrics *metrics, const char *scope, const struct labels *labels,
			const char *key, struct json_object *value)
{
	const char *reason = counter_drop_reason(key);
	char name[2 * KEY_MAX], help[2 * KEY_MAX];
	struct labels all;

	name_counter(name, sizeof(name), scope, reason ? "dropped-frames" : key);
	if (reason)
		snprintf(help, sizeof(help), "Frames that the %s dropped, by reason.", scope);
	else
		snprintf(help, sizeof(help), "The %s's counter %s, as in ttpcli stats.", scope,
			 key);
	metrics_uint(metrics, METRIC(name, help), labels_extend(&all, labels, "reason", reason),
		     json_object_get_uint64(value));
}

static void add_health(struct metrics *metrics, const struct labels *labels,
		       struct json_object *port)
{
	static const char *const directions[] = { "tx", "rx" };
	struct labels more;

	for (size_t i = 0; i < ARRAY_SIZE(directions); i++) {
		struct json_object *figures = member(port, directions[i]);

		labels_extend(&more, labels, "direction", directions[i]);
		add_member(metrics,
			   METRIC("ttpd_port_loss_ratio", "Recent loss, congestion apart."), &more,
			   figures, "loss-ppm", 1e-6);
		add_member(metrics,
			   METRIC("ttpd_port_corruption_ratio", "Frames recently damaged."), &more,
			   figures, "corrupt-ppm", 1e-6);
	}
	add_member(metrics, METRIC("ttpd_port_round_trip_seconds", "Across the link and back."),
		   labels, port, "delay-us", 1e-6);
}

static void add_port(struct metrics *metrics, struct json_object *port)
{
	struct json_object *neighbour = member(port, "neighbour"), *lldp = member(port, "lldp");
	struct labels labels, more;

	labels_set(&labels, "port", json_text(port, "name", NULL));
	labels_extend(&more, &labels, "mode", json_text(port, "mode", NULL), "neighbour",
		      neighbour ? json_text(neighbour, "node", NULL)
				: json_text(lldp, "system", NULL),
		      "neighbour_port", json_text(neighbour ? neighbour : lldp, "port", NULL));
	metrics_uint(metrics, METRIC("ttpd_port_info", "How a port is driven, and where it leads."),
		     &more, 1);
	metrics_uint(metrics, METRIC("ttpd_port_state", "1 for the state that a port is in."),
		     labels_extend(&more, &labels, "state", json_text(port, "state", NULL)), 1);
	add_member(metrics, METRIC("ttpd_port_usable", "Whether a port carries traffic."), &labels,
		   port, "usable", 1);
	add_member(metrics, METRIC("ttpd_port_carrier", "Whether a port has carrier."), &labels,
		   port, "carrier", 1);
	add_member(metrics, METRIC("ttpd_port_mtu_bytes", "The interface's MTU."), &labels, port,
		   "mtu", 1);
	add_member(metrics,
		   METRIC("ttpd_port_speed_bytes_per_second",
			  "The rate to which a port is paced, or else the NIC's speed."),
		   &labels, port, member(port, "rate-mbps") ? "rate-mbps" : "speed-mbps", 1e6 / 8);
	add_health(metrics, &labels, port);
	if (!member(port, "counters"))
		return;
	json_object_object_foreach(member(port, "counters"), key, value)
		add_counter(metrics, "port", &labels, key, value);
}

static void add_worker(struct metrics *metrics, struct json_object *worker)
{
	struct labels labels, more;

	labels_set(&labels, "worker", json_text(worker, "worker", NULL));
	metrics_uint(metrics,
		     METRIC("ttpd_worker_info", "A worker, and the CPU that it is pinned to."),
		     labels_extend(&more, &labels, "cpu", json_text(worker, "cpu", NULL)), 1);
	add_member(
		metrics,
		METRIC("ttpd_worker_cpu_seconds_total", "Its processor time, spinning included."),
		&labels, worker, "cpu-time-us", 1e-6);
	if (!member(worker, "counters"))
		return;
	json_object_object_foreach(member(worker, "counters"), key, value)
		add_counter(metrics, "worker", &labels, key, value);
}

static void add_round_trips(struct metrics *metrics, struct json_object *by_channel)
{
	json_object_object_foreach(by_channel, channel, entry) {
		struct json_object *counts = member(entry, "counts");
		struct histogram times = { .sum_ns = json_object_get_uint64(
						   member(entry, "sum-ns")) };
		struct labels labels;

		for (size_t i = 0; i < MIN(json_length(counts), HISTOGRAM_BUCKETS); i++)
			times.counts[i] =
				json_object_get_uint64(json_object_array_get_idx(counts, i));
		metrics_histogram(metrics,
				  METRIC("ttpd_round_trip_seconds",
					 "From sending a frame to its acknowledgement, less the "
					 "time for which the peer held that back."),
				  labels_set(&labels, "channel", channel), &times);
	}
}

static void add_node(struct metrics *metrics, struct json_object *stats)
{
	struct metric expiry = { "ttpd_certificate_expiry_timestamp_seconds",
				 "When the node's certificate, or its CA's, expires." };
	struct json_object *certificate = member(stats, "certificate");
	const char *manager = json_text(stats, "manager", NULL);
	struct labels labels;

	labels_set(&labels, "node", json_text(stats, "node", NULL), "id",
		   json_text(stats, "id", NULL), "role", json_text(stats, "role", NULL), "pod",
		   json_text(stats, "pod", NULL), "version", json_text(stats, "version", NULL));
	metrics_uint(metrics, METRIC("ttpd_info", "Who this node is."), &labels, 1);
	add_member(metrics, METRIC("ttpd_start_time_seconds", "When the daemon started."), NULL,
		   stats, "started", 1);
	add_member(metrics, METRIC("ttpd_applications", "Applications that are attached."), NULL,
		   stats, "applications", 1);
	if (manager && strcmp(manager, "none") != 0)
		metrics_uint(metrics,
			     METRIC("ttpd_manager_connected", "Whether the node has a manager."),
			     NULL, !strcmp(manager, "connected"));
	add_member(metrics, expiry, labels_set(&labels, "certificate", "node"), certificate,
		   "expires", 1);
	add_member(metrics, expiry, labels_set(&labels, "certificate", "ca"), certificate,
		   "ca-expires", 1);
}

int metrics_of_stats(struct json_object *stats, struct evbuffer *out)
{
	struct json_object *ports = member(stats, "ports");

	if (!member(stats, "counters") || !member(stats, "round-trips"))
		return -ENOMEM;
	struct metrics *metrics = metrics_new();

	add_node(metrics, stats);
	for (size_t i = 0; i < json_length(ports); i++)
		add_port(metrics, json_object_array_get_idx(ports, i));
	json_object_object_foreach(member(stats, "counters"), key, value)
		if (!is_port_counter(key))
			add_counter(metrics, "endpoint", NULL, key, value);
	for (size_t i = 0; i < json_length(member(stats, "workers")); i++)
		add_worker(metrics, json_object_array_get_idx(member(stats, "workers"), i));
	add_round_trips(metrics, member(stats, "round-trips"));
	return metrics_finish(metrics, out);
}
