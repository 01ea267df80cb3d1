/*
 * All that leaves. A peer has one flow, so whatever is large goes in pieces, and only when nothing
 * else waits: replies, then credit, then messages and requests in their order, then pieces.
 */
#include <string.h>

#include "lib/libfabric/atomics.h"
#include "lib/libfabric/endpoint.h"
#include "lib/ttp_zero_copy.h"

#define PIECE_MAX (256 * (size_t)KIB)
/* A message that costs little more than its offer would is never held back. */
#define SPARED_MIN 256

#define NO_CREDIT (-EBUSY)

/* -EAGAIN if libttp has no room. After any other error the peer is cut off. */
static int hand_over(struct endpoint *endpoint, struct peer *peer, const void *bytes, size_t size)
{
	int error = ttp_send(endpoint->ttp, peer->address, bytes, size, 0);

	if (unlikely(error) && error != -EAGAIN)
		peer_cut_off(endpoint, peer, error);
	return error;
}

/* Packets need not wait for the peer to accept them, but the completion of a send does. */
static int check_connection(struct endpoint *endpoint, struct peer *peer)
{
	if (likely(peer->connected))
		return 0;
	int error = peer_connect(endpoint, peer);

	if (error == -EAGAIN) {
		list_append_once(&endpoint->busy, &peer->busy);
		return 0;
	}
	if (error)
		return error;
	peer->connected = true;
	list_for_each(op, &peer->unconfirmed, struct op, link)
		cq_complete(endpoint->tx.cq, op, 0);
	return 0;
}

static int send_packet(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	return hand_over(endpoint, peer, endpoint->outgoing,
			 packet_write(packet, endpoint->outgoing));
}

int transmit_reply(struct endpoint *endpoint, struct peer *peer, const struct packet *packet,
		   size_t cost)
{
	if (peer->error || check_connection(endpoint, peer))
		return 0;
	size_t size = packet_write(packet, endpoint->outgoing);

	if (list_empty(&peer->replies) &&
	    hand_over(endpoint, peer, endpoint->outgoing, size) != -EAGAIN)
		return 0;
	if (peer->reply_cost + cost > WIRE_WINDOW)
		return -EBADMSG;
	struct reply *reply = malloc(sizeof(*reply) + size);

	if (!reply)
		return -ENOMEM;
	*reply = (struct reply){ .cost = cost, .size = size };
	memcpy(reply->bytes, endpoint->outgoing, size);
	peer->reply_cost += cost;
	list_append(&peer->replies, &reply->link);
	list_append_once(&endpoint->busy, &peer->busy);
	return 0;
}

static int send_replies(struct endpoint *endpoint, struct peer *peer)
{
	struct packet credit;
	int error;

	list_for_each(reply, &peer->replies, struct reply, link) {
		if ((error = hand_over(endpoint, peer, reply->bytes, reply->size)))
			return error;
		peer->reply_cost -= reply->cost;
		list_remove(&reply->link);
		free(reply);
	}
	/* Only now, so that a peer which takes no receipts cannot ask for ever more of them. */
	if (!credit_prepare(endpoint, peer, &credit))
		return 0;
	if (!(error = send_packet(endpoint, peer, &credit)))
		credit_granted(peer, &credit);
	return error;
}

static void await_answer(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	list_move_to_end(&peer->awaiting, &op->link);
	index_add(&endpoint->by_id, &op->by_name, op->id);
}

static struct packet first_packet(const struct peer *peer, const struct op *op)
{
	bool spared = peer->sparing && op->length >= SPARED_MIN && !(op->flags & FI_INJECT);
	size_t length = spared ? 0 : MIN(op->length, WIRE_BYTES_MAX);
	bool is_offer = length < op->length || op->flags & FI_MATCH_COMPLETE;

	return (struct packet){
		.type = is_offer ? PACKET_OFFER : PACKET_MESSAGE,
		.flags = (op->kind & FI_TAGGED ? PACKET_TAGGED : 0) |
			 (op->flags & FI_REMOTE_CQ_DATA ? PACKET_HAS_DATA : 0) |
			 (op->wants_receipt ? PACKET_WANTS_RECEIPT : 0),
		.id = op->id,
		.tag = op->tag,
		.size = op->length,
		.data = op->data,
		.bytes = op->buffer,
		.length = length,
	};
}

