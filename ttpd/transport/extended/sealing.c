#include "ttpd/transport/extended/sealing.h"

#include <errno.h>

#include "ttpd/transport/extended/connection.h"

/*
 * A key's wear is its bytes, and this much for each packet. So it has sealed at most 2^34 blocks
 * and 2^30 packets by its limit, and no packet number comes round.
 */
#define PACKET_WEAR 256
#define WEAR_LIMIT  (UINT64_C(1) << 38)
/* The timer closes a worn connection in the same turn. Beyond this, it sends nothing even so. */
#define WEAR_STOP (WEAR_LIMIT + WEAR_LIMIT / 2)
/* Longer than any control packet. It bounds the work that a stranger's frame can cause. */
#define CONTROL_MAX PACKET_MIN_LIMIT

bool sealing_derive(struct transport *t, const struct connection *c, const struct offer *offer,
		    struct connection_keys *keys)
{
	const struct keyring *ring = &t->vault.ring;
	const struct secret *ours = keyring_find(ring, ring->send);
	const struct secret *theirs = keyring_find(ring, offer->secret);
	struct party self = { t->config.id, &c->handshake.random };
	struct party peer = { c->conn.peer, &offer->random };

	*keys = (struct connection_keys){
		.out = ours ? schedule_connection_key(ours, self, peer, c->conn.vc) : NULL,
		.in = theirs ? schedule_connection_key(theirs, peer, self, c->conn.vc) : NULL,
		.in_secret = offer->secret,
		.answer_number = offer->number,
	};
	replay_start(&keys->replay, FIRST_ID - 1);
	if ((keys->out || ring_sends_plain(ring)) && (keys->in || !offer->secret))
		return true;
	sealing_forget(keys);
	return false;
}

void sealing_forget(struct connection_keys *keys)
{
	cipher_free(keys->out);
	cipher_free(keys->in);
	keys->out = keys->in = NULL;
	keys->in_secret = 0;
	keys->wear = 0;
}

bool sealing_is_worn(const struct transport *t, const struct connection_keys *keys)
{
	return keys->wear >=
	       (t->config.key_wear ? MIN(t->config.key_wear, WEAR_LIMIT) : WEAR_LIMIT);
}

static void commit_sealed(struct transport *t, uint32_t length)
{
	t->counters[length ? COUNT_FRAMES_SEALED : COUNT_DROP_CIPHER]++;
	if (likely(length))
		transport_commit(t, length);
}

void sealing_commit(struct transport *t, struct connection *c, uint8_t *packet, const uint8_t *body,
		    uint32_t length)
{
	struct connection_keys *keys = &c->keys;

	keys->wear += length + PACKET_WEAR;
	if (unlikely(sealing_is_worn(t, keys)))
		timer_by(&t->timers, &c->conn.timer, 0);

	bool sealed = keys->wear < WEAR_STOP && schedule_seal(keys->out, c->conn.peer, packet,
							      (struct octets){ body, length },
							      packet + PACKET_HEADER + length);

	commit_sealed(t, sealed ? length + SEALED_OVERHEAD : 0);
}

static bool sends_plain_to(const struct transport *t, uint32_t node)
{
	return ring_sends_plain(&t->vault.ring) || node == t->config.id;
}

void control_commit(struct transport *t, uint32_t node, uint8_t *packet, uint8_t *end)
{
	if (sends_plain_to(t, node))
		transport_commit(t, packet_seal(packet, end, packet_crc_seed(t->config.id, node)));
	else if (t->vault.ring.send)
		commit_sealed(t, vault_seal(&t->vault, t->config.id, node, packet, end));
	else
		t->counters[COUNT_DROP_UNKNOWN_KEY]++;
}

/*
 * An offer is answered with a GONE that its sender cannot accept either, so both ends can name the
 * cause when they give up. That is all that either concludes from it.
 */
void sealing_refuse(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		    enum transport_counter reason, uint64_t now)
{
	unsigned opcode = bytes[PACKET_OPCODE] & PACKET_OPCODE_MASK;
	struct peer *peer = peer_find(t, from->peer);

	t->counters[reason]++;
	if (peer)
		peer->refused_at = now;
	if ((opcode == OP_OPEN || opcode == OP_REOPEN) && bytes[PACKET_VC] < VC_COUNT)
		connection_send_gone(t, from, bytes[PACKET_VC], 0);
}

static void input_on_connection(struct transport *t, const struct wire_address *from,
				const uint8_t *bytes, uint32_t length, uint64_t now)
{
	struct packet packet = packet_read_header(bytes);
	struct connection *c = connection_for(t, from, &packet, now);
	uint32_t body = length - SEALED_OVERHEAD;

	if (unlikely(!c))
		return;
	if (unlikely(!c->keys.in || !schedule_open(c->keys.in, t->config.id, bytes, body,
						   bytes + PACKET_HEADER + body, t->opened))) {
		t->counters[COUNT_DROP_SEAL]++;
		if (t->wire->damaged)
			t->wire->damaged(t->wire, from->peer);
		return;
	}
	if (unlikely(!replay_admit(&c->keys.replay, packet.number))) {
		t->counters[COUNT_DROP_REPLAYED]++;
		return;
	}
	t->counters[COUNT_FRAMES_UNSEALED]++;
	t->input_is_fresh = true;
	packet.body = (struct reader){ .at = t->opened, .left = body };
	connection_input(t, c, &packet, from->path, now);
}

