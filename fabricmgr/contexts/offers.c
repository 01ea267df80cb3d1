/* What the members of a context are offered: a tree, or the reason for none. */
#include "common/clock.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/events.h"

#define RETRY_AFTER_SHORTAGE SEC

void claim_offer(const struct manager *manager, struct claim *claim, struct context_offer offer)
{
	if (claim->has_offer && offer_equal(&claim->offer, &offer))
		return;

	struct json_object *row = json_object_new_object();

	json_set_uint(row, "claim", claim->number);
	offer_print(row, &offer);
	if (row)
		site_post(manager, claim->site, "offers", claim->service, row);
	claim->has_offer = row;
	claim->offer = offer;
}

/* A pod may ask for a second's worth at once. */
static bool admit(const struct manager *manager, struct context *context)
{
	struct tenant *tenant = context->tenant;
	uint64_t now = clock_now();

	if (context->admitted)
		return true;

	uint64_t until = MAX(tenant->busy_until, now) +
			 SEC / MAX(manager->plan.fabric->contexts.requests_per_s, 1);

	context->admitted = until <= now + SEC;
	if (context->admitted)
		tenant->busy_until = until;
	return context->admitted;
}

static void tell_outcome(struct manager *manager, struct context *context, bool is_news)
{
	struct tenant *tenant = context->tenant;
	bool has_tree = context->route == TTP_ROUTE_SWITCHES;
	char name[CONTEXT_NAME_MAX];

	if (has_tree && *context->loss) {
		context->rebuilds++;
		tenant->rebuilt++;
	}
	if (!(*context->loss || (is_news && context->route == TTP_ROUTE_NO_QUOTA)) ||
	    !(has_tree || is_news) || !log_allowed(&tenant->events))
		return;
	if (has_tree)
		events_add(manager, EVENT_INFO, "context-rebuilt", tenant->name,
			   "context %s in pod %s has a new tree; it lost the last since %s",
			   context_name(context, name), tenant->name, context->loss);
	else
		events_add(manager, EVENT_WARNING, "context-on-hosts", tenant->name,
			   "context %s in pod %s has no tree: %s%s%s", context_name(context, name),
			   tenant->name, context->why,
			   *context->loss ? "; it lost the last since " : "", context->loss);
}

static void conclude(struct manager *manager, struct context *context, enum ttp_route route,
		     const char *why)
{
	bool is_news = !context->settled || context->route != route;

	context->settled = true;
	context->route = route;
	context->why = why;
	tell_outcome(manager, context, is_news);
	if (route == TTP_ROUTE_SWITCHES) {
		context->loss[0] = '\0';
		context->unconfirmed = 0;
	}
	for (uint32_t i = 0; i < context->count; i++) {
		struct claim *claim = context->claims[i];
		struct context_offer offer = { .route = route };

		if (claim->tree)
			offer = (struct context_offer){ .route = TTP_ROUTE_SWITCHES,
							.first_switch = claim->first_switch,
							.service = claim->tree->service,
							.generation = claim->tree->generation };
		claim_offer(manager, claim, offer);
	}
}

/* Members that have a tree keep it, to take what is still on its way. */
static void leave_open(const struct manager *manager, struct context *context, const char *why)
{
	context->settled = false;
	context->why = why;
	for (uint32_t i = 0; i < context->count; i++) {
		struct claim *claim = context->claims[i];

		if (!claim->tree && claim->has_offer && claim->offer.route == TTP_ROUTE_SWITCHES)
			claim_offer(manager, claim,
				    (struct context_offer){ .route = TTP_ROUTE_BROKEN });
	}
}

static void put_off(const struct manager *manager, struct context *context, const char *why)
{
	leave_open(manager, context, why);
	list_append(&manager->contexts->retrying, &context->in_queue);
	retry_by(manager, NEVER);
}

static void fell_trees(const struct manager *manager, struct context *context, const char *why)
{
	for (uint32_t i = 0; i < context->count; i++)
		if (context->claims[i]->tree)
			standing_fell(manager, context->claims[i]->tree, why);
	list_remove(&context->in_queue);
}

static void do_without(struct manager *manager, struct context *context, enum ttp_route route,
		       const char *why)
{
	fell_trees(manager, context, why);
	conclude(manager, context, route, why);
	if (route != TTP_ROUTE_DIRECT)
		list_append(&manager->contexts->waiting, &context->in_queue);
}

static void build(struct manager *manager, struct context *context, const struct fabric_pod *pod)
{
	const char *why = "the switches have yet to confirm its tree";

	fell_trees(manager, context, "its members had not all been offered it");

	enum ttp_route route = planner_plant(manager, context, pod, &why);

	if (route == TTP_ROUTE_REFUSED)
		retry_by(manager, clock_now() + RETRY_AFTER_SHORTAGE);
	if (route != TTP_ROUTE_SWITCHES) {
		do_without(manager, context, route, why);
		return;
	}
	context->settled = false;
	context->why = why;
}

/* No context is offered a tree that is in doubt. */
static void check_trees(struct manager *manager, const struct context *context)
{
	for (uint32_t i = 0; i < context->count; i++)
		if (context->claims[i]->tree && list_linked(&context->claims[i]->tree->in_doubt))
			standing_check(manager, context->claims[i]->tree);
}

void context_settle(struct manager *manager, struct context *context)
{
	check_trees(manager, context);

	const struct fabric_pod *pod = fabric_pod(manager->plan.fabric, context->tenant->name);
	struct standing *tree = context->claims[0]->tree;
	bool same_tree = tree, any_tree = false, any_fresh = false;

	list_remove(&context->in_queue);
	for (uint32_t i = 0; i < context->count; i++) {
		same_tree &= context->claims[i]->tree == tree;
		any_tree |= context->claims[i]->tree != NULL;
		any_fresh |= context->claims[i]->fresh;
	}
	if (context->kind == TTP_CONTEXT_DELIVER) {
		do_without(manager, context, TTP_ROUTE_DIRECT, "it needs none");
	} else if (pod_has_keys(manager, pod)) {
		do_without(manager, context, TTP_ROUTE_ENCRYPTED, "the pod is encrypted");
	} else if (same_tree && !tree->unconfirmed) {
		conclude(manager, context, TTP_ROUTE_SWITCHES, NULL);
	} else if (same_tree) {
		context->why = "the switches have yet to confirm its tree";
	} else if (context->count < context->size) {
		leave_open(manager, context,
			   "some members have not come, have left, or are on a node that is away");
	} else if (any_tree && any_fresh) {
		leave_open(manager, context, "members of its last run have yet to leave");
	} else if (clock_now() < context->paused_until) {
		put_off(manager, context, "its trees keep breaking, so the next has to wait");
	} else if (!admit(manager, context)) {
		put_off(manager, context, "the pod has asked for more than requests-per-s");
	} else {
		build(manager, context, pod);
	}
}
