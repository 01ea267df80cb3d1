/*
 * How two neighbours agree that a direction is protected. No I/O and no clock.
 *
 * The sender makes an offer, the receiver answers it with a ticket, and flits go under that ticket.
 * All this is said in hellos, which have stamps. Flit frames have none, so whether they get
 * anywhere is also judged by hellos alone, and a direction that is stuck goes back to plain frames.
 */
#pragma once

#include "common/bytes.h"

#define TERMS_SIZE 16

/* A hello's option. 0 is none, for an offer and for a ticket. */
struct terms {
	bool present;	       /* the sender can protect a link */
	uint32_t offer;	       /* for the direction that the hello goes in */
	uint32_t echo, ticket; /* for the other: the offer that it has a receiver for */
	uint32_t taken;	       /* the first flit that this has not passed on */
};

enum pact_state {
	PACT_OFF,
	PACT_OFFERED,
	PACT_RUNNING,
	PACT_CLOSING, /* no frame enters a flit, and none goes plain until those have arrived */
};

/* It starts zeroed. */
struct pact {
	enum pact_state state;
	bool wanted;
	struct terms own, spoken, heard;
	uint32_t ticket;    /* that our flits go under */
	uint32_t neighbour; /* its instance */
	uint64_t random;

	bool hello_came; /* since the last tick */
	uint32_t taken_before;
	unsigned stuck_ticks, stuck_ms;
	bool failed; /* pact_follow() has yet to act on it */
	unsigned failures;
	uint64_t rests_until;
	uint64_t paid_until; /* for the senders and receivers that were made */
};

/* What the owner of the sender must do. */
enum pact_move {
	PACT_STAY,
	PACT_START,
	PACT_END,  /* the sender is idle, or the link is gone */
	PACT_FAIL, /* the same on a link that works, where nothing should have gone wrong */
};

struct pact_facts {
	uint32_t neighbour; /* its instance, which knows nothing of an earlier one's tickets */
	bool wanted;
	bool alive; /* the link delivers frames, and the neighbour is the right one */
	bool idle;  /* there is no sender, or all that it took has been passed on */
};

uint8_t *terms_write(uint8_t *at, const struct terms *terms);
void terms_read(struct terms *terms, struct reader *value);
/* Whether they agree in all but `taken`. */
bool terms_equal(const struct terms *a, const struct terms *b);

/* Takes the terms of a hello that is believed. Returns whether they are new. */
bool pact_hear(struct pact *pact, const struct terms *terms);
/* Call every `hello_ms`, with the sender's next sequence number. */
void pact_tick(struct pact *pact, unsigned hello_ms, bool idle, uint32_t next);
enum pact_move pact_follow(struct pact *pact, struct pact_facts facts, uint64_t now);
/* Whether a sender or a receiver may be made now. If so, it counts as made. */
bool pact_affords(struct pact *pact, uint64_t now);
/* Answers the neighbour's offer, or with 0 none. Returns the ticket for a new receiver. */
uint32_t pact_answer(struct pact *pact, uint32_t offer);

static inline bool pact_sends_flits(const struct pact *pact)
{
	return pact->state >= PACT_RUNNING;
}
