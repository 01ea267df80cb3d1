/*
 * What follows ETHERTYPE_HELLO, as docs/link-protocol.md has it. Big-endian:
 *
 *    0 "TTPH"        4 version      5 type          6 length, with the CRC (2)
 *    8 node id (3)  11 flags       12 instance (4) 16 instance last heard (4)
 *   20 MTU (2)      22 interval in ms (2)          24 options: type, length, value
 *   and last the CRC32C of all before it (4).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/bytes.h"
#include "ttpd/link/bulletin.h"
#include "ttpd/link/freshness.h"
#include "ttpd/link/retry/pact.h"

#define HELLO_MAGIC	    0x54545048
#define HELLO_OFFSET_LENGTH 6
#define HELLO_CRC_SIZE	    4
#define HELLO_VERSION	    1
#define HELLO_NAME_MAX	    64
#define HELLO_SIZE_MAX                                                                           \
	(28 + 2 * (2 + HELLO_NAME_MAX) + 2 + BULLETIN_SIZE + 2 + DETOURS_MAX * DETOUR_SIZE + 2 + \
	 TERMS_SIZE + 2 + STAMP_SIZE)

enum hello_type {
	HELLO_LINK = 1, /* to the far end of the cable */
	HELLO_ANNOUNCE, /* to a whole network: this MAC is here */
};

enum hello_flag {
	HELLO_READY = 0x01,   /* the sender takes traffic on this port */
	HELLO_DEAF = 0x02,    /* it has stopped hearing us */
	HELLO_SWITCH = 0x04,  /* its role */
	HELLO_SOLICIT = 0x08, /* it is new on this network, and asks who else is there */
};

enum hello_option {
	HELLO_OPTION_NODE = 1,
	HELLO_OPTION_PORT,
	HELLO_OPTION_BULLETIN,
	HELLO_OPTION_DETOURS,
	HELLO_OPTION_STAMP, /* only as the last */
	HELLO_OPTION_TERMS,
};

struct hello {
	uint8_t type, flags;
	uint32_t id;		 /* 0 until the node has one */
	uint32_t instance;	 /* drawn at each start; never 0 */
	uint32_t heard_instance; /* the neighbour's, or 0 */
	uint16_t mtu;
	uint16_t interval_ms; /* the time to allow for each hello */
	char node[HELLO_NAME_MAX + 1], port[HELLO_NAME_MAX + 1]; /* printable ASCII; may be empty */
	bool stamped; /* it ends with a stamp, or with room for one */
	bool has_bulletin;
	struct bulletin bulletin;
	struct detour_list detours;
	struct terms terms;
};

/* The 8 bytes that begin every frame of this EtherType. Returns where the rest goes. */
static inline uint8_t *hello_put_prefix(uint8_t *bytes, uint8_t type, uint16_t length)
{
	return put16(put8(put8(put32(bytes, HELLO_MAGIC), HELLO_VERSION), type), length);
}

/* Writes up to HELLO_SIZE_MAX bytes, and returns how many. */
uint32_t hello_encode(const struct hello *hello, uint8_t *bytes);
/* Returns 0, -EPROTONOSUPPORT for another version, or -EBADMSG. Unknown options are skipped. */
int hello_decode(struct hello *hello, const uint8_t *bytes, size_t length);

uint32_t hello_checksum(const uint8_t *bytes, size_t length);

/* Copies a neighbour's name, cut to fit, with '?' for each byte that is not printable ASCII. */
void hello_copy_name(char name[HELLO_NAME_MAX + 1], const uint8_t *bytes, size_t length);
