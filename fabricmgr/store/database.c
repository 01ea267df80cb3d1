/*
 * The store as one SQLite file. It uses a rollback journal, not a write-ahead log: at rest the one
 * file is then the whole store, and no lost side file can silently take commits with it.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/log.h"
#include "common/settings.h"
#include "fabricmgr/store/database.h"
#include "fabricmgr/store/gzip.h"

#define STORE_FILE     "store.db"
#define DRAFT_FILE     STORE_FILE ".new"
#define MOVED_FILE     "moved-to-etcd"
#define APPLICATION_ID 1414811718 /* "TTPF" */
#define FORMAT	       1
/* Somebody may be taking a backup. */
#define BUSY_TIMEOUT_MS 2000

#define TEXT_OF(token) #token
#define TEXT(macro)    TEXT_OF(macro)

static const char schema[] =
	"BEGIN;"
	"PRAGMA application_id = " TEXT(
		APPLICATION_ID) ";"
				"PRAGMA user_version = " TEXT(
					FORMAT) ";"
						"CREATE TABLE store (identity TEXT NOT NULL, epoch "
						"INTEGER NOT NULL,"
						" revision INTEGER NOT NULL);"
						"CREATE TABLE revisions (number INTEGER PRIMARY "
						"KEY, time_ms INTEGER NOT NULL,"
						" user TEXT NOT NULL, summary TEXT NOT NULL, "
						"owned_only INTEGER NOT NULL,"
						" config BLOB NOT NULL);"
						"CREATE TABLE records (key TEXT PRIMARY KEY, value "
						"BLOB NOT NULL);"
						"CREATE TABLE events (sequence INTEGER PRIMARY "
						"KEY, time_ms INTEGER NOT NULL,"
						" warning INTEGER NOT NULL, kind TEXT NOT NULL, "
						"subject TEXT NOT NULL,"
						" message TEXT NOT NULL);"
						"INSERT INTO store VALUES "
						"(lower(hex(randomblob(8))), 0, 0);"
						"COMMIT;";

struct database {
	sqlite3 *db;
	int dir_fd; /* holds the lock */
	bool drafting;
	char path[PATH_MAX];
	char error[PATH_MAX + 320];
};

static int damaged(struct database *store, const char *cause)
{
	snprintf(store->error, sizeof(store->error),
		 "the store %s is damaged (%.120s); restore it from a backup, or move it away and "
		 "start again with a fabric file in %s",
		 store->path, cause, settings_spell("--fabric"));
	return -EBADMSG;
}

static int failed(struct database *store, int code)
{
	int cause = sqlite3_system_errno(store->db);
	bool from_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;

	if (code == SQLITE_FULL || (from_system && (cause == ENOSPC || cause == EDQUOT))) {
		snprintf(store->error, sizeof(store->error),
			 "the disk that holds %s is full; free some space and try again",
			 store->path);
		return -ENOSPC;
	}
	if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
		return damaged(store, sqlite3_errmsg(store->db));
	snprintf(store->error, sizeof(store->error),
		 "cannot use the store %s: %s; check its disk and permissions, and that no other "
		 "program holds it",
		 store->path, from_system && cause ? strerror(cause) : sqlite3_errstr(code));
	return code == SQLITE_NOMEM ? -ENOMEM : -EIO;
}

static int execute(struct database *store, const char *sql)
{
	int code = sqlite3_exec(store->db, sql, NULL, NULL, NULL);

	return code == SQLITE_OK ? 0 : failed(store, code);
}

static int bind_packed(sqlite3_stmt *statement, int column, const char *text)
{
	size_t length;
	void *packed = gzip_pack(text, &length);

	return packed ? sqlite3_bind_blob64(statement, column, packed, length, free) : SQLITE_NOMEM;
}

typedef int row_reader(struct database *store, sqlite3_stmt *row, void *context);

/*
 * Runs one statement, and gives each row to `read`. `types` has a letter for each parameter: i for
 * a uint32_t, l for a uint64_t, s for a string, and z for a string to store compressed.
 */
