/* `topo discover`: a fabric file from what the nodes see, on top of what is configured. */
#include <ctype.h>
#include <string.h>

#include "cli/fabric/draft.h"
#include "cli/fabric/names.h"
#include "model/fabric.h"

#define KEY_MAX 256

/* The objects serve as maps. Ports are keyed by "NODE PORT". */
struct survey {
	const struct cli *cli;
	struct json_object *draft;
	struct json_object *nodes;	/* in the draft, by name */
	struct json_object *ids;	/* in use */
	struct json_object *reports;	/* by node */
	struct json_object *ports;	/* as reported */
	struct json_object *configured; /* links, by port */
	struct json_object *cabled;	/* links of the draft, by port */
	struct json_object *link_names; /* in use */
	struct json_object *aliases;	/* our name for a switch, by its LLDP name */
	unsigned next_id, next_link;
};

struct plug {
	const char *node, *port;
};

static struct plug plug_of(struct json_object *end)
{
	return (struct plug){ json_text(end, "node", ""), json_text(end, "port", "") };
}

static bool same_plug(struct plug a, struct plug b)
{
	return !strcmp(a.node, b.node) && !strcmp(a.port, b.port);
}

static const char *key_of(char key[KEY_MAX], struct plug plug)
{
	snprintf(key, KEY_MAX, "%s %s", plug.node, plug.port);
	return key;
}

static struct json_object *at_plug(struct json_object *map, struct plug plug)
{
	char key[KEY_MAX];

	return member_of(map, key_of(key, plug));
}

static void remember(struct json_object *map, const char *key, struct json_object *value)
{
	json_object_object_add(map, key, json_object_get(value));
}

static void remember_link(struct json_object *map, struct json_object *link)
{
	char key[KEY_MAX];

	remember(map, key_of(key, plug_of(member_of(link, "a"))), link);
	remember(map, key_of(key, plug_of(member_of(link, "b"))), link);
}

static struct plug far_end(struct json_object *link, struct plug near)
{
	struct plug a = plug_of(member_of(link, "a"));

	return same_plug(a, near) ? plug_of(member_of(link, "b")) : a;
}

static bool id_in_use(struct survey *survey, uint64_t id)
{
	char key[24];

	snprintf(key, sizeof(key), "%u", (unsigned)id);
	return member_of(survey->ids, key);
}

/* `said` has the id and role that the node goes by, if any. NULL is an unmanaged switch. */
static void ensure_node(struct survey *survey, const char *name, struct json_object *said)
{
	if (member_of(survey->nodes, name))
		return;
	struct json_object *node = draft_add(survey->draft, "node", name);
	uint64_t id = json_number(said, "id");

	while (!id || id_in_use(survey, id))
		id = ++survey->next_id;
	json_set_uint(node, "id", id);
	if (!said || !strcmp(json_text(said, "role", ""), "switch"))
		json_set_string(node, "role", "switch");
	else
		json_set_string(node, "pod", cli_option(survey->cli, "pod"));
	if (!said)
		json_set_bool(node, "managed", false);
	remember(survey->nodes, name, node);
	remember(survey->ids, json_text(node, "id", ""), node);
}

static void keep_link(struct survey *survey, struct json_object *link)
{
	json_object_array_add(member_of(survey->draft, "link"), json_object_get(link));
	remember_link(survey->cabled, link);
}

static void add_link(struct survey *survey, struct plug near, struct plug far)
{
	struct json_object *old = at_plug(survey->configured, near);
	char name[24];

	if (at_plug(survey->cabled, far)) {
		cli_warning("%s:%s sees %s:%s, and so does another port; left out", near.node,
			    near.port, far.node, far.port);
		return;
	}
	if (old && same_plug(far_end(old, near), far)) {
		keep_link(survey, old);
		return;
	}
	do
		snprintf(name, sizeof(name), "l%u", ++survey->next_link);
	while (member_of(survey->link_names, name));

	struct json_object *link = draft_add(survey->draft, "link", name);

	draft_plug(link, "a", near.node, near.port);
	draft_plug(link, "b", far.node, far.port);
	remember_link(survey->cabled, link);
}

