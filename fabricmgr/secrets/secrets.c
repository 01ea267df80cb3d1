#include "fabricmgr/secrets/secrets.h"

#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/log.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/events.h"
#include "fabricmgr/leadership.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/secrets/holders.h"
#include "fabricmgr/secrets/occasion.h"
#include "model/model.h"

/* Between two looks: while nodes are answering, while one is awaited, and after a failure. */
#define QUICK_MS 20
#define SLOW_MS	 250
#define RETRY_MS 2000

struct secrets {
	struct event *timer;
	struct ledger *latest; /* the last one that is being stored, or NULL */
	unsigned writes;
	uint64_t quick_until;
	bool failing;
};

struct saving {
	struct store_write write;
	struct manager *manager;
	struct ledger *ledger;
	char *text;
	struct restconf_call *call; /* or NULL */
	struct lyd_node *output;
};

/* Rings are numbered up to the count of pods. The first is the links', which NULL stands for. */
static const struct fabric_pod *pod_of_ring(const struct fabric *fabric, uint32_t ring)
{
	return ring ? &fabric->pods[ring - 1] : NULL;
}

static struct rotation *rotation_in(const struct plan *plan, const struct fabric_pod *pod)
{
	return ledger_of(plan->ledger, plan->fabric, pod);
}

static void look_in(struct secrets *secrets, unsigned ms)
{
	struct timeval delay = timeval_ms(ms);

	evtimer_add(secrets->timer, &delay);
}

static bool has_changed(const struct plan *before, const struct plan *after,
			const struct fabric_pod *pod)
{
	const struct fabric_pod *old = pod ? fabric_pod(before->fabric, pod->name) : NULL;

	return rotation_in(after, pod)->serial >
	       (pod && !old ? 0 : rotation_in(before, old)->serial);
}

void secrets_spread(struct manager *manager, const struct plan *next)
{
	for (uint32_t ring = 0; ring <= next->fabric->pod_count; ring++) {
		const struct fabric_pod *pod = pod_of_ring(next->fabric, ring);
		const struct fabric_node *holder;

		if (!has_changed(&manager->plan, next, pod))
			continue;
		if (pod)
			contexts_review(manager);
		manager->secrets->quick_until = clock_now() + 2 * ROTATION_LINGER;
		for (uint32_t at = 0; (holder = holders_next(next->fabric, pod, &at));) {
			struct node *node = nodes_find(manager, holder->name);

			if (node)
				node_touch(manager, node,
					   1u << (node->knows_keys ? SLICE_KEYS : SLICE_PEERS));
		}
	}
}

