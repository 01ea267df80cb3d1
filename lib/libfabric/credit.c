/*
 * The receiver's side of credit. We always take what libttp has, since pulls, pieces and other
 * peers' messages lie behind it; so it is we who must hold a sender back.
 *
 * While there is memory, a message's credit is renewed as it arrives. After that it is renewed when
 * the message is received, which still leaves every peer a window of its own.
 *
 * Those windows do not count against the memory. Many senders would fill it with their first
 * messages alone, before any could be told to keep the bytes.
 */
#include "lib/libfabric/endpoint.h"

#define GRANT_MIN (CREDIT_TRICKLE / 2)

_Static_assert(CREDIT_TRICKLE - GRANT_MIN > WIRE_BYTES_MAX + 192, "a trickle must not run dry");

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

static size_t excess_of(const struct peer *peer)
{
	return peer->held - MIN(peer->held, WIRE_WINDOW);
}

void credit_hold(struct endpoint *endpoint, struct peer *peer, size_t cost)
{
	size_t before = excess_of(peer);

	peer->held += cost;
	endpoint->held += cost;
	endpoint->excess += excess_of(peer) - before;
}

static bool has_memory(const struct endpoint *endpoint)
{
	return endpoint->excess < settings.unexpected_bytes;
}

/* The credit that the peer may have now. */
static size_t allowance(const struct endpoint *endpoint, const struct peer *peer)
{
	size_t own = WIRE_WINDOW - MIN(peer->held, WIRE_WINDOW);

	if (endpoint->held < settings.unexpected_bytes)
		return WIRE_WINDOW;
	return has_memory(endpoint) ? MAX(own, CREDIT_TRICKLE) : own;
}

void credit_release(struct endpoint *endpoint, struct peer *peer, size_t cost)
{
	size_t before = excess_of(peer);

	peer->held -= cost;
	endpoint->held -= cost;
	endpoint->excess -= before - excess_of(peer);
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

/* If the application waits for a later message, this is all that tells why it hangs. */
static void hold_back(struct endpoint *endpoint, struct peer *peer)
{
	if (!endpoint->has_held_back)
		FI_WARN(&provider, FI_LOG_EP_DATA,
			"ttp://%u:%u is held back until some of its messages are received; if "
			"that never happens, raise FI_TTP_UNEXPECTED_BYTES from %zu\n",
			peer->address.node, peer->address.service, settings.unexpected_bytes);
	endpoint->has_held_back = true;
	list_append_once(&endpoint->starved, &peer->starved);
}

bool credit_prepare(struct endpoint *endpoint, struct peer *peer, struct packet *packet)
{
	bool ends_sparing = peer->told_sparing && !peer->held;

	if (likely(peer->lent >= WIRE_WINDOW / 2) && !ends_sparing)
		return false;
	size_t allowed = allowance(endpoint, peer), grant = allowed - MIN(allowed, peer->lent);

	if (grant < GRANT_MIN && !ends_sparing) {
		/* With more than that it can send again, which brings us back. */
		if (peer->lent < wire_cost(WIRE_BYTES_MAX))
			hold_back(endpoint, peer);
		return false;
	}
	/* The second half of the memory is for envelopes, so that far more messages can wait. */
	bool sparing = endpoint->held > settings.unexpected_bytes / 2 && peer->held;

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
