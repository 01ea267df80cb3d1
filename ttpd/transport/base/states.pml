/*
 * Base TTP between two ttpds, for Spin. tests/system/test_spin.py writes table.pml from the table in
 * states.c, and runs the checks. Each inline stands for the function of its name, but for these
 * of its own: remove_frame, lose_frames, clear_inbound, end_connection, restart, pause, begin_step,
 * step, choose and choose_fairly.
 *
 * The network loses, repeats and reorders frames without limit. Time passes only in pauses, which
 * outlast every frame. At any moment the faults may end; all work must then come to an end too.
 *
 * Left out: Tesla's module, the window, the wrap of ids, payloads of equal content, and how long
 * the timers are.
 */

/* The bounds. Node 0 sends PAYLOADS, and node 1 REPLIES. */
#ifndef PAYLOADS
#define PAYLOADS 2
#endif
#ifndef REPLIES
#define REPLIES 0
#endif
/* On their way to each node. One more is lost. */
#ifndef FRAMES
#define FRAMES 2
#endif
/* Connections that are closed or suspended as victims, or for being idle. */
#ifndef VICTIMS
#define VICTIMS 1
#endif
#ifndef RESTARTS
#define RESTARTS 0
#endif
/* Senders that give a silent peer up. */
#ifndef GIVE_UPS
#define GIVE_UPS 0
#endif

/* 0 also counts as faults the cases that docs/base-ttp.md admits. */
#ifndef ADMIT
#define ADMIT 1
#endif

#include "names.pml"

mtype:opcode = {
	OP_OPEN, OP_OPEN_ACK, OP_OPEN_NACK, OP_CLOSE, OP_CLOSE_ACK, OP_CLOSE_NACK,
	OP_PAYLOAD, OP_ACK, OP_NACK, OP_NACK_FULL, OP_NACK_NOLINK
}
mtype:reason = {
	FRAME, LOSS, USER_GIVES, TRANSMIT, RETRY, LATE_ACK, OVERDUE, GIVE_UP, VICTIM, IDLE, RESTART, PAUSE
}

#define FIRST_PAYLOAD_ID 2
#define DOUBTS_MAX       3
#define NO_EVENT         EV_COUNT

/* A payload's content is its serial number, which also stands for its CRC. */
typedef Inbound {
	byte expected, first, first_crc, last_crc, offer, doubted, doubts;
	bit known, received, reopened, offered, evicted, silent, refused;
	/* What is left of first_at and offered_at: "young" lasts until the next pause. */
	bit first_young, first_ancient, offer_young, late_copy
}

typedef Outbound {
	byte oldest = FIRST_PAYLOAD_ID, next = FIRST_PAYLOAD_ID, cursor = FIRST_PAYLOAD_ID;
	bit announced, confirmed, lenient, lately_lenient, new_sender, disowned, maybe_closed, paused, stray
}

typedef Node {
	Inbound inb;
	Outbound out;
	byte state = STATE_CLOSED;
	byte final, close_id, last_close;
	bit present; /* in the table; otherwise only its remnant is left */
	bit real, established, leaving, quiet, unsure, final_known, close_sent, started_young;
	bit retry, ack_owed; /* timers */
	/* The user: payloads handed over, acknowledged or failed, and the last one taken. */
	byte given, done, taken;
	byte ever_taken; /* a bit for each, over all of its lives */
	short frames[FRAMES] /* on their way to it, in falling order */
}

Node node[2];
byte victims, restarts, give_ups;
bit calm; /* the faults have ended */
bit admitted_loss; /* ends the run */

/* One step: who takes it, for what reason, and with which frame. All are 0 between steps. */
mtype:reason cause;
mtype:opcode op;
byte me, slot, tx, rx, event;
bit keep, no_room;
byte start, missing, place, fits, settled, suspended;
short frame, spare;

#define c           node[me]
#define peer        node[1 - me]
#define in_flight   (c.out.next - c.out.oldest)
#define has_work    (c.given > c.done)
#define drained     (in_flight == 0 && c.final < c.inb.expected)
#define closing     (c.state == STATE_CLOSE_SENT || c.state == STATE_CLOSE_RECD)
#define when(test)  if :: test ->
#define otherwise   :: else ->
#define done_when   :: else -> skip fi

