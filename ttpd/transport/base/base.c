/* Base connections in the table: how they come and go, and what drives their state machine. */
#include <errno.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "ttpd/transport/base/remnants.h"
#include "ttpd/transport/extended/packet.h"

#define IDLE_LIMIT (10 * SEC)
/*
 * How long a connection must have been unused to be a victim. Tesla's module throws away what it
 * still holds when it gets CLOSE, so it has time to replay twice.
 */
#define QUIET_TIME	 FRAME_LIFETIME
#define TESLA_QUIET_TIME SEC
/* It is prompted again in case the first ACK is lost; other peers need none. */
#define TESLA_PROMPTS	3
#define PROMPT_INTERVAL (250 * MSEC)

static struct base_conn *base_of(const struct conn *conn)
{
	return container_of(conn, struct base_conn, conn);
}

struct base *base_create(void)
{
	return calloc(1, sizeof(struct base));
}

void base_forget(struct base *base)
{
	remnants_destroy(base->memory);
	base->memory = NULL;
}

void base_destroy(struct base *base)
{
	if (base)
		base_forget(base);
	free(base);
}

void base_counters(const struct base *base, counter_visitor *visit, void *context)
{
#define X(name, key) visit(context, key, base->counters[BASE_##name]);
	BASE_COUNTERS(X)
#undef X
}

static struct remnant *recall(struct transport *t, uint32_t peer, unsigned vc, uint64_t now)
{
	return t->base->memory ? remnants_find(t->base->memory, peer, vc, now) : NULL;
}

static void remember(struct step *s)
{
	const struct base_conn *c = s->c;
	struct base *base = s->t->base;
	struct remnant remnant = { .in = c->in, .history = c->history, .next_id = c->out.next };

	if (!c->in.known && !c->history.real)
		return;
	if (!base->memory)
		base->memory = remnants_create(random_next(&s->t->random));
	if (base->memory)
		remnants_put(base->memory, c->conn.peer, c->conn.vc, &remnant, s->now);
}

static void start(struct base_conn *c, const struct remnant *remnant)
{
	c->in = remnant->in;
	c->history = remnant->history;
	c->state = c->in.known ? STATE_OPEN : STATE_CLOSED;
	c->unsure = c->in.known;
	c->retry_at = c->ack_at = c->prompt_at = c->close_by = NEVER;
	outbound_init(c, remnant->next_id);
}

/* A new entry, which carries on from what is remembered of the peer. */
static struct base_conn *add(struct transport *t, uint32_t peer, unsigned vc, bool ours,
			     uint64_t now)
{
	const struct remnant *found = recall(t, peer, vc, now);
	/* A copy, since making room may displace it. */
	struct remnant remnant = found ? *found : (struct remnant){ .next_id = FIRST_PAYLOAD_ID };
	struct conn *conn = conn_add(t, &base_ops, peer, vc, ours, now);

	if (!conn)
		return NULL;
	if (t->base->memory)
		remnants_remove(t->base->memory, peer, vc);
	t->base->counters[BASE_RESUMED] += remnant.in.known;
	start(base_of(conn), &remnant);
	return base_of(conn);
}

static uint64_t quiet_at(const struct base_conn *c)
{
	return c->conn.used_at + (c->history.tesla ? TESLA_QUIET_TIME : QUIET_TIME);
}

static bool is_resting(const struct base_conn *c)
{
	return c->state == STATE_OPEN && !outbound_has_work(c);
}

static uint64_t next_deadline(const struct base_conn *c)
{
	uint64_t due = MIN(c->retry_at, c->ack_at);

	due = MIN(due, c->prompt_at);
	due = MIN(due, c->close_by);
	due = MIN(due, c->out.resume_at);
	due = MIN(due, c->out.give_up_at);
	if (is_resting(c))
		due = MIN(due, c->quiet || !c->conn.established ? c->conn.used_at + IDLE_LIMIT
								: quiet_at(c));
	return due;
}

/* Every step ends here. The user hears of a failure last, since it may start again at once. */
static void finish(struct step *s)
{
	struct base_conn *c = s->c;
	uint32_t peer = c->conn.peer;
	unsigned vc = c->conn.vc;

	if (c->state == STATE_CLOSE_RECD && states_drained(c))
		states_run(s, EV_DRAINED);
	if (c->state == STATE_CLOSED && !outbound_has_work(c)) {
		remember(s);
		conn_remove(s->t, &c->conn);
	} else {
		/* Suspended, but wanted again already. */
		if (c->state == STATE_CLOSED && c->in.known) {
			c->state = STATE_OPEN;
			c->unsure = true;
		}
		timer_by(&s->t->timers, &c->conn.timer, next_deadline(c));
	}
	if (s->error)
		s->t->user->raw_failed(s->t->user, peer, vc, s->error);
}

static void touch(struct step *s)
{
	s->c->quiet = false;
	table_touch(s->t->table, &s->c->conn, s->now);
}

