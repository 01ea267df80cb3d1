/*
 * Creates, locks, checks and closes the store's one SQLite file. It uses a rollback journal, not a
 * write-ahead log: at rest the one file is then the whole store, and no lost side file can silently
 * take commits with it.
 */
#include <errno.h>
#include <fcntl.h>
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
#include "fabricmgr/store/sql.h"

#define STORE_FILE     "store.db"
#define DRAFT_FILE     STORE_FILE ".new"
#define MOVED_FILE     "moved-to-etcd"
#define APPLICATION_ID 1414811718 /* "TTPF" */
#define FORMAT	       1
/* Somebody may be taking a backup. */
#define BUSY_TIMEOUT_MS 2000

#define TEXT_OF(token) #token
#define TEXT(macro)    TEXT_OF(macro)

/* clang-format off */
static const char schema[] =
	"BEGIN;"
	"PRAGMA application_id = " TEXT(APPLICATION_ID) ";"
	"PRAGMA user_version = " TEXT(FORMAT) ";"
	"CREATE TABLE store (identity TEXT NOT NULL, epoch INTEGER NOT NULL,"
	" revision INTEGER NOT NULL);"
	"CREATE TABLE revisions (number INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL,"
	" user TEXT NOT NULL, summary TEXT NOT NULL, owned_only INTEGER NOT NULL,"
	" config BLOB NOT NULL);"
	"CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
	"CREATE TABLE events (sequence INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL,"
	" warning INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,"
	" message TEXT NOT NULL);"
	"INSERT INTO store VALUES (lower(hex(randomblob(8))), 0, 0);"
	"COMMIT;";
/* clang-format on */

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
		return sql_failed(store, code);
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
		err = sql_execute(store, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
	return err ? err : sql_execute(store, schema);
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
	uint32_t format = sql_number_at(row, 1);

	(void)context;
	if (sql_number_at(row, 0) != APPLICATION_ID || !format)
		return sql_damaged(store, "it is empty, or no store of ours");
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
	return strcmp(sql_text_at(row, 0), "ok") != 0
		       ? sql_damaged(store, "it fails SQLite's check")
		       : 0;
}

static int read_status(struct database *store, sqlite3_stmt *row, void *context)
{
	struct store_status *status = context;
	const char *identity = sql_text_at(row, 0);

	if (strspn(identity, "0123456789abcdef") != sizeof(status->identity) - 1)
		return sql_damaged(store, "its identity is garbled");
	if (sql_number_at(row, 2) != sql_number_at(row, 3))
		return sql_damaged(store, "its newest revision is missing");
	memcpy(status->identity, identity, sizeof(status->identity) - 1);
	status->epoch = sql_number_at(row, 1);
	status->revision = sql_number_at(row, 2);
	status->sequence = sql_number_at(row, 4);
	return 0;
}

static int check(struct database *store, struct store_status *status)
{
	char *config = NULL;
	int err = sql_query(store, check_format, NULL,
			    "SELECT * FROM pragma_application_id, pragma_user_version", "");

	if (!err)
		err = sql_query(store, check_pages, NULL, "PRAGMA integrity_check(1)", "");
	if (!err)
		err = sql_query(
			store, read_status, status,
			"SELECT identity, epoch, revision, (SELECT max(number) FROM revisions),"
			" (SELECT max(sequence) FROM events) FROM store",
			"");
	if (!err && !status->identity[0])
		err = sql_damaged(store, "its identity is missing");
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
	int err = sql_execute(store, "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; "
				     "PRAGMA secure_delete = ON; PRAGMA cache_size = -256");

	if (!err)
		err = sql_query(store, NULL, NULL, "UPDATE store SET epoch = ?", "i", epoch);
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
	int err = sql_query(store, NULL, NULL,
			    "UPDATE store SET identity = ?, epoch = ?, revision = ?", "sii",
			    status->identity, status->epoch, status->revision);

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
