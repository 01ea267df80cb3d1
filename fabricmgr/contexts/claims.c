/* Claims, and the contexts that they make up. */
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/events.h"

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
	claim->site->claim_count--;
	HASH_DEL(claim->site->claims, claim);
	free(claim);
}

static struct context *context_of(struct tenant *tenant, const struct context_request *request)
{
	struct context_name name;
	struct context *context;

	memset(&name, 0, sizeof(name));
	name.id = request->id;
	name.fingerprint = request->fingerprint;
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
	claim->site->claim_count++;
	HASH_ADD(hh, claim->site->claims, service, sizeof(claim->service), claim);
	return NULL;
}

static void refuse(struct manager *manager, struct tenant *tenant, struct claim *claim, uint32_t id,
		   const char *why)
{
	claim_offer(manager, claim, (struct context_offer){ .route = TTP_ROUTE_REFUSED });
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
	if (site->claim_count == CLAIMS_MAX || !(claim = calloc(1, sizeof(*claim)))) {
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

	if (!context || why) {
		refuse(manager, tenant, claim, request.id, why);
		free(claim);
		if (context)
			release(manager, context);
		return;
	}
	context->admitted &= !fresh;
	context_touch(manager, context);
	if (claim->has_offer && claim->offer.route == TTP_ROUTE_SWITCHES) {
		adopt(manager, claim);
		take_complaint(manager, claim, row, error);
	}
}
