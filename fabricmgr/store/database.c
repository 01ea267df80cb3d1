/* Reads and writes the store's rows. database_file.c opens it. */
#include "fabricmgr/store/database.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabricmgr/store/gzip.h"
#include "fabricmgr/store/sql.h"

const char *database_error(const struct database *store)
{
	return store->error;
}

int database_put(struct database *store, const struct store_record *record)
{
	return sql_query(store, NULL, NULL, "REPLACE INTO records VALUES (?, ?)", "sz", record->key,
			 record->value);
}

int database_insert(struct database *store, const struct store_revision *revision,
		    const char *config)
{
	return sql_query(store, NULL, NULL, "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?)",
			 "ilssiz", revision->number, revision->time_ms, revision->user,
			 revision->summary, revision->owned_only, config);
}

/* It keeps the store's error, which is that of the commit. */
static bool has_revision(struct database *store, uint32_t number)
{
	sqlite3_stmt *row = NULL;
	bool has = sqlite3_prepare_v2(store->db, "SELECT revision FROM store", -1, &row, NULL) ==
			   SQLITE_OK &&
		   sqlite3_step(row) == SQLITE_ROW && sql_number_at(row, 0) == number;

	sqlite3_finalize(row);
	return has;
}

int database_commit(struct database *store, const struct store_write *write)
{
	const struct store_revision *revision = &write->revision;
	int err = sql_execute(store, "BEGIN IMMEDIATE");

	if (!err)
		err = sql_query(store, NULL, NULL,
				"UPDATE store SET revision = ?1 WHERE revision = ?1 - 1", "i",
				revision->number);
	if (!err && sqlite3_changes(store->db) != 1) {
		snprintf(store->error, sizeof(store->error),
			 "the store %s was changed by somebody else; restart fabricmgr",
			 store->path);
		err = -ESTALE;
	}
	if (!err)
		err = sql_query(store, NULL, NULL, "DELETE FROM revisions WHERE number <= ? - ?",
				"ii", revision->number, STORE_REVISIONS_KEPT);
	if (!err)
		err = database_insert(store, revision, write->config);
	if (!err)
		err = database_put(store, &write->record);
	if (!err && write->second.key)
		err = database_put(store, &write->second);
	if (err)
		return sql_finish(store, err);
	err = sql_finish(store, 0);
	/* Emptying the journal is what commits, and SQLite can still fail to sync that. */
	return err && has_revision(store, revision->number) ? STORE_UNSYNCED : err;
}

static int read_packed(struct database *store, sqlite3_stmt *row, void *text)
{
	const void *packed = sqlite3_column_blob(row, 0);
	int err = gzip_unpack(packed, (size_t)sqlite3_column_bytes(row, 0), text);

	if (err == -EBADMSG)
		return sql_damaged(store, "a checksum is wrong");
	return err ? sql_failed(store, SQLITE_NOMEM) : 0;
}

int database_config(struct database *store, uint32_t revision, char **config)
{
	*config = NULL;
	int err = sql_query(store, read_packed, config,
			    "SELECT config FROM revisions WHERE number = ?", "i", revision);

	return err || *config ? err : -ENOENT;
}

int database_get(struct database *store, const char *key, char **value)
{
	*value = NULL;
	int err = sql_query(store, read_packed, value, "SELECT value FROM records WHERE key = ?",
			    "s", key);

	return err || *value ? err : -ENOENT;
}

struct visitor {
	store_revision_visitor *revision;
	store_event_visitor *event;
	void (*record)(void *context, const struct store_record *record);
	void *context;
};

static int read_record(struct database *store, sqlite3_stmt *row, void *context)
{
	const struct visitor *visitor = context;
	char *value = NULL;
	int err = read_packed(store, row, &value);

	if (!err)
		visitor->record(visitor->context,
				&(struct store_record){ sql_text_at(row, 1), value });
	free(value);
	return err;
}

int database_records(struct database *store,
		     void (*visit)(void *context, const struct store_record *record), void *context)
{
	struct visitor visitor = { .record = visit, .context = context };

	return sql_query(store, read_record, &visitor, "SELECT value, key FROM records", "");
}

static int read_revision(struct database *store, sqlite3_stmt *row, void *context)
{
	const struct visitor *visitor = context;
	const struct store_revision revision = {
		.number = sql_number_at(row, 0),
		.time_ms = (uint64_t)sqlite3_column_int64(row, 1),
		.user = sql_text_at(row, 2),
		.summary = sql_text_at(row, 3),
		.owned_only = sql_number_at(row, 4),
	};

	(void)store;
	visitor->revision(visitor->context, &revision);
	return 0;
}

int database_history(struct database *store, unsigned limit, store_revision_visitor *visit,
		     void *context)
{
	struct visitor visitor = { .revision = visit, .context = context };

	return sql_query(store, read_revision, &visitor,
			 "SELECT number, time_ms, user, summary, owned_only FROM revisions"
			 " WHERE number > (SELECT revision FROM store) - ? ORDER BY number",
			 "i", limit);
}

int database_log(struct database *store, const struct store_event *events, unsigned count)
{
	int err = sql_execute(store, "BEGIN IMMEDIATE");

	if (!err && count)
		err = sql_query(store, NULL, NULL, "DELETE FROM events WHERE sequence <= ? - ?",
				"ii", events[count - 1].sequence, STORE_EVENTS_KEPT);
	for (const struct store_event *event = events; !err && event < events + count; event++)
		err = sql_query(store, NULL, NULL, "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)",
				"ilisss", event->sequence, event->time_ms, event->warning,
				event->kind, event->subject, event->message);
	return sql_finish(store, err);
}

static int read_event(struct database *store, sqlite3_stmt *row, void *context)
{
	const struct visitor *visitor = context;
	const struct store_event event = {
		.sequence = sql_number_at(row, 0),
		.time_ms = (uint64_t)sqlite3_column_int64(row, 1),
		.warning = sql_number_at(row, 2),
		.kind = sql_text_at(row, 3),
		.subject = sql_text_at(row, 4),
		.message = sql_text_at(row, 5),
	};

	(void)store;
	visitor->event(visitor->context, &event);
	return 0;
}

int database_events(struct database *store, uint32_t after, unsigned limit,
		    store_event_visitor *visit, void *context)
{
	struct visitor visitor = { .event = visit, .context = context };

	return sql_query(store, read_event, &visitor,
			 "SELECT * FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?", "ii",
			 after, limit);
}
