/* Our payloads: a sliding window with go-back-N replay. */
#include <errno.h>

#include "ttpd/transport/base/connection.h"

#define WINDOW_INITIAL	4
#define TIMEOUT_INITIAL (50 * MSEC)
#define TIMEOUT_MIN	(10 * MSEC)
#define TIMEOUT_MAX	SEC
#define PAUSE_MIN	(250 * USEC)
#define PAUSE_MAX	(100 * MSEC)
/* Timeouts in a row after which the path is suspected. */
#define PATH_PATIENCE 3
/* Timeouts in a row with nothing but senseless answers, after which the connection is dead. */
#define STRAY_ROUNDS_MAX   8
#define CROSSING_OPEN_WAIT (2 * SEC)

/* Tesla's module stops its replay timer at each payload from us; a stray ACK restarts it. */
#define PROMPT_DELAY (400 * MSEC)

void outbound_init(struct base_conn *c, uint32_t first_id)
{
	c->out = (struct outbound){
		.oldest = first_id,
		.next = first_id,
		.window = WINDOW_INITIAL,
		.threshold = WINDOW_MAX,
		.resume_at = NEVER,
		.give_up_at = NEVER,
	};
}

/* Doubles up to a limit. Senders that lost together must not come back together. */
static uint64_t backed_off(struct step *s, uint64_t first, unsigned doublings, uint64_t limit)
{
	uint64_t delay = MIN(first << MIN(doublings, 16), limit);

	return s->now + delay + random_next(&s->t->random) % (delay / 4);
}

void outbound_arm(struct step *s)
{
	const struct outbound *out = &s->c->out;
	uint64_t timeout =
		out->rtt ? out->rtt + MAX(4 * out->rtt_variance, TIMEOUT_MIN) : TIMEOUT_INITIAL;

	s->c->retry_at = backed_off(s, timeout, s->c->backoff, TIMEOUT_MAX);
}

void outbound_pause(struct step *s)
{
	struct outbound *out = &s->c->out;

	out->resume_at = backed_off(s, MAX(out->rtt, PAUSE_MIN), out->pauses, PAUSE_MAX);
	out->pauses += out->pauses < UINT8_MAX;
}

void outbound_await(struct step *s)
{
	if (s->c->out.give_up_at == NEVER)
		s->c->out.give_up_at = s->now + SILENCE_LIMIT;
}

void outbound_measure(struct base_conn *c, uint64_t rtt)
{
	struct outbound *out = &c->out;

	rtt = MAX(rtt, 1);
	if (!out->rtt) {
		out->rtt = rtt;
		out->rtt_variance = rtt / 2;
		return;
	}
	out->rtt_variance = (3 * out->rtt_variance + MAX(rtt, out->rtt) - MIN(rtt, out->rtt)) / 4;
	out->rtt = (7 * out->rtt + rtt) / 8;
}

static bool pull(struct step *s)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;
	struct line *line = lines_get(&s->t->send_lines, BASE_PAYLOAD_MAX, out->held);

	if (!line) {
		if (!out->head)
			outbound_pause(s);
		return false;
	}
	out->wanted = false;
	line->length =
		(uint16_t)s->t->user->raw_fill(s->t->user, c->conn.peer, c->conn.vc, line->payload);
	if (!line->length) {
		lines_put(&s->t->send_lines, line);
		return false;
	}
	out->wanted = true;
	line->id = out->next;
	*(out->head ? &out->tail->next : &out->head) = line;
	out->tail = out->cursor = line;
	out->held++;
	return true;
}

static bool send_cursor(struct step *s)
{
	struct base_conn *c = s->c;
	struct line *line = c->out.cursor;

	outbound_await(s);
	if (!output_payload(s, line)) {
		s->blocked = true;
		return false;
	}
	if (line->id == c->out.next) {
		c->out.next++;
		s->t->counters[COUNT_PAYLOAD_BYTES_SENT] += line->length;
	} else {
		line->replayed = true;
		c->frames_replayed++;
		s->t->counters[COUNT_FRAMES_REPLAYED]++;
	}
	line->sent_at = s->now;
	c->out.cursor = line->next;
	c->prompt_at = s->now + PROMPT_DELAY;
	c->prompts = 0;
	if (c->retry_at == NEVER)
		outbound_arm(s);
	s->budget--;
	return true;
}

