/* Opening and closing. */
#include <errno.h>

#include "ttpd/transport/base/connection.h"

/* How long a close may go without progress. Somebody is waiting for a victim's place. */
#define CLOSE_LIMIT	   (2 * SEC)
#define VICTIM_CLOSE_LIMIT (250 * MSEC)

static void send_open_ack(struct step *s)
{
	outbound_peer_opens(s);
	output_control(s, OP_OPEN_ACK, s->c->out.oldest, s->frame->tx);
}

static void emit_open(struct step *s)
{
	output_control(s, OP_OPEN, s->c->out.oldest - 1, 0);
	outbound_await(s);
	outbound_arm(s);
}

void handshake_send_open(struct step *s)
{
	s->c->out.opened_at = s->now;
	emit_open(s);
}

void handshake_repeat_open(struct step *s)
{
	s->c->out.opened_at = NEVER;
	output_choose_path(s, true);
	emit_open(s);
}

static bool learn_from_open(struct step *s)
{
	/* The specification leaves this field empty. */
	s->c->history.tesla = s->frame->rx != 0;
	if (!outbound_in_flight(s->c))
		s->c->path = s->frame->path;
	return inbound_learn_start(s, s->frame->tx + 1);
}

void handshake_note_open(struct step *s)
{
	learn_from_open(s);
}

void handshake_accept_open(struct step *s)
{
	s->c->started_at = s->now;
	send_open_ack(s);
}

void handshake_refuse_open(struct step *s)
{
	s->c->in = (struct inbound){ 0 };
	base_count(s, BASE_OPENS_REFUSED);
	output_control(s, OP_OPEN_NACK, 0, s->frame->tx);
}

void handshake_answer_open(struct step *s)
{
	struct base_conn *c = s->c;

	/* An offer has ids of its own, and says nothing about this connection. */
	if (!s->frame->offer && !learn_from_open(s) && c->out.announced && c->state == STATE_OPEN) {
		if (outbound_in_flight(c)) {
			base_count(s, BASE_RESETS);
			outbound_drop(s, -ECONNRESET);
		}
		outbound_reopen(s);
	}
	send_open_ack(s);
}

void handshake_opened(struct step *s)
{
	struct base_conn *c = s->c;
	uint32_t first = s->frame->tx ? s->frame->tx : FIRST_PAYLOAD_ID;

	if (!c->in.known || c->unsure || (s->frame->tx && !c->in.received)) {
		c->in.guessed = !c->in.known && !s->frame->tx;
		inbound_confirm_start(s, first);
	}
	if (c->out.opened_at != NEVER)
		outbound_measure(c, s->now - c->out.opened_at);
	c->history.tesla = !s->frame->tx;
	c->history.real = true;
	c->path = s->frame->path;
	c->started_at = s->now;
	c->unsure = false;
	c->retry_at = NEVER;
	c->backoff = 0;
	c->out.announced = true;
	c->out.turned_away = false;
	c->out.give_up_at = NEVER;
	c->out.pauses = 0;
	if (c->out.head)
		outbound_await(s);
	conn_wake(s->t, &c->conn);
}

/* The peer is closing a victim, so a later OPEN will fit. The deadline keeps running. */
void handshake_turned_away(struct step *s)
{
	s->c->in = (struct inbound){ 0 };
	s->c->out.turned_away = true;
	s->c->retry_at = NEVER;
	outbound_pause(s);
}

/* What the user has queued since goes on a new connection. */
static void end(struct step *s)
{
	struct base_conn *c = s->c;

	if (outbound_in_flight(c)) {
		base_count(s, BASE_RESETS);
		outbound_drop(s, -ECONNRESET);
	}
	c->state = STATE_CLOSED;
	c->ack_at = c->prompt_at = c->close_by = NEVER;
	c->final_known = c->close_sent = c->unsure = false;
	outbound_reopen(s);
}

static void end_agreed(struct step *s)
{
	struct base_conn *c = s->c;

	/* Our CLOSE took an id, so a late copy of it cannot fit the next connection. */
	if (c->close_sent)
		c->out.oldest = ++c->out.next;
	/* In an OPEN_ACK, 0 would be taken for no id at all. */
	if (!c->out.next && !c->out.head)
		c->out.oldest = ++c->out.next;
	c->in = (struct inbound){ 0 };
	end(s);
}

void handshake_suspend(struct step *s)
{
	s->c->in.evicted |= s->c->conn.leaving && s->c->conn.established;
	if (s->c->in.known)
		base_count(s, BASE_SUSPENDED);
	end(s);
}

void handshake_fail(struct step *s, int error)
{
	struct base_conn *c = s->c;

	/* It claims only what was acknowledged, so the peer has nothing to wait for. */
	if (outbound_in_flight(c) && inbound_may_acknowledge(c))
		output_control(s, OP_CLOSE, c->out.oldest, c->in.expected - 1);
	if (error == -ECONNRESET)
		base_count(s, BASE_RESETS);
	if (c->state == STATE_OPEN_SENT)
		c->in = (struct inbound){ 0 };
	outbound_drop(s, error);
	end(s);
}

