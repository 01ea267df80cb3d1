/* `link`: the cables and their state. */
#include "cli/fabric/link.h"

#include <string.h>

#include "cli/fabric/names.h"
#include "cli/fabric/outcome.h"
#include "cli/parse.h"

#define MEGABIT UINT64_C(1000000)

enum color link_color(const char *state)
{
	if (!strcmp(state, "up") || !strcmp(state, "standby"))
		return COLOR_GOOD;
	if (!strcmp(state, "down") || !strcmp(state, "removed") || !strcmp(state, "miswired"))
		return COLOR_BAD;
	return strcmp(state, "unknown") ? COLOR_WARNING : COLOR_DIM;
}

static void end_cell(struct table *table, struct json_object *end)
{
	table_cell(table, "%s:%s", reply_text(end, "node", "?"), reply_text(end, "port", "?"));
}

static int print_links(struct json_object *links)
{
	struct table *table = table_new("LINK", "STATE", "A", "B", "NOTE");

	json_for_each(link, links) {
		const char *state = reply_text(link, "state", "?");
		const char *note =
			reply_text(link, "warning", is_true(link, "spare") ? "spare" : "");

		table_cell(table, "%s", name_of(link));
		table_cell_color(table, link_color(state), "%s", state);
		end_cell(table, member_of(link, "a"));
		end_cell(table, member_of(link, "b"));
		table_cell(table, "%s", reply_text(link, "reason", note));
	}
	if (!reply_length(links))
		cli_note("there are no links; see 'ttpcli link add' and 'ttpcli topo'");
	return table_print(table);
}

static struct json_object *get_links(const struct cli *cli)
{
	return take_list(manager_get(cli, CLIENT_STATE "?fields=link"), "link");
}

static int link_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	return manager_show(cli, sort_by_name(get_links(cli)), print_links);
}

static void fact(struct table *table, const char *label, const char *value)
{
	if (!value)
		return;
	table_cell_color(table, COLOR_BOLD, "%s", label);
	table_cell(table, "%s", value);
}

static void print_end(struct table *table, const char *label, struct json_object *end)
{
	struct json_object *hello = member_of(end, "neighbour"), *lldp = member_of(end, "lldp");

	table_cell_color(table, COLOR_BOLD, "%s", label);
	table_cell(table, "%s:%s, %s%s%s", reply_text(end, "node", "?"),
		   reply_text(end, "port", "?"), reply_text(end, "state", "not reporting"),
		   member_of(end, "mode") ? ", mode " : "", reply_text(end, "mode", ""));
	if (hello) {
		table_cell(table, "  hears");
		end_cell(table, hello);
	}
	if (lldp) {
		table_cell(table, "  LLDP");
		table_cell(table, "%s:%s",
			   reply_text(lldp, "system", reply_text(lldp, "chassis", "?")),
			   reply_text(lldp, "port", "?"));
	}
}

static int print_link(struct json_object *link)
{
	const char *state = reply_text(link, "state", "?");
	struct table *table = table_new("", "");

	fact(table, "link", name_of(link));
	table_cell_color(table, COLOR_BOLD, "state");
	table_cell_color(table, link_color(state), "%s", state);
	fact(table, "since", reply_text(link, "since", NULL));
	fact(table, "reason", reply_text(link, "reason", NULL));
	fact(table, "warning", reply_text(link, "warning", NULL));
	fact(table, "spare", is_true(link, "spare") ? "yes" : NULL);
	print_end(table, "a", member_of(link, "a"));
	print_end(table, "b", member_of(link, "b"));
	return table_print(table);
}

/* Adds what the port itself reports, if its node is connected. */
static void add_report(struct client *client, struct json_object *end)
{
	static const char *const wanted[] = { "mode", "neighbour", "lldp" };
	char *port = curl_easy_escape(NULL, reply_text(end, "port", ""), 0), path[512];
	struct json_object *ports;

	snprintf(path, sizeof(path), CLIENT_STATE "/report=%s/port=%s", reply_text(end, "node", ""),
		 port ? port : "");
	curl_free(port);
	if (client_get(client, path, &ports))
		return;
	json_for_each(report, ports)
		for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
			if (member_of(report, wanted[i]))
				json_object_object_add(
					end, wanted[i],
					json_object_get(member_of(report, wanted[i])));
	json_object_put(ports);
}

