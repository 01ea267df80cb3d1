/* Aligned tables on standard output. A lack of memory sticks, and table_print() reports it. */
#pragma once

#include "cli/output.h"

struct table;

/* Takes the column headings; one that begins with '>' is aligned right. All "" prints none. */
#define table_new(...) table_create((const char *const[]){ __VA_ARGS__, NULL })
struct table *table_create(const char *const *headings);

/* Fills the next cell, left to right; the first of a row starts it. The text is escaped. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_cell_color(struct table *table, enum color color, const char *format, ...)
	PRINTF_LIKE(3);

/* Prints and frees the table, and returns the exit status. One with no rows prints nothing. */
int table_print(struct table *table);