/* Answers without an entry, as a closed connection does. */
static void input_unconnected(struct step s, uint32_t peer, unsigned vc, bool suspended)
{
	struct base_conn none = { .conn = { .peer = peer, .vc = (uint8_t)vc } };

	start(&none, &(struct remnant){ 0 });
	s.c = &none;
	if (suspended && s.frame->opcode == OP_PAYLOAD) {
		s.t->counters[COUNT_DROP_TABLE_FULL]++;
		output_control(&s, OP_NACK_FULL, 0, 0);
		return;
	}
	states_input(&s);
	if (none.state == STATE_OPEN_RECD)
		states_run(&s, EV_NO_ROOM);
}

static struct base_conn *admit(struct step *s, uint32_t peer, unsigned vc)
{
	struct remnant *remnant = recall(s->t, peer, vc, s->now);
	bool suspended = remnant && remnant->in.known;
	unsigned opcode = s->frame->opcode;
	struct base_conn *c = NULL;

	if (suspended && opcode == OP_CLOSE_ACK)
		remnant->in = (struct inbound){ 0 };
	else if (opcode == OP_OPEN || (suspended && (opcode == OP_PAYLOAD || opcode == OP_CLOSE)))
		c = add(s->t, peer, vc, false, s->now);
	if (c)
		c->path = s->frame->path;
	else
		input_unconnected(*s, peer, vc, suspended);
	return c;
}

void base_input(struct transport *t, const struct wire_address *from, const uint8_t *packet,
		uint32_t length, uint64_t now)
{
	const struct base_frame frame = {
		.opcode = packet[PACKET_OPCODE] & PACKET_OPCODE_MASK,
		.tx = get32(packet + PACKET_TX_ID),
		.rx = get32(packet + PACKET_RX_ID),
		.payload = packet + PACKET_HEADER,
		.length = length - PACKET_HEADER,
		.path = from->path,
		.offer = packet_has_offer(packet, length),
	};
	struct conn *conn = table_find(t->table, from->peer, packet[PACKET_VC], false);
	struct step s = { .t = t, .now = now, .frame = &frame };

	if (frame.opcode == OP_PAYLOAD && (!frame.length || frame.length > BASE_PAYLOAD_MAX)) {
		t->counters[COUNT_DROP_MALFORMED]++;
		return;
	}
	s.c = conn ? base_of(conn) : admit(&s, from->peer, packet[PACKET_VC]);
	if (!s.c)
		return;
	s.c->frames_received++;
	/* A prompt is no use of the connection. */
	if (frame.opcode != OP_ACK || outbound_in_flight(s.c))
		touch(&s);
	states_input(&s);
	if (s.c->state == STATE_OPEN_RECD)
		states_run(&s, table_set_is_busy(t->table, &s.c->conn) ? EV_NO_ROOM : EV_ROOM);
	finish(&s);
}

int base_wake(struct transport *t, uint32_t node, unsigned vc, uint64_t now)
{
	struct conn *conn = table_find(t->table, node, vc, false);
	struct wire_route route;
	int err = t->wire->route(t->wire, node, &route);
	struct base_conn *c;

	if (err && err != -EHOSTUNREACH)
		return err;
	c = conn ? base_of(conn) : add(t, node, vc, true, now);
	if (!c || c->conn.leaving)
		return -EAGAIN;
	c->out.wanted = true;
	conn_wake(t, &c->conn);
	return 0;
}

void base_new_sender(struct transport *t, uint32_t node, unsigned vc)
{
	struct conn *conn = table_find(t->table, node, vc, false);

	if (conn && base_of(conn)->out.confirmed && !base_of(conn)->out.head)
		base_of(conn)->out.new_sender = true;
}

static void send_what_is_due(struct step *s)
{
	struct base_conn *c = s->c;
	int err = output_choose_path(s, false);

	if (err == -EHOSTUNREACH) {
		outbound_await(s);
		outbound_pause(s);
	} else if (err) {
		handshake_fail(s, err);
	} else if (c->out.announced) {
		if (!c->out.head)
			c->out.give_up_at = NEVER;
		states_run(s, EV_USER_SENDS);
	} else if (c->retry_at == NEVER) {
		states_run(s, EV_USER_OPENS);
	}
}

static enum transmit_result transmit(struct transport *t, struct conn *conn, uint32_t *budget,
				     uint64_t now)
{
	struct step s = { .t = t, .c = base_of(conn), .now = now, .budget = *budget };

	if (outbound_has_work(s.c) && s.c->out.resume_at == NEVER)
		send_what_is_due(&s);
	if (s.budget != *budget)
		touch(&s);
	*budget = s.budget;
	/* The scheduler still holds the connection, so its end is left to the timer. */
	if (s.error) {
		timer_by(&t->timers, &conn->timer, now);
		t->user->raw_failed(t->user, conn->peer, conn->vc, s.error);
		return TRANSMIT_DONE;
	}
	timer_by(&t->timers, &conn->timer, next_deadline(s.c));
	if (s.blocked)
		return TRANSMIT_BLOCKED;
	return s.budget ? TRANSMIT_DONE : TRANSMIT_SENT;
}

