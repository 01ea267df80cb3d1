/*
 * Tells a peer's new frames from recorded ones, with no clock in common and nothing stored.
 *
 * Each end numbers its frames within a run that it draws at random, and echoes the peer's last
 * number. A run is proven by a frame that echoes one of our recent numbers, and from then on by
 * numbers that grow. So one direction goes on working when the other is cut.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a stamp takes at the end of a frame, before the CRC. ttpd/port/tagger.h writes it. */
#define STAMP_SIZE 44
/* Unproven runs that are remembered, so that replaying some cannot crowd out the real one. */
#define FRESHNESS_CANDIDATES 4
/* Unproven frames that are answered between two ticks. */
#define FRESHNESS_ANSWERS 4

/* 96 bits that never repeat under one key: both start at random. Run 0 is none. */
struct nonce {
	uint32_t run;
	uint64_t count;
};

struct stamp {
	struct nonce own, echo;
};

/* It starts zeroed. */
struct freshness {
	struct nonce own;    /* the last that was sent; its upper bits count our ticks' time */
	struct nonce proven; /* of the last frame that was accepted */
	uint64_t accepted_at, echoed; /* our count then; the newest that the peer has echoed */
	struct nonce candidates[FRESHNESS_CANDIDATES]; /* the last to advance is first */
	unsigned answers;			       /* since the last tick */
	bool answering;				       /* the next frame is one */
};

enum proof {
	PROOF_FRESH,
	PROOF_LACKING, /* it may be new; the peer should hear from us */
	PROOF_REPLAYED,
};

static inline bool count_is_after(uint64_t count, uint64_t other)
{
	return (int64_t)(count - other) > 0;
}

/* Time counts in ticks, so that a stall of this process makes nothing stale. */
void freshness_tick(struct freshness *freshness, unsigned ms);
/* For the next frame. Its run is 0 if the kernel gave no random numbers. */
struct stamp freshness_stamp(struct freshness *freshness);

/* Whether `echo` is of a frame that we sent within that time. */
bool freshness_is_recent(const struct freshness *freshness, struct nonce echo, unsigned within_ms);
/* For a frame with a valid tag, from the right peer. */
enum proof freshness_judge(struct freshness *freshness, const struct stamp *stamp,
			   unsigned within_ms);
/* Uses up a stamp that was judged fresh. */
void freshness_accept(struct freshness *freshness, const struct stamp *stamp);
/* Whether the proven peer has heard us within that time. If not, its frames may be old ones. */
bool freshness_is_heard(const struct freshness *freshness, unsigned within_ms);
/* Whether to answer PROOF_LACKING, with the next frame. A few times in a tick, it is. */
bool freshness_may_answer(struct freshness *freshness);
