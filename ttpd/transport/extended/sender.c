#include <errno.h>

#include "ttpd/transport/extended/connection.h"
#include "ttpd/transport/extended/parts.h"

#define WINDOW_BYTES MIB
/* Frames that follow each other on one path, where a gap among them shows a loss at once. */
#define PATH_BURST 8

#define PROBE_FIRST_RTT (1 * MSEC) /* assumed until it is measured */
#define PROBE_MAX	(50 * MSEC)
#define SHORTAGE_RETRY	(1 * MSEC)
/* A payload lost this often, while the peer answers, is too large for something on the way. */
#define HOPELESS_REPLAYS 64

void sender_init(struct sender *sender)
{
	list_init(&sender->flight);
	list_init(&sender->lost);
	sender->resume_at = NEVER;
}

void sender_restart(struct sender *sender, unsigned path, uint64_t now)
{
	for (struct line *line = sender->oldest; line; line = line->next) {
		line->state = LINE_LOST;
		list_move_to_end(&sender->lost, &line->flight);
	}
	sender->in_flight = 0;
	sender->probe_backoff = sender->probe_turn = 0;
	sender->duplicates = 0;
	sender->oldest_since = now;
	congestion_init(&sender->cc, now);
	paths_init(&sender->paths, path);
}

struct line *sender_park(struct sender *sender)
{
	struct line *lines = sender->oldest;

	sender->oldest = sender->newest = NULL;
	sender->lines = sender->bytes = sender->in_flight = 0;
	sender_init(sender);
	return lines;
}

void sender_unpark(struct sender *sender, struct line **parked)
{
	sender->oldest = *parked;
	*parked = NULL;
	for (struct line *line = sender->oldest; line; line = line->next) {
		list_init(&line->flight);
		sender->newest = line;
		sender->lines++;
		sender->bytes += line->length;
	}
}

void sender_drop_lines(struct transport *t, struct sender *sender)
{
	lines_put_all(&t->send_lines, sender_park(sender));
}

static void resume_at(struct transport *t, struct connection *c, uint64_t when)
{
	c->sender.resume_at = when;
	timer_by(&t->timers, &c->conn.timer, when);
}

static bool may_add_line(const struct connection *c, uint32_t room)
{
	const struct sender *sender = &c->sender;

	return c->peer->wanted & 1U << c->conn.vc && sender->lines < WINDOW_IDS &&
	       sender->bytes + room <= WINDOW_BYTES;
}

static struct line *new_line(struct transport *t, struct connection *c, uint32_t room, uint64_t now)
{
	struct sender *sender = &c->sender;
	struct line *line = lines_get(&t->send_lines, room, sender->lines);
	unsigned vc = c->conn.vc;
	bool more = false;

	if (!line) {
		resume_at(t, c, now + SHORTAGE_RETRY);
		return NULL;
	}
	c->peer->wanted &= ~(1U << vc);
	line->length = (uint16_t)t->user->fill(t->user, c->peer, vc, line->payload, room, &more);
	if (more)
		c->peer->wanted |= 1U << vc;
	if (!line->length) {
		lines_put(&t->send_lines, line);
		return NULL;
	}
	line->id = c->peer->next_tx_id[vc]++;
	if (sender->oldest) {
		sender->newest->next = line;
	} else {
		sender->oldest = line;
		sender->oldest_since = now;
	}
	sender->newest = line;
	sender->lines++;
	sender->bytes += line->length;
	t->counters[COUNT_PAYLOAD_BYTES_SENT] += line->length;
	return line;
}

static struct line *lost_line(struct transport *t, struct connection *c, uint64_t now)
{
	struct sender *sender = &c->sender;
	struct line *line = list_first(&sender->lost, struct line, flight);
	bool hopeless = line == sender->oldest && ++sender->oldest_replays >= HOPELESS_REPLAYS &&
			now - sender->oldest_since >= SILENCE_LIMIT;

	if (hopeless) {
		peer_fail(t, c->peer, -ECOMM);
		return NULL;
	}
	line->replayed = true;
	c->frames_replayed++;
	t->counters[COUNT_FRAMES_REPLAYED]++;
	return line;
}

/* A small window would wait for the receiver's timer, so it asks for a few answers a round. */
static bool wants_answer(struct sender *sender)
{
	uint32_t third = (uint32_t)(sender->cc.window / 3);

	if (++sender->since_ack_request < third || sender->in_flight < third)
		return false;
	sender->since_ack_request = 0;
	return true;
}

static void send_line(struct transport *t, struct connection *c, struct line *line, uint8_t *packet,
		      unsigned path, uint32_t room, uint64_t now)
{
	struct sender *sender = &c->sender;

	sender->in_flight++;
	if (likely(line->length <= room)) {
		enum opcode opcode = wants_answer(sender) ? OP_DATA_ACK_NOW : OP_DATA;

		connection_header(c, packet, opcode, line->id);
		c->frames_sent++;
		if (c->keys.out)
			sealing_commit(t, c, packet, line->payload, line->length);
		else
			transport_commit(t, packet_seal_copy(packet, line->payload, line->length,
							     c->peer->crc_out));
	} else {
		parts_send(t, c, line, packet, path, room);
	}
	line->state = LINE_IN_FLIGHT;
	line->number = c->last_number;
	line->path = (uint8_t)path;
	line->sent_at = now;
	list_move_to_end(&sender->flight, &line->flight);
	paths_sent(&sender->paths, path, now);
	congestion_sent(&sender->cc, now);
}

