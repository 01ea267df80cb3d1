/* `cert`: certificates for the manager, its nodes and its users. */
#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/fabric/authority.h"
#include "cli/fabric/manager.h"
#include "cli/fabric/names.h"
#include "cli/parse.h"
#include "common/suggest.h"
#include "fabricmgr/access/users.h"

#define CA_DIR_DEFAULT "/etc/ttp/ca"
#define CA_DAYS	       7300
#define HOLDER_DAYS    730
#define DAYS_MAX       36500
#define EXPIRING_S     (30L * 86400)
#define HOST_MAX       253

static const char *ca_dir(const struct cli *cli)
{
	const char *dir = cli_option(cli, "ca");

	return dir ? dir : CA_DIR_DEFAULT;
}

static int read_days(const struct cli *cli, unsigned fallback, unsigned *days)
{
	uint64_t value = fallback;
	int status = cli_option_quantity(cli, "days", QUANTITY_NUMBER, 1, DAYS_MAX, &value);

	*days = (unsigned)value;
	return status;
}

static int cert_init(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	unsigned days;

	if (read_days(cli, CA_DAYS, &days))
		return CLI_USAGE;
	if (authority_create(ca_dir(cli), "ttp-fabric", days))
		return CLI_FAILED;
	cli_note("made a CA in %s; keep it secret, and back it up", ca_dir(cli));
	return CLI_OK;
}

typedef int names_action(const struct cli *cli, struct authority *authority, char **argv,
			 struct json_object *names);

/* Runs an action on the open CA, with the names that the arguments from `first` stand for. */
static int with_names(const struct cli *cli, char **argv, int first, names_action *action)
{
	struct json_object *names = names_expand(argv + first);
	struct authority authority;

	if (!names)
		return CLI_FAILED;
	int status = authority_open(&authority, ca_dir(cli));

	if (!status && cli_option(cli, "out") && json_length(names) > 1)
		status = cli_usage(cli, "--out takes the credentials of one name; without it, each "
					"gets a directory of its own");
	if (!status)
		status = action(cli, &authority, argv, names);
	authority_close(&authority);
	json_object_put(names);
	return status;
}

/* Credentials are only ever replaced by the same holder's. */
static int issue(const struct cli *cli, struct authority *authority, const struct holder *holder)
{
	struct tls_identity present;
	char key[PATH_MAX];
	unsigned days;

	if (read_days(cli, HOLDER_DAYS, &days))
		return CLI_USAGE;
	snprintf(key, sizeof(key), "%s/" TLS_KEY_FILE, holder->directory);
	if (!access(key, F_OK) &&
	    (!authority_recognises(authority, holder->directory, &present) ||
	     present.kind != holder->kind || strcmp(present.name, holder->name) != 0))
		return cli_error("%s holds other credentials; remove them, or give another --out",
				 holder->directory);
	if (authority_issue(authority, holder, days))
		return CLI_FAILED;
	cli_note("wrote the credentials of %s %s to %s", tls_kind_name(holder->kind), holder->name,
		 holder->directory);
	return CLI_OK;
}

static bool is_host(const char *host)
{
	struct in6_addr address;

	if (inet_pton(AF_INET6, host, &address))
		return true;
	for (const char *at = host; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == host || !strchr(".-_", *at)))
			return false;
	return *host && strlen(host) <= HOST_MAX;
}

static int add_hosts(const struct cli *cli, const struct holder *holder)
{
	const char *host;

	for (size_t i = 0; (host = cli_option_at(cli, "host", i)); i++) {
		if (holder->kind != TLS_MANAGER)
			return cli_usage(cli, "--host is for a manager's certificate");
		if (!is_host(host))
			return cli_usage(cli, "'%s' is no host name or IP address", host);
		json_object_array_add(holder->hosts, json_object_new_string(host));
	}
	if (is_host(holder->name))
		json_object_array_add(holder->hosts, json_object_new_string(holder->name));
	else if (holder->kind == TLS_MANAGER && !json_length(holder->hosts))
		return cli_usage(cli, "'%s' is no host name; add --host", holder->name);
	return CLI_OK;
}

static int issue_one(const struct cli *cli, struct authority *authority, const char *name,
		     enum tls_kind kind)
{
	const char *out = cli_option(cli, "out");

	if (!is_user_name(name))
		return cli_usage(cli, NAME_RULE);

	struct holder holder = { .kind = kind,
				 .name = name,
				 .hosts = json_object_new_array(),
				 .directory = out ? out : name };
	int status = add_hosts(cli, &holder);

	if (!status)
		status = issue(cli, authority, &holder);
	json_object_put(holder.hosts);
	return status;
}