static int query(struct database *store, row_reader *read, void *context, const char *sql,
		 const char *types, ...)
{
	sqlite3_stmt *statement = NULL;
	int code = sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
	int err = 0;
	va_list values;

	va_start(values, types);
	for (int i = 0; code == SQLITE_OK && types[i]; i++)
		if (types[i] == 'i')
			code = sqlite3_bind_int64(statement, i + 1, va_arg(values, uint32_t));
		else if (types[i] == 'l')
			code = sqlite3_bind_int64(statement, i + 1,
						  (int64_t)va_arg(values, uint64_t));
		else if (types[i] == 's')
			code = sqlite3_bind_text(statement, i + 1, va_arg(values, char *), -1,
						 NULL);
		else
			code = bind_packed(statement, i + 1, va_arg(values, char *));
	va_end(values);
	if (code == SQLITE_OK)
		while (!err && (code = sqlite3_step(statement)) == SQLITE_ROW)
			err = read ? read(store, statement, context) : 0;
	if (!err && code != SQLITE_DONE)
		err = failed(store, code);
	sqlite3_finalize(statement);
	return err;
}

static const char *text_at(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? text : "";
}

static uint32_t number_at(sqlite3_stmt *row, int column)
{
	return (uint32_t)sqlite3_column_int64(row, column);
}

/* Commits the transaction, unless `err` says that it has failed already. */
static int finish(struct database *store, int err)
{
	if (!err)
		err = execute(store, "COMMIT");
	if (err)
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	return err;
}

static int fail_system(struct database *store, const char *action, const char *path)
{
	int err = -errno;

	snprintf(store->error, sizeof(store->error),
		 "cannot %s %s: %s; give %s a directory that this user may write to", action, path,
		 strerror(-err), settings_spell("--state"));
	return err;
}

static int lock(struct database *store, const char *dir)
{
	if (mkdir(dir, 0700) && errno != EEXIST)
		return fail_system(store, "create", dir);
	store->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir_fd < 0)
		return fail_system(store, "open", dir);
	if (!flock(store->dir_fd, LOCK_EX | LOCK_NB))
		return 0;
	if (errno != EWOULDBLOCK)
		return fail_system(store, "lock", dir);
	snprintf(store->error, sizeof(store->error),
		 "the store in %s is in use by another fabricmgr; stop that one, or give this one "
		 "another %s directory",
		 dir, settings_spell("--state"));
	return -EBUSY;
}

static int connect_to(struct database *store, const char *path)
{
	int code = sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE, NULL);

	if (code != SQLITE_OK)
		return failed(store, code);
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	return 0;
}