/* Makes a name that the model takes out of whatever a switch calls itself or its port. */
static const char *tame(char name[FABRIC_NAME_MAX + 1], const char *text, const char *marks,
			const char *prefix)
{
	bool numeric = !text[strspn(text, "0123456789")] && !strchr(marks, '/');

	snprintf(name, FABRIC_NAME_MAX + 1, "%s%s",
		 numeric || !isalnum((unsigned char)*text) ? prefix : "", text);
	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(marks, *at))
			*at = '-';
	return name;
}

static const char *lldp_name(struct json_object *port)
{
	struct json_object *lldp = member_of(port, "lldp");
	const char *system = json_text(lldp, "system", "");

	return *system ? system : json_text(lldp, "chassis", "");
}

/* Hellos pass through a commodity switch. LLDP does not, so it has the last word. */
static bool hello_is_direct(struct survey *survey, struct plug near, struct json_object *port)
{
	struct plug far = plug_of(member_of(port, "neighbour"));
	struct json_object *opposite = at_plug(survey->ports, far);

	if (!*far.node || !strcmp(far.node, near.node))
		return false;
	if (*lldp_name(port))
		return !strcmp(lldp_name(port), far.node);
	return !opposite || same_plug(plug_of(member_of(opposite, "neighbour")), near);
}

/* The unmanaged node that the configuration has at the far end of this port, or NULL. */
static const char *configured_switch(struct survey *survey, struct plug near)
{
	struct json_object *link = at_plug(survey->configured, near);
	struct json_object *far = link ? member_of(survey->nodes, far_end(link, near).node) : NULL;

	return member_of(far, "managed") && !json_flag(far, "managed") ? name_of(far) : NULL;
}

static void survey_port(struct survey *survey, struct plug near, struct json_object *port)
{
	const char *system = lldp_name(port), *known = configured_switch(survey, near);
	const char *far_port = json_text(member_of(port, "lldp"), "port", "");
	const char *alias = json_text(survey->aliases, system, NULL);
	char node_name[FABRIC_NAME_MAX + 1], port_name[FABRIC_NAME_MAX + 1];

	if (at_plug(survey->cabled, near))
		return;
	if (member_of(survey->reports, system)) {
		add_link(survey, near, (struct plug){ system, far_port });
	} else if (known && (!*system || (alias && !strcmp(alias, known)))) {
		add_link(survey, near, far_end(at_plug(survey->configured, near), near));
	} else if (hello_is_direct(survey, near, port)) {
		struct json_object *hello = member_of(port, "neighbour");

		ensure_node(survey, plug_of(hello).node, hello);
		add_link(survey, near, plug_of(hello));
	} else if (*system) {
		const char *name = alias ? alias : tame(node_name, system, "._-", "sw-");

		ensure_node(survey, name, NULL);
		add_link(survey, near,
			 (struct plug){ name, tame(port_name, far_port, "._-:/", "p") });
	} else if (!at_plug(survey->configured, near)) {
		cli_warning("%s:%s sees no neighbour; is it cabled, and does its switch send LLDP?",
			    near.node, near.port);
	}
}

static void index_configuration(struct survey *survey, struct json_object *links)
{
	json_for_each(node, member_of(survey->draft, "node")) {
		remember(survey->nodes, name_of(node), node);
		remember(survey->ids, json_text(node, "id", ""), node);
	}
	json_for_each(link, links) {
		remember_link(survey->configured, link);
		remember(survey->link_names, name_of(link), link);
	}
}

static void index_report(struct survey *survey, struct json_object *report)
{
	char key[KEY_MAX];

	remember(survey->reports, name_of(report), report);
	json_for_each(port, sort_by_name(member_of(report, "port"))) {
		struct plug near = { name_of(report), name_of(port) };
		const char *known = configured_switch(survey, near), *system = lldp_name(port);

		remember(survey->ports, key_of(key, near), port);
		if (known && *system && !member_of(survey->aliases, system))
			json_set_string(survey->aliases, system,
					member_of(survey->nodes, system) ? system : known);
	}
}

