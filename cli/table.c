#include "cli/table.h"

#include <libsmartcols.h>
#include <stdlib.h>

#include "cli/command.h"

struct table {
	struct libscols_table *columns;
	struct libscols_line *row;
	size_t next_column;
	bool failed;
};

struct table *table_create(const char *const *headings)
{
	struct table *table = calloc(1, sizeof(*table));
	bool titled = false;

	if (!table)
		return NULL;
	table->columns = scols_new_table();
	if (!table->columns) {
		free(table);
		return NULL;
	}
	for (; *headings; headings++) {
		bool right = **headings == '>';
		const char *title = *headings + right;
		struct libscols_column *column = scols_table_new_column(table->columns, title, 0,
									right ? SCOLS_FL_RIGHT : 0);

		titled |= *title != '\0';
		if (column)
			scols_cell_set_color(scols_column_get_header(column),
					     output_color_sequence(COLOR_BOLD));
		else
			table->failed = true;
	}
	scols_table_enable_noheadings(table->columns, !titled);
	scols_table_enable_colors(table->columns, output_has_color(stdout));
	scols_table_set_column_separator(table->columns, "  ");
	/* A narrow terminal wraps lines, which loses less than cutting cells would. */
	scols_table_set_termforce(table->columns, SCOLS_TERMFORCE_NEVER);
	scols_table_enable_noencoding(table->columns, true);
	return table;
}

__attribute__((format(printf, 3, 0))) static void add_cell(struct table *table, enum color color,
							   const char *format, va_list args)
{
	if (!table || table->failed)
		return;
	if (table->next_column == 0)
		table->row = scols_table_new_line(table->columns, NULL);
	struct libscols_cell *cell = scols_line_get_cell(table->row, table->next_column);
	char *text = cell ? output_vformat(format, args) : NULL;

	if (!text) {
		table->failed = true;
		return;
	}
	scols_cell_refer_data(cell, text);
	if (color != COLOR_NONE)
		scols_cell_set_color(cell, output_color_sequence(color));
	table->next_column = (table->next_column + 1) % scols_table_get_ncols(table->columns);
}

void table_cell(struct table *table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_cell(table, COLOR_NONE, format, args);
	va_end(args);
}

void table_cell_color(struct table *table, enum color color, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_cell(table, color, format, args);
	va_end(args);
}

int table_print(struct table *table)
{
	bool failed = !table || table->failed || scols_print_table(table->columns) != 0;

	if (table)
		scols_unref_table(table->columns);
	free(table);
	return failed ? cli_error("out of memory") : CLI_OK;
}