static int issue_all(const struct cli *cli, struct authority *authority, char **argv,
		     struct json_object *names)
{
	int status = CLI_OK;

	json_for_each(name, names)
		if (!status)
			status = issue_one(cli, authority, json_object_get_string(name),
					   tls_kind_parse(argv[0]));
	return status;
}

static int cert_issue(struct cli *cli, UNUSED int argc, char **argv)
{
	const char *kinds[TLS_KIND_COUNT + 1] = { 0 };
	unsigned kind;

	for (kind = 0; kind < TLS_KIND_COUNT; kind++)
		kinds[kind] = tls_kind_name(kind);
	if (cli_choice(cli, "the kind", argv[0], kinds, &kind))
		return CLI_USAGE;
	return with_names(cli, argv, 1, issue_all);
}

static bool is_meant(const struct cli *cli, struct json_object *entry, const char *name)
{
	const char *kind = cli_option(cli, "kind");

	return (!strcmp(name_of(entry), name) ||
		!strcasecmp(json_text(entry, "serial", ""), name)) &&
	       (!kind || !strcmp(kind, json_text(entry, "kind", "")));
}

/* The newest certificate with this name or serial number, preferring one that is not revoked. */
static struct json_object *find_newest(const struct cli *cli, const struct authority *authority,
				       const char *name)
{
	struct json_object *valid = NULL, *any = NULL;
	struct suggestion suggestion;

	suggest_start(&suggestion, name);
	json_for_each(entry, authority->issued) {
		suggest_consider(&suggestion, name_of(entry));
		if (!is_meant(cli, entry, name))
			continue;
		any = entry;
		if (member_of(entry, "revoked"))
			continue;
		if (valid &&
		    !json_object_equal(member_of(valid, "kind"), member_of(entry, "kind"))) {
			cli_error("'%s' has certificates as %s and as %s; choose with --kind", name,
				  json_text(valid, "kind", ""), json_text(entry, "kind", ""));
			return NULL;
		}
		valid = entry;
	}
	if (!any)
		cli_error("no such certificate was issued to '%s'%s", name,
			  suggest_text(&suggestion));
	return valid ? valid : any;
}

static int renew_one(const struct cli *cli, struct authority *authority, const char *name)
{
	struct json_object *old = find_newest(cli, authority, name);
	const char *out = cli_option(cli, "out");

	if (!old)
		return CLI_FAILED;
	if (member_of(old, "revoked"))
		return cli_error("'%s' was revoked; use 'ttpcli cert issue' to let it in again",
				 name);

	struct holder holder = { .kind = tls_kind_parse(json_text(old, "kind", "")),
				 .name = name_of(old),
				 .hosts = member_of(old, "hosts"),
				 .directory = out ? out : json_text(old, "directory", name) };

	return issue(cli, authority, &holder);
}

static int renew_all(const struct cli *cli, struct authority *authority, UNUSED char **argv,
		     struct json_object *names)
{
	int status = CLI_OK;

	json_for_each(name, names)
		if (!status)
			status = renew_one(cli, authority, json_object_get_string(name));
	return status;
}

static int cert_renew(struct cli *cli, UNUSED int argc, char **argv)
{
	return with_names(cli, argv, 0, renew_all);
}

static void mark_revoked(const struct cli *cli, struct authority *authority, const char *name)
{
	json_for_each(entry, authority->issued) {
		if (!is_meant(cli, entry, name) || member_of(entry, "revoked"))
			continue;
		json_set_uint(entry, "revoked", (uint64_t)time(NULL));
		cli_note("revoking certificate %s of %s %s", json_text(entry, "serial", ""),
			 json_text(entry, "kind", ""), name_of(entry));
	}
}

/* A manager watches its directory, so this is what makes a revocation take effect. */
static int tell_managers(const struct authority *authority)
{
	struct json_object *told = json_object_new_object();
	struct tls_identity identity;
	int status = CLI_OK;

	json_for_each(entry, authority->issued) {
		const char *dir = json_text(entry, "directory", "");

		if (tls_kind_parse(json_text(entry, "kind", "")) != TLS_MANAGER ||
		    member_of(told, dir) || !authority_recognises(authority, dir, &identity))
			continue;
		json_set_bool(told, dir, true);
		if (authority_copy_revoked(authority, dir))
			status = CLI_FAILED;
		else
			cli_note("updated %s/" TLS_REVOKED_FILE "; a manager that runs with that "
				 "directory obeys it at once",
				 dir);
	}
	cli_note("for a manager elsewhere, copy %s/" TLS_REVOKED_FILE " into its --tls directory",
		 authority->dir);
	json_object_put(told);
	return status;
}

