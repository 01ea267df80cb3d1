#include "cli/traffic/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"

static void directory_of(const char *path, char directory[PATH_MAX])
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	snprintf(directory, PATH_MAX, "%s", dirname(copy));
}

static int name_temporary(struct sink *sink)
{
	char directory[PATH_MAX];

	directory_of(sink->target, directory);
	int length = snprintf(sink->temporary, sizeof(sink->temporary), "%s/.ttp-%d-%x.partial",
			      directory, getpid(), (unsigned)clock_now());

	if ((size_t)length < sizeof(sink->temporary))
		return 0;
	sink->temporary[0] = '\0';
	return -ENAMETOOLONG;
}

/* A file with no name leaves nothing behind, even after SIGKILL. Not every file system has them. */
static int open_unfinished(struct sink *sink, const struct stat *older)
{
	mode_t mode = older ? 0600 : 0666;
	char directory[PATH_MAX];

	directory_of(sink->target, directory);
	sink->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (sink->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR) && name_temporary(sink) == 0)
		sink->fd = open(sink->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	if (sink->fd < 0) {
		sink->temporary[0] = '\0';
		return -errno;
	}
	/* Only root can keep another user's ownership, and the group's rights go with it. */
	if (older) {
		bool owned_as_before = fchown(sink->fd, older->st_uid, older->st_gid) == 0;

		fchmod(sink->fd, older->st_mode & (owned_as_before ? 0777 : 0707));
	}
	return 0;
}

static bool is_standard_output(const struct stat *file)
{
	struct stat out;

	return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
	       out.st_ino == file->st_ino;
}

int sink_open(struct sink *sink, const char *path, bool in_place)
{
	struct stat older;

	*sink = (struct sink){ .fd = STDOUT_FILENO, .name = "standard output" };
	if (!path || strcmp(path, "-") == 0)
		return 0;
	sink->name = path;
	bool exists = stat(path, &older) == 0;

	if (!exists && (errno != ENOENT || !*path || path[strlen(path) - 1] == '/'))
		return -errno;
	if (exists && is_standard_output(&older))
		return 0;
	if (in_place || (exists && !S_ISREG(older.st_mode))) {
		sink->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
		return sink->fd < 0 ? -errno : 0;
	}
	if (exists && (access(path, W_OK) || !realpath(path, sink->target)))
		return -errno;
	if (!exists)
		snprintf(sink->target, sizeof(sink->target), "%s", path);
	return open_unfinished(sink, exists ? &older : NULL);
}

int sink_write(struct sink *sink, const void *bytes, size_t size)
{
	for (const char *at = bytes; size;) {
		ssize_t written = write(sink->fd, at, size);

		if (written >= 0) {
			at += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = sink->fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -errno;
		}
	}
	return 0;
}

static int give_name(struct sink *sink)
{
	char path[PATH_MAX];

	/* A link cannot replace a file, so it goes by way of a temporary name. */
	if (!*sink->temporary) {
		int err = name_temporary(sink);

		if (err)
			return err;
		snprintf(path, sizeof(path), "/proc/self/fd/%d", sink->fd);
		if (linkat(AT_FDCWD, path, AT_FDCWD, sink->temporary, AT_SYMLINK_FOLLOW))
			return -errno;
	}
	if (rename(sink->temporary, sink->target))
		return -errno;
	sink->temporary[0] = '\0';

	directory_of(sink->target, path);
	int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory >= 0) {
		fsync(directory);
		close(directory);
	}
	return 0;
}

int sink_commit(struct sink *sink)
{
	/* Some file systems tell of a full disk only now. Pipes and terminals answer EINVAL. */
	if (fsync(sink->fd) && errno != EINVAL && errno != EROFS)
		return -errno;
	return *sink->target ? give_name(sink) : 0;
}

void sink_discard(struct sink *sink)
{
	if (*sink->temporary)
		unlink(sink->temporary);
	sink->temporary[0] = '\0';
}
