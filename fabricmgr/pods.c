#include "fabricmgr/pods.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabricmgr/output.h"
#include "fabricmgr/restconf/tree.h"
#include "model/model.h"
#include "model/range.h"

enum action {
	ADD,
	MOVE,
	REMOVE,
};

struct edit {
	const struct fabric *running;
	struct change *change;
	const char *pod;
	enum action action;
	unsigned moved, named; /* an endpoint that is named twice counts once */
	unsigned mentions;
	bool *seen;
};

/* A NULL value removes the leaf. */
static int set_leaf(struct change *change, struct lyd_node *entry, const char *leaf,
		    const char *value)
{
	lyd_free_tree(model_child(entry, leaf));
	if (value && lyd_new_term(entry, NULL, leaf, value, 0, NULL))
		return model_take_error(LYD_CTX(entry), &change->error);
	return 0;
}

static int edit_node(void *context, const char *name)
{
	struct edit *edit = context;
	struct fabric_error *error = &edit->change->error;
	const struct fabric_node *node = fabric_need_node(edit->running, name, error);

	if (!node)
		return -ENOENT;
	if (++edit->mentions > RANGE_NAMES_MAX)
		return fabric_fail(error, "the lists give more than %d names; name each node once",
				   RANGE_NAMES_MAX);
	if (node->is_switch)
		return fabric_fail(error, "%s is a switch; only endpoints are in pods", node->name);
	if (edit->seen[node - edit->running->nodes])
		return 0;
	edit->seen[node - edit->running->nodes] = true;
	edit->named++;
	bool inside = !strcmp(node->pod_name, edit->pod);

	if (node->pod && !inside && edit->action != MOVE) {
		fabric_fail(error, "%s is in pod %s%s", node->name, node->pod_name,
			    edit->action == ADD ? "; move it, or remove it from there first"
						: ", not in this one");
		return -EBUSY;
	}
	if (inside != (edit->action == REMOVE))
		return 0;
	edit->moved++;
	return set_leaf(edit->change, model_entry(edit->change->tree, "node", node->name), "pod",
			inside ? NULL : edit->pod);
}

static int edit_nodes(struct edit *edit, const struct lyd_node *input)
{
	const struct lyd_node *leaf;
	int err = 0;

	edit->seen = calloc(edit->running->node_count + 1, sizeof(*edit->seen));
	if (!edit->seen)
		return -ENOMEM;
	for (leaf = lyd_child(input); leaf && !err; leaf = leaf->next)
		if (!strcmp(leaf->schema->name, "node"))
			err = range_expand(lyd_get_value(leaf), edit_node, edit,
					   &edit->change->error);
	free(edit->seen);
	return err;
}

static int begin(struct edit *edit, struct manager *manager, struct change *change,
		 const struct lyd_node *input, enum action action)
{
	*edit = (struct edit){ .running = manager->plan.fabric,
			       .change = change,
			       .pod = model_string(input, "pod"),
			       .action = action };
	change->without_links = true;
	return change_copy_without_links(manager, &change->tree);
}

