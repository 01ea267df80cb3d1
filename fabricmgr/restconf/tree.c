#include "fabricmgr/restconf/tree.h"

#include <errno.h>

struct lyd_node *tree_match(const struct lyd_node *siblings, const struct lyd_node *node)
{
	struct lyd_node *match = NULL;

	if (!siblings)
		return NULL;
	if (node->schema->nodetype & (LYS_LIST | LYS_LEAFLIST))
		lyd_find_sibling_first(siblings, node, &match);
	else
		lyd_find_sibling_val(siblings, node->schema, NULL, 0, &match);
	return match;
}

struct lyd_node *tree_first(struct tree_level level)
{
	return level.parent ? lyd_child(level.parent) : *level.top;
}

void tree_remove(struct tree_level level, struct lyd_node *node)
{
	if (!level.parent && *level.top == node)
		*level.top = node->next;
	lyd_free_tree(node);
}

int tree_insert(struct tree_level level, struct lyd_node *node)
{
	if (!(level.parent ? lyd_insert_child(level.parent, node)
			   : lyd_insert_sibling(*level.top, node, level.top)))
		return 0;
	lyd_free_tree(node);
	return -ENOMEM;
}

/* Merges the children of `node` into `old`, and frees what is left of it. */
static int merge_children(struct lyd_node *old, struct lyd_node *node)
{
	int err = 0;

	for (struct lyd_node *child; !err && (child = lyd_child_no_keys(node));) {
		lyd_unlink_tree(child);
		err = tree_merge((struct tree_level){ .parent = old }, child);
	}
	lyd_free_tree(node);
	return err;
}

int tree_merge(struct tree_level level, struct lyd_node *node)
{
	struct lyd_node *old = tree_match(tree_first(level), node);

	if (old && (node->schema->nodetype & LYD_NODE_INNER))
		return merge_children(old, node);
	if (old && node->schema->nodetype == LYS_LEAFLIST && !(old->flags & LYD_DEFAULT)) {
		lyd_free_tree(node);
		return 0;
	}
	if (old)
		tree_remove(level, old);
	return tree_insert(level, node);
}

int tree_merge_all(struct tree_level level, struct lyd_node *first)
{
	int err = 0;

	while (first && !err) {
		struct lyd_node *node = first;

		first = node->next;
		lyd_unlink_tree(node);
		err = tree_merge(level, node);
	}
	lyd_free_siblings(first);
	return err;
}

int tree_replace(struct tree_level level, struct lyd_node *node)
{
	struct lyd_node *old = tree_match(tree_first(level), node);

	if (old && node->schema->nodetype == LYS_LIST) {
		for (struct lyd_node *child; (child = lyd_child_no_keys(old));)
			lyd_free_tree(child);
	} else if (old && node->schema->nodetype == LYS_CONTAINER) {
		tree_remove(level, old);
	}
	return tree_merge(level, node);
}
