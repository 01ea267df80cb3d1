/* `config`: the fabric file, and the configurations that the manager has stored. */
#include "cli/fabric/config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/fabric/outcome.h"
#include "cli/parse.h"
#include "common/text.h"
#include "fabricmgr/route/slice.h"
#include "model/model.h"

#define HISTORY_DEFAULT 50
#define HISTORY_MAX	1000
#define WARNINGS_SHOWN	4

int config_write(const struct cli *cli, const char *text, unsigned mode)
{
	const char *path = cli_option(cli, "output");
	size_t length = strlen(text);
	struct stat old;

	if (!path || !strcmp(path, "-")) {
		printf("%s%s", text, length && text[length - 1] == '\n' ? "" : "\n");
		return fflush(stdout) ? cli_error("cannot write to standard output: %m") : CLI_OK;
	}
	if (!stat(path, &old) && !S_ISREG(old.st_mode))
		return cli_error("%s is not a plain file; leave --output out and redirect instead",
				 path);

	int err = file_write_atomic(path, text, length, mode);

	return err ? cli_error("cannot write %s: %s", path, strerror(-err)) : CLI_OK;
}

void config_warn(const struct fabric *fabric, struct json_object *list)
{
	char text[FABRIC_WARNING_MAX];
	unsigned count = 0;

	for (uint32_t i = 0; i < fabric->node_count; i++) {
		if (!*fabric_node_warning(&fabric->nodes[i], text))
			continue;
		if (count++ < WARNINGS_SHOWN)
			cli_warning("%s", text);
		if (list)
			json_object_array_add(list, json_object_new_string(text));
	}
	if (count > WARNINGS_SHOWN)
		cli_warning("and %u more nodes", count - WARNINGS_SHOWN);
}

static int write_file_member(const struct cli *cli, struct json_object *output, unsigned mode)
{
	int status = output ? config_write(cli, json_text(output, "file", ""), mode) : CLI_FAILED;

	json_object_put(output);
	return status;
}

static int set_revision(const struct cli *cli, struct json_object *input, const char *text)
{
	uint64_t revision;

	if (!text)
		return CLI_OK;
	if (cli_quantity(cli, "the revision", text, QUANTITY_NUMBER, 0, UINT32_MAX, &revision)) {
		json_object_put(input);
		return CLI_USAGE;
	}
	json_set_uint(input, "revision", revision);
	return CLI_OK;
}

static int config_show(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *input = json_object_new_object();

	if (set_revision(cli, input, argv[0]))
		return CLI_USAGE;
	return write_file_member(cli, manager_invoke(cli, "config-get", input), 0644);
}

/* The text and what it means. Returns 0 or a negative errno. */
static int read_fabric(const char *path, char **text, struct fabric **fabric,
		       struct fabric_error *error)
{
	struct json_error unreadable = { 0 };
	int err = text_read_file(strcmp(path, "-") ? path : "/dev/stdin", FABRIC_FILE_MAX, text,
				 &unreadable);

	if (err) {
		fabric_fail(error, "%s", unreadable.text);
		return err;
	}
	err = fabric_parse(*text, fabric, error);
	if (err)
		free(*text);
	return err;
}

static int refuse_file(const char *path, const struct fabric_error *error)
{
	char text[FABRIC_ERROR_TEXT_MAX];

	return cli_error("%s", fabric_error_text(error, path, text));
}

static int print_invalid(const struct fabric_error *error)
{
	struct json_object *verdict = json_object_new_object();

	json_set_bool(verdict, "valid", false);
	json_set_string(verdict, "error", error->message);
	json_set_string(verdict, "path", *error->path ? error->path : NULL);
	if (error->line)
		json_set_uint(verdict, "line", error->line);
	return cli_print_json(verdict);
}

static int print_valid(struct json_object *verdict)
{
	cli_print_color(COLOR_GOOD,
			"fabric %s is valid: endpoints %s, switches %s, links %s, pods %s",
			name_of(verdict), json_text(verdict, "endpoints", ""),
			json_text(verdict, "switches", ""), json_text(verdict, "links", ""),
			json_text(verdict, "pods", ""));
	return CLI_OK;
}

static int config_validate(struct cli *cli, UNUSED int argc, char **argv)
{
	struct fabric_error error = { 0 };
	struct fabric *fabric;
	uint32_t switches = 0;
	char *text;

	if (read_fabric(argv[0], &text, &fabric, &error)) {
		if (cli->json)
			print_invalid(&error);
		return refuse_file(argv[0], &error);
	}
	struct json_object *verdict = json_object_new_object();

	for (uint32_t i = 0; i < fabric->node_count; i++)
		switches += fabric->nodes[i].is_switch;
	json_set_bool(verdict, "valid", true);
	json_set_string(verdict, "name", fabric->name);
	json_set_uint(verdict, "endpoints", fabric->node_count - switches);
	json_set_uint(verdict, "switches", switches);
	json_set_uint(verdict, "links", fabric->link_count);
	json_set_uint(verdict, "pods", fabric->pod_count);
	config_warn(fabric, json_set_array(verdict, "warnings"));
	fabric_free(fabric);
	free(text);
	return manager_show(cli, verdict, print_valid);
}

static int send_file(const struct cli *cli, const char *path, bool dry_run)
{
	struct json_object *input = outcome_input(cli);
	struct fabric_error error = { 0 };
	struct fabric *fabric;
	char *text;

	if (!input)
		return CLI_USAGE;
	/* Checking it here too puts the file's name in the message. */
	if (read_fabric(path, &text, &fabric, &error)) {
		json_object_put(input);
		return refuse_file(path, &error);
	}
	config_warn(fabric, NULL);
	json_set_string(input, "file", text);
	json_set_bool(input, "dry-run", dry_run);
	fabric_free(fabric);
	free(text);
	return outcome_report(cli, manager_invoke(cli, "config-apply", input), dry_run);
}

