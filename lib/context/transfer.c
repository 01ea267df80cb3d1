/* Reducing and copying arrays, a slot at a time. */
#include <errno.h>

#include "lib/context/context.h"
#include "lib/context/words.h"

#define TRANSFER_BYTES_MAX (UINT64_C(1) << 46)
/* Up to here an array goes as STAR messages, whose check bits cost it no further frame. */
#define WORDS_UP_TO 256U

static uint32_t length_of(const struct transfer *transfer, uint64_t slot)
{
	return (uint32_t)MIN(transfer->size - slot * SLOT_BYTES, SLOT_BYTES);
}

static uint32_t length_in_slot(const struct transfer *transfer, uint32_t length)
{
	return transfer->header.flags & SLOT_WORDS ? words_length(length) : length;
}

static void give(struct ttp_context *context)
{
	struct transfer *transfer = &context->transfer;

	for (; transfer->given < transfer->slots && window_room(&context->window);
	     transfer->given++) {
		uint32_t length = transfer->in ? length_of(transfer, transfer->given) : 0;
		uint8_t *data = window_give(&context->window, transfer->header,
					    length_in_slot(transfer, length));

		if (transfer->header.flags & SLOT_WORDS)
			words_pack(data, &transfer->header, context->id, transfer->in, length);
		else if (length)
			memcpy(data, transfer->in + transfer->given * SLOT_BYTES, length);
	}
}

static int take(struct ttp_context *context)
{
	struct transfer *transfer = &context->transfer;
	const struct slot *slot;

	for (; transfer->taken < transfer->slots && (slot = window_result(&context->window));
	     transfer->taken++) {
		uint32_t length = length_of(transfer, transfer->taken);
		bool in_words = transfer->header.flags & SLOT_WORDS;

		if (slot->header.label != transfer->header.label ||
		    slot->length != length_in_slot(transfer, length))
			return -EBADE;
		if (in_words && !words_unpack(transfer->out, slot->data, length))
			return -EILSEQ;
		if (!in_words && length)
			memcpy(transfer->out + transfer->taken * SLOT_BYTES, slot->data, length);
		window_take(&context->window);
	}
	return 0;
}

int transfer_attempt(struct ttp_context *context, void *unused UNUSED)
{
	struct transfer *transfer = &context->transfer;
	const struct window *window = &context->window;

	if (context->error)
		return context->error;

	int error = transfer->header.flags & SLOT_WANTS ? take(context) : 0;

	if (error)
		return context_fail(context, error, -1);
	give(context);
	if (!(transfer->header.flags & SLOT_WANTS))
		transfer->taken =
			transfer->given - MIN(window->next - window->have, transfer->given);
	transfer->under_way = transfer->taken < transfer->slots;
	return transfer->under_way ? -EAGAIN : 0;
}

static int check_call(const struct ttp_context *context)
{
	const struct window *window = &context->window;

	if (!context->members)
		return -EINVAL;
	if (context->error)
		return context->error;
	if (!context->accord.joined || context->transfer.under_way || context->words_taken)
		return -EBUSY;
	return context_receives(context) && !context_only_listens(context) &&
			       window->taken != window->next
		       ? -EBUSY
		       : 0;
}

static int run(struct ttp_context *context, struct transfer transfer, uint64_t label,
	       int timeout_ms)
{
	transfer.under_way = true;
	transfer.slots = MAX((transfer.size + SLOT_BYTES - 1) / SLOT_BYTES, 1);
	transfer.given = context_only_listens(context) ? transfer.slots : 0;
	/* Batches of messages have the label 0. */
	transfer.header.label = mix64(label + mix64(transfer.size + transfer.header.label)) | 1;
	if (transfer.size && transfer.size <= WORDS_UP_TO)
		transfer.header.flags |= SLOT_WORDS;
	context->transfer = transfer;
	return context_await(context, transfer_attempt, NULL, timeout_ms);
}

int ttp_context_reduce(struct ttp_context *context, const void *in, void *out, size_t count,
		       enum ttp_type type, enum ttp_reduction reduction, uint64_t label,
		       int timeout_ms)
{
	size_t element = ttp_element_size(type, reduction);
	int error = check_call(context);

	if (error)
		return error;

	bool wants = context_receives(context);

	if ((context->kind != TTP_CONTEXT_REDUCE && context->kind != TTP_CONTEXT_ALLREDUCE) ||
	    !element || count > TRANSFER_BYTES_MAX / element || (count && (!in || (wants && !out))))
		return -EINVAL;

	struct transfer transfer = {
		.header = { .flags = wants ? SLOT_WANTS : 0,
			    .type = (uint8_t)type,
			    .reduction = (uint8_t)reduction,
			    .givers = 1 },
		.in = in,
		.out = out,
		.size = (uint64_t)count * element,
	};

	return run(context, transfer, label, timeout_ms);
}

int ttp_context_copy(struct ttp_context *context, void *buffer, size_t size, size_t source,
		     uint64_t label, int timeout_ms)
{
	int error = check_call(context);

	if (error)
		return error;
	if (source >= (context->kind == TTP_CONTEXT_ALLREDUCE
			       ? context->member_count
			       : context->kind == TTP_CONTEXT_COPY) ||
	    size > TRANSFER_BYTES_MAX || (size && !buffer))
		return -EINVAL;

	bool gives = source == context->place;
	struct transfer transfer = {
		.header = { .flags = gives ? 0 : SLOT_WANTS,
			    .reduction = SLOT_COPY,
			    .givers = gives,
			    .label = (uint64_t)source * 2 * TRANSFER_BYTES_MAX },
		.in = gives ? buffer : NULL,
		.out = buffer,
		.size = size,
	};

	return run(context, transfer, label, timeout_ms);
}
