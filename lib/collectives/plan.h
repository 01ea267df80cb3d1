/*
 * The algorithms. Each turns one rank's part in a collective into steps, which are carried out
 * strictly in order. There is no I/O here.
 *
 * A send takes its bytes at once and does not wait for the receiver, so a plan pipelines by sending
 * ahead, and may overwrite what it has sent. It must not need more than LANES pieces under way to
 * one peer, for that is all the credit it can count on.
 */
#pragma once

#include "common/util.h"
#include "lib/collectives/call.h"

#define PIECE_MAX ((size_t)64 * KIB)
#define LANES	  16U
/* Up to this size a message costs the same as an empty one. */
#define SMALL ((size_t)2 * KIB)
/* The most children in a tree. */
#define RADIX_MAX 8U

enum step_kind {
	STEP_COPY,    /* `from` to `to` */
	STEP_MERGE,   /* the same, reduced with the scratch piece */
	STEP_SEND,    /* `from` to the peer */
	STEP_RECEIVE, /* the peer's next piece to `to` */
	STEP_COMBINE, /* the same, reduced with `from` */
};

struct step {
	enum step_kind kind;
	unsigned peer;
	const uint8_t *from;
	uint8_t *to;
	size_t length; /* at most PIECE_MAX, but for a copy */
};

struct plan {
	/* The caller sets these, and then calls plan_start(). */
	struct call call;
	unsigned rank, size;
	const uint8_t *in;
	uint8_t *out;
	uint8_t *scratch; /* PIECE_MAX bytes */

	size_t element; /* 1 where nothing is reduced */
	size_t bytes;	/* in the buffer, or in one block of it */
	size_t pieces;	/* that those bytes make; at least 1 */
	uint64_t beat;	/* an algorithm gives a few steps for each */
	unsigned step_count, steps_done;
	struct step steps[2 * (LANES > RADIX_MAX ? LANES : RADIX_MAX)];
};

/* Sets call.algorithm: to `preferred` if the collective has it, and else by size. */
void plan_start(struct plan *plan, enum ttp_algorithm preferred);
/* The step that is due, or NULL at the end. Add 1 to steps_done once it is carried out. */
const struct step *plan_step(struct plan *plan);