static bool may_send(const struct step *s)
{
	const struct outbound *out = &s->c->out;

	return s->budget && (out->cursor ? out->cursor->id : out->next) - out->oldest < out->window;
}

void outbound_replay(struct step *s)
{
	const struct outbound *out = &s->c->out;

	while (may_send(s) && out->cursor && out->cursor->id != out->next)
		if (!send_cursor(s))
			return;
}

void outbound_transmit(struct step *s)
{
	struct outbound *out = &s->c->out;

	/* Only new payloads need a place in the table. */
	outbound_replay(s);
	if (s->blocked || !may_send(s))
		return;
	if (!table_establish(s->t, &s->c->conn, s->now)) {
		if (!outbound_in_flight(s->c)) {
			out->give_up_at = NEVER;
			outbound_pause(s);
		}
		return;
	}
	while (may_send(s) && (out->cursor || (out->wanted && pull(s))))
		if (!send_cursor(s))
			return;
}

void outbound_peer_is_back(struct step *s)
{
	struct outbound *out = &s->c->out;

	if (out->disowned) {
		out->disowned = false;
		out->resume_at = s->now;
		out->give_up_at = s->now + SILENCE_LIMIT;
	}
}

static void heard(struct step *s)
{
	struct base_conn *c = s->c;

	/* Changing the path while it works would reorder the payloads. */
	if (c->backoff >= PATH_PATIENCE)
		c->path = s->frame->path;
	c->backoff = 0;
	outbound_peer_is_back(s);
	c->out.stray = false;
	c->out.stray_rounds = 0;
	c->out.new_sender = false;
	c->out.give_up_at = c->out.head ? s->now + SILENCE_LIMIT : NEVER;
}

static void grow_window(struct outbound *out)
{
	if (out->window < out->threshold || ++out->growth >= out->window) {
		out->growth = 0;
		out->window = MIN(out->window + 1, WINDOW_MAX);
	}
}

static void retire_head(struct step *s, bool measure)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;
	struct line *line = out->head;
	uint32_t length = line->length;
	uint64_t rtt = s->now - line->sent_at;

	/* For a replayed payload, this is only a lower bound. */
	if (measure && (!line->replayed || rtt > out->rtt))
		outbound_measure(c, rtt);
	/* A window that is not used says nothing about the network. */
	if (2 * out->held >= out->window || out->wanted)
		grow_window(out);
	if (out->cursor == line)
		out->cursor = line->next;
	out->head = line->next;
	out->oldest++;
	out->held--;
	lines_put(&s->t->send_lines, line);
	s->t->user->raw_acked(s->t->user, c->conn.peer, c->conn.vc, length);
}

void outbound_retire(struct step *s, uint32_t id)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;

	if (!id_before(out->oldest, id))
		return;
	while (out->oldest != id)
		retire_head(s, s->frame->opcode == OP_ACK && out->oldest + 1 == id);
	if (out->lenient)
		out->lenient_until = s->now + FRAME_LIFETIME;
	out->confirmed = true;
	out->lenient = out->went_back = out->stalled = out->maybe_closed = false;
	out->pauses = 0;
	heard(s);
	c->retry_at = NEVER;
	if (outbound_in_flight(c) && out->resume_at == NEVER)
		outbound_arm(s);
	if (out->cursor || out->wanted)
		conn_wake(s->t, &c->conn);
}

void outbound_acked(struct step *s)
{
	struct base_conn *c = s->c;

	if (c->out.announced && id_within(s->frame->rx, c->out.oldest, outbound_in_flight(c)))
		outbound_retire(s, s->frame->rx + 1);
	else if (id_before(s->frame->rx, c->out.oldest))
		s->t->counters[COUNT_DROP_DUPLICATE]++;
	else
		base_count(s, BASE_DROP_UNEXPECTED);
}

void outbound_go_back(struct step *s)
{
	s->c->out.cursor = s->c->out.head;
	s->c->retry_at = NEVER;
	conn_wake(s->t, &s->c->conn);
}

static void halve_window(struct outbound *out)
{
	out->threshold = MAX(out->window / 2, 2);
	out->window = MIN(out->window, out->threshold);
	out->growth = 0;
}

void outbound_stray(struct step *s)
{
	s->c->out.stray = true;
	base_count(s, BASE_DROP_UNEXPECTED);
}

/*
 * The specification's NACK names the first missing id, and Tesla's module the one before it. So
 * it proves only the ids before its own. The module also sends one for every early payload.
 */
