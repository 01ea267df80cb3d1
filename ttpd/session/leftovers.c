#include "ttpd/session/leftovers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/list.h"
#include "ttpd/session/users.h"

/* The kernel numbers watches in a row. */
#define BUCKETS	    1024
#define EVENT_BATCH 256

struct watch {
	struct list in_bucket;
	struct leftover *leftover;
	int number;
};

struct leftover {
	struct user *user;
	struct watch watches[LEFTOVER_FILES];
	unsigned references; /* one for each watch, and the attachment's */
	_Atomic uint64_t ring_bytes;
};

static atomic_uint left;

/* Guards what follows, and the references. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int notifier = -1;
static struct list buckets[BUCKETS];

/* A memfd cannot be moved, so the only event is the one that ends every watch, IN_IGNORED. */
static int add_watch(int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return inotify_add_watch(notifier, path, IN_MOVE_SELF);
}

/* A kernel that never told would lock users out. */
static bool kernel_tells(void)
{
	struct inotify_event event;
	int trial = memfd_create("ttp-trial", MFD_CLOEXEC);

	if (trial < 0)
		return false;
	add_watch(trial);
	close(trial);
	return read(notifier, &event, sizeof(event)) == sizeof(event);
}

/* Tried again for each endpoint, since it can fail for want of a descriptor. */
static bool has_notifier(void)
{
	if (notifier >= 0)
		return true;
	for (unsigned i = 0; i < BUCKETS; i++)
		list_init(&buckets[i]);
	notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (notifier >= 0 && !kernel_tells()) {
		close(notifier);
		notifier = -1;
	}
	return notifier >= 0;
}

static bool watch_files(struct leftover *leftover, const int fds[LEFTOVER_FILES])
{
	for (unsigned i = 0; i < LEFTOVER_FILES; i++) {
		struct watch *watch = &leftover->watches[i];

		*watch = (struct watch){ .leftover = leftover, .number = add_watch(fds[i]) };
		if (watch->number < 0)
			continue;
		list_append(&buckets[watch->number % BUCKETS], &watch->in_bucket);
		leftover->references++;
	}
	return leftover->references > 1;
}

struct leftover *leftover_watch(struct user *user, const int fds[LEFTOVER_FILES])
{
	struct leftover *leftover = user->exempt ? NULL : malloc(sizeof(*leftover));

	if (!leftover)
		return NULL;
	*leftover = (struct leftover){ .user = user, .references = 1 };
	pthread_mutex_lock(&lock);

	bool watched = has_notifier() && watch_files(leftover, fds);

	pthread_mutex_unlock(&lock);
	if (watched)
		return leftover;
	free(leftover);
	return NULL;
}

void leftover_add_rings(struct leftover *leftover, uint64_t bytes)
{
	if (!leftover)
		return;
	user_add(leftover->user, QUOTA_RING_BYTES, bytes);
	leftover->ring_bytes += bytes;
}

static void put(struct leftover *leftover)
{
	if (--leftover->references)
		return;
	user_return(leftover->user, QUOTA_RING_BYTES, leftover->ring_bytes);
	user_return(leftover->user, QUOTA_CLOSED_ENDPOINTS, 1);
	left--;
	free(leftover);
}

void leftover_leave(struct leftover *leftover)
{
	if (!leftover)
		return;
	user_add(leftover->user, QUOTA_CLOSED_ENDPOINTS, 1);
	pthread_mutex_lock(&lock);
	left++;
	put(leftover);
	pthread_mutex_unlock(&lock);
}

static void end_watch(struct watch *watch)
{
	list_remove(&watch->in_bucket);
	put(watch->leftover);
}

/* After an overflow nobody knows which files are left, and no user may be charged for ever. */
static void end_all_watches(void)
{
	for (unsigned i = 0; i < BUCKETS; i++)
		list_for_each(watch, &buckets[i], struct watch, in_bucket)
			end_watch(watch);
}

static void take_event(const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW) {
		end_all_watches();
		return;
	}
	list_for_each(watch, &buckets[event->wd % BUCKETS], struct watch, in_bucket) {
		if (watch->number == event->wd) {
			end_watch(watch);
			return;
		}
	}
}

void leftovers_collect(void)
{
	/* The events of a file carry no name, and so have one size. */
	_Alignas(struct inotify_event) char events[EVENT_BATCH * sizeof(struct inotify_event)];
	ssize_t length;

	if (!left)
		return;
	pthread_mutex_lock(&lock);
	do {
		length = read(notifier, events, sizeof(events));
		for (ssize_t at = 0; at < length; at += (ssize_t)sizeof(struct inotify_event))
			take_event((const struct inotify_event *)(events + at));
	} while (length == sizeof(events));
	pthread_mutex_unlock(&lock);
}
