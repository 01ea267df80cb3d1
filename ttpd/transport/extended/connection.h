/* An extended connection: one channel to another ttpd. docs/protocol.md has the wire format. */
#pragma once

#include "ttpd/transport/extended/peer.h"
#include "ttpd/transport/extended/receiver.h"
#include "ttpd/transport/extended/sender.h"

enum connection_state {
	CONNECTION_LISTENING, /* new, or it has answered an offer and awaits the first packet */
	CONNECTION_OFFERING,
	CONNECTION_OPEN,
};

struct handshake {
	uint32_t nonce;	   /* ours, for the next opening */
	uint32_t bindings; /* the peer's count when that was drawn */
	/*
	 * The last offer that we answered. It may be stale, so it changes nothing until it is
	 * proved. With a key in either direction, only a proved one is kept, while it lacks a
	 * place.
	 */
	struct offer pending;
	bool has_pending;
	bool has_random;
	struct salt random;    /* goes with the nonce, and so serves one opening at most */
	uint32_t remote_nonce; /* of the current opening */
	uint64_t offered_at, repeat_at;
	uint8_t attempts, base_answers;
};

struct connection {
	struct conn conn;
	struct transport *transport;
	struct peer *peer;
	enum connection_state state;
	uint32_t tag;
	uint32_t last_number;
	uint16_t max_packet;
	uint64_t placed_at; /* in the table; opening again does not renew its turn */
	uint64_t frames_sent, frames_received, frames_replayed;

	struct handshake handshake;
	struct receiver receiver;
	struct sender sender;
	struct connection_keys keys;
};

extern const struct conn_ops extended_ops;

void extended_input(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		    uint32_t length, uint64_t now);
/* The steps of that which sealed packets share. The packet's channel is a valid one. */
void extended_control(struct transport *t, const struct wire_address *from, struct packet *packet,
		      uint64_t now);
/* The open connection with the packet's tag. NULL if the packet has been dropped. */
struct connection *connection_for(struct transport *t, const struct wire_address *from,
				  const struct packet *packet, uint64_t now);
void connection_input(struct transport *t, struct connection *c, struct packet *packet,
		      unsigned path, uint64_t now);
/* Goes back the way that `from` came. */
void connection_send_gone(struct transport *t, const struct wire_address *from, unsigned vc,
			  uint32_t tag);
/* Whether this base packet answers our offer: the sign of a peer that has no extensions. */
bool extended_takes_base_answer(struct transport *t, uint32_t node, unsigned vc, unsigned opcode);

struct connection *connection_add(struct transport *t, struct peer *peer, unsigned vc, bool ours,
				  uint64_t now);
void connection_remove(struct transport *t, struct connection *c);
void connection_drop_lines(struct transport *t, struct connection *c);

/* In handshake.c. */
void handshake_init(struct transport *t, struct connection *c);
void handshake_offer(struct transport *t, struct connection *c, uint64_t now);
void handshake_input(struct transport *t, const struct wire_address *from, struct packet *packet,
		     struct connection *c, uint64_t now);
/* The packet bears the tag of the pending offer. False if the connection cannot open yet. */
bool handshake_confirm(struct transport *t, struct connection *c, unsigned path, uint64_t now);

static inline uint8_t *connection_reserve(struct transport *t, const struct connection *c,
					  unsigned path, enum wire_class kind)
{
	const struct wire_address to = { c->conn.peer, (uint8_t)path, true,
					 c->conn.vc == VC_URGENT };

	return transport_reserve(t, &to, kind);
}

/* Takes the next packet number, and returns where the body goes. */
static inline uint8_t *connection_header(struct connection *c, uint8_t *packet, enum opcode opcode,
					 uint32_t tx_id)
{
	struct packet header = {
		.opcode = opcode,
		.vc = c->conn.vc,
		.tag = c->tag,
		.number = ++c->last_number,
		.tx_id = tx_id,
		.rx_id = c->peer->next_rx_id[c->conn.vc],
	};

	return packet_write_header(packet, &header);
}

static inline void connection_commit(struct transport *t, struct connection *c, uint8_t *packet,
				     uint8_t *end)
{
	c->frames_sent++;
	if (unlikely(c->keys.out))
		sealing_commit(t, c, packet, packet + PACKET_HEADER,
			       (uint32_t)(end - packet) - PACKET_HEADER);
	else
		transport_commit(t, packet_seal(packet, end, c->peer->crc_out));
}
