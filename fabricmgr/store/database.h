/* The store in SQLite, for store.c. Calls block, and are made by one thread at a time. */
#pragma once

#include "fabricmgr/store/store.h"

struct database;

/* Each is the call of store.h with the same last word. */
int database_open(struct database **opened, const char *dir, struct store_status *status);
void database_close(struct database *store);
const char *database_error(const struct database *store);

int database_commit(struct database *store, const struct store_revision *revision,
		    const char *config, const struct store_record *record);
int database_put(struct database *store, const struct store_record *record);
int database_log(struct database *store, const struct store_event *events, unsigned count);

int database_config(struct database *store, uint32_t revision, char **config);
int database_history(struct database *store, unsigned limit, store_revision_visitor *visit,
		     void *context);
int database_get(struct database *store, const char *key, char **value);
int database_events(struct database *store, uint32_t after, unsigned limit,
		    store_event_visitor *visit, void *context);
