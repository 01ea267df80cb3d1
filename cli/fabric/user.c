/* `user`: the passwords for the API. It edits the manager's file, so it runs on that host. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/fabric/manager.h"
#include "common/suggest.h"
#include "fabricmgr/access/users.h"

#define PASSWORD_MIN 8

static const char *file_of(const struct cli *cli)
{
	const char *file = cli_option(cli, "file");

	return file ? file : USERS_FILE_DEFAULT;
}

static int load(const struct cli *cli, struct users *users)
{
	struct json_error error = { 0 };

	return users_read(file_of(cli), users, &error)
		       ? cli_error("%s: %s", file_of(cli), error.text)
		       : CLI_OK;
}

static int put_user(struct users *users, const struct user *wanted)
{
	struct user *user = users_find(users, wanted->name);

	if (!user && wanted->role == TLS_KIND_COUNT)
		return cli_error("%s is new; give --role admin, pods-only or read-only",
				 wanted->name);
	if (!user && users->count == USERS_MAX)
		return cli_error("there are %d users, which is the limit", USERS_MAX);
	if (!user) {
		struct user *grown = reallocarray(users->all, users->count + 1, sizeof(*grown));

		if (!grown)
			return cli_error("out of memory");
		users->all = grown;
		user = &grown[users->count++];
		*user = *wanted;
	}
	memcpy(user->hash, wanted->hash, sizeof(user->hash));
	if (wanted->role != TLS_KIND_COUNT)
		user->role = wanted->role;
	return CLI_OK;
}

static int drop_user(struct users *users, const struct user *wanted)
{
	struct user *user = users_find(users, wanted->name);
	struct suggestion suggestion;

	if (user) {
		*user = users->all[--users->count];
		return CLI_OK;
	}
	suggest_start(&suggestion, wanted->name);
	for (size_t i = 0; i < users->count; i++)
		suggest_consider(&suggestion, users->all[i].name);
	return cli_error("there is no user '%s'%s", wanted->name, suggest_text(&suggestion));
}

/* The file itself is replaced, so its directory is what gets locked. */
static int edit_users(const struct cli *cli, const struct user *wanted,
		      int (*edit)(struct users *users, const struct user *wanted))
{
	int lock = open(dirname(strdupa(file_of(cli))), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct users users = { 0 };

	if (lock < 0)
		return cli_error("cannot open the directory of %s: %m; make it, or use --file",
				 file_of(cli));
	flock(lock, LOCK_EX);

	int status = load(cli, &users) ? CLI_FAILED : edit(&users, wanted);
	int err = status ? 0 : users_write(file_of(cli), &users);

	free(users.all);
	close(lock);
	return err ? cli_error("cannot write %s: %s", file_of(cli), strerror(-err)) : status;
}

static int hash_new_password(const struct cli *cli, struct user *user)
{
	char *password = read_password(cli_option(cli, "password-file"), true);
	int status = CLI_OK;

	if (!password)
		return CLI_FAILED;
	if (strlen(password) < PASSWORD_MIN || strlen(password) > PASSWORD_MAX)
		status = cli_error("a password has %d to %d bytes", PASSWORD_MIN, PASSWORD_MAX);
	else if (password_hash(password, user->hash))
		status = cli_error("cannot hash the password: %m");
	explicit_bzero(password, strlen(password));
	free(password);
	return status;
}

static int user_set(struct cli *cli, UNUSED int argc, char **argv)
{
	const char *role = cli_option(cli, "role");
	struct user user = { .role = role ? tls_kind_parse(role) : TLS_KIND_COUNT };

	if (!is_user_name(argv[0]))
		return cli_usage(cli, NAME_RULE);
	if (role && !is_user_role(user.role))
		return cli_usage(cli, "the role must be admin, pods-only or read-only");
	snprintf(user.name, sizeof(user.name), "%s", argv[0]);
	return hash_new_password(cli, &user) ? CLI_FAILED : edit_users(cli, &user, put_user);
}

static int user_remove(struct cli *cli, UNUSED int argc, char **argv)
{
	struct user user = { 0 };

	if (!is_user_name(argv[0]))
		return cli_usage(cli, NAME_RULE);
	snprintf(user.name, sizeof(user.name), "%s", argv[0]);
	return edit_users(cli, &user, drop_user);
}

static int print_users(struct json_object *list)
{
	struct table *table = table_new("USER", "ROLE");

	json_for_each(user, list) {
		table_cell(table, "%s", name_of(user));
		table_cell(table, "%s", json_text(user, "role", ""));
	}
	return table_print(table);
}

static int user_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct users users;

	if (load(cli, &users))
		return CLI_FAILED;
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; i < users.count; i++) {
		struct json_object *entry = json_append_object(list);

		json_set_string(entry, "name", users.all[i].name);
		json_set_string(entry, "role", tls_kind_name(users.all[i].role));
	}
	free(users.all);
	return manager_show(cli, sort_by_name(list), print_users);
}

#define FILE_OPTION                                                                              \
	{                                                                                        \
		"file", "FILE", "The file that fabricmgr --users names (" USERS_FILE_DEFAULT ")" \
	}

static const struct command_option file_options[] = { FILE_OPTION, { 0 } };

static const struct command_option set_options[] = {
	{ "role", "admin|pods-only|read-only", "What the user may do; needed for a new one" },
	{ "password-file", "FILE", "Read the password from here, or - for standard input" },
	FILE_OPTION,
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "user set",
	  .args = "NAME",
	  .run = user_set,
	  .help = "Add a user of the API, or give one a new password",
	  .details = "Run it on the manager's host. A running manager notices at once.",
	  .options = set_options },
	{ .words = "user remove",
	  .args = "NAME",
	  .run = user_remove,
	  .help = "Remove a user of the API",
	  .options = file_options },
	{ .words = "user list",
	  .run = user_list,
	  .help = "List the users who have a password",
	  .options = file_options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
