#include "fabricmgr/backend.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/util.h"
#include "fabricmgr/events.h"
#include "fabricmgr/health/maintenance.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/link_test/link_test.h"
#include "fabricmgr/output.h"
#include "fabricmgr/pods.h"
#include "fabricmgr/secrets/secrets.h"
#include "fabricmgr/waiters.h"
#include "model/model.h"

void backend_fail(struct restconf_call *call, int err, const struct fabric_error *error)
{
	static const struct {
		int err;
		enum restconf_error tag;
	} tags[] = {
		{ -EINVAL, RESTCONF_INVALID_VALUE }, { -ENOENT, RESTCONF_NOT_FOUND },
		{ -EEXIST, RESTCONF_DATA_EXISTS },   { -EBUSY, RESTCONF_IN_USE },
		{ -EAGAIN, RESTCONF_BUSY },
	};
	enum restconf_error tag = RESTCONF_OPERATION_FAILED;
	char line[32] = "";

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		if (tags[i].err == err)
			tag = tags[i].tag;
	if (error->line)
		snprintf(line, sizeof(line), "line %u: ", error->line);
	restconf_fail(call, tag, *error->path ? error->path : NULL, "%s%s", line,
		      *error->message ? error->message : strerror(-err));
}

static void wait_for_nodes(struct change *change)
{
	const char *pod = model_string(change->input, "pod");
	char topic[WAITER_TOPIC_MAX];

	snprintf(topic, sizeof(topic), "%s %s", change->input->schema->name, pod ? pod : "");
	restconf_end_turn(change->call);
	waiters_add(change->manager, change->call, change->output,
		    change->diff.count ? change->plan.fabric : NULL, topic,
		    model_uint(change->input, "timeout-ms"));
	change->output = NULL;
}

static void end_change(struct change *change, int err)
{
	if (err) {
		backend_fail(change->call, err, &change->error);
	} else if (change->input) {
		wait_for_nodes(change);
	} else {
		restconf_done(change->call, NULL);
	}
	change_free(change);
}

static struct change *begin_change(struct manager *manager, struct restconf_call *call,
				   const char *how)
{
	struct change *change = change_new(manager, call, how);

	if (!change)
		restconf_fail(call, RESTCONF_OPERATION_FAILED, NULL, "out of memory");
	return change;
}

/* Whether it is inside the fabric, and neither a link nor inside one. */
static bool spares_links(const struct lysc_node *target)
{
	while (target && target->parent && target->parent->parent)
		target = target->parent;
	return target && target->parent && strcmp(target->name, "link") != 0;
}

static int excerpt(void *manager, const struct lysc_node *target, struct lyd_node **tree)
{
	return spares_links(target) ? change_copy_without_links(manager, tree) : 0;
}

static void commit_edit(void *manager, struct restconf_call *call, struct lyd_node *candidate)
{
	struct change *change = begin_change(manager, call, "edit");

	if (!change) {
		lyd_free_all(candidate);
		return;
	}
	change->tree = candidate;
	change->without_links = spares_links(restconf_target(call));
	int err = change_prepare(change);

	if (err)
		end_change(change, err);
	else
		change_commit(change, end_change);
}

static int draft_apply(struct manager *manager, struct change *change, const struct lyd_node *input)
{
	const char *text = model_string(input, "file");

	if (!strncmp(text, "\ufeff", 3))
		text += 3;
	int err = model_parse(manager->yang, text, &change->tree, &change->error);

	return err ? err : pods_keep_owned(manager, change, true);
}

/* Keeps the revision before the newest that was not a scheduler's. */
static void find_undo(void *target, const struct store_revision *revision)
{
	if (!revision->owned_only)
		*(uint32_t *)target = revision->number - 1;
}

static int draft_rollback(struct manager *manager, struct change *change,
			  const struct lyd_node *input)
{
	uint32_t revision = model_uint(input, "revision");
	char *text;

	if (!model_child(input, "revision") &&
	    store_history(manager->store, STORE_REVISIONS_KEPT, find_undo, &revision)) {
		fabric_fail(&change->error, "%s", store_error(manager->store));
		return -EIO;
	}
	if (!revision) {
		fabric_fail(&change->error, "there is no %s to go back to; see the history",
			    model_child(input, "revision") ? "revision 0"
							   : "earlier configuration");
		return -ENOENT;
	}
	int err = change_recall(manager, revision, &text, &change->error);

	if (err)
		return err;
	snprintf(change->how, sizeof(change->how), "config-rollback to %u", revision);
	err = model_parse(manager->yang, text, &change->tree, &change->error);
	free(text);
	return err ? err : pods_keep_owned(manager, change, false);
}

typedef int drafter(struct manager *manager, struct change *change, const struct lyd_node *input);

