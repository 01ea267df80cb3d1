/* Starts, finds and kills a lab's daemons. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/lab/lab.h"
#include "cli/lab/netns.h"
#include "cli/lab/process.h"
#include "cli/output.h"
#include "common/json.h"
#include "common/rundir.h"

#define LOG_TAIL_BYTES	 1024
#define MANAGER_SETTINGS "fabricmgr.json"

static struct started {
	pid_t pid;
	const char *name;
} started[LAB_NODES_MAX + 1];
static size_t started_count;

static bool is_manager(const char *name)
{
	return strcmp(name, LAB_MANAGER) == 0;
}

static const char *program_of(const char *name)
{
	return is_manager(name) ? "fabricmgr" : "ttpd";
}

struct lab_text lab_daemon_log(const struct lab *lab, const char *name)
{
	return lab_path(lab, name, is_manager(name) ? "fabricmgr.log" : "ttpd.log");
}

/* The argument that no other process has. `path` holds its value. */
static struct process_argument own_argument(const struct lab *lab, const char *name,
					    struct lab_text *path)
{
	*path = lab_path(lab, name, is_manager(name) ? "state" : "ttpd.json");
	return (struct process_argument){ .option = is_manager(name) ? "--state" : "--config",
					  .value = path->text };
}

void lab_own_directory(char directory[PATH_MAX])
{
	/* In a build tree, libtool keeps the real ttpcli below the script that stands for it. */
	static const char hidden[] = "/.libs";

	if (!realpath("/proc/self/exe", directory))
		snprintf(directory, PATH_MAX, "/");
	*strrchr(directory, '/') = '\0';
	char *last = strrchr(directory, '/');

	if (last && strcmp(last, hidden) == 0)
		*last = '\0';
}

/* Puts the programs that were built or installed with this one first in PATH. */
static void prefer_own_programs(void)
{
	const char *path = getenv("PATH");
	char here[PATH_MAX], daemon[PATH_MAX + 16], *longer;
	int length;

	lab_own_directory(here);
	snprintf(daemon, sizeof(daemon), "%s/ttpd/ttpd", here);
	path = path ? path : "/usr/bin:/bin";
	if (access(daemon, X_OK) == 0)
		length = asprintf(&longer, "%1$s:%1$s/ttpd:%1$s/fabricmgr:%2$s", here, path);
	else
		length = asprintf(&longer, "%1$s:%1$s/../sbin:%2$s", here, path);
	if (length >= 0) {
		setenv("PATH", longer, 1);
		free(longer);
	}
}

int lab_enter(const struct lab *lab, const struct lab_node *node)
{
	struct lab_text namespace = lab_namespace(lab, node);

	/* First, since in a chroot /proc/self/exe reads wrong once we have mounts of our own. */
	prefer_own_programs();
	int err = netns_enter(namespace.text);

	if (err)
		return cli_error("cannot enter the namespace %s: %s; run 'ttpcli lab down' and "
				 "start the lab again",
				 namespace.text, strerror(-err));
	setenv("TTP_RUNDIR", lab_path(lab, node->name, NULL).text, 1);
	return CLI_OK;
}

int lab_daemon_configure(const struct lab *lab, const struct lab_node *node)
{
	struct lab_text path = lab_path(lab, node->name, "ttpd.json"), manager;
	struct json_object *config = json_object_new_object();

	snprintf(manager.text, sizeof(manager.text), "unix:%s/" LAB_NODES_SOCKET, lab->root);
	json_set_uint(config, "version", 1);
	json_set_string(config, "node", node->name);
	json_set_string(config, "manager", manager.text);
	json_set_string(config, "state-dir", lab_path(lab, node->name, "state").text);
	if (lab->workers > 1)
		json_set_uint(config, "workers", lab->workers);
	int status = lab_write_file(path.text, json_print_pretty(config));

	json_object_put(config);
	return status;
}

int lab_manager_configure(struct lab *lab)
{
	struct json_object *config = json_object_new_object();

	json_set_uint(config, "version", 1);
	json_set_string(config, "fabric", lab_path(lab, LAB_MANAGER, "fabric.json").text);
	int status = lab->map.wanted ? lab_map_configure(lab, config) : CLI_OK;

	if (status == CLI_OK)
		status = lab_write_file(lab_path(lab, LAB_MANAGER, MANAGER_SETTINGS).text,
					json_print_pretty(config));
	json_object_put(config);
	return status;
}

