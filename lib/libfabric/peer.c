#include "lib/libfabric/peer.h"

#include "lib/libfabric/endpoint.h"
#include "lib/ttp_zero_copy.h"

/* For a first message from a peer that has exited, which may be later than the news of that. */
#define LAST_WORDS_TIME SEC

struct peer *peer_find(const struct endpoint *endpoint, struct ttp_address address)
{
	return index_first(&endpoint->by_address, service_key(address), struct peer, by_address);
}

struct peer *peer_get(struct endpoint *endpoint, struct ttp_address address)
{
	struct peer *peer = peer_find(endpoint, address);

	if (likely(peer) || !(peer = malloc(sizeof(*peer))))
		return peer;
	*peer = (struct peer){ .address = address,
			       .av_serial = endpoint->av->serial,
			       .credit = WIRE_WINDOW,
			       .lent = WIRE_WINDOW };
	struct list *lists[] = { &peer->busy,	  &peer->starved,  &peer->replies,
				 &peer->sends,	  &peer->requests, &peer->unconfirmed,
				 &peer->awaiting, &peer->pulled,   &peer->asked,
				 &peer->receives, &peer->pulling };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_init(lists[i]);
	list_append(&endpoint->peers, &peer->link);
	index_add(&endpoint->by_address, &peer->by_address, service_key(address));
	return peer;
}

/* A fresh start, for a new process at its address. */
static void revive(struct peer *peer)
{
	peer->error = 0;
	peer->error_at = 0;
	peer->lost = peer->opened = peer->connected = peer->sparing = peer->told_sparing = false;
	peer->revived = true;
	peer->credit = peer->lent = WIRE_WINDOW;
	peer->write_status = STATUS_DONE;
}

int peer_at(struct endpoint *endpoint, fi_addr_t number, struct peer **found)
{
	const struct av_entry *entry = av_entry(endpoint->av, number);

	if (!entry)
		return -FI_EINVAL;
	struct peer *peer = *found = peer_get(endpoint, entry->address);

	if (!peer)
		return -FI_ENOMEM;
	if (unlikely(endpoint->error)) {
		peer_lose(endpoint, peer, endpoint->error);
	} else if (unlikely(peer->error) && !peer->heard && entry->serial > peer->av_serial) {
		peer_lose(endpoint, peer, peer->error);
		revive(peer);
	}
	return 0;
}

static bool owes_answers(const struct peer *peer)
{
	return !list_empty(&peer->awaiting) || !list_empty(&peer->asked) || peer->posting;
}

/*
 * If the process that we sent to has exited, these are its last words or its successor's first.
 * Taking them for the successor's does no harm, unless we wait for answers among them.
 */
void peer_greet(struct endpoint *endpoint, struct peer *peer)
{
	if (peer->opened && !peer->error)
		peer_connect(endpoint, peer);
	if (peer->lost || peer->error == -ECONNREFUSED ||
	    (peer->error == -EPIPE && !owes_answers(peer)))
		revive(peer);
	peer->heard = true;
}

int peer_connect(struct endpoint *endpoint, struct peer *peer)
{
	/* libttp may still hold the error of a former process at that address. */
	if (!peer->opened)
		ttp_connect(endpoint->ttp, peer->address, 0);
	peer->opened = true;
	int error = ttp_connect(endpoint->ttp, peer->address, 0);

	if (error && error != -EAGAIN)
		peer_cut_off(endpoint, peer, error);
	return error;
}

static void complete_all(struct cq *cq, struct list *ops, int error)
{
	list_for_each(op, ops, struct op, link)
		cq_complete(cq, op, error);
}

static void drop_replies(struct peer *peer)
{
	list_for_each(reply, &peer->replies, struct reply, link)
		free(reply);
	list_init(&peer->replies);
	peer->reply_cost = 0;
}

static void fail_unanswered(struct endpoint *endpoint, struct peer *peer, int error)
{
	list_for_each(op, &peer->awaiting, struct op, link)
		index_remove(&endpoint->by_id, &op->by_name);
	complete_all(endpoint->tx.cq, &peer->awaiting, error);
	complete_all(endpoint->tx.cq, &peer->asked, error);
	peer->request_cost = 0;
}

