/* Taking what libttp has received, and moving on whatever waits. */
#include <time.h>

#include "lib/libfabric/endpoint.h"
#include "lib/ttp_zero_copy.h"

/* Packets in one call, so that a flood cannot keep the application from its completions. */
#define BATCH 64

static int take_abort(struct endpoint *endpoint, struct peer *peer,
		      const struct packet *packet UNUSED)
{
	peer_lose(endpoint, peer, -ECONNABORTED);
	return 0;
}

static int (*const takers[PACKET_TYPES])(struct endpoint *, struct peer *,
					 const struct packet *) = {
	[PACKET_MESSAGE] = take_message, [PACKET_OFFER] = take_message,
	[PACKET_PULL] = take_pull,	 [PACKET_PIECE] = take_piece_header,
	[PACKET_RECEIPT] = take_receipt, [PACKET_CREDIT] = take_credit,
	[PACKET_WRITE] = take_request,	 [PACKET_READ] = take_request,
	[PACKET_ATOMIC] = take_request,	 [PACKET_RESULT] = take_result,
	[PACKET_ABORT] = take_abort,
};

static int take_packet(struct endpoint *endpoint, struct peer *peer, uint64_t size)
{
	struct packet packet;

	if (size > sizeof(endpoint->incoming))
		return -EBADMSG;
	return packet_read(&packet, endpoint->incoming, size)
		       ?: takers[packet.type](endpoint, peer, &packet);
}

static void take_arrival(struct endpoint *endpoint, const struct ttp_arrival *arrival)
{
	struct peer *peer = peer_get(endpoint, arrival->from);

	/* The packet is gone, and there is no way to remember whose it was. */
	if (unlikely(!peer)) {
		endpoint->error = -ENOMEM;
		return;
	}
	if (unlikely(!peer->heard))
		peer_greet(endpoint, peer);
	if (unlikely(peer->lost))
		return;
	int error = peer->piece ? take_piece(endpoint, peer, arrival->size)
				: take_packet(endpoint, peer, arrival->size);

	if (unlikely(error))
		peer_abort(endpoint, peer, error);
}

/* The flow of a peer that only watched us brings no packet, and says nothing by ending. */
static void take_end(struct endpoint *endpoint, struct ttp_address from, int error)
{
	struct peer *peer = peer_find(endpoint, from);

	if (!peer || !peer->heard)
		return;
	peer->heard = false;
	peer->piece = 0;
	/* It was there, and this is the better reason why it no longer is. */
	if (peer->error == -ECONNREFUSED)
		peer->error = error;
	peer_lose(endpoint, peer, error);
}

/* Returns whether all that has come is taken. */
static bool take_arrivals(struct endpoint *endpoint)
{
	const struct cq *cq = endpoint->rx.cq;

	for (unsigned left = BATCH; left && !endpoint->error; left--) {
		struct ttp_arrival arrival;

		if (unlikely(cq && cq->unsolicited >= CQ_UNSOLICITED_MAX))
			return false;
		ssize_t result =
			ttp_recv_in_place(endpoint->ttp, endpoint->incoming,
					  sizeof(endpoint->incoming), &arrival, TTP_TRUNCATE, 0);

		if (result == -EAGAIN)
			return true;
		if (unlikely(result == -ENOMEM))
			return false;
		if (unlikely(result < 0 && !arrival.from.node))
			endpoint->error = (int)result;
		else if (unlikely(arrival.from.channel != TTP_CHANNEL_NORMAL))
			continue;
		else if (unlikely(result < 0))
			take_end(endpoint, arrival.from, (int)result);
		else
			take_arrival(endpoint, &arrival);
	}
	return false;
}

static void fail_everything(struct endpoint *endpoint)
{
	endpoint->failed = true;
	list_for_each(peer, &endpoint->peers, struct peer, link)
		peer_lose(endpoint, peer, endpoint->error);
	receives_fail(endpoint, &endpoint->open_receives, endpoint->error);
}

static uint64_t coarse_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * SEC + (uint64_t)now.tv_nsec;
}

void endpoint_progress(struct endpoint *endpoint)
{
	if (unlikely(!endpoint->polled)) {
		if (!endpoint->enabled)
			return;
		endpoint->polled = true;
		endpoints_polled++;
	}
	bool drained = take_arrivals(endpoint);

	if (unlikely(endpoint->error) && !endpoint->failed)
		fail_everything(endpoint);
	do {
		list_for_each(peer, &endpoint->busy, struct peer, busy)
			transmit_pump(endpoint, peer);
	} while (endpoint->posts && transmit_reap(endpoint));
	uint64_t now = coarse_now();

	/* A peer's last words may be in the inbox, so none is given up before that is empty. */
	if (unlikely(now >= endpoint->watch_at) && drained) {
		endpoint->watch_at = now + WATCH_INTERVAL;
		peers_watch(endpoint, now);
	}
}

static bool has_entries(const struct binding *binding)
{
	return binding->cq && !list_empty(&binding->cq->entries);
}

void endpoint_idle(struct endpoint *endpoint, unsigned nap_us)
{
	bool more_to_poll =
		endpoints_polled > 1 || has_entries(&endpoint->tx) || has_entries(&endpoint->rx);

	ttp_idle(endpoint->ttp, more_to_poll ? 0 : nap_us);
}

/* The descriptor tells of room only for the address that was tried last. */
uint64_t endpoint_patience(const struct endpoint *endpoint)
{
	return list_empty(&endpoint->busy) ? WATCH_INTERVAL : MSEC;
}
