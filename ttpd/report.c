#include "ttpd/report.h"

#include <stdio.h>
#include <stdlib.h>

#include "config.h"
#include "ttpd/context_link.h"
#include "ttpd/crew/figures.h"
#include "ttpd/crypto/node_keys.h"
#include "ttpd/discovery.h"
#include "ttpd/health/repairs.h"
#include "ttpd/interfaces.h"
#include "ttpd/lifecycle.h"
#include "ttpd/manager_link.h"
#include "ttpd/mesh/survey.h"
#include "ttpd/transport/transport.h"

#define ENDPOINT_COUNTERS_MAX 256
/* Half-open and closing connections come on top of the table's size. */
#define CONNECTIONS_EXTRA 4096

/* The worker only copies; the JSON is built on the control thread. */
struct port_status {
	struct link_status link;
	bool active, heard;
	bool untagged; /* `neighbour` is what a hello without a valid tag has claimed */
	struct hello neighbour;
	uint16_t mtu;
	const char *obstacle; /* to shortcuts */
};

struct statistics {
	uint64_t port[PORTS_MAX][PORT_COUNTER_COUNT];
	uint64_t total[PORT_COUNTER_COUNT];
	unsigned applications, count;
	struct {
		const char *name;
		uint64_t value;
	} endpoint[ENDPOINT_COUNTERS_MAX];
};

struct connection_list {
	size_t count, capacity;
	struct connection_report *reports;
};

static const struct {
	const char *state, *reason;
} conditions[] = {
	[LINK_UP] = { "up", NULL },
	[LINK_SILENT] = { "down", "the neighbour has gone silent" },
	[LINK_UNHEARD] = { "down", "the neighbour does not hear this port" },
	[LINK_NO_CARRIER] = { "down", "no carrier" },
	[LINK_UNPLANNED] = { "down", "in no link of the fabric" },
	[LINK_WAITING] = { "training", "waiting for the neighbour's hello" },
	[LINK_REFUSED] = { "training", "the neighbour does not take traffic on this link" },
	[LINK_MISWIRED] = { "miswired", NULL },
};

static const char *const counter_names[] = {
#define X(name, key) key,
	PORT_COUNTERS(X)
#undef X
};

/* A refused hello may explain a link that is not up anyway. */
static void show_claim(struct port_status *status, const struct link *link)
{
	const struct claim *claim = &link->claim;

	if (!claim->life_ms || (link->heard && !claim->tagged))
		return;
	status->heard = true;
	status->untagged = !claim->tagged;
	status->neighbour = claim->hello;
	if (link->plan.expect == EXPECT_MANAGED && link_is_stranger(link, &claim->hello) &&
	    (status->link.condition == LINK_WAITING || status->link.condition == LINK_SILENT))
		status->link.condition = LINK_MISWIRED;
}

static void copy_status(struct datapath *datapath, void *argument)
{
	const struct ports *ports = &datapath->ports;
	struct port_status *status = argument;

	for_each_bit(number, ports->tables->ports) {
		const struct port *port = &ports->port[number];
		unsigned spare = usable_spare_of(&ports->outlook.usable, (unsigned)number);

		status[number] = (struct port_status){
			.link = { port->condition, port->health,
				  spare == number ? NULL : ports->tables->port[spare].name,
				  port->nic ? ports_own_mtu(ports, port) : 0,
				  port->link.neighbour.mtu },
			.active = usable_in_use(&ports->outlook.usable) & port_bit(number),
			.heard = port->link.heard,
			.neighbour = port->link.neighbour,
			.mtu = ports->outlook.mtu[number],
			.obstacle = shortcuts_obstacle(&datapath->shortcuts, ports,
						       (unsigned)number, datapath->now),
		};
		show_claim(&status[number], &port->link);
	}
}

static const char *unless_empty(const char *text)
{
	return text[0] ? text : NULL;
}

static const char *role_name(bool is_switch)
{
	return is_switch ? "switch" : "endpoint";
}

/*
 * The switch that a cable ends at, if it should end at a ttpd and brings no hellos. A host's lldpd
 * proves nothing: the right host may go by another name, and its ttpd may not have started.
 */
static const struct lldp *wrong_switch(const struct daemon *daemon, unsigned number,
				       const struct port_status *status)
{
	const struct lldp *lldp = discovery_neighbour(daemon->discovery, number);
	const char *expected = daemon->tables->port[number].link.node;
	size_t length = strlen(expected);

	if (status->link.condition != LINK_WAITING || status->heard || !lldp || !lldp->is_switch)
		return NULL;
	/* It may add a domain to its name. */
	return !strncasecmp(lldp->system, expected, length) && strchr(".", lldp->system[length])
		       ? NULL
		       : lldp;
}

