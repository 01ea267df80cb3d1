#include "ttpd/worker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "ttpd/crew/meeting.h"
#include "ttpd/crew/post.h"
#include "ttpd/idle.h"
#include "ttpd/privileges/shed.h"

#define STUCK_S 5

enum {
	FD_CALL,
	FD_ENDPOINT,
	FD_PORTS
};

struct worker {
	pthread_t thread;
	unsigned number;
	struct member *member; /* NULL for a lone worker */
	int call_fd, news_fd;
	bool stopping;
	bool asked; /* the control thread has been told of the questions that wait */
	struct idle idle;

	atomic_bool called;
	void (*function)(struct datapath *, void *);
	void *argument;
	sem_t returned;

	unsigned fd_count;
	struct pollfd fds[FD_PORTS + PORTS_MAX * NIC_QUEUES_MAX];
	struct datapath datapath;
};

static void list_descriptors(struct worker *worker)
{
	const struct datapath *datapath = &worker->datapath;
	struct pollfd *fd = worker->fds;

	*fd++ = (struct pollfd){ .fd = worker->call_fd, .events = POLLIN };
	*fd++ = (struct pollfd){ .fd = datapath->endpoint ? endpoint_fd(datapath->endpoint) : -1,
				 .events = POLLIN };
	for_each_bit(number, datapath->ports.open) {
		const struct nic *nic = datapath->ports.port[number].nic;

		for (unsigned queue = 0; queue < nic->queues; queue++)
			*fd++ = (struct pollfd){ .fd = nic_fd(nic, queue), .events = POLLIN };
	}
	worker->fd_count = (unsigned)(fd - worker->fds);
}

static void serve_call(struct worker *worker)
{
	struct datapath *datapath = &worker->datapath;

	datapath->now = clock_now();
	meeting_begin(datapath);
	worker->function(datapath, worker->argument);
	if (datapath->ports.stale)
		datapath_review(datapath);
	meeting_end(datapath);
	list_descriptors(worker);
	worker->asked &= datapath->paths.question_count > 0;
	worker->called = false;
	sem_post(&worker->returned);
}

static void tell_news(struct worker *worker)
{
	struct datapath *datapath = &worker->datapath;
	bool questions = datapath->paths.question_count && !worker->asked;

	if (likely(!datapath->ports.news && !questions))
		return;
	datapath->ports.news = false;
	worker->asked |= questions;
	eventfd_write(worker->news_fd, 1);
}

/* While it waits, the lead may change anything in its data path. */
static void leave(struct worker *worker)
{
	if (unlikely(worker->member))
		crew_leave(worker->member);
}

static void enter(struct worker *worker)
{
	if (unlikely(worker->member))
		crew_enter(worker->member);
}

static bool spin_once(struct worker *worker, uint64_t now)
{
	/* Any of several may be next on this core, and the lead may replace the endpoint meanwhile.
	 */
	struct endpoint *endpoint = worker->member ? NULL : worker->datapath.endpoint;

	leave(worker);

	bool again = idle_spin(&worker->idle, endpoint, now);

	enter(worker);
	return again;
}

static void sleep_until_needed(struct worker *worker)
{
	struct datapath *datapath = &worker->datapath;
	uint64_t deadline = datapath_deadline(datapath);
	eventfd_t calls;

	if (!deadline)
		return;
	/* The lead may have worked its paths out while it spun, and met questions. */
	tell_news(worker);
	if (worker->member)
		crew_doze(worker->member);
	if (datapath->endpoint) {
		uint64_t due = endpoint_prepare_sleep(datapath->endpoint);

		deadline = MIN(deadline, due);
	}
	if (worker->member)
		list_descriptors(worker);
	if (deadline && !(worker->member && post_pending(datapath->desk))) {
		leave(worker);
		idle_sleep(&worker->idle, worker->fds, worker->fd_count, deadline);
		if (worker->fds[FD_CALL].revents)
			eventfd_read(worker->call_fd, &calls);
		enter(worker);
	}
	if (worker->member)
		crew_wake_up(worker->member);
	if (datapath->endpoint)
		endpoint_wake(datapath->endpoint);
}

