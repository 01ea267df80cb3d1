/* `cper`: the errors in the event log, as UEFI error records. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/fabric/manager.h"
#include "cli/monitor/cper.h"
#include "cli/parse.h"
#include "common/text.h"

#define PAGE_OF_EVENTS 1000
#define PLACES_PATH    CLIENT_CONFIG "?fields=name;node(id);link(a;b)&with-defaults=report-all"

/* Only warnings are errors. The first row that a kind begins with counts. */
static const struct {
	const char *kind;
	enum cper_component component;
	enum cper_severity severity;
} kinds[] = {
	{ "alarm", CPER_LINK, CPER_RECOVERABLE },
	{ "link-state", CPER_LINK, CPER_RECOVERABLE },
	{ "link-", CPER_LINK, CPER_INFORMATIONAL },
	{ "node-disconnected", CPER_NODE, CPER_RECOVERABLE },
	{ "slice-refused", CPER_NODE, CPER_RECOVERABLE },
	{ "node-", CPER_NODE, CPER_INFORMATIONAL },
};

struct exporter {
	const char *fabric;
	struct json_object *nodes, *links; /* by name */
	const char *directory;		   /* for a file to each record; else: */
	FILE *stream;
	uint64_t records, last_sequence;
};

static struct json_object *by_name(struct json_object *list)
{
	struct json_object *index = json_object_new_object();

	json_for_each(entry, list)
		json_object_object_add(index, name_of(entry), json_object_get(entry));
	return index;
}

static uint64_t parse_time(const char *text)
{
	struct tm parts = { 0 };
	const char *rest = strptime(text, "%FT%T", &parts);
	char *zone = NULL;

	if (!rest)
		return 0;
	double fraction = *rest == '.' ? strtod(rest, &zone) : 0;

	strptime(zone ? zone : rest, "%z", &parts);
	long offset = parts.tm_gmtoff;

	return (uint64_t)(timegm(&parts) - offset) * 1000 + (uint64_t)(fraction * 1000 + 0.5);
}

/* The event says it only in words: "link NAME is STATE", and perhaps ": why". */
static void read_state(const struct cper_error *error, char *state, size_t size)
{
	const char *verb =
		strcmp(error->kind, "link-state") ? NULL : strstr(error->message, " is ");

	snprintf(state, size, "%.*s", verb ? (int)strcspn(verb + 4, ":, ") : 0,
		 verb ? verb + 4 : "");
}

static struct cper_place place_of(const struct exporter *out, const char *node, const char *port)
{
	return (struct cper_place){ (uint32_t)json_number(member_of(out->nodes, node), "id"), node,
				    port };
}

static void locate(const struct exporter *out, struct cper_error *error)
{
	struct json_object *link =
		error->component == CPER_LINK ? member_of(out->links, error->subject) : NULL;

	for (int side = 0; side < 2; side++) {
		struct json_object *end = member_of(link, side ? "b" : "a");

		error->ends[side] =
			place_of(out, json_text(end, "node", ""), json_text(end, "port", ""));
	}
	if (error->component == CPER_NODE)
		error->ends[0] = place_of(out, error->subject, "");
}

static int write_record(struct exporter *out, const struct cper_error *error)
{
	uint8_t record[CPER_RECORD_MAX];
	size_t length = cper_encode(error, record);
	char path[PATH_MAX];

	out->records++;
	if (!out->directory)
		return fwrite(record, length, 1, out->stream) ? 0 : -errno;
	snprintf(path, sizeof(path), "%s/%ju-%010u.cper", out->directory,
		 (uintmax_t)(error->time_ms / 1000), error->sequence);
	return file_write_atomic(path, record, length, 0644);
}

static int export_event(struct exporter *out, struct json_object *event)
{
	char state[16];
	struct cper_error error = { .sequence = (uint32_t)json_number(event, "sequence"),
				    .time_ms = parse_time(json_text(event, "time", "")),
				    .kind = json_text(event, "kind", ""),
				    .fabric = out->fabric,
				    .subject = json_text(event, "subject", ""),
				    .state = state,
				    .message = json_text(event, "message", "") };

	out->last_sequence = error.sequence;
	for (size_t i = 0; i < ARRAY_SIZE(kinds) && !error.component; i++)
		if (!strncmp(error.kind, kinds[i].kind, strlen(kinds[i].kind))) {
			error.component = kinds[i].component;
			error.severity = kinds[i].severity;
		}
	/* An alarm may be about a pod, whose links have records of their own. */
	if (!strcmp(error.kind, "alarm") && strncmp(error.message, "link ", 5) != 0)
		return 0;
	read_state(&error, state, sizeof(state));
	/* What an operator asked for is no error. */
	if (!error.component || !strcmp(json_text(event, "severity", ""), "info") ||
	    !strcmp(state, "disabled") || !strcmp(state, "draining"))
		return 0;
	/* A link is removed only if all its traffic has another way. */
	if (!strcmp(state, "removed"))
		error.severity = CPER_CORRECTED;
	locate(out, &error);
	return write_record(out, &error);
}

