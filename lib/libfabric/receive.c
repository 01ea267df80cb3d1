/* Receives, and the messages that arrive for them or ahead of them. */
#include <string.h>

#include "lib/libfabric/endpoint.h"
#include "lib/ttp_zero_copy.h"

/* Every sender has a window beyond the shared memory, and senders may come and go without end. */
#define WINDOWS_MAX (4096 * (size_t)(WIRE_WINDOW + CREDIT_TRICKLE))

/* One that waits for a receive. Its cost covers this, and its place in the matcher. */
struct message {
	struct unexpected unexpected; /* once it is claimed, its link is in the endpoint's claims */
	struct index_node by_claim;
	uint64_t id, size, data, life;
	uint32_t length;
	uint8_t type, flags;
	uint8_t bytes[];
};

fi_addr_t source_of(const struct endpoint *endpoint, const struct peer *peer)
{
	const struct av_entry *entry =
		endpoint->caps & FI_SOURCE ? av_find(endpoint->av, peer->address) : NULL;

	return entry ? entry->number : FI_ADDR_NOTAVAIL;
}

static void describe(const struct endpoint *endpoint, struct op *op, struct peer *peer,
		     const struct packet *packet)
{
	op->peer = peer;
	op->kind |= packet->flags & PACKET_HAS_DATA ? FI_REMOTE_CQ_DATA : 0;
	op->tag = packet->tag;
	op->data = packet->data;
	op->goal = packet->size;
	op->cut = 0;
	op->source = source_of(endpoint, peer);
}

static void finish(struct endpoint *endpoint, struct op *op)
{
	cq_complete(endpoint->rx.cq, op, op->cut ? -FI_ETRUNC : 0);
}

static int answer(struct endpoint *endpoint, struct peer *peer, enum packet_type type, uint64_t id,
		  uint64_t size)
{
	return transmit_reply(endpoint, peer,
			      &(struct packet){ .type = type, .id = id, .size = size }, 0);
}

/* The message is this receive's. `alive` is whether the process that sent it still is. */
static int deliver(struct endpoint *endpoint, struct op *op, struct peer *peer,
		   const struct packet *packet, bool alive)
{
	bool discard = op->flags & FI_DISCARD;
	size_t wanted = discard ? 0 : MIN(packet->size, op->length);

	describe(endpoint, op, peer, packet);
	if (!discard) {
		op->goal = wanted;
		op->cut = packet->size - wanted;
	}
	op->done = MIN(packet->length, wanted);
	if (op->done)
		memcpy(op->buffer, packet->bytes, op->done);
	if (op->done == wanted) {
		finish(endpoint, op);
	} else if (alive) {
		op->id = packet->id;
		op->wants_receipt = packet->flags & PACKET_WANTS_RECEIPT;
		list_append(&peer->pulling, &op->link);
	} else {
		cq_complete(endpoint->rx.cq, op, peer->error ?: -EPIPE);
	}
	return packet->type == PACKET_OFFER && alive
		       ? answer(endpoint, peer, PACKET_PULL, packet->id, wanted)
		       : 0;
}

static void unpost(struct endpoint *endpoint, struct op *op)
{
	matcher_remove_posted(&endpoint->matcher, &op->posted);
	index_remove(&endpoint->by_context, &op->by_name);
	list_remove(&op->link);
}

static int keep(struct endpoint *endpoint, struct peer *peer, const struct packet *packet,
		const struct envelope *envelope)
{
	if (endpoint->held - MIN(endpoint->held, settings.unexpected_bytes) >= WINDOWS_MAX)
		return -ENOBUFS;
	struct message *message = malloc(sizeof(*message) + packet->length);

	if (!message)
		return -ENOMEM;
	*message = (struct message){ .unexpected.envelope = *envelope,
				     .id = packet->id,
				     .size = packet->size,
				     .data = packet->data,
				     .life = peer->life,
				     .length = (uint32_t)packet->length,
				     .type = packet->type,
				     .flags = packet->flags };
	memcpy(message->bytes, packet->bytes, packet->length);
	matcher_add_unexpected(&endpoint->matcher, &message->unexpected);
	credit_hold(endpoint, peer, wire_cost(packet->length));
	return 0;
}

