#include "fabricmgr/change.h"

#include <errno.h>
#include <stdio.h>

#include "common/headroom.h"
#include "common/log.h"
#include "common/text.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/events.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/links.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/route/impact.h"
#include "fabricmgr/secrets/ledger.h"
#include "fabricmgr/secrets/secrets.h"
#include "fabricmgr/waiters.h"
#include "model/model.h"

/* A JSON object: for each endpoint in a pod, the revision at which it joined. */
#define MEMBERSHIP_RECORD "memberships"
/* The list is printed last, and inside a string its quotes would be escaped. */
#define LINKS_MEMBER "\"link\":["

static int out_of_memory(struct fabric_error *error)
{
	fabric_fail(error, "out of memory");
	return -ENOMEM;
}

static void plan_free(struct plan *plan)
{
	routes_free(plan->live);
	routes_free(plan->ideal);
	ledger_free(plan->ledger);
	free(plan->membership);
	fabric_free(plan->fabric);
}

struct change *change_new(struct manager *manager, struct restconf_call *call, const char *how)
{
	struct change *change = calloc(1, sizeof(*change));

	if (!change)
		return NULL;
	change->manager = manager;
	change->call = call;
	snprintf(change->how, sizeof(change->how), "%s", how);
	return change;
}

void change_free(struct change *change)
{
	if (!change)
		return;
	plan_free(&change->plan);
	lyd_free_all(change->tree);
	lyd_free_all(change->output);
	json_object_put(change->memberships);
	free(change->text);
	free(change->links_text);
	ledger_free_text(change->secrets_text);
	free(change->statuses);
	free(change);
}

static bool is_link(const struct lyd_node *node)
{
	return !strcmp(node->schema->name, "link");
}

int change_copy_without_links(const struct manager *manager, struct lyd_node **tree)
{
	const struct lyd_node *root = model_root(manager->tree);
	LY_ERR failed = lyd_dup_single(root, NULL, 0, tree);

	for (const struct lyd_node *node = lyd_child(root); !failed && node && !is_link(node);
	     node = node->next)
		failed = lyd_dup_single(node, (struct lyd_node_inner *)*tree,
					LYD_DUP_RECURSIVE | LYD_DUP_WITH_FLAGS, NULL);
	return failed ? -ENOMEM : 0;
}

