/* `stats` and `connections`: what this node's daemon reports. */
#include <inttypes.h>
#include <string.h>

#include "cli/daemon.h"
#include "cli/parse.h"
#include "cli/table.h"
#include "common/frame.h"

static void print_encryption(struct json_object *stats)
{
	struct json_object *row = json_object_object_get(stats, "encryption");
	const char *state = json_text(row, "state", "off"),
		   *id = json_text(row, "sends-with", NULL);

	if (!strcmp(state, "on"))
		cli_print("encryption: on, under secret %s", id ? id : "?");
	else if (!strcmp(state, "no-key"))
		cli_print_color(COLOR_BAD, "encryption: required, but this node has no secret");
	else if (!strcmp(state, "changing"))
		cli_print_color(COLOR_WARNING,
				"encryption: changing; sends %s%s, and accepts plain text",
				id ? "under secret " : "plain text", id ? id : "");
	else if (strcmp(json_text(stats, "role", ""), "switch") != 0)
		cli_print("encryption: off");
}

static void print_node(struct json_object *stats)
{
	const char *name = json_text(stats, "node", NULL), *pod = json_text(stats, "pod", NULL);
	const char *role = json_text(stats, "role", "?");

	if (!json_flag(stats, "managed"))
		cli_print("standalone %s, id %s", role, json_text(stats, "id", "?"));
	else
		cli_print("%s %s, id %s%s%s, manager %s, generation %s", role, name ? name : "?",
			  json_text(stats, "id", "not known yet"), pod ? ", pod " : "",
			  pod ? pod : "", json_text(stats, "manager", "?"),
			  json_text(stats, "generation", "0"));
	cli_print("ttpd %s, applications attached: %s", json_text(stats, "version", "?"),
		  json_text(stats, "applications", "0"));
	if (json_number(stats, "trees"))
		cli_print("trees of contexts: %s", json_text(stats, "trees", ""));
	print_encryption(stats);
}

static bool counts_drops(const char *counter)
{
	return strncmp(counter, "dropped-", strlen("dropped-")) == 0;
}

static uint64_t sum_drops(struct json_object *counters)
{
	uint64_t sum = 0;

	if (!json_object_is_type(counters, json_type_object))
		return 0;
	json_object_object_foreach(counters, name, value)
		sum += counts_drops(name) ? json_object_get_uint64(value) : 0;
	return sum;
}

static enum color port_color(struct json_object *port)
{
	if (json_flag(port, "usable"))
		return COLOR_GOOD;
	return strcmp(json_text(port, "state", ""), "standby") == 0 ? COLOR_NONE : COLOR_BAD;
}

/* The frames that the cable has lately lost or damaged in one direction. */
static void add_bad_share(struct table *table, struct json_object *direction)
{
	uint64_t ppm = json_number(direction, "loss-ppm") + json_number(direction, "corrupt-ppm");

	if (json_object_object_get(direction, "loss-ppm"))
		table_cell_color(table,
				 json_text(direction, "fault", NULL) ? COLOR_BAD : COLOR_NONE,
				 "%.3g%%", (double)ppm / 1e4);
	else
		table_cell(table, "-");
}

static void print_repair(struct json_object *port)
{
	struct json_object *tx = json_object_object_get(port, "tx");
	const char *name = json_text(port, "name", "?");
	const char *spare = json_text(tx, "replaced-by", NULL),
		   *rate = json_text(tx, "slowed-mbps", NULL);
	const char *obstacle = json_text(tx, "unprotected-because", NULL);

	if (spare)
		cli_print("%s: the spare %s sends in its place", name, spare);
	if (json_flag(tx, "protected"))
		cli_print("%s: protected, so it sends in flits", name);
	if (obstacle)
		cli_print("%s: not protected, since %s", name, obstacle);
	if (rate)
		cli_print("%s: slowed to %s Mb/s", name, rate);
}

static void print_tuning(struct json_object *port)
{
	const char *name = json_text(port, "name", "?");
	const char *mtu = json_text(port, "kernel-mtu", NULL);
	const char *obstacle = json_text(port, "xdp-forwarding-obstacle", NULL);

	if (mtu)
		cli_print("%s: uses an MTU of %s, since jumbo frames need Linux 6.6", name, mtu);
	if (obstacle)
		cli_print("%s: XDP forwards nothing to it, since %s", name, obstacle);
}

