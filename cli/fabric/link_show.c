/* `link show`: what is wrong, what was done and what to do next, and then the measurements. */
#include <string.h>

#include "cli/fabric/link.h"
#include "cli/fabric/manager.h"

#define HISTORY_SHOWN 8

static void fact(struct table *table, const char *label, enum color color, const char *value)
{
	if (!value)
		return;
	table_cell_color(table, COLOR_BOLD, "%s", label);
	table_cell_color(table, color, "%s", value);
}

/* A line of figures, of which any may be absent. */
struct figures {
	char text[512];
};

static void add_figure(struct figures *figures, const char *before, const char *value,
		       const char *after)
{
	size_t length = strlen(figures->text);

	if (value)
		snprintf(figures->text + length, sizeof(figures->text) - length, "%s%s%s%s",
			 length ? ", " : "", before, value, after);
}

static void add_member(struct figures *figures, const char *before, struct json_object *object,
		       const char *key, const char *after)
{
	add_figure(figures, before, json_text(object, key, NULL), after);
}

static void print_figures(struct table *table, const char *label, const struct figures *figures)
{
	fact(table, label, COLOR_NONE, *figures->text ? figures->text : NULL);
}

struct short_text link_share(struct json_object *direction, const char *key)
{
	struct short_text share = { "-" };

	if (member_of(direction, key))
		snprintf(share.text, sizeof(share.text), "%.3g%%",
			 (double)json_number(direction, key) / 10000);
	return share;
}

/* "2026-01-05T03:12:04Z, 14 min ago" */
static struct short_text moment(const char *stamp)
{
	static const struct {
		long seconds;
		const char *name;
	} units[] = { { 86400, "days" }, { 3600, "h" }, { 60, "min" }, { 1, "s" } };
	struct short_text shown;
	struct tm parts = { 0 };
	const char *rest = strptime(stamp, "%Y-%m-%dT%H:%M:%S", &parts);
	size_t unit = 0;

	snprintf(shown.text, sizeof(shown.text), "%s", stamp);
	if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &parts))
		return shown;
	long offset = parts.tm_gmtoff, age = MAX(time(NULL) - timegm(&parts) + offset, 0);

	while (unit + 1 < ARRAY_SIZE(units) && age < 2 * units[unit].seconds)
		unit++;
	snprintf(shown.text, sizeof(shown.text), "%s, %ld %s ago", stamp, age / units[unit].seconds,
		 units[unit].name);
	return shown;
}

static void print_direction(struct table *table, struct json_object *direction,
			    struct json_object *from, struct json_object *to)
{
	const char *state = json_text(direction, "state", "unknown");
	struct figures figures = { "" };

	add_figure(&figures, "", state, "");
	if (member_of(direction, "loss-ppm"))
		add_figure(&figures, "loss ", link_share(direction, "loss-ppm").text, "");
	if (member_of(direction, "corrupt-ppm"))
		add_figure(&figures, "damaged ", link_share(direction, "corrupt-ppm").text, "");
	add_figure(&figures, "", json_flag(direction, "protected") ? "protected" : NULL, "");
	add_member(&figures, "not protected: ", direction, "unprotected-because", "");
	add_member(&figures, "slowed to ", direction, "slowed-mbps", " Mb/s");
	add_member(&figures, "replaced by ", direction, "replaced-by", "");
	if (member_of(direction, "since"))
		add_figure(&figures, "faulty since ",
			   moment(json_text(direction, "since", "")).text, "");
	table_cell_color(table, COLOR_BOLD, "%s -> %s", json_text(from, "node", "?"),
			 json_text(to, "node", "?"));
	table_cell_color(table, link_color(state), "%s", figures.text);
}

static void print_training(struct table *table, struct json_object *training)
{
	struct figures figures = { "" };

	if (!training)
		return;
	add_figure(&figures, "", json_flag(training, "passed") ? "passed" : "not passed", "");
	add_member(&figures, "", training, "frames", " frames");
	add_member(&figures, "", training, "lost-frames", " lost");
	add_member(&figures, "", training, "damaged-frames", " damaged");
	if (json_number(training, "damaged-frames")) {
		add_member(&figures, "", training, "corrected-words", " words corrected");
		add_member(&figures, "", training, "uncorrectable-words", " uncorrectable");
	}
	if (!member_of(training, "fcs-errors") && !member_of(training, "fec-corrected"))
		add_figure(&figures, "", "no NIC counters", "");
	add_member(&figures, "", training, "fcs-errors", " FCS errors");
	add_member(&figures, "", training, "fec-uncorrectable",
		   " blocks that FEC could not correct");
	add_figure(&figures, "error rate ", link_error_rate(training, "frame-error-rate").text, "");
	print_figures(table, "  training", &figures);
}

