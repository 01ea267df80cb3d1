#include "fabricmgr/diff.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/output.h"
#include "model/model.h"

#define SUMMARY_CHANGES 4

/* How one pod, node or link differs. */
struct detail {
	char text[1024];
	unsigned leaves;
	bool pod_changed;
};

struct comparison {
	struct diff *diff;
	const struct lyd_node *before, *after;
	struct lyd_node *output;
};

static __attribute__((format(printf, 3, 4))) void append(char *text, size_t size,
							 const char *format, ...)
{
	size_t length = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + length, size - length, format, arguments);
	va_end(arguments);
}

static bool is_set(const struct lyd_node *leaf)
{
	return leaf && !(leaf->flags & LYD_DEFAULT);
}

static void append_value(struct detail *detail, const struct lyd_node *leaf)
{
	append(detail->text, sizeof(detail->text), "%s%s", leaf ? lyd_get_value(leaf) : "none",
	       leaf && !is_set(leaf) ? " (default)" : "");
}

/* Writing out a default is a change too: clients expect to read back what they wrote. */
static void compare_leaf(struct detail *detail, const struct lyd_node *before,
			 const struct lyd_node *after, bool on_both_sides)
{
	const struct lysc_node *leaf = (before ? before : after)->schema;
	bool nested = leaf->parent->nodetype == LYS_CONTAINER && leaf->parent->parent;

	if (lysc_is_key(leaf) || (!is_set(before) && !is_set(after)) ||
	    (is_set(before) && is_set(after) && !lyd_compare_single(before, after, 0)))
		return;
	append(detail->text, sizeof(detail->text), "%s%s%s%s: ", detail->leaves++ ? ", " : "",
	       nested ? leaf->parent->name : "", nested ? "." : "", leaf->name);
	detail->pod_changed |= !strcmp(leaf->name, "pod");
	append_value(detail, on_both_sides || before ? before : after);
	if (on_both_sides) {
		append(detail->text, sizeof(detail->text), " -> ");
		append_value(detail, after);
	}
}

static const struct lyd_node *take(const struct lyd_node **next, const struct lysc_node *schema)
{
	const struct lyd_node *node = *next;

	if (!node || node->schema != schema)
		return NULL;
	*next = node->next;
	return node;
}

/* Either may be NULL. libyang keeps children in the schema's order, which has the lists last. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static void compare_leaves(struct detail *detail, const struct lyd_node *before,
			   const struct lyd_node *after)
{
	const struct lyd_node *left = lyd_child(before), *right = lyd_child(after);

	for (const struct lysc_node *schema = lysc_node_child((before ? before : after)->schema);
	     schema && schema->nodetype != LYS_LIST; schema = schema->next) {
		const struct lyd_node *old = take(&left, schema), *new = take(&right, schema);

		if ((old || new) && schema->nodetype == LYS_LEAF)
			compare_leaf(detail, old, new, before && after);
		else if (old || new)
			compare_leaves(detail, old, new);
	}
}

static bool is_owned(const struct lyd_node *root, const char *pod)
{
	return pod && model_child(model_entry(root, "pod", pod), "owner");
}

static void classify(struct comparison *c, const struct lyd_node *before,
		     const struct lyd_node *after, const struct detail *detail)
{
	const char *kind = (before ? before : after)->schema->name;
	bool is_pod = !strcmp(kind, "pod");
	bool moves = before && after && detail->leaves == 1 && detail->pod_changed;
	const char *leaf = is_pod ? "name" : "pod";

	c->diff->only_pods &= is_pod || moves;
	c->diff->owned_only = c->diff->owned_only && c->diff->only_pods &&
			      (is_owned(c->before, model_string(before, leaf)) ||
			       is_owned(c->after, model_string(after, leaf)));
}

static void compare(struct comparison *c, const struct lyd_node *before,
		    const struct lyd_node *after)
{
	struct detail detail;

	detail.text[0] = '\0';
	detail.leaves = 0;
	detail.pod_changed = false;
	compare_leaves(&detail, before, after);
	if (before && after && !detail.leaves)
		return;
	const struct lyd_node *entry = after ? after : before;
	const char *action = !before ? "create" : !after ? "delete" : "modify";
	const char *name = model_string(entry, "name");
	struct lyd_node *change = output_pair_entry(c->output, "change", entry->schema->name, name);

	output_clean(detail.text);
	output_string(change, "action", action);

	output_string(change, "detail", detail.text);
	classify(c, before, after, &detail);
	if (c->diff->count++ >= SUMMARY_CHANGES)
		return;
	append(c->diff->summary, DIFF_SUMMARY_MAX - 32, "%s%s %s %s",
	       c->diff->count > 1 ? "; " : "", action, entry->schema->name, name);
	if (before && after)
		append(c->diff->summary, DIFF_SUMMARY_MAX - 32, " (%s)", detail.text);
}

/* Entries mostly keep their order, so the one after the last match is tried first. */
static const struct lyd_node *match(const struct lyd_node *root, const struct lyd_node *entry,
				    const struct lyd_node **likely)
{
	struct lyd_node *found = (struct lyd_node *)*likely;

	if (!found || found->schema != entry->schema ||
	    lyd_compare_single(lyd_child(found), lyd_child(entry), 0))
		lyd_find_sibling_first(lyd_child(root), entry, &found);
	if (found)
		*likely = found->next;
	return found;
}

void diff_trees(struct diff *diff, const struct lyd_node *before, const struct lyd_node *after,
		bool skip_links, struct lyd_node *output)
{
	struct comparison c = { .diff = diff, .before = before, .after = after, .output = output };
	const struct lyd_node *entry, *likely = NULL;

	*diff = (struct diff){ .only_pods = true, .owned_only = true };
	compare(&c, before, after);
	LY_LIST_FOR(lyd_child(after), entry)
		if (entry->schema->nodetype == LYS_LIST)
			compare(&c, match(before, entry, &likely), entry);
	likely = NULL;
	for (entry = lyd_child(before);
	     entry && !(skip_links && !strcmp(entry->schema->name, "link")); entry = entry->next)
		if (entry->schema->nodetype == LYS_LIST && !match(after, entry, &likely))
			compare(&c, entry, NULL);
	if (diff->count > SUMMARY_CHANGES)
		append(diff->summary, DIFF_SUMMARY_MAX, "; and %u more",
		       diff->count - SUMMARY_CHANGES);
	output_clean(diff->summary);
}
