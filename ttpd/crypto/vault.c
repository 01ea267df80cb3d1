#include "ttpd/crypto/vault.h"

#include <errno.h>
#include <openssl/crypto.h>

#include "common/bytes.h"

/* Control packets are short, so this many stay within the bytes that one key may seal. */
#define CONTROL_PACKETS_MAX (UINT32_C(1) << 30)

bool rings_share(const struct keyring *a, const struct keyring *b, uint32_t id)
{
	return ring_accepts(a, id) && ring_accepts(b, id) &&
	       (!id || !CRYPTO_memcmp(keyring_find(a, id)->bytes, keyring_find(b, id)->bytes,
				      SECRET_SIZE));
}

static void forget(struct cipher **key)
{
	cipher_free(*key);
	*key = NULL;
}

void vault_set(struct vault *vault, const struct keyring *ring)
{
	if (ring->send != vault->ring.send || !rings_share(ring, &vault->ring, ring->send))
		forget(&vault->own);
	forget(&vault->heard);
	explicit_bzero(&vault->ring, sizeof(vault->ring));
	vault->ring = *ring;
}

static void renew_own_key(struct vault *vault, uint32_t node)
{
	const struct secret *secret = keyring_find(&vault->ring, vault->ring.send);
	struct control_name *name = &vault->own_name;

	forget(&vault->own);
	vault->number = 0;
	*name = (struct control_name){ .node = node, .secret = vault->ring.send };
	if (secret && cipher_random(&name->salt, SALT_SIZE))
		vault->own = schedule_control_key(secret, (struct party){ node, &name->salt });
}

uint32_t vault_seal(struct vault *vault, uint32_t source, uint32_t destination, uint8_t *packet,
		    uint8_t *end)
{
	struct octets body = { packet + PACKET_HEADER, (size_t)(end - packet) - PACKET_HEADER };

	if (!vault->own || vault->number == CONTROL_PACKETS_MAX)
		renew_own_key(vault, source);
	if (!vault->own)
		return 0;
	put32(packet + PACKET_NUMBER, ++vault->number);

	uint8_t *tag =
		mempcpy(put32(end, vault->own_name.secret), &vault->own_name.salt, SALT_SIZE);

	return schedule_seal(vault->own, destination, packet, body, tag)
		       ? (uint32_t)(tag + CIPHER_TAG - packet)
		       : 0;
}

int vault_open(struct vault *vault, uint32_t source, uint32_t destination, struct octets packet,
	       struct control_name *name, uint8_t *body)
{
	uint32_t length = (uint32_t)packet.length - PACKET_HEADER - CONTROL_TRAILER;
	const uint8_t *trailer = packet.bytes + PACKET_HEADER + length;

	*name = (struct control_name){ .node = source, .secret = get32(trailer) };
	memcpy(&name->salt, trailer + 4, SALT_SIZE);

	const struct secret *secret = keyring_find(&vault->ring, name->secret);

	if (!secret)
		return -ENOKEY;
	if (!vault->heard || memcmp(name, &vault->heard_name, sizeof(*name)) != 0) {
		cipher_free(vault->heard);
		vault->heard = schedule_control_key(secret, (struct party){ source, &name->salt });
		vault->heard_name = *name;
	}
	if (!vault->heard)
		return -ENOMEM;
	return schedule_open(vault->heard, destination, packet.bytes, length,
			     trailer + 4 + SALT_SIZE, body)
		       ? (int)length
		       : -EBADMSG;
}