/* Another thread would have to write to /proc. */
static void name_thread(const struct worker *worker)
{
	char name[16] = "ttpd-worker";

	if (worker->number)
		snprintf(name, sizeof(name), "ttpd-worker%u", worker->number % WORKERS_MAX);
	pthread_setname_np(pthread_self(), name);
}

static void *run(void *argument)
{
	struct worker *worker = argument;

	privileges_shed();
	name_thread(worker);
	idle_init(&worker->idle);
	enter(worker);
	list_descriptors(worker);
	while (!worker->stopping) {
		uint64_t now = clock_now();
		bool busy = datapath_turn(&worker->datapath, now);

		tell_news(worker);
		if (unlikely(atomic_load_explicit(&worker->called, memory_order_acquire)))
			serve_call(worker);
		else if (busy)
			idle_worked(&worker->idle);
		else if (!spin_once(worker, now))
			sleep_until_needed(worker);
		if (unlikely(worker->member))
			crew_between_turns(worker->member);
	}
	leave(worker);
	return NULL;
}

int worker_start(struct worker *worker, int cpu)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	cpu_set_t one;
	int err = pthread_attr_init(&attributes);

	if (!err && cpu >= 0) {
		CPU_ZERO(&one);
		CPU_SET((unsigned)cpu, &one);
		err = pthread_attr_setaffinity_np(&attributes, sizeof(one), &one);
	}
	/* Signals are for the control thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (!err)
		err = pthread_create(&worker->thread, &attributes, run, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return -err;
}

int worker_create(struct worker **created, struct office *office, unsigned number, uint64_t seed)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return -ENOMEM;
	worker->number = number;
	sem_init(&worker->returned, 0, 0);
	datapath_init(&worker->datapath, seed);
	worker->call_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	worker->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (worker->call_fd < 0 || worker->news_fd < 0) {
		int err = -errno;

		worker_free(worker);
		return err;
	}
	if (office) {
		desk_occupy(office, number, &worker->datapath, worker->call_fd);
		worker->member = worker->datapath.desk->member;
	}
	*created = worker;
	return 0;
}

void worker_prepare(struct worker *lead, const struct tables *tables)
{
	lead->datapath.now = clock_now();
	datapath_install(&lead->datapath, tables, NULL);
}

/* If the watchdog ends the daemon, the log has the cause. */
static void await_return(struct worker *worker)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += STUCK_S;
	while (sem_clockwait(&worker->returned, CLOCK_MONOTONIC, &deadline)) {
		if (errno != ETIMEDOUT)
			continue;
		if (worker->member)
			log_error("a worker is stuck: worker %u, or one that it waits for, has not "
				  "answered for %d s",
				  worker->number, STUCK_S);
		else
			log_error("the worker is stuck: it has not answered for %d s", STUCK_S);
		while (sem_wait(&worker->returned) && errno == EINTR)
			;
		return;
	}
}

void worker_call(struct worker *worker, void (*function)(struct datapath *, void *), void *argument)
{
	worker->function = function;
	worker->argument = argument;
	worker->called = true;
	eventfd_write(worker->call_fd, 1);
	await_return(worker);
	/* The semaphore orders all before it, but ThreadSanitizer does not know sem_clockwait(). */
	(void)atomic_load(&worker->called);
}

static void stop(struct datapath *datapath, void *argument UNUSED)
{
	container_of(datapath, struct worker, datapath)->stopping = true;
}

void worker_stop(struct worker *worker)
{
	worker_call(worker, stop, NULL);
	pthread_join(worker->thread, NULL);
}

void worker_free(struct worker *worker)
{
	if (worker->call_fd >= 0)
		close(worker->call_fd);
	if (worker->news_fd >= 0)
		close(worker->news_fd);
	sem_destroy(&worker->returned);
	tagger_close(&worker->datapath.ports.tagger);
	free(worker);
}

uint64_t worker_cpu_time(const struct worker *worker)
{
	struct timespec used;
	clockid_t clock;

	if (pthread_getcpuclockid(worker->thread, &clock) || clock_gettime(clock, &used))
		return 0;
	return (uint64_t)used.tv_sec * SEC + (uint64_t)used.tv_nsec;
}

struct wire *worker_wire(struct worker *worker)
{
	return &worker->datapath.wire;
}

int worker_news_fd(const struct worker *worker)
{
	return worker->news_fd;
}