static int prepare_change(struct change *change, drafter *draft)
{
	const char *file = model_string(change->input, "file");

	change->output = output_root(change->manager->yang, change->input->schema->name);
	int err = change->output ? draft(change->manager, change, change->input) : -ENOMEM;

	if (err)
		return err;
	err = change_prepare(change);
	if (err == -EINVAL && file)
		model_locate(file, &change->error);
	output_bool(change->output, "changed", change->diff.count);
	return err;
}

static void run_change(struct manager *manager, struct restconf_call *call,
		       const struct lyd_node *input, drafter *draft)
{
	struct change *change = begin_change(manager, call, input->schema->name);

	if (!change)
		return;
	change->input = input;
	int err = prepare_change(change, draft);

	if (err) {
		end_change(change, err);
	} else if (model_bool(input, "dry-run")) {
		output_uint(change->output, "revision", manager->stored.revision);
		restconf_done(call, change->output);
		change->output = NULL;
		change_free(change);
	} else if (change->without_links || restconf_permit_change(call, change->tree)) {
		/* Whoever may call a pod's operation may do all that it can do. */
		change_commit(change, end_change);
	} else {
		change_free(change);
	}
}

static void list_revision(void *output, const struct store_revision *revision)
{
	struct lyd_node *entry = output_numbered_entry(output, "entry", revision->number);

	output_time(entry, "time", revision->time_ms);
	output_string(entry, "user", revision->user);
	output_string(entry, "summary", revision->summary);
}

static int ask_history(struct manager *manager, const struct lyd_node *input,
		       struct lyd_node *output, struct fabric_error *error)
{
	int err = store_history(manager->store, model_uint(input, "limit"), list_revision, output);

	if (err)
		fabric_fail(error, "%s", store_error(manager->store));
	return err;
}

/* Takes the text. */
static int output_file(struct lyd_node *output, char *text)
{
	struct json_error error = { 0 };
	struct json_object *document = json_parse(text, strlen(text), &error);
	char *file = NULL;
	bool made = document && asprintf(&file, "%s\n", json_print_pretty(document)) > 0;

	if (made) {
		output_string(output, "file", file);
		free(file);
	}
	json_object_put(document);
	free(text);
	return made ? 0 : -ENOMEM;
}

static int ask_config(struct manager *manager, const struct lyd_node *input,
		      struct lyd_node *output, struct fabric_error *error)
{
	uint32_t revision = model_child(input, "revision") ? model_uint(input, "revision")
							   : manager->stored.revision;
	char *text;
	int err = change_recall(manager, revision, &text, error);

	return err ? err : output_file(output, text);
}

static const struct fabric_node *named_node(const struct manager *manager,
					    const struct lyd_node *input, const char *leaf,
					    struct fabric_error *error)
{
	return fabric_need_node(manager->plan.fabric, model_string(input, leaf), error);
}

static int ask_slice(struct manager *manager, const struct lyd_node *input, struct lyd_node *output,
		     struct fabric_error *error)
{
	const struct fabric_node *node = named_node(manager, input, "node", error);
	char *text;

	if (!node)
		return -ENOENT;
	if (!node->managed)
		return fabric_fail(error, "%s is unmanaged, so it has no slice", node->name);
	int err = slice_standalone(&manager->plan, node, manager->stored.revision, &text);

	return err ? err : output_file(output, text);
}

static int ask_trace(struct manager *manager, const struct lyd_node *input, struct lyd_node *output,
		     struct fabric_error *error)
{
	const struct fabric_node *from = named_node(manager, input, "from", error);
	const struct fabric_node *to = from ? named_node(manager, input, "to", error) : NULL;

	return to ? trace_paths(manager, from, to, output) : -ENOENT;
}

typedef int asker(struct manager *manager, const struct lyd_node *input, struct lyd_node *output,
		  struct fabric_error *error);

static void run_question(struct manager *manager, struct restconf_call *call,
			 const struct lyd_node *input, asker *ask)
{
	struct lyd_node *output = output_root(manager->yang, input->schema->name);
	struct fabric_error error = { 0 };
	int err = output ? ask(manager, input, output, &error) : -ENOMEM;

	if (err) {
		lyd_free_all(output);
		backend_fail(call, err, &error);
	} else {
		restconf_done(call, output);
	}
}

static void run_wait(struct manager *manager, struct restconf_call *call,
		     const struct lyd_node *input)
{
	uint32_t since = model_uint(input, "since");
	struct fabric_error error = { 0 };
	struct fabric *before = NULL;
	struct lyd_node *tree = NULL;
	char *text = NULL;
	int err = 0;

	if (since && since != manager->stored.revision)
		err = change_recall(manager, since, &text, &error);
	if (!err && text)
		err = model_read(manager->yang, text, &tree, &before, &error);
	if (err)
		backend_fail(call, err, &error);
	else
		waiters_add(manager, call, output_root(manager->yang, "wait"), before, "",
			    model_uint(input, "timeout-ms"));
	fabric_free(before);
	lyd_free_all(tree);
	free(text);
}