static void add_reason(struct json_object *row, const char *key, const struct daemon *daemon,
		       unsigned number, const struct port_status *status)
{
	const struct interface *interface = &daemon->interfaces->port[number];
	const struct link_plan *plan = &daemon->tables->port[number].link;
	const struct hello *neighbour = &status->neighbour;
	const struct lldp *lldp = wrong_switch(daemon, number, status);
	char text[6 * HELLO_NAME_MAX];

	if (!interface->nic) {
		json_set_string(row, key, interface->problem[0] ? interface->problem : "opening");
	} else if (!interface->link.up) {
		json_set_string(row, key, "the interface is set down");
	} else if (lldp) {
		snprintf(text, sizeof(text),
			 "the cable goes to %s port %s, and should go to %s port %s",
			 lldp->system[0] ? lldp->system : lldp->chassis, lldp->port, plan->node,
			 plan->port);
		json_set_string(row, key, text);
	} else if (status->link.condition == LINK_MISWIRED) {
		snprintf(
			text, sizeof(text),
			"the cable goes to %s port %s (id %u), and should go to %s port %s (id %u)",
			neighbour->node[0] ? neighbour->node : "a standalone node's",
			neighbour->port, neighbour->id, plan->node, plan->port, plan->id);
		json_set_string(row, key, text);
	} else if (daemon->tables->standalone && neighbour->id == daemon->tables->id) {
		json_set_string(row, key,
				"the neighbour has this node's id; give each its own --id");
	} else if (status->link.condition == LINK_WAITING && status->untagged) {
		json_set_string(row, key,
				"the neighbour's hellos lack the links' key: it has no slice yet, "
				"or one with another key, or its ttpd is too old");
	} else if (status->link.condition == LINK_UP) {
		json_set_string(row, key, unless_empty(describe_reason(&status->link).text));
	} else {
		json_set_string(row, key, conditions[status->link.condition].reason);
	}
}

static void add_state(struct json_object *row, const struct daemon *daemon, unsigned number,
		      const struct port_status *status)
{
	const struct nic *nic = daemon->interfaces->port[number].nic;
	const struct lldp *lldp = discovery_neighbour(daemon->discovery, number);
	bool standby = status->link.condition == LINK_UP && !status->active &&
		       daemon->tables->spares & port_bit(number);
	enum link_condition condition =
		wrong_switch(daemon, number, status) ? LINK_MISWIRED : status->link.condition;
	const char *state = describe_state(&status->link);

	json_set_string(row, "state",
			state	  ? state
			: standby ? "standby"
				  : conditions[condition].state);
	repairs_describe(daemon, number, &status->link, row);
	json_set_string(row, "mode", nic ? nic_mode_name(nic->mode) : "closed");
	if (nic && nic->lacks_jumbo && daemon->tables->mtu > nic->mtu)
		json_set_uint(row, "kernel-mtu", nic->mtu);
	if (lldp) {
		struct json_object *seen = json_set_object(row, "lldp");

		json_set_string(seen, "system", unless_empty(lldp->system));
		json_set_string(seen, "chassis", lldp->chassis);
		json_set_string(seen, "port", lldp->port);
	}
}

static void add_neighbour(struct json_object *row, const char *name_key,
			  const struct port_status *status)
{
	if (!status->heard)
		return;

	struct json_object *neighbour = json_set_object(row, "neighbour");

	json_set_string(neighbour, name_key, unless_empty(status->neighbour.node));
	json_set_string(neighbour, "port", unless_empty(status->neighbour.port));
	if (status->neighbour.id) {
		json_set_uint(neighbour, "id", status->neighbour.id);
		json_set_string(neighbour, "role",
				role_name(status->neighbour.flags & HELLO_SWITCH));
	}
}

struct json_object *report_ports(struct daemon *daemon)
{
	struct json_object *table = json_object_new_object();
	struct port_status status[PORTS_MAX];

	worker_call(daemon->worker, copy_status, status);
	for_each_bit(number, daemon->tables->ports) {
		struct json_object *row = json_set_object(table, daemon->tables->port[number].name);

		add_state(row, daemon, (unsigned)number, &status[number]);
		add_reason(row, "reason", daemon, (unsigned)number, &status[number]);
		add_neighbour(row, "name", &status[number]);
		survey_add_pairs(daemon, row, (unsigned)number, false);
	}
	return table;
}

