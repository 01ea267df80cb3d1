#include "ttpd/transport/extended/peer.h"

#include <errno.h>
#include <stdlib.h>

#include "common/pool.h"
#include "ttpd/transport/extended/connection.h"

#define PEERS_MAX (2 * CONNECTIONS_MAX)
#define BUCKETS	  1024

#define QUIET_BEFORE_ASKING (1 * SEC)
#define ASK_INTERVAL	    (200 * MSEC)
/* Silence counts only if we were there to ask: our own process may have been stopped. */
#define UNANSWERED_MIN 20
#define TABLE_RETRY    (1 * MSEC)

struct peers {
	struct pool pool;
	struct list all;
	uint64_t seed;
	struct peer *buckets[BUCKETS];
	/*
	 * A token changes only when state was lost. One that was merely offered, and then crowded
	 * out, is offered again, so that the opener sees no restart.
	 */
	uint32_t generations[BUCKETS];
};

struct peers *peers_create(uint64_t seed)
{
	struct peers *peers = calloc(1, sizeof(*peers));

	if (!peers || pool_init(&peers->pool, sizeof(struct peer), PEERS_MAX)) {
		free(peers);
		return NULL;
	}
	list_init(&peers->all);
	peers->seed = seed;
	return peers;
}

void peers_destroy(struct peers *peers)
{
	pool_destroy(&peers->pool);
	free(peers);
}

static unsigned bucket_of(const struct peers *peers, uint32_t node)
{
	return mix64(peers->seed ^ node) % BUCKETS;
}

/* The link that points at the peer, or at NULL if there is none. */
static struct peer **find(struct peers *peers, uint32_t node)
{
	struct peer **link = &peers->buckets[bucket_of(peers, node)];

	while (*link && (*link)->node != node)
		link = &(*link)->hash_next;
	return link;
}

struct peer *peer_find(const struct transport *t, uint32_t node)
{
	return *find(t->peers, node);
}

static uint64_t current_token(const struct peers *peers, uint32_t node)
{
	uint64_t generation = peers->generations[bucket_of(peers, node)];

	return mix64(peers->seed + (generation << 24 | node));
}

static void retire_token(struct peers *peers, struct peer *peer)
{
	if (peer->bound)
		peers->generations[bucket_of(peers, peer->node)]++;
	peer->bound = false;
}

static void drop_connections(struct transport *t, struct peer *peer, const struct connection *kept)
{
	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		if (peer->connections[vc] && peer->connections[vc] != kept)
			connection_remove(t, peer->connections[vc]);
		lines_put_all(&t->send_lines, peer->parked[vc]);
		peer->parked[vc] = NULL;
	}
}

/* A bit for each channel that has something to send or to replay. */
static unsigned busy_channels(const struct peer *peer)
{
	unsigned busy = peer->wanted;

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		if (peer->parked[vc] ||
		    (peer->connections[vc] && peer->connections[vc]->sender.oldest))
			busy |= 1U << vc;
	return busy;
}

static void remove_peer(struct transport *t, struct peer *peer, int error)
{
	drop_connections(t, peer, NULL);
	if (peer->state)
		t->user->failed(t->user, peer, error);
	timer_set(&t->timers, &peer->timer, NEVER);
	retire_token(t->peers, peer);
	*find(t->peers, peer->node) = peer->hash_next;
	list_remove(&peer->all);
	pool_put(&t->peers->pool, peer);
}

void peers_fail_all(struct transport *t, int error)
{
	list_for_each(peer, &t->peers->all, struct peer, all)
		remove_peer(t, peer, error);
}

void peer_fail(struct transport *t, struct peer *peer, int error)
{
	if (!peer->error)
		peer->error = error;
	peer_review(t, peer);
}

void peer_review(struct transport *t, struct peer *peer)
{
	timer_by(&t->timers, &peer->timer, 0);
}

bool peer_route(struct transport *t, struct peer *peer, struct wire_route *route)
{
	int error = t->wire->route(t->wire, peer->node, route);

	if (unlikely(error && error != -EHOSTUNREACH))
		peer_fail(t, peer, error);
	return !error && route->max_packet >= PACKET_MIN_LIMIT;
}

void peers_routes_changed(struct transport *t)
{
	struct wire_route route;

	list_for_each(peer, &t->peers->all, struct peer, all)
		peer_route(t, peer, &route);
}

static void send_alive(struct transport *t, const struct wire_address *to,
		       const struct packet *header, uint64_t token)
{
	uint8_t *packet = transport_reserve(t, to, WIRE_CONTROL);

	if (packet)
		control_commit(t, to->peer, packet,
			       put64(packet_write_header(packet, header), token));
}

static void ask(struct transport *t, struct peer *peer, uint64_t now)
{
	struct wire_route route;

	if (peer->asked_at <= peer->heard_at) {
		peer->unanswered = 0;
		peer->challenge = random_next(&t->random);
	}
	peer->asked_at = now;
	peer->unanswered++;
	if (!peer_route(t, peer, &route))
		return;
	struct wire_address to = { .peer = peer->node, .extended = true };
	struct packet header = { .opcode = OP_ALIVE, .tag = (uint32_t)peer->challenge };

	if (t->has_keys)
		header.tx_id = (uint32_t)(peer->challenge >> 32);
	to.path = (uint8_t)paths_rotate(NULL, route.paths, header.tag % 64 + peer->unanswered);
	send_alive(t, &to, &header, peer->remote_token);
}

