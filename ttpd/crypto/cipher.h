/* AES-256-GCM and HKDF-SHA-256, from OpenSSL. One thread at a time may use a cipher. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CIPHER_KEY   32
#define CIPHER_NONCE 12
#define CIPHER_TAG   16

struct octets {
	const uint8_t *bytes;
	size_t length;
};

/* One key, for sealing or for opening. */
struct cipher;

/* Whether OpenSSL has both algorithms. The first call takes milliseconds: keep it off a worker. */
bool cipher_available(void);
/* False if the kernel gives none. */
bool cipher_random(void *bytes, size_t length);

/* The cipher whose key is HKDF(secret, salt, info). NULL if OpenSSL fails, as without memory. */
struct cipher *cipher_derive(struct octets secret, struct octets salt, struct octets info);
/* Wipes the key. Harmless for NULL. */
void cipher_free(struct cipher *cipher);

/* `header` is only authenticated. `to` is either the text's own place, or does not overlap it. */
bool cipher_seal(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE], struct octets header,
		 struct octets text, uint8_t *to, uint8_t tag[CIPHER_TAG]);
/* On failure `to` holds bytes that nobody may see or use. */
bool cipher_open(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE], struct octets header,
		 struct octets text, uint8_t *to, const uint8_t tag[CIPHER_TAG]);
