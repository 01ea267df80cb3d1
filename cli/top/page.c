#include "cli/top/page.h"

#include <string.h>

#include "cli/parse.h"

#define BAR_WIDTH 10

PRINTF_LIKE(2) static void add_text(struct page_text *to, const char *format, ...)
{
	size_t used = strlen(to->text);
	va_list args;

	va_start(args, format);
	vsnprintf(to->text + used, sizeof(to->text) - used, format, args);
	va_end(args);
	for (char *at = to->text + used; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
}

static struct quantity_text rate_in(struct json_object *object, const char *key)
{
	if (!member_of(object, key))
		return (struct quantity_text){ "-" };
	return format_quantity(QUANTITY_RATE, json_number(object, key));
}

static void as_text(struct page_text *cell, struct json_object *row, const char *key)
{
	add_text(cell, "%s", json_text(row, key, "-"));
}

static enum color color_of_state(const char *state)
{
	static const char *const bad[] = { "down", "removed", "miswired" };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (!strcmp(state, bad[i]))
			return COLOR_BAD;
	if (!strcmp(state, "standby"))
		return COLOR_NONE;
	return strcmp(state, "up") ? COLOR_WARNING : COLOR_GOOD;
}

static void as_state(struct page_text *cell, struct json_object *row, const char *key)
{
	as_text(cell, row, key);
	cell->color = color_of_state(cell->text);
}

static void as_rate(struct page_text *cell, struct json_object *row, const char *key)
{
	add_text(cell, "%9s", rate_in(row, key).text);
}

static void as_drops(struct page_text *cell, struct json_object *row, const char *key)
{
	as_text(cell, row, key);
	cell->color = json_object_get_double(member_of(row, key)) > 0 ? COLOR_WARNING : COLOR_NONE;
}

/* The busier direction, as a share of the speed. */
static void as_load(struct page_text *cell, struct json_object *row, const char *speed_key)
{
	static const char *const keys[] = { "rx-bps", "tx-bps", "a-to-b-bps", "b-to-a-bps" };
	double speed = (double)json_number(row, speed_key) * 1e6, share = -1;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (speed > 0 && member_of(row, keys[i]))
			share = MAX(share, (double)json_number(row, keys[i]) / speed);
	if (share < 0)
		add_text(cell, "-");
	else
		add_text(cell, "%3.0f%% %.*s", 100 * share, (int)(MIN(share, 1) * BAR_WIDTH + 0.5),
			 "||||||||||");
}

static const struct page_column port_columns[] = {
	{ "PORT", "name", as_text, 0 },
	{ "STATE", "state", as_state, 1 },
	{ "NEIGHBOUR", "neighbour", as_text, 4 },
	{ ">RX", "rx-bps", as_rate, 0 },
	{ ">TX", "tx-bps", as_rate, 0 },
	{ ">RX-FRAMES/S", "rx-frames-per-second", as_text, 5 },
	{ ">TX-FRAMES/S", "tx-frames-per-second", as_text, 5 },
	{ ">DROPS/S", "drops-per-second", as_drops, 2 },
	{ "LOAD           ", "speed-mbps", as_load, 3 },
	{ 0 },
};

static const struct page_column link_columns[] = {
	{ "LINK", "name", as_text, 0 },
	{ "STATE", "state", as_state, 1 },
	{ "A", "a", as_text, 3 },
	{ "B", "b", as_text, 3 },
	{ ">A TO B", "a-to-b-bps", as_rate, 0 },
	{ ">B TO A", "b-to-a-bps", as_rate, 0 },
	{ "LOAD           ", "speed-mbps", as_load, 2 },
	{ 0 },
};

static struct page_text *new_line(struct page *page, enum color color)
{
	page->lines[page->line_count].color = color;
	return &page->lines[page->line_count++];
}

static bool shows_error(struct page *page, struct json_object *view)
{
	if (member_of(view, "error"))
		add_text(new_line(page, COLOR_BAD), "%s", json_text(view, "error", ""));
	return page->line_count;
}

static void add_traffic(struct page_text *line, struct json_object *node)
{
	struct json_object *times = member_of(node, "rtt-under-us");

	add_text(line, "payload out %s, in %s, replays/s %s", rate_in(node, "sent-bps").text,
		 rate_in(node, "received-bps").text, json_text(node, "replays-per-second", "-"));
	if (times)
		add_text(line, ", rtt p99 < %s",
			 format_quantity(QUANTITY_DURATION, json_number(times, "p99") * USEC).text);
}

static void add_counts(struct page_text *line, struct json_object *counts)
{
	const char *separator = " ";

	if (!counts || !json_object_object_length(counts)) {
		add_text(line, " none");
		return;
	}
	json_object_object_foreach(counts, name, count) {
		add_text(line, "%s%s %s", separator, json_object_get_string(count), name);
		separator = ", ";
	}
}

struct page page_of_node(struct json_object *node)
{
	struct json_object *drops = member_of(node, "drops-per-second");
	const char *pod = json_text(node, "pod", NULL), *role = json_text(node, "role", "node");
	struct page page = { 0 };

	if (shows_error(&page, node))
		return page;
	add_text(new_line(&page, COLOR_BOLD), "%s %s%s%s, manager %s, applications %s", role,
		 json_text(node, "name", json_text(node, "id", "?")), pod ? ", pod " : "",
		 pod ? pod : "", json_text(node, "manager", "?"),
		 json_text(node, "applications", "0"));
	if (strcmp(role, "switch") != 0)
		add_traffic(new_line(&page, COLOR_NONE), node);

	struct page_text *line = new_line(
		&page, drops && json_object_object_length(drops) ? COLOR_WARNING : COLOR_NONE);

	add_text(line, "drops/s:");
	add_counts(line, drops);
	page.columns = port_columns;
	page.rows = member_of(node, "ports");
	return page;
}

struct page page_of_fabric(struct json_object *fabric)
{
	struct page page = { 0 };

	if (shows_error(&page, fabric))
		return page;
	struct page_text *line = new_line(&page, COLOR_BOLD);

	add_text(line, "links:");
	add_counts(line, member_of(fabric, "states"));
	page.columns = link_columns;
	page.rows = member_of(fabric, "links");
	return page;
}

struct page_text page_cell(const struct page *page, size_t row, unsigned column)
{
	struct page_text cell = { 0 };

	page->columns[column].format(&cell, json_object_array_get_idx(page->rows, row),
				     page->columns[column].key);
	return cell;
}

int page_print(const struct page *page)
{
	const char *headings[PAGE_COLUMNS_MAX + 1] = { 0 };

	for (unsigned i = 0; i < page->line_count; i++)
		cli_print_color(page->lines[i].color, "%s", page->lines[i].text);
	if (!page->columns)
		return CLI_OK;
	for (unsigned i = 0; page->columns[i].heading; i++)
		headings[i] = page->columns[i].heading;
	struct table *table = table_create(headings);

	for (size_t row = 0; row < json_length(page->rows); row++)
		for (unsigned column = 0; headings[column]; column++) {
			struct page_text cell = page_cell(page, row, column);

			table_cell_color(table, cell.color, "%s", cell.text);
		}
	return table_print(table);
}
