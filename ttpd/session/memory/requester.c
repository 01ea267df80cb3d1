#include "ttpd/session/memory/requester.h"

#include <assert.h>

#include "ttpd/session/app.h"
#include "ttpd/session/memory/lane.h"
#include "ttpd/session/memory/relay.h"

/* Enough for every tag's response, so that copies which hold room cannot keep a relay out. */
#define GRANT_MIN (FLIT_TAGS * FLIT_ROOM_UNIT)

void requester_init(struct requester *requester)
{
	*requester = (struct requester){ 0 };
	round_init(&requester->ready);
	list_init(&requester->stalled);
	queue_init(&requester->relays, NULL);
}

/* Relays are for users of other nodes, and share the first turn. */
static void line_up(struct requester *requester, struct queue *queue)
{
	list_move_to_end(round_list(&requester->ready, queue->app ? queue->app->user->turn : 0),
			 &queue->in_lane);
}

static struct queue *next_queue(struct requester *requester)
{
	if (unlikely(requester->ready.waiting))
		round_pass(&requester->ready);
	return list_first(&requester->ready.present, struct queue, in_lane);
}

static void retry_stalled(struct requester *requester)
{
	list_for_each(queue, &requester->stalled, struct queue, in_lane)
		line_up(requester, queue);
}

void requester_add(struct sessions *sessions, struct lane *lane, struct queue *queue)
{
	struct requester *requester = &lane->requester;

	line_up(requester, queue);
	requester->used = true;
	if (unlikely(requester->state == REQUESTER_CLOSED))
		requester->state = REQUESTER_NEW;
	else if (unlikely(requester->state == REQUESTER_CLOSING))
		requester->state = REQUESTER_OPEN;
	lane_wake(sessions, lane);
}

static uint32_t answer_length(const struct piece *piece)
{
	return flit_answer_length(&(struct flit_request){ .operation = piece->sent_as,
							  .length = piece->request.length });
}

/* Counts a piece in as it is sent, with a step of 1, and out again with -1. */
static void account(struct requester *requester, const struct piece *piece, int step)
{
	requester->unanswered += step;
	requester->room -= step * (int)flit_room(answer_length(piece));
	if (piece->sent_as == FLIT_READ_LONG) {
		requester->long_reads += step;
		piece->queue->long_reads += step;
	} else if (piece->sent_as == FLIT_COPY) {
		requester->copies += step;
		piece->queue->copies += step;
	}
}

static void retire(struct sessions *sessions, struct requester *requester, uint16_t tag, int error,
		   uint64_t value)
{
	struct piece *piece = requester->pieces[tag];
	struct queue *queue = piece->queue;

	requester->pieces[tag] = NULL;
	account(requester, piece, -1);
	piece_finish(sessions, piece, error, value);
	if (unlikely(error) && queue->app && flit_error_is_fatal(error))
		queue_fail(sessions, queue, error);
}

void requester_fail(struct sessions *sessions, struct lane *lane, int error)
{
	struct requester *requester = &lane->requester;

	for (uint16_t tag = 0; requester->unanswered; tag++)
		if (requester->pieces[tag])
			retire(sessions, requester, tag, error, 0);
	retry_stalled(requester);
	while (!round_is_empty(&requester->ready))
		queue_fail(sessions, next_queue(requester), error);
	requester->writing = NULL;
	requester->state = REQUESTER_CLOSED;
}

void requester_tick(struct sessions *sessions, struct lane *lane)
{
	struct requester *requester = &lane->requester;

	if (requester->state == REQUESTER_OPEN && !requester->used && !requester->unanswered &&
	    round_is_empty(&requester->ready)) {
		requester->state = REQUESTER_CLOSING;
		lane_wake(sessions, lane);
	}
	requester->used = false;
}

static enum flit_operation operation_of(const struct piece_request *request)
{
	switch (request->kind) {
	case PIECE_READ:
		/* A short tail would have to wait for the long reads before it. */
		return request->length > (request->flags & PIECE_CONTINUES ? 0 : PIECE_SHORT)
			       ? FLIT_READ_LONG
			       : FLIT_READ;
	case PIECE_WRITE:
		return request->length > PIECE_SHORT ? FLIT_WRITE_LONG : FLIT_WRITE;
	case PIECE_WRITE_MASKED:
		return FLIT_WRITE_MASKED;
	case PIECE_ATOMIC:
		return FLIT_ATOMIC + request->atomic;
	case PIECE_SIGNAL:
		return request->atomic == TTP_ATOMIC_ADD ? FLIT_SIGNAL_ADD : FLIT_SIGNAL_SWAP;
	default:
		return FLIT_COPY;
	}
}

