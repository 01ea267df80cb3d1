#include "cli/lab/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

#define KILL_BATCH   256
#define EXIT_WAIT_MS 20000
/* An orphan stays in the process list until init collects it, which not every init does. */
#define COLLECT_WAIT (200 * MSEC)

static pid_t next_match(DIR *proc, process_test *test, const void *context)
{
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid() && test(pid, context))
			return pid;
	}
	return 0;
}

pid_t process_find(process_test *test, const void *context)
{
	DIR *proc = opendir("/proc");

	if (!proc)
		return 0;
	pid_t pid = next_match(proc, test, context);

	closedir(proc);
	return pid;
}

/* Kills up to a batch, and gives a descriptor for each. Returns how many, or a negative errno. */
static int kill_batch(process_test *test, const void *context, int victims[KILL_BATCH])
{
	DIR *proc = opendir("/proc");
	int count = 0, err = 0;

	if (!proc)
		return -errno;
	for (pid_t pid; count < KILL_BATCH && (pid = next_match(proc, test, context));) {
		int fd = pidfd_open(pid, 0);

		/* The second test shows that the id has not passed to another process. */
		if (fd >= 0 && test(pid, context) && pidfd_send_signal(fd, SIGKILL, NULL, 0) == 0) {
			victims[count++] = fd;
			continue;
		}
		if (errno == EPERM || errno == EMFILE || errno == ENOSYS)
			err = -errno;
		if (fd >= 0)
			close(fd);
		errno = 0;
	}
	closedir(proc);
	return count ? count : err;
}

static int wait_until_gone(const int *victims, int count)
{
	int err = 0;

	for (int i = 0; i < count && !err; i++) {
		struct pollfd exited = { .fd = victims[i], .events = POLLIN };
		int ready;

		while ((ready = poll(&exited, 1, EXIT_WAIT_MS)) < 0 && errno == EINTR)
			continue;
		err = ready > 0 ? 0 : -ETIMEDOUT;
	}
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;

	uint64_t deadline = clock_now() + COLLECT_WAIT;

	for (int i = 0; i < count; i++) {
		while (pidfd_send_signal(victims[i], 0, NULL, 0) == 0 && clock_now() < deadline)
			usleep(2000);
		close(victims[i]);
	}
	return err;
}

int process_kill_all(process_test *test, const void *context)
{
	int victims[KILL_BATCH] = { 0 };

	/* A process may have forked since it was found. */
	for (;;) {
		int count = kill_batch(test, context, victims);
		int err = count > 0 ? wait_until_gone(victims, count) : count;

		if (err || !count)
			return err;
	}
}

bool process_has_argument(pid_t pid, const void *argument)
{
	const struct process_argument *wanted = argument;
	char path[32], line[2 * PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	ssize_t length = read(fd, line, sizeof(line) - 1);

	close(fd);
	line[MAX(length, 0)] = '\0';
	for (const char *at = line, *previous = ""; at < line + length; at += strlen(at) + 1) {
		if (strcmp(previous, wanted->option) == 0 &&
		    strncmp(at, wanted->value, strlen(wanted->value) + !wanted->is_prefix) == 0)
			return true;
		previous = at;
	}
	return false;
}