static void sum_counters(uint64_t *sums, const uint64_t *values)
{
	for (unsigned counter = 0; counter < PORT_COUNTER_COUNT; counter++)
		sums[counter] += values[counter];
}

static void copy_counter(void *context, const char *name, uint64_t value)
{
	struct statistics *statistics = context;

	if (statistics->count == ENDPOINT_COUNTERS_MAX)
		return;
	statistics->endpoint[statistics->count].name = name;
	statistics->endpoint[statistics->count++].value += value;
}

/* Every worker adds its own. They all have the same counters, in the same order. */
static void copy_statistics(struct datapath *datapath, void *argument)
{
	struct statistics *statistics = argument;

	sum_counters(statistics->total, datapath->ports.retired);
	for_each_bit(number, datapath->ports.tables->ports) {
		uint64_t values[PORT_COUNTER_COUNT];

		ports_read_counters(&datapath->ports, (unsigned)number, values);
		sum_counters(statistics->port[number], values);
	}
	if (!datapath->endpoint)
		return;
	statistics->count = 0;
	endpoint_counters(datapath->endpoint, copy_counter, statistics);
	statistics->applications = endpoint_applications(datapath->endpoint);
}

/* The hub's transport adds to the endpoint's, whose counters come first. */
static void copy_hub_statistics(struct datapath *datapath, void *argument)
{
	struct statistics *statistics = argument;
	unsigned count = statistics->count;

	statistics->count = 0;
	transport_counters(hub_transport(datapath->hub), copy_counter, statistics);
	statistics->count = count;
	hub_counters(datapath->hub, copy_counter, statistics);
}

static void add_counters(struct json_object *counters, const uint64_t *values)
{
	for (unsigned counter = 0; counter < PORT_COUNTER_COUNT; counter++)
		json_set_uint(counters, counter_names[counter], values[counter]);
}

static void add_readers(struct json_object *workers, const struct interface *interface)
{
	for (unsigned queue = 0; workers && interface->nic && queue < interface->nic->all_queues;
	     queue++)
		json_object_array_add(workers,
				      json_object_new_uint64(nics_reader(&interface->nics, queue)));
}

static void add_port(struct json_object *row, const struct daemon *daemon, unsigned number,
		     const struct port_status *status)
{
	const struct interface *interface = &daemon->interfaces->port[number];
	const struct port_plan *plan = &daemon->tables->port[number];
	struct mac own = mac_of_port(daemon->tables->id, plan->index);

	json_set_string(row, "name", plan->name);
	add_state(row, daemon, number, status);
	add_reason(row, "problem", daemon, number, status);
	json_set_bool(row, "usable", status->active);
	json_set_bool(row, "carrier", interface->link.carrier);
	json_set_uint(row, "mtu", interface->link.mtu);
	json_set_uint(row, "max-frame", status->mtu ? status->mtu + ETHERNET_HEADER : 0);
	json_set_uint(row, "queues", interface->nic ? interface->nic->all_queues : 0);
	add_readers(json_set_array(row, "queue-workers"), interface);
	if (interface->nic) {
		json_set_string(row, "huge-pages", huge_kind_name(interface->nic->pages));
		json_set_bool(row, "busy-poll", interface->nic->busy_polls);
		json_set_bool(row, "polls-driver", nic_polls_driver(interface->nic));
	}
	if (daemon->interfaces->shortcuts.sets && daemon->tables->is_switch) {
		json_set_bool(row, "xdp-forwarding", !status->obstacle);
		json_set_string(row, "xdp-forwarding-obstacle", status->obstacle);
	}
	json_set_string(row, "mac", daemon->tables->id ? mac_format(own.bytes).text : NULL);
	if (plan->vlan)
		json_set_uint(row, "vlan", plan->vlan);
	if (plan->rate_mbps)
		json_set_uint(row, "rate-mbps", plan->rate_mbps);
	add_neighbour(row, "node", status);
	survey_add_pairs(daemon, row, number, true);
}

static void add_identity(struct json_object *stats, const struct daemon *daemon)
{
	const struct tables *tables = daemon->tables;
	struct json_object *generation = json_object_object_get(daemon->slice, "generation");

	json_set_string(stats, "version", PACKAGE_VERSION);
	json_set_string(stats, "pending-restart", lifecycle_pending_restart(daemon));
	if (daemon->restarting)
		json_set_bool(stats, "restarting", true);
	json_set_string(stats, "node", unless_empty(tables->name));
	json_set_uint(stats, "id", tables->id);
	json_set_string(stats, "role", role_name(tables->is_switch));
	json_set_string(stats, "pod", unless_empty(tables->pod));
	json_set_bool(stats, "managed", !tables->standalone);
	json_set_string(stats, "manager",
			!daemon->manager			  ? "none"
			: manager_link_connected(daemon->manager) ? "connected"
								  : "disconnected");
	json_set_uint(stats, "generation", json_object_get_uint64(generation));
}

