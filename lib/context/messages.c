/* Sending and receiving STAR messages. A batch is one slot. */
#include <errno.h>

#include "lib/context/context.h"
#include "lib/context/words.h"

_Static_assert(TTP_STAR_BATCH_MAX <= SLOT_BYTES / STAR_BYTES, "a batch fits a slot");
_Static_assert((int)TTP_STAR_FOUR_FLOATS == (int)STAR_FOUR_FLOATS &&
		       TTP_STAR_TYPE_MAX < STAR_CONTROL_FIRST,
	       "programs use the codec's types");

/*
 * A sender may next wait elsewhere for an answer, so it stays until its batch has left. Not for
 * ever, since a member that holds the batch up may be waiting elsewhere for the sender.
 */
#define HAND_OVER_MS 1000

struct outgoing_batch {
	const struct ttp_star *messages;
	size_t count;
};

struct incoming_batch {
	struct ttp_star *messages;
	size_t capacity;
};

static bool reduces(const struct ttp_context *context)
{
	return context->kind == TTP_CONTEXT_REDUCE || context->kind == TTP_CONTEXT_ALLREDUCE;
}

static void encode(const struct ttp_context *context, uint8_t *words,
		   const struct outgoing_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct star_message message = { .context = context->id,
						.type = batch->messages[i].type };

		memcpy(&message.payload, &batch->messages[i].payload, sizeof(message.payload));
		star_encode(words + i * STAR_BYTES, &message);
	}
}

static int fail_by_root(struct ttp_context *context, int error)
{
	if (!error || error == -EAGAIN)
		return error;
	return context_fail(context, error == -ECONNREFUSED ? -EPIPE : error, ROOT);
}

static int attempt_send(struct ttp_context *context, void *argument)
{
	const struct outgoing_batch *batch = argument;
	uint32_t length = (uint32_t)batch->count * STAR_BYTES;
	struct slot_header header = {
		.direction = CONTEXT_UP,
		.flags = SLOT_WORDS | (context_receives(context) ? SLOT_WANTS : 0),
		.reduction = reduces(context) ? context->reduction : SLOT_COPY,
		.givers = 1,
	};

	/* Results that are on their way are still to be had, so the context goes on for those. */
	if (unlikely(context->ending.error)) {
		context->state.culprit = context->ending.culprit;
		return context->ending.error;
	}
	if (context->kind == TTP_CONTEXT_DELIVER) {
		struct slot slot = { header, length, context->window.memory };

		slot.header.number = context->place;
		encode(context, slot.data, batch);
		return fail_by_root(context, route_send(context, context->members[ROOT], &slot));
	}
	if (!window_room(&context->window))
		return -EAGAIN;
	encode(context, window_give(&context->window, header, length), batch);
	return 0;
}

static int check_call(const struct ttp_context *context)
{
	if (!context->members)
		return -EINVAL;
	if (!context->accord.joined)
		return context->error ? context->error : -EBUSY;
	return context->transfer.under_way ? -EBUSY : 0;
}

static int attempt_hand_over(struct ttp_context *context, void *unused UNUSED)
{
	return route_holds_back(context) && !context->ending.error ? -EAGAIN : 0;
}

int ttp_star_send(struct ttp_context *context, const struct ttp_star *messages, size_t count,
		  int timeout_ms)
{
	int error = check_call(context);

	if (error)
		return error;
	if (!messages || !count || count > TTP_STAR_BATCH_MAX ||
	    (!reduces(context) && context_receives(context)))
		return -EINVAL;
	for (size_t i = 0; i < count; i++)
		if (messages[i].type > TTP_STAR_TYPE_MAX ||
		    (reduces(context) &&
		     !words_are_reducible(messages[i].type, context->reduction)))
			return -EINVAL;
	/* Only this thread could make room, by receiving. */
	if (timeout_ms < 0 && context_receives(context) && !window_room(&context->window))
		return -EBUSY;

	bool was_held_back = route_holds_back(context);

	error = context_await(context, attempt_send, &(struct outgoing_batch){ messages, count },
			      timeout_ms);
	/* The batch has been taken, so an error in this wait is for the next call to report. */
	if (unlikely(route_holds_back(context)) && !was_held_back && !error && timeout_ms)
		context_await(context, attempt_hand_over, NULL,
			      timeout_ms < 0 ? HAND_OVER_MS : MIN(timeout_ms, HAND_OVER_MS));
	return error;
}

