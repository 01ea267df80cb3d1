#include "cli/top/screen.h"

#include <curses.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

#define GAP 2
/* With fewer lines than this, the table gets them all. */
#define ROOMY_LINES 8

static SCREEN *terminal;
static size_t first_row;

bool screen_open(void)
{
	terminal = newterm(NULL, stdout, stdin);
	if (!terminal)
		return false;
	if (!tigetstr("cup")) {
		screen_close();
		return false;
	}
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	curs_set(0);
	if (output_has_color(stdout) && has_colors() && start_color() == OK &&
	    use_default_colors() == OK) {
		init_pair(COLOR_GOOD, COLOR_GREEN, -1);
		init_pair(COLOR_WARNING, COLOR_YELLOW, -1);
		init_pair(COLOR_BAD, COLOR_RED, -1);
	}
	return true;
}

void screen_close(void)
{
	endwin();
	delscreen(terminal);
}

static int attributes_of(enum color color)
{
	return (int)(color == COLOR_BOLD ? A_BOLD : color == COLOR_DIM ? A_DIM : COLOR_PAIR(color));
}

/* curses would carry on in the next line. */
static void put(int y, int x, int attributes, const char *text)
{
	attrset(attributes);
	if (y < LINES && x < COLS)
		mvaddnstr(y, x, text, COLS - x);
	attrset(A_NORMAL);
}

static const char *heading_of(const struct page_column *column)
{
	return column->heading + (*column->heading == '>');
}

/* A column that does not fit gets the width 0. */
static void measure(const struct page *page, size_t end, int widths[PAGE_COLUMNS_MAX])
{
	unsigned most_spare = 0;
	int total = -GAP;

	for (unsigned i = 0; page->columns[i].heading; i++) {
		widths[i] = (int)strlen(heading_of(&page->columns[i]));
		for (size_t row = first_row; row < end; row++)
			widths[i] = MAX(widths[i], (int)strlen(page_cell(page, row, i).text));
		total += widths[i] + GAP;
		most_spare = MAX(most_spare, page->columns[i].spare);
	}
	for (unsigned spare = most_spare; spare && total > COLS; spare--)
		for (unsigned i = 0; page->columns[i].heading; i++)
			if (page->columns[i].spare == spare) {
				total -= widths[i] + GAP;
				widths[i] = 0;
			}
}

static void draw_table(const struct page *page, int top, size_t end)
{
	int widths[PAGE_COLUMNS_MAX] = { 0 }, x = 0;

	measure(page, end, widths);
	mvhline(top, 0, ' ' | A_REVERSE, COLS);
	for (unsigned i = 0; page->columns[i].heading; i++) {
		const char *heading = heading_of(&page->columns[i]);
		bool right = heading != page->columns[i].heading;

		if (!widths[i])
			continue;
		put(top, x + (right ? widths[i] - (int)strlen(heading) : 0), A_REVERSE, heading);
		for (size_t row = first_row; row < end; row++) {
			struct page_text cell = page_cell(page, row, i);

			put(top + 1 + (int)(row - first_row),
			    x + (right ? widths[i] - (int)strlen(cell.text) : 0),
			    attributes_of(cell.color), cell.text);
		}
		x += widths[i] + GAP;
	}
}

/* Returns how many rows fit. */
static size_t draw(const struct page *page, const char *other_view)
{
	bool roomy = LINES >= ROOMY_LINES;
	int top = roomy ? (int)page->line_count + 1 : 0;
	size_t count = json_length(page->rows), fit = (size_t)MAX(LINES - top - 1 - roomy, 1);
	char keys[128];

	first_row = MIN(first_row, count - MIN(count, fit));
	size_t end = MIN(count, first_row + fit);

	erase();
	for (unsigned i = 0; roomy && i < page->line_count; i++)
		put((int)i, 0, attributes_of(page->lines[i].color), page->lines[i].text);
	if (page->columns)
		draw_table(page, top, end);
	else
		mvaddstr(0, 0, page->lines[0].text); /* an error, which may take several lines */
	int length = snprintf(keys, sizeof(keys), "q quit  Tab %s", other_view);

	if (count > fit)
		snprintf(keys + length, sizeof(keys) - (size_t)length, "  arrows: %zu-%zu of %zu",
			 first_row + 1, end, count);
	if (roomy)
		put(LINES - 1, 0, A_DIM, keys);
	refresh();
	return fit;
}

static void move_by_key(int key, size_t fit)
{
	if (key == KEY_DOWN || key == 'j')
		first_row++;
	else if (key == KEY_UP || key == 'k')
		first_row -= MIN(first_row, 1);
	else if (key == KEY_NPAGE || key == ' ')
		first_row += fit;
	else if (key == KEY_PPAGE)
		first_row -= MIN(first_row, fit);
	else if (key == KEY_HOME || key == '\t')
		first_row = 0;
	else if (key == KEY_END)
		first_row = SIZE_MAX;
}

/* With SIGHUP ignored, as under nohup, reading would fail at once and for ever. */
static bool has_hung_up(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

enum screen_wish screen_show(const struct page *page, const char *other_view, uint64_t until)
{
	for (;;) {
		size_t fit = draw(page, other_view);
		uint64_t now = clock_now();

		timeout((int)((until - MIN(until, now) + MSEC - 1) / MSEC));
		int key = getch();

		move_by_key(key, fit);
		if (key == 'q' || key == 'Q' || has_hung_up())
			return SCREEN_QUIT;
		if (key == '\t')
			return SCREEN_OTHER_VIEW;
		if (key == ERR && clock_now() >= until)
			return SCREEN_NOTHING;
	}
}
