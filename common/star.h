/* STAR messages: 200 bits that correct one flipped bit and detect two. See docs/star.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define STAR_BYTES  25
#define STAR_GROUPS 5
#define STAR_TYPES  32

/* The codec carries every type. One that is not named here is taken as bytes. */
enum star_type {
	STAR_RAW,
	STAR_TWO_DOUBLES,
	STAR_DOUBLE_AND_INDEX,
	STAR_TWO_INTEGERS,
	STAR_FOUR_FLOATS,
	STAR_CONTROL_FIRST = 24, /* the fabric's own from here on, each with two `words` */
	STAR_LINK_TEST = 31,
};

/* In host order. The type says which member counts, and the codec converts it. */
union star_payload {
	uint8_t bytes[16];
	double doubles[2];
	struct {
		double value;
		uint64_t index;
	} indexed;
	int64_t integers[2];
	float floats[4];
	uint64_t words[2];
};

struct star_message {
	union star_payload payload;
	uint32_t context;
	uint8_t type; /* below STAR_TYPES; higher bits are not sent */
};

/* From best to worst. */
enum star_outcome {
	STAR_CLEAN,
	STAR_CORRECTED,
	STAR_UNCORRECTABLE,
};

struct star_tally {
	uint64_t corrected, uncorrectable; /* messages */
};

/* `wire` has STAR_BYTES, at any alignment. */
void star_encode(uint8_t *wire, const struct star_message *message);

/* An uncorrectable word leaves *message as it was. */
enum star_outcome star_decode(struct star_message *message, const uint8_t *wire);