__attribute__((format(printf, 4, 5))) static void tell(struct manager *manager,
						       const struct fabric_pod *pod,
						       enum severity severity, const char *format,
						       ...)
{
	char text[2 * HOLDERS_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	events_add(manager, severity, severity == EVENT_INFO ? "key-change" : "key-lagging",
		   pod ? pod->name : manager->plan.fabric->name, "%s%s: %s",
		   pod ? "encryption of pod " : "authentication of links", pod ? pod->name : "",
		   text);
}

static void tell_beginnings(struct manager *manager, const struct plan *before, const char *user)
{
	static const char *const causes[] = { [CAUSE_CONFIGURED] = "to turn it on",
					      [CAUSE_SCHEDULE] = "on schedule",
					      [CAUSE_LEAVER] = "since a node has left",
					      [CAUSE_REQUEST] = "at the request of " };

	for (uint32_t ring = 0; ring <= manager->plan.fabric->pod_count; ring++) {
		const struct fabric_pod *pod = pod_of_ring(manager->plan.fabric, ring);
		const struct rotation *rotation = rotation_in(&manager->plan, pod);

		if (!rotation->cause || !has_changed(before, &manager->plan, pod))
			continue;
		if (rotation->target)
			tell(manager, pod, EVENT_INFO, "key %u is made %s%s", rotation->target,
			     causes[rotation->cause], rotation->cause == CAUSE_REQUEST ? user : "");
		else
			tell(manager, pod, EVENT_INFO, "it is being turned off");
	}
}

static void end_write(struct secrets *secrets, unsigned next_look_ms)
{
	if (--secrets->writes)
		return;
	secrets->latest = NULL;
	look_in(secrets, next_look_ms);
}

static void answer(struct saving *saving)
{
	const struct store_write *write = &saving->write;

	if (!write->err) {
		restconf_done(saving->call, saving->output);
		return;
	}
	lyd_free_all(saving->output);
	restconf_fail(saving->call,
		      write->err == -EAGAIN ? RESTCONF_BUSY : RESTCONF_OPERATION_FAILED, NULL,
		      "%s: %s", store_verdict(write->err), write->error);
}

static void on_saved(struct store_write *write)
{
	struct saving *saving = container_of(write, struct saving, write);
	struct manager *manager = saving->manager;
	struct plan other = { .fabric = manager->plan.fabric, .ledger = saving->ledger };

	if (!write->err) {
		secrets_spread(manager, &other);
		other.ledger = manager->plan.ledger;
		manager->plan.ledger = saving->ledger;
		tell_beginnings(manager, &other, saving->call ? restconf_user(saving->call) : "");
	} else if (!saving->call && !manager->secrets->failing) {
		log_warning("keys stay as they are until the store takes changes: %s",
			    write->error);
	}
	manager->secrets->failing = write->err;
	end_write(manager->secrets, write->err ? RETRY_MS : QUICK_MS);
	if (saving->call)
		answer(saving);
	ledger_free(other.ledger);
	ledger_free_text(saving->text);
	free(saving);
}

/* Takes the ledger and the output, unless it returns -ENOMEM. */
static int save(struct manager *manager, struct ledger *ledger, struct restconf_call *call,
		struct lyd_node *output)
{
	struct saving *saving = malloc(sizeof(*saving));
	char *text = saving ? ledger_print(ledger, manager->plan.fabric) : NULL;

	if (!text) {
		free(saving);
		return -ENOMEM;
	}
	*saving = (struct saving){ { .record = { LEDGER_RECORD, text }, .done = on_saved },
				   manager,
				   ledger,
				   text,
				   call,
				   output };
	manager->secrets->latest = ledger;
	manager->secrets->writes++;
	store_write(manager->store, &saving->write);
	return 0;
}

/* Writes are made in order, so each builds on the one before. */
static struct ledger *draft_for(const struct manager *manager, const struct fabric *fabric)
{
	const struct ledger *latest = manager->secrets->latest;

	return ledger_next(latest ? latest : manager->plan.ledger, manager->plan.fabric, fabric);
}

static bool loses_secrets(const struct plan *running, const struct fabric *next)
{
	for (uint32_t i = 0; i < running->fabric->pod_count; i++)
		if (running->ledger->pods[i].generation &&
		    !fabric_pod(next, running->fabric->pods[i].name))
			return true;
	return false;
}

int secrets_draft(struct manager *manager, struct plan *next, char **record)
{
	bool differs = manager->secrets->latest || loses_secrets(&manager->plan, next->fabric);

	next->ledger = draft_for(manager, next->fabric);
	if (!next->ledger)
		return -ENOMEM;
	for (uint32_t ring = 0; ring <= next->fabric->pod_count; ring++) {
		const struct fabric_pod *pod = pod_of_ring(next->fabric, ring);
		int err = occasion_follow(manager, next, pod);

		if (err)
			return err;
		differs |= rotation_in(next, pod)->serial == next->ledger->serial;
	}
	*record = differs ? ledger_print(next->ledger, next->fabric) : NULL;
	if (differs && !*record)
		return -ENOMEM;
	manager->secrets->writes++;
	return 0;
}

void secrets_resume(struct manager *manager, const struct plan *before)
{
	if (before)
		tell_beginnings(manager, before, "");
	end_write(manager->secrets, QUICK_MS);
}

static void conclude(struct manager *manager, const struct fabric_pod *pod,
		     struct rotation *rotation)
{
	char names[HOLDERS_TEXT_MAX];

	rotation->open = false;
	if (rotation->target)
		tell(manager, pod, EVENT_INFO, "only key %u is accepted", rotation->target);
	else
		tell(manager, pod, EVENT_INFO, "it is off");
	if (rotation->warned && *holders_lagging(manager, pod, names))
		tell(manager, pod, EVENT_WARNING, "cut off until the manager reaches them: %s",
		     names);
}

static bool may_step(struct manager *manager, const struct fabric_pod *pod,
		     struct rotation *rotation, uint64_t now)
{
	bool overdue = now - rotation->began >= manager->plan.fabric->security.grace_s * SEC;
	char names[HOLDERS_TEXT_MAX];

	if (overdue && !rotation->warned && !holders_ready(manager, pod, false) &&
	    holders_ready(manager, pod, true)) {
		rotation->warned = true;
		tell(manager, pod, EVENT_WARNING, "the change of key %s %s",
		     rotation->urgent ? "goes on without" : "waits for",
		     holders_lagging(manager, pod, names));
	}
	return holders_ready(manager, pod, overdue && rotation->urgent) &&
	       rotation_confirm(rotation, now);
}

/* Makes `*next` when the first ring has to change. Returns 0 or a negative errno. */
static int review(struct manager *manager, const struct fabric_pod *pod, struct ledger **next)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct rotation *rotation = rotation_in(&manager->plan, pod);
	bool walks = rotation_walks(rotation);
	enum rotation_cause cause =
		rotation->open ? CAUSE_NONE : occasion_due(fabric, pod, rotation);

	if (rotation->open && !walks && holders_ready(manager, pod, true))
		conclude(manager, pod, rotation);
	bool acts = walks ? may_step(manager, pod, rotation, clock_now()) : cause != CAUSE_NONE;

	if (acts && !*next && !(*next = draft_for(manager, fabric)))
		return -ENOMEM;
	if (!*next)
		return 0;

	struct rotation *draft = ledger_of(*next, fabric, pod);

	*draft = *rotation;
	if (!acts)
		return 0;
	if (cause)
		return occasion_renew(*next, draft, cause, false);
	rotation_step(draft);
	draft->serial = (*next)->serial;
	return 0;
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct manager *manager = context;
	struct secrets *secrets = manager->secrets;
	bool leads = leadership_role(manager) == STORE_LEADER;
	struct ledger *next = NULL;
	int err = 0;

	if (secrets->writes)
		return;
	for (uint32_t ring = 0; leads && !err && ring <= manager->plan.fabric->pod_count; ring++)
		err = review(manager, pod_of_ring(manager->plan.fabric, ring), &next);
	if (next && !err && !(err = save(manager, next, NULL, NULL)))
		return;
	ledger_free(next);
	look_in(secrets, err ? RETRY_MS : clock_now() < secrets->quick_until ? QUICK_MS : SLOW_MS);
}

