#include "fabricmgr/change.h"

#include <errno.h>
#include <stdio.h>

#include "common/log.h"
#include "fabricmgr/events.h"
#include "fabricmgr/links.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/route/impact.h"
#include "model/model.h"

/* A JSON object: for each endpoint in a pod, the revision at which it joined. */
#define MEMBERSHIP_RECORD "memberships"
#define EMPTY_FABRIC	  "{\"" MODEL_MODULE ":fabric\":{}}"

static int out_of_memory(struct fabric_error *error)
{
	fabric_fail(error, "out of memory");
	return -ENOMEM;
}

static void plan_free(struct plan *plan)
{
	routes_free(plan->live);
	routes_free(plan->ideal);
	free(plan->membership);
	fabric_free(plan->fabric);
}

void change_free(struct change *change)
{
	plan_free(&change->plan);
	lyd_free_all(change->tree);
}

struct lyd_node *change_draft(const struct manager *manager)
{
	struct lyd_node *copy = NULL;

	lyd_dup_single(model_root(manager->tree), NULL, LYD_DUP_RECURSIVE | LYD_DUP_WITH_FLAGS,
		       &copy);
	return copy;
}

int change_recall(struct manager *manager, uint32_t revision, char **text,
		  struct fabric_error *error)
{
	if (!revision) {
		*text = strdup(EMPTY_FABRIC);
		return *text ? 0 : out_of_memory(error);
	}
	int err = store_config(manager->store, revision, text);

	if (err == -ENOENT)
		fabric_fail(error,
			    "there is no revision %u; the newest is %u, and the last %u are kept",
			    revision, manager->stored.revision, STORE_REVISIONS_KEPT);
	else if (err)
		fabric_fail(error, "%s", store_error(manager->store));
	return err;
}

static int carry_memberships(const struct manager *manager, struct plan *next)
{
	const struct plan *running = &manager->plan;

	next->membership = calloc(next->fabric->node_count + 1, sizeof(*next->membership));
	for (uint32_t i = 0; next->membership && i < next->fabric->node_count; i++) {
		const struct fabric_node *node = &next->fabric->nodes[i];

		if (node->pod && impact_stays(node, running->fabric))
			next->membership[i] =
				running->membership[fabric_node(running->fabric, node->name) -
						    running->fabric->nodes];
		else if (node->pod)
			next->membership[i] = manager->stored.revision + 1;
	}
	return next->membership ? 0 : -ENOMEM;
}

static void describe_impact(struct change *change, const struct fabric_pod *pod,
			    const struct impact *impact)
{
	struct lyd_node *entry = output_entry(change->output, "impact", pod->name);

	for (uint32_t i = 0; i < pod->member_count; i++)
		if (!impact_stays(pod->members[i], change->plan.fabric))
			output_string(entry, "lost-member", pod->members[i]->name);
	output_uint(entry, "pairs-cut", impact->pairs_cut);
	output_uint(entry, "pairs-reduced", impact->pairs_reduced);
	output_string(entry, "example", impact->example);
}

static int weigh_impact(const struct manager *manager, struct change *change)
{
	const struct fabric *running = manager->plan.fabric;

	for (const struct fabric_pod *pod = running->pods; pod < running->pods + running->pod_count;
	     pod++) {
		struct impact impact = impact_on(pod, &manager->plan, &change->plan);

		if (change->spare_owned && pod->owned && impact.pairs_cut) {
			fabric_fail(
				&change->error,
				"this would cut pod %s, which has an owner: %s; keep those links, "
				"or delete the pod first",
				pod->name, impact.example);
			return -EBUSY;
		}
		if (impact.lost_members || impact.pairs_cut || impact.pairs_reduced)
			describe_impact(change, pod, &impact);
	}
	return 0;
}

