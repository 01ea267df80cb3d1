/*
 * The stamp on a hello, a probe, a hint or a notice, which ends just before its CRC:
 *
 *    0 key id (4)   4 the sender's run (4) and count (8)   16 the echo of both (12)   28 tag (16)
 *
 * The tag is AES-256-GMAC of all before it, with the run and count as the IV. OpenSSL's HMAC would
 * allocate for each frame.
 */
#pragma once

#include <openssl/types.h>

#include "common/keyring.h"
#include "ttpd/link/freshness.h"
#include "ttpd/port/counters.h"

/* One for each worker. It starts zeroed. */
struct tagger {
	EVP_CIPHER_CTX *cipher;
	struct secret loaded;
};

void tagger_close(struct tagger *tagger);

/* Fills the room that an encoder has left, and renews the CRC. On failure the frame has no valid
 * tag. */
void tagger_write(struct tagger *tagger, const struct keyring *ring, const struct stamp *stamp,
		  uint8_t *bytes);
/* For a frame that has been decoded, and is `stamped` or not. Sets `stamp` if it is accepted. */
enum port_counter tagger_read(struct tagger *tagger, const struct keyring *ring,
			      const uint8_t *bytes, bool stamped, struct stamp *stamp);