/* A store gets its name only once it is complete, so an empty file there is always damage. */
static int begin_draft(struct database *store)
{
	char draft[sizeof(store->path) + 4];

	snprintf(draft, sizeof(draft), "%s.new", store->path);
	int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		return fail_system(store, "create", draft);
	close(fd);
	store->drafting = true;
	int err = connect_to(store, draft);

	if (!err)
		err = execute(store, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
	return err ? err : execute(store, schema);
}

static int end_draft(struct database *store)
{
	sqlite3_close(store->db);
	store->db = NULL;
	/* The journal of a store that was moved away must not be played back into this one. */
	unlinkat(store->dir_fd, STORE_FILE "-journal", 0);
	int fd = openat(store->dir_fd, DRAFT_FILE, O_WRONLY | O_CLOEXEC), err = 0;

	if (fd < 0 || fsync(fd) || renameat(store->dir_fd, DRAFT_FILE, store->dir_fd, STORE_FILE) ||
	    fsync(store->dir_fd))
		err = fail_system(store, "create", store->path);
	if (fd >= 0)
		close(fd);
	store->drafting = err;
	return err;
}

static int check_format(struct database *store, sqlite3_stmt *row, void *context)
{
	uint32_t format = number_at(row, 1);

	(void)context;
	if (number_at(row, 0) != APPLICATION_ID || !format)
		return damaged(store, "it is empty, or no store of ours");
	if (format == FORMAT)
		return 0;
	snprintf(store->error, sizeof(store->error),
		 "the store %s has format %u, newer than the format %u that this fabricmgr reads; "
		 "upgrade fabricmgr, or restore a backup from before the upgrade",
		 store->path, format, FORMAT);
	return -EPROTONOSUPPORT;
}

static int check_pages(struct database *store, sqlite3_stmt *row, void *context)
{
	(void)context;
	return strcmp(text_at(row, 0), "ok") != 0 ? damaged(store, "it fails SQLite's check") : 0;
}

static int read_status(struct database *store, sqlite3_stmt *row, void *context)
{
	struct store_status *status = context;
	const char *identity = text_at(row, 0);

	if (strspn(identity, "0123456789abcdef") != sizeof(status->identity) - 1)
		return damaged(store, "its identity is garbled");
	if (number_at(row, 2) != number_at(row, 3))
		return damaged(store, "its newest revision is missing");
	memcpy(status->identity, identity, sizeof(status->identity) - 1);
	status->epoch = number_at(row, 1);
	status->revision = number_at(row, 2);
	status->sequence = number_at(row, 4);
	return 0;
}

static int check(struct database *store, struct store_status *status)
{
	char *config = NULL;
	int err = query(store, check_format, NULL,
			"SELECT * FROM pragma_application_id, pragma_user_version", "");

	if (!err)
		err = query(store, check_pages, NULL, "PRAGMA integrity_check(1)", "");
	if (!err)
		err = query(store, read_status, status,
			    "SELECT identity, epoch, revision, (SELECT max(number) FROM revisions),"
			    " (SELECT max(sequence) FROM events) FROM store",
			    "");
	if (!err && !status->identity[0])
		err = damaged(store, "its identity is missing");
	if (!err && status->revision)
		err = database_config(store, status->revision, &config);
	free(config);
	return err;
}

/* The clock keeps the epoch growing when the store is restored from a backup. */
static int start_epoch(struct database *store, struct store_status *status)
{
	uint32_t now = (uint32_t)time(NULL);
	uint32_t epoch = now > status->epoch ? now : status->epoch + 1;
	/* The kernel caches the file. SQLite's own 2 MB would fill for hours, and look like a leak.
	 */
	int err = execute(store, "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; "
				 "PRAGMA secure_delete = ON; PRAGMA cache_size = -256");

	if (!err)
		err = query(store, NULL, NULL, "UPDATE store SET epoch = ?", "i", epoch);
	if (!err)
		status->epoch = epoch;
	if (err != -ENOSPC)
		return err;
	log_warning("%s; until then the fabric is served, but cannot be changed", store->error);
	return 0;
}

static bool has_file(int dir_fd, const char *name)
{
	return !faccessat(dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) || errno != ENOENT;
}

bool database_in_use(const char *dir)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool in_use = fd >= 0 && has_file(fd, STORE_FILE) && !has_file(fd, MOVED_FILE);

	if (fd >= 0)
		close(fd);
	return in_use;
}

__attribute__((format(printf, 3, 4))) static int refuse(struct database *store, int err,
							const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(store->error, sizeof(store->error), format, arguments);
	va_end(arguments);
	return err;
}

static int read_in(struct database *store, struct store_status *status)
{
	int err = connect_to(store, store->path);

	*status = (struct store_status){ 0 };
	return err ? err : check(store, status);
}

/* It holds secrets, and one that was restored has whatever mode its copy had. */
static void close_to_others(const struct database *store, const char *name)
{
	struct stat file;

	if (!fstatat(store->dir_fd, name, &file, 0) && file.st_mode & S_IRWXO &&
	    fchmodat(store->dir_fd, name, file.st_mode & (S_IRWXU | S_IRWXG), 0))
		log_warning("the store's %s is open to all users, and stays so: %s; run "
			    "`chmod 600` on it",
			    name, strerror(errno));
}

static int prepare_to_serve(struct database *store, const char *dir, struct store_status *status)
{
	int err = lock(store, dir);

	if (!err && has_file(store->dir_fd, MOVED_FILE))
		return refuse(store, -EREMOTE,
			      "the store in %s has been moved to etcd; give %s, or to go back to "
			      "this old copy, stop all managers and remove its file " MOVED_FILE,
			      dir, settings_spell("--etcd"));
	if (!err && !has_file(store->dir_fd, STORE_FILE) && !(err = begin_draft(store)))
		err = end_draft(store);
	if (!err)
		err = read_in(store, status);
	if (err)
		return err;
	close_to_others(store, STORE_FILE);
	close_to_others(store, STORE_FILE "-journal");
	return start_epoch(store, status);
}