static bool may_send(const struct requester *requester, const struct piece *piece)
{
	const struct queue *queue = piece->queue;

	if (requester->unanswered == FLIT_TAGS || requester->room < flit_room(answer_length(piece)))
		return false;
	if (piece->sent_as == FLIT_READ_LONG)
		return requester->long_reads < LONG_READS_MAX && !queue->copies;
	if (queue->long_reads)
		return false;
	/* A queue holds no more than it leaves, so a dead destination does not stop the others. */
	if (piece->sent_as == FLIT_COPY && requester->copies + queue->copies >= COPIES_MAX)
		return false;
	return !queue->copies || piece->operation == queue->current_operation;
}

static uint8_t *put(struct lane *lane, enum flit_operation operation, uint16_t tag,
		    struct ttp_fabric_address address, uint32_t length)
{
	return flit_put_request(&lane->writer, &(struct flit_request){ .operation = operation,
								       .tag = tag,
								       .length = length,
								       .space = address.space,
								       .key = address.key,
								       .offset = address.offset });
}

/*
 * Each piece has all of its operation checked, so that none of it happens unless all of it can.
 * The data's address comes before the signal's, which makes the error the same for every piece.
 */
static void put_guards(struct lane *lane, const struct piece_request *request)
{
	bool reads = request->kind == PIECE_READ || request->kind == PIECE_COPY;
	bool signalled = request->flags & PIECE_SIGNALLED;
	uint64_t rest = request->length + request->beyond;

	if (request->kind == PIECE_SIGNAL) {
		if (signalled)
			put(lane, FLIT_GUARD_WRITE, 0, request->other, 1);
		return;
	}
	if (request->beyond || signalled)
		put(lane, reads ? FLIT_GUARD_READ : FLIT_GUARD_WRITE, 0,
		    ttp_at(request->remote, rest - 1), 1);
	if (signalled)
		put(lane, FLIT_GUARD_SIGNAL, 0, request->other, sizeof(uint64_t));
}

static void put_data(uint8_t *data, const struct piece *piece, const uint8_t *buffer)
{
	const struct piece_request *request = &piece->request;
	const struct ttp_fabric_address *to = &request->other;

	assert(buffer || (piece->sent_as != FLIT_WRITE && piece->sent_as != FLIT_WRITE_MASKED));
	if (piece->sent_as == FLIT_WRITE)
		memcpy(data, buffer, request->length);
	else if (piece->sent_as == FLIT_WRITE_MASKED)
		memcpy(data, buffer, PIECE_MASK + request->length);
	else if (piece->sent_as == FLIT_COPY)
		put64(put64(put64(put32(put32(data, to->node), to->space), to->key), to->offset),
		      request->beyond);
	else if (piece->sent_as >= FLIT_SIGNAL_ADD)
		put64(put64(data, request->operand), request->compare);
}

static void send_piece(struct sessions *sessions, struct lane *lane, struct piece *piece,
		       const uint8_t *buffer)
{
	struct requester *requester = &lane->requester;
	const struct piece_request *request = &piece->request;
	uint16_t tag;

	do
		tag = requester->next_tag++ % FLIT_TAGS;
	while (requester->pieces[tag]);
	requester->pieces[tag] = piece;
	account(requester, piece, 1);
	put_guards(lane, request);
	put_data(put(lane, piece->sent_as, tag, request->remote, request->length), piece, buffer);
	if (piece->sent_as == FLIT_WRITE_LONG) {
		requester->writing = piece;
		requester->announced = false;
	}
	sessions->counters[SESSION_REQUESTS_SENT]++;
}

/* Why the piece must not be sent, if it must not. */
static int obstacle(struct sessions *sessions, const struct piece *piece, uint8_t **buffer)
{
	struct queue *queue = piece->queue;

	if (piece->operation != queue->current_operation) {
		queue->current_operation = piece->operation;
		queue->current_error = 0;
	}
	if (unlikely(queue->current_error || piece->error))
		return queue->current_error ? queue->current_error : piece->error;
	if (unlikely(queue->app ? queue->app->closed : relay_is_abandoned(piece)))
		return -ECANCELED;
	return piece->request.kind <= PIECE_WRITE_MASKED ? piece_buffer(sessions, piece, buffer)
							 : 0;
}