void messages_deliver(struct ttp_context *context, struct ttp_address from, struct slot *slot)
{
	struct window *window = &context->window;
	uint32_t place = slot->header.number;

	if (context->place != ROOT || !context->accord.joined || place >= context->member_count ||
	    !same_address(from, context->members[place]))
		return;

	enum slot_fault fault = words_check(slot, context->id, &context->route.tally.words);
	/* It has one giver, so that field can say which. */
	struct slot_header header = { .flags = SLOT_WORDS | SLOT_FINAL, .givers = (uint16_t)place };

	if (fault) {
		context_fail(context, slot_fault_error(fault), (int)place);
		return;
	}
	memcpy(window_give(window, header, slot->length), slot->data, slot->length);
	window->have = window->next;
}

static int decode(struct ttp_context *context, const struct slot *slot, struct ttp_star *star)
{
	struct star_message message;
	enum star_outcome outcome = star_decode(&message, slot->data + context->words_taken);

	if (outcome == STAR_UNCORRECTABLE)
		return -EILSEQ;
	context->route.tally.words.corrected += outcome == STAR_CORRECTED;
	context->words_taken += STAR_BYTES;
	*star = (struct ttp_star){
		.context = message.context,
		.member = context->kind == TTP_CONTEXT_DELIVER ? slot->header.givers : ROOT,
		.type = message.type,
	};
	memcpy(&star->payload, &message.payload, sizeof(star->payload));
	return 0;
}

static int attempt_receive(struct ttp_context *context, void *argument)
{
	const struct incoming_batch *batch = argument;
	const struct slot *slot;
	int count = 0;

	while ((size_t)count < batch->capacity && (slot = window_result(&context->window))) {
		int error = slot->header.flags & SLOT_WORDS && !slot->header.label ? 0 : -EBADE;

		if (!error && slot->length)
			error = decode(context, slot, &batch->messages[count]);
		if (error)
			return count ? count : context_fail(context, error, -1);
		count += slot->length != 0;
		if (context->words_taken == slot->length) {
			context->words_taken = 0;
			window_take(&context->window);
		}
	}
	return count ? count : -EAGAIN;
}

int ttp_star_recv(struct ttp_context *context, struct ttp_star *messages, size_t capacity,
		  int timeout_ms)
{
	int error = check_call(context);

	if (error)
		return error;
	if (!messages || !capacity || !context_receives(context))
		return -EINVAL;
	/* No result can come without a batch of ours. */
	if (timeout_ms < 0 && reduces(context) && context->window.taken == context->window.next)
		return context->error ? context->error : -EINVAL;
	return context_await(context, attempt_receive,
			     &(struct incoming_batch){ messages, capacity }, timeout_ms);
}

static int attempt_flush(struct ttp_context *context, void *unused UNUSED)
{
	if (context->kind != TTP_CONTEXT_DELIVER)
		return context_only_listens(context) || context->window.have == context->window.next
			       ? 0
			       : -EAGAIN;
	if (context->place == ROOT)
		return 0;

	int error = ttp_flush(context->endpoint, context->members[ROOT], 0);

	return fail_by_root(context, error);
}

int ttp_context_flush(struct ttp_context *context, int timeout_ms)
{
	int error = check_call(context);

	if (error || context->error)
		return error ? error : context->error;
	return context_await(context, attempt_flush, NULL, timeout_ms);
}
