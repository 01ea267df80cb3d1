/* A context's life: opening, joining, and leaving. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/frame.h"
#include "lib/collectives/arithmetic.h"
#include "lib/context/claim.h"
#include "lib/context/context.h"

/* Members that differ in these have different definitions. */
#define PROTOCOL_VERSION 1U
#define HOST_IS_BIG	 (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* The root's farewells to thousands may need the daemon to make room. */
#define FAREWELL_TRIES	  100
#define FAREWELL_PAUSE_US 1000

int context_create(struct ttp_context **created, struct ttp_endpoint *endpoint,
		   uint64_t (*clock)(void))
{
	struct ttp_context *context = calloc(1, sizeof(*context));

	if (!context) {
		ttp_close(endpoint);
		return -ENOMEM;
	}
	context->endpoint = endpoint;
	context->clock = clock;
	context->claim = -1;
	context->held_up_since = NEVER;
	context->state.route = context->state.first_route = TTP_ROUTE_NO_MANAGER;
	context->state.culprit = -1;
	*created = context;
	return 0;
}

int ttp_context_open(struct ttp_context **context, uint16_t service)
{
	struct ttp_endpoint *endpoint;
	int error = ttp_open(&endpoint, service, TTP_REPORT_SENDERS);

	return error ? error : context_create(context, endpoint, clock_now);
}

struct ttp_address ttp_context_address(const struct ttp_context *context)
{
	return ttp_local_address(context->endpoint);
}

int context_place_of(const struct ttp_context *context, struct ttp_address address)
{
	for (uint32_t place = 0; place < context->member_count; place++)
		if (same_address(context->members[place], address))
			return (int)place;
	return -1;
}

static int compare_members(const void *a, const void *b)
{
	uint64_t left = service_key(*(const struct ttp_address *)a);
	uint64_t right = service_key(*(const struct ttp_address *)b);

	return (left > right) - (left < right);
}

static bool is_valid(const struct ttp_context_definition *definition)
{
	return definition && definition->members && definition->member_count >= 2 &&
	       definition->member_count <= TTP_CONTEXT_MEMBERS_MAX &&
	       (unsigned)definition->kind <= TTP_CONTEXT_ALLREDUCE &&
	       (unsigned)definition->reduction < REDUCTION_COUNT &&
	       !(definition->flags & ~(TTP_CONTEXT_ON_HOSTS | TTP_CONTEXT_PATIENT));
}

static int copy_members(struct ttp_context *context,
			const struct ttp_context_definition *definition)
{
	size_t count = definition->member_count;
	struct ttp_address *members = calloc(count, sizeof(*members));

	if (!members)
		return -ENOMEM;
	context->members = members;
	context->member_count = (uint32_t)count;
	memcpy(members, definition->members, count * sizeof(*members));
	qsort(members, count, sizeof(*members), compare_members);
	for (size_t i = 0; i < count; i++)
		if (!members[i].node || members[i].node > NODE_ID_MAX || !members[i].service ||
		    (i && same_address(members[i - 1], members[i])))
			return -EINVAL;
	for (size_t i = 0; i < count; i++)
		members[i] = (struct ttp_address){ .node = definition->members[i].node,
						   .service = definition->members[i].service };

	int place = context_place_of(context, ttp_context_address(context));

	context->place = (uint32_t)place;
	return place < 0 ? -EINVAL : 0;
}

static uint64_t fingerprint_of(const struct ttp_context_definition *definition)
{
	uint64_t print =
		mix64((uint64_t)definition->id << 32 | PROTOCOL_VERSION << 24 | HOST_IS_BIG << 16 |
		      definition->flags << 8 | definition->kind << 4 | definition->reduction);

	for (size_t i = 0; i < definition->member_count; i++)
		print = mix64(print + service_key(definition->members[i]));
	return print;
}

static void forget_definition(struct ttp_context *context)
{
	junction_destroy(&context->route.junction);
	context->route.child_count = 0;
	window_destroy(&context->window);
	free(context->accord.partners);
	free(context->members);
	context->accord.partners = NULL;
	context->members = NULL;
}

