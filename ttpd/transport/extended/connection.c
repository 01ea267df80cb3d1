#include "ttpd/transport/extended/connection.h"

#include "ttpd/transport/extended/parts.h"

#define IDLE_LIMIT	(30 * SEC)
#define LISTENING_LIMIT (2 * SEC)
/* While others wait for a place in the table, a busy connection keeps its own for this long. */
#define TABLE_TURN (20 * MSEC)
/* Until its peer has paused this long, more is probably on the way. */
#define RECEIVER_QUIET (5 * MSEC)

static bool has_work(const struct connection *c)
{
	return c->sender.oldest || c->peer->wanted & 1U << c->conn.vc;
}

struct connection *connection_add(struct transport *t, struct peer *peer, unsigned vc, bool ours,
				  uint64_t now)
{
	struct connection *c =
		(struct connection *)conn_add(t, &extended_ops, peer->node, vc, ours, now);

	if (!c)
		return NULL;
	c->transport = t;
	c->peer = peer;
	c->receiver.answer_at = NEVER;
	peer->connections[vc] = c;
	sender_init(&c->sender);
	sender_unpark(&c->sender, &peer->parked[vc]);
	handshake_init(t, c);
	timer_by(&t->timers, &c->conn.timer, now + LISTENING_LIMIT);
	if (has_work(c))
		conn_wake(t, &c->conn);
	return c;
}

void connection_drop_lines(struct transport *t, struct connection *c)
{
	sender_drop_lines(t, &c->sender);
	receiver_drop_lines(t, &c->receiver);
}

void connection_remove(struct transport *t, struct connection *c)
{
	connection_drop_lines(t, c);
	sealing_forget(&c->keys);
	c->peer->connections[c->conn.vc] = NULL;
	peer_review(t, c->peer);
	conn_remove(t, &c->conn);
}

void connection_send_gone(struct transport *t, const struct wire_address *from, unsigned vc,
			  uint32_t tag)
{
	const struct wire_address to = { from->peer, from->path, true, false };
	struct packet header = { .opcode = OP_GONE, .vc = (uint8_t)vc, .tag = tag };
	uint8_t *packet = transport_reserve(t, &to, WIRE_CONTROL);

	if (packet)
		control_commit(t, to.peer, packet, packet_write_header(packet, &header));
}

/* No answer is awaited: the ids live on in the peer, so a lost goodbye costs only a round trip. */
static void close_connection(struct transport *t, struct conn *conn, uint64_t now)
{
	struct connection *c = (struct connection *)conn;

	if (c->state == CONNECTION_OPEN) {
		unsigned path =
			paths_choose(&c->sender.paths, paths_for_data(&c->sender.paths, 0xffff));

		if (c->receiver.answer_at != NEVER || list_linked(&conn->answering))
			receiver_answer(t, c, now);
		connection_send_gone(
			t, &(struct wire_address){ .peer = conn->peer, .path = (uint8_t)path },
			conn->vc, c->tag);
	}
	c->peer->parked[conn->vc] = sender_park(&c->sender);
	connection_remove(t, c);
}

static void input_gone(struct transport *t, struct connection *c, uint64_t now)
{
	if (has_work(c))
		handshake_offer(t, c, now);
	else
		connection_remove(t, c);
}

/* False if the packet is malformed. */
static bool input_open(struct transport *t, struct connection *c, struct packet *packet,
		       unsigned path, uint64_t now)
{
	c->frames_received++;
	table_touch(t->table, &c->conn, now);
	if (id_before(c->receiver.largest, packet->number))
		c->receiver.largest = packet->number;

	switch (packet->opcode) {
	case OP_DATA:
	case OP_DATA_ACK_NOW:
		if (!packet->body.left || !sender_input_ack(t, c, packet->rx_id, now))
			return false;
		receiver_input_data(t, c, packet, path, now);
		return true;
	case OP_DATA_PART:
		return sender_input_ack(t, c, packet->rx_id, now) &&
		       parts_input(t, c, packet, path, now);
	case OP_PROBE:
		return receiver_input_probe(t, c, packet, path, now);
	default:
		return sender_input_sack(t, c, packet, now);
	}
}

