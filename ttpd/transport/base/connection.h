/* One base connection, shared by the files of this folder. docs/base-ttp.md gives the rules. */
#pragma once

#include "ttpd/transport/base/base.h"
#include "ttpd/transport/core.h"

/* Tesla's module takes this for granted until it is told otherwise. */
#define FIRST_PAYLOAD_ID 2
#define WINDOW_MAX	 128
/* Ids this close together may belong to one flight of the peer's. */
#define FLIGHT_MAX 1024
/* No network holds a frame for longer. */
#define FRAME_LIFETIME (100 * MSEC)

#define BASE_COUNTERS(X)                               \
	X(NACKS_SENT, "base-nacks-sent")               \
	X(TIMEOUTS, "base-timeouts")                   \
	X(OPENS_REFUSED, "base-opens-refused")         \
	X(RESETS, "base-resets")                       \
	X(SUSPENDED, "base-connections-suspended")     \
	X(RESUMED, "base-connections-resumed")         \
	X(DROP_OUT_OF_ORDER, "dropped-out-of-order")   \
	X(DROP_RECEIVER_FULL, "dropped-receiver-full") \
	X(DROP_UNEXPECTED, "dropped-unexpected-in-state")

enum base_counter {
#define X(name, key) BASE_##name,
	BASE_COUNTERS(X)
#undef X
	BASE_COUNTER_COUNT
};

struct base {
	struct remnants *memory; /* NULL until a connection has gone */
	uint64_t counters[BASE_COUNTER_COUNT];
};

enum base_state {
	STATE_UNCHANGED, /* only in rows of the state table */
	STATE_CLOSED,
	STATE_OPEN_SENT,
	STATE_OPEN_RECD,
	STATE_OPEN,
	STATE_CLOSE_SENT,
	STATE_CLOSE_RECD,
	STATE_COUNT,
};

enum base_event {
	EV_USER_OPENS,
	EV_ROOM,
	EV_NO_ROOM,
	EV_USER_SENDS,
	EV_USER_CLOSES,
	EV_TIMEOUT,
	EV_DRAINED,
	EV_OPEN,
	EV_OPEN_ACK,
	EV_OPEN_NACK,
	EV_CLOSE_DRAINED,
	EV_CLOSE_UNDRAINED,
	EV_CLOSE_REPEATED, /* the CLOSE that ended the connection before this one */
	EV_CLOSE_ACK,
	EV_CLOSE_NACK,
	EV_PAYLOAD,
	EV_ACK,
	EV_NACK,
	EV_NACK_FULL,
	EV_NACK_NOLINK,
	EV_STALE, /* an answer to something that we did not ask */
	EV_COUNT,
};

/* Where the peer's payloads stand. */
struct inbound {
	uint64_t first_at, offered_at;
	uint32_t expected, first;
	uint32_t first_crc, last_crc; /* they tell a replay from a new payload with the same id */
	/*
	 * The first id according to an OPEN that does not fit `expected`. Either the peer has
	 * restarted or that OPEN is a late copy, and only the next payloads can tell which.
	 */
	uint32_t offer;
	uint32_t doubted; /* the last id since then that fits both readings */
	uint8_t doubts;	  /* the flights of such ids */
	bool known;   /* `expected` is set: as far as we know, the peer holds the connection open */
	bool guessed; /* from an OPEN_ACK that named no id */
	bool received;
	bool reopened; /* by an OPEN that fits: the next payload counts as `first` */
	bool offered;
	bool evicted; /* and nothing new has come since */
	bool silent;  /* `expected` was asked for, so newer ids get no answer */
	bool refused; /* there was no room for it */
};

/* What outlasts a connection. */
struct history {
	uint32_t last_close; /* the TxID of the peer's CLOSE for the last connection, or 0 */
	bool tesla; /* it fills in ids as Tesla's module does, so its CLOSE does not drain */
	bool real;  /* it has done more than send OPEN */
};

/* Our payloads: those from `oldest` to before `next` are in flight, and the rest are unsent. */
struct outbound {
	struct line *head, *tail;
	struct line *cursor; /* the line to transmit next; NULL for a new one */
	uint32_t oldest, next, held;
	uint32_t window, threshold, growth;
	uint64_t rtt, rtt_variance;
	uint64_t opened_at;	/* when the first OPEN went, or NEVER once it was repeated */
	uint64_t resume_at;	/* until then nothing is sent; NEVER if not paused */
	uint64_t give_up_at;	/* NEVER while we do not wait for the peer */
	uint64_t lenient_until; /* what it refused before that may still be on its way */
	uint8_t pauses, stray_rounds;
	bool wanted;	   /* the user may have more */
	bool announced;	   /* our OPEN is answered */
	bool confirmed;	   /* a payload is acknowledged since */
	bool lenient;	   /* until then, the peer may still be opening */
	bool new_sender;   /* nothing that the present user sent has been answered or replayed */
	bool went_back;	   /* a NACK has caused a replay from `oldest` */
	bool stray;	   /* an answer since the last timeout made no sense */
	bool stalled;	   /* the peer has no room for the oldest */
	bool disowned;	   /* the peer has denied a connection that it had just accepted */
	bool maybe_closed; /* it has repeated its last CLOSE since it answered our OPEN */
	bool turned_away;
};

struct base_conn {
	struct conn conn;
	enum base_state state;
	struct inbound in;
	struct outbound out;
	struct history history;

