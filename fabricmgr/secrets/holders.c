#include "fabricmgr/secrets/holders.h"

#include <stdio.h>

#include "common/clock.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/secrets/ledger.h"

#define PROMPT_ACK  (2 * SEC)
#define NAMES_SHOWN 3

static const struct rotation *rotation_of(const struct manager *manager,
					  const struct fabric_pod *pod)
{
	return ledger_of(manager->plan.ledger, manager->plan.fabric, pod);
}

const struct fabric_node *holders_next(const struct fabric *fabric, const struct fabric_pod *pod,
				       uint32_t *at)
{
	while (*at < (pod ? pod->member_count : fabric->node_count)) {
		const struct fabric_node *node = (pod ? pod->members : fabric->by_id)[(*at)++];

		if (node->managed)
			return node;
	}
	return NULL;
}

static bool lags(const struct manager *manager, const struct fabric_pod *pod,
		 const struct fabric_node *holder)
{
	const struct rotation *rotation = rotation_of(manager, pod);
	const struct node *node = nodes_find(manager, holder->name);
	uint32_t joined = pod ? plan_membership(&manager->plan, holder) : 0;

	if (!node)
		return true;
	/* It acknowledges a slice without having understood the ring. */
	if (!node->knows_keys)
		return rotation->target;
	return !node_is_current(node) &&
	       (node->ledger_applied <= rotation->serial || node->applied < joined);
}

static bool is_prompt(const struct node *node)
{
	if (!node || !node->connection || !node->knows_keys)
		return false;
	return node->awaiting_ack ? clock_now() - node->sent_at < PROMPT_ACK : !*node->error;
}

bool holders_ready(const struct manager *manager, const struct fabric_pod *pod, bool prompt_only)
{
	const struct fabric_node *holder;

	for (uint32_t at = 0; (holder = holders_next(manager->plan.fabric, pod, &at));)
		if (lags(manager, pod, holder) &&
		    (!prompt_only || is_prompt(nodes_find(manager, holder->name))))
			return false;
	return true;
}

const struct fabric_node *holders_next_lagging(const struct manager *manager,
					       const struct fabric_pod *pod, uint32_t *at)
{
	const struct fabric_node *holder;

	do
		holder = holders_next(manager->plan.fabric, pod, at);
	while (holder && !lags(manager, pod, holder));
	return holder;
}

const char *holders_lagging(const struct manager *manager, const struct fabric_pod *pod,
			    char text[HOLDERS_TEXT_MAX])
{
	const struct fabric_node *holder;
	unsigned count = 0;
	char *end = stpcpy(text, "");

	for (uint32_t at = 0; (holder = holders_next_lagging(manager, pod, &at)); count++) {
		const struct node *node = nodes_find(manager, holder->name);

		if (count < NAMES_SHOWN)
			end += sprintf(end, "%s%s%s", count ? ", " : "", holder->name,
				       node && !node->knows_keys ? " (its ttpd is too old)" : "");
	}
	if (count > NAMES_SHOWN)
		sprintf(end, " and %u more", count - NAMES_SHOWN);
	return text;
}

static const char *state_of(const struct rotation *rotation)
{
	if (!rotation->open)
		return rotation->target ? "on" : "off";
	if (!rotation->target)
		return "stopping";
	return rotation->starting ? "starting" : "rotating";
}

void holders_describe(const struct manager *manager, const struct fabric_pod *pod,
		      struct lyd_node *parent)
{
	const struct rotation *rotation = rotation_of(manager, pod);
	const struct fabric_node *holder;

	if (rotation_is_off(rotation))
		return;

	struct lyd_node *entry =
		output_container(parent, pod ? "encryption" : "link-authentication");

	output_string(entry, "state", state_of(rotation));
	output_uint(entry, "generation", rotation->generation);
	if (rotation->ring.strict)
		output_uint(entry, "oldest-accepted", rotation->ring.secrets[0].id);
	output_time(entry, "created", rotation->created_ms);
	output_uint(
		entry, "age-s",
		(uint32_t)((wall_clock_ms() - MIN(rotation->created_ms, wall_clock_ms())) / 1000));
	for (uint32_t at = 0; entry && (holder = holders_next_lagging(manager, pod, &at));)
		output_string(entry, "lagging", holder->name);
}
