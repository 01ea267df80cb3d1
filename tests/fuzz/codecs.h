/* The small formats of frames. What a decoder accepts must come out the same from its encoder. */
#pragma once

#include "common/keyring.h"
#include "tests/fuzz/fuzz.h"

/* Tries the envelope, and whatever its content claims to be. */
void check_frame(const uint8_t *frame, uint32_t length, uint16_t vlan);
void check_lldp(const uint8_t *bytes, size_t length);
/*
 * Makes the checksum of a hello, a probe or a notice fit; with `length_too` its length, and with a
 * `ring` its tag.
 */
void mend_frame(uint8_t *frame, uint32_t length, uint16_t vlan, bool length_too,
		const struct keyring *ring);