/* A node cannot know that it is meant to be a switch before it has a slice. */
static int mark_switches(struct survey *survey, struct json_object *reports)
{
	const char *list;
	int status = CLI_OK;

	for (size_t i = 0; !status && (list = cli_option_at(survey->cli, "switch", i)); i++) {
		struct json_object *names = names_expand((char *[]){ (char *)list, NULL });

		status = names ? CLI_OK : CLI_FAILED;
		json_for_each(name, names) {
			struct json_object *report =
				find_entry(reports, "connected node", json_object_get_string(name));

			if (report)
				json_set_string(report, "role", "switch");
			else
				status = CLI_FAILED;
		}
		json_object_put(names);
	}
	return status;
}

static void ensure_pod(struct json_object *draft, const char *name)
{
	json_for_each(pod, member_of(draft, "pod"))
		if (!strcmp(name_of(pod), name))
			return;
	draft_add(draft, "pod", name);
}

/* Silence proves nothing: the cable may be broken, or its nodes away. */
static void keep_unseen(struct survey *survey, struct json_object *links)
{
	struct json_object *unseen = json_object_new_array();

	json_for_each(link, links) {
		if (at_plug(survey->cabled, plug_of(member_of(link, "a"))) ||
		    at_plug(survey->cabled, plug_of(member_of(link, "b"))))
			continue;
		keep_link(survey, link);
		json_object_array_add(unseen, json_object_new_string(name_of(link)));
	}
	if (json_length(unseen))
		cli_warning("configured but not seen, and kept: %s", names_fold(unseen));
	json_object_put(unseen);
}

static int run_survey(struct survey *survey, struct json_object *reports, struct json_object *links)
{
	if (!json_length(reports))
		return cli_error("no node is connected to the manager; start ttpd on each host, "
				 "with its \"ports\"");
	if (mark_switches(survey, reports))
		return CLI_FAILED;
	if (cli_option(survey->cli, "pod"))
		ensure_pod(survey->draft, cli_option(survey->cli, "pod"));
	index_configuration(survey, links);
	json_for_each(report, reports) {
		ensure_node(survey, name_of(report), report);
		index_report(survey, report);
	}
	json_object_object_del(survey->draft, "link");
	json_set_array(survey->draft, "link");
	json_for_each(report, reports)
		json_for_each(port, member_of(report, "port"))
			survey_port(survey, (struct plug){ name_of(report), name_of(port) }, port);
	keep_unseen(survey, links);
	sort_by_name(member_of(survey->draft, "link"));
	return draft_write(survey->cli, json_object_get(survey->draft));
}

static int topo_discover(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct survey survey = { .cli = cli, .draft = manager_get(cli, CLIENT_CONFIG) };
	struct json_object **maps[] = { &survey.nodes,	    &survey.ids,	&survey.reports,
					&survey.ports,	    &survey.configured, &survey.cabled,
					&survey.link_names, &survey.aliases };

	if (!survey.draft)
		return CLI_FAILED;
	struct json_object *links = json_object_get(member_of(survey.draft, "link"));
	struct json_object *reports =
		sort_by_name(take_list(manager_get(cli, CLIENT_STATE "?fields=report"), "report"));

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		*maps[i] = json_object_new_object();
	int status = reports ? run_survey(&survey, reports, links) : CLI_FAILED;

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		json_object_put(*maps[i]);
	json_object_put(reports);
	json_object_put(links);
	json_object_put(survey.draft);
	return status;
}

static const struct command_option options[] = {
	{ "switch", "NODE", "These new nodes are switches; takes ranges, and may be repeated" },
	{ "pod", "POD", "Put the new endpoints in this pod" },
	OUTPUT_OPTION,
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "topo discover",
	  .run = topo_discover,
	  .help = "Write a fabric file from the cabling that the nodes see",
	  .details = "It starts from the running configuration, and changes nothing by itself.\n"
		     "A neighbour that only speaks LLDP becomes an unmanaged switch.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
