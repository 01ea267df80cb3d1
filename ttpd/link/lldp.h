/* LLDP (IEEE 802.1AB), as far as it says who is at the other end of a cable. */
#pragma once

#include "ttpd/link/hello.h"

#define ETHERTYPE_LLDP 0x88cc
#define LLDP_SIZE_MAX  (64 + 4 * HELLO_NAME_MAX)

/* Printable ASCII. A chassis or port that is named by its MAC reads aa:bb:cc:dd:ee:ff. */
struct lldp {
	char chassis[HELLO_NAME_MAX + 1], port[HELLO_NAME_MAX + 1], system[HELLO_NAME_MAX + 1];
	uint16_t ttl_s; /* 0: the sender is leaving */
	bool is_switch;
};

/* Writes what follows the ethertype, up to LLDP_SIZE_MAX bytes, and returns how many. */
size_t lldp_encode(const struct lldp *lldp, uint8_t *bytes);
/* Returns 0 or -EBADMSG. */
int lldp_decode(struct lldp *lldp, const uint8_t *bytes, size_t length);
