/* YANG Patch (RFC 8072): several edits that succeed or fail as one. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabricmgr/restconf/call.h"
#include "fabricmgr/restconf/change.h"

static const struct operation {
	const char *name;
	enum change_kind kind;
	bool ordered; /* takes "where" and "point" */
} operations[] = {
	{ "create", CHANGE_CREATE, false }, { "insert", CHANGE_CREATE, true },
	{ "merge", CHANGE_MERGE, false },   { "replace", CHANGE_REPLACE, false },
	{ "delete", CHANGE_DELETE, false }, { "remove", CHANGE_REMOVE, false },
	{ "move", CHANGE_MOVE, true },
};

static const struct operation *read_operation(struct part edit, struct fault *fault)
{
	const char *name;

	if (part_text(edit, "operation", true, &name))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (!strcmp(name, operations[i].name))
			return &operations[i];
	fault_set(fault, RESTCONF_INVALID_VALUE,
		  "\"operation\" takes create, delete, insert, merge, move, replace or remove");
	return NULL;
}

/* Paths in a patch start at the resource that the request names. NULL if the member is absent. */
static int read_path(struct restconf_call *call, struct part edit, const char *name, bool needed,
		     char **path)
{
	size_t base = strlen(call->rest);
	const char *offset;

	if (part_text(edit, name, needed, &offset))
		return -EINVAL;
	if (!offset)
		return 0;
	if (*offset != '/')
		return fault_set(&call->fault, RESTCONF_INVALID_VALUE,
				 "\"%s\" must start with a slash", name);
	if (base && call->rest[base - 1] == '/')
		base--;
	if (asprintf(path, "%.*s%s", (int)base, call->rest, offset) >= 0)
		return 0;
	*path = NULL;
	return fault_no_memory(&call->fault);
}

static int read_change(struct part edit, struct change *change, struct fault *fault)
{
	const struct operation *operation = read_operation(edit, fault);
	const char *where;

	if (!operation || part_text(edit, "where", false, &where))
		return -EINVAL;
	change->kind = operation->kind;
	if (operation->ordered)
		change->insert = query_insert(where ? where : "last");
	if ((operation->ordered || where) && change->insert == INSERT_UNSAID)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"where\" goes with insert and move, and takes first, last, "
				 "before or after");

	bool needs_value = change->kind <= CHANGE_REPLACE;

	if (part_child(edit, "value", &change->value) != needs_value)
		return fault_set(
			fault, needs_value ? RESTCONF_MISSING_ELEMENT : RESTCONF_INVALID_VALUE,
			"%s %s \"value\"", operation->name, needs_value ? "needs a" : "takes no");
	if (change->point && !operation->ordered)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"point\" goes with insert and move");
	return 0;
}

static int apply_edit(struct restconf_call *call, struct part edit, struct lyd_node **tree)
{
	static const char *const members[] = { "edit-id", "operation", "target", "point",
					       "where",	  "value",     NULL };
	char *target = NULL, *point = NULL;
	struct path path = { 0 };
	struct change change = { .target = &path };
	bool failed = part_allow(edit, members, NULL) ||
		      read_path(call, edit, "target", true, &target) ||
		      read_path(call, edit, "point", false, &point);

	change.point = point;
	failed = failed || read_change(edit, &change, &call->fault) ||
		 path_parse(&path, call->server->yang, target, &call->fault) ||
		 change_apply(&change, tree, &call->fault);
	path_free(&path);
	free(point);
	free(target);
	return failed ? -EINVAL : 0;
}

/* `seen` is an object that serves as a set of ids. */
static int apply_edits(struct restconf_call *call, struct part patch, struct json_object *seen,
		       struct lyd_node **tree)
{
	struct part edit = { 0 };
	const char *id;

	while (part_next(patch, "edit", &edit)) {
		if (part_text(edit, "edit-id", true, &id))
			return -EINVAL;
		if (json_object_object_get_ex(seen, id, NULL))
			return fault_set(&call->fault, RESTCONF_INVALID_VALUE,
					 "two edits have the edit-id \"%s\"", id);
		if (json_object_object_add(seen, id, NULL))
			return fault_no_memory(&call->fault);
		if (apply_edit(call, edit, tree)) {
			call->edit_id = strdup(id);
			return -EINVAL;
		}
	}
	return 0;
}

static int apply_patch(struct restconf_call *call, struct part top, struct lyd_node **tree)
{
	static const char *const members[] = { "patch-id", "comment", "edit", NULL };
	struct part patch;
	const char *id;

	if (part_unwrap(top, "ietf-yang-patch", IETF_NAMESPACE("ietf-yang-patch"), "yang-patch",
			&patch) ||
	    part_allow(patch, members, "edit") || part_text(patch, "patch-id", true, &id))
		return -EINVAL;

	struct json_object *seen = json_object_new_object();

	call->patch_id = strdup(id);
	int err = seen && call->patch_id ? apply_edits(call, patch, seen, tree)
					 : fault_no_memory(&call->fault);

	json_object_put(seen);
	return err;
}

int patch_apply(struct restconf_call *call, struct lyd_node **tree)
{
	struct body body;

	if (body_read(&body, call, MEDIA_PATCH))
		return -EINVAL;

	int err = apply_patch(call, body_top(&body), tree);

	body_free(&body);
	return err;
}
