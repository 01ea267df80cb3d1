/* Runs statements on the store's SQLite file. A failure is a negative errno, and fills `error`. */
#pragma once

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct database {
	sqlite3 *db;
	int dir_fd; /* holds the lock */
	bool drafting;
	char path[PATH_MAX];
	char error[PATH_MAX + 320];
};

int sql_damaged(struct database *store, const char *cause);
/* For one of SQLite's codes. */
int sql_failed(struct database *store, int code);

int sql_execute(struct database *store, const char *sql);
/* Commits the transaction, unless `err` says that it has failed already. */
int sql_finish(struct database *store, int err);

typedef int sql_row_reader(struct database *store, sqlite3_stmt *row, void *context);

/*
 * Runs one statement, and gives each row to `read`. `types` has a letter for each parameter: i for
 * a uint32_t, l for a uint64_t, s for a string, and z for a string to store compressed.
 */
int sql_query(struct database *store, sql_row_reader *read, void *context, const char *sql,
	      const char *types, ...);
const char *sql_text_at(sqlite3_stmt *row, int column);
uint32_t sql_number_at(sqlite3_stmt *row, int column);
