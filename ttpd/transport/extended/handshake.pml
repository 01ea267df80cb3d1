/*
 * Extended TTP between two ttpds, for Spin: openings, tokens, victims and delivery.
 * tests/system/test_spin.py runs the checks. Each inline stands for the function of its name, but
 * for these of its own: transmit_frame, remove_frame, renumber_nonces, restart, step, choose and
 * choose_fairly.
 *
 * The network loses, repeats, reorders and delays frames without limit, also across restarts. At
 * any moment the faults may end; all work must then come to an end too, with nobody given up.
 *
 * A restart stands for every loss of a token: a new daemon, a peer that failed or was idle, and an
 * ALIVE_ACK with a strange token. Any payload may be replayed at any time, which covers probes and
 * selective acknowledgement. Left out: paths, windows, the wrap of ids, and changes of keys.
 */

/* The bounds. On each channel node 0 sends PAYLOADS, and node 1 REPLIES. */
#ifndef PAYLOADS
#define PAYLOADS 2
#endif
#ifndef REPLIES
#define REPLIES 0
#endif
#ifndef CHANNELS
#define CHANNELS 1
#endif
/* On their way to each node. One more is lost. */
#ifndef FRAMES
#define FRAMES 2
#endif
#ifndef VICTIMS
#define VICTIMS 1
#endif
#ifndef RESTARTS
#define RESTARTS 0
#endif
/* 1 for the opening of an encrypted pod. */
#ifndef KEYED
#define KEYED 0
#endif

mtype:opcode = { OP_OPEN, OP_OPEN_ACK, OP_DATA, OP_SACK, OP_GONE }
mtype:reason = { FRAME, LOSS, TRANSMIT, VICTIM, RESTART }

#define NO_CONNECTION        0
#define CONNECTION_LISTENING 1
#define CONNECTION_OFFERING  2
#define CONNECTION_OPEN      3

/*
 * A frame has digits of 4 bits. One is a nonce of node 0 and one of node 1: those of an offer and
 * its echo, or the two that make a tag. A payload's content is its serial number.
 */
#define digit(frame, place) ((frame) >> 4 * (place) & 15)
#define ACK_DIGIT     2
#define CONTENT_DIGIT 3
#define NAME_DIGIT    4 /* a token, or a payload's id */
#define VC_DIGIT      5
#define OP_DIGIT      6
#define FRESH_NONCE   12

typedef Channel {
	/* The connection. `stale` is for handshake.bindings != peer->bindings. */
	byte state, nonce, remote_nonce, tag_nonce, pending_nonce, pending_token, early;
	bit stale;
	/* The peer. Payloads after `done`, up to `sent`, are unacknowledged. */
	byte next_tx_id, next_rx_id, sent, done;
	/* The user, over all of the node's lives: the last payload taken, and a bit for each. */
	byte taken, ever_taken
}

typedef Node {
	byte token = 1, remote_token; /* 0 while it is not bound */
	Channel channel[CHANNELS];
	int frames[FRAMES] /* on their way to it, in falling order */
}

Node node[2];
byte victims, restarts, waits;

/* One step: who takes it, why, and with which frame or payload. All are 0 between steps. */
mtype:reason cause;
mtype:opcode op;
byte me, vc, slot, line, place, other, offered_nonce, offered_token;
bit keep, opened;
int input, frame, spare, used;

#define self       node[me]
#define peer       node[1 - me]
#define c          self.channel[vc]
#define far        peer.channel[vc]
#define ours       digit(input, me)
#define theirs     digit(input, 1 - me)
#define is_current (c.state == CONNECTION_OPEN && ours == c.tag_nonce && theirs == c.remote_nonce)
#define total(n)   (n == 0 -> PAYLOADS : REPLIES)
#define has_work   (c.done < total(me))

#define when(test) if :: test ->
#define otherwise  :: else ->
#define done_when  :: else -> skip fi

inline transmit_frame(code, own_nonce, peer_nonce, name, content, ack) {
	frame = code << 4 * OP_DIGIT | vc << 4 * VC_DIGIT | (name) << 4 * NAME_DIGIT |
		(content) << 4 * CONTENT_DIGIT | (ack) << 4 * ACK_DIGIT |
		(own_nonce) << 4 * me | (peer_nonce) << 4 * (1 - me);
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
		self.frames[place] = self.frames[place + 1]
	}
	self.frames[FRAMES - 1] = 0
}

/* A random nonce equals none that is still around. So does this one, by renumber_nonces(). */
inline handshake_init() {
	c.nonce = (c.nonce < FRESH_NONCE -> FRESH_NONCE : c.nonce + 1);
	c.stale = 0; c.pending_nonce = 0; c.pending_token = 0
}

#define any_frame  node[place / FRAMES].frames[place % FRAMES]
#define any_nonce  (digit(any_frame, VC_DIGIT) == vc -> digit(any_frame, me) : 0)
#define lower(nonce) nonce = nonce - (nonce > other)

