#include "cli/fabric/outcome.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/fabric/names.h"
#include "cli/parse.h"
#include "common/clock.h"

#define TIMEOUT_MAX_NS (60 * SEC)
#define RETRY_NS       (30 * SEC)
#define RETRY_PAUSE_US 50000
#define HTTP_STALE     412
/* After a change is made, a longer list would only bury the verdict. */
#define CHANGES_SHOWN 20

struct json_object *outcome_input(const struct cli *cli)
{
	uint64_t timeout_ns = NEVER;

	if (cli_option_quantity(cli, "timeout", QUANTITY_DURATION, 0, TIMEOUT_MAX_NS, &timeout_ns))
		return NULL;
	struct json_object *input = json_object_new_object();

	if (timeout_ns != NEVER)
		json_set_uint(input, "timeout-ms", timeout_ns / MSEC);
	if (cli_flag(cli, "dry-run"))
		json_set_bool(input, "dry-run", true);
	return input;
}

static void print_changes(struct json_object *changes, size_t limit)
{
	for (size_t i = 0; i < MIN(json_length(changes), limit); i++) {
		struct json_object *change = json_object_array_get_idx(changes, i);
		const char *action = json_text(change, "action", "");
		const char *detail = json_text(change, "detail", "");
		bool created = !strcmp(action, "create"), deleted = !strcmp(action, "delete");

		cli_print_color(created	  ? COLOR_GOOD
				: deleted ? COLOR_BAD
					  : COLOR_WARNING,
				"%s %s %s%s%s",
				created	  ? "+"
				: deleted ? "-"
					  : "~",
				json_text(change, "kind", "?"), name_of(change),
				*detail ? ": " : "", detail);
	}
	if (json_length(changes) > limit)
		cli_print("and %zu more changes", json_length(changes) - limit);
}

static void print_impact(struct json_object *impact)
{
	const char *pod = json_text(impact, "pod", "?");

	if (json_length(member_of(impact, "lost-member")))
		cli_print_color(COLOR_WARNING, "pod %s loses %s", pod,
				names_fold(member_of(impact, "lost-member")));
	if (json_number(impact, "pairs-cut"))
		cli_print_color(COLOR_BAD, "pod %s: pairs of members that lose their last path: %s",
				pod, json_text(impact, "pairs-cut", ""));
	if (json_number(impact, "pairs-reduced"))
		cli_print_color(COLOR_WARNING, "pod %s: pairs of members that lose a path: %s", pod,
				json_text(impact, "pairs-reduced", ""));
	if (member_of(impact, "example"))
		cli_print("  for example, %s", json_text(impact, "example", ""));
}

static void print_outcome(struct json_object *outcome, bool dry_run)
{
	bool everywhere = !json_length(member_of(outcome, "late")) &&
			  !json_length(member_of(outcome, "away"));

	print_changes(member_of(outcome, "change"), dry_run ? SIZE_MAX : CHANGES_SHOWN);
	json_for_each(impact, member_of(outcome, "impact"))
		print_impact(impact);
	if (json_length(member_of(outcome, "kept-pod")))
		cli_print("left to their owners: %s", names_fold(member_of(outcome, "kept-pod")));
	if (!json_flag(outcome, "changed"))
		cli_print("no change");
	else if (!dry_run)
		cli_print("revision %s is %s", json_text(outcome, "revision", "?"),
			  everywhere ? "applied on every node" : "stored");
}

static int judge_progress(struct json_object *outcome)
{
	if (json_length(member_of(outcome, "late")))
		cli_warning("late, and not applied yet on: %s",
			    names_fold(member_of(outcome, "late")));
	if (json_length(member_of(outcome, "away")))
		cli_warning("not connected, and will catch up on return: %s",
			    names_fold(member_of(outcome, "away")));
	if (!json_length(member_of(outcome, "unenforced")))
		return CLI_OK;
	return cli_error("the removal of %s is stored but not enforced: the old pod may still be "
			 "reached until the nodes above catch up; see 'ttpcli status'",
			 names_fold(member_of(outcome, "unenforced")));
}

int outcome_report(const struct cli *cli, struct json_object *outcome, bool dry_run)
{
	static const char *const lists[] = { "change", "impact", "kept-pod",
					     "late",   "away",	 "unenforced" };

	if (!outcome)
		return CLI_FAILED;
	/* RESTCONF leaves an empty list out. Scripts are simpler if it is there. */
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (!member_of(outcome, lists[i]))
			json_set_array(outcome, lists[i]);
	int status = cli->json ? cli_print_json(json_object_get(outcome)) : CLI_OK;

	if (!cli->json)
		print_outcome(outcome, dry_run);
	fflush(stdout);
	if (!dry_run && judge_progress(outcome))
		status = CLI_FAILED;
	json_object_put(outcome);
	return status;
}