/* Unless it returns 0, the operation is where it was; or has failed, if that was a queue. */
static int send_message(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	struct packet packet = first_packet(peer, op);

	if (wire_cost(packet.length) > peer->credit)
		return NO_CREDIT;
	int error = send_packet(endpoint, peer, &packet);

	if (error)
		return error;
	peer->credit -= wire_cost(packet.length);
	op->done = packet.length;
	op->offered = packet.type == PACKET_OFFER;
	if (op->offered || op->wants_receipt)
		await_answer(endpoint, peer, op);
	else if (unlikely(!peer->connected) && op->flags & FI_COMPLETION)
		list_move_to_end(&peer->unconfirmed, &op->link);
	else
		cq_complete(endpoint->tx.cq, op, 0);
	return 0;
}

/* The same for all the packets of a request. */
static int send_request(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	uint8_t scratch[2 * ATOMIC_BYTES_MAX];
	struct packet packet;

	do {
		size_t cost = request_prepare(op, &packet, scratch);

		if (peer->request_cost + cost > WIRE_WINDOW)
			return NO_CREDIT;
		int error = send_packet(endpoint, peer, &packet);

		if (error)
			return error;
		peer->request_cost += cost;
		op->done += request_extent(&packet);
	} while (op->done < op->length);
	list_move_to_end(&peer->asked, &op->link);
	return 0;
}

static struct op *first_op(const struct list *ops)
{
	return list_empty(ops) ? NULL : list_first(ops, struct op, link);
}

/* A send waits for earlier requests. A request does not wait for a send that lacks credit. */
static int send_queued(struct endpoint *endpoint, struct peer *peer)
{
	while (peer->queued) {
		struct op *send = first_op(&peer->sends), *request = first_op(&peer->requests);
		int error = NO_CREDIT;

		if (send && (!request || send->id < request->id))
			error = send_message(endpoint, peer, send);
		if (error == NO_CREDIT && request)
			error = send_request(endpoint, peer, request);
		if (error)
			return error == NO_CREDIT ? 0 : error;
		peer->queued--;
	}
	return 0;
}

static int send_piece(struct endpoint *endpoint, struct peer *peer)
{
	struct op *op = first_op(&peer->pulled);

	if (!op || peer->posting)
		return 0;
	/* An inject cannot queue, so it gets a chance at the room that the piece would take. */
	if (peer->inject_waits) {
		peer->inject_waits = false;
		return -EAGAIN;
	}
	struct packet header = { .type = PACKET_PIECE,
				 .id = op->id,
				 .size = MIN(op->goal - op->done, PIECE_MAX) };
	int error = send_packet(endpoint, peer, &header);

	if (error)
		return error;
	error = ttp_post(endpoint->ttp, peer->address, op->buffer + op->done, header.size, peer);
	if (error) {
		(error == -ENOMEM ? peer_abort : peer_cut_off)(endpoint, peer, error);
		return error;
	}
	op->done += header.size;
	list_remove(&op->link);
	peer->posting = op;
	endpoint->posts++;
	return 0;
}

void transmit_pump(struct endpoint *endpoint, struct peer *peer)
{
	/* While libttp works on a piece it takes nothing else, and reaping that brings us back. */
	int error = peer->error || peer->posting
			    ? 0
			    : check_connection(endpoint, peer) ?: send_replies(endpoint, peer)
			      ?: send_queued(endpoint, peer) ?: send_piece(endpoint, peer);

	if (!peer->error && (error || !peer->connected))
		list_append_once(&endpoint->busy, &peer->busy);
	else
		list_remove(&peer->busy);
}

static void all_has_left(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	if (op->wants_receipt)
		await_answer(endpoint, peer, op);
	else
		cq_complete(endpoint->tx.cq, op, 0);
}

static void piece_has_left(struct endpoint *endpoint, struct peer *peer, int error)
{
	struct op *op = peer->posting;

	peer->posting = NULL;
	/* The peer may have taken the last piece and gone, all before we looked. */
	if (!error && op->done == op->goal && (!op->wants_receipt || !peer->lost))
		all_has_left(endpoint, peer, op);
	else if (error || op->error)
		cq_complete(endpoint->tx.cq, op, error ?: op->error);
	else
		list_append(peer->pulled.next, &op->link);
	if (error)
		peer_cut_off(endpoint, peer, error);
	else if (!peer->error)
		list_append_once(&endpoint->busy, &peer->busy);
}

bool transmit_reap(struct endpoint *endpoint)
{
	struct ttp_completion done[16];
	int count = ttp_reap(endpoint->ttp, done, ARRAY_SIZE(done), 0);

	for (int i = 0; i < count; i++) {
		endpoint->posts--;
		if (done[i].cookie)
			piece_has_left(endpoint, done[i].cookie, done[i].error);
	}
	return count > 0;
}