void outbound_nacked(struct step *s)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;

	if (!id_within(s->frame->rx, out->oldest - 1, outbound_in_flight(c) + 2)) {
		outbound_stray(s);
		return;
	}
	outbound_retire(s, s->frame->rx);
	out->give_up_at = out->head ? s->now + SILENCE_LIMIT : NEVER;
	if (out->went_back || !outbound_in_flight(c))
		return;
	heard(s);
	out->went_back = true;
	halve_window(out);
	outbound_go_back(s);
}

void outbound_peer_full(struct step *s)
{
	struct outbound *out = &s->c->out;

	heard(s);
	out->stalled = true;
	if (out->resume_at != NEVER)
		return;
	if (out->window > 1)
		halve_window(out);
	out->window = 1;
	out->went_back = true;
	outbound_pause(s);
	outbound_go_back(s);
}

/* A peer that is still opening or closing answers our OPEN, but takes no payload. It will say so.
 */
static void await_crossing_open(struct step *s)
{
	struct outbound *out = &s->c->out;

	out->disowned = true;
	s->c->prompt_at = NEVER;
	out->resume_at = out->give_up_at = MIN(out->give_up_at, s->now + CROSSING_OPEN_WAIT);
	outbound_go_back(s);
}

void outbound_peer_opens(struct step *s)
{
	struct outbound *out = &s->c->out;

	/* Should our answer be lost, it refuses payloads although the connection is fine. */
	out->lenient |= !out->confirmed;
	outbound_peer_is_back(s);
}

static bool names_old_payload(const struct step *s)
{
	uint32_t id = s->frame->rx;

	return id && id_within(id, s->c->out.oldest - WINDOW_MAX, WINDOW_MAX);
}

/* A payload that the OPEN overtook would be delivered, and a repeat of the OPEN would rewind it. */
static void reopen_after_last_frame(struct step *s)
{
	s->c->unsure = true;
	outbound_reopen(s);
	s->c->out.resume_at = s->now + FRAME_LIFETIME;
}

void outbound_no_link(struct step *s)
{
	struct base_conn *c = s->c;

	if (names_old_payload(s)) {
		outbound_stray(s);
		return;
	}
	if (c->out.new_sender || c->out.maybe_closed) {
		/* The connection died before these payloads came, and none of them arrived. */
		reopen_after_last_frame(s);
	} else if (c->out.lenient) {
		if (!c->in.received && !c->in.guessed)
			output_control(s, OP_OPEN_ACK, c->out.oldest, c->in.expected - 1);
		outbound_stray(s);
	} else if (!c->out.confirmed && !c->history.tesla) {
		await_crossing_open(s);
	} else if (s->now < c->out.lenient_until) {
		outbound_stray(s);
	} else {
		base_count(s, BASE_RESETS);
		outbound_drop(s, -ECONNRESET);
		handshake_closed(s);
	}
}

void outbound_timeout(struct step *s)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;

	if (!out->announced) {
		handshake_repeat_open(s);
		return;
	}
	out->stray_rounds += out->stray;
	out->stray = out->new_sender = false;
	if (out->stray_rounds >= STRAY_ROUNDS_MAX) {
		handshake_fail(s, -ECONNRESET);
		return;
	}
	if (c->backoff >= PATH_PATIENCE)
		output_choose_path(s, true);
	if (out->window > 1)
		halve_window(out);
	out->window = 1;
	outbound_go_back(s);
}

void outbound_drop(struct step *s, int error)
{
	struct base_conn *c = s->c;
	/* Skipping an id shows the peer that what follows does not continue what it has. */
	uint32_t next = c->out.next + (outbound_in_flight(c) > 0);

	if (outbound_has_work(c))
		s->error = error;
	lines_put_all(&s->t->send_lines, c->out.head);
	outbound_init(c, next);
	c->retry_at = NEVER;
	c->backoff = 0;
}

void outbound_reopen(struct step *s)
{
	struct base_conn *c = s->c;
	struct outbound *out = &c->out;

	out->lenient = c->unsure;
	out->announced = out->confirmed = out->went_back = out->new_sender = false;
	out->stalled = out->disowned = out->maybe_closed = false;
	out->window = WINDOW_INITIAL;
	out->resume_at = out->give_up_at = NEVER;
	out->cursor = out->head;
	c->retry_at = NEVER;
	c->backoff = 0;
	if (outbound_has_work(c))
		conn_wake(s->t, &c->conn);
}
