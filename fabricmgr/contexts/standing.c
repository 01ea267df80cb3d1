/* The trees that stand on switches, whoever built them, and the room that they take there. */
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/frame.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/report.h"
#include "ttpd/context/tree.h"

/* How long a switch that has failed to take a tree is given no other. */
#define SHUN_TIME (5 * SEC)

struct standing *standing_of(const struct manager *manager, struct tenant *tenant, uint16_t service,
			     uint32_t generation)
{
	uint64_t key = (uint64_t)generation << 16 | service;
	struct standing *tree;

	HASH_FIND(hh, tenant->trees, &key, sizeof(key), tree);
	if (tree || !(tree = malloc(sizeof(*tree))))
		return tree;
	*tree = (struct standing){
		.key = key, .generation = generation, .service = service, .tenant = tenant
	};
	list_init(&tree->claims);
	list_init(&tree->holdings);
	list_init(&tree->in_doubt);
	list_init(&tree->in_planting);
	list_append(&manager->contexts->trees, &tree->in_all);
	HASH_ADD(hh, tenant->trees, key, sizeof(key), tree);
	return tree;
}

void standing_doubt(const struct manager *manager, struct standing *tree)
{
	list_append_once(&manager->contexts->doubtful, &tree->in_doubt);
	work_soon(manager);
}

static struct share *share_find(const struct tenant *tenant, const struct site *site)
{
	struct share *share;

	HASH_FIND_PTR(tenant->shares, &site, share);
	return share;
}

static void count_use(struct holding *holding, int sign)
{
	struct use *uses[] = { &holding->share->use, &holding->site->use };

	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		uses[i]->trees += (uint32_t)sign;
		uses[i]->bytes += (uint64_t)sign * tree_bytes(holding->branch_count);
	}
}

struct holding *standing_hold(struct standing *tree, struct site *site, uint32_t parent,
			      uint32_t branch_count)
{
	struct holding *holding = malloc(sizeof(*holding) + branch_count * sizeof(*holding->below));
	struct share *share = share_find(tree->tenant, site);

	if (holding && !share && (share = calloc(1, sizeof(*share)))) {
		share->site = site;
		HASH_ADD_PTR(tree->tenant->shares, site, share);
	}
	if (!holding || !share) {
		free(holding);
		return NULL;
	}
	*holding = (struct holding){ .service = tree->service,
				     .site = site,
				     .tree = tree,
				     .share = share,
				     .parent = parent,
				     .branch_count = branch_count };
	count_use(holding, 1);
	tree->unconfirmed++;
	list_append(&tree->holdings, &holding->in_tree);
	HASH_ADD(hh, site->holdings, service, sizeof(holding->service), holding);
	return holding;
}

struct holding *holding_find(const struct site *site, uint16_t service)
{
	struct holding *holding;

	HASH_FIND(hh, site->holdings, &service, sizeof(service), holding);
	return holding;
}

static void touch_contexts(const struct manager *manager, const struct standing *tree)
{
	list_for_each(claim, &tree->claims, struct claim, in_tree)
		context_touch(manager, claim->context);
}

static void confirm(const struct manager *manager, struct holding *holding)
{
	struct standing *tree = holding->tree;

	if (holding->confirmed)
		return;
	holding->confirmed = true;
	if (--tree->unconfirmed || !list_linked(&tree->in_planting))
		return;
	list_remove(&tree->in_planting);
	touch_contexts(manager, tree);
}

static void free_holding(struct holding *holding)
{
	count_use(holding, -1);
	if (!holding->share->use.trees) {
		HASH_DEL(holding->tree->tenant->shares, holding->share);
		free(holding->share);
	}
	list_remove(&holding->in_tree);
	HASH_DEL(holding->site->holdings, holding);
	free(holding);
}

/* If the switch should have it, the check will miss it. */
void holding_drop(const struct manager *manager, struct holding *holding)
{
	confirm(manager, holding);
	standing_doubt(manager, holding->tree);
	free_holding(holding);
}