static int link_show(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *links = get_links(cli);
	struct json_object *link =
		links ? json_object_get(find_entry(links, "link", argv[0])) : NULL;
	struct client client;

	json_object_put(links);
	if (link && !manager_open(cli, &client)) {
		add_report(&client, member_of(link, "a"));
		add_report(&client, member_of(link, "b"));
		client_close(&client);
	}
	return manager_show(cli, link, print_link);
}

static int set_end(const struct cli *cli, struct json_object *end, struct json_object *fabric,
		   const char *text)
{
	const char *colon = strchr(text, ':');
	uint64_t vlan = 0;
	char name[256];

	if (!colon)
		return cli_usage(cli, "'%s' names no port; write NODE:PORT", text);
	if (cli_option_quantity(cli, "vlan", QUANTITY_NUMBER, 1, 4094, &vlan))
		return CLI_USAGE;
	snprintf(name, sizeof(name), "%.*s", (int)(colon - text), text);

	struct json_object *node = find_entry(member_of(fabric, "node"), "node", name);

	json_set_string(end, "node", name_of(node));
	json_set_string(end, "port", colon + 1);
	if (vlan)
		json_set_uint(end, "vlan", vlan);
	return node ? CLI_OK : CLI_FAILED;
}

static int plan_add(const struct cli *cli, char **argv, struct json_object *fabric,
		    struct edits *edits)
{
	struct json_object *link = json_object_new_object();
	uint64_t rate = 0;

	json_set_string(link, "name", argv[0]);
	edits_create(edits, "link", link);
	if (cli_option_quantity(cli, "rate", QUANTITY_RATE, MEGABIT, UINT32_MAX * MEGABIT, &rate))
		return CLI_USAGE;
	if (rate)
		json_set_uint(link, "rate-mbps", rate / MEGABIT);
	if (cli_flag(cli, "spare"))
		json_set_bool(link, "spare", true);

	int status = set_end(cli, json_set_object(link, "a"), fabric, argv[1]);

	return status ? status : set_end(cli, json_set_object(link, "b"), fabric, argv[2]);
}

static int link_add(struct cli *cli, UNUSED int argc, char **argv)
{
	return edits_run(cli, argv, plan_add);
}

static int plan_remove(UNUSED const struct cli *cli, char **argv, struct json_object *fabric,
		       struct edits *edits)
{
	struct json_object *names = names_expand(argv);
	int status = names ? CLI_OK : CLI_FAILED;

	json_for_each(name, names) {
		if (!status &&
		    !find_entry(member_of(fabric, "link"), "link", json_object_get_string(name)))
			status = CLI_FAILED;
		edits_delete(edits, "link", json_object_get_string(name));
	}
	json_object_put(names);
	return status;
}

static int link_remove(struct cli *cli, UNUSED int argc, char **argv)
{
	return edits_run(cli, argv, plan_remove);
}

static const struct command_option add_options[] = {
	{ "spare", NULL, "Use it only in place of a failed link between the same nodes" },
	{ "rate", "RATE", "The link's speed, such as 100gbit" },
	{ "vlan", "ID", "Tag its frames at both ends" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option remove_options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "link list",
	  .run = link_list,
	  .help = "List the links and their state",
	  .flags = MANAGER_COMMAND },
	{ .words = "link show",
	  .args = "LINK",
	  .run = link_show,
	  .help = "Show a link's state, the reason for it, and what its ends see",
	  .flags = MANAGER_COMMAND },
	{ .words = "link add",
	  .args = "NAME NODE:PORT NODE:PORT",
	  .run = link_add,
	  .help = "Add a link to the running fabric",
	  .options = add_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "link remove",
	  .args = "LINK...",
	  .run = link_remove,
	  .help = "Remove links from the configuration",
	  .options = remove_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
