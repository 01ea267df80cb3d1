/*
 * A long message goes straight into the caller's buffer. Only if the call must return first, or
 * with another sender's message, is what has arrived moved to memory of our own.
 */
#include "lib/receive.h"

#include <errno.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "lib/internal.h"

/* A buffer up to this size is kept for the next message, which saves mapping one each time. */
#define SPARE_MAX (4 * (size_t)MIB)
#define NOBODY	  UINT32_MAX

/* One call of ttp_recv(). */
struct request {
	uint8_t *buffer;
	size_t capacity;
	bool truncate;
	uint32_t tenant; /* the sender whose unfinished message is in the buffer */
	struct ttp_message message;
	size_t stored;
};

void reception_destroy(struct reception *reception)
{
	for (uint32_t i = 0; i < reception->sender_count; i++)
		free(reception->senders[i].held);
	free(reception->senders);
	free(reception->spare);
}

bool reception_pending(struct ttp_endpoint *endpoint)
{
	struct reception *reception = &endpoint->reception;

	if (reception->known == reception->taken)
		reception->known = load_acquire(&endpoint->theirs->records);
	return reception->known != reception->taken;
}

static void take_record(struct ttp_endpoint *endpoint, const struct record *record)
{
	struct reception *reception = &endpoint->reception;

	reception->at = record->type == RECORD_JUMP ? record->sender * INBOX_BLOCK
						    : reception->at + record_size(record->length);
	reception->offset = 0;
	store_release(&endpoint->ours->records_taken, ++reception->taken);
	wake_daemon(endpoint);
}

static struct sender *find_sender(struct reception *reception, uint32_t index)
{
	if (unlikely(index >= reception->sender_count)) {
		uint32_t count = MAX(2 * reception->sender_count, index + 1);
		struct sender *senders = reallocarray(reception->senders, count, sizeof(*senders));

		if (!senders)
			return NULL;
		memset(senders + reception->sender_count, 0,
		       (count - reception->sender_count) * sizeof(*senders));
		reception->senders = senders;
		reception->sender_count = count;
	}
	return &reception->senders[index];
}

static void end_message(struct reception *reception, struct request *request, uint32_t index)
{
	struct sender *sender = &reception->senders[index];

	if (sender->held && !reception->spare && sender->held_size <= SPARE_MAX) {
		reception->spare = sender->held;
		reception->spare_size = sender->held_size;
	} else if (sender->held) {
		free(sender->held);
	}
	sender->held = NULL;
	sender->in_message = sender->admitted = false;
	if (request->tenant == index)
		request->tenant = NOBODY;
}

static void evict_tenant(struct reception *reception, struct request *request)
{
	if (request->tenant == NOBODY)
		return;
	struct sender *sender = &reception->senders[request->tenant];

	if (sender->held)
		memcpy(sender->held, request->buffer, MIN(sender->received, sender->kept));
	request->tenant = NOBODY;
}

static uint32_t header_size(const struct sender *sender)
{
	bool first = sender->header_length &&
		     sender->header[0] >> (FRAGMENT_KIND_SHIFT - 24) == FRAGMENT_FIRST;

	return first ? FRAGMENT_FIRST_HEADER : FRAGMENT_HEADER;
}

static void start_fragment(struct reception *reception, struct request *request, uint32_t index)
{
	struct sender *sender = &reception->senders[index];
	uint32_t word = get32(sender->header), kind = word >> FRAGMENT_KIND_SHIFT;

	sender->header_length = 0;
	sender->fragment_left = word & FRAGMENT_LENGTH_MASK;
	if (kind == FRAGMENT_WHOLE || kind == FRAGMENT_FIRST) {
		end_message(reception, request, index);
		sender->in_message = true;
		sender->received = 0;
		sender->size = kind == FRAGMENT_WHOLE ? sender->fragment_left
						      : get64(sender->header + FRAGMENT_HEADER);
	}
	if (kind > FRAGMENT_MORE || !sender->in_message ||
	    sender->fragment_left > sender->size - sender->received) {
		end_message(reception, request, index);
		sender->broken = true;
	}
}

/* A header may be split between records. */
static void read_header(struct reception *reception, struct request *request,
			const struct record *record)
{
	struct sender *sender = &reception->senders[record->sender];
	const uint8_t *bytes = (const uint8_t *)(record + 1);

	while (sender->header_length < header_size(sender) && reception->offset < record->length)
		sender->header[sender->header_length++] = bytes[reception->offset++];
	if (sender->header_length == header_size(sender))
		start_fragment(reception, request, record->sender);
}

/* The memory is claimed now, though it may never be touched: later there is no way to refuse. */
static int admit(struct reception *reception, struct request *request, const struct record *record)
{
	struct sender *sender = &reception->senders[record->sender];
	bool all_here = sender->size == sender->fragment_left &&
			sender->size <= record->length - reception->offset;

	if (sender->size > request->capacity && !request->truncate)
		return -EMSGSIZE;
	sender->kept = MIN(sender->size, request->capacity);
	if (all_here) {
		evict_tenant(reception, request);
	} else if (reception->spare && reception->spare_size >= sender->kept) {
		sender->held = reception->spare;
		sender->held_size = reception->spare_size;
		reception->spare = NULL;
	} else if (sender->kept) {
		free(reception->spare);
		reception->spare = NULL;
		sender->held = malloc(sender->kept);
		sender->held_size = sender->kept;
		if (!sender->held)
			return -ENOMEM;
	}
	sender->admitted = true;
	if (request->tenant == NOBODY)
		request->tenant = record->sender;
	return 0;
}