struct json_object *report_stats(struct daemon *daemon)
{
	struct statistics *statistics = calloc(1, sizeof(*statistics));
	struct port_status status[PORTS_MAX];

	if (!statistics)
		return NULL;
	worker_call(daemon->worker, copy_status, status);
	workers_call(&daemon->workers, copy_statistics, statistics);
	if (daemon->hub)
		worker_call(daemon->worker, copy_hub_statistics, statistics);

	struct json_object *stats = json_object_new_object();

	add_identity(stats, daemon);
	node_keys_report(stats, daemon->tables);
	json_set_uint(stats, "applications", statistics->applications);
	if (daemon->tables->is_switch)
		json_set_uint(stats, "trees", context_link_tree_count(daemon->contexts));

	struct json_object *counters = json_set_object(stats, "counters");
	struct json_object *ports = json_set_array(stats, "ports");

	statistics->total[PORT_RX_XDP_FRAMES] = daemon->interfaces->arrivals;
	for_each_bit(number, daemon->tables->ports) {
		struct json_object *row = json_append_object(ports);
		uint64_t *values = statistics->port[number];

		values[PORT_RX_XDP_FRAMES] = interface_arrivals(&daemon->interfaces->port[number]);
		add_port(row, daemon, (unsigned)number, &status[number]);
		add_counters(json_set_object(row, "counters"), values);
		sum_counters(statistics->total, values);
	}
	for (unsigned i = 0; i < statistics->count; i++)
		json_set_uint(counters, statistics->endpoint[i].name,
			      statistics->endpoint[i].value);
	add_counters(counters, statistics->total);
	free(statistics);
	figures_add_workers(json_set_array(stats, "workers"), daemon);
	return stats;
}

static void copy_connection(void *context, const struct connection_report *report)
{
	struct connection_list *list = context;

	if (list->count < list->capacity)
		list->reports[list->count] = *report;
	list->count++;
}

static void copy_connections(struct datapath *datapath, void *argument)
{
	if (datapath->endpoint)
		endpoint_connections(datapath->endpoint, copy_connection, argument);
	if (datapath->hub)
		transport_connections(hub_transport(datapath->hub), copy_connection, argument);
}

static void add_connection(struct json_object *row, const struct daemon *daemon,
			   const struct connection_report *report)
{
	const struct destination *peer = tables_find(daemon->tables, report->peer);
	double rtt_us = (double)report->rtt_ns / USEC;
	char rtt[32];

	snprintf(rtt, sizeof(rtt), "%.1f", rtt_us);
	json_set_uint(row, "peer", report->peer);
	json_set_string(row, "peer-name", peer ? unless_empty(peer->name) : NULL);
	json_set_uint(row, "vc", report->vc);
	json_set_uint(row, "worker", crew_owner(daemon->workers.count, report->peer));
	json_set_bool(row, "extended", report->extended);
	json_set_bool(row, "encrypted", report->encrypted);
	json_set_string(row, "state", report->state);
	json_set_uint(row, "window", report->window);
	json_set_uint(row, "in-flight", report->in_flight);
	json_set_uint(row, "paths", report->paths);
	json_set_uint(row, "paths-avoided", report->paths_avoided);
	json_object_object_add(row, "rtt-us", json_object_new_double_s(rtt_us, rtt));
	json_set_uint(row, "frames-sent", report->frames_sent);
	json_set_uint(row, "frames-received", report->frames_received);
	json_set_uint(row, "frames-replayed", report->frames_replayed);
}

struct json_object *report_connections(struct daemon *daemon)
{
	struct connection_list list = { .capacity = (size_t)daemon->workers.count *
						    (CONNECTIONS_MAX + CONNECTIONS_EXTRA) };

	/* Only the pages that are used become real memory. */
	list.reports = calloc(list.capacity, sizeof(*list.reports));
	if (!list.reports)
		return NULL;
	workers_call(&daemon->workers, copy_connections, &list);

	struct json_object *answer = json_object_new_object();
	struct json_object *rows = json_set_array(answer, "connections");

	for (size_t i = 0; i < MIN(list.count, list.capacity); i++)
		add_connection(json_append_object(rows), daemon, &list.reports[i]);
	free(list.reports);
	return answer;
}
