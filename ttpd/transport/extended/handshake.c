/*
 * Opening a connection. Each side draws a nonce, and the two make the tag that every later packet
 * bears. An opener believes the answer that echoes its nonce, and an answerer the first packet
 * with the tag. So a stale or made-up OPEN changes nothing, and crossing OPENs need no special
 * case.
 *
 * With keys, each side also draws randomness for them, and believes only an answer that echoes it:
 * the opener answers the answer. An OPEN then leaves no trace, so replays displace no fresh one.
 */
#include <errno.h>

#include "ttpd/transport/extended/connection.h"

#define REPEAT_FIRST (1 * MSEC)
#define REPEAT_MAX   (50 * MSEC)
/* One plain answer could be to an offer that was damaged on the way. */
#define BASE_ANSWERS_ENOUGH 4
/* A base peer takes the offer for an OPEN, and Tesla's module is safest with this first id. */
#define BASE_FIRST_ID 1

void handshake_init(struct transport *t, struct connection *c)
{
	struct handshake *handshake = &c->handshake;

	*handshake = (struct handshake){
		.nonce = (uint32_t)random_next(&t->random),
		.bindings = c->peer->bindings,
		.remote_nonce = handshake->remote_nonce,
		.repeat_at = NEVER,
	};
}

/* What the node sends itself never leaves it. */
static bool has_keys(const struct transport *t, const struct connection *c)
{
	return t->has_keys && c->conn.peer != t->config.id;
}

/* Whether an opening with this offer would have a key in either direction. */
static bool is_keyed(const struct transport *t, const struct connection *c,
		     const struct offer *offer)
{
	return has_keys(t, c) && (offer->secret || !ring_sends_plain(&t->vault.ring));
}

static bool add_random(struct handshake *handshake, struct offer *offer)
{
	if (!handshake->has_random && !cipher_random(&handshake->random, SALT_SIZE))
		return false;
	handshake->has_random = offer->has_random = true;
	offer->random = handshake->random;
	return true;
}

static void send_offer(struct transport *t, struct connection *c, enum opcode opcode, unsigned path,
		       struct offer offer)
{
	struct packet header = { .opcode = opcode, .vc = c->conn.vc };
	struct wire_route route;

	if (!peer_route(t, c->peer, &route))
		return;
	if (has_keys(t, c) && !offer.has_random && !add_random(&c->handshake, &offer)) {
		t->counters[COUNT_DROP_CIPHER]++;
		return;
	}
	uint8_t *packet =
		connection_reserve(t, c, path, opcode == OP_OPEN ? WIRE_OFFER : WIRE_CONTROL);

	if (!packet)
		return;
	header.tx_id = header.rx_id = BASE_FIRST_ID;
	offer.token = c->peer->token;
	offer.max_packet = route.max_packet;
	offer.oldest_only = t->user->flows_only;
	c->frames_sent++;
	control_commit(t, c->conn.peer, packet,
		       offer_write(packet_write_header(packet, &header), &offer));
}

static bool has_base_connection(const struct transport *t, uint32_t node, unsigned vc)
{
	return table_find(t->table, node, vc, false) != NULL;
}

void handshake_offer(struct transport *t, struct connection *c, uint64_t now)
{
	struct handshake *handshake = &c->handshake;
	/* An OPEN would rewind a base peer's link, whereas it ignores an opcode of ours. */
	bool careful = c->peer->bound || has_base_connection(t, c->conn.peer, c->conn.vc) ||
		       !ring_sends_plain(&t->vault.ring);
	struct wire_route route;

	c->state = CONNECTION_OFFERING;
	if (peer_route(t, c->peer, &route))
		send_offer(t, c, careful ? OP_REOPEN : OP_OPEN,
			   paths_rotate(NULL, route.paths,
					handshake->nonce % 64 + handshake->attempts),
			   (struct offer){ .nonce = handshake->nonce });
	if (!handshake->attempts)
		handshake->offered_at = now;
	handshake->repeat_at = now + MIN(REPEAT_FIRST << MIN(handshake->attempts, 8), REPEAT_MAX);
	handshake->attempts = handshake->attempts % 255 + 1;
	timer_by(&t->timers, &c->conn.timer, handshake->repeat_at);
}

/*
 * With no idle victim, a busy one whose turn is over must do. Otherwise two full tables could each
 * wait for a place in the other for ever.
 */
static bool take_place(struct transport *t, struct connection *c, uint64_t now)
{
	if (c->conn.established)
		return true;
	c->placed_at = now;
	t->crowded = !table_establish(t, &c->conn, now);
	bool placed = !t->crowded || table_establish(t, &c->conn, now);

	t->crowded = false;
	return placed;
}

/* On failure the old keys stay, which an open connection still needs. */
static bool take_keys(struct transport *t, struct connection *c, const struct offer *offer)
{
	struct connection_keys keys;
	bool keyed = is_keyed(t, c, offer);

	if (keyed && !sealing_derive(t, c, offer, &keys))
		return false;
	sealing_forget(&c->keys);
	if (keyed)
		c->keys = keys;
	return true;
}