static void read_fragment(struct reception *reception, struct request *request,
			  const struct record *record)
{
	struct sender *sender = &reception->senders[record->sender];
	uint32_t length = MIN(sender->fragment_left, record->length - reception->offset);
	uint8_t *place = request->tenant == record->sender ? request->buffer : sender->held;

	if (length && sender->received < sender->kept)
		memcpy(place + sender->received, (const uint8_t *)(record + 1) + reception->offset,
		       MIN(length, sender->kept - sender->received));
	sender->received += length;
	sender->fragment_left -= length;
	reception->offset += length;
}

static int hand_over(struct reception *reception, struct request *request, uint32_t index)
{
	struct sender *sender = &reception->senders[index];

	request->stored = MIN(sender->kept, request->capacity);
	if (request->tenant != index) {
		/* This call's buffer may be smaller than the one that it was admitted with. */
		if (sender->kept > request->capacity && !request->truncate)
			return -EMSGSIZE;
		evict_tenant(reception, request);
		if (request->stored)
			memcpy(request->buffer, sender->held, request->stored);
	}
	end_message(reception, request, index);
	return 0;
}

/* Returns 0 with a message, an error, or -EAGAIN at the end of the record. */
static int read_bytes_record(struct reception *reception, struct request *request,
			     const struct record *record)
{
	struct sender *sender = find_sender(reception, record->sender);

	if (!sender)
		return -ENOMEM;
	while (!sender->broken) {
		if (sender->in_message) {
			request->message.size = sender->size;
			int error = sender->admitted ? 0 : admit(reception, request, record);

			if (error)
				return error;
			read_fragment(reception, request, record);
			if (sender->received == sender->size)
				return hand_over(reception, request, record->sender);
		}
		if (reception->offset == record->length)
			break;
		read_header(reception, request, record);
	}
	reception->offset = record->length;
	return -EAGAIN;
}

static int read_raw_record(struct reception *reception, struct request *request,
			   const struct record *record)
{
	request->message.size = record->length;
	if (record->length > request->capacity && !request->truncate)
		return -EMSGSIZE;
	request->stored = MIN(record->length, request->capacity);
	if (request->stored)
		memcpy(request->buffer, record + 1, request->stored);
	reception->offset = record->length;
	return 0;
}

static int read_end_record(struct ttp_endpoint *endpoint, struct request *request,
			   const struct record *record)
{
	struct reception *reception = &endpoint->reception;
	int error = record->error;

	if (record->sender < reception->sender_count) {
		if (reception->senders[record->sender].broken)
			error = -EBADMSG;
		end_message(reception, request, record->sender);
		reception->senders[record->sender] = (struct sender){ 0 };
	}
	request->message.size = 0;
	return endpoint->flags & TTP_REPORT_SENDERS ? error : -EAGAIN;
}

static int attempt_receive(struct ttp_endpoint *endpoint, struct request *request)
{
	struct reception *reception = &endpoint->reception;
	int result = -EAGAIN;

	/* What came before the daemon stopped can still be read; what came from a former pod
	 * cannot. */
	if (unlikely(endpoint_error(endpoint) == -ENETRESET))
		return -ENETRESET;
	while (result == -EAGAIN && reception_pending(endpoint)) {
		const struct record *record =
			(const void *)(endpoint->theirs->inbox + reception->at);

		request->message.from = (struct ttp_address){ .node = record->node,
							      .service = record->service,
							      .channel = record->channel };
		if (likely(record->type == RECORD_BYTES))
			result = read_bytes_record(reception, request, record);
		else if (record->type == RECORD_RAW)
			result = read_raw_record(reception, request, record);
		else if (record->type == RECORD_END)
			result = read_end_record(endpoint, request, record);
		if (reception->offset == record->length && result != -EMSGSIZE && result != -ENOMEM)
			take_record(endpoint, record);
	}
	if (result == -EAGAIN)
		request->message = (struct ttp_message){ 0 };
	return result;
}

ssize_t ttp_recv(struct ttp_endpoint *endpoint, void *buffer, size_t capacity,
		 struct ttp_message *message, unsigned flags, int timeout_ms)
{
	struct wait wait = wait_begin(timeout_ms, EVENT_RECEIVE);
	struct request request = {
		.buffer = buffer,
		.capacity = capacity,
		.truncate = flags & TTP_TRUNCATE,
		.tenant = NOBODY,
	};
	int result;

	if (flags & ~TTP_TRUNCATE)
		return -EINVAL;
	do {
		if (unlikely(!list_empty(&endpoint->flows.posting)))
			flows_advance(endpoint);
		result = attempt_receive(endpoint, &request);
	} while (result == -EAGAIN && wait_again(endpoint, &wait, &result));
	evict_tenant(&endpoint->reception, &request);
	wait_end(endpoint, &wait, result);
	if (message)
		*message = request.message;
	return result ? result : (ssize_t)request.stored;
}