	uint64_t started_at;
	uint64_t retry_at; /* repeats OPEN, PAYLOAD or CLOSE */
	uint64_t ack_at;   /* answers duplicates */
	uint64_t prompt_at;
	uint64_t close_by;
	uint32_t final;	   /* while closing: the peer's last payload */
	uint32_t close_id; /* the TxID of the peer's CLOSE */
	uint8_t path, backoff, prompts;
	bool final_known;
	bool close_sent;
	bool unsure; /* the peer may have dropped the connection, and then picks new ids */
	bool quiet;

	uint64_t frames_sent, frames_received, frames_replayed;
};

struct base_frame {
	const uint8_t *payload;
	uint32_t length, tx, rx;
	uint8_t opcode, path;
	bool offer; /* an OPEN from a ttpd that asks for the extended protocol */
};

/* One event and all that follows from it. Only its end may remove the connection. */
struct step {
	struct transport *t;
	struct base_conn *c;
	uint64_t now;
	const struct base_frame *frame; /* NULL unless one has arrived */
	uint32_t budget;		/* payloads that may be sent */
	bool blocked;
	int error; /* to be reported to the user */
};

static inline void base_count(const struct step *s, enum base_counter counter)
{
	s->t->base->counters[counter]++;
}

/* Whether `id` is one of the `count` ids from `first` on. */
static inline bool id_within(uint32_t id, uint32_t first, uint32_t count)
{
	return id - first < count;
}

static inline uint32_t outbound_in_flight(const struct base_conn *c)
{
	return c->out.next - c->out.oldest;
}

/* ACK and CLOSE name the last payload, which a restarted peer would take for one of its new ones.
 */
static inline bool inbound_may_acknowledge(const struct base_conn *c)
{
	return !c->in.offered;
}

static inline bool outbound_has_work(const struct base_conn *c)
{
	return c->out.wanted || c->out.head;
}

/* states.c */
void states_run(struct step *s, enum base_event event);
void states_input(struct step *s);
bool states_drained(const struct base_conn *c);

/* handshake.c: opening and closing, mostly as actions of the state table */
void handshake_send_open(struct step *s);
void handshake_repeat_open(struct step *s);
void handshake_note_open(struct step *s);
void handshake_accept_open(struct step *s);
void handshake_refuse_open(struct step *s);
void handshake_answer_open(struct step *s);
void handshake_abandon_close(struct step *s);
void handshake_opened(struct step *s);
void handshake_turned_away(struct step *s);
void handshake_send_close(struct step *s);
void handshake_repeat_close(struct step *s);
void handshake_answer_close(struct step *s);
void handshake_answer_old_close(struct step *s);
void handshake_close_unopened(struct step *s);
void handshake_grant_close(struct step *s);
void handshake_defer_close(struct step *s);
void handshake_finish_close(struct step *s);
void handshake_closed(struct step *s);
void handshake_note_final(struct step *s);
void handshake_extend_close(struct step *s);
void handshake_close_overdue(struct step *s);
bool handshake_close_fits(const struct base_conn *c, const struct base_frame *close);
/* Ends the connection on our side alone. A suspended one resumes with the peer's next payload. */
void handshake_suspend(struct step *s);
/* The same with an error for the user, and one CLOSE in case the peer is still there. */
void handshake_fail(struct step *s, int error);

/* outbound.c */
void outbound_init(struct base_conn *c, uint32_t first_id);
void outbound_transmit(struct step *s);
void outbound_replay(struct step *s);
void outbound_acked(struct step *s);
void outbound_nacked(struct step *s);
void outbound_peer_full(struct step *s);
void outbound_no_link(struct step *s);
void outbound_peer_opens(struct step *s);
/* It has shown that it knows the connection after all. */
void outbound_peer_is_back(struct step *s);
void outbound_stray(struct step *s);
void outbound_timeout(struct step *s);
/* Frees the payloads before `id`. */
void outbound_retire(struct step *s, uint32_t id);
/* Drops what is queued, with an error for the user if there is one to tell. */
void outbound_drop(struct step *s, int error);
/* Sends nothing more until an OPEN of ours is answered; then starts from the oldest payload. */
void outbound_reopen(struct step *s);
void outbound_go_back(struct step *s);
void outbound_pause(struct step *s);
void outbound_await(struct step *s);
void outbound_measure(struct base_conn *c, uint64_t rtt);
/* Arms `retry_at`. */
void outbound_arm(struct step *s);

/* inbound.c */
/* The peer says that its payloads start at `first`. False if it may have lost its state. */
bool inbound_learn_start(struct step *s, uint32_t first);
/* The same from an OPEN_ACK, which does not say whether the connection is a new one. */
void inbound_confirm_start(struct step *s, uint32_t first);
void inbound_payload(struct step *s);
void inbound_closing_payload(struct step *s);
void inbound_no_link(struct step *s);
void inbound_ask(struct step *s);
void inbound_repeat_ack(struct step *s);

/* output.c */
/* An answer goes back the way its frame came, anything else on the connection's path. */
void output_control(struct step *s, enum opcode opcode, uint32_t tx, uint32_t rx);
/* False if the port is full. */
bool output_payload(struct step *s, const struct line *line);
/* Keeps the path if it is usable, unless `another` is asked for. Returns the wire's error. */
int output_choose_path(struct step *s, bool another);