static int cause_of_silence(struct step *s)
{
	const struct outbound *out = &s->c->out;
	int err = output_choose_path(s, false);

	if (err)
		return err;
	if (out->turned_away)
		return -ECONNREFUSED;
	return out->stray_rounds || out->disowned ? -ECONNRESET : -EHOSTDOWN;
}

static void prompt(struct step *s)
{
	struct base_conn *c = s->c;
	bool again = c->history.tesla && ++c->prompts < TESLA_PROMPTS;

	c->prompt_at = again ? s->now + PROMPT_INTERVAL : NEVER;
	inbound_repeat_ack(s);
}

static void rest(struct step *s)
{
	struct base_conn *c = s->c;

	if (s->now >= c->conn.used_at + IDLE_LIMIT) {
		/* A connection that has carried nothing is not meant to be closed. */
		if (c->conn.established && inbound_may_acknowledge(c))
			states_run(s, EV_USER_CLOSES);
		else
			handshake_suspend(s);
	} else if (!c->quiet && s->now >= quiet_at(c)) {
		c->quiet = true;
		table_rested(s->t->table, &c->conn);
	}
}

static void expire(struct transport *t, struct conn *conn, uint64_t now)
{
	struct base_conn *c = base_of(conn);
	struct step s = { .t = t, .c = c, .now = now };

	if (now >= c->out.give_up_at)
		handshake_fail(&s, cause_of_silence(&s));
	if (now >= c->close_by)
		handshake_close_overdue(&s);
	if (now >= c->retry_at) {
		c->retry_at = NEVER;
		c->backoff += c->backoff < UINT8_MAX;
		base_count(&s, BASE_TIMEOUTS);
		states_run(&s, EV_TIMEOUT);
	}
	if (now >= c->out.resume_at) {
		c->out.resume_at = NEVER;
		conn_wake(t, conn);
	}
	if (now >= c->ack_at)
		inbound_repeat_ack(&s);
	if (now >= c->prompt_at)
		prompt(&s);
	if (is_resting(c))
		rest(&s);
	finish(&s);
}

/*
 * One that waits for room at either end counts too. Otherwise peers that nobody listens to would
 * fill the table, and nodes whose tables are full of senders would wait for each other for ever.
 */
static bool idle(const struct conn *conn)
{
	const struct base_conn *c = base_of(conn);

	if (!conn->established)
		return !outbound_has_work(c);
	return c->out.stalled || (is_resting(c) && (c->quiet || c->in.refused));
}

static void evict(struct transport *t, struct conn *conn, uint64_t now)
{
	struct step s = { .t = t, .c = base_of(conn), .now = now };

	/* A peer that was refused still holds data, which a CLOSE might cost it. */
	if (s.c->out.stalled)
		table_demote(t->table, conn, now);
	else if (conn->established && !s.c->in.refused && inbound_may_acknowledge(s.c))
		states_run(&s, EV_USER_CLOSES);
	else
		handshake_suspend(&s);
	finish(&s);
}

static void abort_conn(struct transport *t, struct conn *conn, int error)
{
	struct step s = { .t = t, .c = base_of(conn) };

	outbound_drop(&s, error);
	s.c->state = STATE_CLOSED;
	s.c->in = (struct inbound){ 0 };
	s.c->history = (struct history){ 0 };
	finish(&s);
}

static void routes_changed(struct transport *t, struct conn *conn, uint64_t now)
{
	struct base_conn *c = base_of(conn);
	struct step s = { .t = t, .c = c, .now = now };
	uint8_t path = c->path;
	int err = output_choose_path(&s, false);

	if (err == -EACCES || err == -ENETDOWN)
		abort_conn(t, conn, err);
	else if (!err && path != c->path && outbound_has_work(c) && !c->close_sent)
		outbound_go_back(&s);
}

static void report(const struct conn *conn, struct connection_report *report)
{
	static const char *const names[STATE_COUNT] = {
		[STATE_CLOSED] = "closed",	     [STATE_OPEN_SENT] = "open-sent",
		[STATE_OPEN_RECD] = "open-received", [STATE_OPEN] = "open",
		[STATE_CLOSE_SENT] = "close-sent",   [STATE_CLOSE_RECD] = "close-received",
	};
	const struct base_conn *c = base_of(conn);

	report->state =
		c->state == STATE_OPEN && !conn->established ? "half-open" : names[c->state];
	report->window = c->out.window;
	report->in_flight = outbound_in_flight(c);
	report->paths = 1;
	report->paths_avoided = 0;
	report->rtt_ns = c->out.rtt;
	report->frames_sent = c->frames_sent;
	report->frames_received = c->frames_received;
	report->frames_replayed = c->frames_replayed;
}

/* It owes no answers: Tesla's module waits for each ACK, and hardware may free only that line. */
const struct conn_ops base_ops = {
	.size = sizeof(struct base_conn),
	.transmit = transmit,
	.expire = expire,
	.idle = idle,
	.evict = evict,
	.abort = abort_conn,
	.routes_changed = routes_changed,
	.report = report,
};