/* The answer echoes the time and the path, so that a probe needs no state here. */
static void send_probe(struct transport *t, struct connection *c, unsigned path, uint64_t now)
{
	uint8_t *packet = connection_reserve(t, c, path, WIRE_CONTROL);

	if (!packet)
		return;
	uint8_t *body = connection_header(c, packet, OP_PROBE, 0);

	connection_commit(t, c, packet, put8(put64(body, now), (uint8_t)path));
	t->counters[COUNT_PROBES_SENT]++;
}

static enum transmit_result send_lines(struct transport *t, struct connection *c,
				       const struct wire_route *route, uint32_t *budget,
				       uint64_t now)
{
	struct sender *sender = &c->sender;
	uint32_t room = MIN(route->max_packet, c->max_packet) -
			(c->keys.out ? SEALED_OVERHEAD : PACKET_OVERHEAD);
	unsigned candidates = paths_for_data(&sender->paths, route->paths);
	unsigned path = 0, burst = 0, refused = 0;

	for (;;) {
		bool replay = !list_empty(&sender->lost);

		if (!replay && !may_add_line(c, room))
			return TRANSMIT_DONE;
		uint64_t allowed_at = congestion_next_send(&sender->cc, sender->in_flight, now);

		if (allowed_at > now) {
			resume_at(t, c, allowed_at);
			return TRANSMIT_DONE;
		}
		if (!*budget)
			return TRANSMIT_SENT;
		if (!burst) {
			unsigned ready = paths_keeping_up(&sender->paths, candidates & ~refused,
							  2 * sender->cc.rtt + 2 * ACK_DELAY_MAX);

			if (!ready)
				return refused ? TRANSMIT_BLOCKED : TRANSMIT_DONE;
			path = paths_choose(&sender->paths, ready);
			burst = MIN(PATH_BURST, paths_room(&sender->paths, path));
		}
		uint8_t *packet = connection_reserve(t, c, path, WIRE_DATA);

		if (!packet) {
			refused |= 1U << path_index(path);
			burst = 0;
			continue;
		}
		struct line *line = replay ? lost_line(t, c, now) : new_line(t, c, room, now);

		if (!line)
			return TRANSMIT_DONE;
		send_line(t, c, line, packet, path, room, now);
		burst--;
		--*budget;
	}
}

enum transmit_result sender_transmit(struct transport *t, struct connection *c, uint32_t *budget,
				     uint64_t now)
{
	struct sender *sender = &c->sender;
	struct wire_route route;
	uint32_t granted = *budget;

	if (!peer_route(t, c->peer, &route)) {
		resume_at(t, c, now + PROBE_MAX);
		return TRANSMIT_DONE;
	}
	enum transmit_result result = send_lines(t, c, &route, budget, now);

	if (*budget == granted)
		return result;
	table_touch(t->table, &c->conn, now);
	receiver_acked_by_data(c);
	sender->probe_from = now;
	timer_by(&t->timers, &c->conn.timer, sender_deadline(sender));

	/* One message at a time needs no second path, until the first has failed. */
	if (sender->lines > 1 || result != TRANSMIT_DONE || sender->paths.failed) {
		int path = paths_next_probe(&sender->paths, route.paths, now);

		if (path >= 0)
			send_probe(t, c, (unsigned)path, now);
	}
	return result;
}

static uint64_t probe_deadline(const struct sender *sender)
{
	const struct congestion *cc = &sender->cc;

	if (!sender->in_flight)
		return NEVER;
	uint64_t rtt =
		cc->rtt ? cc->rtt + MIN(4 * cc->rtt_variation, 2 * cc->rtt) : PROBE_FIRST_RTT;

	return sender->probe_from + MIN((rtt + ACK_DELAY_MAX) << sender->probe_backoff, PROBE_MAX);
}

uint64_t sender_deadline(const struct sender *sender)
{
	return MIN(sender->resume_at, probe_deadline(sender));
}

/*
 * A timeout replays nothing, for the peer may only be slow. A probe behind the oldest frame gets
 * an answer that shows whether it was lost; every other one takes another path, in case that is
 * dead.
 */
static void probe_flight(struct transport *t, struct connection *c, uint64_t now)
{
	struct sender *sender = &c->sender;
	unsigned path = list_first(&sender->flight, struct line, flight)->path;
	unsigned turn = sender->probe_turn++;
	struct wire_route route;

	sender->probe_from = now;
	sender->probe_backoff = MIN(sender->probe_backoff + 1, 10);
	if (!peer_route(t, c->peer, &route))
		return;
	unsigned others = route.paths & ~(1U << path_index(path));

	if (others && (turn % 2 || others == route.paths))
		path = paths_rotate(&sender->paths, others, turn / 2);
	send_probe(t, c, path, now);
}

void sender_expire(struct transport *t, struct connection *c, uint64_t now)
{
	if (c->sender.resume_at <= now) {
		c->sender.resume_at = NEVER;
		conn_wake(t, &c->conn);
	}
	if (probe_deadline(&c->sender) <= now)
		probe_flight(t, c, now);
}