static bool open_with(struct transport *t, struct connection *c, struct offer offer, unsigned path,
		      uint64_t now)
{
	struct peer *peer = c->peer;
	bool same_peer = peer->bound && peer->remote_token == offer.token;

	if (!same_peer && c->handshake.bindings != peer->bindings) {
		/* It may come from an earlier life of the peer than the one that we now know. */
		handshake_init(t, c);
		if (c->state == CONNECTION_OFFERING)
			handshake_offer(t, c, now);
		t->counters[COUNT_DROP_NO_CONNECTION]++;
		return false;
	}
	if (!take_place(t, c, now)) {
		t->counters[COUNT_DROP_TABLE_FULL]++;
		return false;
	}
	if (!take_keys(t, c, &offer)) {
		t->counters[COUNT_DROP_CIPHER]++;
		return false;
	}
	peer_bind(t, peer, offer.token, c);
	peer->version = offer.version;
	peer->heard_at = now;

	c->state = CONNECTION_OPEN;
	c->tag = c->handshake.nonce ^ offer.nonce;
	c->max_packet = offer.max_packet;
	c->last_number = FIRST_ID - 1;
	c->handshake.remote_nonce = offer.nonce;
	handshake_init(t, c);
	sender_restart(&c->sender, path, now);
	receiver_restart(&c->receiver);
	conn_wake(t, &c->conn);
	return true;
}

bool handshake_confirm(struct transport *t, struct connection *c, unsigned path, uint64_t now)
{
	return open_with(t, c, c->handshake.pending, path, now);
}

static void input_offer(struct transport *t, const struct wire_address *from, unsigned vc,
			struct connection *c, const struct offer *offer, uint64_t now)
{
	struct offer answer = { .echo = offer->nonce, .random_echo = offer->random };
	struct peer *peer;

	if (!c && !transport_peer(t, from->peer, &peer, now))
		c = connection_add(t, peer, vc, false, now);
	if (!c) {
		t->counters[COUNT_DROP_TABLE_FULL]++;
		return;
	}
	if (is_keyed(t, c, offer)) {
		answer.nonce = c->handshake.nonce;
	} else if (c->state == CONNECTION_OPEN && offer->nonce == c->handshake.remote_nonce) {
		answer.nonce = c->tag ^ offer->nonce;
	} else {
		c->handshake.pending = *offer;
		c->handshake.has_pending = true;
		answer.nonce = c->handshake.nonce;
	}
	send_offer(t, c, OP_OPEN_ACK, from->path, answer);
}

static bool accept_answer(struct transport *t, struct connection *c, const struct offer *offer,
			  unsigned path, uint64_t now)
{
	uint64_t rtt = now - c->handshake.offered_at;
	bool timed = c->handshake.attempts == 1;

	if (!open_with(t, c, *offer, path, now))
		return false;
	/* Offers skip the data queues of our switches, so this is the delay with no queue. */
	if (timed)
		congestion_sample(&c->sender.cc, 0, MAX(rtt, 1), now);
	return true;
}

static void input_keyed_answer(struct transport *t, const struct wire_address *from,
			       struct connection *c, const struct packet *packet,
			       const struct offer *offer, uint64_t now)
{
	struct handshake *handshake = &c->handshake;
	const struct offer confirmation = { .nonce = handshake->nonce,
					    .echo = offer->nonce,
					    .has_random = true,
					    .random = handshake->random,
					    .random_echo = offer->random };

	if (!handshake->has_random || offer->echo != handshake->nonce ||
	    memcmp(&offer->random_echo, &handshake->random, SALT_SIZE) != 0) {
		t->counters[COUNT_DROP_DUPLICATE]++;
		return;
	}
	sealing_proved(t, c->peer, packet);
	if (c->state != CONNECTION_OFFERING) {
		handshake->pending = *offer;
		handshake->has_pending = true;
		handshake_confirm(t, c, from->path, now);
	} else if (accept_answer(t, c, offer, from->path, now)) {
		send_offer(t, c, OP_OPEN_ACK, from->path, confirmation);
	}
}

static void input_answer(struct transport *t, const struct wire_address *from, struct connection *c,
			 const struct packet *packet, const struct offer *offer, uint64_t now)
{
	if (c && is_keyed(t, c, offer))
		input_keyed_answer(t, from, c, packet, offer, now);
	else if (c && c->state == CONNECTION_OFFERING && offer->echo == c->handshake.nonce)
		accept_answer(t, c, offer, from->path, now);
	else
		t->counters[COUNT_DROP_DUPLICATE]++;
}

/* A peer that has no keys yet draws no randomness, and could not read our answer. */
static bool lacks_random(const struct transport *t, uint32_t node, const struct offer *offer)
{
	return !offer->has_random && node != t->config.id &&
	       (offer->secret || !ring_sends_plain(&t->vault.ring));
}

void handshake_input(struct transport *t, const struct wire_address *from, struct packet *packet,
		     struct connection *c, uint64_t now)
{
	struct offer offer = { .secret = packet->sealed_by ? packet->sealed_by->secret : 0,
			       .number = packet->number };
	int error = offer_read(&offer, &packet->body);

	if (error)
		t->counters[error == -EBADMSG ? COUNT_DROP_MALFORMED : COUNT_DROP_VERSION]++;
	else if (lacks_random(t, from->peer, &offer))
		t->counters[COUNT_DROP_PLAIN]++;
	else if (packet->opcode == OP_OPEN_ACK)
		input_answer(t, from, c, packet, &offer, now);
	else
		input_offer(t, from, packet->vc, c, &offer, now);
}

bool extended_takes_base_answer(struct transport *t, uint32_t node, unsigned vc, unsigned opcode)
{
	if (opcode != OP_OPEN_ACK && opcode != OP_OPEN_NACK)
		return false;
	struct connection *c = (struct connection *)table_find(t->table, node, vc, true);

	if (!c || c->state != CONNECTION_OFFERING || has_base_connection(t, node, vc))
		return false;
	if (++c->handshake.base_answers >= BASE_ANSWERS_ENOUGH)
		peer_fail(t, c->peer, -EPROTONOSUPPORT);
	return true;
}
