/* `support`: what somebody who helps would ask for, in one file. */
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/monitor/bundle.h"
#include "common/rundir.h"

#define WORDS_MAX  20
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct part {
	const char *name;
	enum {
		HOST,
		NODE,
		MANAGER
	} asks;
	const char *words[10];
} parts[] = {
	{ "version.txt", HOST, { "ttpcli", "--version" } },
	{ "doctor.txt", HOST, { "ttpcli", "doctor" } },
	{ "uname.txt", HOST, { "uname", "-a" } },
	{ "ip-link.txt", HOST, { "ip", "-details", "-statistics", "link" } },
	{ "ip-address.txt", HOST, { "ip", "address" } },
	{ "ip-route.txt", HOST, { "ip", "route", "show", "table", "all" } },
	{ "stats.json", NODE, { "ttpcli", "stats", "--json" } },
	{ "connections.json", NODE, { "ttpcli", "connections", "--json" } },
	{ "status.txt", MANAGER, { "ttpcli", "status" } },
	{ "fabric.json", MANAGER, { "ttpcli", "config", "show" } },
	{ "history.json", MANAGER, { "ttpcli", "config", "history", "--json" } },
	{ "nodes.json", MANAGER, { "ttpcli", "node", "list", "--json" } },
	{ "links.json", MANAGER, { "ttpcli", "link", "list", "--json" } },
	{ "pods.json", MANAGER, { "ttpcli", "pod", "list", "--json" } },
	{ "events.json", MANAGER, { "ttpcli", "events", "--count", "10000", "--json" } },
};

static const char **add_option(const char **end, const char *flag, const char *value)
{
	if (value) {
		*end++ = flag;
		*end++ = value;
	}
	return end;
}

static void add_part(const struct cli *cli, struct bundle *bundle, const struct part *part)
{
	const char *argv[WORDS_MAX] = { 0 }, **end = argv;

	for (const char *const *word = part->words; *word; word++)
		*end++ = *word;
	if (part->asks == MANAGER) {
		end = add_option(end, "--server", cli->server);
		end = add_option(end, "--tls", cli_option(cli, "tls"));
		add_option(end, "--user", cli_option(cli, "user"));
	}
	bundle_add_command(bundle, part->name, argv);
}

static void add_settings(struct bundle *bundle, const char *part, const char *socket_name,
			 const char *packaged)
{
	char found[PATH_MAX];
	const char *path = config_of_process(listener_of(socket_name), found)
				   ? found
				   : packaged_config(packaged);

	if (path)
		bundle_add_file(bundle, part, path);
}

/* A lab keeps its logs in its run directory, and each of its nodes in its own. */
static void add_lab_logs(struct bundle *bundle)
{
	char pattern[PATH_MAX + 16], part[NAME_MAX + 1];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern), "%s/ttpd.log", rundir());
	glob(pattern, 0, NULL, &found);
	snprintf(pattern, sizeof(pattern), "%s/lab/*/*.log", rundir());
	glob(pattern, GLOB_APPEND, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		snprintf(part, sizeof(part), "%s", found.gl_pathv[i] + strlen(rundir()) + 1);
		for (char *slash; (slash = strchr(part, '/'));)
			*slash = '-';
		bundle_add_file(bundle, part, found.gl_pathv[i]);
	}
	globfree(&found);
}

static void add_logs(const struct cli *cli, struct bundle *bundle)
{
	char part[NAME_MAX + 1];
	const char *path;

	if (!strcmp(rundir(), RUNDIR_DEFAULT)) {
		bundle_add_command(bundle, "journal.txt",
				   WORDS("journalctl", "--output=short-iso-precise",
					 "--lines=50000", "--unit=ttpd", "--unit=fabricmgr"));
		bundle_add_command(bundle, "kernel.txt",
				   WORDS("journalctl", "--output=short-iso-precise", "--lines=2000",
					 "--dmesg"));
		bundle_add_command(bundle, "units.txt",
				   WORDS("systemctl", "status", "--lines=0", "ttpd", "fabricmgr"));
	}
	add_lab_logs(bundle);
	for (size_t i = 0; (path = cli_option_at(cli, "log", i)); i++) {
		snprintf(part, sizeof(part), "log%zu-%.200s", i + 1, basename(path));
		bundle_add_file(bundle, part, path);
	}
}

