#include "ttpd/port/tagger.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "ttpd/link/hello.h"

#define OFFSET_NONCE 4
#define OFFSET_TAG   28
#define TAG_SIZE     16

_Static_assert(OFFSET_TAG + TAG_SIZE == STAMP_SIZE, "the tag ends the stamp");

void tagger_close(struct tagger *tagger)
{
	EVP_CIPHER_CTX_free(tagger->cipher);
	explicit_bzero(tagger, sizeof(*tagger));
}

static bool load(struct tagger *tagger, const struct secret *secret)
{
	if (tagger->cipher && !CRYPTO_memcmp(&tagger->loaded, secret, sizeof(*secret)))
		return true;

	const EVP_CIPHER *kind = tagger->cipher ? NULL : EVP_aes_256_gcm();

	if (!tagger->cipher)
		tagger->cipher = EVP_CIPHER_CTX_new();
	if (!tagger->cipher ||
	    !EVP_EncryptInit_ex(tagger->cipher, kind, NULL, secret->bytes, NULL)) {
		tagger_close(tagger);
		return false;
	}
	tagger->loaded = *secret;
	return true;
}

static size_t stamp_offset(const uint8_t *bytes)
{
	return (size_t)get16(bytes + HELLO_OFFSET_LENGTH) - HELLO_CRC_SIZE - STAMP_SIZE;
}

static bool compute(struct tagger *tagger, const struct secret *secret, const uint8_t *bytes,
		    uint8_t tag[TAG_SIZE])
{
	size_t at = stamp_offset(bytes);
	int length;

	return load(tagger, secret) &&
	       EVP_EncryptInit_ex(tagger->cipher, NULL, NULL, NULL, bytes + at + OFFSET_NONCE) &&
	       EVP_EncryptUpdate(tagger->cipher, NULL, &length, bytes, (int)(at + OFFSET_TAG)) &&
	       EVP_EncryptFinal_ex(tagger->cipher, tag, &length) &&
	       EVP_CIPHER_CTX_ctrl(tagger->cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) > 0;
}

static uint8_t *put_nonce(uint8_t *at, struct nonce nonce)
{
	return put64(put32(at, nonce.run), nonce.count);
}

void tagger_write(struct tagger *tagger, const struct keyring *ring, const struct stamp *stamp,
		  uint8_t *bytes)
{
	const struct secret *secret = keyring_find(ring, ring->send);
	uint8_t *at = put32(bytes + stamp_offset(bytes), ring->send);
	uint8_t *tag = put_nonce(put_nonce(at, stamp->own), stamp->echo), *crc = tag + TAG_SIZE;

	if (!secret || !stamp->own.run || !compute(tagger, secret, bytes, tag))
		memset(tag, 0, TAG_SIZE);
	put32(crc, hello_checksum(bytes, (size_t)(crc - bytes)));
}

enum port_counter tagger_read(struct tagger *tagger, const struct keyring *ring,
			      const uint8_t *bytes, bool stamped, struct stamp *stamp)
{
	if (!stamped)
		return PORT_CONTROL_UNTAGGED;

	const uint8_t *at = bytes + stamp_offset(bytes);
	const struct secret *secret = keyring_find(ring, get32(at));
	uint8_t tag[TAG_SIZE];

	if (!secret)
		return PORT_DROP_CONTROL_KEY;
	if (!compute(tagger, secret, bytes, tag) || CRYPTO_memcmp(tag, at + OFFSET_TAG, TAG_SIZE))
		return PORT_DROP_CONTROL_TAG;
	at += OFFSET_NONCE;
	*stamp = (struct stamp){ { get32(at), get64(at + 4) }, { get32(at + 12), get64(at + 16) } };
	return PORT_ACCEPT;
}
