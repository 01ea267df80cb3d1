#include "fabricmgr/links.h"

#include <errno.h>
#include <stdio.h>

#include "common/log.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/events.h"
#include "fabricmgr/health/alarms.h"
#include "fabricmgr/health/decisions.h"
#include "fabricmgr/health/explain.h"
#include "fabricmgr/health/health.h"
#include "fabricmgr/health/job.h"
#include "fabricmgr/nodes.h"

/* Long enough to hear from both ends, and from all neighbours of a dead switch. */
#define REROUTE_DELAY_MS 2
/* Links that are coming up are not urgent, and at a cold start thousands do so at once. */
#define CALM_DELAY_MS  200
#define PAIRS_DELAY_MS 250
#define SAVE_DELAY_MS  100
#define RETRY_DELAY_MS 5000
/* A JSON object with a member for each link that is dead. */
#define AVOIDED_RECORD "avoided-links"

struct links {
	struct link_status *statuses;
	struct event *reroute, *reroute_calmly, *save, *pairs;
	bool unsettled, routes_stale;
	struct store_write write;
	struct json_object *saving; /* what it writes, or NULL */
};

struct link_status *link_status(const struct manager *manager, const struct fabric_link *link)
{
	return &manager->links->statuses[link - manager->plan.fabric->links];
}

static const struct node *reporter(const struct manager *manager, const struct fabric_port *port)
{
	const struct node *node = port->node->managed ? nodes_find(manager, port->node_name) : NULL;

	return node && node->connection ? node : NULL;
}

const struct port_report *link_end_report(const struct manager *manager,
					  const struct fabric_port *port)
{
	const struct node *node = reporter(manager, port);

	return node ? report_find(node->ports, port->name) : NULL;
}

enum link_state link_end_state(const struct manager *manager, const struct fabric_port *port)
{
	const struct port_report *report = link_end_report(manager, port);

	if (report)
		return report->state;
	return reporter(manager, port) ? LINK_TRAINING : LINK_UNKNOWN;
}

bool link_end_may_send(const struct manager *manager, const struct fabric_port *port)
{
	enum link_state state = link_end_state(manager, port);

	return state == LINK_UP || state == LINK_STANDBY || state == LINK_DEGRADED ||
	       state == LINK_DRAINING || state == LINK_REMOVED;
}

bool link_is_alive(const struct manager *manager, const struct fabric_port *sender)
{
	const struct link_status *status = link_status(manager, sender->link);

	return !status->dead && !status->shunned;
}

bool link_is_usable(const struct manager *manager, const struct fabric_port *sender)
{
	return link_is_alive(manager, sender) &&
	       !verdict_is_out(link_status(manager, sender->link)->from[side_of(sender)].verdict);
}

static void announce(struct manager *manager, const struct fabric_link *link,
		     struct link_status *status)
{
	bool good = status->state <= LINK_STANDBY, expected = good && !status->announced;
	char text[LINK_TEXT_MAX];

	if (status->state != LINK_UNKNOWN && status->state != LINK_TRAINING &&
	    status->state != status->announced && !status->in_work && !status->unjudged) {
		status->announced = status->state;
		status->unexplained |= !good && !status->halted;
		link_reason(manager, link, text);
		if (!expected)
			events_add(manager, good || status->halted ? EVENT_INFO : EVENT_WARNING,
				   "link-state", link->name, "link %s is %s%s%s", link->name,
				   link_state_name(status->state), *text ? ": " : "", text);
	}
	if (*link_warning(manager, link, text) && !status->warned)
		events_add(manager, EVENT_WARNING, "link-warning", link->name, "link %s: %s",
			   link->name, text);
	status->warned = *text;
}

static bool carries_nothing(enum link_state state)
{
	return state >= LINK_TRAINING && state != LINK_REMOVED;
}

/* The manager's decisions show at once, and also while no end reports. */
static enum link_state overall_state(const struct manager *manager, const struct fabric_link *link,
				     enum link_state reported)
{
	const struct link_status *status = link_status(manager, link);

	if (reported == LINK_MISWIRED)
		return reported;
	if (status->halted || (status->shunned && decisions_drain(manager, link, NULL)))
		return link_end_may_send(manager, &link->ends[0]) ||
				       link_end_may_send(manager, &link->ends[1])
			       ? LINK_DRAINING
			       : LINK_DISABLED;
	if (reported == LINK_DOWN ||
	    (link_is_steerable(link) && (!strcmp(status->from[0].fault, "silence") ||
					 !strcmp(status->from[1].fault, "silence"))))
		return LINK_DOWN;
	if (verdict_is_out(status->from[0].verdict) || verdict_is_out(status->from[1].verdict))
		return LINK_REMOVED;
	/* A node that holds a link out still uses it as its last resort. */
	if (link_is_held(status) && !status->dead)
		return LINK_DEGRADED;
	return link_is_faulty(status) ? MAX(reported, LINK_DEGRADED) : reported;
}