inline output_control(code, tx_id, rx_id) {
	assert(tx_id >= 0 && tx_id < 32 && rx_id >= 0 && rx_id < 32);
	frame = code << 10 | (tx_id) << 5 | (rx_id);
	when(peer.frames[FRAMES - 1] == 0)
		for (place : 0 .. FRAMES - 1) {
			if
			:: peer.frames[place] == frame -> frame = 0
			:: peer.frames[place] < frame ->
				spare = peer.frames[place]; peer.frames[place] = frame; frame = spare
			:: else -> skip
			fi
		}
	done_when
}

inline remove_frame() {
	for (place : slot .. FRAMES - 2) {
		c.frames[place] = c.frames[place + 1]
	}
	c.frames[FRAMES - 1] = 0
}

inline clear_inbound() {
	c.inb.expected = 0; c.inb.first = 0; c.inb.first_crc = 0; c.inb.last_crc = 0;
	c.inb.offer = 0; c.inb.doubted = 0; c.inb.doubts = 0;
	c.inb.known = 0; c.inb.received = 0; c.inb.reopened = 0; c.inb.offered = 0;
	c.inb.evicted = 0; c.inb.silent = 0; c.inb.refused = 0;
	c.inb.first_young = 0; c.inb.first_ancient = 0; c.inb.offer_young = 0; c.inb.late_copy = 0
}

/* outbound.c */

inline outbound_init(first_id) {
	c.out.next = first_id; c.out.oldest = c.out.next; c.out.cursor = c.out.next;
	c.out.announced = 0; c.out.confirmed = 0; c.out.lenient = 0; c.out.lately_lenient = 0;
	c.out.new_sender = 0; c.out.disowned = 0; c.out.maybe_closed = 0; c.out.paused = 0;
	c.out.stray = 0
}

inline outbound_drop() {
	c.done = c.given;
	outbound_init(c.out.next + (in_flight > 0));
	c.retry = 0
}

inline outbound_reopen() {
	c.out.lenient = c.unsure;
	c.out.announced = 0; c.out.confirmed = 0; c.out.new_sender = 0; c.out.disowned = 0;
	c.out.maybe_closed = 0; c.out.paused = 0; c.out.cursor = c.out.oldest;
	c.retry = 0
}

inline outbound_go_back() {
	c.out.cursor = c.out.oldest;
	c.retry = 0
}

inline send_cursor() {
	output_control(OP_PAYLOAD, c.out.cursor, c.done + 1 + c.out.cursor - c.out.oldest);
	c.out.cursor++;
	c.out.next = (c.out.cursor > c.out.next -> c.out.cursor : c.out.next);
	c.retry = 1; c.quiet = 0
}

inline outbound_replay() {
	when(c.out.cursor < c.out.next) send_cursor() done_when
}

inline outbound_transmit() {
	c.established = 1;
	send_cursor()
}

/* Frees the payloads before `missing`. */
inline outbound_retire() {
	when(c.out.oldest < missing)
		do
		:: c.out.oldest < missing ->
			c.out.oldest++; c.done++;
			/* What is acknowledged has been delivered. */
			assert(peer.ever_taken >> c.done & 1 || admitted_loss)
		:: else -> break
		od;
		c.out.cursor = (c.out.cursor < c.out.oldest -> c.out.oldest : c.out.cursor);
		c.out.lately_lenient = c.out.lately_lenient | c.out.lenient;
		c.out.confirmed = 1; c.out.lenient = 0; c.out.disowned = 0; c.out.new_sender = 0;
		c.out.maybe_closed = 0; c.out.stray = 0; c.retry = (in_flight > 0)
	done_when
}

inline outbound_acked() {
	when(c.out.announced && rx < c.out.next) missing = rx + 1; outbound_retire() done_when
}

inline outbound_peer_full() {
	c.out.disowned = 0; c.out.new_sender = 0;
	outbound_go_back()
}

/* It matters only to choose_fairly(). */
inline outbound_stray() {
	c.out.stray = calm
}

inline outbound_nacked() {
	when(rx >= c.out.oldest - 1 && rx <= c.out.next)
		missing = rx;
		outbound_retire();
		when(in_flight > 0) outbound_peer_full() done_when
	otherwise
		outbound_stray()
	fi
}

/* inbound.c */

