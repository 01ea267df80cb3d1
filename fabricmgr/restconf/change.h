/* One change to a configuration tree. The HTTP methods and YANG Patch both come down to these. */
#pragma once

#include "fabricmgr/restconf/body.h"
#include "fabricmgr/restconf/path.h"
#include "fabricmgr/restconf/query.h"

enum change_kind {
	CHANGE_CREATE,
	CHANGE_MERGE,
	CHANGE_REPLACE,
	CHANGE_DELETE, /* fails if the target is missing */
	CHANGE_REMOVE, /* does not */
	CHANGE_MOVE,
};

struct change {
	enum change_kind kind;
	const struct path *target;
	struct part value; /* holds the target, for the first three kinds */
	enum insert insert;
	const char *point; /* an encoded path from the top, or NULL */
};

/* On failure the tree may be half changed. */
int change_apply(const struct change *change, struct lyd_node **tree, struct fault *fault);
/* Creates a child of the target, as POST does. Gives its path, for the caller to free. */
int change_add_child(const struct change *change, struct lyd_node **tree, char **path,
		     struct fault *fault);
/* A default that nobody has set does not count as existing. */
bool change_target_exists(const struct path *target, const struct lyd_node *tree);