/* A bit for each direction that is usable, one for each that is alive, and one for a dead link. */
#define USABLE_FLAGS 3u

static uint8_t flags_of(const struct manager *manager, const struct fabric_link *link)
{
	unsigned flags = (unsigned)link_status(manager, link)->dead << 4;

	for (int side = 0; side < 2; side++)
		flags |= (unsigned)link_is_usable(manager, &link->ends[side]) << side |
			 (unsigned)link_is_alive(manager, &link->ends[side]) << (2 + side);
	return (uint8_t)flags;
}

void links_review(struct manager *manager, const struct fabric_link *link)
{
	struct links *links = manager->links;
	struct link_status *status = link_status(manager, link);
	enum link_state a = link_end_state(manager, &link->ends[0]);
	enum link_state b = link_end_state(manager, &link->ends[1]);

	status->unjudged |= health_observe(manager, link);
	if (fabric_is_unmanaged_switch(link->ends[0].node) ||
	    fabric_is_unmanaged_switch(link->ends[1].node))
		timer_ensure(links->pairs, PAIRS_DELAY_MS);
	/* Losing touch with its ends says nothing about a link. */
	if (a || b)
		status->dead = carries_nothing(a) || carries_nothing(b);
	enum link_state state = overall_state(manager, link, MAX(a, b));
	uint8_t flags = flags_of(manager, link);

	if (state != status->state)
		status->since_ms = wall_clock_ms();
	status->state = state;
	announce(manager, link, status);
	if (flags == status->flags_settled && !status->unjudged && !status->unexplained)
		return;
	if (flags != status->flags_settled)
		timer_ensure(links->save, SAVE_DELAY_MS);
	links->routes_stale |= (flags ^ status->flags_settled) & USABLE_FLAGS;
	links->unsettled = true;
	status->flags_settled = flags;
	if (status->unjudged || status->unexplained || (status->dead && state > LINK_TRAINING))
		timer_ensure(links->reroute, REROUTE_DELAY_MS);
	else
		timer_ensure(links->reroute_calmly, CALM_DELAY_MS);
}

void links_send_orders(struct manager *manager, const struct fabric_link *link)
{
	for (int side = 0; side < 2; side++) {
		struct node *node = nodes_find(manager, link->ends[side].node_name);

		if (node)
			node_touch(manager, node, 1u << SLICE_PORTS);
	}
}

static int compute_live_routes(struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	bool *usable = malloc(direction_count(fabric) + 1), all = true;

	if (!usable)
		return -ENOMEM;
	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		usable[i] = link_is_usable(manager, direction_sender(fabric, i));
		all &= usable[i];
	}
	struct routes *live = all ? NULL : routes_compute(fabric, usable);

	free(usable);
	if (!all && !live)
		return -ENOMEM;
	routes_free(manager->plan.live);
	manager->plan.live = live;
	contexts_review(manager);
	return 0;
}

/* Returns whether routes have changed. */
static bool settle(struct manager *manager)
{
	struct links *links = manager->links;

	if (!links->unsettled)
		return false;
	if (health_judge(manager) || (links->routes_stale && compute_live_routes(manager))) {
		log_error("out of memory: routes do not avoid the links that are bad");
		timer_ensure(links->reroute_calmly, RETRY_DELAY_MS);
		return false;
	}
	bool rerouted = links->routes_stale;

	links->unsettled = links->routes_stale = false;
	alarms_review(manager);
	explain_news(manager);
	return rerouted;
}

void links_settle(struct manager *manager)
{
	if (!settle(manager))
		return;
	for (struct node *node = nodes_first(manager); node; node = node->hh.next)
		node_touch(manager, node, 1u << SLICE_ROUTES);
}

void links_reconsider(struct manager *manager)
{
	manager->links->unsettled = true;
	links_settle(manager);
}

void links_shun(struct manager *manager, const struct fabric_link **links, uint32_t count,
		bool shunned)
{
	for (uint32_t i = 0; i < count; i++) {
		link_status(manager, links[i])->shunned = shunned;
		links_review(manager, links[i]);
	}
	settle(manager);
}

static void on_reroute(UNUSED evutil_socket_t fd, UNUSED short what, void *manager)
{
	links_settle(manager);
}

static void on_pairs(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct manager *manager = context;

	if (pairs_review(manager))
		timer_ensure(manager->links->pairs, PAIRS_DELAY_MS);
}

static void on_saved(struct store_write *write)
{
	struct links *links = container_of(write, struct links, write);

	json_object_put(links->saving);
	links->saving = NULL;
	if (write->err)
		timer_ensure(links->save, RETRY_DELAY_MS);
}

