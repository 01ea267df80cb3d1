/* The messages of the type "contexts", to and from each node. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/channel.h"
#include "common/frame.h"
#include "fabricmgr/connection.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/nodes.h"

struct site *site_find(const struct manager *manager, const char *name)
{
	struct site *site;

	HASH_FIND_STR(manager->contexts->sites, name, site);
	return site;
}

static struct json_object *outbox_of(const struct manager *manager, struct site *site)
{
	if (site->connection && !site->outbox) {
		site->outbox = channel_message("contexts");
		list_append_once(&manager->contexts->mail, &site->in_mail);
		work_soon(manager);
	}
	return site->outbox;
}

void site_post(const struct manager *manager, struct site *site, const char *table,
	       uint16_t service, struct json_object *row)
{
	service_row_set(outbox_of(manager, site), table, service, row);
}

static void empty_outbox(struct site *site)
{
	json_object_put(site->outbox);
	site->outbox = NULL;
	list_remove(&site->in_mail);
}

void sites_send(const struct manager *manager)
{
	list_for_each(site, &manager->contexts->mail, struct site, in_mail) {
		const char *text = site->outbox ? json_print(site->outbox) : NULL;

		if (text)
			connection_send(site->connection, text);
		empty_outbox(site);
	}
}

static void drop_claims(const struct manager *manager, struct site *site)
{
	struct claim *claim, *next;

	HASH_ITER(hh, site->claims, claim, next)
		claim_drop(manager, claim);
}

static void drop_all(const struct manager *manager, struct site *site)
{
	struct holding *holding, *next;

	drop_claims(manager, site);
	HASH_ITER(hh, site->holdings, holding, next)
		holding_drop(manager, holding);
	site->heard = false;
}

static void free_site(const struct manager *manager, struct site *site)
{
	drop_all(manager, site);
	empty_outbox(site);
	/* NOLINTNEXTLINE(clang-analyzer-*): it does not know that the table's head has no prev */
	HASH_DEL(manager->contexts->sites, site);
	free(site);
}

/* A node with an outdated slice speaks of a pod that it has left. It reports again with the next.
 */
static bool is_in_place(const struct manager *manager, const struct fabric_node *config,
			struct json_object *message, struct json_error *error)
{
	uint64_t id = json_need_uint(message, "id", 0, NODE_ID_MAX, error);
	uint64_t membership = json_get_uint(message, "membership", 0, UINT64_MAX, 0, error);
	const char *pod = json_get_string(message, "pod", FABRIC_NAME_MAX, "", error);

	return !json_failed(error) && config && id == config->id &&
	       membership == plan_membership(&manager->plan, config) &&
	       !strcmp(pod, config->pod_name);
}

static struct site *site_of(const struct manager *manager, const struct node *node)
{
	struct site *site = site_find(manager, node->name);

	if (!site && (site = calloc(1, sizeof(*site)))) {
		memcpy(site->name, node->name, sizeof(site->name));
		list_init(&site->in_mail);
		HASH_ADD_STR(manager->contexts->sites, name, site);
	}
	if (site)
		site->connection = node->connection;
	return site;
}

/* Deletions come first, since a node's limits hold only for the outcome. */
static void take_rows(struct manager *manager, struct site *site, const struct fabric_node *config,
		      struct json_object *rows, bool fresh, struct json_error *error)
{
	for (int deletions = 1; deletions >= 0; deletions--) {
		json_object_object_foreach(rows, key, row) {
			uint16_t service = service_of_key(key, error);

			if (json_failed(error) || (row == NULL) != deletions)
				continue;
			if (config->is_switch)
				holding_take(manager, site, service, row, error);
			else
				claim_take(manager, site, config->pod, service, row, fresh, error);
		}
	}
}

int contexts_hear(struct manager *manager, const struct node *node, struct json_object *message,
		  struct json_error *error)
{
	if (!message)
		return 0;

	const struct fabric_node *config = node_config(manager, node);
	bool whole = json_get_bool(message, "whole", false, error);
	struct json_object *rows = json_get(
		message, config && config->is_switch ? "trees" : "claims", json_type_object, error);
	struct site *site = site_of(manager, node);

	if (!site)
		return json_fail(error, "the manager is out of memory");
	if (!is_in_place(manager, config, message, error))
		return json_failed(error) ? -EINVAL : 0;
	if (config->is_switch && (whole || site->silent)) {
		site->shunned_until = 0;
		site->silent = false;
		retry_by(manager, 0);
	}
	if (whole) {
		drop_all(manager, site);
		site->heard = true;
		site->id = config->id;
		site->membership = plan_membership(&manager->plan, config);
		audit_soon(manager);
	}
	if (site->heard && rows)
		take_rows(manager, site, config, rows, !whole, error);
	return json_failed(error) ? -EINVAL : 0;
}

void contexts_lose(struct manager *manager, const struct node *node)
{
	struct site *site = site_find(manager, node->name);

	if (!site)
		return;
	site->connection = NULL;
	site->heard = false;
	empty_outbox(site);
	drop_claims(manager, site);
	if (!site->holdings)
		free_site(manager, site);
	audit_soon(manager);
}

void sites_reconfigure(struct manager *manager)
{
	struct site *site, *next;

	HASH_ITER(hh, manager->contexts->sites, site, next) {
		const struct fabric_node *config = fabric_node(manager->plan.fabric, site->name);
		bool belongs = config && config->managed;

		/* It may have been right all along, and then no slice will make it report. */
		if (belongs && !site->heard)
			json_set_bool(outbox_of(manager, site), "report", true);
		if (!belongs || config->id != site->id ||
		    plan_membership(&manager->plan, config) != site->membership ||
		    (site->holdings && !config->is_switch))
			drop_all(manager, site);
		if (!site->connection && !site->holdings)
			free_site(manager, site);
	}
}

void sites_free(struct manager *manager)
{
	struct site *site, *next;

	HASH_ITER(hh, manager->contexts->sites, site, next)
		free_site(manager, site);
}
