/*
 * The receiving end of a flow. It lends the sender credit against room in the application's inbox,
 * so whatever arrives has a place, and a slow reader holds back its own senders and nobody else.
 */
#pragma once

#include "ttpd/session/app.h"
#include "ttpd/session/chunk.h"
#include "ttpd/session/placement.h"
#include "ttpd/session/session.h"

/* The daemon itself takes what is sent here, which is how a ping is answered. */
#define SERVICE_DAEMON 0

struct inbound {
	struct session *session; /* NULL once the flow has ended */
	struct app *app;	 /* NULL for SERVICE_DAEMON, and once the application has closed */
	struct list in_session, in_app, answering;
	struct record record; /* the header for its bytes */
	uint32_t remote;      /* the sender's handle */
	uint8_t owed;	      /* the chunk_type to send next */
	uint8_t refusal;
	bool closed, to_daemon;

	/* All its credit: with the sender or on the way, in the inbox, or freed and not lent again.
	 */
	uint32_t window;
	uint32_t lent, freed;
	uint64_t received, taken;
	uint64_t flush_at; /* NEVER if none is asked for */
	struct placement placement;
};

/* By its record's sender, which is also its handle. NULL if there is no such item. */
static inline struct inbound *inbound_of(const struct sessions *sessions, uint32_t sender)
{
	return pool_item(&sessions->inbounds, sender >> sessions->part.sender_bits);
}

/* Writes a chunk for the flow that `answering` belongs to, and returns its end. */
uint8_t *inbound_write(struct sessions *sessions, struct list *answering, uint8_t *at);
/* False if the chunk breaks the protocol. */
bool inbound_read(struct sessions *sessions, struct session *session, struct chunk *chunk);

void inbound_record_taken(struct sessions *sessions, const struct record *record);
void inbound_close_app(struct sessions *sessions, struct app *app);
void inbound_fail_session(struct sessions *sessions, struct session *session, int error);
