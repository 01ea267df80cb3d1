/* The peer's payloads: each is delivered once and in order, and nothing is kept out of order. */
#include <errno.h>
#include <isa-l/crc.h>

#include "ttpd/transport/base/connection.h"

/*
 * Duplicates share one ACK, sent this much later unless a new payload's ACK does the job. Tesla's
 * module replays at every ACK too many, so answering each would keep its payloads doubled for good.
 */
#define DUPLICATE_ACK_DELAY (3 * MSEC)
/* A peer that goes back this often without reaching an id does not have it. */
#define DOUBTS_MAX 3

/* Whether the OPEN behind the offer can have been on its way when the first payload came. */
static bool late_copy(const struct inbound *in)
{
	return in->offered_at < in->first_at + FRAME_LIFETIME;
}

bool inbound_learn_start(struct step *s, uint32_t first)
{
	struct inbound *in = &s->c->in;
	bool known = in->known;
	bool repeated = in->offered && first == in->offer && !s->c->out.confirmed;

	if (known && first == in->expected) {
		in->reopened = true;
		return true;
	}
	in->known = true;
	in->offered = known;
	in->offered_at = s->now;
	in->doubts = 0;
	if (!in->received) {
		bool guessed = in->guessed;

		in->offer = in->expected;
		in->expected = first;
		in->silent = false;
		if (known && guessed)
			in->offered = in->guessed = false;
		return !known || guessed;
	}
	in->offer = first;
	s->c->ack_at = NEVER;
	if (repeated)
		return true;
	if (first == in->first)
		return late_copy(in);
	/* Tesla's module opens with the last id that it knows to be acknowledged. */
	return first == in->expected - 1;
}

void inbound_confirm_start(struct step *s, uint32_t first)
{
	struct inbound *in = &s->c->in;
	uint32_t lowest = in->first + (s->now >= in->first_at + SILENCE_LIMIT);

	/* A peer that still has the connection may name a payload whose ACK it has missed. */
	if (!in->received || !id_within(first, lowest, in->expected - lowest))
		inbound_learn_start(s, first);
}

static uint32_t payload_crc(const struct base_frame *frame)
{
	return crc32_iscsi((unsigned char *)frame->payload, (int)frame->length, 0);
}

/* Whether the payload with the offered id is one that we have delivered. */
static bool is_replay(const struct inbound *in, const struct base_frame *frame)
{
	uint32_t crc = payload_crc(frame);

	if (!in->received)
		return false;
	if (frame->tx == in->first && crc == in->first_crc && late_copy(in))
		return true;
	return frame->tx == in->expected - 1 && crc == in->last_crc &&
	       (frame->tx != in->first || in->evicted);
}

static void start_anew(struct step *s)
{
	struct base_conn *c = s->c;

	if (c->in.received && !c->unsure)
		base_count(s, BASE_RESETS);
	c->in = (struct inbound){ .known = true, .expected = c->in.offer };
	c->ack_at = NEVER;
}

/*
 * A restarted peer whose first payload was lost must not be told that later ones are duplicates.
 * It will go back to the offered id; a peer that carries on will keep going back to another.
 */
static bool still_in_doubt(struct inbound *in, uint32_t id)
{
	if (in->offer == in->first && late_copy(in))
		return false;
	in->doubts += !in->doubts || !id_before(in->doubted, id);
	in->doubted = id;
	return in->doubts < DOUBTS_MAX;
}

/* Decides between the two readings of an OPEN that did not fit. False while it cannot. */
static bool settle_offer(struct step *s)
{
	struct inbound *in = &s->c->in;
	uint32_t id = s->frame->tx;

	if (id == in->offer) {
		if (!is_replay(in, s->frame))
			start_anew(s);
	} else if (!in->received) {
		in->offered = id != in->expected;
		return true;
	} else if (id_within(id, in->offer, FLIGHT_MAX) && (id != in->expected || in->doubts)) {
		if (!id_within(id, in->expected - FLIGHT_MAX, 2 * FLIGHT_MAX))
			start_anew(s);
		else if (still_in_doubt(in, id))
			return false;
	}
	in->offered = false;
	return true;
}

