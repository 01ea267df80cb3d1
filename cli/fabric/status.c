/* `status`: the fabric at a glance. */
#include <string.h>

#include "cli/fabric/link.h"
#include "cli/fabric/manager.h"
#include "cli/fabric/names.h"

#define PROBLEMS_SHOWN 10

#define FIELDS                                                                         \
	"?fields=name;revision;software;managers;pending-restart;link-authentication;" \
	"pod(name;encryption);node;link(state;reason;warning);alarm;report/in-fabric"

static void count(struct json_object *counts, const char *key, bool counted)
{
	json_set_uint(counts, key, json_number(counts, key) + counted);
}

static void list_if(struct json_object *status, const char *list, struct json_object *entry,
		    bool listed)
{
	if (listed)
		json_object_array_add(member_of(status, list),
				      json_object_new_string(name_of(entry)));
}

static void add_problem(struct json_object *status, const char *kind, struct json_object *entry,
			const char *state, const char *reason)
{
	struct json_object *problem = json_append_object(member_of(status, "problems"));

	json_set_string(problem, "kind", kind);
	json_set_string(problem, "name", name_of(entry));
	json_set_string(problem, "state", state);
	json_set_string(problem, "reason", reason);
}

/* `groups` has a list of names for each value that a member of theirs has. */
static void group_by(struct json_object *groups, struct json_object *entry, const char *member)
{
	const char *value = json_text(entry, member, NULL);

	if (value && !member_of(groups, value))
		json_set_array(groups, value);
	list_if(groups, value, entry, value);
}

static void add_node(struct json_object *status, struct json_object *node)
{
	struct json_object *nodes = member_of(status, "nodes");
	bool is_switch = !strcmp(json_text(node, "role", ""), "switch");
	bool managed = json_flag(node, "managed");

	count(nodes, "total", true);
	count(nodes, is_switch ? "switches" : "endpoints", true);
	count(nodes, "managed", managed);
	count(nodes, "connected", json_flag(node, "connected"));
	list_if(status, "behind", node, json_flag(node, "behind"));
	list_if(status, "away", node, managed && !json_flag(node, "connected"));
	group_by(member_of(status, "versions"), node, "software");
	group_by(member_of(status, "pending-restarts"), node, "pending-restart");
	group_by(member_of(status, "workers"), node, "workers");
	group_by(member_of(status, "kernel-mtus"), node, "kernel-mtu");
	if (member_of(node, "warning"))
		add_problem(status, "node", node, "unfit", json_text(node, "warning", NULL));
	else if (member_of(node, "error"))
		add_problem(status, "node", node, "refusing its slice",
			    json_text(node, "error", NULL));
}

static void add_link(struct json_object *status, struct json_object *link)
{
	const char *state = json_text(link, "state", "unknown");

	count(member_of(status, "links"), "total", true);
	count(member_of(status, "links"), state, true);
	if (link_color(state) == COLOR_BAD || link_color(state) == COLOR_WARNING ||
	    member_of(link, "warning"))
		add_problem(status, "link", link, state,
			    json_text(link, "reason", json_text(link, "warning", NULL)));
}

/* A change of key that waits for a node leaves the old key, or plain text, in use. */
static void add_keys(struct json_object *status, const char *kind, struct json_object *entry,
		     struct json_object *keys)
{
	struct json_object *lagging = member_of(keys, "lagging");

	if (json_length(lagging) && strcmp(json_text(keys, "state", ""), "on") != 0)
		add_problem(status, kind, entry, "changing its key, and waits for",
			    names_fold(lagging));
}

static struct json_object *summarise(struct json_object *state)
{
	static const char *const counts[] = { "total", "endpoints", "switches", "managed",
					      "connected" };
	static const char *const lists[] = { "behind", "away", "not-in-fabric", "problems",
					     "alarms" };
	struct json_object *status = json_object_new_object();

