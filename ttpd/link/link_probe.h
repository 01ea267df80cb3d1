/*
 * A link probe: a frame that exists only to be counted and checked. It starts as a hello does.
 *
 *    0 "TTPH"   4 version   5 type   6 length (2)   8 flags   9 mark   10 sequence (2)
 *   12 STAR words, a stamp if flag 1 is set, and last the CRC32C of all before it (4).
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ttpd/link/test_words.h"

#define LINK_PROBE_WORDS 12
#define LINK_PROBE_MIN	 50
/* The least that has room for a stamp. */
#define LINK_PROBE_STAMPED 60

struct link_probe {
	uint8_t mark;
	uint16_t sequence, length;
	bool stamped;
	bool training; /* it is on the record of training.h */
};

void link_probe_encode(const struct link_probe *probe, uint8_t *bytes);
/* Returns whether it is intact. It is read either way. Needs LINK_PROBE_MIN bytes. */
bool link_probe_decode(struct link_probe *probe, const uint8_t *bytes, uint32_t length);