int context_define(struct ttp_context *context, const struct ttp_context_definition *definition)
{
	if (context->members)
		return -EBUSY;
	if (!is_valid(definition))
		return -EINVAL;
	context->id = definition->id;
	context->kind = definition->kind;
	context->patient = definition->flags & TTP_CONTEXT_PATIENT;
	context->reduction = definition->reduction;
	context->fingerprint = fingerprint_of(definition);

	int error = copy_members(context, definition);

	if (!error)
		error = window_init(&context->window);
	if (!error)
		error = route_init(context);
	if (!error)
		error = accord_begin(context);
	if (error)
		forget_definition(context);
	else if (definition->kind == TTP_CONTEXT_DELIVER)
		accord_offer(context, (struct context_offer){ .route = TTP_ROUTE_DIRECT });
	else if (definition->flags & TTP_CONTEXT_ON_HOSTS)
		accord_offer(context, (struct context_offer){ .route = TTP_ROUTE_UNASKED });
	return error;
}

static void ask_for_tree(struct ttp_context *context)
{
	int claim = claim_open(&(struct context_request){
		.id = context->id,
		.fingerprint = context->fingerprint,
		.kind = context->kind,
		.rank = (uint16_t)context->place,
		.size = (uint16_t)context->member_count,
		.service = context->members[context->place].service,
	});

	if (claim < 0)
		accord_offer(context, (struct context_offer){ .route = TTP_ROUTE_REFUSED });
	else
		context->claim = claim;
}

int ttp_context_join(struct ttp_context *context, const struct ttp_context_definition *definition,
		     int timeout_ms)
{
	int error = context_define(context, definition);

	if (error)
		return error;
	if (!(definition->flags & TTP_CONTEXT_ON_HOSTS))
		ask_for_tree(context);
	return ttp_context_wait(context, timeout_ms);
}

static int attempt_join(struct ttp_context *context, void *unused UNUSED)
{
	return context->accord.joined ? 0 : -EAGAIN;
}

int ttp_context_wait(struct ttp_context *context, int timeout_ms)
{
	if (!context->members)
		return -EINVAL;
	if (context->error)
		return context->error;
	return context_await(context, context->transfer.under_way ? transfer_attempt : attempt_join,
			     NULL, timeout_ms);
}

static void say_farewell(struct ttp_context *context)
{
	context_fail(context, -EPIPE, (int)context->place);
	accord_run(context);
	for (unsigned tries = 0;
	     context->accord.owes && tries < FAREWELL_TRIES && context->place == ROOT; tries++) {
		usleep(FAREWELL_PAUSE_US);
		accord_run(context);
	}
}

void ttp_context_close(struct ttp_context *context)
{
	if (!context)
		return;
	if (context->members)
		say_farewell(context);
	if (context->claim >= 0)
		close(context->claim);
	ttp_close(context->endpoint);
	forget_definition(context);
	free(context);
}

struct ttp_context_state ttp_context_state(const struct ttp_context *context)
{
	struct ttp_context_state state = context->state;

	state.corrected = context->route.tally.words.corrected;
	return state;
}

const char *ttp_route_text(enum ttp_route route)
{
	static const char *const texts[] = {
		[TTP_ROUTE_SWITCHES] = "the switches copy and reduce",
		[TTP_ROUTE_DIRECT] = "messages go straight to the root",
		[TTP_ROUTE_UNASKED] = "the program has asked for no tree",
		[TTP_ROUTE_NO_MANAGER] = "no manager has answered",
		[TTP_ROUTE_UNMANAGED] = "an unmanaged switch or a router is in the way",
		[TTP_ROUTE_NO_SWITCH] = "no working switches join the members",
		[TTP_ROUTE_ENCRYPTED] = "the pod is encrypted, and switches hold no key",
		[TTP_ROUTE_NO_QUOTA] = "the pod's quota for contexts is used up",
		[TTP_ROUTE_REFUSED] = "the request for a tree was refused",
		[TTP_ROUTE_BROKEN] = "the tree has failed, and no other has come",
	};

	return (unsigned)route < ARRAY_SIZE(texts) ? texts[route] : NULL;
}
