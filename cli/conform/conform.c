/* ttpcli conform: tests somebody else's TTPoE device against the state table. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/conform/trial.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "common/frame.h"

#define ID_DEFAULT     4000
#define OUTPUT_DEFAULT "ttp-conform"
#define SCALE_MIN      0.01
#define SCALE_MAX      100000.0

struct report {
	const struct cli *cli;
	struct json_object *cases;
	unsigned counts[VERDICT_COUNT];
};

static struct tester tester;

static void interrupt(int signal_number UNUSED)
{
	tester.interrupted = 1;
}

static bool is_chosen(const struct cli *cli, const struct conform_case *test)
{
	const char *name;

	for (size_t i = 0; (name = cli_option_at(cli, "case", i)); i++)
		if (!strcmp(name, test->name))
			return true;
	return !cli_option(cli, "case");
}

static int check_case_names(const struct cli *cli)
{
	const char *name;

	for (size_t i = 0; (name = cli_option_at(cli, "case", i)); i++) {
		size_t at = 0;

		while (at < conform_case_count && strcmp(name, conform_cases[at].name) != 0)
			at++;
		if (at == conform_case_count)
			return cli_usage(cli, "there is no case \"%s\"; --list shows them", name);
	}
	return CLI_OK;
}

static int read_time_scale(const struct cli *cli)
{
	const char *text = cli_option(cli, "time-scale");
	char *end = "";

	tester.time_scale = text ? strtod(text, &end) : 1;
	if (*end || !(tester.time_scale >= SCALE_MIN && tester.time_scale <= SCALE_MAX))
		return cli_usage(cli, "--time-scale must be a number from %g to %g, not \"%s\"",
				 SCALE_MIN, SCALE_MAX, text);
	return CLI_OK;
}

static int read_options(const struct cli *cli)
{
	uint64_t peer = 0, id = ID_DEFAULT, vc = 0;

	if (!cli_option(cli, "port") || !cli_option(cli, "peer"))
		return cli_usage(cli, "name the interface with --port, and the device with --peer");
	if (cli_option_quantity(cli, "peer", QUANTITY_NUMBER, 0, NODE_ID_MAX, &peer) ||
	    cli_option_quantity(cli, "id", QUANTITY_NUMBER, 1, NODE_ID_MAX, &id) ||
	    cli_option_quantity(cli, "vc", QUANTITY_NUMBER, 0, VC_COUNT - 1, &vc) ||
	    cli_option_quantity(cli, "idle", QUANTITY_DURATION, MSEC, 86400 * SEC, &tester.idle) ||
	    read_time_scale(cli) || check_case_names(cli))
		return CLI_USAGE;
	if (id == peer)
		return cli_usage(cli, "the device has our id, %u; choose another with --id",
				 (unsigned)id);
	tester.trigger = cli_option(cli, "trigger");
	tester.tap = (struct tap){
		.port = cli_option(cli, "port"),
		.id = (uint32_t)id,
		.peer = (uint32_t)peer,
		.vc = (uint8_t)vc,
	};
	return CLI_OK;
}

static void add_text(struct json_object *object, const char *key, const char *text)
{
	if (text && *text)
		json_object_object_add(object, key, json_object_new_string(text));
}

static struct json_object *add_case(struct json_object *cases, const struct conform_case *test)
{
	struct json_object *object = json_object_new_object();

	add_text(object, "name", test->name);
	add_text(object, "expected", test->expected);
	json_object_array_add(cases, object);
	return object;
}

static int list_cases(const struct cli *cli)
{
	struct json_object *cases;

	if (!cli->json) {
		for (size_t i = 0; i < conform_case_count; i++)
			cli_print("%-21s %s", conform_cases[i].name, conform_cases[i].expected);
		return CLI_OK;
	}
	cases = json_object_new_array();
	for (size_t i = 0; i < conform_case_count; i++)
		add_case(cases, &conform_cases[i]);
	return cli_print_json(cases);
}

static void report_case(struct report *report, const struct conform_case *test,
			const struct outcome *outcome, const char *pcap)
{
	static const char *const words[VERDICT_COUNT] = { "pass", "fail", "skip" };
	static const enum color colors[VERDICT_COUNT] = { COLOR_GOOD, COLOR_BAD, COLOR_DIM };
	struct json_object *object = add_case(report->cases, test);
	const char *known = outcome->verdict == VERDICT_FAIL ? test->known : NULL;

	report->counts[outcome->verdict]++;
	add_text(object, "result", words[outcome->verdict]);
	add_text(object, "detail", outcome->detail);
	add_text(object, "linux-module", known);
	add_text(object, "pcap", pcap);
	if (report->cli->json)
		return;
	cli_print_color(colors[outcome->verdict], "%s  %-21s %s", words[outcome->verdict],
			test->name, test->expected);
	if (*outcome->detail)
		cli_print("      %s", outcome->detail);
	if (known)
		cli_print("      Tesla's Linux module differs here too: %s", known);
	if (outcome->verdict == VERDICT_FAIL)
		cli_print("      see %s", pcap);
	fflush(stdout);
}

/* False if the run cannot go on. */
static bool run_case(struct report *report, const struct conform_case *test, const char *directory)
{
	const char *obstacle = trial_obstacle(&tester, test);
	struct outcome outcome = { VERDICT_SKIP, "" };
	char path[PATH_MAX] = "";

	if (report->counts[VERDICT_FAIL] && !tester.heard)
		obstacle = "the device has not sent a single frame";
	if (obstacle) {
		snprintf(outcome.detail, sizeof(outcome.detail), "%s", obstacle);
	} else {
		snprintf(path, sizeof(path), "%s/%s.pcap", directory, test->name);
		if (!tap_record(&tester.tap, path))
			return false;
		trial_play(&tester, test, &outcome);
	}
	if (!tap_record(&tester.tap, NULL) || tester.interrupted)
		return false;
	report_case(report, test, &outcome, path);
	return true;
}

