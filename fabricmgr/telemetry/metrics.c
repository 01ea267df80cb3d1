#include "fabricmgr/telemetry/metrics.h"

#include <stdio.h>

#include "common/clock.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/health/alarms.h"
#include "fabricmgr/links.h"
#include "fabricmgr/telemetry/counters.h"
#include "model/model.h"

static const struct node *connected(const struct manager *manager, const struct fabric_node *config)
{
	const struct node *node = config->managed ? nodes_find(manager, config->name) : NULL;

	return node && node->connection ? node : NULL;
}

static bool has_working_link(const struct manager *manager, const struct fabric_node *node)
{
	for (uint32_t i = 0; i < node->port_count; i++)
		if (link_is_usable(manager, node->ports[i]))
			return true;
	return false;
}

static void add_pod(struct metrics *metrics, const struct manager *manager,
		    const struct fabric_pod *pod, const struct lyd_node *entry)
{
	uint32_t away = 0, isolated = 0;
	struct labels labels, more;

	for (uint32_t i = 0; i < pod->member_count; i++) {
		const struct fabric_node *member = pod->members[i];

		away += member->managed && !connected(manager, member);
		isolated += member->port_count && !has_working_link(manager, member);
	}
	labels_set(&labels, "pod", pod->name);
	metrics_uint(metrics, METRIC("ttp_pod_info", "A pod, as configured."),
		     labels_extend(&more, &labels, "owner", model_string(entry, "owner"),
				   "description", model_string(entry, "description")),
		     1);
	metrics_uint(metrics, METRIC("ttp_pod_members", "Endpoints in a pod."), &labels,
		     pod->member_count);
	metrics_uint(metrics,
		     METRIC("ttp_pod_members_away", "Members that the manager does not hear."),
		     &labels, away);
	metrics_uint(metrics,
		     METRIC("ttp_pod_members_isolated", "Members none of whose links works."),
		     &labels, isolated);
	metrics_of_keys(metrics, manager, pod);
	contexts_pod_metrics(metrics, manager, pod);
}

/* With the pod as a label, sum by (pod) gives a pod's traffic even as its members change. */
static void add_node_counters(struct metrics *metrics, const struct labels *labels,
			      const struct node_counters *counters, bool is_switch)
{
	struct labels more;

	for (unsigned i = 0; i < counters->drop_count; i++)
		metrics_uint(metrics,
			     METRIC("ttp_node_dropped_frames_total",
				    "Frames that a node dropped, by reason; absent while 0."),
			     labels_extend(&more, labels, "reason", counters->drops[i].reason),
			     counters->drops[i].frames);
	if (is_switch)
		return;
	metrics_uint(metrics, METRIC("ttp_node_sent_bytes_total", "Payload sent, each byte once."),
		     labels, counters->bytes_sent);
	metrics_uint(metrics, METRIC("ttp_node_received_bytes_total", "Payload received."), labels,
		     counters->bytes_received);
	metrics_uint(metrics, METRIC("ttp_node_sent_frames_total", "TTP frames sent."), labels,
		     counters->frames_sent);
	metrics_uint(metrics, METRIC("ttp_node_replayed_frames_total", "Payloads sent again."),
		     labels, counters->frames_replayed);
	metrics_uint(metrics, METRIC("ttp_node_failed_peers_total", "Peers that were given up."),
		     labels, counters->peers_failed);
}

static void add_reported(struct metrics *metrics, const struct labels *labels,
			 const struct node_counters *counters)
{
	metrics_uint(metrics,
		     METRIC("ttp_node_report_age_seconds",
			    "The time since a node last sent its counters."),
		     labels, (clock_now() - counters->heard_at) / SEC);
	metrics_uint(metrics, METRIC("ttp_node_start_time_seconds", "When a node's ttpd started."),
		     labels, (uint64_t)counters->started);
	if (counters->certificate.own)
		metrics_uint(metrics,
			     METRIC("ttp_node_certificate_expiry_timestamp_seconds",
				    "When a node's certificate expires."),
			     labels, (uint64_t)counters->certificate.own);
}

