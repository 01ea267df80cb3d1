#include "fabricmgr/store/sql.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/settings.h"
#include "fabricmgr/store/gzip.h"

int sql_damaged(struct database *store, const char *cause)
{
	snprintf(store->error, sizeof(store->error),
		 "the store %s is damaged (%.120s); restore it from a backup, or move it away and "
		 "start again with a fabric file in %s",
		 store->path, cause, settings_spell("--fabric"));
	return -EBADMSG;
}

int sql_failed(struct database *store, int code)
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
		return sql_damaged(store, sqlite3_errmsg(store->db));
	snprintf(store->error, sizeof(store->error),
		 "cannot use the store %s: %s; check its disk and permissions, and that no other "
		 "program holds it",
		 store->path, from_system && cause ? strerror(cause) : sqlite3_errstr(code));
	return code == SQLITE_NOMEM ? -ENOMEM : -EIO;
}

int sql_execute(struct database *store, const char *sql)
{
	int code = sqlite3_exec(store->db, sql, NULL, NULL, NULL);

	return code == SQLITE_OK ? 0 : sql_failed(store, code);
}

static int bind_packed(sqlite3_stmt *statement, int column, const char *text)
{
	size_t length;
	void *packed = gzip_pack(text, &length);

	return packed ? sqlite3_bind_blob64(statement, column, packed, length, free) : SQLITE_NOMEM;
}

int sql_query(struct database *store, sql_row_reader *read, void *context, const char *sql,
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
		err = sql_failed(store, code);
	sqlite3_finalize(statement);
	return err;
}

const char *sql_text_at(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? text : "";
}

uint32_t sql_number_at(sqlite3_stmt *row, int column)
{
	return (uint32_t)sqlite3_column_int64(row, column);
}

int sql_finish(struct database *store, int err)
{
	if (!err)
		err = sql_execute(store, "COMMIT");
	if (err)
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	return err;
}