/* Why a peer is silent, as well as we can tell. */
static int silence_error(struct transport *t, struct peer *peer)
{
	struct wire_route route;

	if (!peer_route(t, peer, &route))
		return -EHOSTUNREACH;
	if (peer->refused_at > peer->heard_at + SILENCE_LIMIT / 2 ||
	    (t->vault.ring.strict && !t->vault.ring.send))
		return -ENOKEY;
	for (unsigned vc = 0; vc < VC_COUNT && !peer->bound; vc++)
		if (table_find(t->table, peer->node, vc, false))
			return -EPROTONOSUPPORT;
	return -EHOSTDOWN;
}

/* Returns when to look again. */
static uint64_t check_alive(struct transport *t, struct peer *peer, uint64_t now)
{
	if (!peer->state && !busy_channels(peer))
		peer->heard_at = now;
	if (now - peer->heard_at < QUIET_BEFORE_ASKING)
		return peer->heard_at + QUIET_BEFORE_ASKING;
	if (now - peer->asked_at >= ASK_INTERVAL)
		ask(t, peer, now);
	if (now - peer->heard_at >= SILENCE_LIMIT && peer->unanswered >= UNANSWERED_MIN)
		peer_fail(t, peer, silence_error(t, peer));
	return peer->asked_at + ASK_INTERVAL;
}

static void expire(struct transport *t, struct timer *timer, uint64_t now)
{
	struct peer *peer = container_of(timer, struct peer, timer);
	bool needed = peer->state || busy_channels(peer);

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		needed |= peer->connections[vc] != NULL;
	if (peer->error || !needed) {
		t->counters[COUNT_PEERS_FAILED] += peer->error != 0;
		remove_peer(t, peer, peer->error);
		return;
	}
	timer_by(&t->timers, timer, check_alive(t, peer, now));
	for_each_bit(vc, busy_channels(peer))
		if (!peer->connections[vc] && !connection_add(t, peer, (unsigned)vc, true, now))
			timer_by(&t->timers, timer, now + TABLE_RETRY);
}

int transport_peer(struct transport *t, uint32_t node, struct peer **found, uint64_t now)
{
	struct wire_route route;
	int error = t->wire->route(t->wire, node, &route);
	struct peer **link = find(t->peers, node);

	if (error && error != -EHOSTUNREACH)
		return error;
	if (!*link) {
		struct peer *peer = pool_get(&t->peers->pool);

		if (!peer)
			return -ENOBUFS;
		*peer = (struct peer){
			.node = node,
			.crc_out = packet_crc_seed(t->config.id, node),
			.crc_in = packet_crc_seed(node, t->config.id),
			.token = current_token(t->peers, node),
			.heard_at = now,
		};
		timer_init(&peer->timer, expire);
		peer_review(t, peer);
		list_append(&t->peers->all, &peer->all);
		*link = peer;
	}
	*found = *link;
	return 0;
}

static void report_restart(struct transport *t, struct peer *peer, const struct connection *kept)
{
	t->counters[COUNT_PEERS_RESTARTED]++;
	drop_connections(t, peer, kept);
	if (peer->state)
		t->user->restarted(t->user, peer);
}

void peer_bind(struct transport *t, struct peer *peer, uint64_t token, struct connection *proof)
{
	if (peer->bound && peer->remote_token == token)
		return;
	if (peer->bound) {
		connection_drop_lines(t, proof);
		report_restart(t, peer, proof);
	}
	peer->bound = true;
	peer->remote_token = token;
	peer->bindings++;
	peer->challenge = random_next(&t->random);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		peer->next_tx_id[vc] = peer->next_rx_id[vc] = FIRST_ID;
}

/* The peer no longer knows the token we have for it. Ours goes too, so that the pair never recurs.
 */
static void unbind(struct transport *t, struct peer *peer)
{
	retire_token(t->peers, peer);
	peer->token = current_token(t->peers, peer->node);
	peer->bindings++;
	report_restart(t, peer, NULL);
}

static bool meets_challenge(const struct peer *peer, const struct packet *packet)
{
	return packet->tag == (uint32_t)peer->challenge &&
	       (!packet->sealed_by || packet->tx_id == peer->challenge >> 32);
}

void peer_input_alive(struct transport *t, const struct wire_address *from, struct packet *packet,
		      uint64_t now)
{
	struct peer *peer = *find(t->peers, from->peer);
	uint64_t token = read64(&packet->body);

	if (packet->body.failed) {
		t->counters[COUNT_DROP_MALFORMED]++;
	} else if (packet->opcode == OP_ALIVE) {
		struct wire_address back = { from->peer, from->path, true, false };
		struct packet header = { .opcode = OP_ALIVE_ACK,
					 .tag = packet->tag,
					 .tx_id = packet->tx_id };

		send_alive(t, &back, &header,
			   peer ? peer->token : current_token(t->peers, from->peer));
	} else if (peer && meets_challenge(peer, packet)) {
		peer->heard_at = now;
		sealing_proved(t, peer, packet);
		/* Or replays of this answer would keep a dead peer alive. */
		if (packet->sealed_by)
			peer->challenge = random_next(&t->random);
		if (peer->bound && token != peer->remote_token)
			unbind(t, peer);
	} else {
		t->counters[COUNT_DROP_NO_CONNECTION]++;
	}
}

uint32_t peer_node(const struct peer *peer)
{
	return peer->node;
}

unsigned peer_version(const struct peer *peer)
{
	return peer->version;
}

void peer_hold(struct peer *peer, void *state)
{
	peer->state = state;
}

void peer_release(struct peer *peer)
{
	peer->state = NULL;
	peer->wanted = 0;
}

void *peer_state(const struct peer *peer)
{
	return peer->state;
}

void transport_wake(struct transport *t, struct peer *peer, unsigned vc)
{
	peer->wanted |= 1U << vc;
	if (likely(peer->connections[vc]))
		conn_wake(t, &peer->connections[vc]->conn);
	else
		peer_review(t, peer);
}
