/* Writes go to a thread, because a busy disk or a troubled etcd can take seconds. */
#include "fabricmgr/store/store.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "fabricmgr/store/engine.h"

#define TEND_INTERVAL SEC

struct store {
	struct engine *engine;

	pthread_t writer;
	bool started;
	pthread_mutex_t lock; /* guards the next three */
	struct list waiting, written;
	bool stopping;
	pthread_cond_t changed;
	unsigned unfinished;
	struct list readers; /* wait for those */
	struct list held;    /* writes that wait for the readers */
	int wake_fd;
	struct event *wake;
};

/* Called with the lock, which it lets go of meanwhile. */
static void await_work(struct store *store, uint64_t until)
{
	const struct timespec time = { (time_t)(until / SEC), (long)(until % SEC) };

	if (store->engine->tend)
		pthread_cond_clockwait(&store->changed, &store->lock, CLOCK_MONOTONIC, &time);
	else
		pthread_cond_wait(&store->changed, &store->lock);
}

static void *run_writer(void *context)
{
	struct store *store = context;
	struct engine *engine = store->engine;
	uint64_t tend_at = 0;

	pthread_mutex_lock(&store->lock);
	while (!store->stopping) {
		if (engine->tend && clock_now() >= tend_at) {
			pthread_mutex_unlock(&store->lock);
			engine->tend(engine);
			tend_at = clock_now() + TEND_INTERVAL;
			pthread_mutex_lock(&store->lock);
			continue;
		}
		if (list_empty(&store->waiting)) {
			await_work(store, tend_at);
			continue;
		}
		struct store_write *write =
			list_first(&store->waiting, struct store_write, in_store);

		pthread_mutex_unlock(&store->lock);
		write->err = engine->write(engine, write);
		pthread_mutex_lock(&store->lock);
		list_move_to_end(&store->written, &write->in_store);
		pthread_cond_broadcast(&store->changed);
		eventfd_write(store->wake_fd, 1);
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

static void start_write(struct store *store, struct store_write *write)
{
	store->unfinished++;
	pthread_mutex_lock(&store->lock);
	list_append(&store->waiting, &write->in_store);
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
}

static void serve_readers(struct store *store)
{
	list_for_each(reader, &store->readers, struct store_reader, in_store) {
		list_remove(&reader->in_store);
		reader->read(reader);
	}
	list_for_each(write, &store->held, struct store_write, in_store) {
		list_remove(&write->in_store);
		start_write(store, write);
	}
}

/* False if no write has ended, and none was waited for. */
static bool finish_one(struct store *store, bool wait)
{
	struct store_write *write = NULL;

	pthread_mutex_lock(&store->lock);
	while (wait && list_empty(&store->written))
		pthread_cond_wait(&store->changed, &store->lock);
	if (!list_empty(&store->written)) {
		write = list_first(&store->written, struct store_write, in_store);
		list_remove(&write->in_store);
	}
	pthread_mutex_unlock(&store->lock);
	if (!write)
		return false;
	store->unfinished--;
	write->done(write);
	if (!store->unfinished)
		serve_readers(store);
	return true;
}

static void on_wake(evutil_socket_t fd, UNUSED short what, void *store)
{
	eventfd_t count;

	eventfd_read(fd, &count);
	while (finish_one(store, false))
		;
}

void store_write(struct store *store, struct store_write *write)
{
	if (list_empty(&store->readers) && list_empty(&store->held))
		start_write(store, write);
	else
		list_append(&store->held, &write->in_store);
}

const char *store_verdict(int err)
{
	if (err == STORE_UNSYNCED)
		return "the change is in force, but a power cut may undo it";
	return err == -ETIMEDOUT ? "the change is not confirmed, and may yet take effect"
				 : "nothing was changed";
}

void store_when_idle(struct store *store, struct store_reader *reader)
{
	if (store->unfinished && store->engine->writes_block_reads)
		list_append(&store->readers, &reader->in_store);
	else
		reader->read(reader);
}

void store_drain(struct store *store)
{
	while (store && store->unfinished)
		finish_one(store, true);
}

static int start_writer(struct store *store, struct event_base *base)
{
	store->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (store->wake_fd < 0)
		return -errno;
	store->wake = event_new(base, store->wake_fd, EV_READ | EV_PERSIST, on_wake, store);
	if (!store->wake || event_add(store->wake, NULL))
		return -ENOMEM;
	int err = -pthread_create(&store->writer, NULL, run_writer, store);

	store->started = !err;
	return err;
}

/* Takes the engine. */
static int start(struct store **opened, struct event_base *base, struct engine *engine)
{
	struct store *store = malloc(sizeof(*store));

	if (!store) {
		engine->close(engine);
		return -ENOMEM;
	}
	*store = (struct store){ .engine = engine,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	list_init(&store->waiting);
	list_init(&store->written);
	list_init(&store->readers);
	list_init(&store->held);
	int err = start_writer(store, base);

	if (!err) {
		*opened = store;
		return 0;
	}
	log_error("cannot start the store's thread: %s", strerror(-err));
	store_close(store);
	return err;
}

int store_open(struct store **opened, struct event_base *base, const char *dir)
{
	struct engine *engine;
	int err = engine_open_embedded(&engine, dir);

	return err ? err : start(opened, base, engine);
}

int store_open_etcd(struct store **opened, struct event_base *base,
		    const struct store_etcd *settings)
{
	struct engine *engine;
	int err = engine_open_etcd(&engine, settings);

	return err ? err : start(opened, base, engine);
}

void store_close(struct store *store)
{
	if (!store)
		return;
	store_drain(store);
	pthread_mutex_lock(&store->lock);
	store->stopping = true;
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
	if (store->started)
		pthread_join(store->writer, NULL);
	if (store->wake)
		event_free(store->wake);
	if (store->wake_fd >= 0)
		close(store->wake_fd);
	store->engine->close(store->engine);
	free(store);
}

void store_standing(struct store *store, struct store_standing *standing)
{
	store->engine->standing(store->engine, standing);
}

const char *store_error(const struct store *store)
{
	return store->engine->error;
}

int store_config(struct store *store, uint32_t revision, char **config)
{
	return store->engine->config(store->engine, revision, config);
}

int store_history(struct store *store, unsigned limit, store_revision_visitor *visit, void *context)
{
	return store->engine->history(store->engine, limit, visit, context);
}

int store_get(struct store *store, const char *key, char **value)
{
	return store->engine->get(store->engine, key, value);
}

int store_events(struct store *store, uint32_t after, unsigned limit, store_event_visitor *visit,
		 void *context)
{
	return store->engine->events(store->engine, after, limit, visit, context);
}
