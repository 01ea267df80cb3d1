/* `pod`: virtual pods and their members. */
#include <string.h>

#include "cli/fabric/names.h"
#include "cli/fabric/outcome.h"
#include "cli/fabric/secrets.h"

static int print_pods(struct json_object *pods)
{
	bool any_encrypted = false;

	json_for_each(pod, pods)
		any_encrypted |= member_of(pod, "encryption") != NULL;

	struct table *table = any_encrypted ? table_new("POD", "OWNER", ">SIZE", "MEMBERS",
							"ENCRYPTION", "LAGGING")
					    : table_new("POD", "OWNER", ">SIZE", "MEMBERS");

	json_for_each(pod, pods) {
		struct json_object *members = member_of(pod, "member");

		table_cell(table, "%s", name_of(pod));
		table_cell(table, "%s", json_text(pod, "owner", "-"));
		table_cell(table, "%zu", json_length(members));
		table_cell(table, "%s", json_length(members) ? names_fold(members) : "-");
		if (!any_encrypted)
			continue;

		struct json_object *lagging = member_of(member_of(pod, "encryption"), "lagging");

		table_cell(table, "%s", secrets_summary(member_of(pod, "encryption")));
		table_cell(table, "%s", json_length(lagging) ? names_fold(lagging) : "-");
	}
	if (!json_length(pods))
		cli_note("there are no pods; 'ttpcli pod create' makes one");
	return table_print(table);
}

static int pod_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *pods = take_list(manager_get(cli, CLIENT_STATE "?fields=pod"), "pod");

	json_for_each(pod, pods)
		if (!member_of(pod, "member"))
			json_set_array(pod, "member");
	return manager_show(cli, sort_by_name(pods), print_pods);
}

/* "pod add" is the operation pod-add, and so on. The manager expands ranges. */
static int pod_change(struct cli *cli, int argc, char **argv)
{
	struct json_object *input = outcome_input(cli);
	char operation[32];

	if (!input)
		return CLI_USAGE;
	json_set_string(input, "pod", argv[0]);
	json_set_string(input, "owner", cli_option(cli, "owner"));
	json_set_string(input, "description", cli_option(cli, "description"));
	if (cli_flag(cli, "encrypt"))
		json_set_bool(input, "encrypt", true);
	if (cli_flag(cli, "if-exists"))
		json_set_bool(input, "if-exists", true);

	struct json_object *nodes = argc > 1 ? json_set_array(input, "node") : NULL;

	for (int i = 1; i < argc; i++)
		json_object_array_add(nodes, json_object_new_string(argv[i]));
	snprintf(operation, sizeof(operation), "pod-%s", strchr(cli->command->words, ' ') + 1);
	return outcome_report(cli, manager_invoke(cli, operation, input), false);
}

#define RANGES "NODE is a name, an id, or a range such as 'gpu[01-64,70]'.\n"
#define ENFORCED                                                                      \
	"Exits 1 if an endpoint that leaves a pod is not yet kept out of it by the\n" \
	"remaining members or by its first switches."

static const struct command_option create_options[] = {
	{ "owner", "NAME", "A scheduler; 'config apply' and 'rollback' then leave the pod alone" },
	{ "encrypt", NULL, "Encrypt all its traffic, from the first frame on" },
	{ "description", "TEXT", "A note for people" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option delete_options[] = {
	{ "if-exists", NULL, "Succeed if there is no such pod" },
	TIMEOUT_OPTION,
	{ 0 },
};

static const struct command_option member_options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "pod list",
	  .run = pod_list,
	  .help = "List the pods, their members and their encryption",
	  .flags = MANAGER_COMMAND },
	{ .words = "pod create",
	  .args = "POD [NODE...]",
	  .run = pod_change,
	  .help = "Create a pod with its members, all or nothing",
	  .details = RANGES "Running it again changes nothing.",
	  .options = create_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod delete",
	  .args = "POD",
	  .run = pod_change,
	  .help = "Delete a pod, and leave its members in none",
	  .details = ENFORCED,
	  .options = delete_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod add",
	  .args = "POD NODE...",
	  .run = pod_change,
	  .help = "Add endpoints that are in no pod",
	  .details = RANGES "See also 'pod move'.",
	  .options = member_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod move",
	  .args = "POD NODE...",
	  .run = pod_change,
	  .help = "Move endpoints into a pod, from whichever they are in",
	  .details = RANGES ENFORCED,
	  .options = member_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "pod remove",
	  .args = "POD NODE...",
	  .run = pod_change,
	  .help = "Take endpoints out of a pod",
	  .details = RANGES ENFORCED,
	  .options = member_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