static void add_node(struct metrics *metrics, const struct manager *manager,
		     const struct fabric_node *config, const struct lyd_node *entry)
{
	const struct node *node = connected(manager, config);
	struct labels labels, more;
	char id[16];

	snprintf(id, sizeof(id), "%u", config->id);
	labels_set(&labels, "node", config->name, "pod", config->pod_name);
	metrics_uint(metrics, METRIC("ttp_node_info", "A node, as configured."),
		     labels_extend(&more, &labels, "id", id, "role",
				   config->is_switch ? "switch" : "endpoint", "managed",
				   config->managed ? "true" : "false", "version",
				   node ? node->software : NULL, "description",
				   model_string(entry, "description")),
		     1);
	if (config->managed)
		metrics_uint(metrics,
			     METRIC("ttp_node_connected",
				    "Whether a managed node is connected to this manager."),
			     &labels, node != NULL);
	contexts_switch_metrics(metrics, manager, config);
	if (!node)
		return;
	metrics_uint(metrics,
		     METRIC("ttp_node_behind", "Whether a connected node lacks its current slice."),
		     &labels, !node_is_current(node));
	if (node->counters) {
		add_reported(metrics, &labels, node->counters);
		add_node_counters(metrics, &labels, node->counters, config->is_switch);
	}
}

void metrics_of_entry(struct metrics *metrics, const struct manager *manager,
		      const struct lyd_node *entry)
{
	const struct fabric *fabric = manager->plan.fabric;
	const char *list = LYD_NAME(entry), *name = model_string(entry, "name");

	if (!strcmp(list, "link"))
		metrics_of_link(metrics, manager, fabric_link(fabric, name), entry);
	else if (!strcmp(list, "node"))
		add_node(metrics, manager, fabric_node(fabric, name), entry);
	else if (!strcmp(list, "pod"))
		add_pod(metrics, manager, fabric_pod(fabric, name), entry);
}

static void add_alarm(void *metrics, const char *kind, const char *subject)
{
	struct labels labels;

	metrics_uint(metrics, METRIC("ttp_alarm", "1 for each fault that cannot be worked around."),
		     labels_set(&labels, "kind", kind, "subject", subject), 1);
}

void metrics_of_fabric(struct metrics *metrics, const struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	uint32_t links[LINK_STATE_COUNT] = { 0 }, strangers = 0;
	struct labels labels;

	labels_set(&labels, "fabric", fabric->name, "description",
		   model_string(model_root(manager->tree), "description"));
	metrics_uint(metrics, METRIC("ttp_fabric_info", "The fabric, as configured."), &labels, 1);
	metrics_uint(metrics, METRIC("ttp_fabric_revision", "The running configuration."), NULL,
		     manager->stored.revision);
	metrics_uint(metrics,
		     METRIC("ttp_manager_epoch", "Grows each time a manager takes the store over."),
		     NULL, manager->stored.epoch);
	for (uint32_t i = 0; i < fabric->link_count; i++)
		links[link_status(manager, &fabric->links[i])->state]++;
	for (enum link_state state = 0; state < LINK_STATE_COUNT; state++)
		metrics_uint(metrics, METRIC("ttp_fabric_links", "Links in each state."),
			     labels_set(&labels, "state", link_state_name(state)), links[state]);
	for (const struct node *node = nodes_first(manager); node; node = node->hh.next)
		strangers += node->connection && !node_config(manager, node);
	metrics_uint(metrics,
		     METRIC("ttp_fabric_unknown_nodes", "Connected nodes that are not configured."),
		     NULL, strangers);
	metrics_of_keys(metrics, manager, NULL);
	alarms_visit(manager, add_alarm, metrics);
	metrics_histogram(metrics,
			  METRIC("ttp_manager_slice_seconds",
				 "From sending a node a change until the node acknowledges it."),
			  NULL, nodes_slice_times(manager));
}
