/* `quotas`: what each local user has of this node's daemon. */
#include <inttypes.h>
#include <pwd.h>

#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/table.h"

static void add_name(struct table *table, struct json_object *row)
{
	uid_t uid = (uid_t)json_number(row, "uid");
	const struct passwd *entry = getpwuid(uid);

	if (entry)
		table_cell(table, "%s", entry->pw_name);
	else
		table_cell(table, "%u", uid);
}

static void add_user(struct table *table, struct json_object *user, struct json_object *limits)
{
	bool exempt = json_flag(user, "exempt");

	json_object_object_foreach(limits, key, limit) {
		uint64_t used = json_number(json_object_object_get(user, "used"), key);
		uint64_t refused = json_number(json_object_object_get(user, "refused"), key);

		if (!used && !refused)
			continue;
		add_name(table, user);
		table_cell(table, "%s", key);
		table_cell(table, "%" PRIu64, used);
		table_cell(table, "%s", exempt ? "none" : json_object_get_string(limit));
		table_cell_color(table, refused ? COLOR_WARNING : COLOR_NONE, "%" PRIu64, refused);
	}
}

static int print_usage(struct json_object *users, struct json_object *limits)
{
	if (!json_length(users)) {
		cli_note("No user has anything in use.");
		return CLI_OK;
	}
	struct table *table = table_new("USER", "QUOTA", ">USED", ">LIMIT", ">REFUSED");

	for (size_t i = 0; i < json_length(users); i++)
		add_user(table, json_object_array_get_idx(users, i), limits);
	return table_print(table);
}

static int print_limits(struct json_object *limits, struct json_object *reserved)
{
	struct table *table = table_new("QUOTA", ">LIMIT");

	json_object_object_foreach(limits, key, limit) {
		table_cell(table, "%s", key);
		table_cell(table, "%s", json_object_get_string(limit));
	}
	int status = table_print(table);

	if (!json_length(reserved))
		return status;
	putchar('\n');
	table = table_new("USER", "RESERVED-SERVICES");
	for (size_t i = 0; i < json_length(reserved); i++) {
		struct json_object *row = json_object_array_get_idx(reserved, i);

		add_name(table, row);
		table_cell(table, "%" PRIu64 "-%" PRIu64, json_number(row, "first"),
			   json_number(row, "last"));
	}
	return status | table_print(table);
}

static int show_quotas(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *reply = daemon_ask("quotas");

	if (!reply)
		return CLI_FAILED;
	if (cli->json)
		return cli_print_json(reply);

	struct json_object *limits = json_object_object_get(reply, "quotas");
	int status;

	if (!json_object_is_type(limits, json_type_object))
		status = cli_error("ttpd reported no quotas; is it of another version?");
	else if (cli_flag(cli, "limits"))
		status = print_limits(limits, json_object_object_get(reply, "reserved-services"));
	else
		status = print_usage(json_object_object_get(reply, "users"), limits);
	json_object_put(reply);
	return status;
}

static const struct command_option options[] = {
	{ "limits", NULL, "List all quotas and the reserved services instead" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "quotas",
	  .run = show_quotas,
	  .help = "Show what each local user has of this node's ttpd",
	  .details =
		  "REFUSED counts from the daemon's start. Root and the daemon's own user have no\n"
		  "limit. \"quotas\" in ttpd.json sets the others'.",
	  .options = options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
