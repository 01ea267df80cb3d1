/*
 * Preloaded into a daemon, this fails the calls that a test chooses: those for memory, or those
 * that change the files below $FAULTS_DIRECTORY. The plan is in the file $FAULTS_PLAN, which both
 * map.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* These mirror harness/faults.py. */
enum kind {
	NOTHING,
	MEMORY,
	FILES
};

static struct plan {
	_Atomic int64_t kind;
	_Atomic int64_t first;	/* the number of the call that fails, from 1 */
	_Atomic int64_t larger; /* so do later ones that ask for more bytes than this */
	_Atomic int64_t error, calls;
} * plan;

static const char *directory;

#define NEXT(function)                                                              \
	({                                                                          \
		static __typeof__(function) *next;                                  \
                                                                                    \
		if (!next)                                                          \
			next = (__typeof__(function) *)dlsym(RTLD_NEXT, #function); \
		next;                                                               \
	})

__attribute__((constructor)) static void start(void)
{
	int fd = open(getenv("FAULTS_PLAN"), O_RDWR);
	void *mapped = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	directory = getenv("FAULTS_DIRECTORY");
	if (mapped == MAP_FAILED || !directory)
		abort();
	close(fd);
	plan = mapped;
}

static bool is_armed(enum kind kind)
{
	return plan && plan->kind == kind;
}

static bool fails(enum kind kind, size_t bytes)
{
	int64_t number = is_armed(kind) ? ++plan->calls : 0;

	if (!number || number < plan->first ||
	    (number > plan->first && (int64_t)bytes <= plan->larger))
		return false;
	errno = (int)plan->error;
	return true;
}

static bool path_fails(const char *path)
{
	return is_armed(FILES) && !strncmp(path, directory, strlen(directory)) && fails(FILES, 1);
}

static bool file_fails(int fd)
{
	char link[32], path[PATH_MAX];

	if (!is_armed(FILES))
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	ssize_t length = readlink(link, path, sizeof(path) - 1);

	path[length < 0 ? 0 : length] = '\0';
	return path_fails(path);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
void *malloc(size_t size)
{
	return fails(MEMORY, size) ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
	return fails(MEMORY, count * size) ? NULL : NEXT(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
	return size && fails(MEMORY, size) ? NULL : NEXT(realloc)(old, size);
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	return fails(MEMORY, size) ? MAP_FAILED
				   : NEXT(mmap)(at, size, protection, flags, fd, offset);
}

#define WRAP(result, function, failing, parameters, ...)             \
	result function parameters                                   \
	{                                                            \
		return (failing) ? -1 : NEXT(function)(__VA_ARGS__); \
	}

/* clang-format off */
WRAP(ssize_t, write, file_fails(fd), (int fd, const void *bytes, size_t size), fd, bytes, size)
WRAP(ssize_t, pwrite64, file_fails(fd), (int fd, const void *bytes, size_t size, off64_t at),
     fd, bytes, size, at)
WRAP(int, fsync, file_fails(fd), (int fd), fd)
WRAP(int, fdatasync, file_fails(fd), (int fd), fd)
WRAP(int, ftruncate64, file_fails(fd), (int fd, off64_t size), fd, size)
WRAP(int, fchmod, file_fails(fd), (int fd, mode_t mode), fd, mode)
WRAP(int, mkostemp, path_fails(path), (char *path, int flags), path, flags)
WRAP(int, rename, path_fails(to), (const char *from, const char *to), from, to)
WRAP(int, unlink, path_fails(path), (const char *path), path)
/* clang-format on */
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