int change_prepare(struct manager *manager, struct change *change)
{
	struct plan *plan = &change->plan;
	int err = model_validate(manager->yang, &change->tree, &plan->fabric, &change->error);

	if (err)
		return err;
	diff_trees(&change->diff, model_root(manager->tree), model_root(change->tree),
		   change->output);
	if (!change->diff.count)
		return 0;
	if (!change->diff.only_pods || !routes_same_graph(manager->plan.fabric, plan->fabric)) {
		plan->ideal = routes_compute(plan->fabric, NULL);
		if (!plan->ideal)
			return out_of_memory(&change->error);
	}
	if (carry_memberships(manager, plan))
		return out_of_memory(&change->error);
	return change->output ? weigh_impact(manager, change) : 0;
}

static int store(struct manager *manager, struct change *change, const char *user,
		 const char *summary)
{
	const struct fabric *fabric = change->plan.fabric;
	const struct store_revision revision = { .number = manager->stored.revision + 1,
						 .time_ms = wall_clock_ms(),
						 .user = user,
						 .summary = summary,
						 .owned_only = change->diff.owned_only };
	struct json_object *memberships = json_object_new_object();
	char *config = NULL;
	int err = 0;

	for (uint32_t i = 0; i < fabric->node_count; i++)
		if (fabric->nodes[i].pod)
			json_set_uint(memberships, fabric->nodes[i].name,
				      change->plan.membership[i]);
	const struct store_record record = { MEMBERSHIP_RECORD, json_print(memberships) };

	if (!memberships || !record.value || model_print(change->tree, &config))
		err = out_of_memory(&change->error);
	else if ((err = store_commit(manager->store, &revision, config, &record)))
		fabric_fail(&change->error, "nothing was changed: %.480s",
			    store_error(manager->store));
	free(config);
	json_object_put(memberships);
	return err;
}

/* Touches the members of each pod of `one` that has other members in `other`. */
static void touch_changed_pods(struct manager *manager, const struct fabric *one,
			       const struct fabric *other)
{
	for (const struct fabric_pod *pod = one->pods; pod < one->pods + one->pod_count; pod++) {
		const struct fabric_pod *same = fabric_pod(other, pod->name);

		if (same && same->member_count == pod->member_count && !impact_lost(pod, other))
			continue;
		for (uint32_t i = 0; i < pod->member_count; i++) {
			struct node *node = nodes_find(manager, pod->members[i]->name);

			if (node)
				node_touch(manager, node, SLICE_ALL & ~(1u << SLICE_PORTS));
		}
	}
}

static void touch_nodes(struct manager *manager, const struct plan *next)
{
	for (struct node *node = nodes_first(manager); node; node = node->hh.next) {
		const struct fabric_node *config = node_config(manager, node);

		if (next->ideal)
			node_touch(manager, node, SLICE_ALL);
		else if (config && config->is_switch)
			node_touch(manager, node, 1u << SLICE_MEMBERS);
	}
	if (next->ideal)
		return;
	touch_changed_pods(manager, manager->plan.fabric, next->fabric);
	touch_changed_pods(manager, next->fabric, manager->plan.fabric);
}

static void swap_in(struct manager *manager, struct change *change)
{
	struct plan next = change->plan;
	struct lyd_node *tree = change->tree;

	change->plan = manager->plan;
	change->tree = manager->tree;
	if (!next.ideal) {
		next.ideal = change->plan.ideal;
		next.live = change->plan.live;
		change->plan.ideal = change->plan.live = NULL;
		routes_adopt(next.ideal, next.fabric);
		if (next.live)
			routes_adopt(next.live, next.fabric);
	}
	manager->plan = next;
	manager->tree = tree;
	manager->stored.revision++;
	manager->modified = time(NULL);
}