void peer_cut_off(struct endpoint *endpoint, struct peer *peer, int error)
{
	struct cq *cq = endpoint->tx.cq;

	if (peer->error)
		return;
	/* An exit is how every peer ends. */
	if (error != -EPIPE)
		FI_WARN_SPARSE(&provider, FI_LOG_EP_DATA, "ttp://%u:%u: %s\n", peer->address.node,
			       peer->address.service, explain_error(-error, NULL, 0));
	peer->error = error;
	peer->av_serial = endpoint->av->serial;
	drop_replies(peer);
	list_remove(&peer->busy);
	list_remove(&peer->starved);
	if (peer->posting)
		peer->posting->error = error;
	/* One that has closed was there to take them. */
	complete_all(cq, &peer->unconfirmed, error == -EPIPE ? 0 : error);
	complete_all(cq, &peer->pulled, error);
	/* A request that has partly left fails with those that have wholly. */
	if (!list_empty(&peer->requests) && list_first(&peer->requests, struct op, link)->done)
		list_move_to_end(&peer->asked, peer->requests.next);
	if (error == -ECONNREFUSED)
		fail_unanswered(endpoint, peer, error);
	complete_all(cq, &peer->requests, error);
	complete_all(cq, &peer->sends, error);
	peer->queued = 0;
}

void peer_lose(struct endpoint *endpoint, struct peer *peer, int error)
{
	if (peer->lost)
		return;
	peer_cut_off(endpoint, peer, error);
	peer->lost = true;
	peer->life++;
	/* If the library cannot give the buffer back, it must never be asked to receive again. */
	if (peer->piece && !endpoint->error && ttp_recall(endpoint->ttp, peer->address) < 0)
		endpoint->error = -ENOMEM;
	peer->piece = 0;
	fail_unanswered(endpoint, peer, error);
	complete_all(endpoint->rx.cq, &peer->pulling, error);
	receives_fail(endpoint, &peer->receives, error);
}

void peer_abort(struct endpoint *endpoint, struct peer *peer, int error)
{
	static const uint8_t abort_packet[] = { WIRE_VERSION, PACKET_ABORT, 0, 0 };

	if (!peer->error &&
	    !ttp_post(endpoint->ttp, peer->address, abort_packet, sizeof(abort_packet), NULL))
		endpoint->posts++;
	peer_lose(endpoint, peer, error);
}

static bool is_awaited(const struct peer *peer)
{
	return !list_empty(&peer->receives) || !list_empty(&peer->awaiting) ||
	       !list_empty(&peer->asked) || peer->queued || peer->peeked;
}

static void free_all(struct list *ops)
{
	list_for_each(op, ops, struct op, link)
		free(op);
}

static void peer_free(struct endpoint *endpoint, struct peer *peer)
{
	struct list *lists[] = { &peer->sends,	  &peer->requests, &peer->unconfirmed,
				 &peer->awaiting, &peer->pulled,   &peer->asked,
				 &peer->receives, &peer->pulling };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		free_all(lists[i]);
	free(peer->posting);
	drop_replies(peer);
	index_remove(&endpoint->by_address, &peer->by_address);
	list_remove(&peer->link);
	free(peer);
}

static void watch(struct endpoint *endpoint, struct peer *peer, uint64_t now)
{
	if (!peer->error && is_awaited(peer))
		peer_connect(endpoint, peer);
	peer->peeked = false;
	/* The flow of a process that has gone ends by itself, however long its rest takes. */
	if (!peer->error ||
	    (peer->heard && (peer->error == -EPIPE || peer->error == -ECONNREFUSED)))
		return;
	if (!peer->error_at)
		peer->error_at = now;
	if (now - peer->error_at < LAST_WORDS_TIME)
		return;
	peer_lose(endpoint, peer, peer->error);
	if (!peer->heard && !peer->held && !peer->posting && !av_find(endpoint->av, peer->address))
		peer_free(endpoint, peer);
}

void peers_watch(struct endpoint *endpoint, uint64_t now)
{
	list_for_each(peer, &endpoint->peers, struct peer, link)
		watch(endpoint, peer, now);
}

void peers_destroy(struct endpoint *endpoint)
{
	list_for_each(peer, &endpoint->peers, struct peer, link)
		peer_free(endpoint, peer);
}
