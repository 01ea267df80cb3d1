#include "fabricmgr/links.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "common/log.h"
#include "fabricmgr/events.h"
#include "fabricmgr/nodes.h"

/* Long enough to hear from both ends, and from all neighbours of a dead switch. */
#define REROUTE_DELAY_MS 2
/* Links that are coming up are not urgent, and at a cold start thousands do so at once. */
#define CALM_DELAY_MS  200
#define SAVE_DELAY_MS  100
#define RETRY_DELAY_MS 5000
/* A JSON object with a member for each link that routes avoid. */
#define AVOIDED_RECORD "avoided-links"

struct links {
	struct link_status *statuses;
	struct event *reroute, *reroute_calmly, *save;
	bool routes_stale;
	struct store_write write;
	struct json_object *saving; /* what it writes, or NULL */
};

const struct link_status *link_status(const struct manager *manager, const struct fabric_link *link)
{
	return &manager->links->statuses[link - manager->plan.fabric->links];
}

static const struct node *reporter(const struct manager *manager, const struct fabric_port *port)
{
	const struct node *node = port->node->managed ? nodes_find(manager, port->node_name) : NULL;

	return node && node->connection ? node : NULL;
}

static const struct port_report *report_of(const struct manager *manager,
					   const struct fabric_port *port)
{
	const struct node *node = reporter(manager, port);

	return node ? report_find(node->ports, port->name) : NULL;
}

enum link_state link_end_state(const struct manager *manager, const struct fabric_port *port)
{
	const struct port_report *report = report_of(manager, port);

	if (report)
		return report->state;
	return reporter(manager, port) ? LINK_TRAINING : LINK_UNKNOWN;
}

static void explain_unknown(const struct fabric_link *link, char *text)
{
	const struct fabric_node *a = link->ends[0].node, *b = link->ends[1].node;

	if (a->managed && b->managed)
		snprintf(text, LINK_TEXT_MAX, "neither %s nor %s is connected to the manager",
			 a->name, b->name);
	else if (a->managed || b->managed)
		snprintf(text, LINK_TEXT_MAX, "%s is not connected to the manager",
			 a->managed ? a->name : b->name);
	else
		snprintf(text, LINK_TEXT_MAX, "neither end is managed");
}

/* Where a port's cable goes, by hellos or else by LLDP. False if nobody has been heard. */
static bool name_far_end(const struct manager *manager, const struct port_report *report,
			 char *text, size_t size)
{
	const struct fabric_node *known =
		fabric_node_by_id(manager->plan.fabric, report->neighbour.id);
	const char *node = report->neighbour.node, *port = report->neighbour.port;
	char number[16];

	snprintf(number, sizeof(number), "id %u", report->neighbour.id);
	if (!*node && report->neighbour.id)
		node = known ? known->name : number;
	if (!*node) {
		node = *report->lldp.system ? report->lldp.system : report->lldp.chassis;
		port = report->lldp.port;
	}
	snprintf(text, size, "%s%s%s", node, *port ? ":" : "", port);
	return *node;
}

static void explain_end(const struct manager *manager, const struct fabric_port *port, char *text)
{
	const struct port_report *report = report_of(manager, port);
	char far[2 * REPORT_TEXT_MAX];

	if (!report)
		snprintf(text, LINK_TEXT_MAX, "%s has not opened %s yet", port->node_name,
			 port->name);
	else if (report->state == LINK_MISWIRED && name_far_end(manager, report, far, sizeof(far)))
		snprintf(text, LINK_TEXT_MAX, "%s:%s is cabled to %.200s, not to %s:%s",
			 port->node_name, port->name, far, port->far->node_name, port->far->name);
	else if (*report->reason)
		snprintf(text, LINK_TEXT_MAX, "%s:%s: %s", port->node_name, port->name,
			 report->reason);
}

const char *link_reason(const struct manager *manager, const struct fabric_link *link,
			char text[LINK_TEXT_MAX])
{
	enum link_state state = link_status(manager, link)->state;

	*text = '\0';
	if (state == LINK_UNKNOWN)
		explain_unknown(link, text);
	for (int side = 0; state > LINK_STANDBY && !*text && side < 2; side++)
		if (link_end_state(manager, &link->ends[side]) == state)
			explain_end(manager, &link->ends[side], text);
	return text;
}

/* Switches give their names in any letter case, and often with a domain. */
static bool same_name(const char *heard, const char *configured)
{
	size_t length = strlen(configured);

	return !*heard || (!strncasecmp(heard, configured, length) &&
			   (!heard[length] || heard[length] == '.'));
}

const char *link_warning(const struct manager *manager, const struct fabric_link *link,
			 char text[LINK_TEXT_MAX])
{
	const struct fabric_port *port = &link->ends[link->ends[1].node->managed];
	const struct port_report *report =
		port->far->node->managed ? NULL : report_of(manager, port);

	*text = '\0';
	if (report && !(same_name(report->lldp.system, port->far->node_name) &&
			same_name(report->lldp.port, port->far->name)))
		snprintf(text, LINK_TEXT_MAX,
			 "LLDP says that %s:%s is cabled to %.100s:%.100s, not to %s:%s",
			 port->node_name, port->name,
			 *report->lldp.system ? report->lldp.system : report->lldp.chassis,
			 report->lldp.port, port->far->node_name, port->far->name);
	return text;
}

