/* `context`: programs' contexts, their trees, and what those take of the quotas. */
#include <string.h>

#include "cli/fabric/manager.h"
#include "cli/fabric/names.h"

/* Without members and switches, of which there may be a million. */
#define SUMMARIES                                                                          \
	CLIENT_STATE "?fields=context(id;kind;size;present;since;route;reason;generation;" \
		     "rebuilds;apex)"
#define USES CLIENT_STATE "?fields=context-use"

static const char *pod_of(struct json_object *entry)
{
	return json_text(entry, "pod", "");
}

static int compare_entries(const void *left, const void *right)
{
	struct json_object *a = *(struct json_object *const *)left;
	struct json_object *b = *(struct json_object *const *)right;
	int order = strverscmp(pod_of(a), pod_of(b));

	return order ? order
		     : strverscmp(json_text(a, "switch", name_of(a)),
				  json_text(b, "switch", name_of(b)));
}

/* The entries of one pod, or with NULL of all, in order. NULL once it has reported an error. */
static struct json_object *fetch(const struct cli *cli, const char *path, const char *list,
				 const char *pod)
{
	struct json_object *pods =
		pod ? take_list(manager_get(cli, CLIENT_STATE "?fields=pod(name)"), "pod") : NULL;
	bool exists = !pod || (pods && find_entry(pods, "pod", pod));
	struct json_object *all = exists ? take_list(manager_get(cli, path), list) : NULL;
	struct json_object *chosen = all ? json_object_new_array() : NULL;

	json_for_each(entry, chosen ? all : NULL)
		if (!pod || !strcmp(pod_of(entry), pod))
			json_object_array_add(chosen, json_object_get(entry));
	if (json_length(chosen))
		json_object_array_sort(chosen, compare_entries);
	json_object_put(all);
	json_object_put(pods);
	return chosen;
}

static enum color color_of(const char *route)
{
	return !strcmp(route, "switches") || !strcmp(route, "direct") ? COLOR_GOOD : COLOR_WARNING;
}

static int print_list(struct json_object *contexts)
{
	struct table *table = table_new("POD", "CONTEXT", "KIND", ">MEMBERS", "ROUTE", "APEX",
					">REBUILDS", "REASON");

	json_for_each(context, contexts) {
		const char *route = json_text(context, "route", "-");

		table_cell(table, "%s", pod_of(context));
		table_cell(table, "%s", name_of(context));
		table_cell(table, "%s", json_text(context, "kind", "-"));
		table_cell(table, "%s/%s", json_text(context, "present", "-"),
			   json_text(context, "size", "-"));
		table_cell_color(table, color_of(route), "%s", route);
		table_cell(table, "%s", json_text(context, "apex", "-"));
		table_cell(table, "%s", json_text(context, "rebuilds", "-"));
		table_cell(table, "%s", json_text(context, "reason", "-"));
	}
	if (!json_length(contexts))
		cli_note("no program has a context");
	return table_print(table);
}

static int context_list(struct cli *cli, UNUSED int argc, char **argv)
{
	return manager_show(cli, fetch(cli, SUMMARIES, "context", argv[0]), print_list);
}

/* With NULL, the members that are in no tree. */
static const char *nodes_beneath(struct json_object *context, const char *parent)
{
	struct json_object *seen = json_object_new_object(), *names = json_object_new_array();

	json_for_each(member, seen && names ? member_of(context, "member") : NULL) {
		const char *node = json_text(member, "node", "");

		if (strcmp(json_text(member, "switch", ""), parent ? parent : "") != 0 ||
		    member_of(seen, node))
			continue;
		json_set_bool(seen, node, true);
		json_object_array_add(names, json_object_new_string(node));
	}

	const char *text = json_length(names) ? names_fold(names) : "";

	json_object_put(seen);
	json_object_put(names);
	return text;
}

/* NOLINTNEXTLINE(misc-no-recursion): each switch has one parent, so none is visited twice */
static void print_branch(struct json_object *context, const char *name, int depth)
{
	const char *nodes = nodes_beneath(context, name);

	cli_print("%*s%s%s%s", 2 * depth, "", name, *nodes ? ": " : "", nodes);
	json_for_each(part, member_of(context, "switch"))
		if (!strcmp(json_text(part, "parent", ""), name))
			print_branch(context, name_of(part), depth + 1);
}

static int print_context(struct json_object *context)
{
	const char *route = json_text(context, "route", "-");
	const char *reason = json_text(context, "reason", NULL);

	cli_print("context %s in pod %s: %s, %s of %s members, since %s", name_of(context),
		  pod_of(context), json_text(context, "kind", "-"),
		  json_text(context, "present", "-"), json_text(context, "size", "-"),
		  json_text(context, "since", "-"));
	cli_print_color(color_of(route), "route: %s%s%s", route, reason ? ": " : "",
			reason ? reason : "");
	if (member_of(context, "apex")) {
		cli_print("tree: generation %s; rebuilds: %s",
			  json_text(context, "generation", "-"),
			  json_text(context, "rebuilds", "0"));
		print_branch(context, json_text(context, "apex", ""), 1);
	} else {
		cli_print("nodes: %s", nodes_beneath(context, NULL));
	}
	return CLI_OK;
}

static int context_show(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *contexts = fetch(cli, SUMMARIES, "context", argv[0]);
	struct json_object *found = contexts ? find_entry(contexts, "context", argv[1]) : NULL;
	unsigned namesakes = 0;
	char path[256];

	json_for_each(context, contexts)
		namesakes += !strcmp(json_text(context, "id", ""), argv[1]);
	snprintf(path, sizeof(path), CLIENT_STATE "/context=%s,%s", pod_of(found), name_of(found));
	json_object_put(contexts);
	if (!found)
		return CLI_FAILED;
	if (namesakes > 1)
		return cli_error(
			"%u contexts have the id %s; give a name from 'ttpcli context list'",
			namesakes, argv[1]);

	struct json_object *entries = manager_get(cli, path);
	struct json_object *context =
		json_length(entries) ? json_object_get(json_object_array_get_idx(entries, 0))
				     : NULL;

	json_object_put(entries);
	return manager_show(cli, context, print_context);
}

static int print_uses(struct json_object *uses)
{
	struct table *table =
		table_new("POD", "SWITCH", ">TREES", ">QUOTA", ">BUFFER MIB", ">QUOTA MIB");

	json_for_each(use, uses) {
		static const char *const keys[] = {
			"pod", "switch", "trees", "tree-quota", "buffer-mib", "buffer-quota-mib"
		};

		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			table_cell(table, "%s", json_text(use, keys[i], "-"));
	}
	if (!json_length(uses))
		cli_note("no switch holds a tree");
	return table_print(table);
}

static int context_quotas(struct cli *cli, UNUSED int argc, char **argv)
{
	return manager_show(cli, fetch(cli, USES, "context-use", argv[0]), print_uses);
}

static const struct command commands[] = {
	{ .words = "context list",
	  .args = "[POD]",
	  .run = context_list,
	  .help = "List programs' contexts, and say why any has no tree",
	  .flags = MANAGER_COMMAND },
	{ .words = "context show",
	  .args = "POD CONTEXT",
	  .run = context_show,
	  .help = "Show a context's members and its tree",
	  .details = "CONTEXT is a name from 'context list', or the id if no other has it.",
	  .flags = MANAGER_COMMAND },
	{ .words = "context quotas",
	  .args = "[POD]",
	  .run = context_quotas,
	  .help = "Show what each pod's trees take of each switch",
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