int change_commit(struct manager *manager, struct change *change, const char *user)
{
	struct link_status *statuses = links_carry_over(manager, change->plan.fabric);
	bool rewired = change->plan.ideal;
	char summary[DIFF_SUMMARY_MAX + 64];

	snprintf(summary, sizeof(summary), "%s: %s", change->how, change->diff.summary);
	int err = statuses ? store(manager, change, user, summary) : out_of_memory(&change->error);

	if (err) {
		free(statuses);
		return err;
	}
	touch_nodes(manager, &change->plan);
	swap_in(manager, change);
	events_add(manager, EVENT_INFO, "config-changed", manager->plan.fabric->name,
		   "revision %u by %s: %s", manager->stored.revision, user, summary);
	links_install(manager, statuses, rewired);
	return 0;
}

static int restore_memberships(struct manager *manager, struct fabric_error *error)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct json_error cause = { 0 };
	char *text;

	if (!manager->stored.revision)
		return 0;
	int err = store_get(manager->store, MEMBERSHIP_RECORD, &text);

	if (err)
		return fabric_fail(error, "%s",
				   err == -ENOENT ? "its memberships are missing"
						  : store_error(manager->store));
	struct json_object *memberships = json_parse(text, strlen(text), &cause);

	for (uint32_t i = 0; i < fabric->node_count; i++)
		if (fabric->nodes[i].pod)
			manager->plan.membership[i] = (uint32_t)json_need_uint(
				memberships, fabric->nodes[i].name, 1, UINT32_MAX, &cause);
	json_object_put(memberships);
	free(text);
	return json_failed(&cause) ? fabric_fail(error, "memberships: %s", cause.text) : 0;
}

static void note_time(void *manager, const struct store_revision *revision)
{
	((struct manager *)manager)->modified = (time_t)(revision->time_ms / 1000);
}

static int restore(struct manager *manager, struct fabric_error *error)
{
	struct plan *plan = &manager->plan;
	char *text;
	int err = change_recall(manager, manager->stored.revision, &text, error);

	if (err)
		return err;
	err = model_read(manager->yang, text, &manager->tree, &plan->fabric, error);
	free(text);
	if (err)
		return err;
	manager->modified = time(NULL);
	store_history(manager->store, 1, note_time, manager);
	plan->ideal = routes_compute(plan->fabric, NULL);
	plan->membership = calloc(plan->fabric->node_count + 1, sizeof(*plan->membership));
	if (!plan->ideal || !plan->membership)
		return out_of_memory(error);
	return restore_memberships(manager, error);
}

static int seed_from(struct manager *manager, const char *path)
{
	char message[FABRIC_ERROR_TEXT_MAX], *text;
	struct json_error cause = { 0 };
	struct change change = { .how = "--fabric" };
	int err = text_read_file(path, FABRIC_FILE_MAX, &text, &cause);

	if (err) {
		log_error("%s: %s", path, cause.text);
		return err;
	}
	err = model_parse(manager->yang, text, &change.tree, &change.error);
	if (!err)
		err = change_prepare(manager, &change);
	if (!err && change.diff.count)
		err = change_commit(manager, &change, "fabricmgr");
	if (err && !change.error.line)
		model_locate(text, &change.error);
	if (err)
		log_error("%s", fabric_error_text(&change.error, path, message));
	change_free(&change);
	free(text);
	return err;
}

int change_load(struct manager *manager, const char *seed)
{
	char message[FABRIC_ERROR_TEXT_MAX];
	struct fabric_error error = { 0 };
	int err = restore(manager, &error);

	if (err) {
		log_error("cannot load revision %u from the store: %s; if a newer fabricmgr wrote "
			  "it, "
			  "upgrade this one, or else restore the store from a backup",
			  manager->stored.revision, fabric_error_text(&error, NULL, message));
		return err;
	}
	err = links_open(manager);
	if (err || !seed)
		return err;
	if (!manager->stored.revision)
		return seed_from(manager, seed);
	log_info("the store has a configuration, so %s is not read; to change it, run \"ttpcli "
		 "config "
		 "apply FILE\"",
		 seed);
	return 0;
}

void change_unload(struct manager *manager)
{
	links_close(manager);
	plan_free(&manager->plan);
	lyd_free_all(manager->tree);
}
