/* The state table of base TTP, and which of its events a frame is. */
#include "ttpd/transport/base/connection.h"

struct transition {
	void (*action)(struct step *s);
	enum base_state next; /* set before the action runs */
};

/* clang-format off */
/* Where there is no row, nothing happens: the user's data is held, and a frame is dropped. */
static const struct transition transitions[EV_COUNT][STATE_COUNT] = {
	[EV_USER_OPENS] = {
		[STATE_CLOSED]     = { handshake_send_open, STATE_OPEN_SENT },
		/* Tesla's module learns our ids only from an OPEN, even if it opened first. */
		[STATE_OPEN]       = { handshake_send_open, STATE_UNCHANGED },
	},
	[EV_ROOM] = {
		[STATE_OPEN_RECD]  = { handshake_accept_open, STATE_OPEN },
	},
	[EV_NO_ROOM] = {
		[STATE_OPEN_RECD]  = { handshake_refuse_open, STATE_CLOSED },
	},
	[EV_USER_SENDS] = {
		[STATE_OPEN]       = { outbound_transmit, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { outbound_replay, STATE_UNCHANGED },
	},
	[EV_USER_CLOSES] = {
		[STATE_OPEN]       = { handshake_send_close, STATE_CLOSE_SENT },
	},
	[EV_TIMEOUT] = {
		[STATE_OPEN_SENT]  = { handshake_repeat_open, STATE_UNCHANGED },
		[STATE_OPEN]       = { outbound_timeout, STATE_UNCHANGED },
		[STATE_CLOSE_SENT] = { handshake_repeat_close, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { handshake_repeat_close, STATE_UNCHANGED },
	},
	[EV_DRAINED] = {
		[STATE_CLOSE_RECD] = { handshake_finish_close, STATE_CLOSED },
	},
	/* OPEN_RECD is left before the next frame is read, so no frame has a row for it. */
	[EV_OPEN] = {
		[STATE_CLOSED]     = { handshake_note_open, STATE_OPEN_RECD },
		[STATE_OPEN_SENT]  = { handshake_answer_open, STATE_UNCHANGED },
		[STATE_OPEN]       = { handshake_answer_open, STATE_UNCHANGED },
		[STATE_CLOSE_SENT] = { handshake_abandon_close, STATE_CLOSED },
		[STATE_CLOSE_RECD] = { handshake_answer_open, STATE_UNCHANGED },
	},
	[EV_OPEN_ACK] = {
		[STATE_OPEN_SENT]  = { handshake_opened, STATE_OPEN },
		[STATE_OPEN]       = { handshake_opened, STATE_UNCHANGED },
	},
	[EV_OPEN_NACK] = {
		[STATE_OPEN_SENT]  = { handshake_turned_away, STATE_CLOSED },
	},
	[EV_CLOSE_DRAINED] = {
		[STATE_CLOSED]     = { handshake_answer_close, STATE_UNCHANGED },
		[STATE_OPEN_SENT]  = { handshake_close_unopened, STATE_CLOSED },
		[STATE_OPEN]       = { handshake_grant_close, STATE_CLOSED },
		[STATE_CLOSE_SENT] = { handshake_grant_close, STATE_CLOSED },
		[STATE_CLOSE_RECD] = { handshake_grant_close, STATE_CLOSED },
	},
	[EV_CLOSE_UNDRAINED] = {
		[STATE_OPEN]       = { handshake_defer_close, STATE_CLOSE_RECD },
		[STATE_CLOSE_SENT] = { handshake_defer_close, STATE_CLOSE_RECD },
		[STATE_CLOSE_RECD] = { handshake_defer_close, STATE_UNCHANGED },
	},
	[EV_CLOSE_REPEATED] = {
		[STATE_OPEN]       = { handshake_answer_old_close, STATE_UNCHANGED },
	},
	[EV_CLOSE_ACK] = {
		[STATE_CLOSE_SENT] = { handshake_closed, STATE_CLOSED },
		[STATE_CLOSE_RECD] = { handshake_closed, STATE_CLOSED },
	},
	[EV_CLOSE_NACK] = {
		[STATE_CLOSE_SENT] = { handshake_note_final, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { handshake_note_final, STATE_UNCHANGED },
	},
	[EV_PAYLOAD] = {
		[STATE_CLOSED]     = { inbound_no_link, STATE_UNCHANGED },
		[STATE_OPEN_SENT]  = { inbound_no_link, STATE_UNCHANGED },
		[STATE_OPEN]       = { inbound_payload, STATE_UNCHANGED },
		[STATE_CLOSE_SENT] = { inbound_closing_payload, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { inbound_closing_payload, STATE_UNCHANGED },
	},
	/* We close only with nothing in flight, so CLOSE_SENT has nothing to free or replay. */
	[EV_ACK] = {
		[STATE_OPEN]       = { outbound_acked, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { outbound_acked, STATE_UNCHANGED },
	},
	[EV_NACK] = {
		[STATE_OPEN]       = { outbound_nacked, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { outbound_nacked, STATE_UNCHANGED },
	},
	[EV_NACK_FULL] = {
		[STATE_OPEN]       = { outbound_peer_full, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { outbound_peer_full, STATE_UNCHANGED },
	},
	[EV_NACK_NOLINK] = {
		[STATE_OPEN]       = { outbound_no_link, STATE_UNCHANGED },
		[STATE_CLOSE_RECD] = { outbound_stray, STATE_UNCHANGED },
	},
};
/* clang-format on */

void states_run(struct step *s, enum base_event event)
{
	const struct transition *row = &transitions[event][s->c->state];

	if (row->next != STATE_UNCHANGED)
		s->c->state = row->next;
	if (row->action)
		row->action(s);
	else if (s->frame)
		base_count(s, BASE_DROP_UNEXPECTED);
}

bool states_drained(const struct base_conn *c)
{
	return !outbound_in_flight(c) && id_before(c->final, c->in.expected);
}

static bool repeats_old_close(const struct step *s)
{
	const struct base_conn *c = s->c;
	const struct base_frame *close = s->frame;

	if (c->state != STATE_OPEN || c->history.tesla)
		return false;
	/* The OPEN that came after it has overtaken it. */
	if (c->in.offered && close->tx == c->in.offer - 1 && c->in.offer == c->in.expected + 1)
		return s->now < c->in.offered_at + FRAME_LIFETIME;
	if (close->tx != c->history.last_close || !close->tx)
		return false;
	if (outbound_in_flight(c) && !c->out.confirmed && !c->in.received)
		return id_before(close->rx, c->out.oldest);
	return close->tx != c->in.expected && s->now < c->started_at + FRAME_LIFETIME;
}

static enum base_event close_event(const struct step *s)
{
	const struct base_conn *c = s->c;
	const struct base_frame *close = s->frame;

	if (repeats_old_close(s))
		return EV_CLOSE_REPEATED;
	/* Ids that mean nothing leave nothing to wait for. */
	if (c->state == STATE_CLOSED || c->state == STATE_OPEN_SENT ||
	    !handshake_close_fits(c, close))
		return EV_CLOSE_DRAINED;
	if (close->tx != c->in.expected ||
	    (outbound_in_flight(c) && id_before(close->rx, c->out.next - 1)))
		return EV_CLOSE_UNDRAINED;
	return EV_CLOSE_DRAINED;
}

static enum base_event frame_event(const struct step *s)
{
	static const enum base_event events[OP_BASE_COUNT] = {
		[OP_OPEN] = EV_OPEN,
		[OP_OPEN_ACK] = EV_OPEN_ACK,
		[OP_OPEN_NACK] = EV_OPEN_NACK,
		[OP_CLOSE_ACK] = EV_CLOSE_ACK,
		[OP_CLOSE_NACK] = EV_CLOSE_NACK,
		[OP_PAYLOAD] = EV_PAYLOAD,
		[OP_ACK] = EV_ACK,
		[OP_NACK] = EV_NACK,
		[OP_NACK_FULL] = EV_NACK_FULL,
		[OP_NACK_NOLINK] = EV_NACK_NOLINK,
	};
	const struct base_conn *c = s->c;
	bool opening = !c->out.announced && c->retry_at != NEVER;

	switch (s->frame->opcode) {
	case OP_CLOSE:
		return close_event(s);
	case OP_OPEN_ACK:
	case OP_OPEN_NACK:
		if (!opening || s->frame->rx != c->out.oldest - 1)
			return EV_STALE;
		break;
	case OP_NACK:
	case OP_NACK_FULL:
	case OP_NACK_NOLINK:
		if (!c->out.announced || !outbound_in_flight(c))
			return EV_STALE;
		break;
	default:
		break;
	}
	return events[s->frame->opcode];
}

void states_input(struct step *s)
{
	states_run(s, frame_event(s));
}