static int prepare_source(struct database *store, const char *dir, struct store_status *status)
{
	if (access(store->path, F_OK))
		return refuse(store, -ENOENT, "%s: %s; give --state the directory of a store",
			      store->path, strerror(errno));
	int err = lock(store, dir);

	return err ? err : read_in(store, status);
}

static int prepare_copy(struct database *store, const char *dir, UNUSED struct store_status *status)
{
	int err = lock(store, dir);

	if (!err && (has_file(store->dir_fd, STORE_FILE) || has_file(store->dir_fd, MOVED_FILE)))
		return refuse(store, -EEXIST,
			      "%s has a store, and it is left alone; give --state a new directory",
			      dir);
	return err ? err : begin_draft(store);
}

static int open_with(struct database **opened, const char *dir, struct store_status *status,
		     int (*prepare)(struct database *, const char *, struct store_status *))
{
	struct database *store = calloc(1, sizeof(*store));

	if (!store)
		return -ENOMEM;
	store->dir_fd = -1;
	snprintf(store->path, sizeof(store->path), "%s/" STORE_FILE, dir);
	int err = prepare(store, dir, status);

	if (err) {
		log_error("%s", store->error);
		database_close(store);
		return err;
	}
	*opened = store;
	return 0;
}

int database_open(struct database **opened, const char *dir, struct store_status *status)
{
	return open_with(opened, dir, status, prepare_to_serve);
}

int database_open_source(struct database **opened, const char *dir, struct store_status *status)
{
	return open_with(opened, dir, status, prepare_source);
}

int database_begin_copy(struct database **opened, const char *dir)
{
	return open_with(opened, dir, NULL, prepare_copy);
}

int database_end_copy(struct database *store, const struct store_status *status)
{
	int err = query(store, NULL, NULL, "UPDATE store SET identity = ?, epoch = ?, revision = ?",
			"sii", status->identity, status->epoch, status->revision);

	return err ? err : end_draft(store);
}

