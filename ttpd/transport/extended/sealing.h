/*
 * Encryption's place in the transport: which key a packet needs, and what is refused. Each
 * direction of a connection goes by its sender's secret, so while a pod is being changed one may be
 * sealed and the other plain.
 */
#pragma once

#include "ttpd/crypto/replay.h"
#include "ttpd/transport/core.h"
#include "ttpd/transport/extended/packet.h"

#define SEALED_OVERHEAD (PACKET_HEADER + CIPHER_TAG)

struct connection;
struct peer;

/* Of one opening of a connection. A direction with no cipher is plain. */
struct connection_keys {
	struct cipher *out, *in;
	uint32_t in_secret;
	uint32_t answer_number; /* of the peer's OPEN_ACK, under its control key */
	uint64_t wear;
	struct replay replay;
};

/* A peer's control packets, under the last key of its that is known to be live. */
struct control_history {
	struct control_name name;
	struct replay replay;
};

/* False if OpenSSL fails, and then `keys` holds nothing. */
bool sealing_derive(struct transport *t, const struct connection *c, const struct offer *offer,
		    struct connection_keys *keys);
void sealing_forget(struct connection_keys *keys);
/* Whether the connection must open anew, for a fresh key. */
bool sealing_is_worn(const struct transport *t, const struct connection_keys *keys);

/* Seals and sends a connection's packet. The body is behind the header, or elsewhere. */
void sealing_commit(struct transport *t, struct connection *c, uint8_t *packet, const uint8_t *body,
		    uint32_t length);
/* Sends an offer, GONE, ALIVE or ALIVE_ACK, whose body stops at `end`: sealed, or with a CRC. */
void control_commit(struct transport *t, uint32_t node, uint8_t *packet, uint8_t *end);

/* extended_input() for a node that has keys. */
void sealing_input(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		   uint32_t length, uint64_t now);
/* Drops a packet that this node has no key for, or that is plain and must not be. */
void sealing_refuse(struct transport *t, const struct wire_address *from, const uint8_t *bytes,
		    enum transport_counter reason, uint64_t now);
/* The control packet that is being input has echoed a fresh challenge of ours. */
void sealing_proved(struct transport *t, struct peer *peer, const struct packet *packet);

void sealing_set_keys(struct transport *t, const struct keyring *ring, uint64_t now);