static int export_log(const struct cli *cli, struct exporter *out, const char *target)
{
	for (size_t count = PAGE_OF_EVENTS; count == PAGE_OF_EVENTS;) {
		struct json_object *input = json_object_new_object();
		int err = 0;

		json_set_uint(input, "after", out->last_sequence);
		json_set_uint(input, "limit", PAGE_OF_EVENTS);
		struct json_object *events =
			take_list(manager_invoke(cli, "events", input), "event");

		if (!events)
			return CLI_FAILED;
		json_for_each(event, events)
			err = err ? err : export_event(out, event);
		count = json_length(events);
		json_object_put(events);
		if (err)
			return cli_error("cannot write to %s: %s", target, strerror(-err));
	}
	return CLI_OK;
}

/* A file is replaced only once all records are known. */
static int export_to(const struct cli *cli, struct exporter *out, const char *target)
{
	struct stat existing;
	char *bytes = NULL;
	size_t length = 0;
	bool exists = !stat(target, &existing);

	if (!strcmp(target, "-")) {
		out->stream = stdout;
		return export_log(cli, out, "standard output");
	}
	if (exists && S_ISDIR(existing.st_mode)) {
		out->directory = target;
		return export_log(cli, out, target);
	}
	if (exists && !S_ISREG(existing.st_mode))
		return cli_error("%s is neither a file nor a directory; use - for a pipe", target);
	out->stream = open_memstream(&bytes, &length);
	if (!out->stream)
		return cli_error("out of memory");
	int status = export_log(cli, out, target);
	int err = fclose(out->stream) ? -ENOMEM : 0;

	if (!status && !err)
		err = file_write_atomic(target, bytes, length, 0644);
	free(bytes);
	return err ? cli_error("cannot write %s: %s", target, strerror(-err)) : status;
}

static int summarise(const struct cli *cli, const struct exporter *out)
{
	if (!cli->json) {
		cli_note("%ju record%s; to go on from here, use --after %ju",
			 (uintmax_t)out->records, out->records == 1 ? "" : "s",
			 (uintmax_t)out->last_sequence);
		return CLI_OK;
	}
	struct json_object *summary = json_object_new_object();

	json_set_uint(summary, "records", out->records);
	json_set_uint(summary, "last-sequence", out->last_sequence);
	return cli_print_json(summary);
}

static int run_cper(struct cli *cli, UNUSED int argc, char **argv)
{
	struct exporter out = { 0 };

	if (cli_option_quantity(cli, "after", QUANTITY_NUMBER, 0, UINT32_MAX, &out.last_sequence))
		return CLI_USAGE;
	if (!strcmp(argv[0], "-") && (cli->json || isatty(STDOUT_FILENO)))
		return cli_usage(cli, "the records are binary; with %s, name a file for them",
				 cli->json ? "--json" : "a terminal");
	struct json_object *fabric = manager_get(cli, PLACES_PATH);

	if (!fabric)
		return CLI_FAILED;
	out.fabric = name_of(fabric);
	out.nodes = by_name(member_of(fabric, "node"));
	out.links = by_name(member_of(fabric, "link"));

	int status = export_to(cli, &out, argv[0]);

	json_object_put(out.links);
	json_object_put(out.nodes);
	json_object_put(fabric);
	return status ? status : summarise(cli, &out);
}

static const struct command_option options[] = {
	{ "after", "SEQUENCE", "Only the events after this one" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "cper",
	  .args = "FILE",
	  .run = run_cper,
	  .help = "Export link and node errors as UEFI CPER records",
	  .details = "The records come from the event log, and follow each other in FILE, oldest\n"
		     "first. If FILE is a directory, each gets a file there; - is standard output.",
	  .options = options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
