/*
 * TTP for one node: base connections for any TTPoE peer, and extended ones between daemons.
 * It has no I/O and no clock. Packets and the time go in; packets and a deadline come out.
 *
 * Payloads are pulled from the user at the moment a port can take them. So small messages share a
 * frame exactly when a queue has formed, and urgent ones never wait behind a backlog.
 */
#pragma once

#include "ttpd/transport/report.h"
#include "ttpd/transport/wire.h"

/* Whoever waits on a peer gives up after this much silence. */
#define SILENCE_LIMIT (8 * SEC)

struct keyring;
struct transport;

/*
 * What the extended transport keeps about a peer across connections. Payloads on each channel
 * arrive once and in order, until `restarted` or `failed` is called.
 */
struct peer;

/* Callbacks may call the peer_ functions and transport_wake(), and no others. */
struct transport_user {
	/* Writes up to `room` bytes and returns how many. Sets *more if it has more to send now. */
	uint32_t (*fill)(struct transport_user *user, struct peer *peer, unsigned vc,
			 uint8_t *payload, uint32_t room, bool *more);
	void (*deliver)(struct transport_user *user, struct peer *peer, unsigned vc,
			const uint8_t *payload, uint32_t length);
	/* The peer has lost its state. What was in flight is gone, but new payloads will arrive. */
	void (*restarted)(struct transport_user *user, struct peer *peer);
	/* The peer cannot be reached, and is freed on return, held or not. */
	void (*failed)(struct transport_user *user, struct peer *peer, int error);

	/* Writes one payload of up to BASE_PAYLOAD_MAX bytes. 0: nothing until the next wake. */
	uint32_t (*raw_fill)(struct transport_user *user, uint32_t node, unsigned vc,
			     uint8_t *payload);
	/* False if there is no room for it, or nobody to take it. */
	bool (*raw_deliver)(struct transport_user *user, uint32_t node, unsigned vc,
			    const uint8_t *payload, uint32_t length);
	/* The oldest payload, of `length` bytes, is acknowledged. */
	void (*raw_acked)(struct transport_user *user, uint32_t node, unsigned vc, uint32_t length);
	/* Unacknowledged payloads are dropped, and the last wake is forgotten. */
	void (*raw_failed)(struct transport_user *user, uint32_t node, unsigned vc, int error);

	bool flows_only; /* it has no remote memory, and so offers the version before that */
};

int transport_create(struct transport **created, const struct transport_config *config,
		     struct wire *wire, struct transport_user *user);
void transport_destroy(struct transport *t);

void transport_input(struct transport *t, const struct wire_address *from, const uint8_t *packet,
		     uint32_t length, uint64_t now);
/* Whether the last packet was sealed and no replay, so that the way it came can be believed. */
bool transport_input_was_fresh(const struct transport *t);
/* Runs the timers that are due and sends one batch. Returns whether it did anything. */
bool transport_run(struct transport *t, uint64_t now);
/* When transport_run() is due: 0 for at once. It does not count waiting for a full port. */
uint64_t transport_deadline(const struct transport *t);

void transport_routes_changed(struct transport *t, uint64_t now);
/* Drops every connection and fails every peer, without a word on the wire. */
void transport_reset(struct transport *t, int error);
/* Closes every connection but base ones in mid-transfer. Nothing is lost: they open anew. */
void transport_close_connections(struct transport *t, uint64_t now);
void transport_set_connections(struct transport *t, uint32_t connections);
/*
 * Copies the ring. From now on everything goes under its `send`: connections open anew where they
 * must, and lose nothing. Base TTP cannot be sealed, and fails with -ENOPROTOOPT.
 */
void transport_set_keys(struct transport *t, const struct keyring *ring, uint64_t now);

/* Finds or makes the peer. Fails with -EACCES, -ENETDOWN or -ENOBUFS. */
int transport_peer(struct transport *t, uint32_t node, struct peer **found, uint64_t now);
uint32_t peer_node(const struct peer *peer);
/* The newest version of the protocol that both speak. Known by the time that `fill` is called. */
unsigned peer_version(const struct peer *peer);
/* While the user's state is attached, the peer is kept, and probed when it is quiet. */
void peer_hold(struct peer *peer, void *state);
void peer_release(struct peer *peer);
void *peer_state(const struct peer *peer);
/* Gives the peer up: `failed` will be called. */
void peer_fail(struct transport *t, struct peer *peer, int error);
/* The user has something to send: `fill` will be called. */
void transport_wake(struct transport *t, struct peer *peer, unsigned vc);

/*
 * The same for base TTP, opening the connection if need be: `raw_fill` or `raw_failed` will be
 * called. -EAGAIN while the table has no room: try again shortly. Also -EACCES, -ENETDOWN
 * and -ENOPROTOOPT.
 */
int transport_raw_wake(struct transport *t, uint32_t node, unsigned vc, uint64_t now);

/* Before a new sender's first wake: a restart of the peer since the last one is then no error. */
void transport_raw_begin(struct transport *t, uint32_t node, unsigned vc);

void transport_counters(const struct transport *t, counter_visitor *visit, void *context);
void transport_connections(const struct transport *t, connection_visitor *visit, void *context);
const struct histogram *transport_round_trips(const struct transport *t);
