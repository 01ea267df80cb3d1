/*
 * What outlives the manager: numbered configurations, the event log, and a few named records,
 * which do not roll back. It is a guarded append and a map of keys to values, and shows nothing of
 * SQLite, so that a replicated store can offer the same.
 *
 * Results are 0 or a negative errno: -ENOSPC for a full disk, -EBADMSG for damage. Texts are
 * NUL-terminated, and the caller frees those that it is given.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/list.h"

#define STORE_REVISIONS_KEPT 1000
#define STORE_EVENTS_KEPT    100000
#define STORE_ERROR_MAX	     480

struct store;

struct store_status {
	char identity[17];
	uint32_t epoch;
	uint32_t revision; /* the newest, or 0 */
	uint32_t sequence; /* of the newest event, or 0 */
};

struct store_revision {
	uint32_t number;
	uint64_t time_ms; /* since 1970 */
	const char *user, *summary;
	bool owned_only; /* it concerned only pods that have an owner */
};

struct store_record {
	const char *key, *value;
};

struct store_event {
	uint32_t sequence;
	uint64_t time_ms;
	bool warning;
	const char *kind, *subject, *message;
};

/* One atomic, durable write: a revision with a record, or a record alone, or events. */
struct store_write {
	const char *config;
	struct store_revision revision; /* must be the one after the newest */
	struct store_record record;
	const struct store_event *events;
	unsigned event_count;
	/* Called from the event loop. Until then the write, and all it points at, is the store's.
	 */
	void (*done)(struct store_write *write);

	int err;
	char error[STORE_ERROR_MAX]; /* the cause, with its remedy */
	struct list in_store;
};

/*
 * Opens or creates the store in `dir`, as its only user, and starts a new epoch. On failure it has
 * logged the cause and the remedy, and has changed nothing in an existing store.
 */
int store_open(struct store **opened, struct event_base *base, const char *dir,
	       struct store_status *status);
void store_close(struct store *store);

/* Returns at once. Writes are made in order. */
void store_write(struct store *store, struct store_write *write);
/* Waits until every write is done, for use before and after the event loop. Harmless for NULL. */
void store_drain(struct store *store);

struct store_reader {
	void (*read)(struct store_reader *reader);
	struct list in_store;
};

/* Calls the reader, now or from the event loop, when no write is under way. Later ones wait. */
void store_when_idle(struct store *store, struct store_reader *reader);

typedef void store_revision_visitor(void *context, const struct store_revision *revision);
typedef void store_event_visitor(void *context, const struct store_event *event);

/* Reads block while a write is under way. The first two give -ENOENT if there is none such. */
int store_config(struct store *store, uint32_t revision, char **config);
int store_get(struct store *store, const char *key, char **value);
/* Visits the newest `limit`, oldest first. */
int store_history(struct store *store, unsigned limit, store_revision_visitor *visit,
		  void *context);
/* Visits the first `limit` events after sequence number `after`. */
int store_events(struct store *store, uint32_t after, unsigned limit, store_event_visitor *visit,
		 void *context);
/* Why the last read failed, with the remedy. */
const char *store_error(const struct store *store);
