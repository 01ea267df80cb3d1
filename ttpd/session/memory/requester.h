/*
 * The half of a lane that sends requests. It sends one only when the responder has granted room for
 * its response, so a responder never has to hold a request back, or anything behind it.
 */
#pragma once

#include "ttpd/session/memory/flit.h"
#include "ttpd/session/memory/piece.h"
#include "ttpd/session/round.h"

enum requester_state {
	REQUESTER_CLOSED,
	REQUESTER_NEW, /* it has pieces, and is about to ask for room */
	REQUESTER_OPENING,
	REQUESTER_OPEN,
	REQUESTER_CLOSING,
};

struct requester {
	enum requester_state state;
	bool used; /* since the last tick */
	/* Queues with unsent pieces: those to try in turn, and those that wait for a response. */
	struct round ready;
	struct list stalled;
	struct queue relays;

	struct piece *writing; /* a long write: no request goes until all its data has */
	bool announced;	       /* its request has left the writer */

	uint32_t room;
	uint16_t unanswered, long_reads, copies, next_tag;
	struct piece *pieces[FLIT_TAGS];
};

void requester_init(struct requester *requester);
/* The queue has its first unsent piece. */
void requester_add(struct sessions *sessions, struct lane *lane, struct queue *queue);
void requester_fail(struct sessions *sessions, struct lane *lane, int error);
void requester_tick(struct sessions *sessions, struct lane *lane);

static inline bool requester_has_field(const struct requester *requester)
{
	if (likely(requester->state == REQUESTER_OPEN))
		return !round_is_empty(&requester->ready) && !requester->writing;
	return requester->state == REQUESTER_NEW || requester->state == REQUESTER_CLOSING;
}

/* Puts a request with its guards, or flow control, into the lane's writer. False if it has none. */
bool requester_put(struct sessions *sessions, struct lane *lane);
/* Writes a CHUNK_WRITE_DATA if it has one, and returns its end. */
uint8_t *requester_write_data(struct sessions *sessions, struct lane *lane, uint8_t *at,
			      const uint8_t *end);

/* These are false if the peer breaks the protocol. */
bool requester_granted(struct lane *lane, uint32_t room);
bool requester_answered(void *context, const struct flit_response *response, const uint8_t *data);
bool requester_read_data(struct sessions *sessions, struct lane *lane, uint16_t tag,
			 const uint8_t *bytes, uint32_t length);
