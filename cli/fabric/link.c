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
	table_cell(table, "%s:%s", json_text(end, "node", "?"), json_text(end, "port", "?"));
}

static void loss_cell(struct table *table, struct json_object *direction)
{
	const char *state = json_text(direction, "state", "");
	bool damages = json_number(direction, "corrupt-ppm") > json_number(direction, "loss-ppm");

	table_cell_color(table, member_of(direction, "fault") ? link_color(state) : COLOR_NONE,
			 "%s", link_share(direction, damages ? "corrupt-ppm" : "loss-ppm").text);
}

static const char *protection_note(struct json_object *link)
{
	bool there = json_flag(member_of(link, "a-to-b"), "protected");
	bool back = json_flag(member_of(link, "b-to-a"), "protected");

	if (there && back)
		return "protected";
	return there ? "protected A>B" : back ? "protected B>A" : "";
}

static int print_links(struct json_object *links)
{
	struct table *table =
		table_new("LINK", "STATE", "A", "B", ">LOSS A>B", ">LOSS B>A", "NOTE");

	json_for_each(link, links) {
		const char *state = json_text(link, "state", "?");
		const char *protection = protection_note(link);
		const char *note = json_text(
			link, "reason",
			json_text(link, "warning", json_flag(link, "spare") ? "spare" : ""));

		table_cell(table, "%s", name_of(link));
		table_cell_color(table, link_color(state), "%s", state);
		end_cell(table, member_of(link, "a"));
		end_cell(table, member_of(link, "b"));
		loss_cell(table, member_of(link, "a-to-b"));
		loss_cell(table, member_of(link, "b-to-a"));
		table_cell_color(table, json_flag(link, "alarm") ? COLOR_BAD : COLOR_NONE,
				 "%s%s%s%s", json_flag(link, "alarm") ? "ALARM: " : "", note,
				 *note && *protection ? "; " : "", protection);
	}
	if (!json_length(links))
		cli_note("there are no links; see 'ttpcli link add' and 'ttpcli topo'");
	return table_print(table);
}

struct json_object *link_get_all(const struct cli *cli)
{
	return take_list(manager_get(cli, CLIENT_STATE "?fields=link"), "link");
}

static int link_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	return manager_show(cli, sort_by_name(link_get_all(cli)), print_links);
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
	if (cli_flag(cli, "high-priority"))
		json_set_bool(link, "high-priority", true);
	if (cli_flag(cli, "protect"))
		json_set_bool(link, "protect", true);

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

static int plan_protect(const struct cli *cli, char **argv, struct json_object *fabric,
			struct edits *edits)
{
	static const char *const choices[] = { "off", "on", NULL };
	unsigned on;

	if (cli_choice(cli, "the second argument", argv[1], choices, &on))
		return CLI_USAGE;

	struct json_object *names = names_expand((char *[]){ argv[0], NULL });
	int status = names ? CLI_OK : CLI_FAILED;

	json_for_each(name, names) {
		struct json_object *link = json_object_new_object();

		if (!status &&
		    !find_entry(member_of(fabric, "link"), "link", json_object_get_string(name)))
			status = CLI_FAILED;
		json_set_string(link, "name", json_object_get_string(name));
		json_set_bool(link, "protect", on);
		edits_merge(edits, "link", link, on ? "protect on" : "protect off");
	}
	json_object_put(names);
	return status;
}

static int link_protect(struct cli *cli, UNUSED int argc, char **argv)
{
	return edits_run(cli, argv, plan_protect);
}

static const struct command_option add_options[] = {
	{ "spare", NULL, "Use it only in place of a failed link between the same nodes" },
	{ "high-priority", NULL, "Set it aside for the urgent channel" },
	{ "protect", NULL, "Repair its losses hop by hop; see 'link protect'" },
	{ "rate", "RATE", "The link's speed, such as 100gbit" },
	{ "vlan", "ID", "Tag its frames at both ends" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option change_options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "link list",
	  .run = link_list,
	  .help = "List the links, their state and their loss",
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
	  .options = change_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "link protect",
	  .args = "LINK on|off",
	  .run = link_protect,
	  .help = "Have a link's two ends replay what it loses, so that no endpoint sees that",
	  .options = change_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
