#include "ttpd/crypto/schedule.h"

#include "common/bytes.h"

#define CONNECTION_LABEL "ttp-fabric 1 connection"
#define CONTROL_LABEL	 "ttp-fabric 1 control"
#define INFO_MAX	 64

static uint8_t *put_label(uint8_t *info, const char *label, const struct secret *secret)
{
	return put32(mempcpy(info, label, strlen(label)), secret->id);
}

static struct cipher *derive(const struct secret *secret, struct octets salt, const uint8_t *info,
			     const uint8_t *end)
{
	return cipher_derive((struct octets){ secret->bytes, SECRET_SIZE }, salt,
			     (struct octets){ info, (size_t)(end - info) });
}

struct cipher *schedule_connection_key(const struct secret *secret, struct party from,
				       struct party to, unsigned vc)
{
	uint8_t salt[2 * SALT_SIZE], info[INFO_MAX];
	uint8_t *end = put_label(info, CONNECTION_LABEL, secret);

	memcpy(mempcpy(salt, from.random, SALT_SIZE), to.random, SALT_SIZE);
	end = put8(put24(put24(end, from.node), to.node), (uint8_t)vc);
	return derive(secret, (struct octets){ salt, sizeof(salt) }, info, end);
}

struct cipher *schedule_control_key(const struct secret *secret, struct party from)
{
	uint8_t info[INFO_MAX];
	uint8_t *end = put24(put_label(info, CONTROL_LABEL, secret), from.node);

	return derive(secret, (struct octets){ from.random->bytes, SALT_SIZE }, info, end);
}

static void make_nonce(uint8_t nonce[CIPHER_NONCE], uint32_t destination, const uint8_t *packet)
{
	put64(put32(nonce, destination), get32(packet + PACKET_NUMBER));
}

bool schedule_seal(struct cipher *key, uint32_t destination, uint8_t *packet, struct octets body,
		   uint8_t *tag)
{
	uint8_t nonce[CIPHER_NONCE];

	packet[PACKET_OPCODE] |= PACKET_SEALED;
	make_nonce(nonce, destination, packet);
	return cipher_seal(key, nonce, (struct octets){ packet, PACKET_HEADER }, body,
			   packet + PACKET_HEADER, tag);
}

bool schedule_open(struct cipher *key, uint32_t destination, const uint8_t *packet, uint32_t length,
		   const uint8_t *tag, uint8_t *to)
{
	uint8_t nonce[CIPHER_NONCE];

	make_nonce(nonce, destination, packet);
	return cipher_open(key, nonce, (struct octets){ packet, PACKET_HEADER },
			   (struct octets){ packet + PACKET_HEADER, length }, to, tag);
}
