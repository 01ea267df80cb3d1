#include "cli/doctor/doctor.h"

#include <stdlib.h>

static const struct {
	const char *name;
	enum color color;
} levels[] = {
	[FINDING_OK] = { "ok", COLOR_GOOD },
	[FINDING_NOTE] = { "note", COLOR_NONE },
	[FINDING_WARNING] = { "warning", COLOR_WARNING },
	[FINDING_PROBLEM] = { "problem", COLOR_BAD },
};

__attribute__((format(printf, 3, 0))) static void
set_text(struct json_object *entry, const char *key, const char *format, va_list args)
{
	char *text = output_vformat(format, args);

	json_set_string(entry, key, text);
	free(text);
}

void finding(struct examination *exam, enum finding_level level, const char *check,
	     const char *subject, const char *format, ...)
{
	struct json_object *entry = json_append_object(exam->findings);
	va_list args;

	json_set_string(entry, "check", check);
	json_set_string(entry, "subject", subject);
	json_set_string(entry, "level", levels[level].name);
	va_start(args, format);
	set_text(entry, "finding", format, args);
	va_end(args);
}

void remedy(struct examination *exam, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(json_object_array_get_idx(exam->findings, json_length(exam->findings) - 1),
		 "remedy", format, args);
	va_end(args);
}

static enum finding_level level_of(struct json_object *entry)
{
	enum finding_level level = FINDING_OK;

	while (level < FINDING_PROBLEM &&
	       strcmp(json_text(entry, "level", ""), levels[level].name) != 0)
		level++;
	return level;
}

static void print_finding(struct json_object *entry)
{
	enum finding_level level = level_of(entry);
	const char *subject = json_text(entry, "subject", NULL);

	cli_print_color(levels[level].color, "%-7s  %-11s  %s%s%s", levels[level].name,
			json_text(entry, "check", ""), subject ? subject : "", subject ? ": " : "",
			json_text(entry, "finding", ""));
	if (member_of(entry, "remedy"))
		cli_print("%22s-> %s", "", json_text(entry, "remedy", ""));
}

/* Takes the findings. */
static int present(const struct cli *cli, struct json_object *findings)
{
	struct json_object *report = json_object_new_object();
	unsigned counts[ARRAY_SIZE(levels)] = { 0 };

	json_for_each(entry, findings) {
		counts[level_of(entry)]++;
		if (!cli->json)
			print_finding(entry);
	}
	unsigned problems = counts[FINDING_PROBLEM], warnings = counts[FINDING_WARNING];

	json_set_uint(report, "problems", problems);
	json_set_uint(report, "warnings", warnings);
	json_object_object_add(report, "findings", findings);
	if (cli->json)
		return cli_print_json(report) || problems ? CLI_FAILED : CLI_OK;
	putchar('\n');
	cli_print("%u problem%s, %u warning%s", problems, problems == 1 ? "" : "s", warnings,
		  warnings == 1 ? "" : "s");
	json_object_put(report);
	return problems ? CLI_FAILED : CLI_OK;
}

static int run_doctor(struct cli *cli, int argc, char **argv)
{
	if (argc > PORTS_MAX)
		return cli_usage(cli, "a node has at most %d ports", PORTS_MAX);
	for (int i = 0; i < argc; i++)
		if (!interface_name_valid(argv[i]))
			return cli_usage(cli, "'%s' cannot be an interface's name", argv[i]);
	struct examination exam = { .findings = json_object_new_array() };

	if (!exam.findings)
		return cli_error("out of memory");
	survey(&exam, cli_option(cli, "config"), argv);
	check_host(&exam);
	check_workers(&exam);
	check_ports(&exam);
	check_managers(&exam);
	json_object_put(exam.stats);
	free(exam.settings);
	return present(cli, exam.findings);
}

static const struct command_option options[] = {
	{ "config", "FILE", "ttpd's settings (the running daemon's, or " TTPD_CONFIG ")" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "doctor",
	  .args = "[INTERFACE...]",
	  .run = run_doctor,
	  .help = "Check this host, and say how to mend what is wrong",
	  .details =
		  "It checks the kernel, privileges, locked memory, each port's driver, XDP mode,\n"
		  "queues, MTU and pause frames, the certificates and the manager. It changes\n"
		  "nothing, and works with or without a running ttpd. The ports are the node's\n"
		  "own unless you name some. It exits with 1 for a problem, but not for a warning.",
	  .options = options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
