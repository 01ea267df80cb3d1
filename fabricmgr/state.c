/* The tree ttp-fabric:state. */
#include <errno.h>

#include "config.h"
#include "fabricmgr/backend.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/health/alarms.h"
#include "fabricmgr/health/decisions.h"
#include "fabricmgr/health/describe.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/lifecycle.h"
#include "fabricmgr/links.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/restconf/demand.h"
#include "fabricmgr/secrets/holders.h"
#include "fabricmgr/telemetry/counters.h"
#include "fabricmgr/telemetry/interfaces.h"
#include "model/model.h"

static const char *role_of(const struct fabric_node *node)
{
	return node->is_switch ? "switch" : "endpoint";
}

static void list_pods(const struct manager *manager, struct lyd_node *state)
{
	const struct fabric *fabric = manager->plan.fabric;

	for (const struct fabric_pod *pod = fabric->pods; pod < fabric->pods + fabric->pod_count;
	     pod++) {
		const struct lyd_node *config =
			model_entry(model_root(manager->tree), "pod", pod->name);
		struct lyd_node *entry = output_entry(state, "pod", pod->name);

		output_string(entry, "owner", model_string(config, "owner"));
		for (uint32_t i = 0; i < pod->member_count; i++)
			output_string(entry, "member", pod->members[i]->name);
		holders_describe(manager, pod, entry);
	}
}

static void describe_progress(const struct manager *manager, const struct node *node,
			      struct lyd_node *entry)
{
	output_bool(entry, "connected", node && node->connection);
	output_bool(entry, "behind", !node_is_current(node));
	if (!node)
		return;
	if (node->has_applied)
		output_uint(entry, "applied-revision",
			    node_is_current(node) ? manager->stored.revision : node->applied);
	output_string(entry, "software", node->software);
	if (node->workers)
		output_uint(entry, "workers", node->workers);
	output_string(entry, "pending-restart", node->pending_restart);
	output_string(entry, "error", node->error);

	const struct port_report *port = node->ports;

	while (port && !(port->kernel_mtu && port->kernel_mtu < manager->plan.fabric->mtu))
		port = port->hh.next;
	if (port)
		output_uint(entry, "kernel-mtu", port->kernel_mtu);
}

static void list_nodes(const struct manager *manager, struct lyd_node *state)
{
	const struct fabric *fabric = manager->plan.fabric;
	char text[FABRIC_WARNING_MAX];

	for (const struct fabric_node *node = fabric->nodes;
	     node < fabric->nodes + fabric->node_count; node++) {
		struct lyd_node *entry = output_entry(state, "node", node->name);

		output_uint(entry, "id", node->id);
		output_string(entry, "role", role_of(node));
		output_bool(entry, "managed", node->managed);
		output_string(entry, "pod", node->pod_name);
		output_string(entry, "warning", fabric_node_warning(node, text));
		if (decisions_node_drain(manager, node))
			output_bool(entry, "drained", true);
		if (node->is_switch)
			output_uint(entry, "plane", routes_plane(manager->plan.ideal, node));
		if (node->managed)
			describe_progress(manager, nodes_find(manager, node->name), entry);
	}
}

static void list_links(const struct manager *manager, struct lyd_node *state)
{
	const struct fabric *fabric = manager->plan.fabric;
	char text[LINK_TEXT_MAX];

	for (const struct fabric_link *link = fabric->links;
	     link < fabric->links + fabric->link_count; link++) {
		const struct link_status *status = link_status(manager, link);
		struct lyd_node *entry = output_entry(state, "link", link->name);

		if (!entry)
			continue;
		output_string(entry, "state", link_state_name(status->state));
		output_time(entry, "since", status->since_ms);
		for (int side = 0; side < 2; side++) {
			const struct fabric_port *port = &link->ends[side];
			struct lyd_node *end = output_container(entry, side ? "b" : "a");

			output_string(end, "node", port->node_name);
			output_string(end, "port", port->name);
			output_string(end, "state", link_state_name(link_end_state(manager, port)));
			describe_end_health(manager, port, end);
		}
		counters_describe_link(manager, link, entry);
		output_bool(entry, "spare", link->spare);
		output_string(entry, "reason", link_reason(manager, link, text));
		output_string(entry, "warning", link_warning(manager, link, text));
		describe_link_health(manager, link, entry);
	}
}

static void describe_port(const struct port_report *port, struct lyd_node *entry)
{
	output_string(entry, "state", link_state_name(port->state));
	output_string(entry, "reason", port->reason);
	output_string(entry, "mode", port->mode);
	if (*port->neighbour.node || port->neighbour.id) {
		struct lyd_node *neighbour = output_container(entry, "neighbour");

		output_string(neighbour, "node", port->neighbour.node);
		output_string(neighbour, "port", port->neighbour.port);
		if (port->neighbour.id)
			output_uint(neighbour, "id", port->neighbour.id);
		output_string(neighbour, "role", port->neighbour.role);
	}
	if (*port->lldp.system || *port->lldp.chassis || *port->lldp.port) {
		struct lyd_node *lldp = output_container(entry, "lldp");

		output_string(lldp, "system", port->lldp.system);
		output_string(lldp, "chassis", port->lldp.chassis);
		output_string(lldp, "port", port->lldp.port);
	}
}

static void list_reports(const struct manager *manager, struct lyd_node *state)
{
	for (const struct node *node = nodes_first(manager); node; node = node->hh.next) {
		const struct fabric_node *config = node_config(manager, node);

		if (!node->connection)
			continue;
		struct lyd_node *entry = output_entry(state, "report", node->name);

		output_bool(entry, "in-fabric", config);
		if (config || node->id)
			output_uint(entry, "id", config ? config->id : node->id);
		output_string(entry, "role", config ? role_of(config) : node->role);
		for (const struct port_report *port = node->ports; port; port = port->hh.next)
			describe_port(port, output_entry(entry, "port", port->name));
	}
}

static const struct {
	const char *name;
	void (*build)(const struct manager *manager, struct lyd_node *state);
} lists[] = {
	{ "pod", list_pods },
	{ "node", list_nodes },
	{ "link", list_links },
	{ "alarm", alarms_list },
	{ "report", list_reports },
	{ "context", contexts_list },
	{ "context-use", contexts_list_use },
};

int state_build(struct manager *manager, const struct restconf_demand *demand,
		struct lyd_node **tree)
{
	struct lyd_node *state = *tree = output_root(manager->yang, "state");

	if (!state)
		return -ENOMEM;
	output_only(state, demand);
	leadership_describe(manager, state);
	if (!manager_serves(manager))
		return 0;
	links_settle(manager);
	output_string(state, "name", manager->plan.fabric->name);
	output_uint(state, "revision", manager->stored.revision);
	output_uint(state, "epoch", manager->stored.epoch);
	output_string(state, "software", PACKAGE_VERSION);
	output_string(state, "pending-restart", lifecycle_pending_restart(manager->lifecycle));
	holders_describe(manager, NULL, state);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (output_wants(state, lists[i].name))
			lists[i].build(manager, state);

	const struct lysc_node *wanted = path_schema(demand->path);

	return !wanted || interfaces_own(wanted) ? interfaces_build(manager, tree) : 0;
}