int change_recall(struct manager *manager, uint32_t revision, char **text,
		  struct fabric_error *error)
{
	if (!revision) {
		*text = strdup(MODEL_EMPTY_FILE);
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
				plan_membership(running, fabric_node(running->fabric, node->name));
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

int change_prepare(struct change *change)
{
	const struct manager *manager = change->manager;
	struct plan *plan = &change->plan;
	int err = model_validate(manager->yang, &change->tree,
				 change->without_links ? manager->plan.fabric : NULL, &plan->fabric,
				 &change->error);

	if (err)
		return err;
	diff_trees(&change->diff, model_root(manager->tree), model_root(change->tree),
		   change->without_links, change->output);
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

static int note_links(const char *text, char **links_text)
{
	const char *links = strstr(text, LINKS_MEMBER);

	*links_text = strdup(links ? links : "");
	return *links_text ? 0 : -ENOMEM;
}

static int print(struct change *change)
{
	const char *links = change->manager->links_text;

	if (model_print(change->tree, &change->text))
		return -ENOMEM;
	if (change->without_links && *links) {
		char *head = change->text;
		int open_length = (int)(strlen(head) - strlen("}}"));

		if (asprintf(&change->text, "%.*s,%s", open_length, head, links) < 0)
			change->text = NULL;
		free(head);
	}
	return change->text ? note_links(change->text, &change->links_text) : -ENOMEM;
}

static const char *print_memberships(struct change *change)
{
	const struct plan *plan = &change->plan;

	change->memberships = json_object_new_object();
	for (uint32_t i = 0; i < plan->fabric->node_count; i++)
		if (plan->fabric->nodes[i].pod)
			json_set_uint(change->memberships, plan->fabric->nodes[i].name,
				      plan->membership[i]);
	return change->memberships ? json_print(change->memberships) : NULL;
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
				node_touch(manager, node, SLICE_POD);
		}
	}
}

static void touch_nodes(struct manager *manager, const struct plan *next)
{
	for (struct node *node = nodes_first(manager); node; node = node->hh.next) {
		const struct fabric_node *config = node_config(manager, node);

		if (next->ideal || !manager->stored.revision)
			node_touch(manager, node, SLICE_ALL);
		else if (config && config->is_switch)
			node_touch(manager, node, 1u << SLICE_MEMBERS);
	}
	if (next->ideal)
		return;
	touch_changed_pods(manager, manager->plan.fabric, next->fabric);
	touch_changed_pods(manager, next->fabric, manager->plan.fabric);
}

/* Gives the running tree all that a draft without links has. */
static void graft(struct lyd_node *root, struct lyd_node *draft)
{
	for (struct lyd_node *node; (node = lyd_child(root)) && !is_link(node);)
		lyd_free_tree(node);
	for (struct lyd_node *node; (node = lyd_child(draft));) {
		lyd_unlink_tree(node);
		lyd_insert_child(root, node);
	}
}

static void swap_in(struct manager *manager, struct change *change)
{
	struct plan next = change->plan;

	change->plan = manager->plan;
	if (!next.ideal) {
		next.ideal = change->plan.ideal;
		next.live = change->plan.live;
		change->plan.ideal = change->plan.live = NULL;
		routes_adopt(next.ideal, next.fabric);
		if (next.live)
			routes_adopt(next.live, next.fabric);
	}
	next.orders = manager->plan.orders;
	next.orders_context = manager->plan.orders_context;
	manager->plan = next;
	if (change->without_links) {
		graft(model_root(manager->tree), change->tree);
	} else {
		lyd_free_all(manager->tree);
		manager->tree = change->tree;
		change->tree = NULL;
	}
	free(manager->links_text);
	manager->links_text = change->links_text;
	change->links_text = NULL;
	manager->stored.revision++;
	manager->modified = (time_t)(change->write.revision.time_ms / 1000);
}

static void on_stored(struct store_write *write)
{
	struct change *change = container_of(write, struct change, write);
	struct manager *manager = change->manager;

	if (write->err)
		fabric_fail(&change->error, "%s: %s", store_verdict(write->err), write->error);
	if (write->err && write->err != STORE_UNSYNCED) {
		secrets_resume(manager, NULL);
		change->done(change, write->err);
		return;
	}
	if (change->statuses)
		links_carry_over(manager, change->plan.fabric, change->statuses);
	touch_nodes(manager, &change->plan);
	secrets_spread(manager, &change->plan);
	swap_in(manager, change);
	contexts_reconfigure(manager);
	events_add(manager, EVENT_INFO, "config-changed", manager->plan.fabric->name,
		   "revision %u by %s: %s", manager->stored.revision, write->revision.user,
		   change->summary);
	secrets_resume(manager, &change->plan);
	if (change->statuses)
		links_install(manager, change->statuses);
	else
		links_reconsider(manager);
	change->statuses = NULL;
	change->done(change, write->err);
}

void change_commit(struct change *change, void (*done)(struct change *change, int err))
{
	/* A caretaker's configuration may be outdated, so it cannot say that nothing differs. */
	if (!change->diff.count && leadership_role(change->manager) != STORE_LEADER) {
		fabric_fail(&change->error, "%s", leadership_refusal(change->manager));
		done(change, -EAGAIN);
		return;
	}
	if (!change->diff.count) {
		done(change, 0);
		return;
	}
	/* What follows the write cannot be refused, and must find memory. */
	if (!headroom_restore()) {
		fabric_fail(&change->error,
			    "%s: the manager is short of memory; free some, or raise its limit",
			    store_verdict(-ENOMEM));
		done(change, -ENOMEM);
		return;
	}
	const char *memberships = print_memberships(change);

	if (change->plan.ideal)
		change->statuses = links_prepare(change->plan.fabric);
	if (!memberships || (change->plan.ideal && !change->statuses) || print(change)) {
		done(change, out_of_memory(&change->error));
		return;
	}
	int err = secrets_draft(change->manager, &change->plan, &change->secrets_text);

	if (err) {
		fabric_fail(&change->error, "cannot make the keys: %s", strerror(-err));
		done(change, err);
		return;
	}
	snprintf(change->summary, sizeof(change->summary), "%s: %s", change->how,
		 change->diff.summary);
	change->done = done;
	change->write = (struct store_write){
		.config = change->text,
		.revision = { .number = change->manager->stored.revision + 1,
			      .time_ms = wall_clock_ms(),
			      .user = change->call ? restconf_user(change->call) : "fabricmgr",
			      .summary = change->summary,
			      .owned_only = change->diff.owned_only },
		.record = { MEMBERSHIP_RECORD, memberships },
		.second = { change->secrets_text ? LEDGER_RECORD : NULL, change->secrets_text },
		.done = on_stored,
	};
	store_write(change->manager->store, &change->write);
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
	if (!err && note_links(text, &manager->links_text))
		err = out_of_memory(error);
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

static void on_seeded(struct change *change, int err)
{
	change->write.err = err;
}

static int seed_from(struct manager *manager, const char *path)
{
	char message[FABRIC_ERROR_TEXT_MAX], *text;
	struct json_error cause = { 0 };
	int err = text_read_file(path, FABRIC_FILE_MAX, &text, &cause);

	if (err) {
		log_error("%s: %s", path, cause.text);
		return err;
	}
	struct change *change = change_new(manager, NULL, "--fabric");

	err = change ? model_parse(manager->yang, text, &change->tree, &change->error) : -ENOMEM;
	if (!err && (err = change_prepare(change)))
		model_locate(text, &change->error);
	if (!err) {
		change_commit(change, on_seeded);
		store_drain(manager->store);
		err = change->write.err;
	}
	if (err && change)
		log_error("%s", fabric_error_text(&change->error, path, message));
	change_free(change);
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
	waiters_restore(manager);
	err = secrets_open(manager);
	if (!err)
		err = links_open(manager);
	if (!err)
		err = contexts_open(manager);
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
	contexts_close(manager);
	links_close(manager);
	secrets_close(manager);
	plan_free(&manager->plan);
	lyd_free_all(manager->tree);
	free(manager->links_text);
}