static void on_save(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct manager *manager = context;
	const struct fabric *fabric = manager->plan.fabric;
	struct links *links = manager->links;

	if (links->saving || !(links->saving = json_object_new_object())) {
		timer_ensure(links->save, SAVE_DELAY_MS);
		return;
	}
	for (uint32_t i = 0; i < fabric->link_count; i++)
		if (links->statuses[i].dead)
			json_set_bool(links->saving, fabric->links[i].name, true);
	const char *text = json_print(links->saving);

	links->write = (struct store_write){ .record = { AVOIDED_RECORD, text ? text : "{}" },
					     .done = on_saved };
	store_write(manager->store, &links->write);
}

/* The record only spares nodes a detour while they reconnect, so its loss is no error. */
static void restore(struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct json_object *avoided = NULL;
	struct json_error error = { 0 };
	char *text;

	if (!store_get(manager->store, AVOIDED_RECORD, &text))
		avoided = json_parse(text, strlen(text), &error);
	for (uint32_t i = 0; i < fabric->link_count; i++)
		manager->links->statuses[i] = (struct link_status){
			.since_ms = wall_clock_ms(),
			.dead = json_get_bool(avoided, fabric->links[i].name, false, &error),
		};
	json_object_put(avoided);
	free(text);
}

static void apply_drain(struct manager *manager, const struct fabric_link *link)
{
	struct link_status *status = link_status(manager, link);

	status->shunned = status->halted =
		link_is_steerable(link) && decisions_drain(manager, link, NULL);
}

/* What an earlier manager decided is no news. */
static void resume(struct manager *manager, const struct fabric_link *link)
{
	struct link_status *status = link_status(manager, link);

	apply_drain(manager, link);
	status->in_work = true;
	links_review(manager, link);
	status->in_work = false;
	status->announced = status->state;
}

int links_open(struct manager *manager)
{
	struct links *links = manager->links = calloc(1, sizeof(*links));

	if (!links)
		return -ENOMEM;
	list_init(&manager->jobs);
	manager->plan.orders = health_orders;
	manager->plan.orders_context = manager;
	links->statuses = calloc(manager->plan.fabric->link_count + 1, sizeof(*links->statuses));
	links->reroute = evtimer_new(manager->base, on_reroute, manager);
	links->reroute_calmly = evtimer_new(manager->base, on_reroute, manager);
	links->save = evtimer_new(manager->base, on_save, manager);
	links->pairs = evtimer_new(manager->base, on_pairs, manager);
	if (!links->statuses || !links->reroute || !links->reroute_calmly || !links->save ||
	    !links->pairs)
		return -ENOMEM;
	restore(manager);
	int err = decisions_open(manager);

	if (err)
		return err;
	for (uint32_t i = 0; i < manager->plan.fabric->link_count; i++)
		resume(manager, &manager->plan.fabric->links[i]);
	links->routes_stale = true;
	links_reconsider(manager);
	return 0;
}

void links_close(struct manager *manager)
{
	struct links *links = manager->links;

	if (!links)
		return;
	decisions_close(manager);
	jobs_close(manager);
	alarms_close(manager);
	if (links->save && evtimer_pending(links->save, NULL))
		on_save(-1, 0, manager);
	store_drain(manager->store);
	if (links->save)
		event_free(links->save);
	if (links->reroute)
		event_free(links->reroute);
	if (links->reroute_calmly)
		event_free(links->reroute_calmly);
	if (links->pairs)
		event_free(links->pairs);
	free(links->statuses);
	free(links);
}

static bool same_port(const struct fabric_port *a, const struct fabric_port *b)
{
	return !strcmp(a->name, b->name) && !strcmp(a->node_name, b->node_name) &&
	       a->node->managed == b->node->managed;
}

struct link_status *links_prepare(const struct fabric *next)
{
	return calloc(next->link_count + 1, sizeof(struct link_status));
}

void links_carry_over(const struct manager *manager, const struct fabric *next,
		      struct link_status *statuses)
{
	const struct link_status fresh = { .since_ms = wall_clock_ms() };

	for (uint32_t i = 0; i < next->link_count; i++) {
		const struct fabric_link *link = &next->links[i];
		const struct fabric_link *old = fabric_link(manager->plan.fabric, link->name);
		bool same = old && same_port(&old->ends[0], &link->ends[0]) &&
			    same_port(&old->ends[1], &link->ends[1]);

		statuses[i] = same ? *link_status(manager, old) : fresh;
		if (old)
			statuses[i].drain = link_status(manager, old)->drain;
	}
}

void links_install(struct manager *manager, struct link_status *statuses)
{
	const struct fabric *fabric = manager->plan.fabric;

	free(manager->links->statuses);
	manager->links->statuses = statuses;
	decisions_prune(manager);
	for (uint32_t i = 0; i < fabric->link_count; i++) {
		apply_drain(manager, &fabric->links[i]);
		links_review(manager, &fabric->links[i]);
	}
	manager->links->routes_stale = true;
	links_reconsider(manager);
	decisions_changed(manager);
	timer_ensure(manager->links->save, SAVE_DELAY_MS);
}