static void announce(struct manager *manager, const struct fabric_link *link,
		     struct link_status *status)
{
	bool good = status->state <= LINK_STANDBY, expected = good && !status->announced;
	char text[LINK_TEXT_MAX];

	if (status->state != LINK_UNKNOWN && status->state != LINK_TRAINING &&
	    status->state != status->announced) {
		status->announced = status->state;
		link_reason(manager, link, text);
		if (!expected)
			events_add(manager, good ? EVENT_INFO : EVENT_WARNING, "link-state",
				   link->name, "link %s is %s%s%s", link->name,
				   link_state_name(status->state), *text ? ": " : "", text);
	}
	if (*link_warning(manager, link, text) && !status->warned)
		events_add(manager, EVENT_WARNING, "link-warning", link->name, "link %s: %s",
			   link->name, text);
	status->warned = *text;
}

void links_review(struct manager *manager, const struct fabric_link *link)
{
	struct links *links = manager->links;
	struct link_status *status = &links->statuses[link - manager->plan.fabric->links];
	enum link_state a = link_end_state(manager, &link->ends[0]);
	enum link_state b = link_end_state(manager, &link->ends[1]);
	enum link_state state = MAX(a, b);

	if (state != status->state)
		status->since_ms = wall_clock_ms();
	status->state = state;
	announce(manager, link, status);
	/* Losing touch with its ends says nothing about a link. */
	bool usable = state == LINK_UNKNOWN ? status->usable : state <= LINK_DEGRADED;

	if (usable == status->usable)
		return;
	status->usable = usable;
	links->routes_stale = true;
	if (state > LINK_TRAINING)
		timer_ensure(links->reroute, REROUTE_DELAY_MS);
	else
		timer_ensure(links->reroute_calmly, CALM_DELAY_MS);
	timer_ensure(links->save, SAVE_DELAY_MS);
}

static int compute_live_routes(struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	bool *usable = malloc(fabric->link_count + 1), all = true;

	if (!usable)
		return -ENOMEM;
	for (uint32_t i = 0; i < fabric->link_count; i++) {
		usable[i] = manager->links->statuses[i].usable;
		all &= usable[i];
	}
	struct routes *live = all ? NULL : routes_compute(fabric, usable);

	free(usable);
	if (!all && !live)
		return -ENOMEM;
	routes_free(manager->plan.live);
	manager->plan.live = live;
	return 0;
}

void links_settle(struct manager *manager)
{
	if (!manager->links->routes_stale)
		return;
	if (compute_live_routes(manager)) {
		log_error("out of memory: routes do not avoid the links that are down");
		timer_ensure(manager->links->reroute_calmly, RETRY_DELAY_MS);
		return;
	}
	manager->links->routes_stale = false;
	for (struct node *node = nodes_first(manager); node; node = node->hh.next)
		node_touch(manager, node, 1u << SLICE_ROUTES);
}

static void on_reroute(UNUSED evutil_socket_t fd, UNUSED short what, void *manager)
{
	links_settle(manager);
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
		if (!links->statuses[i].usable)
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
			.usable = !json_get_bool(avoided, fabric->links[i].name, false, &error),
		};
	json_object_put(avoided);
	free(text);
}

int links_open(struct manager *manager)
{
	struct links *links = manager->links = calloc(1, sizeof(*links));

	if (!links)
		return -ENOMEM;
	links->statuses = calloc(manager->plan.fabric->link_count + 1, sizeof(*links->statuses));
	links->reroute = evtimer_new(manager->base, on_reroute, manager);
	links->reroute_calmly = evtimer_new(manager->base, on_reroute, manager);
	links->save = evtimer_new(manager->base, on_save, manager);
	if (!links->statuses || !links->reroute || !links->reroute_calmly || !links->save)
		return -ENOMEM;
	restore(manager);
	return compute_live_routes(manager);
}

void links_close(struct manager *manager)
{
	struct links *links = manager->links;

	if (!links)
		return;
	if (links->save && evtimer_pending(links->save, NULL))
		on_save(-1, 0, manager);
	store_drain(manager->store);
	if (links->save)
		event_free(links->save);
	if (links->reroute)
		event_free(links->reroute);
	if (links->reroute_calmly)
		event_free(links->reroute_calmly);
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
	const struct link_status fresh = { .since_ms = wall_clock_ms(), .usable = true };

	for (uint32_t i = 0; i < next->link_count; i++) {
		const struct fabric_link *link = &next->links[i];
		const struct fabric_link *old = fabric_link(manager->plan.fabric, link->name);
		bool same = old && same_port(&old->ends[0], &link->ends[0]) &&
			    same_port(&old->ends[1], &link->ends[1]);

		statuses[i] = same ? *link_status(manager, old) : fresh;
	}
}

void links_install(struct manager *manager, struct link_status *statuses)
{
	const struct fabric *fabric = manager->plan.fabric;

	free(manager->links->statuses);
	manager->links->statuses = statuses;
	for (uint32_t i = 0; i < fabric->link_count; i++)
		links_review(manager, &fabric->links[i]);
	manager->links->routes_stale = true;
	links_settle(manager);
	timer_ensure(manager->links->save, SAVE_DELAY_MS);
}
