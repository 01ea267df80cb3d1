/*
 * The sending end of a flow. It sends no bytes until the receiver has accepted it, so a flow that
 * is still opening survives the peer's restart, and a refusal loses nothing on the way.
 */
#pragma once

#include "ttpd/session/chunk.h"
#include "ttpd/session/flow.h"
#include "ttpd/session/session.h"

enum outbound_state {
	OUTBOUND_NEW,
	OUTBOUND_OPENING,
	OUTBOUND_OPEN,
};

struct outbound {
	struct flow flow;
	struct session *session; /* NULL while the item is free */
	struct user *user;
	struct list in_session, sending, active;
	enum outbound_state state;
	uint8_t vc;
	uint16_t service, source_service;
	uint32_t remote; /* the receiver's handle */

	uint32_t credit, to_return;
	int32_t turn_left; /* bytes */
	uint64_t sent_at_tick;
	uint64_t taken;
	uint64_t asked_for, asked_at; /* the last CHUNK_FLUSH */
};

extern const struct flow_ops outbound_flow_ops;

/* Writes a chunk for the flow that `sending` belongs to, and returns its end. */
uint8_t *outbound_write(struct sessions *sessions, struct list *sending, uint8_t *at,
			const uint8_t *end);
/* False if the chunk breaks the protocol. */
bool outbound_read(struct sessions *sessions, struct session *session, struct chunk *chunk);

void outbound_restart_session(struct sessions *sessions, struct session *session);
void outbound_fail_session(struct sessions *sessions, struct session *session, int error);
void outbound_tick(struct sessions *sessions);
