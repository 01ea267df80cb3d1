#include "ttpd/session/janitor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/list.h"
#include "ttpd/privileges/shed.h"
#include "ttpd/session/users.h"

/* munmap() holds a lock that the worker's own mmap() and page faults may need. */
#define UNMAP_STEP ((size_t)4 * MIB)
/* A socket stops lingering when a signal comes. */
#define PROD_SIGNAL   SIGRTMIN
#define PROD_INTERVAL MSEC

struct chore {
	struct list link;
	uint8_t *memory;
	size_t size;
	int fd;
	struct user *sender;
};

struct janitor {
	const char *name;
	pthread_mutex_t lock;
	pthread_cond_t called;
	bool started;
	struct list chores;
	_Atomic uint32_t backlog;
};

#define JANITOR(title)                                              \
	{                                                           \
		.name = (title), .lock = PTHREAD_MUTEX_INITIALIZER, \
		.called = PTHREAD_COND_INITIALIZER                  \
	}

/*
 * Several, so that a descriptor that will not close keeps nothing else from being freed. What is
 * dropped with a socket can only linger, and a signal ends that. But close() also flushes a file,
 * which waits for a FUSE server as long as that likes.
 */
static struct janitor for_ours = JANITOR("ttpd-janitor"), for_suspects = JANITOR("ttpd-closer"),
		      for_files = JANITOR("ttpd-flusher");
static _Atomic uint32_t descriptors;

static void ignore(int number UNUSED)
{
}

static void close_without_lingering(int fd)
{
	const struct itimerspec often = { { 0, PROD_INTERVAL }, { 0, PROD_INTERVAL } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = PROD_SIGNAL,
				  ._sigev_un._tid = gettid() };
	timer_t timer;
	bool timed = !timer_create(CLOCK_MONOTONIC, &event, &timer);

	if (timed)
		timer_settime(timer, 0, &often, NULL);
	close(fd);
	if (timed)
		timer_delete(timer);
}

static struct chore *next_chore(struct janitor *janitor)
{
	pthread_mutex_lock(&janitor->lock);
	while (list_empty(&janitor->chores))
		pthread_cond_wait(&janitor->called, &janitor->lock);
	struct chore *chore = list_first(&janitor->chores, struct chore, link);

	list_remove(&chore->link);
	pthread_mutex_unlock(&janitor->lock);
	return chore;
}

static void *run(void *argument)
{
	struct janitor *janitor = argument;
	cpu_set_t cpus;

	privileges_shed();
	pthread_setname_np(pthread_self(), janitor->name);
	/* A pinned worker may have started it, and should keep its core to itself. */
	if (!sched_getaffinity(getpid(), sizeof(cpus), &cpus))
		sched_setaffinity(0, sizeof(cpus), &cpus);
	for (;; janitor->backlog--) {
		struct chore *chore = next_chore(janitor);

		for (size_t done = 0; done < chore->size; done += UNMAP_STEP)
			munmap(chore->memory + done, MIN(UNMAP_STEP, chore->size - done));
		if (chore->fd >= 0)
			close_without_lingering(chore->fd);
		if (chore->sender)
			user_return(chore->sender, QUOTA_DESCRIPTORS, 1);
		else if (chore->fd >= 0)
			descriptors--;
		free(chore);
	}
	return NULL;
}

static bool start(struct janitor *janitor)
{
	sigset_t others, before;
	pthread_t thread;

	sigaction(PROD_SIGNAL, &(struct sigaction){ .sa_handler = ignore }, NULL);
	sigfillset(&others);
	sigdelset(&others, PROD_SIGNAL);
	pthread_sigmask(SIG_SETMASK, &others, &before);
	bool started = !pthread_create(&thread, NULL, run, janitor);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (started)
		pthread_detach(thread);
	return started;
}

/* With no thread, the chore waits for the next try. With no memory, a leak beats a stall. */
static void hand_over(struct janitor *janitor, struct chore chore)
{
	struct chore *copy = malloc(sizeof(*copy));

	if (!copy)
		return;
	*copy = chore;
	janitor->backlog++;
	if (chore.sender)
		user_add(chore.sender, QUOTA_DESCRIPTORS, 1);
	else if (chore.fd >= 0)
		descriptors++;
	pthread_mutex_lock(&janitor->lock);
	if (!janitor->chores.next)
		list_init(&janitor->chores);
	list_append(&janitor->chores, &copy->link);
	janitor->started = janitor->started || start(janitor);
	pthread_mutex_unlock(&janitor->lock);
	pthread_cond_signal(&janitor->called);
}

void janitor_unmap(void *memory, size_t size)
{
	if (memory)
		hand_over(&for_ours, (struct chore){ .memory = memory, .size = size, .fd = -1 });
}

void janitor_close(int fd)
{
	if (fd >= 0)
		hand_over(&for_ours, (struct chore){ .fd = fd });
}

void janitor_close_suspect(int fd)
{
	if (fd >= 0)
		hand_over(&for_suspects, (struct chore){ .fd = fd });
}

/* Only a memfd has seals, and asking for them calls no file system. */
void janitor_close_sent(int fd, struct user *sender)
{
	if (fd >= 0)
		hand_over(fcntl(fd, F_GET_SEALS) < 0 ? &for_files : &for_suspects,
			  (struct chore){ .fd = fd, .sender = sender });
}

uint32_t janitor_descriptors(void)
{
	return descriptors;
}

uint32_t janitor_backlog(void)
{
	return for_ours.backlog;
}
