/* The store in SQLite, as store.c uses it. Its one manager always leads. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabricmgr/store/database.h"
#include "fabricmgr/store/engine.h"

struct embedded {
	struct engine engine;
	struct database *database;
	pthread_mutex_t lock;
	struct store_status status;
};

static struct embedded *embedded_of(struct engine *engine)
{
	return container_of(engine, struct embedded, engine);
}

static struct database *lock(struct engine *engine)
{
	pthread_mutex_lock(&embedded_of(engine)->lock);
	return embedded_of(engine)->database;
}

static int unlock(struct engine *engine, int err, char error[STORE_ERROR_MAX])
{
	if (err)
		snprintf(error, STORE_ERROR_MAX, "%s",
			 database_error(embedded_of(engine)->database));
	pthread_mutex_unlock(&embedded_of(engine)->lock);
	return err;
}

static int perform(struct database *database, const struct store_write *write)
{
	if (write->config)
		return database_commit(database, write);
	if (write->events)
		return database_log(database, write->events, write->event_count);
	return database_put(database, &write->record);
}

static int embedded_write(struct engine *engine, struct store_write *write)
{
	return unlock(engine, perform(lock(engine), write), write->error);
}

static int embedded_config(struct engine *engine, uint32_t revision, char **config)
{
	return unlock(engine, database_config(lock(engine), revision, config), engine->error);
}

static int embedded_get(struct engine *engine, const char *key, char **value)
{
	return unlock(engine, database_get(lock(engine), key, value), engine->error);
}

static int embedded_history(struct engine *engine, unsigned limit, store_revision_visitor *visit,
			    void *context)
{
	return unlock(engine, database_history(lock(engine), limit, visit, context), engine->error);
}

static int embedded_events(struct engine *engine, uint32_t after, unsigned limit,
			   store_event_visitor *visit, void *context)
{
	return unlock(engine, database_events(lock(engine), after, limit, visit, context),
		      engine->error);
}

static void embedded_standing(struct engine *engine, struct store_standing *standing)
{
	*standing = (struct store_standing){ .role = STORE_LEADER,
					     .status = embedded_of(engine)->status };
}

static void embedded_close(struct engine *engine)
{
	database_close(embedded_of(engine)->database);
	free(embedded_of(engine));
}

int engine_open_embedded(struct engine **opened, const char *dir)
{
	struct embedded *embedded = malloc(sizeof(*embedded));

	if (!embedded)
		return -ENOMEM;
	*embedded = (struct embedded){ .engine = { .write = embedded_write,
						   .config = embedded_config,
						   .get = embedded_get,
						   .history = embedded_history,
						   .events = embedded_events,
						   .standing = embedded_standing,
						   .close = embedded_close,
						   .writes_block_reads = true },
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	int err = database_open(&embedded->database, dir, &embedded->status);

	if (err)
		free(embedded);
	else
		*opened = &embedded->engine;
	return err;
}