static int revoke_all(const struct cli *cli, struct authority *authority, UNUSED char **argv,
		      struct json_object *names)
{
	json_for_each(name, names)
		if (!find_newest(cli, authority, json_object_get_string(name)))
			return CLI_FAILED;
	json_for_each(name, names)
		mark_revoked(cli, authority, json_object_get_string(name));
	return authority_publish(authority) ? CLI_FAILED : tell_managers(authority);
}

static int cert_revoke(struct cli *cli, UNUSED int argc, char **argv)
{
	return with_names(cli, argv, 0, revoke_all);
}

static const char *state_of(struct json_object *entry)
{
	time_t left = (time_t)json_number(entry, "expires") - time(NULL);

	if (member_of(entry, "revoked"))
		return "revoked";
	return left < 0 ? "expired" : left < EXPIRING_S ? "expiring" : "valid";
}

static int print_certificates(struct json_object *list)
{
	struct table *table = table_new("NAME", "KIND", "STATE", "EXPIRES", "SERIAL");

	json_for_each(entry, list) {
		const char *state = json_text(entry, "state", "");

		table_cell(table, "%s", name_of(entry));
		table_cell(table, "%s", json_text(entry, "kind", ""));
		table_cell_color(table, strcmp(state, "valid") ? COLOR_WARNING : COLOR_GOOD, "%s",
				 state);
		table_cell(table, "%.10s", json_text(entry, "expires", ""));
		table_cell(table, "%s", json_text(entry, "serial", ""));
	}
	return table_print(table);
}

static void describe(struct json_object *shown, struct json_object *entry)
{
	time_t expires = (time_t)json_number(entry, "expires");
	char date[32] = "";
	struct tm parts;

	if (gmtime_r(&expires, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);
	json_set_string(shown, "name", name_of(entry));
	json_set_string(shown, "kind", json_text(entry, "kind", ""));
	json_set_string(shown, "state", state_of(entry));
	json_set_string(shown, "expires", date);
	json_set_string(shown, "serial", json_text(entry, "serial", ""));
}

static int cert_list(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct authority authority;
	struct json_object *list =
		authority_open(&authority, ca_dir(cli)) ? NULL : json_object_new_array();

	if (list)
		json_for_each(entry, authority.issued)
			describe(json_append_object(list), entry);
	authority_close(&authority);
	return manager_show(cli, list, print_certificates);
}

#define KINDS "manager|node|admin|pods-only|read-only"
/* clang-format off */
#define CA_OPTION   { "ca", "DIR", "The CA's directory (" CA_DIR_DEFAULT ")" }
#define DAYS_OPTION { "days", "N", "How long it is valid (730)" }
#define KIND_OPTION { "kind", KINDS, "Which is meant, if a name has several" }
/* clang-format on */

static const struct command_option init_options[] = {
	{ "days", "N", "How long the CA is valid (7300)" },
	CA_OPTION,
	{ 0 },
};

static const struct command_option issue_options[] = {
	{ "out", "DIR", "Where to write the credentials (./NAME)" },
	{ "host", "HOST", "Another name or address that a manager is reached at; may be repeated" },
	DAYS_OPTION,
	CA_OPTION,
	{ 0 },
};

static const struct command_option renew_options[] = {
	{ "out", "DIR", "Where to write the credentials (where the last ones went)" },
	DAYS_OPTION,
	KIND_OPTION,
	CA_OPTION,
	{ 0 },
};

static const struct command_option revoke_options[] = { KIND_OPTION, CA_OPTION, { 0 } };
static const struct command_option list_options[] = { CA_OPTION, { 0 } };

static const struct command commands[] = {
	{ .words = "cert init",
	  .run = cert_init,
	  .help = "Make the fabric's certificate authority",
	  .options = init_options },
	{ .words = "cert issue",
	  .args = KINDS " NAME...",
	  .run = cert_issue,
	  .help = "Issue credentials to a manager, to nodes, or to users in a role",
	  .details = "Each NAME gets a directory with ca.pem, cert.pem, key.pem and crl.pem.\n"
		     "NAME may be a range such as 'gpu[01-64]'.",
	  .options = issue_options },
	{ .words = "cert renew",
	  .args = "NAME...",
	  .run = cert_renew,
	  .help = "Issue a fresh key and certificate to the same holder",
	  .details = "The old certificate stays valid. Daemons notice new files by themselves.",
	  .options = renew_options },
	{ .words = "cert revoke",
	  .args = "NAME...",
	  .run = cert_revoke,
	  .help = "Revoke all certificates of a name, or one by its serial number",
	  .options = revoke_options },
	{ .words = "cert list",
	  .run = cert_list,
	  .help = "List the certificates that were issued",
	  .options = list_options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
