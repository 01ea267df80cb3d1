/* Contexts in the state tree and in the metrics. */
#include <stdio.h>

#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/output.h"

static const char *route_of(const struct context *context)
{
	return context->settled ? claim_route_name(context->route) : "pending";
}

static const char *name_by_id(const struct manager *manager, uint32_t id)
{
	const struct fabric_node *node = fabric_node_by_id(manager->plan.fabric, id);

	return node ? node->name : NULL;
}

static void describe_tree(const struct manager *manager, const struct standing *tree,
			  struct lyd_node *entry)
{
	output_uint(entry, "generation", tree->generation);
	list_for_each(holding, &tree->holdings, struct holding, in_tree) {
		struct lyd_node *part = output_entry(entry, "switch", holding->site->name);

		if (!holding->parent)
			output_string(entry, "apex", holding->site->name);
		if (!part)
			continue;
		output_string(part, "parent", name_by_id(manager, holding->parent));
		output_uint(part, "branches", holding->branch_count);
	}
}

static void describe(const struct manager *manager, const struct context *context,
		     struct lyd_node *entry)
{
	const struct standing *tree = NULL;
	bool wants_members = output_wants(entry, "member");

	output_uint(entry, "id", (uint32_t)context->name.id);
	output_string(entry, "kind", claim_kind_name(context->kind));
	output_uint(entry, "size", context->size);
	output_uint(entry, "present", context->count);
	output_time(entry, "since", context->since_ms);
	output_string(entry, "route", route_of(context));
	output_string(entry, "reason", context->why);
	output_uint(entry, "rebuilds", context->rebuilds);
	for (uint32_t i = 0; i < context->count; i++) {
		const struct claim *claim = context->claims[i];

		tree = tree ? tree : claim->tree;
		if (!wants_members)
			continue;

		struct lyd_node *member = output_numbered_entry(entry, "member", claim->rank);

		output_string(member, "node", claim->site->name);
		output_uint(member, "service", claim->service);
		if (claim->tree)
			output_string(member, "switch", name_by_id(manager, claim->first_switch));
	}
	if (tree)
		describe_tree(manager, tree, entry);
}

void contexts_list(const struct manager *manager, struct lyd_node *state)
{
	char name[CONTEXT_NAME_MAX];

	for (const struct tenant *tenant = manager->contexts->tenants; tenant;
	     tenant = tenant->hh.next) {
		for (const struct context *context = tenant->contexts; context;
		     context = context->hh.next) {
			struct lyd_node *entry = output_pair_entry(state, "context", tenant->name,
								   context_name(context, name));

			if (entry)
				describe(manager, context, entry);
		}
	}
}

static uint32_t in_mib(uint64_t bytes)
{
	return (uint32_t)((bytes + MIB - 1) / MIB);
}

void contexts_list_use(const struct manager *manager, struct lyd_node *state)
{
	for (const struct tenant *tenant = manager->contexts->tenants; tenant;
	     tenant = tenant->hh.next) {
		const struct fabric_pod *pod = fabric_pod(manager->plan.fabric, tenant->name);

		for (const struct share *share = tenant->shares; share; share = share->hh.next) {
			struct lyd_node *entry = output_pair_entry(state, "context-use",
								   tenant->name, share->site->name);

			output_uint(entry, "trees", share->use.trees);
			output_uint(entry, "tree-quota", pod->tree_quota.trees);
			output_uint(entry, "buffer-mib", in_mib(share->use.bytes));
			output_uint(entry, "buffer-quota-mib", pod->tree_quota.buffer_mib);
		}
	}
}

/* A pod has these from its first claim on. */
void contexts_pod_metrics(struct metrics *metrics, const struct manager *manager,
			  const struct fabric_pod *pod)
{
	const struct tenant *tenant = tenant_find(manager, pod->name);
	uint32_t by_route[TTP_ROUTE_BROKEN + 1] = { 0 }, pending = 0;
	const struct metric contexts = METRIC("ttp_pod_contexts", "Contexts, by who carries them.");
	struct labels labels, more;

	if (!tenant)
		return;
	for (const struct context *context = tenant->contexts; context; context = context->hh.next)
		++*(context->settled ? &by_route[context->route] : &pending);
	labels_set(&labels, "pod", pod->name);
	metrics_uint(metrics, contexts, labels_extend(&more, &labels, "route", "pending"), pending);
	for (enum ttp_route route = 0; route < ARRAY_SIZE(by_route); route++)
		if (by_route[route] || route == TTP_ROUTE_SWITCHES)
			metrics_uint(
				metrics, contexts,
				labels_extend(&more, &labels, "route", claim_route_name(route)),
				by_route[route]);
	metrics_uint(metrics, METRIC("ttp_pod_trees_built_total", "Trees sent to switches."),
		     &labels, tenant->built);
	metrics_uint(metrics,
		     METRIC("ttp_pod_trees_rebuilt_total", "Trees that replaced a lost one."),
		     &labels, tenant->rebuilt);
	metrics_uint(metrics,
		     METRIC("ttp_pod_claims_refused_total", "Members that a context did not take."),
		     &labels, tenant->refused);
}

void contexts_switch_metrics(struct metrics *metrics, const struct manager *manager,
			     const struct fabric_node *node)
{
	const struct site *site = node->is_switch ? site_find(manager, node->name) : NULL;
	struct labels labels;

	if (!site)
		return;
	labels_set(&labels, "node", node->name);
	metrics_uint(metrics, METRIC("ttp_switch_trees", "Contexts' trees on a switch."), &labels,
		     site->use.trees);
	metrics_uint(metrics,
		     METRIC("ttp_switch_tree_buffer_bytes", "The most that those trees may hold."),
		     &labels, site->use.bytes);
}
