#include "fabricmgr/telemetry/counters.h"

#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "fabricmgr/output.h"
#include "model/model.h"

/* The load of a node that hangs is unknown, not what it last was. */
#define RATES_LIFETIME (5 * COUNTERS_INTERVAL)
#define BPS_MAX	       1e18

static void free_counters(struct node_counters *counters)
{
	struct port_counters *port = counters ? counters->ports : NULL;

	if (port)
		HASH_CLEAR(hh, counters->ports);
	for (struct port_counters *next; port; port = next) {
		next = port->hh.next;
		free(port);
	}
	free(counters);
}

void counters_forget(struct node *node)
{
	free_counters(node->counters);
	node->counters = NULL;
}

static const struct port_counters *find_port(const struct node_counters *counters, const char *name)
{
	struct port_counters *found = NULL;

	if (counters)
		HASH_FIND_STR(counters->ports, name, found);
	return found;
}

const struct port_counters *counters_of_node_port(const struct node *node, const char *port)
{
	return node ? find_port(node->counters, port) : NULL;
}

const struct port_counters *counters_of_port(const struct manager *manager,
					     const struct fabric_port *port)
{
	return port->node->managed
		       ? counters_of_node_port(nodes_find(manager, port->node_name), port->name)
		       : NULL;
}

static time_t get_time(struct json_object *object, const char *key, struct json_error *error)
{
	/* The end of the year 9999, which a certificate gives for "never". */
	return (time_t)json_get_uint(object, key, 0, UINT64_C(253402300799), 0, error);
}

static uint64_t bits_a_second(uint64_t bytes, uint64_t us)
{
	return (uint64_t)MIN(8e6 * (double)bytes / (double)us, BPS_MAX);
}

static void compare(struct port_counters *port, const struct node_counters *now,
		    const struct node_counters *before)
{
	const struct port_counters *old = find_port(before, port->name);
	bool continues = old;

	for (enum reported_counter i = 0; continues && i < REPORTED_COUNT; i++)
		continues = port->values[i] >= old->values[i];
	port->since = continues ? old->since : before ? time(NULL) : now->started;
	port->has_rates = continues && now->time_us > before->time_us;
	if (!port->has_rates)
		return;
	uint64_t us = now->time_us - before->time_us;

	port->rx_bps =
		bits_a_second(port->values[REPORTED_RX_BYTES] - old->values[REPORTED_RX_BYTES], us);
	port->tx_bps =
		bits_a_second(port->values[REPORTED_TX_BYTES] - old->values[REPORTED_TX_BYTES], us);
}

static void read_ports(struct node_counters *counters, const struct node *node,
		       struct json_object *rows, struct json_error *error)
{
	json_object_object_foreach(rows, name, row) {
		/* This also bounds their number, and their names. */
		const struct port_report *report = report_find(node->ports, name);
		struct port_counters *port = report ? calloc(1, sizeof(*port)) : NULL;

		if (!port)
			continue;
		memcpy(port->name, report->name, sizeof(port->name));
		for (enum reported_counter i = 0; i < REPORTED_COUNT; i++)
			port->values[i] = json_get_count(row, reported_counter_key(i), error);
		port->speed_mbps =
			(uint32_t)json_get_uint(row, "speed-mbps", 0, UINT32_MAX, 0, error);
		compare(port, counters, node->counters);
		HASH_ADD_STR(counters->ports, name, port);
	}
}

static bool is_reason(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");

	return length && length < DROP_REASON_SIZE && !text[length];
}

static void read_totals(struct node_counters *counters, struct json_object *totals,
			struct json_error *error)
{
	counters->bytes_sent = json_get_count(totals, "payload-bytes-sent", error);
	counters->bytes_received = json_get_count(totals, "payload-bytes-received", error);
	counters->frames_sent = json_get_count(totals, "frames-sent", error);
	counters->frames_replayed = json_get_count(totals, "frames-replayed", error);
	counters->peers_failed = json_get_count(totals, "peers-failed", error);
	json_object_object_foreach(totals, key, value) {
		const char *reason = counter_drop_reason(key);

		if (!reason || !is_reason(reason) || counters->drop_count == DROP_REASONS_MAX)
			continue;
		struct drop_counter *drop = &counters->drops[counters->drop_count++];

		snprintf(drop->reason, sizeof(drop->reason), "%s", reason);
		drop->frames = json_as_uint(value, key, 0, UINT64_MAX, error);
	}
}

int counters_take(struct node *node, struct json_object *message, struct json_error *error)
{
	struct json_object *ports = json_need(message, "ports", json_type_object, error);
	struct json_object *totals = json_get(message, "node", json_type_object, error);
	struct json_object *certificate = json_get(message, "certificate", json_type_object, error);
	size_t drops = totals ? MIN(json_object_object_length(totals), DROP_REASONS_MAX) : 0;

	if (json_failed(error))
		return -EINVAL;
	struct node_counters *counters =
		calloc(1, sizeof(*counters) + drops * sizeof(*counters->drops));

	/* The next report will do as well. */
	if (!counters)
		return 0;
	counters->heard_at = clock_now();
	counters->time_us = json_need_uint(message, "time-us", 0, UINT64_MAX, error);
	counters->started = get_time(message, "started", error);
	counters->certificate.own = get_time(certificate, "expires", error);
	counters->certificate.authority = get_time(certificate, "ca-expires", error);
	read_ports(counters, node, ports, error);
	if (totals)
		read_totals(counters, totals, error);
	free_counters(node->counters);
	node->counters = counters;
	return json_failed(error) ? -EINVAL : 0;
}

uint32_t counters_link_speed(const struct manager *manager, const struct fabric_link *link)
{
	uint32_t slowest = link->rate_mbps;

	for (int side = 0; !link->rate_mbps && side < 2; side++) {
		const struct port_counters *end = counters_of_port(manager, &link->ends[side]);

		if (end && end->speed_mbps && (!slowest || end->speed_mbps < slowest))
			slowest = end->speed_mbps;
	}
	return slowest;
}

static const struct port_counters *with_rates(const struct manager *manager,
					      const struct fabric_port *port, uint64_t now)
{
	const struct node *node = port->node->managed ? nodes_find(manager, port->node_name) : NULL;
	const struct port_counters *counters = counters_of_node_port(node, port->name);

	return counters && counters->has_rates && now - node->counters->heard_at < RATES_LIFETIME
		       ? counters
		       : NULL;
}

void counters_describe_link(const struct manager *manager, const struct fabric_link *link,
			    struct lyd_node *entry)
{
	uint64_t now = clock_now();
	const struct port_counters *ends[2] = { with_rates(manager, &link->ends[0], now),
						with_rates(manager, &link->ends[1], now) };
	uint32_t speed = counters_link_speed(manager, link);

	if (speed)
		output_uint(entry, "speed-mbps", speed);
	for (int side = 0; (ends[0] || ends[1]) && side < 2; side++) {
		const struct port_counters *near = ends[side], *far = ends[!side];
		struct lyd_node *end = model_child(entry, side ? "b" : "a");

		output_uint64(end, "tx-bps", near ? near->tx_bps : far->rx_bps);
		output_uint64(end, "rx-bps", near ? near->rx_bps : far->tx_bps);
	}
}
