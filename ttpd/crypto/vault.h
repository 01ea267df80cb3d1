/* One transport's secrets, and the keys of the packets that belong to no connection. */
#pragma once

#include "ttpd/crypto/schedule.h"

/* What follows the body of such a packet: the secret's id, the sender's salt, and the tag. */
#define CONTROL_TRAILER (4 + SALT_SIZE + CIPHER_TAG)

/* Names a control key. */
struct control_name {
	uint32_t node, secret;
	struct salt salt;
};

/* Zeroed, it has no secret. */
struct vault {
	struct keyring ring;

	struct cipher *own; /* NULL until it is needed */
	struct control_name own_name;
	uint32_t number; /* of the last packet that it sealed */

	struct cipher
		*heard; /* the last that was needed, since a handshake brings several packets */
	struct control_name heard_name;
};

/* Plain text is secret 0. */
static inline bool ring_accepts(const struct keyring *ring, uint32_t id)
{
	return id ? keyring_find(ring, id) != NULL : !ring->strict;
}

/* Whether both accept `id`, and mean the same by it. */
bool rings_share(const struct keyring *a, const struct keyring *b, uint32_t id);

/* Wipes all that came from secrets which the new ring lacks. */
void vault_set(struct vault *vault, const struct keyring *ring);

/*
 * Numbers and seals the packet, whose body stops at `end`. Returns its length, or 0 if there is no
 * secret to send with or OpenSSL fails.
 */
uint32_t vault_seal(struct vault *vault, uint32_t source, uint32_t destination, uint8_t *packet,
		    uint8_t *end);
/*
 * Writes the body to `body`, and returns its length; or -EBADMSG, -ENOKEY (no such secret), or
 * -ENOMEM. The packet holds at least a header and a trailer.
 */
int vault_open(struct vault *vault, uint32_t source, uint32_t destination, struct octets packet,
	       struct control_name *name, uint8_t *body);