	json_set_string(status, "name", name_of(state));
	json_set_uint(status, "revision", json_number(state, "revision"));
	json_set_string(status, "software", json_text(state, "software", "?"));
	json_set_string(status, "manager-pending-restart",
			json_text(state, "pending-restart", NULL));
	json_object_object_add(status, "managers", json_object_get(member_of(state, "managers")));
	json_set_object(status, "versions");
	json_set_object(status, "pending-restarts");
	json_set_object(status, "workers");
	json_set_object(status, "kernel-mtus");
	json_set_uint(status, "pods", json_length(member_of(state, "pod")));
	count(status, "encrypted-pods", false);

	struct json_object *nodes = json_set_object(status, "nodes");
	struct json_object *links = json_set_object(status, "links");

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		count(nodes, counts[i], false);
	count(links, "total", false);
	count(links, "up", false);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		json_set_array(status, lists[i]);
	json_for_each(node, member_of(state, "node"))
		add_node(status, node);
	json_for_each(link, member_of(state, "link"))
		add_link(status, link);
	json_for_each(pod, member_of(state, "pod")) {
		count(status, "encrypted-pods", member_of(pod, "encryption"));
		add_keys(status, "pod", pod, member_of(pod, "encryption"));
	}
	add_keys(status, "fabric", state, member_of(state, "link-authentication"));
	json_set_string(status, "link-authentication",
			json_text(member_of(state, "link-authentication"), "state", "off"));
	json_for_each(report, member_of(state, "report"))
		list_if(status, "not-in-fabric", report, !json_flag(report, "in-fabric"));
	json_for_each(alarm, member_of(state, "alarm"))
		json_object_array_add(member_of(status, "alarms"), json_object_get(alarm));
	json_set_bool(status, "healthy",
		      !json_length(member_of(status, "alarms")) &&
			      !member_of(member_of(state, "managers"), "store-problem") &&
			      !json_length(member_of(status, "behind")) &&
			      !json_length(member_of(status, "away")) &&
			      !json_length(member_of(status, "problems")));
	return status;
}

static void print_link_counts(struct json_object *links)
{
	char text[512] = "";
	size_t used = 0;

	json_object_object_foreach(links, state, number)
		if (strcmp(state, "total") != 0 && used < sizeof(text))
			used += (size_t)snprintf(text + used, sizeof(text) - used, "%s%s %s",
						 used ? ", " : "", json_object_get_string(number),
						 state);
	cli_print("links    %s: %s", json_text(links, "total", "0"), text);
}

static void print_names(struct json_object *status, const char *list, const char *label,
			enum color color, const char *remark)
{
	if (json_length(member_of(status, list)))
		cli_print_color(color, "%-8s %s (%s)", label, names_fold(member_of(status, list)),
				remark);
}

static void print_versions(struct json_object *status)
{
	json_object_object_foreach(member_of(status, "versions"), version, names)
		cli_print("ttpd     %s on %s", version, names_fold(names));
	json_object_object_foreach(member_of(status, "workers"), workers, having)
		if (strcmp(workers, "1") != 0)
			cli_print("workers  %s on %s", workers, names_fold(having));
	if (member_of(status, "manager-pending-restart"))
		cli_print_color(COLOR_WARNING, "restart  pending on the manager (%s)",
				json_text(status, "manager-pending-restart", ""));
	json_object_object_foreach(member_of(status, "pending-restarts"), reason, nodes)
		cli_print_color(COLOR_WARNING, "restart  pending on %s (%s)", names_fold(nodes),
				reason);
	json_object_object_foreach(member_of(status, "kernel-mtus"), mtu, limited)
		cli_print("mtu      %s on %s (jumbo frames need Linux 6.6)", mtu,
			  names_fold(limited));
}

static void print_managers(struct json_object *managers)
{
	struct json_object *list = member_of(managers, "manager");

	for (int leaders = 1; leaders >= 0; leaders--)
		json_for_each(manager, list) {
			const char *role = json_text(manager, "role", "");
			const char *url = json_text(manager, "url", "");

			if ((strcmp(role, "leader") == 0) == leaders)
				cli_print("%-8s %s%s%s, version %s", role, name_of(manager),
					  *url ? " at " : "", url,
					  json_text(manager, "software", "?"));
		}
	if (json_length(list) == 1)
		cli_print_color(COLOR_WARNING, "standby  none");
	if (member_of(managers, "store-problem"))
		cli_print_color(COLOR_BAD, "store    %s takes no changes: %s",
				json_text(managers, "self", ""),
				json_text(managers, "store-problem", ""));
}