static int summarize(const struct report *report, const char *directory)
{
	static const char *const keys[VERDICT_COUNT] = { "passed", "failed", "skipped" };
	const unsigned *counts = report->counts;

	if (report->cli->json) {
		struct json_object *json = json_object_new_object();

		for (size_t i = 0; i < VERDICT_COUNT; i++)
			json_object_object_add(json, keys[i], json_object_new_int64(counts[i]));
		json_object_object_add(json, "cases", json_object_get(report->cases));
		if (cli_print_json(json))
			return CLI_FAILED;
	} else {
		cli_print("%u passed, %u failed, %u skipped; the captures are in %s",
			  counts[VERDICT_PASS], counts[VERDICT_FAIL], counts[VERDICT_SKIP],
			  directory);
	}
	if (counts[VERDICT_FAIL] && !tester.heard)
		return cli_error(
			"node %u does not answer on %s; check --peer and the cable, that no "
			"ttpd runs on this port, and for a slow device --time-scale",
			tester.tap.peer, tester.tap.port);
	if (!counts[VERDICT_FAIL] && !counts[VERDICT_PASS])
		return cli_error("every case was skipped");
	return counts[VERDICT_FAIL] ? CLI_FAILED : CLI_OK;
}

static int run_cases(const struct cli *cli, const char *directory)
{
	struct report report = { .cli = cli, .cases = json_object_new_array() };
	struct sigaction action = { .sa_handler = interrupt };
	bool complete = true;
	int status = CLI_FAILED;

	/* The trigger has a process group of its own, and must be ended by us. */
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	for (size_t i = 0; complete && i < conform_case_count; i++)
		if (is_chosen(cli, &conform_cases[i]))
			complete = run_case(&report, &conform_cases[i], directory);
	if (complete)
		status = summarize(&report, directory);
	else if (tester.interrupted)
		cli_error("interrupted");
	json_object_put(report.cases);
	return status;
}

static int conform(struct cli *cli, int argc UNUSED, char **argv UNUSED)
{
	const char *given = cli_option(cli, "output");
	const char *directory = given ? given : OUTPUT_DEFAULT;
	int status;

	if (cli_flag(cli, "list"))
		return list_cases(cli);
	if (read_options(cli))
		return CLI_USAGE;
	if (!tap_open(&tester.tap))
		return CLI_FAILED;
	if (mkdir(directory, 0777) && errno != EEXIST)
		status = cli_error("cannot make %s: %s; choose another folder with --output",
				   directory, strerror(errno));
	else
		status = run_cases(cli, directory);
	tap_close(&tester.tap);
	return status;
}

static const struct command_option options[] = {
	{ "port", "IF", "The interface that leads to the device; no ttpd may run on it" },
	{ "peer", "ID", "The device's node id" },
	{ "id", "ID", "Our own node id (default 4000)" },
	{ "vc", "0|1|2", "The virtual channel (default 0)" },
	{ "trigger", "COMMAND", "A shell command that makes the device send us a few payloads" },
	{ "idle", "TIME", "After how long the device closes an idle link" },
	{ "time-scale", "FACTOR", "Wait this many times as long, for a slow simulator" },
	{ "case", "NAME", "Run only this case; may be repeated" },
	{ "output", "DIR", "Where each case's pcap goes (default " OUTPUT_DEFAULT ")" },
	{ "list", NULL, "List the cases" },
	{ 0 },
};

static const struct command commands[] = {
	{
		.words = "conform",
		.run = conform,
		.help = "Test a TTPoE device against the specification's state table",
		.details =
			"It needs no daemon. The device should read what it receives. Cases in\n"
			"which it sends need --trigger, and those in which it closes need --idle.\n"
			"The exit status is 1 if a case fails.",
		.options = options,
		.flags = COMMAND_JSON,
	},
};
REGISTER_COMMANDS(commands)