static int print_ports(struct json_object *ports)
{
	struct table *table = table_new("PORT", "STATE", "MODE", ">MTU", "NEIGHBOUR", ">RX-FRAMES",
					">TX-FRAMES", ">DROPPED", ">BAD-IN", ">BAD-OUT", ">DELAY");

	for (size_t i = 0; i < json_length(ports); i++) {
		struct json_object *port = json_object_array_get_idx(ports, i);
		struct json_object *counters = json_object_object_get(port, "counters");
		struct json_object *neighbour = json_object_object_get(port, "neighbour");
		struct json_object *lldp = json_object_object_get(port, "lldp");
		const char *node = json_text(neighbour, "node", "");

		table_cell(table, "%s", json_text(port, "name", "?"));
		table_cell_color(table, port_color(port), "%s", json_text(port, "state", "?"));
		table_cell(table, "%s", json_text(port, "mode", "?"));
		table_cell(table, "%s", json_text(port, "mtu", "-"));
		if (neighbour)
			table_cell(table, "%s:%s", *node ? node : json_text(neighbour, "id", "?"),
				   json_text(neighbour, "port", "?"));
		else if (lldp)
			table_cell(table, "%s:%s", json_text(lldp, "system", "?"),
				   json_text(lldp, "port", "?"));
		else
			table_cell(table, "-");
		table_cell(table, "%" PRIu64, json_number(counters, "rx-frames"));
		table_cell(table, "%" PRIu64, json_number(counters, "tx-frames"));
		table_cell(table, "%" PRIu64, sum_drops(counters));
		add_bad_share(table, json_object_object_get(port, "rx"));
		add_bad_share(table, json_object_object_get(port, "tx"));
		uint64_t delay = json_number(port, "delay-us") * USEC;

		table_cell(table, "%s",
			   delay ? format_quantity(QUANTITY_DURATION, delay).text : "-");
	}
	int status = table_print(table);

	for (size_t i = 0; i < json_length(ports); i++) {
		struct json_object *port = json_object_array_get_idx(ports, i);
		const char *problem = json_text(port, "problem", NULL);

		if (problem)
			cli_print_color(COLOR_WARNING, "%s: %s", json_text(port, "name", "?"),
					problem);
		print_tuning(port);
		print_repair(port);
	}
	return status;
}

static int print_workers(struct json_object *workers)
{
	static const char *const keys[] = { "rx-frames", "tx-frames", "frames-forwarded",
					    "frames-handed-over" };
	struct table *table = table_new(">WORKER", ">CPU", ">CPU-TIME", ">QUEUES", ">RX-FRAMES",
					">TX-FRAMES", ">FORWARDED", ">HANDED-OVER");

	for (size_t i = 0; i < json_length(workers); i++) {
		struct json_object *worker = json_object_array_get_idx(workers, i);
		uint64_t time = json_number(worker, "cpu-time-us") * USEC;

		table_cell(table, "%s", json_text(worker, "worker", "?"));
		table_cell(table, "%s", json_text(worker, "cpu", "any"));
		table_cell(table, "%s", format_quantity(QUANTITY_DURATION, time).text);
		table_cell(table, "%s", json_text(worker, "queues", "0"));
		for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
			table_cell(
				table, "%" PRIu64,
				json_number(json_object_object_get(worker, "counters"), keys[key]));
	}
	return table_print(table);
}

static int print_counters(struct json_object *counters, bool with_zeros)
{
	if (!json_object_is_type(counters, json_type_object))
		return cli_error("ttpd reported no counters; is it of another version?");
	struct table *table = table_new("COUNTER", ">VALUE");

	json_object_object_foreach(counters, name, member) {
		uint64_t value = json_object_get_uint64(member);

		if (!value && !with_zeros)
			continue;
		table_cell(table, "%s", name);
		table_cell_color(table, value && counts_drops(name) ? COLOR_WARNING : COLOR_NONE,
				 "%" PRIu64, value);
	}
	return table_print(table);
}

