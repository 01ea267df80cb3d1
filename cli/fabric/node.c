/* `node`: the hosts and switches of the fabric. */
#include <string.h>

#include "cli/fabric/names.h"
#include "cli/fabric/outcome.h"
#include "cli/parse.h"
#include "common/frame.h"

static void manager_cell(struct table *table, struct json_object *node)
{
	if (!json_flag(node, "managed"))
		table_cell_color(table, COLOR_DIM, "unmanaged");
	else if (!json_flag(node, "connected"))
		table_cell_color(table, COLOR_BAD, "away");
	else if (json_flag(node, "behind"))
		table_cell_color(table, COLOR_WARNING, "behind");
	else
		table_cell_color(table, COLOR_GOOD, "current");
}

static int print_nodes(struct json_object *nodes)
{
	struct table *table =
		table_new("NODE", ">ID", "ROLE", "POD", ">PLANE", "STATE", "VERSION", "NOTE");

	json_for_each(node, nodes) {
		table_cell(table, "%s", name_of(node));
		table_cell(table, "%s", json_text(node, "id", "?"));
		table_cell(table, "%s", json_text(node, "role", "?"));
		table_cell(table, "%s", json_text(node, "pod", "-"));
		table_cell(table, "%s", json_text(node, "plane", "-"));
		manager_cell(table, node);
		table_cell(table, "%s%s", json_text(node, "software", "-"),
			   member_of(node, "pending-restart") ? " (restart pending)" : "");
		table_cell(table, "%s",
			   json_text(node, "error",
				     json_text(node, "warning",
					       json_flag(node, "drained") ? "drained" : "")));
	}
	if (!json_length(nodes))
		cli_note("there are no nodes; see 'ttpcli node add' and 'ttpcli topo'");
	return table_print(table);
}

static int node_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *nodes =
		take_list(manager_get(cli, CLIENT_STATE "?fields=node"), "node");

	return manager_show(cli, sort_by_name(nodes), print_nodes);
}

static int plan_add(const struct cli *cli, char **argv, struct json_object *fabric,
		    struct edits *edits)
{
	uint64_t id = 1;

	json_for_each(node, member_of(fabric, "node"))
		id = MAX(id, json_number(node, "id") + 1);
	if (cli_option_quantity(cli, "id", QUANTITY_NUMBER, 1, NODE_ID_MAX, &id))
		return CLI_USAGE;

	struct json_object *names = names_expand(argv);

	if (!names)
		return CLI_FAILED;
	json_for_each(name, names) {
		struct json_object *node = json_object_new_object();

		json_set_string(node, "name", json_object_get_string(name));
		json_set_uint(node, "id", id++);
		json_set_string(node, "role", cli_flag(cli, "switch") ? "switch" : NULL);
		json_set_string(node, "pod", cli_option(cli, "pod"));
		json_set_string(node, "address", cli_option(cli, "address"));
		if (cli_flag(cli, "unmanaged"))
			json_set_bool(node, "managed", false);
		edits_create(edits, "node", node);
	}
	json_object_put(names);
	return CLI_OK;
}

static int node_add(struct cli *cli, UNUSED int argc, char **argv)
{
	return edits_run(cli, argv, plan_add);
}

static bool ends_at(struct json_object *link, const char *end, struct json_object *set)
{
	return member_of(set, json_text(member_of(link, end), "node", ""));
}

static int plan_remove(UNUSED const struct cli *cli, char **argv, struct json_object *fabric,
		       struct edits *edits)
{
	struct json_object *names = names_expand(argv), *leaving = json_object_new_object();
	int status = names ? CLI_OK : CLI_FAILED;

	for (size_t i = 0; i < json_length(names) && !status; i++) {
		struct json_object *node =
			find_entry(member_of(fabric, "node"), "node",
				   json_object_get_string(json_object_array_get_idx(names, i)));

		status = node ? CLI_OK : CLI_FAILED;
		json_set_bool(leaving, name_of(node), true);
		edits_delete(edits, "node", name_of(node));
	}
	json_for_each(link, member_of(fabric, "link"))
		if (ends_at(link, "a", leaving) || ends_at(link, "b", leaving))
			edits_delete(edits, "link", name_of(link));
	json_object_put(leaving);
	json_object_put(names);
	return status;
}

static int node_remove(struct cli *cli, UNUSED int argc, char **argv)
{
	return edits_run(cli, argv, plan_remove);
}

static const struct command_option add_options[] = {
	{ "id", "N", "The first one's id (the highest in use, plus 1)" },
	{ "switch", NULL, "It forwards, instead of being an endpoint" },
	{ "unmanaged", NULL, "It runs no ttpd" },
	{ "pod", "POD", "Put it in this pod" },
	{ "address", "IP", "Talk TTP in UDP from this address" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option remove_options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "node list",
	  .run = node_list,
	  .help = "List the nodes, and whether each has its configuration",
	  .flags = MANAGER_COMMAND },
	{ .words = "node add",
	  .args = "NAME...",
	  .run = node_add,
	  .help = "Add nodes to the running fabric",
	  .details = "NAME may be a range such as 'gpu[65-72]'.",
	  .options = add_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "node remove",
	  .args = "NODE...",
	  .run = node_remove,
	  .help = "Remove nodes and their links from the configuration",
	  .options = remove_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
