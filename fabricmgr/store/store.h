/*
 * What outlives the manager: numbered configurations, the event log, and a few named records,
 * which do not roll back. It is a guarded append and a map of keys to values, kept in an SQLite
 * file for one manager, or in etcd for a leader and its standbys.
 *
 * Results are 0 or a negative errno: -ENOSPC for a full disk, -EBADMSG for damage. A write to
 * etcd may also give -EAGAIN (it was not tried) or -ETIMEDOUT (it may yet take effect). Texts are
 * NUL-terminated, and the caller frees those that it is given.
 */
#pragma once

#include <errno.h>
#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/list.h"

#define STORE_REVISIONS_KEPT 1000
#define STORE_EVENTS_KEPT    100000
#define STORE_ERROR_MAX	     480
#define STORE_NAME_MAX	     64
#define STORE_URL_MAX	     256
#define STORE_MEMBERS_MAX    16
#define STORE_ETCD_PREFIX    "/ttp-fabric/"

struct json_error;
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

/* One atomic, durable write: a revision with one or two records, or a record alone, or events. */
struct store_write {
	const char *config;
	struct store_revision revision; /* must be the one after the newest */
	struct store_record record, second;
	const struct store_event *events;
	unsigned event_count;
	/* Called from the event loop. Until then the write, and all it points at, is the store's.
	 */
	void (*done)(struct store_write *write);

	int err;
	char error[STORE_ERROR_MAX]; /* the cause, with its remedy */
	struct list in_store;
};

/* A manager that shares the store. */
struct store_member {
	char name[STORE_NAME_MAX + 1];
	char url[STORE_URL_MAX]; /* of its API; may be empty */
	char software[32];
	bool leads;
};

struct store_etcd {
	const char *endpoints;	      /* URLs, with commas between */
	const char *tls_dir, *prefix; /* each may be NULL */
	const char
		*unmoved; /* a directory with an embedded store, or NULL: no new one is made then */
	struct store_member self;
};

enum store_role {
	STORE_STANDBY, /* may neither read nor write */
	STORE_LEADER,
	STORE_CARETAKER, /* a leader whose lease is in doubt; there may be another by now */
	STORE_DEPOSED,	 /* for good: close the store, and open it again */
};

struct store_standing {
	enum store_role role;
	struct store_status status;    /* as it was when this manager began to lead */
	char problem[STORE_ERROR_MAX]; /* what is wrong with etcd, or empty */
	struct store_member members[STORE_MEMBERS_MAX]; /* none while there is a problem */
	unsigned member_count;
};

/*
 * Opens or creates the store in `dir`, as its only user, and starts a new epoch. On failure it has
 * logged the cause and the remedy, and has changed nothing in an existing store.
 */
int store_open(struct store **opened, struct event_base *base, const char *dir);
/* Checks the form of the settings, and touches neither files nor the network. 0 or -EINVAL. */
int store_check_etcd(const struct store_etcd *settings, struct json_error *error);
/* Joins the managers of a store in etcd, as a standby. It fails only for bad settings. */
int store_open_etcd(struct store **opened, struct event_base *base,
		    const struct store_etcd *settings);
/* With etcd, ask several times a second: a manager that stops asking gives up its lease. */
void store_standing(struct store *store, struct store_standing *standing);
void store_close(struct store *store);

/* The error of a commit that is in the store, though the disk has not confirmed it. */
#define STORE_UNSYNCED (-EINPROGRESS)

/* Returns at once. Writes are made in order. */
void store_write(struct store *store, struct store_write *write);
/* What a failed write has done, in words to put before its `error`. */
const char *store_verdict(int err);
/* Waits until every write is done, for use before and after the event loop. Harmless for NULL. */
void store_drain(struct store *store);

struct store_reader {
	void (*read)(struct store_reader *reader);
	struct list in_store;
};

/* Calls the reader, now or from the event loop, when reading would not wait for a write. */
void store_when_idle(struct store *store, struct store_reader *reader);

typedef void store_revision_visitor(void *context, const struct store_revision *revision);
typedef void store_event_visitor(void *context, const struct store_event *event);

/* Reads may block while a write is under way. The first two give -ENOENT if there is none such. */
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