inline inbound_learn_start() {
	if
	:: c.inb.known && start == c.inb.expected -> c.inb.reopened = 1; fits = 1
	:: else ->
		fits = c.inb.offered && start == c.inb.offer && !c.out.confirmed;
		c.inb.offered = c.inb.known; c.inb.known = 1;
		c.inb.offer_young = c.inb.offered; c.inb.late_copy = c.inb.first_young;
		c.inb.doubts = 0; c.inb.doubted = 0;
		when(!c.inb.received)
			c.inb.offer = c.inb.expected; c.inb.expected = start; c.inb.silent = 0;
			fits = !c.inb.offered
		otherwise
			c.inb.offer = start; c.ack_owed = 0;
			fits = fits || (start == c.inb.first -> c.inb.late_copy
							     : start == c.inb.expected - 1)
		fi
	fi
}

#define is_replay                                                                               \
	(c.inb.received && ((tx == c.inb.first && rx == c.inb.first_crc && c.inb.late_copy) ||  \
			    (tx == c.inb.expected - 1 && rx == c.inb.last_crc &&                \
			     (tx != c.inb.first || c.inb.evicted))))

inline settle_offer() {
	if
	:: tx == c.inb.offer ->
		when(!is_replay)
			clear_inbound(); c.inb.known = 1; c.inb.expected = tx; c.ack_owed = 0
		done_when;
		c.inb.offered = 0
	:: tx != c.inb.offer && !c.inb.received -> c.inb.offered = (tx != c.inb.expected)
	:: else ->
		when(tx > c.inb.offer && (tx != c.inb.expected || c.inb.doubts) &&
		     !(c.inb.offer == c.inb.first && c.inb.late_copy))
			c.inb.doubts = c.inb.doubts + (!c.inb.doubts || c.inb.doubted >= tx);
			c.inb.doubted = tx;
			settled = (c.inb.doubts >= DOUBTS_MAX)
		done_when;
		/* A restarted peer's first payloads are lost, and the next one fits. */
		admitted_loss = ADMIT && restarts && settled && tx == c.inb.expected && tx > c.inb.offer;
		c.inb.offered = !settled
	fi;
	when(!c.inb.offered)
		c.inb.offer = 0; c.inb.doubts = 0; c.inb.doubted = 0;
		c.inb.offer_young = 0; c.inb.late_copy = 0
	done_when
}

inline send_ack() {
	c.ack_owed = 0;
	output_control(OP_ACK, 0, c.inb.expected - 1)
}

inline inbound_ask() {
	c.inb.silent = 1;
	output_control(OP_NACK, 0, c.inb.expected)
}

inline discard_early() {
	when(!c.inb.silent) inbound_ask() done_when
}

inline accept_payload() {
	c.inb.silent = no_room; c.inb.refused = no_room;
	when(no_room)
		output_control(OP_NACK_FULL, 0, 0)
	otherwise
		/* No life of a node is given a payload twice, or after a later one. */
		assert(rx > c.taken);
		c.taken = rx; c.ever_taken = c.ever_taken | 1 << rx;
		c.established = 1; c.inb.last_crc = rx;
		when(!c.inb.received || c.inb.reopened)
			c.inb.received = 1; c.inb.reopened = 0;
			c.inb.first = c.inb.expected; c.inb.first_crc = rx;
			c.inb.first_young = 1; c.inb.first_ancient = 0
		done_when;
		c.inb.expected++; c.inb.evicted = 0;
		send_ack()
	fi
}

inline inbound_payload() {
	c.real = 1; settled = 1;
	when(c.inb.offered) settle_offer() done_when;
	if
	:: !settled -> skip
	:: settled && tx == c.inb.expected -> accept_payload()
	:: settled && tx < c.inb.expected && c.inb.received -> c.ack_owed = 1
	:: else -> discard_early()
	fi
}

inline inbound_no_link() {
	output_control(OP_NACK_NOLINK, 0, tx)
}

/* handshake.c */

inline handshake_send_open() {
	output_control(OP_OPEN, c.out.oldest - 1, 0);
	c.retry = 1
}

inline handshake_repeat_open() {
	handshake_send_open()
}

inline send_open_ack() {
	c.out.lenient = c.out.lenient | !c.out.confirmed; c.out.disowned = 0;
	output_control(OP_OPEN_ACK, c.out.oldest, tx)
}