/* Each row has one of the three functions. */
static const struct operation {
	const char *name;
	drafter *draft;
	asker *ask;
	void (*run)(struct manager *manager, struct restconf_call *call,
		    const struct lyd_node *input);
	bool reads_store;
	bool takes_turn; /* as drafts do */
} operations[] = {
	{ "pod-create", .draft = pod_create },
	{ "pod-delete", .draft = pod_delete },
	{ "pod-add", .draft = pod_add },
	{ "pod-move", .draft = pod_move },
	{ "pod-remove", .draft = pod_remove },
	{ "pod-encrypt", .draft = pod_encrypt },
	{ "pod-rekey", .run = secrets_rekey, .takes_turn = true },
	{ "link-rekey", .run = secrets_rekey, .takes_turn = true },
	{ "config-apply", .draft = draft_apply },
	{ "config-rollback", .draft = draft_rollback, .reads_store = true },
	{ "config-history", .ask = ask_history, .reads_store = true },
	{ "config-get", .ask = ask_config, .reads_store = true },
	{ "config-slice", .ask = ask_slice },
	{ "trace", .ask = ask_trace },
	{ "wait", .run = run_wait, .reads_store = true },
	{ "events", .run = events_list, .reads_store = true },
	{ "link-drain", .run = maintenance_run, .takes_turn = true },
	{ "link-restore", .run = maintenance_run, .takes_turn = true },
	{ "link-reset", .run = maintenance_run, .takes_turn = true },
	{ "link-test", .run = link_test_run },
	{ "node-drain", .run = maintenance_run, .takes_turn = true },
	{ "node-restore", .run = maintenance_run, .takes_turn = true },
	{ "node-reset", .run = maintenance_run, .takes_turn = true },
	{ "pod-reset", .run = pod_reset_run },
};

static const struct operation *find_operation(const struct lysc_node *schema)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (!strcmp(operations[i].name, schema->name))
			return &operations[i];
	return NULL;
}

static bool is_edit(const struct lysc_node *schema)
{
	const struct operation *operation = find_operation(schema);

	return operation && (operation->draft || operation->takes_turn);
}

static void perform(struct manager *manager, struct restconf_call *call,
		    const struct lyd_node *input)
{
	const struct operation *operation = find_operation(input->schema);

	if (operation->draft)
		run_change(manager, call, input, operation->draft);
	else if (operation->ask)
		run_question(manager, call, input, operation->ask);
	else
		operation->run(manager, call, input);
}

struct reading {
	struct store_reader reader;
	struct manager *manager;
	struct restconf_call *call;
	const struct lyd_node *input;
};

static void on_store_idle(struct store_reader *reader)
{
	struct reading *reading = container_of(reader, struct reading, reader);

	perform(reading->manager, reading->call, reading->input);
	free(reading);
}

/* Reading during a write would stop the event loop for as long as the disk takes. */
static void perform_when_idle(struct manager *manager, struct restconf_call *call,
			      const struct lyd_node *input)
{
	struct reading *reading = malloc(sizeof(*reading));

	if (!reading) {
		restconf_fail(call, RESTCONF_OPERATION_FAILED, NULL, "out of memory");
		return;
	}
	*reading = (struct reading){ { .read = on_store_idle }, manager, call, input };
	store_when_idle(manager->store, &reading->reader);
}

static void run_operation(void *manager, struct restconf_call *call, const struct lyd_node *input)
{
	const struct operation *operation = find_operation(input->schema);

	if (!operation)
		restconf_fail(call, RESTCONF_NOT_SUPPORTED, NULL,
			      "the operation %s is not implemented", input->schema->name);
	else if (operation->reads_store)
		perform_when_idle(manager, call, input);
	else
		perform(manager, call, input);
}

static struct restconf_running running(void *context)
{
	const struct manager *manager = context;

	return (struct restconf_running){ manager->tree, manager->stored.revision,
					  manager->modified };
}

static int state(void *manager, const struct restconf_demand *demand, struct lyd_node **tree)
{
	return state_build(manager, demand, tree);
}

/* A standby only says who leads. */
static const char *unavailable(void *manager, const struct lysc_node *target)
{
	const struct lysc_node *managers = lys_find_path(((struct manager *)manager)->yang, NULL,
							 "/" MODEL_MODULE ":state/managers", 0);

	while (target && target != managers)
		target = target->parent;
	return target || leadership_role(manager) != STORE_STANDBY ? NULL
								   : leadership_refusal(manager);
}

struct restconf_backend backend_of(struct manager *manager)
{
	return (struct restconf_backend){ .context = manager,
					  .running = running,
					  .state = state,
					  .commit = commit_edit,
					  .is_edit = is_edit,
					  .excerpt = excerpt,
					  .unavailable = unavailable,
					  .operation = run_operation };
}