static bool may_rekey(const struct fabric *fabric, const char *name, struct restconf_call *call)
{
	const struct fabric_pod *pod = name ? fabric_pod(fabric, name) : NULL;
	struct suggestion hint;

	if (name && !pod)
		restconf_fail(call, RESTCONF_NOT_FOUND, NULL, "there is no pod \"%s\"%s", name,
			      fabric_hint_pod(fabric, name, &hint));
	else if (pod && !pod->encrypt)
		restconf_fail(call, RESTCONF_INVALID_VALUE, NULL,
			      "pod %s is not encrypted; 'ttpcli pod encrypt %s on' makes it so",
			      name, name);
	else if (!pod && (!fabric->security.authenticate_links || !fabric->node_count))
		restconf_fail(call, RESTCONF_INVALID_VALUE, NULL, "links have no key: %s",
			      fabric->node_count ? "\"authenticate-links\" is false"
						 : "the fabric has no nodes");
	else
		return true;
	return false;
}

void secrets_rekey(struct manager *manager, struct restconf_call *call,
		   const struct lyd_node *input)
{
	const struct fabric *fabric = manager->plan.fabric;
	const char *name = model_string(input, "pod");

	if (!may_rekey(fabric, name, call))
		return;

	struct lyd_node *output = output_root(manager->yang, input->schema->name);
	struct ledger *next = output ? draft_for(manager, fabric) : NULL;
	struct rotation *rotation =
		next ? ledger_of(next, fabric, name ? fabric_pod(fabric, name) : NULL) : NULL;
	int err = next ? occasion_renew(next, rotation, CAUSE_REQUEST,
					name || model_bool(input, "force"))
		       : -ENOMEM;

	if (!err) {
		output_uint(output, "generation", rotation->generation);
		err = save(manager, next, call, output);
	}
	if (!err)
		return;
	ledger_free(next);
	lyd_free_all(output);
	restconf_fail(call, RESTCONF_OPERATION_FAILED, NULL, "cannot make a key: %s",
		      strerror(-err));
}

static int restore(struct manager *manager)
{
	struct json_error error = { 0 };
	char *text = NULL;
	int err = store_get(manager->store, LEDGER_RECORD, &text);

	if (err && err != -ENOENT) {
		log_error("cannot read the secrets: %s", store_error(manager->store));
		return err;
	}
	err = ledger_read(manager->plan.ledger, manager->plan.fabric, text, &error);
	ledger_free_text(text);
	if (err)
		log_error("cannot use the store's secrets: %s; if a newer fabricmgr wrote them, "
			  "upgrade this one, or else restore the store from a backup",
			  error.text);
	for (uint32_t ring = 0; ring <= manager->plan.fabric->pod_count; ring++)
		rotation_in(&manager->plan, pod_of_ring(manager->plan.fabric, ring))->began =
			clock_now();
	return err;
}

int secrets_open(struct manager *manager)
{
	struct secrets *secrets = manager->secrets = calloc(1, sizeof(*secrets));

	manager->plan.ledger = ledger_new(manager->plan.fabric);
	if (secrets)
		secrets->timer = evtimer_new(manager->base, on_timer, manager);
	if (!secrets || !secrets->timer || !manager->plan.ledger)
		return -ENOMEM;
	look_in(secrets, 0);
	return restore(manager);
}

void secrets_close(struct manager *manager)
{
	if (manager->secrets && manager->secrets->timer)
		event_free(manager->secrets->timer);
	free(manager->secrets);
	manager->secrets = NULL;
}
