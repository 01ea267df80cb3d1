/* The key schedule of docs/security.md, and how a packet is sealed under one of its keys. */
#pragma once

#include "common/frame.h"
#include "common/keyring.h"
#include "ttpd/crypto/cipher.h"

#define SALT_SIZE 16

struct salt {
	uint8_t bytes[SALT_SIZE];
};

/* One end of a connection, and the randomness that it drew for this opening. */
struct party {
	uint32_t node;
	const struct salt *random;
};

/* For one direction of one opening. These two return NULL as cipher_derive() does. */
struct cipher *schedule_connection_key(const struct secret *secret, struct party from,
				       struct party to, unsigned vc);
/* For all that one sender says outside connections, to any peer, while it keeps this salt. */
struct cipher *schedule_control_key(const struct secret *secret, struct party from);

/*
 * The packet's header is written, and has a number that this key has never sealed. The body goes
 * behind it, from wherever it is, and the tag to `tag`.
 */
bool schedule_seal(struct cipher *key, uint32_t destination, uint8_t *packet, struct octets body,
		   uint8_t *tag);
/* The packet's body has `length` bytes, which go to `to`. */
bool schedule_open(struct cipher *key, uint32_t destination, const uint8_t *packet, uint32_t length,
		   const uint8_t *tag, uint8_t *to);