static int show_stats(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *stats = daemon_ask("stats");

	if (!stats)
		return CLI_FAILED;
	if (cli->json)
		return cli_print_json(stats);
	print_node(stats);
	putchar('\n');
	int status = print_ports(json_object_object_get(stats, "ports"));
	struct json_object *workers = json_object_object_get(stats, "workers");

	/* One that is not pinned has nothing to add to the totals. */
	if (json_length(workers) > 1 ||
	    (json_length(workers) &&
	     json_text(json_object_array_get_idx(workers, 0), "cpu", NULL))) {
		putchar('\n');
		status |= print_workers(workers);
	}
	putchar('\n');
	status |= print_counters(json_object_object_get(stats, "counters"), cli_flag(cli, "all"));
	json_object_put(stats);
	return status;
}

static void add_connection(struct table *table, struct json_object *conn)
{
	static const char *const channels[] = {
		[VC_NORMAL] = "normal", [VC_URGENT] = "urgent", [VC_BULK] = "bulk"
	};
	double rtt_us = json_object_get_double(json_object_object_get(conn, "rtt-us"));
	bool extended = json_flag(conn, "extended");
	bool encrypted = json_flag(conn, "encrypted");
	uint64_t vc = json_number(conn, "vc"), paths = json_number(conn, "paths");
	uint64_t avoided = json_number(conn, "paths-avoided");
	struct quantity_text rtt = format_quantity(QUANTITY_DURATION, (uint64_t)(rtt_us * USEC));

	table_cell(table, "%s", json_text(conn, "peer-name", json_text(conn, "peer", "?")));
	table_cell(table, "%" PRIu64 " %s", vc, vc < VC_COUNT ? channels[vc] : "?");
	table_cell(table, "%s", encrypted ? "encrypted" : extended ? "extended" : "base");
	table_cell(table, "%s", json_text(conn, "state", "?"));
	table_cell(table, "%" PRIu64, json_number(conn, "window"));
	table_cell(table, "%" PRIu64, json_number(conn, "in-flight"));
	table_cell_color(table, avoided ? COLOR_WARNING : COLOR_NONE, "%" PRIu64 "/%" PRIu64, paths,
			 paths + avoided);
	table_cell(table, "%s", rtt_us > 0 ? rtt.text : "-");
	table_cell(table, "%" PRIu64, json_number(conn, "frames-sent"));
	table_cell(table, "%" PRIu64, json_number(conn, "frames-received"));
	table_cell(table, "%" PRIu64, json_number(conn, "frames-replayed"));
}

static int show_connections(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct json_object *reply = daemon_ask("connections");

	if (!reply)
		return CLI_FAILED;
	if (cli->json)
		return cli_print_json(reply);
	struct json_object *list = json_object_object_get(reply, "connections");
	struct table *table = table_new("PEER", "VC", "PROTOCOL", "STATE", ">WINDOW", ">IN-FLIGHT",
					">PATHS", ">RTT", ">SENT", ">RECEIVED", ">REPLAYED");

	for (size_t i = 0; i < json_length(list); i++)
		add_connection(table, json_object_array_get_idx(list, i));
	if (!json_length(list))
		cli_note("No connections. They open on demand, and close when idle.");
	json_object_put(reply);
	return table_print(table);
}

static const struct command_option stats_options[] = {
	{ "all", NULL, "Also list the counters that are zero" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "stats",
	  .run = show_stats,
	  .help = "Show this node's ports, workers and counters",
	  .details =
		  "Counters run from the daemon's start. JSON always has all of them.\n"
		  "BAD-IN and BAD-OUT are the frames that the cable has lately lost or damaged.\n"
		  "A worker has HANDED-OVER the frames from its queues that were another's.",
	  .options = stats_options,
	  .flags = COMMAND_JSON },
	{ .words = "connections",
	  .run = show_connections,
	  .help = "List this node's connections",
	  .details = "There is one for each peer and virtual channel in use. Window and traffic\n"
		     "are in frames. PATHS of 1/2 is one in use, and one avoided.",
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
