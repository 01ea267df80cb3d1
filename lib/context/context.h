/* A member of a context. It uses the library's public calls, and the claim on its daemon. */
#pragma once

#include "common/address.h"
#include "common/util.h"
#include "lib/context/accord.h"
#include "lib/context/route.h"
#include "lib/context/window.h"
#include "lib/ttp_context.h"

#define ROOT 0U

/* A reduction or a copy of an array. */
struct transfer {
	bool under_way;
	struct slot_header header;
	const uint8_t *in; /* NULL if this member gives no data */
	uint8_t *out;
	uint64_t size, slots;
	uint64_t given, taken; /* slots */
};

struct ttp_context {
	struct ttp_endpoint *endpoint;
	uint64_t (*clock)(void);
	int claim; /* -1 if there is none */

	uint32_t id;
	enum ttp_context_kind kind;
	enum ttp_reduction reduction;
	bool patient;
	uint64_t fingerprint;
	struct ttp_address *members; /* NULL until the join */
	uint32_t member_count, place;

	struct accord accord;
	struct route route;
	struct window window;
	struct transfer transfer;
	uint32_t words_taken; /* bytes of the next result */

	/* A context with an ending goes on while results may still come, and then gets its error.
	 */
	struct ending ending;
	uint64_t ending_since, held_up_since;
	int error;

	uint64_t now, tick_at, nap;
	struct ttp_context_state state;
	uint8_t incoming[SLOT_HEADER + SLOT_BYTES], outgoing[SLOT_HEADER + SLOT_BYTES];
};

/* Whether it gets what others send. */
static inline bool context_receives(const struct ttp_context *context)
{
	return context->kind == TTP_CONTEXT_ALLREDUCE ||
	       (context->kind == TTP_CONTEXT_COPY) == (context->place != ROOT);
}

/* Such a member sends empty slots ahead, as room for whatever the root will send. */
static inline bool context_only_listens(const struct ttp_context *context)
{
	return context->kind == TTP_CONTEXT_COPY && context->place != ROOT;
}

/* In join.c. It owns the endpoint, which must report senders, also on failure. */
int context_create(struct ttp_context **created, struct ttp_endpoint *endpoint,
		   uint64_t (*clock)(void));
/* The first half of a join, which asks nobody for a tree. */
int context_define(struct ttp_context *context, const struct ttp_context_definition *definition);
/* -1 if it is not a member. */
int context_place_of(const struct ttp_context *context, struct ttp_address address);

/* In progress.c. The first ending stands. */
void context_end(struct ttp_context *context, struct ending ending);
/* The same with no grace. Returns the context's error. */
int context_fail(struct ttp_context *context, int error, int culprit);

/* Gives -EAGAIN if it must be tried again. */
typedef int context_attempt(struct ttp_context *context, void *argument);
/* Serves the context until the attempt has another result, the time is up, or the context fails. */
int context_await(struct ttp_context *context, context_attempt *attempt, void *argument,
		  int timeout_ms);

/* In messages.c: a batch has come for the root of a context that delivers. */
void messages_deliver(struct ttp_context *context, struct ttp_address from, struct slot *slot);
/* In transfer.c. */
int transfer_attempt(struct ttp_context *context, void *unused);
