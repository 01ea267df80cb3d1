/* `events`: the manager's event log. */
#include <string.h>
#include <unistd.h>

#include "cli/fabric/manager.h"
#include "cli/parse.h"

#define EVENTS_DEFAULT	   100
#define EVENTS_MAX	   10000
#define RECONNECT_PAUSE_US 500000

static void print_event(struct json_object *event)
{
	const char *severity = json_text(event, "severity", "?");
	enum color color = strcmp(severity, "info") ? COLOR_WARNING : COLOR_NONE;

	cli_print_color(strcmp(json_text(event, "kind", ""), "alarm") ? color : COLOR_BAD,
			"%s  %-7s  %-17s  %s", json_text(event, "time", "?"), severity,
			json_text(event, "kind", "?"), json_text(event, "message", ""));
}

static int print_events(struct json_object *events)
{
	json_for_each(event, events)
		print_event(event);
	return CLI_OK;
}

/* The newest ones, or with `after` the first ones from there. */
static struct json_object *get_events(const struct cli *cli, uint64_t after, uint64_t limit)
{
	struct json_object *input = json_object_new_object();

	json_set_uint(input, "limit", limit);
	json_set_string(input, "subject", cli_option(cli, "subject"));
	if (after)
		json_set_uint(input, "after", after);
	return take_list(manager_invoke(cli, "events", input), "event");
}

struct follower {
	const struct cli *cli;
	uint64_t limit, last_sequence;
	char last_time[64];
	bool open;
};

static bool show_new(struct follower *follower, struct json_object *event)
{
	const char *subject = cli_option(follower->cli, "subject");

	if (json_number(event, "sequence") <= follower->last_sequence ||
	    (subject && strcmp(subject, json_text(event, "subject", "")) != 0))
		return true;
	follower->last_sequence = json_number(event, "sequence");
	snprintf(follower->last_time, sizeof(follower->last_time), "%s",
		 json_text(event, "time", ""));
	if (follower->cli->json)
		puts(json_print(event));
	else
		print_event(event);
	return !fflush(stdout);
}

/* After a crash or a restore, the manager uses the numbers of the events that it lost again. */
static void find_place(struct follower *follower)
{
	struct json_object *events = get_events(follower->cli, 0, EVENTS_MAX);
	uint64_t place = 0;
	bool overlaps = false;

	json_for_each(event, events) {
		uint64_t sequence = json_number(event, "sequence");

		if (sequence > follower->last_sequence)
			break;
		overlaps = true;
		if (strcmp(json_text(event, "time", ""), follower->last_time) <= 0)
			place = sequence;
	}
	if (overlaps)
		follower->last_sequence = place;
	json_object_put(events);
}

/* Reading the log only once the stream is open leaves no gap between the two. */
static void catch_up(struct follower *follower)
{
	for (bool more = true; more;) {
		uint64_t after = follower->last_sequence;
		struct json_object *events =
			get_events(follower->cli, after, after ? EVENTS_MAX : follower->limit);

		json_for_each(event, events)
			show_new(follower, event);
		more = after && json_length(events) == EVENTS_MAX;
		json_object_put(events);
	}
}

static bool on_notification(void *context, struct json_object *notification)
{
	struct follower *follower = context;

	if (notification)
		return show_new(follower, member_of(notification, "ttp-fabric:event"));
	follower->open = true;
	if (follower->last_sequence)
		find_place(follower);
	catch_up(follower);
	return true;
}

static int follow(const struct cli *cli, uint64_t limit)
{
	struct follower follower = { .cli = cli, .limit = limit };
	struct client client;
	bool ever_open = false;

	if (manager_open(cli, &client))
		return CLI_FAILED;
	while (client_follow(&client, on_notification, &follower)) {
		ever_open |= follower.open;
		if (!ever_open || client.refused) {
			cli_error("%s", client.error);
			break;
		}
		if (follower.open)
			cli_warning("lost the manager; waiting for it to return");
		follower.open = false;
		usleep(RECONNECT_PAUSE_US);
	}
	client_close(&client);
	return CLI_FAILED;
}

static int run_events(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	uint64_t limit = EVENTS_DEFAULT;

	if (cli_option_quantity(cli, "count", QUANTITY_NUMBER, 1, EVENTS_MAX, &limit))
		return CLI_USAGE;
	if (cli_flag(cli, "follow"))
		return follow(cli, limit);
	return manager_show(cli, get_events(cli, 0, limit), print_events);
}

static const struct command_option options[] = {
	{ "follow", NULL, "Go on with new events, also across restarts of the manager" },
	{ "count", "N", "How many past events to show (100)" },
	{ "subject", "NAME", "Only those about this link, node or pod" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "events",
	  .run = run_events,
	  .help = "Show what has happened in the fabric",
	  .details = "With --follow, --json prints one object a line.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