static void send_ack(struct step *s)
{
	s->c->ack_at = NEVER;
	s->t->counters[COUNT_ACKS_SENT]++;
	output_control(s, OP_ACK, 0, s->c->in.expected - 1);
}

void inbound_repeat_ack(struct step *s)
{
	s->c->ack_at = NEVER;
	if (inbound_may_acknowledge(s->c))
		send_ack(s);
}

void inbound_ask(struct step *s)
{
	s->c->in.silent = true;
	base_count(s, BASE_NACKS_SENT);
	output_control(s, OP_NACK, 0, s->c->in.expected);
}

static void discard_early(struct step *s)
{
	base_count(s, BASE_DROP_OUT_OF_ORDER);
	if (!s->c->in.silent)
		inbound_ask(s);
}

static bool hand_over(struct step *s)
{
	struct transport *t = s->t;
	struct conn *conn = &s->c->conn;

	if (!table_establish(t, conn, s->now)) {
		t->counters[COUNT_DROP_TABLE_FULL]++;
		return false;
	}
	if (!t->user->raw_deliver(t->user, conn->peer, conn->vc, s->frame->payload,
				  s->frame->length)) {
		base_count(s, BASE_DROP_RECEIVER_FULL);
		return false;
	}
	t->counters[COUNT_PAYLOAD_BYTES_RECEIVED] += s->frame->length;
	return true;
}

static void accept_payload(struct step *s)
{
	struct inbound *in = &s->c->in;

	in->silent = in->refused = !hand_over(s);
	if (in->refused) {
		output_control(s, OP_NACK_FULL, 0, 0);
		return;
	}
	in->last_crc = payload_crc(s->frame);
	if (!in->received || in->reopened) {
		in->received = true;
		in->reopened = false;
		in->first = in->expected;
		in->first_crc = in->last_crc;
		in->first_at = s->now;
	}
	in->expected++;
	in->evicted = in->guessed = false;
	if (s->c->close_by != NEVER)
		handshake_extend_close(s);
	send_ack(s);
}

void inbound_payload(struct step *s)
{
	struct base_conn *c = s->c;
	struct inbound *in = &c->in;
	uint32_t id = s->frame->tx;

	c->history.real = true;
	if (!outbound_in_flight(c))
		c->path = s->frame->path;
	/* The 0 in its OPEN_ACK was meant. */
	if (in->guessed && !id) {
		in->expected = 0;
		c->history.tesla = false;
	}
	if (unlikely(in->offered) && !settle_offer(s)) {
		base_count(s, BASE_DROP_OUT_OF_ORDER);
	} else if (id == in->expected) {
		accept_payload(s);
	} else if (id_before(id, in->expected) && in->received) {
		s->t->counters[COUNT_DROP_DUPLICATE]++;
		c->ack_at = MIN(c->ack_at, s->now + DUPLICATE_ACK_DELAY);
	} else {
		discard_early(s);
	}
}

void inbound_no_link(struct step *s)
{
	s->t->counters[COUNT_DROP_NO_CONNECTION]++;
	output_control(s, OP_NACK_NOLINK, 0, s->frame->tx);
}

void inbound_closing_payload(struct step *s)
{
	struct base_conn *c = s->c;
	uint32_t id = s->frame->tx;

	if (c->final_known && id_before(c->final, id)) {
		inbound_no_link(s);
	} else if (!c->final_known && !id_before(id, c->in.expected)) {
		discard_early(s);
	} else {
		inbound_payload(s);
		if (c->state == STATE_CLOSE_SENT && id == c->final && c->final_known &&
		    states_drained(c))
			handshake_repeat_close(s);
	}
}