void standing_fell(const struct manager *manager, struct standing *tree, const char *why)
{
	touch_contexts(manager, tree);
	list_for_each(claim, &tree->claims, struct claim, in_tree) {
		snprintf(claim->context->loss, sizeof(claim->context->loss), "%s", why);
		claim->tree = NULL;
		list_remove(&claim->in_tree);
	}
	list_for_each(holding, &tree->holdings, struct holding, in_tree) {
		site_post(manager, holding->site, "trees", tree->service, NULL);
		free_holding(holding);
	}
	if (!list_empty(&manager->contexts->waiting))
		retry_by(manager, 0);
	list_remove(&tree->in_all);
	list_remove(&tree->in_doubt);
	list_remove(&tree->in_planting);
	HASH_DEL(tree->tenant->trees, tree);
	free(tree);
}

static void take_failure(const struct manager *manager, struct holding *holding,
			 struct json_object *row, struct json_error *error)
{
	char cause[64], why[WHY_MAX];

	report_text(cause, sizeof(cause), row, "error", error);
	snprintf(why, sizeof(why), "%s could not take it: %s", holding->site->name, cause);
	holding->site->shunned_until = clock_now() + SHUN_TIME;
	standing_fell(manager, holding->tree, why);
}

/* A tree that this manager did not build, or has given up. The check decides whether it stays. */
static void adopt(struct manager *manager, struct site *site, uint16_t service,
		  struct json_object *row, struct json_error *error)
{
	uint64_t generation = json_need_uint(row, "generation", 1, UINT32_MAX, error);
	uint64_t parent = json_get_uint(row, "parent", 0, NODE_ID_MAX, 0, error);
	uint64_t branches = json_need_uint(row, "branches", 1, TREE_BRANCHES_MAX, error);
	struct json_object *below = json_need(row, "below", json_type_array, error);
	const struct fabric_node *root = fabric_node_by_id(
		manager->plan.fabric, (uint32_t)json_need_uint(row, "root", 1, NODE_ID_MAX, error));

	if (json_length(below) > branches || HASH_COUNT(site->holdings) >= 2 * TREES_MAX)
		json_fail(error, "the switch has more trees or children than it can");
	if (json_failed(error))
		return;

	struct tenant *tenant = root && root->pod ? tenant_of(manager, root->pod_name) : NULL;
	struct standing *tree =
		tenant ? standing_of(manager, tenant, service, (uint32_t)generation) : NULL;
	struct holding *holding =
		tree ? standing_hold(tree, site, (uint32_t)parent, (uint32_t)branches) : NULL;

	if (tree)
		audit_soon(manager);
	if (!holding) {
		site_post(manager, site, "trees", service, NULL);
		return;
	}
	for (size_t i = 0; i < json_length(below); i++)
		holding->below[holding->below_count++] = (uint32_t)json_as_uint(
			json_object_array_get_idx(below, i), "a child", 1, NODE_ID_MAX, error);
	confirm(manager, holding);
}

void holding_take(struct manager *manager, struct site *site, uint16_t service,
		  struct json_object *row, struct json_error *error)
{
	struct holding *holding = holding_find(site, service);

	if (json_object_object_get_ex(row, "error", NULL)) {
		if (holding)
			take_failure(manager, holding, row, error);
		return;
	}
	if (holding && holding->tree->generation ==
			       json_get_uint(row, "generation", 1, UINT32_MAX, 0, error)) {
		confirm(manager, holding);
		return;
	}
	/* While its answer is awaited, other rows are about a tree that had the service before. */
	if (holding && !holding->confirmed)
		return;
	if (holding)
		holding_drop(manager, holding);
	if (row)
		adopt(manager, site, service, row, error);
}