static void print_alarms(struct json_object *alarms)
{
	for (size_t i = 0; i < MIN(json_length(alarms), PROBLEMS_SHOWN); i++)
		cli_print_color(COLOR_BAD, "ALARM    %s",
				json_text(json_object_array_get_idx(alarms, i), "message", ""));
	if (json_length(alarms) > PROBLEMS_SHOWN)
		cli_print("and %zu more alarms; --json lists all",
			  json_length(alarms) - PROBLEMS_SHOWN);
}

static int print_status(struct json_object *status)
{
	struct json_object *nodes = member_of(status, "nodes");
	struct json_object *problems = member_of(status, "problems");
	bool healthy = json_flag(status, "healthy");

	cli_print_color(healthy ? COLOR_GOOD : COLOR_WARNING, "fabric   %s: %s", name_of(status),
			healthy ? "healthy" : "needs attention");
	cli_print("manager  %s, revision %s", json_text(status, "software", ""),
		  json_text(status, "revision", ""));
	print_managers(member_of(status, "managers"));
	cli_print("nodes    %s: %s endpoint%s, %s switch%s; %s of %s managed are connected",
		  json_text(nodes, "total", ""), json_text(nodes, "endpoints", ""),
		  json_number(nodes, "endpoints") == 1 ? "" : "s", json_text(nodes, "switches", ""),
		  json_number(nodes, "switches") == 1 ? "" : "es",
		  json_text(nodes, "connected", ""), json_text(nodes, "managed", ""));
	print_link_counts(member_of(status, "links"));
	if (strcmp(json_text(status, "link-authentication", ""), "on") != 0 &&
	    json_number(nodes, "managed"))
		cli_print("hellos   authentication is %s",
			  json_text(status, "link-authentication", ""));
	if (json_number(status, "encrypted-pods"))
		cli_print("pods     %s: %s encrypted", json_text(status, "pods", ""),
			  json_text(status, "encrypted-pods", ""));
	else
		cli_print("pods     %s", json_text(status, "pods", ""));
	print_versions(status);
	print_alarms(member_of(status, "alarms"));
	print_names(status, "away", "away", COLOR_BAD, "not connected to the manager");
	print_names(status, "behind", "behind", COLOR_WARNING,
		    "not known to have the current configuration");
	print_names(status, "not-in-fabric", "new", COLOR_NONE,
		    "connected, but not in the fabric; see 'ttpcli topo discover'");
	for (size_t i = 0; i < MIN(json_length(problems), PROBLEMS_SHOWN); i++) {
		struct json_object *problem = json_object_array_get_idx(problems, i);
		const char *reason = json_text(problem, "reason", "");

		cli_print_color(COLOR_BAD, "%-8s %s is %s%s%s", json_text(problem, "kind", ""),
				name_of(problem), json_text(problem, "state", ""),
				*reason ? ": " : "", reason);
	}
	if (json_number(member_of(status, "links"), "removed") ||
	    json_number(member_of(status, "links"), "down"))
		cli_print("'ttpcli link show LINK' says what was done, and what to do next");
	if (json_length(problems) > PROBLEMS_SHOWN)
		cli_print("and %zu more; see 'ttpcli link list' and 'ttpcli node list'",
			  json_length(problems) - PROBLEMS_SHOWN);
	return CLI_OK;
}

static int run_status(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *state = manager_get(cli, CLIENT_STATE FIELDS);
	struct json_object *status = state ? summarise(state) : NULL;

	json_object_put(state);
	return manager_show(cli, status, print_status);
}

static const struct command commands[] = {
	{ .words = "status",
	  .run = run_status,
	  .help = "Show the fabric at a glance",
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