static struct op *take_awaiting(struct endpoint *endpoint, const struct peer *peer, uint64_t id,
				bool offered)
{
	struct op *op = index_first(&endpoint->by_id, id, struct op, by_name);

	if (!op || op->peer != peer || op->offered != offered)
		return NULL;
	index_remove(&endpoint->by_id, &op->by_name);
	op->offered = false;
	return op;
}

int take_pull(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	struct op *op = take_awaiting(endpoint, peer, packet->id, true);

	if (!op)
		return -EBADMSG;
	if (packet->size > op->length) {
		cq_complete(endpoint->tx.cq, op, -EBADMSG);
		return -EBADMSG;
	}
	op->goal = packet->size;
	if (op->goal <= op->done) {
		cq_complete(endpoint->tx.cq, op, 0);
	} else if (peer->error) {
		cq_complete(endpoint->tx.cq, op, peer->error);
	} else {
		list_move_to_end(&peer->pulled, &op->link);
		transmit_pump(endpoint, peer);
	}
	return 0;
}

int take_receipt(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	/* Its last piece has left, but we may not have looked. */
	while (peer->posting && transmit_reap(endpoint))
		;
	struct op *op = take_awaiting(endpoint, peer, packet->id, false);

	if (!op)
		return -EBADMSG;
	cq_complete(endpoint->tx.cq, op, 0);
	return 0;
}

int take_credit(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	size_t spent = WIRE_WINDOW - peer->credit;

	if (packet->size > spent && !peer->revived)
		return -EBADMSG;
	peer->credit += MIN(packet->size, spent);
	peer->sparing = packet->flags & PACKET_SPARING;
	if (peer->queued)
		transmit_pump(endpoint, peer);
	return 0;
}

/* Only what the daemon has is safe from a process that stops calling, so an inject never queues. */
static int send_at_once(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	bool is_send = op->kind & FI_SEND;

	if (!list_empty(&peer->requests) || (is_send && peer->queued))
		return NO_CREDIT;
	return check_connection(endpoint, peer)
		       ?: (is_send ? send_message : send_request)(endpoint, peer, op);
}

static int inject(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	int error = send_at_once(endpoint, peer, op);

	if (unlikely(error == NO_CREDIT || error == -EAGAIN)) {
		peer->inject_waits = error == -EAGAIN;
		return -FI_EAGAIN;
	}
	return error;
}

static int submit(struct endpoint *endpoint, struct peer *peer, struct op *op)
{
	if (unlikely(peer->error))
		return peer->error;
	if (op->flags & FI_INJECT)
		return inject(endpoint, peer, op);
	struct list *queue = op->kind & FI_SEND ? &peer->sends : &peer->requests;

	if (peer->queued >= QUEUED_MAX && !list_empty(queue))
		return -FI_EAGAIN;
	list_append(queue, &op->link);
	peer->queued++;
	transmit_pump(endpoint, peer);
	return 0;
}

static int start(struct endpoint *endpoint, const struct op *asked, fi_addr_t to)
{
	uint64_t needed = asked->kind & (FI_SEND | FI_READ | FI_WRITE);
	struct peer *peer;

	if (unlikely(!endpoint->enabled))
		return -FI_EOPBADSTATE;
	if (unlikely(needed & ~endpoint->caps))
		return -FI_EOPNOTSUPP;
	if (unlikely(asked->flags & FI_INJECT && asked->length > INJECT_MAX))
		return -FI_EMSGSIZE;
	int error = peer_at(endpoint, to, &peer);

	if (error)
		return error;
	struct op *op = op_new(endpoint->domain, asked);

	if (!op)
		return -FI_ENOMEM;
	op->peer = peer;
	op->id = ++endpoint->next_id;
	op->flags = flags_in_effect(&endpoint->tx, op->flags);
	op->wants_receipt = op->flags & FI_COMPLETION &&
			    op->flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);
	error = submit(endpoint, peer, op);
	if (likely(!error))
		return 0;
	/* A caller that expects no entry may have nothing to match one with. */
	if (error == -FI_EAGAIN || !(op->flags & FI_COMPLETION)) {
		op_free(endpoint->domain, op);
		return fabric_error(error);
	}
	cq_complete(endpoint->tx.cq, op, error);
	return 0;
}

ssize_t transmit_start(struct endpoint *endpoint, const struct op *asked, fi_addr_t to)
{
	domain_lock(endpoint->domain);
	int error = start(endpoint, asked, to);

	/* For callers that try again without reading their queue. */
	if (unlikely(error == -FI_EAGAIN)) {
		endpoint_progress(endpoint);
		error = start(endpoint, asked, to);
	}
	domain_unlock(endpoint->domain);
	return error;
}