static bool is_current(const struct connection *c, const struct packet *packet)
{
	return c && c->state == CONNECTION_OPEN && packet->tag == c->tag;
}

static bool confirms_offer(const struct connection *c, const struct packet *packet)
{
	return c && c->handshake.has_pending &&
	       packet->tag == (c->handshake.nonce ^ c->handshake.pending.nonce);
}

static struct connection *find(const struct transport *t, uint32_t node, unsigned vc)
{
	return (struct connection *)table_find(t->table, node, vc, true);
}

/* The packet's tag is not that of an open connection. Returns whether it is now. */
static bool open_for(struct transport *t, const struct wire_address *from,
		     const struct packet *packet, struct connection *c, uint64_t now)
{
	if (confirms_offer(c, packet))
		return handshake_confirm(t, c, from->path, now);
	t->counters[COUNT_DROP_NO_CONNECTION]++;
	connection_send_gone(t, from, packet->vc, packet->tag);
	return false;
}

struct connection *connection_for(struct transport *t, const struct wire_address *from,
				  const struct packet *packet, uint64_t now)
{
	struct connection *c = find(t, from->peer, packet->vc);

	return likely(is_current(c, packet)) || open_for(t, from, packet, c, now) ? c : NULL;
}

void connection_input(struct transport *t, struct connection *c, struct packet *packet,
		      unsigned path, uint64_t now)
{
	if (unlikely(!input_open(t, c, packet, path, now)))
		t->counters[COUNT_DROP_MALFORMED]++;
}

void extended_control(struct transport *t, const struct wire_address *from, struct packet *packet,
		      uint64_t now)
{
	struct connection *c = find(t, from->peer, packet->vc);

	switch (packet->opcode) {
	case OP_OPEN:
	case OP_REOPEN:
	case OP_OPEN_ACK:
		handshake_input(t, from, packet, c, now);
		break;
	case OP_GONE:
		if (is_current(c, packet))
			input_gone(t, c, now);
		else
			t->counters[COUNT_DROP_NO_CONNECTION]++;
		break;
	case OP_ALIVE:
	case OP_ALIVE_ACK:
		peer_input_alive(t, from, packet, now);
		break;
	default:
		t->counters[COUNT_DROP_OPCODE]++;
	}
}

/* On a node without keys, a sealed packet fails its checksum too, and no cable is to blame. */
static void input_bad_checksum(struct transport *t, const struct wire_address *from,
			       const uint8_t *bytes, uint32_t length, uint64_t now)
{
	if (bytes[PACKET_OPCODE] & PACKET_SEALED && length >= SEALED_OVERHEAD) {
		sealing_refuse(t, from, bytes, COUNT_DROP_UNKNOWN_KEY, now);
		return;
	}
	t->counters[COUNT_DROP_CRC]++;
	if (t->wire->damaged)
		t->wire->damaged(t->wire, from->peer);
}

void extended_input(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		    uint32_t length, uint64_t now)
{
	unsigned vc = bytes[PACKET_VC];
	struct connection *c = vc < VC_COUNT ? find(t, from->peer, vc) : NULL;
	uint32_t seed = c ? c->peer->crc_in : packet_crc_seed(from->peer, t->config.id);
	struct packet packet;

	if (unlikely(!packet_read(&packet, bytes, length, seed))) {
		input_bad_checksum(t, from, bytes, length, now);
	} else if (unlikely(vc >= VC_COUNT)) {
		t->counters[COUNT_DROP_VC]++;
	} else if (unlikely(!opcode_has_connection(packet.opcode))) {
		extended_control(t, from, &packet, now);
	} else if (likely(is_current(c, &packet)) || open_for(t, from, &packet, c, now)) {
		if (unlikely(c->keys.in))
			t->counters[COUNT_DROP_PLAIN]++;
		else
			connection_input(t, c, &packet, from->path, now);
	}
}

static void answer(struct transport *t, struct conn *conn, uint64_t now)
{
	struct connection *c = (struct connection *)conn;

	if (c->state == CONNECTION_OPEN)
		receiver_answer(t, c, now);
}