const char *quota_passed(const struct fabric *fabric, const struct fabric_pod *pod,
			 const struct tenant *tenant, const struct site *site, struct use more)
{
	const struct share *share = share_find(tenant, site);
	const struct use used = share ? share->use : (struct use){ 0 };

	if (used.trees + more.trees > pod->tree_quota.trees)
		return "the pod has used up its quota of trees on a switch";
	if (used.bytes + more.bytes > (uint64_t)pod->tree_quota.buffer_mib * MIB)
		return "the pod has used up its quota of buffers on a switch";
	if (site->use.trees + more.trees > fabric->contexts.per_switch.trees)
		return "a switch has as many trees as switch-trees allows";
	if (site->use.bytes + more.bytes > (uint64_t)fabric->contexts.per_switch.buffer_mib * MIB)
		return "a switch has as many buffers as switch-buffer-mib allows";
	return NULL;
}

struct check {
	const struct manager *manager;
	const struct standing *tree;
	const struct fabric_pod *pod;
	bool wanted; /* a node that is away may still be using it */
	char why[WHY_MAX];
};

/* A switch that is away is taken to hold its part for as long as its links work. */
static bool check_edge(struct check *check, uint32_t child_id, uint32_t parent_id)
{
	const struct fabric *fabric = check->manager->plan.fabric;
	const struct fabric_node *ends[] = { fabric_node_by_id(fabric, child_id),
					     fabric_node_by_id(fabric, parent_id) };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		if (!ends[i] || !ends[i]->managed) {
			snprintf(check->why, WHY_MAX, "a node has left the fabric");
			return false;
		}

		const struct site *site = site_find(check->manager, ends[i]->name);
		const struct holding *holding =
			site ? holding_find(site, check->tree->service) : NULL;
		bool heard = site && site->heard;

		/* A switch that is away may have members beneath it that we have not been told of.
		 */
		check->wanted |= !heard && !i && !holding;
		if (ends[i]->is_switch ? !heard || (holding && holding->tree == check->tree)
				       : ends[i]->pod == check->pod)
			continue;
		snprintf(check->why, WHY_MAX, "%s has %s", ends[i]->name,
			 ends[i]->is_switch ? "restarted" : "left the pod");
		return false;
	}
	if (tree_map_joins(check->manager->contexts->map, (uint32_t)(ends[0] - fabric->nodes),
			   (uint32_t)(ends[1] - fabric->nodes)))
		return true;
	snprintf(check->why, WHY_MAX, "no link is in use between %s and %s", ends[0]->name,
		 ends[1]->name);
	return false;
}

static bool check_holding(struct check *check, const struct holding *holding, uint64_t now)
{
	struct site *site = holding->site;
	const char *quota = quota_passed(check->manager->plan.fabric, check->pod,
					 check->tree->tenant, site, (struct use){ 0 });

	if (!holding->confirmed && (!site->heard || now >= check->tree->deadline)) {
		site->shunned_until = now + SHUN_TIME;
		site->silent = true;
		snprintf(check->why, WHY_MAX, "%s did not confirm it", site->name);
		return false;
	}
	if (quota) {
		snprintf(check->why, WHY_MAX, "%s", quota);
		return false;
	}
	for (uint32_t i = 0; i < holding->below_count; i++)
		if (!check_edge(check, holding->below[i], site->id))
			return false;
	return !holding->parent || check_edge(check, site->id, holding->parent);
}

static bool is_sound(struct check *check)
{
	uint64_t now = clock_now();

	if (pod_has_keys(check->manager, check->pod)) {
		snprintf(check->why, WHY_MAX, "encryption was turned on");
		return false;
	}
	list_for_each(holding, &check->tree->holdings, struct holding, in_tree)
		if (!check_holding(check, holding, now))
			return false;
	list_for_each(claim, &check->tree->claims, struct claim, in_tree)
		if (!check_edge(check, claim->site->id, claim->first_switch))
			return false;
	return true;
}

void standing_check(struct manager *manager, struct standing *tree)
{
	struct check check = { .manager = manager,
			       .tree = tree,
			       .pod = fabric_pod(manager->plan.fabric, tree->tenant->name),
			       .why = "the manager was out of memory" };

	list_remove(&tree->in_doubt);
	if (!planner_prepare(manager) || !is_sound(&check) ||
	    (list_empty(&tree->claims) && !check.wanted))
		standing_fell(manager, tree, check.why);
}