static int no_such_pod(const struct edit *edit)
{
	struct suggestion hint;

	fabric_fail(&edit->change->error, "there is no pod \"%s\"%s", edit->pod,
		    fabric_hint_pod(edit->running, edit->pod, &hint));
	return -ENOENT;
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

int pod_create(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	const char *owner = model_string(input, "owner"),
		   *note = model_string(input, "description");
	struct edit edit;
	int err = begin(&edit, manager, change, input, ADD);

	if (err || (err = edit_nodes(&edit, input)))
		return err;
	const struct fabric_pod *old = fabric_pod(edit.running, edit.pod);
	struct lyd_node *entry = model_entry(change->tree, "pod", edit.pod);
	bool same_owner = same_text(model_string(entry, "owner"), owner);
	bool encrypt = model_bool(input, "encrypt");
	bool same_members = old && !edit.moved && edit.named == old->member_count;

	if (old && (!same_owner || !same_members || old->encrypt != encrypt)) {
		fabric_fail(&change->error, "pod %s exists with %s; change it, or delete it first",
			    edit.pod,
			    !same_owner	    ? "another owner"
			    : !same_members ? "other members"
			    : encrypt	    ? "no encryption"
					    : "encryption");
		return -EEXIST;
	}
	if (!old && lyd_new_list(change->tree, NULL, "pod", 0, &entry, edit.pod))
		return -ENOMEM;
	err = note ? set_leaf(change, entry, "description", note) : 0;
	if (!err && encrypt)
		err = set_leaf(change, entry, "encrypt", "true");
	return err ? err : set_leaf(change, entry, "owner", owner);
}

int pod_encrypt(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	bool encrypt = model_bool(input, "encrypt");
	struct edit edit;
	int err = begin(&edit, manager, change, input, ADD);
	const struct fabric_pod *pod = fabric_pod(edit.running, edit.pod);

	if (err || !pod)
		return err ? err : no_such_pod(&edit);
	if (pod->encrypt == encrypt)
		return 0;
	return set_leaf(change, model_entry(change->tree, "pod", pod->name), "encrypt",
			encrypt ? "true" : NULL);
}

int pod_delete(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	struct edit edit;
	int err = begin(&edit, manager, change, input, REMOVE);
	const struct fabric_pod *pod = fabric_pod(edit.running, edit.pod);

	if (err || !pod)
		return err || model_bool(input, "if-exists") ? err : no_such_pod(&edit);
	for (uint32_t i = 0; i < pod->member_count; i++)
		set_leaf(change, model_entry(change->tree, "node", pod->members[i]->name), "pod",
			 NULL);
	lyd_free_tree(model_entry(change->tree, "pod", pod->name));
	return 0;
}

static int edit_members(struct manager *manager, struct change *change,
			const struct lyd_node *input, enum action action)
{
	struct edit edit;
	int err = begin(&edit, manager, change, input, action);

	if (err)
		return err;
	if (!fabric_pod(edit.running, edit.pod))
		return no_such_pod(&edit);
	if (!model_child(input, "node"))
		return fabric_fail(&change->error, "name at least one node");
	return edit_nodes(&edit, input);
}

int pod_add(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	return edit_members(manager, change, input, ADD);
}

int pod_move(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	return edit_members(manager, change, input, MOVE);
}

int pod_remove(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	return edit_members(manager, change, input, REMOVE);
}

/* Makes an entry of the draft what it is in the running configuration, if it is there. */
static int put_back(const struct manager *manager, struct change *change, const char *list,
		    const char *name)
{
	const struct lyd_node *running = model_entry(model_root(manager->tree), list, name);
	struct lyd_node *copy;

	if (!running) {
		lyd_free_tree(model_entry(change->tree, list, name));
		return 0;
	}
	if (lyd_dup_single(running, NULL, LYD_DUP_RECURSIVE, &copy))
		return -ENOMEM;
	return tree_replace((struct tree_level){ change->tree, &change->tree }, copy);
}

static bool is_owned(const struct fabric *running, const char *name)
{
	const struct fabric_pod *pod = fabric_pod(running, name);

	return pod && pod->owned;
}

/* A node that the draft puts in a pod which is not the draft's to fill stays where it is. */
static int keep_outsiders(const struct manager *manager, struct change *change, bool allow_new)
{
	const struct fabric *running = manager->plan.fabric;
	struct lyd_node *entry;

	LY_LIST_FOR(lyd_child(change->tree), entry) {
		const char *pod = model_string(entry, "pod");

		if (!pod ||
		    (!is_owned(running, pod) &&
		     (allow_new || !model_child(model_entry(change->tree, "pod", pod), "owner"))))
			continue;
		const struct fabric_node *node = fabric_node(running, model_string(entry, "name"));
		bool stays = node && node->pod && model_entry(change->tree, "pod", node->pod_name);
		int err = set_leaf(change, entry, "pod", stays ? node->pod_name : NULL);

		if (err)
			return err;
	}
	return 0;
}

static int drop_finished_pods(const struct manager *manager, struct change *change)
{
	struct lyd_node *entry, *next;
	int err = 0;

	LY_LIST_FOR_SAFE(lyd_child(change->tree), next, entry)
		if (!err && model_child(entry, "owner"))
			err = put_back(manager, change, "pod", model_string(entry, "name"));
	return err;
}

/* A member that the draft leaves out comes back with its links, as far as they lead anywhere. */
static int keep_member(const struct manager *manager, struct change *change,
		       const struct fabric_node *member)
{
	bool left_out = !model_entry(change->tree, "node", member->name);
	int err = put_back(manager, change, "node", member->name);

	for (uint32_t i = 0; left_out && !err && i < member->port_count; i++) {
		const struct fabric_port *port = member->ports[i];

		if (model_entry(change->tree, "node", port->far->node_name) &&
		    !model_entry(change->tree, "link", port->link->name))
			err = put_back(manager, change, "link", port->link->name);
	}
	return err;
}

int pods_keep_owned(const struct manager *manager, struct change *change, bool allow_new)
{
	const struct fabric *running = manager->plan.fabric;
	int err = keep_outsiders(manager, change, allow_new);

	if (!err && !allow_new)
		err = drop_finished_pods(manager, change);
	for (const struct fabric_pod *pod = running->pods;
	     !err && pod < running->pods + running->pod_count; pod++) {
		if (!pod->owned)
			continue;
		output_string(change->output, "kept-pod", pod->name);
		err = put_back(manager, change, "pod", pod->name);
		for (uint32_t i = 0; !err && i < pod->member_count; i++)
			err = keep_member(manager, change, pod->members[i]);
	}
	change->spare_owned = true;
	return err;
}