static struct json_object *add_edit(struct edits *edits, const char *operation, const char *action,
				    const char *kind, const char *name)
{
	struct json_object *edit = json_append_object(edits->patch);
	struct json_object *change = json_append_object(edits->changes);
	char *key = curl_easy_escape(NULL, name, 0), text[1024];

	snprintf(text, sizeof(text), "%zu", json_length(edits->patch));
	json_set_string(edit, "edit-id", text);
	json_set_string(edit, "operation", operation);
	snprintf(text, sizeof(text), "/%s=%s", kind, key ? key : "");
	json_set_string(edit, "target", text);
	curl_free(key);
	json_set_string(change, "action", action);
	json_set_string(change, "kind", kind);
	json_set_string(change, "name", name);
	return edit;
}

static void set_value(struct json_object *edit, const char *kind, struct json_object *entry)
{
	char list[64];

	snprintf(list, sizeof(list), "ttp-fabric:%s", kind);
	json_object_array_add(json_set_array(json_set_object(edit, "value"), list), entry);
}

void edits_create(struct edits *edits, const char *kind, struct json_object *entry)
{
	set_value(add_edit(edits, "create", "create", kind, name_of(entry)), kind, entry);
}

void edits_merge(struct edits *edits, const char *kind, struct json_object *entry,
		 const char *detail)
{
	set_value(add_edit(edits, "merge", "modify", kind, name_of(entry)), kind, entry);
	json_set_string(json_object_array_get_idx(edits->changes, json_length(edits->changes) - 1),
			"detail", detail);
}

void edits_delete(struct edits *edits, const char *kind, const char *name)
{
	add_edit(edits, "remove", "delete", kind, name);
}

/* One try. Returns the exit status; after CLI_FAILED with HTTP_STALE nothing was reported. */
static int try_edits(const struct cli *cli, char **argv, edits_plan *plan, struct client *client,
		     struct json_object *wait, struct json_object *changes)
{
	struct edits edits = { .changes = changes };
	struct json_object *fabric;
	char etag[sizeof(client->etag)];

	if (client_get(client, CLIENT_CONFIG, &fabric))
		return cli_error("%s", client->error);
	memcpy(etag, client->etag, sizeof(etag));
	/* The tag is the revision, in quotes. */
	json_set_uint(wait, "since", strtoul(etag + (*etag == '"'), NULL, 10));
	edits.patch = json_object_new_array();

	int status = plan(cli, argv, fabric, &edits);

	if (!status && client_patch(client, json_object_get(edits.patch), etag))
		status = client->status == HTTP_STALE ? CLI_FAILED : cli_error("%s", client->error);
	json_object_put(edits.patch);
	json_object_put(fabric);
	return status;
}

static int commit_edits(const struct cli *cli, char **argv, edits_plan *plan,
			struct json_object *wait, struct json_object **changes)
{
	uint64_t deadline = clock_now() + RETRY_NS;
	struct client client;
	int status = manager_open(cli, &client);

	if (status)
		return status;
	for (;;) {
		*changes = json_object_new_array();
		status = try_edits(cli, argv, plan, &client, wait, *changes);
		if (client.status != HTTP_STALE)
			break;
		if (clock_now() > deadline) {
			cli_error("others keep changing the configuration; try again");
			break;
		}
		json_object_put(*changes);
		usleep((useconds_t)(mix64(clock_now()) % RETRY_PAUSE_US));
	}
	client_close(&client);
	return status;
}

int edits_run(const struct cli *cli, char **argv, edits_plan *plan)
{
	struct json_object *wait = outcome_input(cli), *changes = NULL;
	int status = wait ? commit_edits(cli, argv, plan, wait, &changes) : CLI_USAGE;

	if (!status) {
		struct json_object *outcome = manager_invoke(cli, "wait", json_object_get(wait));

		if (outcome) {
			json_set_bool(outcome, "changed", true);
			json_object_object_add(outcome, "change", json_object_get(changes));
		}
		status = outcome_report(cli, outcome, false);
	}
	json_object_put(changes);
	json_object_put(wait);
	return status;
}
