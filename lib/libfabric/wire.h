/* What providers say to each other, in libttp's messages. docs/mpi.md has the format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WIRE_VERSION 1

#define WIRE_HEADER_MAX 52U
/* With its header, a packet fits the one block that libttp keeps for every address. */
#define WIRE_BYTES_MAX	15360U
#define WIRE_PACKET_MAX (WIRE_HEADER_MAX + WIRE_BYTES_MAX)

/* What a sender may have on its way at first, and at most. Requests have as much again. */
#define WIRE_WINDOW 262144U

enum packet_type {
	PACKET_MESSAGE = 1,
	PACKET_OFFER, /* the start of a message whose rest waits for PACKET_PULL */
	PACKET_PULL,
	PACKET_PIECE, /* the next of libttp's messages is that many bytes, with no header */
	PACKET_RECEIPT,
	PACKET_CREDIT,
	PACKET_WRITE,
	PACKET_READ,
	PACKET_ATOMIC,
	PACKET_RESULT,
	PACKET_ABORT,
	PACKET_TYPES,
};

#define PACKET_TAGGED	     0x01U
#define PACKET_HAS_DATA	     0x02U
#define PACKET_WANTS_RECEIPT 0x04U
#define PACKET_FETCH	     0x08U
#define PACKET_SPARING	     0x10U /* in a credit: offer messages, and keep their bytes */

enum packet_status {
	STATUS_DONE,
	STATUS_NO_KEY,
	STATUS_NO_ACCESS,
	STATUS_OUT_OF_BOUNDS,
	STATUS_COUNT,
};

/* The fields that its type and flags do not call for are 0. */
struct packet {
	uint8_t type, flags;
	uint8_t detail; /* a result's status, or an atomic's operation */
	uint64_t id, tag, size, key, address, offset, datatype, data;
	const uint8_t *bytes;
	size_t length;
};

/* The credit that a message takes until it is received, or a request until it is answered. */
static inline size_t wire_cost(size_t bytes)
{
	return bytes + 192;
}

/* Returns the size. `to` has room for WIRE_PACKET_MAX. */
size_t packet_write(const struct packet *packet, uint8_t *to);
/* -EPROTO for another version, and -EBADMSG for nonsense. packet->bytes points into `from`. */
int packet_read(struct packet *packet, const uint8_t *from, size_t size);
