/* What there is to examine: the daemon, its settings, and its ports. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "common/rundir.h"

#define SLICE_FILE_MAX (64UL * MIB)
/* Where the systemd unit keeps its state. */
#define PACKAGED_STATE_DIR STATE_DIR_DEFAULT "/node"

pid_t listener_of(const char *socket_name)
{
	struct sockaddr_un address;
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);
	int err = rundir_address(&address, rundir(), socket_name);

	if (err)
		return err;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	if (connect(fd, &address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		err = -errno;
	close(fd);
	return err ? err : peer.pid;
}

bool config_of_process(pid_t pid, char path[PATH_MAX])
{
	char *word = NULL;
	size_t size = 0;
	bool follows = false, found = false;

	snprintf(path, PATH_MAX, "/proc/%d/cmdline", pid);
	FILE *words = pid > 0 ? fopen(path, "re") : NULL;

	while (words && !found && getdelim(&word, &size, '\0', words) > 0) {
		const char *value = follows			    ? word
				    : strncmp(word, "--config=", 9) ? NULL
								    : word + 9;

		follows = !strcmp(word, "--config");
		found = value;
		if (value && *value == '/')
			snprintf(path, PATH_MAX, "%s", value);
		else if (value)
			snprintf(path, PATH_MAX, "/proc/%d/cwd/%s", pid, value);
	}
	if (words)
		fclose(words);
	free(word);
	return found;
}

const char *packaged_config(const char *path)
{
	return !strcmp(rundir(), RUNDIR_DEFAULT) && (!access(path, F_OK) || errno == EACCES) ? path
											     : NULL;
}

static void describe_daemon(struct examination *exam)
{
	const char *restart = json_text(exam->stats, "pending-restart", NULL);

	finding(exam, FINDING_OK, "ttpd", NULL, "version %s is running",
		json_text(exam->stats, "version", "?"));
	if (restart) {
		finding(exam, FINDING_WARNING, "ttpd", NULL, "a restart is pending: %s", restart);
		remedy(exam, "when no job runs here: ttpcli restart");
	}
}

static void find_daemon(struct examination *exam)
{
	pid_t pid = listener_of(TTPD_SOCKET);
	int err = daemon_query(rundir(), "stats", &exam->stats);

	exam->daemon_pid = MAX(pid, 0);
	if (!err) {
		describe_daemon(exam);
	} else if (err == -ENOENT || err == -ECONNREFUSED || err == -ENOTDIR) {
		finding(exam, FINDING_NOTE, "ttpd", NULL, "not running in %s", rundir());
		remedy(exam, "if this host is a node: systemctl enable --now ttpd");
	} else if (err == -EACCES || err == -EPERM) {
		exam->daemon_hidden = true;
		finding(exam, FINDING_PROBLEM, "ttpd", NULL, "you may not use %s/" TTPD_SOCKET,
			rundir());
		remedy(exam, "join its group (adduser $USER ttp) and log in again, or use sudo");
	} else {
		exam->daemon_hidden = true;
		finding(exam, FINDING_PROBLEM, "ttpd", NULL, "no answer in %s: %s", rundir(),
			strerror(-err));
		remedy(exam, "see journalctl -u ttpd; if it hangs, systemctl restart ttpd");
	}
}

static void read_settings(struct examination *exam, const char *given)
{
	struct json_error error = { 0 };
	char found[PATH_MAX];
	const char *path = given;

	if (!path && config_of_process(exam->daemon_pid, found))
		path = found;
	if (!path && !exam->stats)
		path = packaged_config(TTPD_CONFIG);
	if (!path)
		return;
	if (access(path, R_OK) && errno == EACCES) {
		finding(exam, FINDING_NOTE, "settings", path, "not checked: you may not read it");
		remedy(exam, "use sudo");
		return;
	}
	exam->settings = calloc(1, sizeof(*exam->settings));
	if (exam->settings && !settings_read_file(exam->settings, path, &error)) {
		finding(exam, FINDING_OK, "settings", path, "valid");
		return;
	}
	finding(exam, FINDING_PROBLEM, "settings", path, "%s",
		exam->settings ? error.text : "out of memory");
	remedy(exam, "ttpd does not start with this file; see ttpd.json(5)");
	free(exam->settings);
	exam->settings = NULL;
}

/* With names from the command line, only those are wanted. NULL if this one is not. */
static struct examined_port *port_named(struct examination *exam, const char *name, bool add)
{
	for (unsigned i = 0; i < exam->port_count; i++)
		if (!strcmp(exam->ports[i].name, name))
			return &exam->ports[i];
	if (!add || exam->port_count == PORTS_MAX || !interface_name_valid(name))
		return NULL;
	struct examined_port *port = &exam->ports[exam->port_count++];

	snprintf(port->name, sizeof(port->name), "%s", name);
	return port;
}

static void note_pause(struct examined_port *port, struct json_object *row)
{
	if (port && member_of(row, "pause"))
		port->pause = json_flag(row, "pause") ? PAUSE_ON : PAUSE_OFF;
}

static void take_running_ports(struct examination *exam, bool add)
{
	exam->fabric_mtu = (uint32_t)json_number(exam->stats, "fabric-mtu");
	json_for_each(row, member_of(exam->stats, "ports")) {
		struct examined_port *port = port_named(exam, name_of(row), add);

		note_pause(port, row);
		if (port)
			port->status = row;
	}
}

static struct json_object *read_slice(const struct settings *settings)
{
	const char *dirs[] = { settings->state_dir, packaged_config(PACKAGED_STATE_DIR),
			       packaged_config(STATE_DIR_DEFAULT) };
	struct json_error ignored = { 0 };
	struct json_object *slice;
	char stored[PATH_MAX + 16] = "";

	for (size_t i = 0; i < ARRAY_SIZE(dirs) && !*stored; i++)
		if (dirs[i] && *dirs[i])
			snprintf(stored, sizeof(stored), "%s/slice.json", dirs[i]);
	return json_read_file(*settings->slice_file ? settings->slice_file : stored, SLICE_FILE_MAX,
			      &slice, &ignored)
		       ? NULL
		       : slice;
}

/* Those that a ttpd would open if it were started now. */
static void take_configured_ports(struct examination *exam, bool add)
{
	struct json_object *slice = read_slice(exam->settings),
			   *tables = member_of(slice, "tables");
	struct json_object *self = member_of(member_of(tables, "node"), "self");

	exam->fabric_mtu = (uint32_t)json_number(self, "mtu");
	for (unsigned i = 0; i < exam->settings->port_count; i++) {
		struct examined_port *port = port_named(exam, exam->settings->ports[i].name, add);

		if (port)
			port->pause = exam->settings->ports[i].pause;
	}
	if (json_object_is_type(member_of(tables, "ports"), json_type_object)) {
		json_object_object_foreach(member_of(tables, "ports"), name, row)
			note_pause(port_named(exam, name, add), row);
	}
	json_object_put(slice);
}

void survey(struct examination *exam, const char *config, char **names)
{
	bool all = !*names;

	find_daemon(exam);
	read_settings(exam, config);
	for (; *names; names++)
		port_named(exam, *names, true);
	if (exam->stats)
		take_running_ports(exam, all);
	else if (exam->settings)
		take_configured_ports(exam, all);
}
