#include "fabricmgr/restconf/change.h"

#include <errno.h>

#include "fabricmgr/restconf/tree.h"

static bool is_set(const struct lyd_node *node)
{
	return node && !(node->flags & LYD_DEFAULT);
}

bool change_target_exists(const struct path *target, const struct lyd_node *tree)
{
	return !target->length || is_set(path_find(target, target->length, tree));
}

/* Finds the level below the first `length` steps. Containers without presence appear as needed. */
static int reach(const struct path *path, unsigned length, struct tree_level *level,
		 struct fault *fault)
{
	for (unsigned i = 0; i < length; i++) {
		const struct lyd_node *probe = path->steps[i].probe;
		struct lyd_node *node = tree_match(tree_first(*level), probe);

		if (!node && !lysc_is_np_cont(probe->schema)) {
			fault_set(fault, RESTCONF_NOT_FOUND, "there is no such %s",
				  probe->schema->name);
			return fault_at(fault, probe);
		}
		if (!node && (lyd_dup_single(probe, NULL, 0, &node) || tree_insert(*level, node)))
			return fault_no_memory(fault);
		level->parent = node;
	}
	return 0;
}

static struct lyd_node *find_point(const struct change *change, const struct lyd_node *node,
				   struct fault *fault)
{
	const struct lyd_node *top = node;
	struct path path;

	while (top->parent)
		top = lyd_parent(top);
	if (path_parse(&path, node->schema->module->ctx, change->point, fault))
		return NULL;
	struct lyd_node *point =
		path_is_collection(&path) ? NULL : path_find(&path, path.length, top);

	path_free(&path);
	if (point && point != node && point->schema == node->schema &&
	    point->parent == node->parent)
		return point;
	fault_set(fault, RESTCONF_INVALID_VALUE, "\"point\" is no other entry of the same list");
	return NULL;
}

/* Puts an entry of a list that is ordered by the user where the change says. */
static int position(const struct change *change, struct tree_level level, struct lyd_node *node,
		    struct fault *fault)
{
	bool relative = change->insert == INSERT_BEFORE || change->insert == INSERT_AFTER;
	bool before = change->insert == INSERT_BEFORE || change->insert == INSERT_FIRST;
	struct lyd_node *point = node;

	if (relative != !!change->point)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"point\" goes with \"before\" and \"after\", which need it");
	if (change->insert == INSERT_UNSAID)
		return 0;
	if (!lysc_is_userordered(node->schema))
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"%s\" is no list whose order the user sets", node->schema->name);
	if (relative)
		point = find_point(change, node, fault);
	else if (before)
		lyd_find_sibling_val(tree_first(level), node->schema, NULL, 0, &point);
	else
		while (point->next && point->next->schema == node->schema)
			point = point->next;
	if (!point)
		return -EINVAL;
	if (point != node &&
	    (before ? lyd_insert_before(point, node) : lyd_insert_after(point, node)))
		return fault_no_memory(fault);
	*level.top = lyd_first_sibling(*level.top);
	return 0;
}

/* Parses a value that must hold exactly one child of the first `length` steps. */
static struct lyd_node *parse_one(const struct change *change, unsigned length, struct fault *fault)
{
	struct lyd_node *first;

	if (part_parse_data(change->value, path_probe(change->target, length), &first, fault))
		return NULL;
	if (first && !first->next)
		return first;
	lyd_free_siblings(first);
	fault_set(fault, RESTCONF_INVALID_VALUE,
		  "the body must hold exactly one node or list entry; use PATCH on the parent for "
		  "more");
	return NULL;
}

static int refuse_existing(struct tree_level level, const struct lyd_node *node,
			   struct fault *fault)
{
	const struct lyd_node *old = tree_match(tree_first(level), node);

	if (!is_set(old))
		return 0;
	fault_set(fault, RESTCONF_DATA_EXISTS, "this %s exists already", old->schema->name);
	return fault_at(fault, old);
}

/* Takes over `node`, and returns what stands for it in the tree, or NULL. */
static struct lyd_node *store(const struct change *change, struct tree_level level,
			      struct lyd_node *node, struct fault *fault)
{
	struct lyd_node *name, *stored = NULL;

	if (lyd_dup_single(node, NULL, 0, &name)) {
		lyd_free_tree(node);
		fault_no_memory(fault);
		return NULL;
	}
	if (change->kind == CHANGE_CREATE && refuse_existing(level, node, fault))
		lyd_free_tree(node);
	else if (change->kind == CHANGE_MERGE ? tree_merge(level, node) : tree_replace(level, node))
		fault_no_memory(fault);
	else
		stored = tree_match(tree_first(level), name);
	lyd_free_tree(name);
	return stored && !position(change, level, stored, fault) ? stored : NULL;
}

int change_add_child(const struct change *change, struct lyd_node **tree, char **path,
		     struct fault *fault)
{
	struct tree_level level = { .top = tree };

	if (reach(change->target, change->target->length, &level, fault))
		return -EINVAL;

	struct lyd_node *node = parse_one(change, change->target->length, fault);

	node = node ? store(change, level, node, fault) : NULL;
	if (!node)
		return -EINVAL;
	*path = path_of(node);
	return *path ? 0 : fault_no_memory(fault);
}

static int write_target(const struct change *change, struct tree_level level, struct fault *fault)
{
	const struct path *target = change->target;
	const struct lyd_node *probe = path_probe(target, target->length);
	struct lyd_node *node = parse_one(change, target->length - 1, fault);

	if (!node)
		return -EINVAL;
	if (node->schema == path_schema(target) && (!probe || !lyd_compare_single(node, probe, 0)))
		return store(change, level, node, fault) ? 0 : -EINVAL;
	lyd_free_tree(node);
	fault_set(fault, RESTCONF_INVALID_VALUE,
		  "the body must hold the %s that the path names, with the same keys",
		  path_schema(target)->name);
	return fault_at(fault, probe);
}

static int write_datastore(const struct change *change, struct lyd_node **tree, struct fault *fault)
{
	struct lyd_node *first;

	if (change->kind != CHANGE_MERGE && change->kind != CHANGE_REPLACE)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "the datastore can only be merged into or replaced");
	if (part_parse_data(change->value, NULL, &first, fault))
		return -EINVAL;
	if (change->kind == CHANGE_REPLACE) {
		lyd_free_all(*tree);
		*tree = NULL;
	}
	return tree_merge_all((struct tree_level){ .top = tree }, first) ? fault_no_memory(fault)
									 : 0;
}

int change_apply(const struct change *change, struct lyd_node **tree, struct fault *fault)
{
	const struct path *target = change->target;
	const struct lysc_node *schema = path_schema(target);
	struct tree_level level = { .top = tree };

	if (!schema)
		return write_datastore(change, tree, fault);
	if (!(schema->flags & LYS_CONFIG_W) || lysc_is_key(schema) || path_is_collection(target))
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"%s\" cannot be edited: it is state, a key, or a whole list",
				 schema->name);
	if (change->kind <= CHANGE_REPLACE)
		return reach(target, target->length - 1, &level, fault)
			       ? -EINVAL
			       : write_target(change, level, fault);

	struct lyd_node *node = path_find(target, target->length, *tree);

	if (!is_set(node) && change->kind == CHANGE_REMOVE)
		return 0;
	if (!is_set(node)) {
		fault_set(fault, RESTCONF_DATA_MISSING, "there is no such %s", schema->name);
		return fault_at(fault, path_probe(target, target->length));
	}
	level.parent = lyd_parent(node);
	if (change->kind == CHANGE_MOVE)
		return position(change, level, node, fault);
	tree_remove(level, node);
	return 0;
}
