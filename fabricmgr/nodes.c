#include "fabricmgr/nodes.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "fabricmgr/connection.h"
#include "fabricmgr/events.h"
#include "fabricmgr/health/steps.h"
#include "fabricmgr/links.h"
#include "fabricmgr/requests.h"
#include "fabricmgr/secrets/ledger.h"
#include "fabricmgr/telemetry/counters.h"
#include "fabricmgr/waiters.h"

/* Cutting slices yields to the event loop this often. */
#define TURN_NS	       (2 * MSEC)
#define RETRY_DELAY_MS 10000

struct nodes {
	struct node *by_name;
	struct list queue; /* those with stale tables and no message in flight */
	struct event *work, *retry;
	uint64_t generation;
	struct histogram slice_times;
};

struct node *nodes_find(const struct manager *manager, const char *name)
{
	struct node *found;

	HASH_FIND_STR(manager->nodes->by_name, name, found);
	return found;
}

struct node *nodes_first(const struct manager *manager)
{
	return manager->nodes->by_name;
}

const struct fabric_node *node_config(const struct manager *manager, const struct node *node)
{
	const struct fabric_node *config = fabric_node(manager->plan.fabric, node->name);

	return config && config->managed ? config : NULL;
}

bool nodes_busy(const struct manager *manager)
{
	return !list_empty(&manager->nodes->queue);
}

const struct histogram *nodes_slice_times(const struct manager *manager)
{
	return &manager->nodes->slice_times;
}

bool node_is_current(const struct node *node)
{
	return node && node->has_slice && !node->stale_tables && !node->awaiting_ack;
}

bool node_has_applied(const struct node *node, uint32_t revision)
{
	return node_is_current(node) || (node && node->has_applied && node->applied >= revision);
}

static void enqueue(struct manager *manager, struct node *node)
{
	if (!node->stale_tables || node->awaiting_ack)
		return;
	list_append_once(&manager->nodes->queue, &node->in_queue);
	timer_ensure(manager->nodes->work, 0);
}

void node_touch(struct manager *manager, struct node *node, unsigned tables)
{
	if (node_is_current(node)) {
		node->applied = manager->stored.revision;
		node->ledger_applied = manager->plan.ledger->serial + 1;
	}
	node->stale_tables |= tables;
	enqueue(manager, node);
}

static void forget_slice(struct node *node)
{
	slice_clear(&node->slice);
	node->generation = 0;
	node->has_slice = node->awaiting_ack = false;
}

static void free_node(struct node *node)
{
	requests_fail(node);
	list_remove(&node->in_queue);
	slice_clear(&node->slice);
	report_clear(&node->ports);
	counters_forget(node);
	free(node);
}

static void destroy(struct manager *manager, struct node *node)
{
	assert(manager->nodes->by_name);
	HASH_DEL(manager->nodes->by_name, node);
	free_node(node);
}

static void refresh(struct manager *manager, struct node *node)
{
	const struct fabric_node *config = node_config(manager, node);
	const struct slice_stamp stamp = { .store = manager->stored.identity,
					   .epoch = manager->stored.epoch,
					   .generation = manager->nodes->generation + 1,
					   .base = node->generation,
					   .keyless = !node->knows_keys };
	unsigned tables = node->generation ? node->stale_tables : SLICE_ALL;
	char *message;

	list_remove(&node->in_queue);
	node->stale_tables = 0;
	if (!node->connection && !config) {
		destroy(manager, node);
		return;
	}
	if (!node->connection && !node->has_slice)
		return;
	/* A manager that was started on the wrong directory must not stop a running fabric. */
	if (!manager->stored.revision && node->id)
		return;
	if (slice_update(&node->slice, &manager->plan, config, tables, &stamp, &message)) {
		snprintf(node->error, sizeof(node->error), "the manager is out of memory");
		forget_slice(node);
		timer_ensure(manager->nodes->retry, RETRY_DELAY_MS);
	} else if (message && node->connection) {
		node->generation = ++manager->nodes->generation;
		node->sent = manager->stored.revision;
		node->ledger_sent = manager->plan.ledger->serial + 1;
		node->sent_at = clock_now();
		node->has_slice = node->awaiting_ack = true;
		connection_send(node->connection, message);
	} else if (message) {
		forget_slice(node);
	}
	free(message);
}

static void on_work(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct manager *manager = context;
	struct list *queue = &manager->nodes->queue;
	uint64_t end = clock_now() + TURN_NS;

	list_for_each(node, queue, struct node, in_queue) {
		refresh(manager, node);
		if (clock_now() >= end)
			break;
	}
	if (!list_empty(queue))
		timer_ensure(manager->nodes->work, 0);
	waiters_poke(manager);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *manager)
{
	for (struct node *node = nodes_first(manager); node; node = node->hh.next)
		if (node->connection && !node->has_slice)
			node_touch(manager, node, SLICE_ALL);
}

