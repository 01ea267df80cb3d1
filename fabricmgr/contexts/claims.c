/* Claims, the contexts that they make up, and what each is offered. */
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/events.h"

#define RETRY_AFTER_SHORTAGE SEC
/* Trees that break again and again are replaced ever later, until one has lasted. */
#define PAUSE_MIN (250 * MSEC)
#define PAUSE_MAX (60 * SEC)

const char *context_name(const struct context *context, char text[CONTEXT_NAME_MAX])
{
	snprintf(text, CONTEXT_NAME_MAX, "%u-%016jx", (uint32_t)context->name.id,
		 (uintmax_t)context->name.fingerprint);
	return text;
}

/* Where the claim of that rank is, or belongs. */
static uint32_t place_of(const struct context *context, uint16_t rank)
{
	uint32_t low = 0, high = context->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (context->claims[middle]->rank < rank)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void release(const struct manager *manager, struct context *context)
{
	if (context->count) {
		context_touch(manager, context);
		return;
	}
	list_remove(&context->in_queue);
	HASH_DEL(context->tenant->contexts, context);
	free(context->claims);
	free(context);
}

void claim_drop(const struct manager *manager, struct claim *claim)
{
	struct context *context = claim->context;
	uint32_t place = place_of(context, claim->rank);

	memmove(context->claims + place, context->claims + place + 1,
		(--context->count - place) * sizeof(struct claim *));
	release(manager, context);
	list_remove(&claim->in_tree);
	if (claim->tree && list_empty(&claim->tree->claims))
		standing_doubt(manager, claim->tree);
	HASH_DEL(claim->site->claims, claim);
	free(claim);
}

static struct context *context_of(struct tenant *tenant, const struct context_request *request)
{
	const struct context_name name = { request->id, request->fingerprint };
	struct context *context;

	HASH_FIND(hh, tenant->contexts, &name, sizeof(name), context);
	if (context || !(context = malloc(sizeof(*context))))
		return context;
	*context = (struct context){ .name = name,
				     .tenant = tenant,
				     .kind = request->kind,
				     .size = request->size,
				     .since_ms = wall_clock_ms() };
	list_init(&context->in_queue);
	HASH_ADD(hh, tenant->contexts, name, sizeof(name), context);
	return context;
}

/* Returns why the claim is refused, or NULL. */
static const char *enter(struct context *context, struct claim *claim,
			 const struct context_request *request)
{
	uint32_t place = place_of(context, claim->rank);

	if (request->kind != context->kind || request->size != context->size)
		return "other members have given another kind or size";
	if (place < context->count && context->claims[place]->rank == claim->rank)
		return "another member has that place";
	if (context->count == context->room) {
		uint32_t room = MIN(2 * context->room + 8, context->size);
		struct claim **claims = reallocarray(context->claims, room, sizeof(struct claim *));

		if (!claims)
			return "the manager is out of memory";
		context->claims = claims;
		context->room = room;
	}
	memmove(context->claims + place + 1, context->claims + place,
		(context->count++ - place) * sizeof(struct claim *));
	context->claims[place] = claim;
	claim->context = context;
	HASH_ADD(hh, claim->site->claims, service, sizeof(claim->service), claim);
	return NULL;
}

static void send_offer(const struct manager *manager, struct claim *claim,
		       struct context_offer offer)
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

static void refuse(struct manager *manager, struct tenant *tenant, struct claim *claim, uint32_t id,
		   const char *why)
{
	send_offer(manager, claim, (struct context_offer){ .route = TTP_ROUTE_REFUSED });
	if (!tenant)
		return;
	tenant->refused++;
	if (log_allowed(&tenant->events))
		events_add(manager, EVENT_WARNING, "context-refused", tenant->name,
			   "service %u on %s is refused as member %u of context %u in pod %s: %s",
			   claim->service, claim->site->name, claim->rank, id, tenant->name, why);
}

/* The tree that an earlier manager, or an earlier connection, has offered. */
static void adopt(const struct manager *manager, struct claim *claim)
{
	const struct context_offer *offer = &claim->offer;

	claim->tree =
		standing_of(manager, claim->context->tenant, offer->service, offer->generation);
	if (!claim->tree)
		return;
	claim->first_switch = offer->first_switch;
	claim->context->admitted = true;
	list_append(&claim->tree->claims, &claim->in_tree);
	audit_soon(manager);
}

/* A tree is used once, and may have broken for a cause that no link's state shows. */
static void take_complaint(const struct manager *manager, struct claim *claim,
			   struct json_object *row, struct json_error *error)
{
	struct context *context = claim->context;
	uint64_t now = clock_now();

	if (!json_get_bool(row, "spent", false, error) || !claim->tree ||
	    claim->tree->generation != json_need_uint(row, "generation", 1, UINT32_MAX, error))
		return;
	context->pause = context->paused_until && now < context->paused_until + PAUSE_MAX
				 ? CLAMP(2 * context->pause, PAUSE_MIN, PAUSE_MAX)
				 : 0;
	context->paused_until = now + context->pause;
	context->admitted = false;
	standing_fell(manager, claim->tree, "its members found it broken");
}

void claim_take(struct manager *manager, struct site *site, const struct fabric_pod *pod,
		uint16_t service, struct json_object *row, bool fresh, struct json_error *error)
{
	struct context_request request = { .service = service };
	struct claim *claim;

	HASH_FIND(hh, site->claims, &service, sizeof(service), claim);
	if (claim && claim->number == json_get_uint(row, "claim", 1, UINT64_MAX, 0, error)) {
		take_complaint(manager, claim, row, error);
		return;
	}
	if (claim)
		claim_drop(manager, claim);
	if (!row)
		return;
	if (HASH_COUNT(site->claims) == CLAIMS_MAX || !(claim = calloc(1, sizeof(*claim)))) {
		json_fail(error, "there is no room for a claim; a node may have %d", CLAIMS_MAX);
		return;
	}
	claim_parse(&request, row, error);
	claim->number = json_need_uint(row, "claim", 1, UINT64_MAX, error);
	claim->has_offer = !fresh && json_object_object_get_ex(row, "route", NULL);
	if (claim->has_offer)
		offer_parse(&claim->offer, row, error);
	if (json_failed(error)) {
		free(claim);
		return;
	}
	claim->service = service;
	claim->rank = request.rank;
	claim->site = site;
	claim->fresh = fresh;
	list_init(&claim->in_tree);

	struct tenant *tenant = pod ? tenant_of(manager, pod->name) : NULL;
	struct context *context = tenant ? context_of(tenant, &request) : NULL;
	const char *why =
		context ? enter(context, claim, &request) : "the manager is out of memory";

	if (context)
		release(manager, context);
	if (why) {
		refuse(manager, tenant, claim, request.id, why);
		free(claim);
	} else if (claim->has_offer && claim->offer.route == TTP_ROUTE_SWITCHES) {
		adopt(manager, claim);
		take_complaint(manager, claim, row, error);
	} else if (fresh) {
		context->admitted = false;
	}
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
		send_offer(manager, claim, offer);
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
			send_offer(manager, claim,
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