static bool is_live_key(const struct peer *peer, const struct control_name *name)
{
	return peer && !memcmp(&peer->control.name, name, sizeof(*name));
}

/*
 * Only under a key that is known to be live can a number tell. Any other packet may be a replay
 * too, and so control packets change nothing unless they echo something fresh, or name the tag of
 * an open connection.
 */
static bool is_replayed(struct peer *peer, const struct packet *packet)
{
	if (!is_live_key(peer, packet->sealed_by))
		return false;

	const struct connection *c = peer->connections[packet->vc];

	/* Anybody can draw a GONE for a tag that is not yet in use, and keep it until it is. */
	if (packet->opcode == OP_GONE && c && c->keys.in_secret == packet->sealed_by->secret &&
	    id_before(packet->number, c->keys.answer_number))
		return true;
	/* An answer is good once by its echo, even if a later one has overtaken it. */
	return !replay_admit(&peer->control.replay, packet->number) &&
	       packet->opcode != OP_OPEN_ACK;
}

void sealing_proved(struct transport *t, struct peer *peer, const struct packet *packet)
{
	if (!packet->sealed_by)
		return;
	t->input_is_fresh = true;
	if (is_live_key(peer, packet->sealed_by))
		return;
	peer->control.name = *packet->sealed_by;
	replay_start(&peer->control.replay, packet->number);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		if (peer->connections[vc])
			peer->connections[vc]->keys.answer_number = 0;
}

static void input_control(struct transport *t, const struct wire_address *from,
			  const uint8_t *bytes, uint32_t length, uint64_t now)
{
	struct packet packet = packet_read_header(bytes);
	struct control_name name;

	if (length < PACKET_HEADER + CONTROL_TRAILER || length > CONTROL_MAX) {
		t->counters[COUNT_DROP_SEAL]++;
		return;
	}

	int body = vault_open(&t->vault, from->peer, t->config.id, (struct octets){ bytes, length },
			      &name, t->opened);

	packet.sealed_by = &name;
	if (body == -ENOMEM) {
		t->counters[COUNT_DROP_CIPHER]++;
	} else if (body < 0) {
		sealing_refuse(t, from, bytes,
			       body == -ENOKEY ? COUNT_DROP_UNKNOWN_KEY : COUNT_DROP_SEAL, now);
	} else if (is_replayed(peer_find(t, from->peer), &packet)) {
		t->counters[COUNT_DROP_REPLAYED]++;
	} else {
		t->counters[COUNT_FRAMES_UNSEALED]++;
		packet.body = (struct reader){ .at = t->opened, .left = (size_t)body };
		extended_control(t, from, &packet, now);
	}
}

void sealing_input(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		   uint32_t length, uint64_t now)
{
	if (unlikely(!(bytes[PACKET_OPCODE] & PACKET_SEALED))) {
		if (t->vault.ring.strict)
			sealing_refuse(t, from, bytes, COUNT_DROP_PLAIN, now);
		else
			extended_input(t, from, bytes, length, now);
	} else if (unlikely(length < SEALED_OVERHEAD || length > PACKET_MAX ||
			    bytes[PACKET_VC] >= VC_COUNT)) {
		t->counters[COUNT_DROP_SEAL]++;
	} else if (likely(opcode_has_connection(bytes[PACKET_OPCODE] & PACKET_OPCODE_MASK))) {
		input_on_connection(t, from, bytes, length, now);
	} else {
		input_control(t, from, bytes, length, now);
	}
}

struct change {
	struct transport *t;
	const struct keyring *old, *new;
	bool sends_alike;
	uint64_t now;
};

static void review(void *context, struct conn *conn)
{
	const struct change *change = context;
	struct connection *c = (struct connection *)conn;
	struct transport *t = change->t;

	if (conn->peer == t->config.id)
		return;
	if (!conn->ops->extended) {
		if (!ring_sends_plain(change->new))
			conn->ops->abort(t, conn, -ENOPROTOOPT);
	} else if (c->state == CONNECTION_OPEN && change->sends_alike &&
		   rings_share(change->old, change->new, c->keys.in_secret)) {
		handshake_init(t, c);
	} else {
		/* It loses nothing: what is unacknowledged goes again, under the new key. */
		conn->ops->evict(t, conn, change->now);
	}
}

static bool rings_equal(const struct keyring *a, const struct keyring *b)
{
	bool equal = a->count == b->count && a->send == b->send && a->strict == b->strict;

	for (unsigned i = 0; equal && i < a->count; i++)
		equal = rings_share(a, b, a->secrets[i].id);
	return equal;
}

void sealing_set_keys(struct transport *t, const struct keyring *ring, uint64_t now)
{
	if (rings_equal(ring, &t->vault.ring))
		return;

	const struct keyring *old = &t->vault.ring;
	struct change change = { t, old, ring,
				 old->send == ring->send && rings_share(old, ring, ring->send),
				 now };

	/* Goodbyes go the old way, which is the one that a peer with the old ring can read. */
	table_visit(t->table, review, &change);
	vault_set(&t->vault, ring);
	t->has_keys = ring->count || ring->strict;
	explicit_bzero(t->opened, sizeof(t->opened));
}
