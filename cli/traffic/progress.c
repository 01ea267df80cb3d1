#include "cli/traffic/progress.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/parse.h"
#include "common/clock.h"

#define REDRAW_INTERVAL (100 * MSEC)
#define BAR_WIDTH	24
#define COLUMNS_DEFAULT 80
#define ERASE_LINE	"\r\033[K"

static struct {
	const char *label;
	uint64_t total, started_at, drawn_at;
	volatile sig_atomic_t shown;
} line;

void progress_start(const char *label, uint64_t total)
{
	/* A job in the background would write over the user's prompt. */
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	line.label = label;
	line.total = total;
	line.started_at = clock_now();
	line.drawn_at = 0;
	line.shown = isatty(STDERR_FILENO) && (foreground <= 0 || foreground == getpgrp());
	progress_update(0);
}

static void draw(uint64_t bytes, uint64_t now, const char *end)
{
	double seconds = (double)MAX(now - line.started_at, 1) / SEC;
	struct winsize window = { 0 };
	char bar[BAR_WIDTH + 16] = "", text[160];

	if (line.total) {
		double share = MIN((double)bytes / (double)line.total, 1);
		char cells[BAR_WIDTH];

		memset(cells, '-', sizeof(cells));
		memset(cells, '#', (size_t)(share * BAR_WIDTH));
		snprintf(bar, sizeof(bar), "[%.*s] %3d%%  ", BAR_WIDTH, cells, (int)(100 * share));
	}
	snprintf(text, sizeof(text), "%s %s%s  %s  %.1f s", line.label, bar,
		 format_quantity(QUANTITY_SIZE, bytes).text,
		 format_quantity(QUANTITY_RATE, (uint64_t)(8 * (double)bytes / seconds)).text,
		 seconds);
	/* A line that wraps cannot be drawn over. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, ERASE_LINE "%.*s%s", (window.ws_col ? window.ws_col : COLUMNS_DEFAULT) - 1,
		text, end);
	line.drawn_at = now;
}

void progress_update(uint64_t bytes)
{
	if (!line.shown)
		return;
	uint64_t now = clock_now();

	if (now - line.drawn_at >= REDRAW_INTERVAL)
		draw(bytes, now, "");
}

void progress_finish(uint64_t bytes)
{
	if (line.shown)
		draw(bytes, clock_now(), "\n");
	line.shown = 0;
}

void progress_stop(void)
{
	if (!line.shown)
		return;
	line.shown = 0;
	UNUSED ssize_t written = write(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
}
