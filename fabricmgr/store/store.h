/*
 * What outlives the manager: numbered configurations, the event log, and a few named records,
 * which do not roll back. It is a guarded append and a map of keys to values, and shows nothing of
 * SQLite, so that a replicated store can offer the same.
 *
 * Calls return 0 or a negative errno: -ENOSPC for a full disk, -EBADMSG for damage. Texts are
 * NUL-terminated, and the caller frees those that it is given.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORE_REVISIONS_KEPT 1000
#define STORE_EVENTS_KEPT    100000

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

/*
 * Opens or creates the store in `dir`, as its only user, and starts a new epoch. On failure it has
 * logged the cause and the remedy, and has changed nothing in an existing store.
 */
int store_open(struct store **opened, const char *dir, struct store_status *status);
void store_close(struct store *store);
/* The cause of the last failure, with its remedy. */
const char *store_error(const struct store *store);

/* Stores all durably, or nothing. The revision must be the one after the newest. */
int store_commit(struct store *store, const struct store_revision *revision, const char *config,
		 const struct store_record *record);
/* -ENOENT if that revision is not kept. */
int store_config(struct store *store, uint32_t revision, char **config);
/* Visits the newest `limit`, oldest first. */
int store_history(struct store *store, unsigned limit,
		  void (*visit)(void *context, const struct store_revision *revision),
		  void *context);

int store_put(struct store *store, const struct store_record *record);
/* -ENOENT if there is no such record. */
int store_get(struct store *store, const char *key, char **value);

int store_log(struct store *store, const struct store_event *events, unsigned count);
/* Visits the first `limit` events after sequence number `after`. */
int store_events(struct store *store, uint32_t after, unsigned limit,
		 void (*visit)(void *context, const struct store_event *event), void *context);