inline handshake_note_open() {
	start = tx + 1;
	inbound_learn_start()
}

inline handshake_accept_open() {
	c.started_young = 1;
	send_open_ack()
}

inline handshake_refuse_open() {
	clear_inbound();
	output_control(OP_OPEN_NACK, 0, tx)
}

inline handshake_answer_open() {
	handshake_note_open();
	when(!fits && c.out.announced && c.state == STATE_OPEN)
		when(in_flight > 0) outbound_drop() done_when;
		outbound_reopen()
	done_when;
	send_open_ack()
}

inline handshake_opened() {
	when(!c.inb.received ||
	     (c.unsure && (tx < c.inb.first + c.inb.first_ancient || tx >= c.inb.expected)))
		start = tx;
		inbound_learn_start()
	done_when;
	c.real = 1; c.started_young = 1; c.unsure = 0; c.retry = 0; c.out.announced = 1
}

inline handshake_turned_away() {
	clear_inbound();
	c.retry = 0
}

inline end_connection() {
	when(in_flight > 0) outbound_drop() done_when;
	c.state = STATE_CLOSED;
	c.ack_owed = 0; c.final_known = 0; c.close_sent = 0; c.unsure = 0;
	c.final = 0; c.close_id = 0;
	outbound_reopen()
}

inline end_agreed() {
	when(c.close_sent) c.out.next++; c.out.oldest = c.out.next done_when;
	clear_inbound();
	end_connection()
}

inline handshake_suspend() {
	c.inb.evicted = c.inb.evicted | (c.leaving && c.established);
	end_connection()
}

inline handshake_fail() {
	when(in_flight > 0 && !c.inb.offered)
		output_control(OP_CLOSE, c.out.oldest, c.inb.expected - 1)
	done_when;
	when(c.state == STATE_OPEN_SENT) clear_inbound() done_when;
	outbound_drop();
	end_connection()
}

inline emit_close() {
	output_control(OP_CLOSE, c.out.next, c.inb.expected - 1);
	c.retry = 1
}

inline handshake_send_close() {
	c.close_sent = 1; c.inb.silent = 0;
	emit_close()
}

inline outbound_timeout() {
	when(!c.out.announced)
		handshake_repeat_open()
	otherwise
		c.out.new_sender = 0;
		outbound_go_back()
	fi
}

inline handshake_repeat_close() {
	if
	:: in_flight > 0 -> outbound_timeout()
	:: in_flight == 0 && c.state == STATE_CLOSE_SENT && c.final_known && !drained -> c.retry = 1
	:: else -> when(c.close_sent) emit_close() done_when
	fi
}

inline handshake_answer_close() {
	output_control(OP_CLOSE_ACK, 0, tx)
}

inline handshake_answer_old_close() {
	handshake_answer_close();
	when(!c.out.confirmed && !c.inb.received && c.out.announced)
		when(in_flight > 0)
			c.out.maybe_closed = 1; c.out.disowned = 0;
			outbound_go_back()
		otherwise
			c.unsure = 1;
			outbound_reopen()
		fi
	done_when
}

inline handshake_close_unopened() {
	handshake_answer_close();
	handshake_turned_away()
}

#define close_fits                                                            \
	(tx >= c.inb.expected && (c.out.confirmed || rx >= c.out.oldest - 1) && \
	 rx < c.out.next + c.close_sent)

inline read_close() {
	c.close_id = tx;
	when(close_fits)
		/* A CLOSE for our earlier life has been overtaken by the next opening. */
		admitted_loss = ADMIT && restarts && rx >= c.out.oldest && !c.out.confirmed &&
				!peer.close_sent;
		missing = (rx + 1 < c.out.next -> rx + 1 : c.out.next);
		outbound_retire()
	done_when
}

inline handshake_finish_close() {
	output_control(OP_CLOSE_ACK, 0, c.close_id);
	c.last_close = c.close_id;
	end_agreed()
}

inline handshake_grant_close() {
	read_close();
	handshake_finish_close()
}

inline handshake_defer_close() {
	read_close();
	c.final = tx - 1; c.final_known = 1;
	when(in_flight > 0)
		output_control(OP_CLOSE_NACK, c.out.next - 1, c.close_id);
		c.out.disowned = 0;
		outbound_go_back()
	done_when;
	when(c.close_id != c.inb.expected) inbound_ask() done_when
}

