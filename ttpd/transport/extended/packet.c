#include "ttpd/transport/extended/packet.h"

#include <errno.h>

#include "common/util.h"
#include "ttpd/transport/extended/checksum.h"

#define OFFER_MARK 0x58545450 /* "XTTP": Tesla has claimed no extension type that is a letter */

uint32_t packet_crc_seed(uint32_t source, uint32_t destination)
{
	uint8_t ids[6];

	put24(put24(ids, source), destination);
	return checksum_update(UINT32_MAX, ids, sizeof(ids));
}

bool packet_read(struct packet *packet, const uint8_t *bytes, uint32_t length, uint32_t crc_seed)
{
	if (length < PACKET_OVERHEAD || length > PACKET_MAX)
		return false;
	uint32_t covered = length - PACKET_CRC;

	if (~checksum_update(crc_seed, bytes, covered) != get32(bytes + covered))
		return false;
	*packet = packet_read_header(bytes);
	packet->body =
		(struct reader){ .at = bytes + PACKET_HEADER, .left = covered - PACKET_HEADER };
	return true;
}

uint8_t *packet_write_header(uint8_t *bytes, const struct packet *packet)
{
	bytes[PACKET_OPCODE] = packet->opcode;
	bytes[PACKET_VC] = packet->vc;
	put32(bytes + PACKET_TAG, packet->tag);
	put32(bytes + PACKET_NUMBER, packet->number);
	put32(bytes + PACKET_TX_ID, packet->tx_id);
	return put32(bytes + PACKET_RX_ID, packet->rx_id);
}

uint32_t packet_seal(uint8_t *bytes, uint8_t *end, uint32_t crc_seed)
{
	uint32_t covered = (uint32_t)(end - bytes);

	put32(end, ~checksum_update(crc_seed, bytes, covered));
	return covered + PACKET_CRC;
}

uint32_t packet_seal_copy(uint8_t *bytes, const uint8_t *body, uint32_t length, uint32_t crc_seed)
{
	uint32_t state = checksum_update(crc_seed, bytes, PACKET_HEADER);

	put32(bytes + PACKET_HEADER + length,
	      ~checksum_copy(state, bytes + PACKET_HEADER, body, length));
	return length + PACKET_OVERHEAD;
}

bool packet_has_offer(const uint8_t *bytes, uint32_t length)
{
	unsigned opcode = bytes[PACKET_OPCODE] & PACKET_OPCODE_MASK;

	return (opcode == OP_OPEN || opcode == OP_OPEN_ACK) &&
	       length >= PACKET_HEADER + sizeof(uint32_t) &&
	       get32(bytes + PACKET_HEADER) == OFFER_MARK;
}

int offer_read(struct offer *offer, struct reader *body)
{
	uint32_t mark = read32(body);
	unsigned oldest = read8(body), newest = read8(body);

	offer->max_packet = read16(body);
	offer->token = read64(body);
	offer->nonce = read32(body);
	offer->echo = read32(body);
	offer->version = (uint8_t)MIN(newest, EXTENDED_NEWEST);
	offer->has_random = body->left >= 2 * sizeof(struct salt);
	if (offer->has_random) {
		memcpy(&offer->random, read_bytes(body, SALT_SIZE), SALT_SIZE);
		memcpy(&offer->random_echo, read_bytes(body, SALT_SIZE), SALT_SIZE);
	}
	/* Bytes after these are for later versions. */
	if (body->failed || mark != OFFER_MARK || offer->max_packet < PACKET_MIN_LIMIT)
		return -EBADMSG;
	return MAX(oldest, EXTENDED_OLDEST) <= offer->version ? 0 : -EPROTONOSUPPORT;
}

uint8_t *offer_write(uint8_t *body, const struct offer *offer)
{
	body = put32(body, OFFER_MARK);
	body = put8(put8(body, EXTENDED_OLDEST),
		    offer->oldest_only ? EXTENDED_OLDEST : EXTENDED_NEWEST);
	body = put16(body, offer->max_packet);
	body = put64(body, offer->token);
	body = put32(put32(body, offer->nonce), offer->echo);
	if (!offer->has_random)
		return body;
	return mempcpy(mempcpy(body, &offer->random, SALT_SIZE), &offer->random_echo, SALT_SIZE);
}
