/* Writes go to a thread, because a busy disk can take seconds to sync. */
#include "fabricmgr/store/store.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/log.h"
#include "fabricmgr/store/database.h"

struct store {
	struct database *database;
	pthread_mutex_t database_lock;
	char error[STORE_ERROR_MAX];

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

static int unlock_database(struct store *store, int err, char error[STORE_ERROR_MAX])
{
	if (err)
		snprintf(error, STORE_ERROR_MAX, "%s", database_error(store->database));
	pthread_mutex_unlock(&store->database_lock);
	return err;
}

static struct database *lock_database(struct store *store)
{
	pthread_mutex_lock(&store->database_lock);
	return store->database;
}

static int perform(struct database *database, const struct store_write *write)
{
	if (write->config)
		return database_commit(database, &write->revision, write->config, &write->record);
	if (write->events)
		return database_log(database, write->events, write->event_count);
	return database_put(database, &write->record);
}

static void *run_writer(void *context)
{
	struct store *store = context;

	pthread_mutex_lock(&store->lock);
	while (!store->stopping) {
		if (list_empty(&store->waiting)) {
			pthread_cond_wait(&store->changed, &store->lock);
			continue;
		}
		struct store_write *write =
			list_first(&store->waiting, struct store_write, in_store);

		pthread_mutex_unlock(&store->lock);
		write->err =
			unlock_database(store, perform(lock_database(store), write), write->error);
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

void store_when_idle(struct store *store, struct store_reader *reader)
{
	if (store->unfinished)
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

int store_open(struct store **opened, struct event_base *base, const char *dir,
	       struct store_status *status)
{
	struct store *store = malloc(sizeof(*store));

	if (!store)
		return -ENOMEM;
	*store = (struct store){ .database_lock = PTHREAD_MUTEX_INITIALIZER,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	list_init(&store->waiting);
	list_init(&store->written);
	list_init(&store->readers);
	list_init(&store->held);
	int err = start_writer(store, base);

	if (err)
		log_error("cannot start the store's thread: %s", strerror(-err));
	else
		err = database_open(&store->database, dir, status);
	if (err)
		store_close(store);
	else
		*opened = store;
	return err;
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
	database_close(store->database);
	free(store);
}

const char *store_error(const struct store *store)
{
	return store->error;
}

int store_config(struct store *store, uint32_t revision, char **config)
{
	int err = database_config(lock_database(store), revision, config);

	return unlock_database(store, err, store->error);
}

int store_history(struct store *store, unsigned limit, store_revision_visitor *visit, void *context)
{
	int err = database_history(lock_database(store), limit, visit, context);

	return unlock_database(store, err, store->error);
}

int store_get(struct store *store, const char *key, char **value)
{
	int err = database_get(lock_database(store), key, value);

	return unlock_database(store, err, store->error);
}

int store_events(struct store *store, uint32_t after, unsigned limit, store_event_visitor *visit,
		 void *context)
{
	int err = database_events(lock_database(store), after, limit, visit, context);

	return unlock_database(store, err, store->error);
}
