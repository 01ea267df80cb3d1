#include "ttpd/context_link.h"

#include <stdlib.h>

#include "common/channel.h"
#include "common/claims.h"
#include "ttpd/claims.h"
#include "ttpd/context/planting.h"
#include "ttpd/manager_link.h"

/* Gathers a job's ranks into one message, and bounds what local programs can cause. */
#define NEWS_DELAY (1 * MSEC)

struct context_link {
	struct daemon *daemon;
	struct json_object *trees; /* the rows that the manager has been told */
	struct json_object *news;  /* the next message, or NULL */
	struct event *timer;
};

/* A manager that knows the node otherwise must not take its rows for another pod's. */
static void add_place(struct json_object *message, const struct tables *tables)
{
	json_set_uint(message, "id", tables->id);
	json_set_string(message, "pod", tables->pod);
	json_set_uint(message, "membership", tables->membership);
}

static void send_news(struct context_link *link)
{
	struct json_object *news = link->news;

	link->news = NULL;
	if (news && link->daemon->manager)
		manager_link_send(link->daemon->manager, news);
	else
		json_object_put(news);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *link)
{
	send_news(link);
}

void context_link_tell(struct context_link *link, const char *table, uint16_t service,
		       struct json_object *row)
{
	if (!link->news) {
		link->news = channel_message("contexts");
		add_place(link->news, link->daemon->tables);
		event_after(link->timer, NEWS_DELAY);
	}
	service_row_set(link->news, table, service, row);
}

void context_link_report(struct context_link *link, struct json_object *report)
{
	/* Older news must not follow it. */
	send_news(link);
	add_place(report, link->daemon->tables);
	json_set_bool(report, "whole", true);
	claims_report(link->daemon->claims, report);
	if (report)
		json_object_object_add(report, "trees", json_object_get(link->trees));
}

static void send_report(struct context_link *link)
{
	struct json_object *report = channel_message("contexts");

	context_link_report(link, report);
	link->news = report;
	send_news(link);
}

static void read_branch(struct tree_branch *branch, struct json_object *pair,
			struct json_error *error)
{
	if (!json_object_is_type(pair, json_type_array) || json_length(pair) < 2) {
		json_fail(error, "each of \"branches\" must be [node, service]");
		return;
	}
	branch->node = (uint32_t)json_as_uint(json_object_array_get_idx(pair, 0), "a node", 1,
					      NODE_ID_MAX, error);
	branch->service = (uint16_t)json_as_uint(json_object_array_get_idx(pair, 1), "a service", 1,
						 UINT16_MAX, error);
}

static void read_tree(struct tree *tree, struct json_object *row, struct json_error *error)
{
	struct json_object *branches = json_need(row, "branches", json_type_array, error);

	tree->generation = (uint32_t)json_need_uint(row, "generation", 1, UINT32_MAX, error);
	tree->context = (uint32_t)json_need_uint(row, "context", 0, UINT32_MAX, error);
	tree->root = (uint32_t)json_need_uint(row, "root", 1, NODE_ID_MAX, error);
	tree->parent = (uint32_t)json_get_uint(row, "parent", 0, NODE_ID_MAX, 0, error);
	if (!json_length(branches) || json_length(branches) > TREE_BRANCHES_MAX) {
		json_fail(error, "a tree has 1 to %d branches on a switch", TREE_BRANCHES_MAX);
		return;
	}
	tree->branch_count = (uint32_t)json_length(branches);
	for (uint32_t i = 0; i < tree->branch_count; i++)
		read_branch(&tree->branches[i], json_object_array_get_idx(branches, i), error);
}

/* Enough for a new manager to take the tree over. With services, a hello could be too long. */
static struct json_object *row_of(const struct tree *tree)
{
	struct json_object *row = json_object_new_object();

	json_set_uint(row, "generation", tree->generation);
	json_set_uint(row, "root", tree->root);
	json_set_uint(row, "parent", tree->parent);
	json_set_uint(row, "branches", tree->branch_count);

