/* `top`: live rates of this node and of the fabric. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/parse.h"
#include "cli/top/rates.h"
#include "cli/top/screen.h"
#include "common/clock.h"
#include "common/counters.h"
#include "common/rundir.h"

#define LINKS_PATH \
	CLIENT_STATE "/link?fields=state;speed-mbps;a(node;port;tx-bps);b(node;port;tx-bps)"
#define MANAGER_TIMEOUT_MS 5000
/* So that the screen has rates soon, whatever the interval. */
#define FIRST_INTERVAL (250 * MSEC)
/* A large fabric's answer keeps the manager busy, and top takes at most this share of its time. */
#define MANAGER_SHARE 20

enum view {
	VIEW_NODE,
	VIEW_FABRIC,
	VIEW_COUNT,
};

static const char *const view_names[] = { "node", "fabric", NULL };

struct top {
	struct client client;
	uint64_t interval;
	struct json_object *stats; /* the last answer of ttpd */
	struct json_object *views[VIEW_COUNT];
	uint64_t fabric_due;
};

static struct json_object *failure(const char *cause)
{
	struct json_object *view = json_object_new_object();

	json_set_string(view, "error", cause);
	return view;
}

static struct json_object *sample_node(struct top *top)
{
	struct json_object *before = top->stats;
	int err = daemon_query(rundir(), "stats", &top->stats);
	char cause[PATH_MAX];

	snprintf(cause, sizeof(cause), "ttpd does not answer at %s/" TTPD_SOCKET ": %s", rundir(),
		 strerror(-err));
	struct json_object *view = err ? failure(cause) : rates_of_node(before, top->stats);

	json_object_put(before);
	return view;
}

static struct json_object *sample_fabric(struct top *top)
{
	struct json_object *links = NULL;
	uint64_t start = clock_now();

	if (start < top->fabric_due)
		return json_object_get(top->views[VIEW_FABRIC]);
	/* A fabric without links has no such list. */
	if (client_get(&top->client, LINKS_PATH, &links) && top->client.status != 404)
		return failure(top->client.error);
	top->fabric_due = start + MAX(COUNTERS_INTERVAL / 2, MANAGER_SHARE * (clock_now() - start));

	struct json_object *view = rates_of_fabric(links);

	json_object_put(links);
	return view;
}

/* Returns whether there was an answer. */
static bool sample(struct top *top, enum view view)
{
	struct json_object *fresh = view == VIEW_NODE ? sample_node(top) : sample_fabric(top);

	json_object_put(top->views[view]);
	top->views[view] = fresh;
	return !member_of(fresh, "error");
}

static struct page page_of(const struct top *top, enum view view)
{
	return (view == VIEW_NODE ? page_of_node : page_of_fabric)(top->views[view]);
}

static void run_on_screen(struct top *top, enum view view)
{
	enum screen_wish wish = SCREEN_OTHER_VIEW;

	while (wish != SCREEN_QUIT) {
		struct page page = page_of(top, view);
		uint64_t wait = wish == SCREEN_OTHER_VIEW ? MIN(FIRST_INTERVAL, top->interval)
							  : top->interval;

		wish = screen_show(&page, view_names[!view], clock_now() + wait);
		if (wish == SCREEN_OTHER_VIEW)
			view = !view;
		if (wish != SCREEN_QUIT)
			sample(top, view);
	}
}

static int print_once(struct top *top, unsigned views, bool json)
{
	struct json_object *all = json_object_new_object();
	int status = CLI_OK;

	for_each_bit(view, views) {
		status |= !sample(top, view);
		json_object_object_add(all, view_names[view], json_object_get(top->views[view]));
		if (json)
			continue;
		struct page page = page_of(top, view);

		status |= page_print(&page);
		putchar('\n');
	}
	if (json)
		puts(json_print(all));
	json_object_put(all);
	return status;
}

/* The exit status is that of the last sample. */
static int run_printing(struct top *top, unsigned views, uint64_t count, bool json)
{
	const struct timespec pause = { (time_t)(top->interval / SEC),
					(long)(top->interval % SEC) };
	int status = CLI_OK;

	for (uint64_t i = 0; !count || i < count; i++) {
		nanosleep(&pause, NULL);
		status = print_once(top, views, json);
		if (fflush(stdout))
			return CLI_FAILED;
	}
	return status;
}

static int show(const struct cli *cli, struct top *top, unsigned wanted, uint64_t count)
{
	bool interactive = !cli->json && !cli_option(cli, "count") && isatty(STDIN_FILENO) &&
			   isatty(STDOUT_FILENO);
	unsigned views = 0;

	for_each_bit(view, wanted)
		if (!(interactive && views) && sample(top, view))
			views |= 1u << view;
	if (!views) {
		for_each_bit(view, wanted)
			cli_error("%s", json_text(top->views[view], "error", ""));
		return CLI_FAILED;
	}
	if (!interactive || !screen_open())
		return run_printing(top, views, count, cli->json);
	run_on_screen(top, views & 1u << VIEW_NODE ? VIEW_NODE : VIEW_FABRIC);
	screen_close();
	return CLI_OK;
}

static int run_top(struct cli *cli, int argc, char **argv)
{
	struct top top = { .interval = SEC };
	unsigned view = cli->server ? VIEW_FABRIC : VIEW_COUNT;
	uint64_t count = 1;

	if ((argc && cli_choice(cli, "the view", argv[0], view_names, &view)) ||
	    cli_option_quantity(cli, "interval", QUANTITY_DURATION, 100 * MSEC, 3600 * SEC,
				&top.interval) ||
	    cli_option_quantity(cli, "count", QUANTITY_NUMBER, 0, UINT32_MAX, &count))
		return CLI_USAGE;
	if (manager_open(cli, &top.client))
		return CLI_FAILED;
	top.client.timeout_ms = MANAGER_TIMEOUT_MS;

	int status =
		show(cli, &top, view == VIEW_COUNT ? (1u << VIEW_COUNT) - 1 : 1u << view, count);

	for (view = 0; view < VIEW_COUNT; view++)
		json_object_put(top.views[view]);
	json_object_put(top.stats);
	client_close(&top.client);
	return status;
}

static const struct command_option options[] = {
	{ "interval", "S", "The time between two samples (1)" },
	{ "count", "N", "Print this many samples instead of using the screen; 0 for no end" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "top",
	  .args = "[node|fabric]",
	  .run = run_top,
	  .help = "Watch the rates of this node's ports, or of the fabric's links",
	  .details =
		  "Tab changes the view, the arrows scroll, and q quits. Links in trouble come\n"
		  "first, and then the busiest. Off a terminal it prints one sample of each view\n"
		  "that is at hand. --json prints one object a line.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