static void put_flow(struct sessions *sessions, struct lane *lane)
{
	struct requester *requester = &lane->requester;

	if (requester->state == REQUESTER_CLOSING) {
		flit_put_flow(&lane->writer, FLIT_CLOSE, 0);
		requester->state = REQUESTER_CLOSED;
	} else if (peer_version(lane->session->peer) >= VERSION_MEMORY) {
		flit_put_flow(&lane->writer, FLIT_OPEN, 0);
		requester->state = REQUESTER_OPENING;
	} else {
		requester_fail(sessions, lane, -ENOSYS);
	}
}

bool requester_put(struct sessions *sessions, struct lane *lane)
{
	struct requester *requester = &lane->requester;

	if (!requester_has_field(requester))
		return false;
	if (unlikely(requester->state != REQUESTER_OPEN)) {
		put_flow(sessions, lane);
		return true;
	}
	struct queue *queue = next_queue(requester);
	struct piece *piece = list_first(&queue->unsent, struct piece, link);
	uint8_t *buffer = NULL;

	piece->sent_as = operation_of(&piece->request);
	if (!may_send(requester, piece)) {
		list_move_to_end(&requester->stalled, &queue->in_lane);
		return true;
	}
	list_remove(&piece->link);
	list_remove(&queue->in_lane);
	if (!list_empty(&queue->unsent))
		line_up(requester, queue);

	int error = obstacle(sessions, piece, &buffer);

	if (unlikely(error))
		piece_finish(sessions, piece, error, 0);
	else
		send_piece(sessions, lane, piece, buffer);
	return true;
}

uint8_t *requester_write_data(struct sessions *sessions, struct lane *lane, uint8_t *at,
			      const uint8_t *end)
{
	struct piece *piece = lane->requester.writing;
	uint8_t *buffer;

	if (!piece || !lane->requester.announced)
		return at;
	int error = piece_buffer(sessions, piece, &buffer);

	if (unlikely(error)) {
		/* The response is still to come, and a signal must not go before it does. */
		piece->queue->current_error = error;
		lane->requester.writing = NULL;
		return chunk_begin(at, CHUNK_WRITE_DATA, 0);
	}
	uint32_t length =
		MIN((uint32_t)(end - at) - CHUNK_HEADER, piece->request.length - piece->moved);

	at = mempcpy(chunk_begin(at, CHUNK_WRITE_DATA, length), buffer + piece->moved, length);
	piece->moved += length;
	if (piece->moved == piece->request.length)
		lane->requester.writing = NULL;
	return at;
}

bool requester_granted(struct lane *lane, uint32_t room)
{
	if (lane->requester.state != REQUESTER_OPENING || room < GRANT_MIN)
		return false;
	lane->requester.state = REQUESTER_OPEN;
	lane->requester.room = room;
	return true;
}

/* A buffer that has been withdrawn fails the piece once its response is here. */
static void store(struct sessions *sessions, struct piece *piece, const uint8_t *bytes,
		  uint32_t length)
{
	uint8_t *buffer;

	if (!piece->error)
		piece->error = piece_buffer(sessions, piece, &buffer);
	if (!piece->error)
		memcpy(buffer + piece->moved, bytes, length);
	piece->moved += length;
}

bool requester_read_data(struct sessions *sessions, struct lane *lane, uint16_t tag,
			 const uint8_t *bytes, uint32_t length)
{
	struct piece *piece = tag < FLIT_TAGS ? lane->requester.pieces[tag] : NULL;

	if (!piece || piece->sent_as != FLIT_READ_LONG ||
	    length > piece->request.length - piece->moved)
		return false;
	store(sessions, piece, bytes, length);
	return true;
}

static bool fits(const struct piece *piece, const struct flit_response *response, int error)
{
	if (error)
		return piece->sent_as == FLIT_COPY || !flit_error_is_fatal(error);
	return response->length == answer_length(piece) &&
	       (piece->sent_as != FLIT_READ_LONG || piece->moved == piece->request.length);
}

bool requester_answered(void *context, const struct flit_response *response, const uint8_t *data)
{
	struct lane *lane = context;
	struct requester *requester = &lane->requester;
	int error = response->status ? flit_error(response->status) : 0;

	for (uint16_t tag = response->tag; tag < response->tag + response->count; tag++) {
		struct piece *piece = requester->pieces[tag];
		uint64_t value = 0;

		if (!piece || piece == requester->writing || !fits(piece, response, error))
			return false;
		if (response->length && piece->sent_as == FLIT_READ)
			store(lane->sessions, piece, data, response->length);
		else if (response->length)
			value = response->length == sizeof(value) ? get64(data) : get32(data);
		retire(lane->sessions, requester, tag, error ? error : piece->error, value);
	}
	retry_stalled(requester);
	return true;
}
