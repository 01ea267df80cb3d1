/*
 * What outlives a peer's connections: who it is, where each channel's ids stand, and whether it
 * is alive. Because the ids carry on, a connection can go at any moment with nothing delivered
 * twice.
 *
 * Each side names its state with a token, which it never uses again once that state is lost.
 */
#pragma once

#include "ttpd/transport/core.h"
#include "ttpd/transport/extended/sealing.h"

struct connection;

struct peer {
	uint32_t node;
	uint32_t crc_out, crc_in;
	uint32_t next_tx_id[VC_COUNT], next_rx_id[VC_COUNT];
	struct connection *connections[VC_COUNT];
	struct line *parked[VC_COUNT]; /* unacknowledged, from a connection that was evicted */
	uint8_t wanted; /* a bit for each channel on which the user has something to send */
	void *state;

	uint64_t token, remote_token;
	bool bound; /* to remote_token */
	uint8_t version;
	/* Counts changes of remote_token. An answer to a question from before one proves nothing.
	 */
	uint32_t bindings;

	uint64_t heard_at; /* the last proof that frames pass both ways */
	uint64_t asked_at;
	uint64_t challenge; /* a plain ALIVE has room only for the low half */
	uint32_t unanswered;
	uint64_t refused_at; /* the last packet in its name that our keys did not fit */
	int error;

	struct timer timer;
	struct peer *hash_next;
	struct list all;
	struct control_history control;
};

struct peers *peers_create(uint64_t seed);
void peers_destroy(struct peers *peers);
void peers_fail_all(struct transport *t, int error);
void peers_routes_changed(struct transport *t);
/* NULL if nothing is kept about that node. */
struct peer *peer_find(const struct transport *t, uint32_t node);

/*
 * The connection `proof` has shown that the peer now goes by `token`. If it was known by another,
 * its other connections are dropped, and the user is told.
 */
void peer_bind(struct transport *t, struct peer *peer, uint64_t token, struct connection *proof);
/* One of its connections is gone: the peer gets another if it needs one, or may go too. */
void peer_review(struct transport *t, struct peer *peer);
/* The route, with a peer that may no longer be reached failed on the way. False if there is none.
 */
bool peer_route(struct transport *t, struct peer *peer, struct wire_route *route);

/* ALIVE and ALIVE_ACK need no connection. */
void peer_input_alive(struct transport *t, const struct wire_address *from, struct packet *packet,
		      uint64_t now);