int nodes_open(struct manager *manager)
{
	struct nodes *nodes = manager->nodes = calloc(1, sizeof(*nodes));

	if (!nodes)
		return -ENOMEM;
	list_init(&nodes->queue);
	nodes->work = evtimer_new(manager->base, on_work, manager);
	nodes->retry = evtimer_new(manager->base, on_retry, manager);
	return nodes->work && nodes->retry ? 0 : -ENOMEM;
}

void nodes_close(struct manager *manager)
{
	struct nodes *nodes = manager->nodes;

	if (!nodes)
		return;
	struct node *node = nodes->by_name;

	HASH_CLEAR(hh, nodes->by_name);
	for (struct node *next; node; node = next) {
		next = node->hh.next;
		free_node(node);
	}
	if (nodes->work)
		event_free(nodes->work);
	if (nodes->retry)
		event_free(nodes->retry);
	free(nodes);
}

struct node *node_arrive(struct manager *manager, const char *name, struct connection *connection)
{
	struct node *node = nodes_find(manager, name);

	if (!node) {
		node = calloc(1, sizeof(*node));
		if (!node)
			return NULL;
		snprintf(node->name, sizeof(node->name), "%s", name);
		list_init(&node->in_queue);
		list_init(&node->requests);
		HASH_ADD_STR(manager->nodes->by_name, name, node);
	}
	node->connection = connection;
	node->error[0] = node->pending_restart[0] = '\0';
	node_touch(manager, node, SLICE_ALL);
	forget_slice(node);
	/* It may have lost its disk, or have ignored the secrets before an upgrade. */
	node->ledger_applied = 0;
	return node;
}

static void review_links(struct manager *manager, const struct node *node)
{
	const struct fabric_node *config = node_config(manager, node);

	for (uint32_t i = 0; config && i < config->port_count; i++)
		links_review(manager, config->ports[i]->link);
}

int node_report(struct manager *manager, struct node *node, struct json_object *message,
		struct json_error *error)
{
	struct json_object *ports = json_get(message, "ports", json_type_object, error);
	const struct fabric_node *config = node_config(manager, node);
	bool first = !node->ports;

	if (json_object_object_get_ex(message, "pending-restart", NULL))
		report_text(node->pending_restart, sizeof(node->pending_restart), message,
			    "pending-restart", error);
	if (steps_report(manager, node, message, error) || !ports)
		return json_failed(error) ? -EINVAL : 0;
	json_object_object_foreach(ports, name, row) {
		const struct fabric_port *port = config ? fabric_port(config, name) : NULL;

		if (report_apply(&node->ports, name, row, error))
			return -EINVAL;
		if (port && !first)
			links_review(manager, port->link);
	}
	if (first)
		review_links(manager, node);
	return 0;
}

int node_acknowledge(struct manager *manager, struct node *node, struct json_object *ack,
		     struct json_error *error)
{
	uint64_t generation = json_need_uint(ack, "generation", 1, UINT64_MAX, error);
	char cause[sizeof(node->error)];

	report_text(cause, sizeof(cause), ack, "error", error);
	if (json_failed(error))
		return -EINVAL;
	if (!node->awaiting_ack || generation != node->generation)
		return json_fail(error, "an ack for a generation that is not in flight");
	histogram_add(&manager->nodes->slice_times, clock_now() - node->sent_at);
	node->awaiting_ack = false;
	if (*cause && strcmp(cause, node->error) != 0)
		events_add(manager, EVENT_WARNING, "slice-refused", node->name,
			   "node %s refused its slice, and keeps the old one: %s", node->name,
			   cause);
	memcpy(node->error, cause, sizeof(cause));
	if (*cause) {
		forget_slice(node);
		timer_ensure(manager->nodes->retry, RETRY_DELAY_MS);
	} else {
		node->applied = node->sent;
		node->ledger_applied = node->ledger_sent;
		node->has_applied = true;
	}
	enqueue(manager, node);
	waiters_poke(manager);
	return 0;
}

void node_leave(struct manager *manager, struct node *node)
{
	node->connection = NULL;
	requests_fail(node);
	counters_forget(node);
	if (node->awaiting_ack)
		forget_slice(node);
	report_clear(&node->ports);
	review_links(manager, node);
	waiters_poke(manager);
	if (node_config(manager, node))
		enqueue(manager, node);
	else
		destroy(manager, node);
}
