#include "cli/fabric/manager.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/rundir.h"
#include "common/suggest.h"
#include "common/text.h"

static const struct command_option remote_options[] = {
	{ "tls", "DIR", "Credentials for --server, from 'cert issue' (or set TTP_TLS)" },
	{ "user", "NAME", "Log in to --server with a password (or set TTP_USER)" },
	{ "password-file", "FILE", "Read it from here, not from TTP_PASSWORD or the terminal" },
	{ 0 },
};
REGISTER_REMOTE_OPTIONS(remote_options)

static char *password_from_file(const char *file)
{
	struct json_error error = { 0 };
	char *text;

	if (text_read_file(strcmp(file, "-") ? file : "/dev/stdin", 4UL * KIB, &text, &error)) {
		cli_error("%s: %s", file, error.text);
		return NULL;
	}
	text[strcspn(text, "\n")] = '\0';
	return text;
}

static char *ask(const char *prompt)
{
	const char *typed = getpass(prompt);

	return strdup(typed ? typed : "");
}

char *read_password(const char *file, bool confirm)
{
	const char *preset = getenv("TTP_PASSWORD");

	if (file)
		return password_from_file(file);
	/* When a password is being set, the variable holds somebody's own. */
	if (preset && !confirm)
		return strdup(preset);
	if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)) {
		cli_error("there is no terminal to ask for the password; use --password-file");
		return NULL;
	}
	char *password = ask("Password: "), *again = confirm ? ask("Again: ") : NULL;

	if (password && again && strcmp(password, again) != 0) {
		cli_error("the passwords differ");
		free(password);
		password = NULL;
	}
	free(again);
	return password;
}

static const char *setting(const char *given, const char *variable)
{
	const char *value = given ? given : getenv(variable);

	return value && *value ? value : NULL;
}

int manager_open(const struct cli *cli, struct client *client)
{
	static char *password; /* asked for once, however many connections a command makes */
	struct client_remote remote = {
		.url = setting(cli->server, "TTP_SERVER"),
		.tls_dir = setting(cli_option(cli, "tls"), "TTP_TLS"),
		.user = setting(cli_option(cli, "user"), "TTP_USER"),
	};

	*client = (struct client){ 0 };
	if (!remote.url && (cli_option(cli, "tls") || cli_option(cli, "user")))
		return cli_error("--tls and --user go with --server URL");
	if (remote.url && remote.user) {
		if (!password)
			password = read_password(cli_option(cli, "password-file"), false);
		if (!password)
			return CLI_FAILED;
		remote.password = password;
	}
	if (!(remote.url ? client_open_remote(client, &remote)
			 : client_open_local(client, rundir())))
		return CLI_OK;
	client_close(client);
	return cli_error("%s", client->error);
}

struct json_object *manager_get(const struct cli *cli, const char *path)
{
	struct json_object *value = NULL;
	struct client client;

	if (manager_open(cli, &client))
		return NULL;
	if (client_get(&client, path, &value))
		cli_error("%s", client.error);
	client_close(&client);
	return value;
}

struct json_object *manager_invoke(const struct cli *cli, const char *operation,
				   struct json_object *input)
{
	struct json_object *output = NULL;
	struct client client;

	if (manager_open(cli, &client)) {
		json_object_put(input);
		return NULL;
	}
	client.timeout_ms += (long)json_number(input, "timeout-ms");
	if (client_invoke(&client, operation, input, &output))
		cli_error("%s", client.error);
	client_close(&client);
	return output;
}

int manager_show(const struct cli *cli, struct json_object *reply,
		 int (*print)(struct json_object *reply))
{
	if (!reply)
		return CLI_FAILED;
	if (cli->json)
		return cli_print_json(reply);

	int status = print(reply);

	json_object_put(reply);
	return status;
}

struct json_object *take_list(struct json_object *reply, const char *name)
{
	if (!reply)
		return NULL;
	struct json_object *list = json_object_get(member_of(reply, name));

	json_object_put(reply);
	return list ? list : json_object_new_array();
}

struct json_object *find_entry(struct json_object *list, const char *kind, const char *name)
{
	struct suggestion suggestion;

	json_for_each(entry, list)
		if (!strcmp(name_of(entry), name) || !strcmp(json_text(entry, "id", "-"), name))
			return entry;
	suggest_start(&suggestion, name);
	json_for_each(entry, list)
		suggest_consider(&suggestion, name_of(entry));
	cli_error("there is no %s '%s'%s", kind, name, suggest_text(&suggestion));
	return NULL;
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(name_of(*(struct json_object *const *)a),
			  name_of(*(struct json_object *const *)b));
}

struct json_object *sort_by_name(struct json_object *list)
{
	if (json_length(list))
		json_object_array_sort(list, compare_names);
	return list;
}

static void offer_names(struct cli *cli, const char *list)
{
	char path[64];

	snprintf(path, sizeof(path), CLIENT_CONFIG "?fields=%s/name", list);
	struct json_object *entries = take_list(manager_get(cli, path), list);

	json_for_each(entry, entries)
		complete_offer(name_of(entry));
	json_object_put(entries);
}

static void offer_pods(struct cli *cli)
{
	offer_names(cli, "pod");
}

static void offer_nodes(struct cli *cli)
{
	offer_names(cli, "node");
}

static void offer_links(struct cli *cli)
{
	offer_names(cli, "link");
}

REGISTER_COMPLETER("POD", offer_pods)
REGISTER_COMPLETER("NODE", offer_nodes)
REGISTER_COMPLETER("LINK", offer_links)