void handshake_extend_close(struct step *s)
{
	s->c->close_by = s->now + (s->c->conn.leaving ? VICTIM_CLOSE_LIMIT : CLOSE_LIMIT);
}

static void emit_close(struct step *s)
{
	output_control(s, OP_CLOSE, s->c->out.next, s->c->in.expected - 1);
	outbound_arm(s);
}

void handshake_send_close(struct step *s)
{
	s->c->close_sent = true;
	s->c->backoff = 0;
	s->c->prompt_at = NEVER;
	s->c->in.silent = false;
	handshake_extend_close(s);
	emit_close(s);
}

void handshake_repeat_close(struct step *s)
{
	struct base_conn *c = s->c;

	if (outbound_in_flight(c))
		outbound_timeout(s);
	else if (c->state == STATE_CLOSE_SENT && c->final_known && !states_drained(c))
		outbound_arm(s);
	else if (c->close_sent)
		emit_close(s);
}

void handshake_answer_close(struct step *s)
{
	output_control(s, OP_CLOSE_ACK, 0, s->frame->tx);
}

/*
 * If our first CLOSE_ACK was lost, the peer may still have been closing when it answered our OPEN,
 * and then has no connection after this answer. Or this is a late copy, and it has taken payloads
 * that another OPEN would have it take again. A replay shows which.
 */
void handshake_answer_old_close(struct step *s)
{
	struct base_conn *c = s->c;

	handshake_answer_close(s);
	if (c->out.confirmed || c->in.received || !c->out.announced)
		return;
	if (outbound_in_flight(c)) {
		c->out.maybe_closed = true;
		outbound_peer_is_back(s);
		outbound_go_back(s);
	} else {
		c->unsure = true;
		outbound_reopen(s);
	}
}

void handshake_close_unopened(struct step *s)
{
	handshake_answer_close(s);
	handshake_turned_away(s);
}

bool handshake_close_fits(const struct base_conn *c, const struct base_frame *close)
{
	uint32_t lowest = c->out.oldest - 1 - (c->out.confirmed ? WINDOW_MAX : 0);

	return !c->history.tesla && id_within(close->tx, c->in.expected, FLIGHT_MAX) &&
	       id_within(close->rx, lowest, c->out.next + c->close_sent - lowest);
}

/* A CLOSE that fits acknowledges everything up to its RxID. */
static void read_close(struct step *s)
{
	struct base_conn *c = s->c;
	uint32_t missing = s->frame->rx + 1;

	c->close_id = s->frame->tx;
	if (handshake_close_fits(c, s->frame))
		outbound_retire(s, id_before(missing, c->out.next) ? missing : c->out.next);
}

void handshake_finish_close(struct step *s)
{
	struct base_conn *c = s->c;

	output_control(s, OP_CLOSE_ACK, 0, c->close_id);
	c->history.last_close = c->close_id;
	end_agreed(s);
}

void handshake_grant_close(struct step *s)
{
	read_close(s);
	handshake_finish_close(s);
}

void handshake_defer_close(struct step *s)
{
	struct base_conn *c = s->c;

	read_close(s);
	c->final = s->frame->tx - 1;
	c->final_known = true;
	if (c->close_by == NEVER)
		handshake_extend_close(s);
	if (outbound_in_flight(c)) {
		output_control(s, OP_CLOSE_NACK, c->out.next - 1, c->close_id);
		/* The peer has refused whatever reached it between its CLOSE and this answer. */
		outbound_peer_is_back(s);
		outbound_go_back(s);
		outbound_await(s);
	}
	if (c->close_id != c->in.expected)
		inbound_ask(s);
}

void handshake_closed(struct step *s)
{
	/* A CLOSE of the peer's may have crossed ours, and been overtaken. */
	if (s->c->close_sent)
		s->c->history.last_close = s->c->in.expected;
	end_agreed(s);
}

void handshake_note_final(struct step *s)
{
	struct base_conn *c = s->c;

	if (c->final_known)
		return;
	c->final_known = true;
	c->final = id_within(s->frame->tx, c->in.expected, FLIGHT_MAX) ? s->frame->tx
								       : c->in.expected - 1;
	c->in.silent = false;
	handshake_extend_close(s);
}

/*
 * The peer's CLOSE_ACK was lost and it is opening anew. If we went on closing, our next CLOSE
 * would end that new connection with its first payloads in flight.
 */
void handshake_abandon_close(struct step *s)
{
	end(s);
	s->c->history.last_close = s->c->in.expected;
	s->c->started_at = s->now;
	s->c->state = STATE_OPEN;
	s->c->unsure = true;
	handshake_answer_open(s);
}

void handshake_close_overdue(struct step *s)
{
	struct base_conn *c = s->c;
	bool peer_active = s->now < c->conn.used_at + CLOSE_LIMIT;

	/* Our own payloads have the sender's deadline, and a slow reader is not the peer's fault.
	 */
	if (outbound_in_flight(c) || (c->in.refused && peer_active && !c->conn.leaving))
		handshake_extend_close(s);
	else if (c->state == STATE_CLOSE_RECD && !c->conn.leaving)
		handshake_finish_close(s);
	else
		handshake_suspend(s);
}