/*
 * A session is also a scheduling group. One of its own gives a daemon its share of a busy machine,
 * but between groups a yield passes the core on only once both have had equal time. So a lab that
 * is for speed stays in the caller's.
 */
static void leave_terminal(const struct lab *lab)
{
	if (!lab->direct) {
		setsid();
		return;
	}
	int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);

	setpgid(0, 0);
	if (terminal >= 0)
		ioctl(terminal, TIOCNOTTY);
}

static _Noreturn void become_daemon(const struct lab *lab, const char *name, int log)
{
	struct lab_text path, settings = lab_path(lab, LAB_MANAGER, MANAGER_SETTINGS);
	struct process_argument own = own_argument(lab, name, &path);
	const char *argv[] = { program_of(name), own.option, own.value, NULL, NULL, NULL };

	leave_terminal(lab);
	/* It must hold nothing of the caller's, or a pipe from `lab up` would never end. */
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0u, CLOSE_RANGE_CLOEXEC);
	unsetenv("NOTIFY_SOCKET");
	if (is_manager(name)) {
		argv[3] = "--config";
		argv[4] = settings.text;
		setenv("TTP_RUNDIR", lab->root, 1);
		prefer_own_programs();
	} else if (lab_enter(lab, lab_find_node(lab, name))) {
		_exit(CLI_FAILED);
	}
	if (chdir("/") == 0)
		execvp(argv[0], (char *const *)argv);
	_exit(cli_error("cannot run %s: %s; install it beside ttpcli, or put it on PATH", argv[0],
			strerror(errno)));
}

int lab_daemon_start(const struct lab *lab, const char *name)
{
	struct lab_text path = lab_daemon_log(lab, name);
	int log = open(path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

	if (log < 0)
		return cli_error("cannot write %s: %s", path.text, strerror(errno));
	fflush(stdout);
	pid_t pid = fork();

	if (pid == 0)
		become_daemon(lab, name, log);
	int status = pid < 0 ? cli_error("cannot start %s: %s", name, strerror(errno)) : CLI_OK;

	close(log);
	if (pid > 0)
		started[started_count++] = (struct started){ pid, name };
	return status;
}

int lab_daemon_pid(const struct lab *lab, const char *name)
{
	struct lab_text path;
	struct process_argument own = own_argument(lab, name, &path);

	return process_find(process_has_argument, &own);
}

int lab_daemon_kill(const struct lab *lab, const char *name)
{
	struct lab_text path;
	struct process_argument own = own_argument(lab, name, &path);
	int err = process_kill_all(process_has_argument, &own);

	return err ? cli_error("cannot kill %s: %s", name, strerror(-err)) : CLI_OK;
}

int lab_daemons_kill_all(const struct lab *lab)
{
	struct lab_text directory = lab_path(lab, "", NULL);
	const struct process_argument any_node = { "--config", directory.text, .is_prefix = true };
	/* With no plan, a directory called "lab" and what runs from it may be somebody else's. */
	int err = lab_exists(lab) ? process_kill_all(process_has_argument, &any_node) : 0;

	if (err)
		return cli_error("cannot kill the lab's daemons: %s", strerror(-err));
	return lab_daemon_kill(lab, LAB_MANAGER);
}

void lab_daemons_abandon(void)
{
	for (size_t i = 0; i < started_count; i++)
		if (started[i].pid)
			kill(started[i].pid, SIGKILL);
	for (; started_count; started_count--)
		if (started[started_count - 1].pid)
			waitpid(started[started_count - 1].pid, NULL, 0);
}

static void show_log_tail(const char *path)
{
	char tail[LOG_TAIL_BYTES + 1] = "", *state;
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	off_t start = MAX(lseek(fd, 0, SEEK_END) - LOG_TAIL_BYTES, 0);

	if (pread(fd, tail, LOG_TAIL_BYTES, start) > 0)
		for (char *line = strtok_r(tail, "\n", &state); line;
		     line = strtok_r(NULL, "\n", &state))
			cli_note("  %s", line);
	close(fd);
}

int lab_daemons_check(const struct lab *lab)
{
	for (struct started *daemon = started; daemon < started + started_count; daemon++) {
		int how;

		if (!daemon->pid || waitpid(daemon->pid, &how, WNOHANG) <= 0)
			continue;
		daemon->pid = 0;
		cli_error("%s: %s has stopped (%s). Its log ends:", daemon->name,
			  program_of(daemon->name),
			  WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it exited");
		show_log_tail(lab_daemon_log(lab, daemon->name).text);
		return CLI_FAILED;
	}
	return CLI_OK;
}
