/* The store in SQLite, for embedded.c and transfer.c. Calls block, and are made by one thread at a
 * time. */
#pragma once

#include "fabricmgr/store/store.h"

struct database;

/* Each is the call of store.h with the same last word. */
int database_open(struct database **opened, const char *dir, struct store_status *status);
void database_close(struct database *store);
const char *database_error(const struct database *store);

/* Takes the write's revision and its records. */
int database_commit(struct database *store, const struct store_write *write);
int database_put(struct database *store, const struct store_record *record);
int database_log(struct database *store, const struct store_event *events, unsigned count);

int database_config(struct database *store, uint32_t revision, char **config);
int database_history(struct database *store, unsigned limit, store_revision_visitor *visit,
		     void *context);
int database_get(struct database *store, const char *key, char **value);
int database_events(struct database *store, uint32_t after, unsigned limit,
		    store_event_visitor *visit, void *context);

/* Whether `dir` has a store that has not been moved to etcd. */
bool database_in_use(const char *dir);

/* For a transfer. The two that open have logged their failures. This one starts no epoch. */
int database_open_source(struct database **opened, const char *dir, struct store_status *status);
int database_records(struct database *store,
		     void (*visit)(void *context, const struct store_record *record),
		     void *context);
/* From here on database_open() refuses it. */
int database_mark_moved(struct database *store);

/* A new store, which appears in `dir` only with database_end_copy(). */
int database_begin_copy(struct database **opened, const char *dir);
int database_insert(struct database *store, const struct store_revision *revision,
		    const char *config);
int database_end_copy(struct database *store, const struct store_status *status);
