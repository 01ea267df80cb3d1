/* The addresses of nodes and ports. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/bytes.h"
#include "common/frame.h"

#define MAC_SIZE 6
/* Locally administered. The port's 16-bit index and the node's id follow. */
#define PORT_MAC_PREFIX 0x02

struct mac {
	uint8_t bytes[MAC_SIZE];
};

/* Where base peers look for a node. */
static inline struct mac mac_of_node(uint32_t id)
{
	struct mac mac;

	put24(put24(mac.bytes, TTP_OUI), id);
	return mac;
}

static inline struct mac mac_of_port(uint32_t id, uint16_t index)
{
	struct mac mac;

	put24(put16(put8(mac.bytes, PORT_MAC_PREFIX), index), id);
	return mac;
}

static inline uint32_t mac_id(const struct mac *mac)
{
	return get24(mac->bytes + 3);
}

static inline bool mac_is_port(const struct mac *mac)
{
	return mac->bytes[0] == PORT_MAC_PREFIX;
}

static inline bool mac_is_node(const struct mac *mac)
{
	return get24(mac->bytes) == TTP_OUI;
}

static inline bool mac_is_multicast(const struct mac *mac)
{
	return mac->bytes[0] & 1;
}

static inline bool mac_equal(const struct mac *a, const struct mac *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

struct mac_text {
	char text[3 * MAC_SIZE];
};

static inline struct mac_text mac_format(const uint8_t bytes[MAC_SIZE])
{
	struct mac_text out;

	snprintf(out.text, sizeof(out.text), "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0], bytes[1],
		 bytes[2], bytes[3], bytes[4], bytes[5]);
	return out;
}

/* Bytes that the version does not use are 0, so that addresses compare as memory. */
struct ip_address {
	uint8_t version; /* 4, 6, or 0 for none */
	uint8_t bytes[16];
};

static inline size_t ip_size(const struct ip_address *address)
{
	return address->version == 4 ? 4 : sizeof(address->bytes);
}

static inline int ip_compare(const struct ip_address *a, const struct ip_address *b)
{
	return memcmp(a, b, sizeof(*a));
}