inline handshake_closed() {
	when(c.close_sent) c.last_close = c.inb.expected done_when;
	end_agreed()
}

inline handshake_note_final() {
	when(!c.final_known)
		c.final_known = 1; c.inb.silent = 0;
		c.final = (tx >= c.inb.expected -> tx : c.inb.expected - 1)
	done_when
}

inline handshake_abandon_close() {
	end_connection();
	c.last_close = c.inb.expected;
	c.started_young = 1; c.state = STATE_OPEN; c.unsure = 1;
	handshake_answer_open()
}

inline handshake_close_overdue() {
	when(c.state == STATE_CLOSE_RECD && !c.leaving)
		handshake_finish_close()
	otherwise
		handshake_suspend()
	fi
}

/* These two come late because they use the handshake's inlines. */

inline inbound_closing_payload() {
	if
	:: c.final_known && c.final < tx -> inbound_no_link()
	:: !c.final_known && tx >= c.inb.expected -> discard_early()
	:: else ->
		inbound_payload();
		when(c.state == STATE_CLOSE_SENT && tx == c.final && c.final_known && drained)
			handshake_repeat_close()
		done_when
	fi
}

#define unheard (c.out.new_sender || c.out.maybe_closed)

inline outbound_no_link() {
	if
	:: rx < c.out.oldest -> outbound_stray()
	:: rx >= c.out.oldest && unheard -> c.unsure = 1; outbound_reopen(); c.out.paused = 1
	:: else ->
		if
		:: c.out.lenient ->
			when(!c.inb.received)
				output_control(OP_OPEN_ACK, c.out.oldest, c.inb.expected - 1)
			done_when;
			outbound_stray()
		:: !c.out.lenient && !c.out.confirmed -> c.out.disowned = 1; outbound_go_back()
		:: else -> when(!c.out.lately_lenient) outbound_drop(); handshake_closed() done_when
		fi
	fi
}

/* states.c */

#include "table.pml"

inline close_event() {
	if
	:: c.state != STATE_OPEN -> fits = 0
	:: c.state == STATE_OPEN && c.inb.offered && tx == c.inb.offer - 1 &&
	   c.inb.offer == c.inb.expected + 1 -> fits = c.inb.offer_young
	:: else ->
		fits = tx == c.last_close &&
		       (in_flight > 0 && !c.out.confirmed && !c.inb.received -> rx < c.out.oldest
				: tx != c.inb.expected && c.started_young)
	fi;
	when(fits)
		event = EV_CLOSE_REPEATED
	otherwise
		event = (c.state != STATE_CLOSED && c.state != STATE_OPEN_SENT && close_fits &&
			 (tx != c.inb.expected || (in_flight > 0 && rx < c.out.next - 1))
				 -> EV_CLOSE_UNDRAINED : EV_CLOSE_DRAINED)
	fi
}

#define if_opening(event) (!c.out.announced && c.retry && rx == c.out.oldest - 1 -> event : EV_STALE)
#define if_sending(event) (c.out.announced && in_flight > 0 -> event : EV_STALE)

inline frame_event() {
	if
	:: op == OP_OPEN        -> event = EV_OPEN
	:: op == OP_OPEN_ACK    -> event = if_opening(EV_OPEN_ACK)
	:: op == OP_OPEN_NACK   -> event = if_opening(EV_OPEN_NACK)
	:: op == OP_CLOSE       -> close_event()
	:: op == OP_CLOSE_ACK   -> event = EV_CLOSE_ACK
	:: op == OP_CLOSE_NACK  -> event = EV_CLOSE_NACK
	:: op == OP_PAYLOAD     -> event = EV_PAYLOAD
	:: op == OP_ACK         -> event = EV_ACK
	:: op == OP_NACK        -> event = if_sending(EV_NACK)
	:: op == OP_NACK_FULL   -> event = if_sending(EV_NACK_FULL)
	:: op == OP_NACK_NOLINK -> event = if_sending(EV_NACK_NOLINK)
	fi
}

/* base.c */

inline add() {
	when(!c.present)
		c.present = 1; c.unsure = c.inb.known;
		c.state = (c.inb.known -> STATE_OPEN : STATE_CLOSED)
	done_when
}

