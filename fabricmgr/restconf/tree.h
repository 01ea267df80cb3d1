/* Edits of a data tree. All take time in line with the size of what is put in. */
#pragma once

#include <libyang/libyang.h>

/* A row of siblings: the children of `parent`, or the top level if that is NULL. */
struct tree_level {
	struct lyd_node *parent;
	struct lyd_node **top;
};

/* The sibling with the same schema node and keys, or NULL. */
struct lyd_node *tree_match(const struct lyd_node *siblings, const struct lyd_node *node);
struct lyd_node *tree_first(struct tree_level level);
void tree_remove(struct tree_level level, struct lyd_node *node);

/* These take over `node`, which has no parent, even when they fail. They return 0 or -ENOMEM. */
int tree_insert(struct tree_level level, struct lyd_node *node);
int tree_merge(struct tree_level level, struct lyd_node *node);
/* The same for `first` and its siblings. */
int tree_merge_all(struct tree_level level, struct lyd_node *first);
/* A list entry keeps its place. */
int tree_replace(struct tree_level level, struct lyd_node *node);
