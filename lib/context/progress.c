/* What a member does in every call: receiving, sending, waiting, and giving up. */
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "lib/context/claim.h"
#include "lib/context/context.h"

/* Between two looks at the claim and at the flows. */
#define TICK	     (50 * MSEC)
#define TICK_STOPPED (5 * MSEC)
/* How long results may still come: of a member that has left with them, and of one that died. */
#define GRACE_LEFT (8 * SEC)
#define GRACE_DIED (500 * MSEC)
/* A new route needs every member, and one that has its result may be waiting for us elsewhere. */
#define REROUTE_LIMIT (60 * SEC)

#define RECEIVE_BATCH (2 * SLOT_WINDOW)
#define NAP_MIN	      (50 * USEC)
#define NAP_MAX	      (2 * MSEC)

void context_end(struct ttp_context *context, struct ending ending)
{
	const struct ending *first = &context->ending;

	/* A flow to a member may fail before its farewell has come by way of the root. */
	if (first->error &&
	    (context->error || first->has_limit || first->culprit != ending.culprit))
		return;
	context->ending = ending;
	context->ending_since = context->now;
}

int context_fail(struct ttp_context *context, int error, int culprit)
{
	if (context->error)
		return context->error;
	if (!context->ending.error)
		context->ending = (struct ending){ error, culprit, true, context->window.have };
	context->error = error;
	context->state.culprit = culprit;
	context->transfer.under_way = context->route.running = false;
	accord_say_farewell(context);
	return error;
}

static bool is_over(const struct ttp_context *context)
{
	const struct ending *ending = &context->ending;

	if (!context->route.running)
		return true;
	if (ending->has_limit && !slot_before(context->window.have, ending->limit))
		return true;
	return context->now - context->ending_since >=
	       (ending->has_limit ? GRACE_LEFT : GRACE_DIED);
}

static void watch_reroute(struct ttp_context *context)
{
	bool expects =
		context->transfer.under_way ||
		(!context_only_listens(context) && context->window.have != context->window.next);

	if (likely(!context->accord.changing) || !expects || context->patient)
		context->held_up_since = NEVER;
	else if (context->held_up_since == NEVER)
		context->held_up_since = context->now;
	else if (context->now - context->held_up_since >= REROUTE_LIMIT && !context->ending.error)
		context_end(context, (struct ending){ .error = -ENOLINK,
						      .culprit = accord_awaited(context) });
}

static void take_message(struct ttp_context *context, const struct ttp_message *message)
{
	struct slot slot = { .data = context->incoming + SLOT_HEADER };
	struct note note;

	if (message->size < SLOT_HEADER || message->size > sizeof(context->incoming))
		return;
	slot.length = (uint32_t)message->size - SLOT_HEADER;
	if (slot_read_header(&slot.header, context->incoming, slot.length)) {
		if (context->kind == TTP_CONTEXT_DELIVER)
			messages_deliver(context, message->from, &slot);
		else
			route_receive(context, message->from, &slot);
	} else if (note_read(&note, context->incoming, message->size)) {
		accord_hear(context, message->from, &note);
	}
}

/* Slots of a tree have their room. Deliveries wait in the daemon, and so hold their senders up. */
static bool may_receive(const struct ttp_context *context)
{
	return !context->error &&
	       (context->kind != TTP_CONTEXT_DELIVER || window_room(&context->window));
}

/* Returns how many messages came. */
static unsigned receive(struct ttp_context *context, int timeout_ms)
{
	unsigned count = 0;

	for (; count < RECEIVE_BATCH && may_receive(context); count++) {
		struct ttp_message message;
		int result = (int)ttp_recv(context->endpoint, context->incoming,
					   sizeof(context->incoming), &message, TTP_TRUNCATE,
					   count ? 0 : timeout_ms);

		if (!count)
			context->now = context->clock();
		if (result == -EAGAIN || result == -ETIMEDOUT || result == -EINTR)
			break;
		if (result >= 0) {
			take_message(context, &message);
		} else if (result == -ENOTCONN || result == -ENETRESET || result == -ENOMEM) {
			context_fail(context, result, (int)context->place);
		} else {
			route_sender_gone(context, message.from);
			accord_sender_gone(context, message.from, result);
		}
	}
	return count;
}