inline remember() {
	when(!c.inb.known && !c.real) c.last_close = 0; c.out.next = FIRST_PAYLOAD_ID done_when;
	outbound_init(c.out.next);
	c.present = 0; c.established = 0; c.leaving = 0; c.quiet = 0; c.started_young = 0
}

inline base_input() {
	op = c.frames[slot] >> 10; tx = c.frames[slot] >> 5 & 31; rx = c.frames[slot] & 31;
	when(!keep) remove_frame() done_when;
	suspended = !c.present && c.inb.known;
	if
	:: suspended && op == OP_CLOSE_ACK -> clear_inbound()
	:: op == OP_OPEN || (suspended && (op == OP_PAYLOAD || op == OP_CLOSE)) -> add()
	:: else -> skip
	fi;
	when(op != OP_ACK || in_flight > 0) c.quiet = 0 done_when;
	frame_event()
}

inline lose_frames(to) {
	for (place : 0 .. FRAMES - 1) {
		node[to].frames[place] = 0
	}
}

/* It outlasts the frames from and for the old life. */
inline restart() {
	lose_frames(0); lose_frames(1); peer.ack_owed = 0;
	clear_inbound();
	c.real = 0; c.taken = 0;
	outbound_drop();
	end_connection()
}

inline pause(n) {
	lose_frames(n);
	node[n].inb.first_young = 0; node[n].inb.offer_young = 0; node[n].started_young = 0;
	node[n].out.lately_lenient = 0; node[n].out.paused = 0;
	node[n].quiet = node[n].established
}

inline begin_step() {
	event = NO_EVENT;
	if
	:: cause == FRAME -> base_input()
	:: cause == LOSS -> remove_frame()
	:: cause == USER_GIVES ->
		add();
		/* `keep` is for another payload of the same user. */
		when(!keep && c.out.confirmed && !has_work) c.out.new_sender = 1 done_when;
		c.given++
	:: cause == TRANSMIT -> event = (c.out.announced -> EV_USER_SENDS : EV_USER_OPENS)
	:: cause == RETRY -> c.retry = 0; event = EV_TIMEOUT
	:: cause == LATE_ACK -> when(c.inb.offered) c.ack_owed = 0 otherwise send_ack() fi
	:: cause == OVERDUE -> handshake_close_overdue()
	:: cause == GIVE_UP -> handshake_fail()
	:: cause == VICTIM || cause == IDLE ->
		c.leaving = (cause == VICTIM);
		when(c.established && !c.inb.offered && !(c.leaving && c.inb.refused))
			event = EV_USER_CLOSES
		otherwise
			handshake_suspend()
		fi
	:: cause == RESTART -> restart()
	:: cause == PAUSE ->
		pause(0); pause(1);
		c.inb.first_ancient = c.inb.first_ancient | keep
	fi
}

inline finish() {
	when(cause == FRAME)
		printf("node %d takes %e %d %d, with a copy to come: %d, with no room: %d\n", me, op,
		       tx, rx, keep, no_room)
	otherwise
		printf("node %d: %e\n", me, cause)
	fi;
	if
	:: c.state == STATE_CLOSED && !has_work -> remember()
	:: c.state == STATE_CLOSED && has_work && c.inb.known -> c.state = STATE_OPEN; c.unsure = 1
	:: else -> skip
	fi;
	me = 0; cause = 0; slot = 0; keep = 0; no_room = 0; op = 0; tx = 0; rx = 0; event = 0;
	start = 0; missing = 0; place = 0; fits = 0; settled = 0; suspended = 0; frame = 0; spare = 0
}

/* It is too long for one d_step. */
inline step() {
	d_step { begin_step() };
	do
	:: event != NO_EVENT ->
		states_run();
		event = (c.state == STATE_OPEN_RECD -> (no_room -> EV_NO_ROOM : EV_ROOM) :
			 (c.state == STATE_CLOSE_RECD && drained -> EV_DRAINED : NO_EVENT))
	:: else -> break
	od;
	skip;
	d_step { finish() }
}

/* What node n can do next. */
#define busy(n)    (node[n].given > node[n].done)
#define flying(n)  (node[n].out.next > node[n].out.oldest)
#define in_state(n, s) (node[n].state == s)
#define may_send(n)                                                                             \
	(node[n].out.cursor - node[n].out.oldest < node[n].given - node[n].done &&              \
	 (in_state(n, STATE_OPEN) ||                                                            \
	  (in_state(n, STATE_CLOSE_RECD) && node[n].out.cursor < node[n].out.next)))