static enum transmit_result transmit(struct transport *t, struct conn *conn, uint32_t *budget,
				     uint64_t now)
{
	struct connection *c = (struct connection *)conn;

	if (unlikely(c->state != CONNECTION_OPEN)) {
		if (c->state == CONNECTION_LISTENING && has_work(c))
			handshake_offer(t, c, now);
		return TRANSMIT_DONE;
	}

	return has_work(c) ? sender_transmit(t, c, budget, now) : TRANSMIT_DONE;
}

static void expire(struct transport *t, struct conn *conn, uint64_t now)
{
	struct connection *c = (struct connection *)conn;
	uint64_t limit = c->state == CONNECTION_OPEN ? IDLE_LIMIT : LISTENING_LIMIT;
	uint64_t next = has_work(c) ? now + limit : conn->used_at + limit;
	bool worn = c->state == CONNECTION_OPEN && sealing_is_worn(t, &c->keys);

	if (next <= now || worn || (c->state == CONNECTION_OFFERING && !has_work(c))) {
		t->counters[COUNT_KEYS_WORN] += worn;
		close_connection(t, conn, now);
		return;
	}
	if (c->state == CONNECTION_OPEN) {
		if (c->receiver.answer_at <= now)
			receiver_answer(t, c, now);
		sender_expire(t, c, now);
		next = MIN(next, MIN(c->receiver.answer_at, sender_deadline(&c->sender)));
	} else if (c->state == CONNECTION_OFFERING) {
		if (c->handshake.repeat_at <= now)
			handshake_offer(t, c, now);
		next = MIN(next, c->handshake.repeat_at);
	}
	timer_by(&t->timers, &conn->timer, next);
}

/*
 * Up to twice as long, by the random tag. Two full tables with equal turns would each give up, at
 * the same moment, the connection that the other has just made room for.
 */
static uint64_t table_turn(const struct connection *c)
{
	return MAX(TABLE_TURN, 8 * c->sender.cc.rtt) * (256 + c->tag % 256) / 256;
}

static bool idle(const struct conn *conn)
{
	const struct connection *c = (const struct connection *)conn;
	const struct transport *t = c->transport;
	bool receiving =
		c->receiver.early ||
		(c->receiver.latest_at && t->input_at < c->receiver.latest_at + RECEIVER_QUIET);

	if (!has_work(c) && !receiving)
		return true;
	return t->crowded && t->input_at >= c->placed_at + table_turn(c);
}

static void abort_connection(struct transport *t, struct conn *conn, int error)
{
	struct connection *c = (struct connection *)conn;

	peer_fail(t, c->peer, error);
	connection_remove(t, c);
}

static void routes_changed(struct transport *t, struct conn *conn, uint64_t now)
{
	struct connection *c = (struct connection *)conn;

	if (c->state == CONNECTION_OPEN)
		sender_routes_changed(t, c, now);
}

static void report(const struct conn *conn, struct connection_report *out)
{
	static const char *const states[] = { "open-received", "open-sent", "open" };
	const struct connection *c = (const struct connection *)conn;

	*out = (struct connection_report){
		.state = states[c->state],
		.encrypted = c->state == CONNECTION_OPEN && c->keys.out && c->keys.in,
		.window = (uint32_t)c->sender.cc.window,
		.in_flight = c->sender.in_flight,
		.paths = (uint32_t)__builtin_popcount(c->sender.paths.good),
		.paths_avoided = (uint32_t)__builtin_popcount(c->sender.paths.failed),
		.rtt_ns = c->sender.cc.rtt,
		.frames_sent = c->frames_sent,
		.frames_received = c->frames_received,
		.frames_replayed = c->frames_replayed,
	};
}

const struct conn_ops extended_ops = {
	.extended = true,
	.size = sizeof(struct connection),
	.answer = answer,
	.transmit = transmit,
	.expire = expire,
	.idle = idle,
	.evict = close_connection,
	.abort = abort_connection,
	.routes_changed = routes_changed,
	.report = report,
};