/* Numbers the nonces that are still around from 1, by their age. That keeps the states finite. */
inline renumber_nonces() {
	used = 1 << c.nonce | 1 << c.tag_nonce | 1 << far.remote_nonce | 1 << far.pending_nonce;
	for (place : 0 .. 2 * FRAMES - 1) {
		used = used | 1 << any_nonce
	}
	other = 1;
	do
	:: used >> other == 0 -> break
	:: used >> other & 1 -> other++
	:: else ->
		lower(c.nonce); lower(c.tag_nonce); lower(far.remote_nonce); lower(far.pending_nonce);
		for (place : 0 .. 2 * FRAMES - 1) {
			any_frame = any_frame - ((any_nonce > other) << 4 * me)
		}
		used = used >> 1
	od;
	assert(other <= FRESH_NONCE)
}

inline connection_add() {
	when(c.state == NO_CONNECTION)
		c.state = CONNECTION_LISTENING;
		handshake_init()
	done_when
}

inline connection_remove(which) {
	self.channel[which].state = NO_CONNECTION; self.channel[which].stale = 0;
	self.channel[which].nonce = 0; self.channel[which].tag_nonce = 0;
	self.channel[which].remote_nonce = 0; self.channel[which].early = 0;
	self.channel[which].pending_nonce = 0; self.channel[which].pending_token = 0
}

inline handshake_offer() {
	c.state = CONNECTION_OFFERING; c.tag_nonce = 0; c.remote_nonce = 0;
	transmit_frame(OP_OPEN, c.nonce, 0, self.token, 0, 0)
}

/* The user is told that what was unacknowledged may be lost. */
inline connection_drop_lines(which) {
	self.channel[which].done = self.channel[which].sent;
	self.channel[which].early = 0
}

inline peer_bind() {
	when(self.remote_token != offered_token)
		for (other : 0 .. CHANNELS - 1) {
			when(self.remote_token)
				connection_drop_lines(other);
				when(other != vc) connection_remove(other) done_when
			done_when;
			self.channel[other].stale = (self.channel[other].state != NO_CONNECTION);
			self.channel[other].next_tx_id = 0; self.channel[other].next_rx_id = 0
		}
		self.remote_token = offered_token
	done_when
}

inline open_with() {
	opened = self.remote_token == offered_token || !c.stale;
	when(opened)
		peer_bind();
		c.state = CONNECTION_OPEN; c.tag_nonce = c.nonce; c.remote_nonce = offered_nonce
	done_when;
	handshake_init();
	when(c.state == CONNECTION_OFFERING) handshake_offer() done_when
}

inline input_offer() {
	connection_add();
	when(!KEYED && c.state == CONNECTION_OPEN && theirs == c.remote_nonce)
		transmit_frame(OP_OPEN_ACK, c.tag_nonce, theirs, self.token, 0, 0)
	otherwise
		when(!KEYED) c.pending_nonce = theirs; c.pending_token = digit(input, NAME_DIGIT) done_when;
		transmit_frame(OP_OPEN_ACK, c.nonce, theirs, self.token, 0, 0)
	fi
}

inline input_answer() {
	offered_nonce = theirs; offered_token = digit(input, NAME_DIGIT);
	if
	:: c.state == CONNECTION_OFFERING && ours == c.nonce ->
		open_with();
		when(KEYED && opened) transmit_frame(OP_OPEN_ACK, ours, theirs, self.token, 0, 0) done_when
	:: KEYED && c.state != CONNECTION_OFFERING && ours == c.nonce -> open_with()
	:: else -> skip
	fi
}

inline open_for() {
	when(c.pending_nonce && ours == c.nonce && theirs == c.pending_nonce)
		offered_nonce = c.pending_nonce; offered_token = c.pending_token;
		open_with()
	otherwise
		transmit_frame(OP_GONE, ours, theirs, 0, 0, 0)
	fi
}

#define oldest_id (c.next_tx_id - (c.sent - c.done))

inline sender_input_ack() {
	assert(digit(input, ACK_DIGIT) <= c.next_tx_id);
	do
	:: oldest_id < digit(input, ACK_DIGIT) ->
		c.done++;
		/* What is acknowledged has been delivered. */
		assert(far.ever_taken >> c.done & 1)
	:: else -> break
	od;
	skip
}

inline deliver(content) {
	/* No payload is delivered twice, or after a later one, not even to another life. */
	assert(content > c.taken);
	c.taken = content; c.ever_taken = c.ever_taken | 1 << content;
	c.next_rx_id++
}

