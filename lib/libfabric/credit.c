/*
 * The receiver's side of credit. We always take what libttp has, since pulls, pieces and other
 * peers' messages lie behind it; so it is we who must hold a sender back.
 *
 * While there is memory, a message's credit is renewed as it arrives. After that it is renewed when
 * the message is received, which still leaves every peer a window of its own.
 */
#include "lib/libfabric/endpoint.h"

static void look_at(struct endpoint *endpoint, struct peer *peer)
{
	if (!peer->error)
		list_append_once(&endpoint->busy, &peer->busy);
}

bool credit_spend(struct peer *peer, size_t cost)
{
	if (cost > peer->lent)
		return false;
	peer->lent -= cost;
	return true;
}

void credit_hold(struct endpoint *endpoint, struct peer *peer, size_t cost)
{
	peer->held += cost;
	endpoint->held += cost;
}

static bool has_memory(const struct endpoint *endpoint)
{
	return endpoint->held < settings.unexpected_bytes;
}

static size_t grantable(const struct endpoint *endpoint, const struct peer *peer)
{
	size_t used = peer->lent + (has_memory(endpoint) ? 0 : peer->held);

	return WIRE_WINDOW - MIN(used, WIRE_WINDOW);
}

void credit_release(struct endpoint *endpoint, struct peer *peer, size_t cost)
{
	peer->held -= cost;
	endpoint->held -= cost;
	if (has_memory(endpoint) && !list_empty(&endpoint->starved)) {
		list_for_each(other, &endpoint->starved, struct peer, starved) {
			list_remove(&other->starved);
			look_at(endpoint, other);
		}
	}
	if ((list_linked(&peer->starved) && peer->held < WIRE_WINDOW) ||
	    (peer->told_sparing && !peer->held))
		look_at(endpoint, peer);
}

bool credit_prepare(struct endpoint *endpoint, struct peer *peer, struct packet *packet)
{
	bool is_low = peer->lent < WIRE_WINDOW / 2;

	if (likely(!is_low) && !(peer->told_sparing && !peer->held))
		return false;
	size_t grant = grantable(endpoint, peer);

	if (is_low && grant < WIRE_WINDOW / 4) {
		list_append_once(&endpoint->starved, &peer->starved);
		return false;
	}
	/* The second half of the memory is for envelopes, so that far more messages can wait. */
	bool sparing = endpoint->held > settings.unexpected_bytes / 2 && peer->held > WIRE_WINDOW;

	*packet = (struct packet){ .type = PACKET_CREDIT,
				   .flags = sparing ? PACKET_SPARING : 0,
				   .size = grant };
	return true;
}

void credit_granted(struct peer *peer, const struct packet *packet)
{
	peer->lent += packet->size;
	peer->told_sparing = packet->flags & PACKET_SPARING;
	list_remove(&peer->starved);
}
