/*
 * A context whose members all follow one seeded script of calls, and the judge of what they get.
 * A floating-point sum must have the bits that one of the context's routes gives, on every member.
 */
#pragma once

#include "tests/sim/grove.h"

#define CHORUS_CALLS_MAX  40
#define CHORUS_SHAPES_MAX 12

enum chorus_call_kind {
	CALL_STARS,
	CALL_COPY,
	CALL_FLOAT_SUM,
	CALL_INTEGER_SUM,
};

struct chorus_call {
	enum chorus_call_kind kind;
	uint32_t count;
	unsigned source;
	bool has_digest;
	uint64_t digest; /* of the first result */
};

struct singer {
	bool joined, started, sent, done;
	int error;
	unsigned call, received;
	unsigned heard[GROVE_MEMBERS]; /* the root of a context that delivers: messages from each */
	uint64_t digest;
	void *buffer;
};

struct chorus {
	struct circle circle;
	uint64_t seed;
	unsigned call_count;
	struct chorus_call calls[CHORUS_CALLS_MAX];
	struct singer singers[GROVE_MEMBERS];
	unsigned shape_count;
	struct shape shapes[CHORUS_SHAPES_MAX];

	uint64_t steps;	     /* grows with all progress */
	const char *failure; /* the first wrong result */
};

/* The circle must be open. Arrays have up to `bytes_max`. */
void chorus_begin(struct chorus *chorus, uint64_t seed, unsigned call_count, uint32_t bytes_max);
void chorus_end(struct chorus *chorus);
/* Lets one member do all that it can. Once it is done, it only serves the others. */
void chorus_step(struct chorus *chorus, unsigned place);
/* Whether each member is done, has failed, or has gone. */
bool chorus_is_over(const struct chorus *chorus);