static int config_diff(struct cli *cli, UNUSED int argc, char **argv)
{
	return send_file(cli, argv[0], true);
}

static int config_apply(struct cli *cli, UNUSED int argc, char **argv)
{
	return send_file(cli, argv[0], false);
}

static int config_rollback(struct cli *cli, UNUSED int argc, char **argv)
{
	struct json_object *input = outcome_input(cli);

	if (!input || set_revision(cli, input, argv[0]))
		return CLI_USAGE;
	return outcome_report(cli, manager_invoke(cli, "config-rollback", input),
			      cli_flag(cli, "dry-run"));
}

static int print_history(struct json_object *entries)
{
	struct table *table = table_new(">REVISION", "TIME", "USER", "CHANGE");

	json_for_each(entry, entries) {
		table_cell(table, "%s", json_text(entry, "revision", "?"));
		table_cell(table, "%s", json_text(entry, "time", "?"));
		table_cell(table, "%s", json_text(entry, "user", "?"));
		table_cell(table, "%s", json_text(entry, "summary", ""));
	}
	return table_print(table);
}

static int config_history(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	uint64_t limit = HISTORY_DEFAULT;

	if (cli_option_quantity(cli, "count", QUANTITY_NUMBER, 1, HISTORY_MAX, &limit))
		return CLI_USAGE;
	struct json_object *input = json_object_new_object();

	json_set_uint(input, "limit", limit);
	return manager_show(cli, take_list(manager_invoke(cli, "config-history", input), "entry"),
			    print_history);
}

static int write_slice(const struct cli *cli, struct fabric *fabric, const struct fabric_node *node)
{
	struct plan plan = { .fabric = fabric,
			     .membership = calloc(fabric->node_count, sizeof(uint32_t)),
			     .ideal = routes_compute(fabric, NULL) };
	struct json_object *slice = NULL;
	char *text = NULL;

	/* As if the file had seeded a manager. */
	for (uint32_t i = 0; plan.membership && i < fabric->node_count; i++)
		plan.membership[i] = 1;
	if (plan.membership && plan.ideal && !slice_standalone(&plan, node, 1, &text))
		slice = json_tokener_parse(text);

	int status = slice ? config_write(cli, json_print_pretty(slice), 0600)
			   : cli_error("out of memory");

	json_object_put(slice);
	free(text);
	routes_free(plan.ideal);
	free(plan.membership);
	return status;
}

static int slice_from_file(const struct cli *cli, const char *path, const char *name)
{
	struct fabric_error error = { 0 };
	struct fabric *fabric;
	char *text;

	if (read_fabric(path, &text, &fabric, &error))
		return refuse_file(path, &error);
	const struct fabric_node *node = fabric_need_node(fabric, name, &error);

	if (node && !node->managed)
		fabric_fail(&error, "%s is unmanaged, so it has no slice", node->name);
	config_warn(fabric, NULL);

	int status =
		node && node->managed ? write_slice(cli, fabric, node) : refuse_file(path, &error);

	fabric_free(fabric);
	free(text);
	return status;
}

static int config_slice(struct cli *cli, UNUSED int argc, char **argv)
{
	if (cli_option(cli, "fabric"))
		return slice_from_file(cli, cli_option(cli, "fabric"), argv[0]);
	struct json_object *input = json_object_new_object();

	json_set_string(input, "node", argv[0]);
	return write_file_member(cli, manager_invoke(cli, "config-slice", input), 0600);
}

static const struct command_option output_options[] = { OUTPUT_OPTION, { 0 } };
static const struct command_option apply_options[] = { TIMEOUT_OPTION, { 0 } };

static const struct command_option slice_options[] = {
	{ "fabric", "FILE", "Cut it from this fabric file, and ask no manager" },
	OUTPUT_OPTION,
	{ 0 },
};

static const struct command_option history_options[] = {
	{ "count", "N", "How many of the newest to show (50)" },
	{ 0 },
};

static const struct command_option rollback_options[] = {
	{ "dry-run", NULL, "Only show what would change" },
	TIMEOUT_OPTION,
	{ 0 },
};

#define OWNED "Pods that have an owner, and their members, are left alone."

static const struct command commands[] = {
	{ .words = "config show",
	  .args = "[REVISION]",
	  .run = config_show,
	  .help = "Print the running configuration, or an earlier one, as a fabric file",
	  .options = output_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "config validate",
	  .args = "FILE",
	  .run = config_validate,
	  .help = "Check a fabric file; needs no daemon",
	  .flags = COMMAND_JSON },
	{ .words = "config diff",
	  .args = "FILE",
	  .run = config_diff,
	  .help = "Show what applying a file would change, and which pods would suffer",
	  .flags = MANAGER_COMMAND },
	{ .words = "config apply",
	  .args = "FILE",
	  .run = config_apply,
	  .help = "Make a fabric file the running configuration",
	  .details = OWNED,
	  .options = apply_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "config history",
	  .run = config_history,
	  .help = "List the revisions, and who made each",
	  .options = history_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "config rollback",
	  .args = "[REVISION]",
	  .run = config_rollback,
	  .help = "Go back to a revision, or undo the last change",
	  .details = OWNED,
	  .options = rollback_options,
	  .flags = MANAGER_COMMAND },
	{ .words = "config slice",
	  .args = "NODE",
	  .run = config_slice,
	  .help = "Write a node's slice, so that it can run with no manager",
	  .details = "Name the file as \"slice\" in that node's ttpd configuration.",
	  .options = slice_options,
	  .flags = MANAGER_COMMAND },
};
REGISTER_COMMANDS(commands)
