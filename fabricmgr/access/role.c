#include "fabricmgr/access/role.h"

#include <string.h>

#include "common/tls.h"
#include "common/util.h"
#include "fabricmgr/restconf/tree.h"

#define MODULE "ttp-fabric"

#define READ_ONLY_REFUSAL "the role read-only may change nothing"

/* An operation that is not listed is for admins, so a new one is safe until it is judged. */
static const struct {
	const char *name;
	enum tls_kind least;
} operations[] = {
	{ "config-get", TLS_READ_ONLY }, { "config-history", TLS_READ_ONLY },
	{ "events", TLS_READ_ONLY },	 { "trace", TLS_READ_ONLY },
	{ "wait", TLS_READ_ONLY },	 { "pod-add", TLS_PODS_ONLY },
	{ "pod-create", TLS_PODS_ONLY }, { "pod-delete", TLS_PODS_ONLY },
	{ "pod-move", TLS_PODS_ONLY },	 { "pod-remove", TLS_PODS_ONLY },
	{ "pod-reset", TLS_PODS_ONLY },	 { "pod-encrypt", TLS_PODS_ONLY },
	{ "pod-rekey", TLS_PODS_ONLY },
};

const char *role_refuse_operation(int role, const struct lysc_node *operation)
{
	enum tls_kind least = TLS_ADMIN;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (!strcmp(operation->name, operations[i].name) &&
		    !strcmp(operation->module->name, MODULE))
			least = operations[i].least;
	if (role == TLS_ADMIN || role == (int)least || least == TLS_READ_ONLY)
		return NULL;
	return least == TLS_ADMIN ? "this operation needs the role admin"
				  : "this operation needs the role pods-only or admin";
}

const char *role_refuse_edit(int role)
{
	return role == TLS_ADMIN || role == TLS_PODS_ONLY ? NULL : READ_ONLY_REFUSAL;
}

/* The list of pods, and the leaf that puts a node in one. */
static bool is_about_pods(const struct lysc_node *schema)
{
	const struct lysc_node *parent = lysc_data_parent(schema);

	return parent && !strcmp(schema->name, "pod") && !strcmp(schema->module->name, MODULE) &&
	       (!strcmp(parent->name, "fabric") || !strcmp(parent->name, "node"));
}

/* Whether all that is set among `these`, pods aside, is set the same among `those`. */
static bool is_covered(const struct lyd_node *these, const struct lyd_node *those)
{
	for (const struct lyd_node *node = these; node; node = node->next) {
		bool inner = node->schema->nodetype & LYD_NODE_INNER;

		if (is_about_pods(node->schema) || (!inner && (node->flags & LYD_DEFAULT)))
			continue;

		const struct lyd_node *other = tree_match(those, node);

		if (!other && !lysc_is_np_cont(node->schema))
			return false;
		if (inner ? !is_covered(lyd_child_no_keys(node), lyd_child(other))
			  : lyd_compare_single(node, other, LYD_COMPARE_DEFAULTS) != LY_SUCCESS)
			return false;
	}
	return true;
}

const char *role_refuse_change(int role, const struct lyd_node *running,
			       const struct lyd_node *candidate)
{
	if (role != TLS_PODS_ONLY)
		return role_refuse_edit(role);
	running = lyd_first_sibling(running);
	candidate = lyd_first_sibling(candidate);
	if (is_covered(running, candidate) && is_covered(candidate, running))
		return NULL;
	return "the role pods-only may change only pods and which pod a node is in, "
	       "and this request changes more";
}