int database_mark_moved(struct database *store)
{
	int fd = openat(store->dir_fd, MOVED_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
	int err = fd < 0 || fsync(store->dir_fd) ? fail_system(store, "mark", store->path) : 0;

	if (fd >= 0)
		close(fd);
	return err;
}

void database_close(struct database *store)
{
	if (!store)
		return;
	sqlite3_close(store->db);
	if (store->drafting)
		unlinkat(store->dir_fd, DRAFT_FILE, 0);
	if (store->dir_fd >= 0)
		close(store->dir_fd);
	free(store);
}

const char *database_error(const struct database *store)
{
	return store->error;
}

int database_put(struct database *store, const struct store_record *record)
{
	return query(store, NULL, NULL, "REPLACE INTO records VALUES (?, ?)", "sz", record->key,
		     record->value);
}

int database_insert(struct database *store, const struct store_revision *revision,
		    const char *config)
{
	return query(store, NULL, NULL, "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?)", "ilssiz",
		     revision->number, revision->time_ms, revision->user, revision->summary,
		     revision->owned_only, config);
}

/* It keeps the store's error, which is that of the commit. */
static bool has_revision(struct database *store, uint32_t number)
{
	sqlite3_stmt *row = NULL;
	bool has = sqlite3_prepare_v2(store->db, "SELECT revision FROM store", -1, &row, NULL) ==
			   SQLITE_OK &&
		   sqlite3_step(row) == SQLITE_ROW && number_at(row, 0) == number;

	sqlite3_finalize(row);
	return has;
}

int database_commit(struct database *store, const struct store_write *write)
{
	const struct store_revision *revision = &write->revision;
	int err = execute(store, "BEGIN IMMEDIATE");

	if (!err)
		err = query(store, NULL, NULL,
			    "UPDATE store SET revision = ?1 WHERE revision = ?1 - 1", "i",
			    revision->number);
	if (!err && sqlite3_changes(store->db) != 1) {
		snprintf(store->error, sizeof(store->error),
			 "the store %s was changed by somebody else; restart fabricmgr",
			 store->path);
		err = -ESTALE;
	}
	if (!err)
		err = query(store, NULL, NULL, "DELETE FROM revisions WHERE number <= ? - ?", "ii",
			    revision->number, STORE_REVISIONS_KEPT);
	if (!err)
		err = database_insert(store, revision, write->config);
	if (!err)
		err = database_put(store, &write->record);
	if (!err && write->second.key)
		err = database_put(store, &write->second);
	if (err)
		return finish(store, err);
	err = finish(store, 0);
	/* Emptying the journal is what commits, and SQLite can still fail to sync that. */
	return err && has_revision(store, revision->number) ? STORE_UNSYNCED : err;
}

static int read_packed(struct database *store, sqlite3_stmt *row, void *text)
{
	const void *packed = sqlite3_column_blob(row, 0);
	int err = gzip_unpack(packed, (size_t)sqlite3_column_bytes(row, 0), text);

	if (err == -EBADMSG)
		return damaged(store, "a checksum is wrong");
	return err ? failed(store, SQLITE_NOMEM) : 0;
}

int database_config(struct database *store, uint32_t revision, char **config)
{
	*config = NULL;
	int err = query(store, read_packed, config, "SELECT config FROM revisions WHERE number = ?",
			"i", revision);

	return err || *config ? err : -ENOENT;
}

int database_get(struct database *store, const char *key, char **value)
{
	*value = NULL;
	int err = query(store, read_packed, value, "SELECT value FROM records WHERE key = ?", "s",
			key);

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
		visitor->record(visitor->context, &(struct store_record){ text_at(row, 1), value });
	free(value);
	return err;
}

int database_records(struct database *store,
		     void (*visit)(void *context, const struct store_record *record), void *context)
{
	struct visitor visitor = { .record = visit, .context = context };

	return query(store, read_record, &visitor, "SELECT value, key FROM records", "");
}

static int read_revision(struct database *store, sqlite3_stmt *row, void *context)
{
	const struct visitor *visitor = context;
	const struct store_revision revision = {
		.number = number_at(row, 0),
		.time_ms = (uint64_t)sqlite3_column_int64(row, 1),
		.user = text_at(row, 2),
		.summary = text_at(row, 3),
		.owned_only = number_at(row, 4),
	};

	(void)store;
	visitor->revision(visitor->context, &revision);
	return 0;
}

int database_history(struct database *store, unsigned limit, store_revision_visitor *visit,
		     void *context)
{
	struct visitor visitor = { .revision = visit, .context = context };

	return query(store, read_revision, &visitor,
		     "SELECT number, time_ms, user, summary, owned_only FROM revisions"
		     " WHERE number > (SELECT revision FROM store) - ? ORDER BY number",
		     "i", limit);
}

int database_log(struct database *store, const struct store_event *events, unsigned count)
{
	int err = execute(store, "BEGIN IMMEDIATE");

	if (!err && count)
		err = query(store, NULL, NULL, "DELETE FROM events WHERE sequence <= ? - ?", "ii",
			    events[count - 1].sequence, STORE_EVENTS_KEPT);
	for (const struct store_event *event = events; !err && event < events + count; event++)
		err = query(store, NULL, NULL, "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)",
			    "ilisss", event->sequence, event->time_ms, event->warning, event->kind,
			    event->subject, event->message);
	return finish(store, err);
}

static int read_event(struct database *store, sqlite3_stmt *row, void *context)
{
	const struct visitor *visitor = context;
	const struct store_event event = {
		.sequence = number_at(row, 0),
		.time_ms = (uint64_t)sqlite3_column_int64(row, 1),
		.warning = number_at(row, 2),
		.kind = text_at(row, 3),
		.subject = text_at(row, 4),
		.message = text_at(row, 5),
	};

	(void)store;
	visitor->event(visitor->context, &event);
	return 0;
}

int database_events(struct database *store, uint32_t after, unsigned limit,
		    store_event_visitor *visit, void *context)
{
	struct visitor visitor = { .event = visit, .context = context };

	return query(store, read_event, &visitor,
		     "SELECT * FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?", "ii",
		     after, limit);
}