	struct json_object *below = json_set_array(row, "below");

	for (uint32_t i = 0; below && i < tree->branch_count; i++) {
		uint32_t first = 0;

		while (tree->branches[first].node != tree->branches[i].node)
			first++;
		if (first == i)
			json_object_array_add(below, json_object_new_int64(tree->branches[i].node));
	}
	return row;
}

static void uproot(struct context_link *link, const char *key, uint16_t service)
{
	if (json_object_object_get_ex(link->trees, key, NULL))
		planting_remove(link->daemon, service);
	json_object_object_del(link->trees, key);
}

/* A row that fails leaves no tree under its service. */
static void plant(struct context_link *link, const char *key, uint16_t service,
		  struct json_object *order)
{
	struct tree tree = { .service = service };
	struct json_error error = { 0 };

	read_tree(&tree, order, &error);

	int err = json_failed(&error) ? 0 : planting_add(link->daemon, &tree);

	if (err)
		json_fail(&error, "%s", strerror(-err));

	struct json_object *row = json_failed(&error) ? json_object_new_object() : row_of(&tree);

	if (json_failed(&error)) {
		uproot(link, key, service);
		json_set_string(row, "error", error.text);
	} else {
		json_object_object_add(link->trees, key, json_object_get(row));
	}
	context_link_tell(link, "trees", service, row);
}

/* Removals come first, to make room. */
static void take_trees(struct context_link *link, struct json_object *trees, bool removals,
		       struct json_error *error)
{
	json_object_object_foreach(trees, key, row) {
		uint16_t service = service_of_key(key, error);

		if (service && row && !removals) {
			plant(link, key, service, row);
		} else if (service && !row && removals) {
			uproot(link, key, service);
			context_link_tell(link, "trees", service, NULL);
		}
	}
}

void context_link_take(struct context_link *link, struct json_object *message)
{
	struct json_error error = { 0 };
	struct json_object *trees = json_get(message, "trees", json_type_object, &error);
	struct json_object *offers = json_get(message, "offers", json_type_object, &error);

	if (offers)
		claims_take_offers(link->daemon->claims, offers, &error);
	if (trees) {
		take_trees(link, trees, true, &error);
		take_trees(link, trees, false, &error);
		send_news(link);
	}
	if (json_get_bool(message, "report", false, &error))
		send_report(link);
	if (json_failed(&error) && log_allowed(&link->daemon->log_limit))
		log_error("the manager's message about contexts is faulty: %s", error.text);
}

unsigned context_link_tree_count(const struct context_link *link)
{
	return (unsigned)json_object_object_length(link->trees);
}

static void uproot_all(struct context_link *link)
{
	json_object_object_foreach(link->trees, key, row) {
		(void)row;
		uproot(link, key, service_of_key(key, &(struct json_error){ 0 }));
	}
}

void context_link_review(struct context_link *link, const struct tables *old)
{
	const struct tables *tables = link->daemon->tables;
	bool moved = old->id != tables->id || old->is_switch != tables->is_switch ||
		     old->membership != tables->membership || strcmp(old->pod, tables->pod) != 0;

	claims_review(link->daemon->claims, moved);
	if (!moved)
		return;
	uproot_all(link);
	send_report(link);
}

struct context_link *context_link_create(struct daemon *daemon)
{
	struct context_link *link = malloc(sizeof(*link));

	if (!link)
		return NULL;
	*link = (struct context_link){ .daemon = daemon,
				       .trees = json_object_new_object(),
				       .timer = evtimer_new(daemon->events, on_timer, link) };
	if (link->trees && link->timer)
		return link;
	context_link_destroy(link);
	return NULL;
}

void context_link_destroy(struct context_link *link)
{
	if (!link)
		return;
	event_release(link->timer);
	json_object_put(link->news);
	json_object_put(link->trees);
	free(link);
}