#define may_open(n) (!node[n].retry && (in_state(n, STATE_CLOSED) || in_state(n, STATE_OPEN)))
#define may_transmit(n) \
	(busy(n) && !node[n].out.disowned && !node[n].out.paused && \
	 (node[n].out.announced -> may_send(n) : may_open(n)))
#define may_be_overdue(n) \
	((in_state(n, STATE_CLOSE_SENT) || in_state(n, STATE_CLOSE_RECD)) && !flying(n))
#define resting(n)  (in_state(n, STATE_OPEN) && !busy(n))
#define may_idle(n) (resting(n) && (node[n].quiet || !node[n].established))
#define at_rest(n)  (!busy(n) && (in_state(n, STATE_CLOSED) || in_state(n, STATE_OPEN)))

#define either(variable) if :: variable = 0 :: variable = 1 fi

inline choose(n, payloads) {
	me = n;
	if
	:: c.frames[0] ->
		do
		:: slot < FRAMES - 1 && c.frames[(slot + 1) % FRAMES] -> slot++
		:: break
		od;
		if
		:: cause = LOSS
		:: cause = FRAME; either(keep)
		/* The table, or the reader, has no room for it. */
		:: c.frames[slot] >> 10 == OP_PAYLOAD || c.frames[slot] >> 10 == OP_OPEN ->
			cause = FRAME; no_room = 1; either(keep)
		fi
	:: c.given < payloads && !c.leaving -> cause = USER_GIVES; either(keep)
	:: may_transmit(n) -> cause = TRANSMIT
	:: c.retry -> cause = RETRY
	:: c.ack_owed -> cause = LATE_ACK
	:: may_be_overdue(n) -> cause = OVERDUE
	:: give_ups < GIVE_UPS && busy(n) && (c.retry || flying(n)) -> give_ups++; cause = GIVE_UP
	:: victims < VICTIMS && (may_idle(n) || (resting(n) && c.inb.refused)) ->
		victims++; cause = VICTIM
	:: victims < VICTIMS && may_idle(n) -> victims++; cause = IDLE
	:: restarts < RESTARTS -> restarts++; cause = RESTART
	:: cause = PAUSE
	/* One of 8 s, which no sender waits out. */
	:: c.inb.received && !busy(1 - n) -> cause = PAUSE; keep = 1
	fi
}

/*
 * With no faults left, frames arrive, and timers fire when nothing else happens. `waits` counts
 * those: the slow timers come only once the quick ones have had their chance.
 */
#define WAITS_BEFORE_OVERDUE   12
#define WAITS_BEFORE_GIVING_UP 24
#define WAITS_MAX              36
#define network_is_empty       (!node[0].frames[0] && !node[1].frames[0])
byte waits;

inline choose_fairly() {
	if
	:: node[0].frames[0] || node[1].frames[0] -> me = !node[0].frames[0]; cause = FRAME
	:: network_is_empty && (may_transmit(0) || may_transmit(1)) ->
		me = !may_transmit(0); cause = TRANSMIT
	:: else ->
		waits++;
		me = waits % 2;
		/* No deadlock. */
		assert(waits < WAITS_MAX);
		if
		:: c.ack_owed -> cause = LATE_ACK
		:: waits > WAITS_BEFORE_OVERDUE && may_be_overdue(me) -> cause = OVERDUE
		/* Only a peer that has denied the connection is given up. Silence is a deadlock. */
		:: waits > WAITS_BEFORE_GIVING_UP && (c.out.disowned || c.out.stray) && flying(me) ->
			cause = GIVE_UP
		:: c.retry -> cause = RETRY
		:: else -> cause = PAUSE
		fi
	fi
}

active proctype world() {
	do
	:: admitted_loss -> break
	:: atomic {
		!admitted_loss ->
		if
		:: !calm -> choose(0, PAYLOADS)
		:: !calm -> choose(1, REPLIES)
		:: calm && at_rest(0) && at_rest(1) -> break
		:: calm && !(at_rest(0) && at_rest(1)) -> d_step { choose_fairly() }
		fi;
		skip;
		step()
	}
	:: d_step { !calm -> calm = 1; victims = 0; give_ups = 0 }
	od
}
