/* Extended packets: the header, the checksum, and the offer that opens a connection. */
#pragma once

#include "common/bytes.h"
#include "common/frame.h"
#include "ttpd/crypto/vault.h"

#define PACKET_CRC	4
#define PACKET_OVERHEAD (PACKET_HEADER + PACKET_CRC)
/* The least that a route must carry. Every control packet fits. */
#define PACKET_MIN_LIMIT 256

/* Version 2 only adds chunks to the sessions. */
#define EXTENDED_OLDEST 1
#define EXTENDED_NEWEST 2
/* Ids and packet numbers start just short of wrapping, so that the wrap is in everyday use. */
#define FIRST_ID 0xffffffc0U

struct packet {
	uint8_t opcode, vc;
	uint32_t tag;	 /* names one opening of a connection */
	uint32_t number; /* new for every transmission */
	uint32_t tx_id, rx_id;
	struct reader body;
	const struct control_name *sealed_by; /* of a control packet; NULL if it came plain */
};

/* The others are control packets: offers, GONE, ALIVE and ALIVE_ACK. */
static inline bool opcode_has_connection(unsigned opcode)
{
	return opcode == OP_DATA || opcode == OP_DATA_ACK_NOW || opcode == OP_DATA_PART ||
	       opcode == OP_PROBE || opcode == OP_SACK || opcode == OP_PROBE_ACK;
}

static inline struct packet packet_read_header(const uint8_t *bytes)
{
	return (struct packet){
		.opcode = bytes[PACKET_OPCODE] & PACKET_OPCODE_MASK,
		.vc = bytes[PACKET_VC],
		.tag = get32(bytes + PACKET_TAG),
		.number = get32(bytes + PACKET_NUMBER),
		.tx_id = get32(bytes + PACKET_TX_ID),
		.rx_id = get32(bytes + PACKET_RX_ID),
	};
}

/* The checksum covers both node ids, so a packet that went astray fails it. */
uint32_t packet_crc_seed(uint32_t source, uint32_t destination);
/* False if the packet is too short or fails its checksum. */
bool packet_read(struct packet *packet, const uint8_t *bytes, uint32_t length, uint32_t crc_seed);
/* Returns where the body goes. */
uint8_t *packet_write_header(uint8_t *bytes, const struct packet *packet);
/* Appends the checksum to the body that stops at `end`, and returns the packet's length. */
uint32_t packet_seal(uint8_t *bytes, uint8_t *end, uint32_t crc_seed);
/* The same for a body that is still to be copied behind the header. */
uint32_t packet_seal_copy(uint8_t *bytes, const uint8_t *body, uint32_t length, uint32_t crc_seed);

/* The body of OPEN, REOPEN and OPEN_ACK. */
struct offer {
	uint64_t token;	     /* names the sender's state about the receiver */
	uint32_t nonce;	     /* the sender's half of the tag */
	uint32_t echo;	     /* in OPEN_ACK: the nonce that is answered */
	uint16_t max_packet; /* the largest that the sender can take */
	uint8_t version;     /* when read: the newest that both speak */
	bool oldest_only;    /* when written */

	/* From a node that has keys: its part of their salt, and in OPEN_ACK the one answered. */
	bool has_random;
	struct salt random, random_echo;
	uint32_t secret, number; /* when read: of the packet; secret 0 if it came plain */
};

/* Whether this is an OPEN or OPEN_ACK that bears our mark, damaged or not. */
bool packet_has_offer(const uint8_t *bytes, uint32_t length);
/* Returns 0, -EBADMSG, or -EPROTONOSUPPORT if the sender speaks no version that we do. */
int offer_read(struct offer *offer, struct reader *body);
uint8_t *offer_write(uint8_t *body, const struct offer *offer);