static void print_end(struct table *table, const char *label, struct json_object *end)
{
	struct json_object *hello = member_of(end, "neighbour"), *lldp = member_of(end, "lldp");
	struct figures nic = { "" }, light = { "" };

	table_cell_color(table, COLOR_BOLD, "%s", label);
	table_cell(table, "%s:%s, %s%s%s", json_text(end, "node", "?"), json_text(end, "port", "?"),
		   json_text(end, "state", "not reporting"),
		   member_of(end, "mode") ? ", mode " : "", json_text(end, "mode", ""));
	if (hello) {
		table_cell(table, "  hears");
		table_cell(table, "%s:%s", json_text(hello, "node", "?"),
			   json_text(hello, "port", "?"));
	}
	if (lldp) {
		table_cell(table, "  LLDP");
		table_cell(table, "%s:%s",
			   json_text(lldp, "system", json_text(lldp, "chassis", "?")),
			   json_text(lldp, "port", "?"));
	}
	add_member(&nic, "", end, "fcs-errors", " FCS errors");
	add_member(&nic, "", end, "fec-corrected", " blocks corrected by FEC");
	add_member(&nic, "", end, "fec-uncorrectable", " uncorrectable");
	print_figures(table, "  NIC", &nic);
	add_member(&light, "receives ", end, "rx-power", " dBm");
	add_member(&light, "sends ", end, "tx-power", " dBm");
	print_figures(table, "  light", &light);
}

/* Without the link's name, the advice, and the reasons that other events give too. */
static void print_history(struct json_object *link)
{
	char prefix[128];
	size_t length = (size_t)snprintf(prefix, sizeof(prefix), "link %s", name_of(link));

	if (json_length(member_of(link, "history")))
		cli_print("%s", "");
	json_for_each(event, member_of(link, "history")) {
		const char *message = json_text(event, "message", "");
		bool is_state = !strcmp(json_text(event, "kind", ""), "link-state");

		if (!strncmp(message, prefix, length))
			message += length + strspn(message + length, ": ");
		const char *repeats = strstr(message, is_state ? ": " : ". Next: ");

		cli_print_color(COLOR_DIM, "%.19s  %.*s", json_text(event, "time", "?"),
				(int)(repeats ? (size_t)(repeats - message) : strlen(message)),
				message);
	}
}

static int print_link(struct json_object *link)
{
	struct json_object *a = member_of(link, "a"), *b = member_of(link, "b");
	const char *state = json_text(link, "state", "?");
	struct table *table = table_new("", "");
	struct figures roles = { "" }, flaps = { "" }, delay = { "" };

	fact(table, "link", COLOR_NONE, name_of(link));
	table_cell_color(table, COLOR_BOLD, "state");
	table_cell_color(table, json_flag(link, "alarm") ? COLOR_BAD : link_color(state), "%s%s",
			 state, json_flag(link, "alarm") ? ", ALARM" : "");
	fact(table, "since", COLOR_NONE, moment(json_text(link, "since", "?")).text);
	fact(table, "reason", COLOR_NONE, json_text(link, "reason", NULL));
	fact(table, "done", COLOR_NONE, json_text(link, "action", NULL));
	fact(table, "next", COLOR_BOLD, json_text(link, "advice", NULL));
	fact(table, "warning", COLOR_WARNING, json_text(link, "warning", NULL));
	add_figure(&roles, "", json_flag(link, "spare") ? "spare" : NULL, "");
	add_figure(&roles, "", json_flag(link, "high-priority") ? "high-priority channels" : NULL,
		   "");
	add_figure(&roles, "", json_flag(link, "protect") ? "always protected" : NULL, "");
	print_figures(table, "use", &roles);
	print_direction(table, member_of(link, "a-to-b"), a, b);
	print_training(table, member_of(member_of(link, "training"), "a-to-b"));
	print_direction(table, member_of(link, "b-to-a"), b, a);
	print_training(table, member_of(member_of(link, "training"), "b-to-a"));
	add_member(&delay, "", link, "delay-us", " us there and back");
	print_figures(table, "delay", &delay);
	add_member(&flaps, "", link, "flaps", "");
	add_member(&flaps, "penalty ", link, "penalty", "");
	print_figures(table, "flaps", &flaps);
	print_end(table, "a", a);
	print_end(table, "b", b);
	int status = table_print(table);

	print_history(link);
	return status;
}

/* Adds what the port itself reports, if its node is connected. */
static void add_report(struct client *client, struct json_object *end)
{
	static const char *const wanted[] = { "mode", "neighbour", "lldp" };
	char *port = curl_easy_escape(NULL, json_text(end, "port", ""), 0), path[512];
	struct json_object *ports;

	snprintf(path, sizeof(path), CLIENT_STATE "/report=%s/port=%s", json_text(end, "node", ""),
		 port ? port : "");
	curl_free(port);
	if (client_get(client, path, &ports))
		return;
	json_for_each(report, ports)
		for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
			if (member_of(report, wanted[i]))
				json_object_object_add(
					end, wanted[i],
					json_object_get(member_of(report, wanted[i])));
	json_object_put(ports);
}

static void add_history(struct client *client, struct json_object *link)
{
	struct json_object *input = json_object_new_object(), *output;

	json_set_string(input, "subject", name_of(link));
	json_set_uint(input, "limit", HISTORY_SHOWN);
	if (!client_invoke(client, "events", input, &output))
		json_object_object_add(link, "history", take_list(output, "event"));
}

static int link_show(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *links = link_get_all(cli);
	struct json_object *link =
		links ? json_object_get(find_entry(links, "link", argv[0])) : NULL;
	struct client client;

	json_object_put(links);
	link_rates_to_numbers(member_of(link, "training"));
	if (link && !manager_open(cli, &client)) {
		add_report(&client, member_of(link, "a"));
		add_report(&client, member_of(link, "b"));
		add_history(&client, link);
		client_close(&client);
	}
	return manager_show(cli, link, print_link);
}

static const struct command commands[] = {
	{ .words = "link show",
	  .args = "LINK",
	  .run = link_show,
	  .help = "Show what is wrong with a link, what was done, and what to do next",
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