int take_message(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	struct envelope envelope = { peer, packet->tag, packet->flags & PACKET_TAGGED };
	int error;

	if (!credit_spend(peer, wire_cost(packet->length)))
		return -EBADMSG;
	struct posted *posted = matcher_find_posted(&endpoint->matcher, &envelope);

	if (posted) {
		struct op *op = container_of(posted, struct op, posted);

		unpost(endpoint, op);
		error = deliver(endpoint, op, peer, packet, true);
	} else {
		error = keep(endpoint, peer, packet, &envelope);
	}
	if (!error && packet->type == PACKET_MESSAGE && packet->flags & PACKET_WANTS_RECEIPT)
		error = answer(endpoint, peer, PACKET_RECEIPT, packet->id, 0);
	if (unlikely(peer->lent < WIRE_WINDOW / 2) && !peer->error)
		list_append_once(&endpoint->busy, &peer->busy);
	return error;
}

/* Pieces come in the order of our pulls. */
int take_piece_header(struct endpoint *endpoint, struct peer *peer, const struct packet *packet)
{
	struct op *op = list_first(&peer->pulling, struct op, link);

	if (list_empty(&peer->pulling) || packet->id != op->id ||
	    packet->size > op->goal - op->done)
		return -EBADMSG;
	int error = ttp_lend(endpoint->ttp, peer->address, op->buffer + op->done, packet->size, op);

	if (!error)
		peer->piece = packet->size;
	return error;
}

int take_piece(struct endpoint *endpoint, struct peer *peer, uint64_t size)
{
	struct op *op = list_first(&peer->pulling, struct op, link);
	bool as_announced = size == peer->piece;

	peer->piece = 0;
	if (!as_announced)
		return -EBADMSG;
	op->done += size;
	if (op->done < op->goal)
		return 0;
	int error = op->wants_receipt ? answer(endpoint, peer, PACKET_RECEIPT, op->id, 0) : 0;

	finish(endpoint, op);
	return error;
}

static struct packet packet_of(const struct message *message)
{
	return (struct packet){ .type = message->type,
				.flags = message->flags,
				.id = message->id,
				.tag = message->unexpected.envelope.tag,
				.size = message->size,
				.data = message->data,
				.bytes = message->bytes,
				.length = message->length };
}

/* The message is in no list any more. */
static void deliver_kept(struct endpoint *endpoint, struct op *op, struct message *message)
{
	struct peer *peer = message->unexpected.envelope.source;
	struct packet packet = packet_of(message);
	int error = deliver(endpoint, op, peer, &packet, message->life == peer->life);

	credit_release(endpoint, peer, wire_cost(message->length));
	free(message);
	if (error)
		peer_abort(endpoint, peer, error);
	/* An application that lives on what has arrived may not read its queue for a while. */
	else if (list_linked(&peer->busy))
		transmit_pump(endpoint, peer);
}

static int receive_claimed(struct endpoint *endpoint, struct op *op)
{
	struct message *message =
		index_first(&endpoint->claimed, (uintptr_t)op->context, struct message, by_claim);

	if (!message)
		return -FI_EINVAL;
	index_remove(&endpoint->claimed, &message->by_claim);
	list_remove(&message->unexpected.link);
	deliver_kept(endpoint, op, message);
	return 0;
}

static void peek_at(struct endpoint *endpoint, struct op *op, struct message *message)
{
	struct packet packet = packet_of(message);

	if (op->flags & FI_CLAIM) {
		matcher_remove_unexpected(&endpoint->matcher, &message->unexpected);
		list_append(&endpoint->claims, &message->unexpected.link);
		index_add(&endpoint->claimed, &message->by_claim, (uintptr_t)op->context);
	}
	describe(endpoint, op, message->unexpected.envelope.source, &packet);
	finish(endpoint, op);
}

/*
 * A loop of peeks finds an entry in every read of the queue, so it would never give way there.
 * It does not nap: a peek is what applications put between pieces of work.
 */
static void peek_in_vain(struct endpoint *endpoint, struct op *op)
{
	if (!endpoint->domain->threaded)
		endpoint_idle(endpoint, 0);
	cq_complete(endpoint->rx.cq, op, -FI_ENOMSG);
}