static void read_claim(struct ttp_context *context)
{
	struct context_offer offer;
	int result = context->claim < 0 ? 0 : claim_read(context->claim, &offer);

	if (result > 0)
		accord_offer(context, offer);
	if (result < 0) {
		close(context->claim);
		context->claim = -1;
	}
}

static void tick(struct ttp_context *context)
{
	read_claim(context);
	accord_tick(context);
	route_tick(context);
	context->tick_at = context->now + (context->accord.stopped ? TICK_STOPPED : TICK);
}

/* In batches, so that they share frames. */
static void offer_room(struct ttp_context *context)
{
	struct slot_header empty = { .flags = SLOT_WANTS, .reduction = SLOT_COPY };

	if (window_room(&context->window) >= SLOT_WINDOW / 4)
		while (window_room(&context->window))
			window_give(&context->window, empty, 0);
}

static void send_all(struct ttp_context *context)
{
	accord_run(context);
	if (context_only_listens(context))
		offer_room(context);
	route_run(context);
	if (unlikely(context->accord.owes || context->accord.changing))
		accord_run(context);
}

static bool is_streaming(const struct ttp_context *context)
{
	const struct transfer *transfer = &context->transfer;

	return transfer->under_way && transfer->slots - transfer->taken > SLOT_WINDOW / 2 &&
	       context->route.running;
}

/* A wake-up for every frame would take the CPU from ttpd. A nap lasts about an eighth of a window.
 */
static void nap(struct ttp_context *context)
{
	context->nap = CLAMP(context->nap, NAP_MIN, NAP_MAX);
	nanosleep(&(struct timespec){ .tv_nsec = (long)context->nap }, NULL);

	unsigned count = receive(context, 0);

	if (count < SLOT_WINDOW / 16)
		context->nap *= 2;
	else if (count > SLOT_WINDOW / 8)
		context->nap /= 2;
	if (!count && context->nap > NAP_MAX)
		receive(context, 1);
}

static void wait_for_news(struct ttp_context *context, uint64_t deadline)
{
	uint64_t until = MIN(deadline, context->tick_at);
	bool must_retry = context->route.blocked || context->accord.owes ||
			  (context->kind == TTP_CONTEXT_DELIVER && context->place != ROOT);

	if (is_streaming(context))
		nap(context);
	else if (must_retry || until <= context->now)
		receive(context, 1);
	else
		receive(context, (int)((until - context->now + MSEC - 1) / MSEC));
}

static uint32_t work_done(const struct ttp_context *context)
{
	const struct window *window = &context->window;

	return window->have + window->next + window->taken + context->accord.joined;
}

/* Tries until it would need news from outside. */
static int attempt_all(struct ttp_context *context, context_attempt *attempt, void *argument)
{
	uint32_t before;
	int result;

	if (unlikely(context->now >= context->tick_at) && !context->error)
		tick(context);
	do {
		before = work_done(context);
		result = attempt(context, argument);
		send_all(context);
	} while (result == -EAGAIN && work_done(context) != before);
	return result;
}

int context_await(struct ttp_context *context, context_attempt *attempt, void *argument,
		  int timeout_ms)
{
	uint32_t have = context->window.have;

	context->now = context->clock();
	receive(context, 0);

	uint64_t deadline = timeout_ms < 0 ? NEVER : context->now + (uint64_t)timeout_ms * MSEC;

	for (;; wait_for_news(context, deadline)) {
		int result = attempt_all(context, attempt, argument);

		if (context->window.have != have) {
			context->ending_since = context->now;
			context->held_up_since = NEVER;
		}
		have = context->window.have;
		watch_reroute(context);
		if (result != -EAGAIN)
			return result;
		if (unlikely(context->ending.error) && is_over(context)) {
			context_fail(context, context->ending.error, context->ending.culprit);
			accord_run(context);
			return context->error;
		}
		if (context->now >= deadline)
			return timeout_ms ? -ETIMEDOUT : -EAGAIN;
	}
}