static void add_nics(struct bundle *bundle)
{
	struct json_object *stats;
	char part[NAME_MAX + 1];

	daemon_query(rundir(), "stats", &stats);
	json_for_each(port, member_of(stats, "ports")) {
		if (!interface_name_valid(name_of(port)) || *name_of(port) == '-')
			continue;
		snprintf(part, sizeof(part), "nic-%s-driver.txt", name_of(port));
		bundle_add_command(bundle, part, WORDS("ethtool", "--driver", name_of(port)));
		snprintf(part, sizeof(part), "nic-%s-counters.txt", name_of(port));
		bundle_add_command(bundle, part, WORDS("ethtool", "--statistics", name_of(port)));
	}
	json_object_put(stats);
}

static int summarise(const struct cli *cli, const char *file, struct json_object *listed)
{
	const char *last = "";
	unsigned missing = 0;

	if (cli->json) {
		struct json_object *summary = json_object_new_object();

		json_set_string(summary, "file", file);
		json_object_object_add(summary, "parts", json_object_get(listed));
		return cli_print_json(summary);
	}
	json_for_each(part, listed) {
		const char *problem = json_text(part, "problem", NULL);

		/* A daemon that is down fails several parts in a row. */
		if (problem && strcmp(problem, last) != 0)
			cli_note("left out %s: %s", name_of(part), problem);
		last = problem ? problem : last;
		missing += problem != NULL;
	}
	cli_note(
		"%zu parts, and %u left out. It has names and addresses, but no keys or passwords.",
		json_length(listed) - missing, missing);
	if (strcmp(file, "-") != 0)
		cli_print("%s", file);
	return CLI_OK;
}

static int gather(const struct cli *cli, struct bundle *bundle, int fd)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		add_part(cli, bundle, &parts[i]);
	add_settings(bundle, "ttpd.json", TTPD_SOCKET, TTPD_CONFIG);
	add_settings(bundle, "fabricmgr.json", FABRICMGR_SOCKET, FABRICMGR_CONFIG);
	add_logs(cli, bundle);
	add_nics(bundle);
	return bundle_write(bundle, fd);
}

static int gather_into(const struct cli *cli, struct bundle *bundle, const char *file)
{
	int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return cli_error("cannot create %s: %s; name another file", file, strerror(errno));
	int status = gather(cli, bundle, fd);

	close(fd);
	if (status)
		unlink(file);
	return status;
}

static int run_support(struct cli *cli, int argc, char **argv)
{
	char host[HOST_NAME_MAX + 1] = "", when[32], name[128], usual[160];
	time_t now = time(NULL);
	struct client client;
	struct tm utc;

	gethostname(host, sizeof(host) - 1);
	strftime(when, sizeof(when), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
	snprintf(name, sizeof(name), "ttp-support-%.*s-%s", (int)strcspn(host, "./"), host, when);
	snprintf(usual, sizeof(usual), "%s.tar.gz", name);

	const char *file = argc ? argv[0] : usual;
	bool piped = !strcmp(file, "-");

	if (piped && (cli->json || isatty(STDOUT_FILENO)))
		return cli_usage(cli, "the archive is binary; with %s, name a file for it",
				 cli->json ? "--json" : "a terminal");
	/* This asks for a password once, for all parts. */
	if (!manager_open(cli, &client))
		client_close(&client);
	struct bundle *bundle = bundle_open(name);

	if (!bundle)
		return CLI_FAILED;
	int status = piped ? gather(cli, bundle, STDOUT_FILENO) : gather_into(cli, bundle, file);

	if (!status)
		status = summarise(cli, file, bundle_parts(bundle));
	bundle_close(bundle);
	return status;
}

static const struct command_option options[] = {
	{ "log", "FILE", "Add this log too, if a daemon runs without systemd; may repeat" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "support",
	  .args = "[FILE]",
	  .run = run_support,
	  .help = "Bundle state and logs for a bug report, without secrets",
	  .details =
		  "It writes a .tar.gz, by default named after the host and the time; - is\n"
		  "standard output. What cannot be had is left out, and contents.json says why.\n"
		  "It reads no keys, password files or stores, and no traffic. Use sudo for logs.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