static int look_for(struct endpoint *endpoint, struct op *op, const struct pattern *pattern)
{
	struct unexpected *found = matcher_find_unexpected(&endpoint->matcher, pattern);
	struct peer *peer = pattern->envelope.source;
	int error = peer && peer->lost ? peer->error : endpoint->error;

	if (found && (op->flags & (FI_PEEK | FI_DISCARD)) == FI_PEEK) {
		peek_at(endpoint, op, container_of(found, struct message, unexpected));
	} else if (found) {
		matcher_remove_unexpected(&endpoint->matcher, found);
		deliver_kept(endpoint, op, container_of(found, struct message, unexpected));
	} else if (unlikely(error)) {
		cq_complete(endpoint->rx.cq, op, error);
	} else if (op->flags & FI_PEEK) {
		if (peer)
			peer->peeked = true;
		peek_in_vain(endpoint, op);
	} else if (unlikely(endpoint->by_context.count == POSTED_MAX)) {
		return -FI_EAGAIN;
	} else {
		op->posted.pattern = *pattern;
		matcher_add_posted(&endpoint->matcher, &op->posted);
		index_add(&endpoint->by_context, &op->by_name, (uintptr_t)op->context);
		list_append(peer ? &peer->receives : &endpoint->open_receives, &op->link);
	}
	return 0;
}

static int start(struct endpoint *endpoint, const struct op *asked, fi_addr_t from, uint64_t ignore)
{
	bool was_claimed = (asked->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct peer *peer = NULL;
	int error;

	if (unlikely(!endpoint->enabled))
		return -FI_EOPBADSTATE;
	if (unlikely(!(endpoint->caps & FI_RECV)))
		return -FI_EOPNOTSUPP;
	if (asked->flags & FI_PEEK)
		endpoint_progress(endpoint);
	if (endpoint->caps & FI_DIRECTED_RECV && from != FI_ADDR_UNSPEC && !was_claimed &&
	    (error = peer_at(endpoint, from, &peer)))
		return error;
	struct pattern pattern = { { peer, asked->tag, asked->kind & FI_TAGGED }, ignore };
	struct op *op = op_new(endpoint->domain, asked);

	if (!op)
		return -FI_ENOMEM;
	/* Its entry is the whole point of a peek. */
	op->flags = flags_in_effect(&endpoint->rx, op->flags) |
		    (op->flags & FI_PEEK ? FI_COMPLETION : 0);
	error = was_claimed ? receive_claimed(endpoint, op) : look_for(endpoint, op, &pattern);
	if (error)
		op_free(endpoint->domain, op);
	return error;
}

ssize_t receive_start(struct endpoint *endpoint, const struct op *asked, fi_addr_t from,
		      uint64_t ignore)
{
	domain_lock(endpoint->domain);
	int error = start(endpoint, asked, from, ignore);

	domain_unlock(endpoint->domain);
	return error;
}

/* Too late is no error: the operation then completes as it would have. */
int receive_cancel(struct endpoint *endpoint, void *context)
{
	domain_lock(endpoint->domain);
	struct op *op = index_first(&endpoint->by_context, (uintptr_t)context, struct op, by_name);

	if (op) {
		unpost(endpoint, op);
		cq_complete(endpoint->rx.cq, op, -FI_ECANCELED);
	}
	domain_unlock(endpoint->domain);
	return 0;
}

void receives_fail(struct endpoint *endpoint, struct list *posted, int error)
{
	list_for_each(op, posted, struct op, link) {
		unpost(endpoint, op);
		cq_complete(endpoint->rx.cq, op, error);
	}
}

void receives_destroy(struct endpoint *endpoint)
{
	list_for_each(message, &endpoint->matcher.unexpected, struct message, unexpected.link) {
		matcher_remove_unexpected(&endpoint->matcher, &message->unexpected);
		free(message);
	}
	list_for_each(message, &endpoint->claims, struct message, unexpected.link)
		free(message);
	list_for_each(op, &endpoint->open_receives, struct op, link)
		free(op);
}