/* There is room for one early payload. */
inline receiver_input_data() {
	if
	:: digit(input, NAME_DIGIT) == c.next_rx_id ->
		line = digit(input, CONTENT_DIGIT);
		deliver(line);
		when(c.early) deliver(c.early); c.early = 0 done_when
	:: digit(input, NAME_DIGIT) == c.next_rx_id + 1 && !c.early ->
		c.early = digit(input, CONTENT_DIGIT)
	:: else -> skip
	fi;
	transmit_frame(OP_SACK, c.tag_nonce, c.remote_nonce, 0, 0, c.next_rx_id)
}

inline input_gone() {
	when(has_work) handshake_offer() otherwise connection_remove(vc) fi
}

inline extended_input() {
	input = self.frames[slot]; vc = digit(input, VC_DIGIT);
	op = digit(input, OP_DIGIT);
	printf("node %d takes %e %x, with a copy to come: %d\n", me, op, input, keep);
	when(!keep) remove_frame() done_when;
	if
	:: op == OP_OPEN -> input_offer()
	:: op == OP_OPEN_ACK -> input_answer()
	:: op == OP_GONE -> when(is_current) input_gone() done_when
	:: else ->
		when(!is_current) open_for() done_when;
		when(is_current)
			sender_input_ack();
			when(op == OP_DATA) receiver_input_data() done_when
		done_when
	fi
}

/* `line` counts from the oldest payload, and may be the first that is unsent. */
inline transmit() {
	connection_add();
	when(c.state == CONNECTION_OPEN)
		when(c.done + line == c.sent) c.sent++; c.next_tx_id++ done_when;
		transmit_frame(OP_DATA, c.tag_nonce, c.remote_nonce, oldest_id + line,
			       c.done + 1 + line, c.next_rx_id)
	otherwise
		handshake_offer()
	fi
}

inline close_connection() {
	when(c.state == CONNECTION_OPEN)
		transmit_frame(OP_GONE, c.tag_nonce, c.remote_nonce, 0, 0, 0)
	done_when;
	connection_remove(vc)
}

inline restart() {
	for (other : 0 .. CHANNELS - 1) {
		connection_drop_lines(other);
		connection_remove(other);
		self.channel[other].next_tx_id = 0; self.channel[other].next_rx_id = 0
	}
	self.token++; self.remote_token = 0
}

inline step() {
	when(cause && cause != FRAME) printf("node %d, channel %d: %e\n", me, vc, cause) done_when;
	if
	:: cause == FRAME -> extended_input()
	:: cause == LOSS -> remove_frame()
	:: cause == TRANSMIT -> transmit()
	:: cause == VICTIM -> close_connection()
	:: cause == RESTART -> restart()
	:: else -> skip
	fi;
	for (slot : 0 .. 2 * CHANNELS - 1) {
		me = slot % 2; vc = slot / 2;
		renumber_nonces()
	}
	cause = 0; op = 0; me = 0; vc = 0; slot = 0; line = 0; place = 0; other = 0; keep = 0;
	opened = 0; offered_nonce = 0; offered_token = 0; input = 0; frame = 0; spare = 0; used = 0
}

#define either(variable, most) if :: variable = 0 :: most > 0 -> variable = most fi

inline choose() {
	either(me, 1);
	if
	:: self.frames[0] ->
		do
		:: slot < FRAMES - 1 && self.frames[(slot + 1) % FRAMES] -> slot++
		:: break
		od;
		if
		:: cause = LOSS
		:: cause = FRAME; either(keep, 1)
		fi
	:: restarts < RESTARTS -> restarts++; cause = RESTART
	:: either(vc, CHANNELS - 1);
		if
		:: has_work ->
			cause = TRANSMIT;
			do
			:: c.state == CONNECTION_OPEN && c.done + line < c.sent &&
			   c.done + line + 1 < total(me) -> line++
			:: break
			od
		:: victims < VICTIMS && c.state != NO_CONNECTION -> victims++; cause = VICTIM
		:: else -> skip
		fi
	fi
}

/* With no faults left, frames arrive, and each channel takes its turn when none is on its way. */
#define WAITS_MAX (16 * CHANNELS)

inline choose_fairly() {
	when(node[0].frames[0] || node[1].frames[0])
		me = !node[0].frames[0]; cause = FRAME
	otherwise
		me = waits % 2; vc = waits / 2 % CHANNELS;
		waits++;
		/* No deadlock. */
		assert(waits < WAITS_MAX);
		cause = (has_work -> TRANSMIT : 0)
	fi
}

#define finished(n) (node[n].channel[0].done + node[n].channel[CHANNELS - 1].done == 2 * total(n))

active proctype world() {
	bit calm;

	do
	:: atomic {
		if
		:: !calm -> choose()
		:: calm && finished(0) && finished(1) -> break
		:: calm && !(finished(0) && finished(1)) -> d_step { choose_fairly() }
		fi;
		skip;
		d_step { step() }
	}
	:: d_step { !calm -> calm = 1; victims = 0; restarts = 0 }
	od
}
