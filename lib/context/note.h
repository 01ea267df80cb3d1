/* What the root and the other members tell each other about routes, and about the end. */
#pragma once

#include "lib/context/offer.h"
#include "lib/context/slot.h"

#define NOTE_BYTES 44U

/* An offer's route while the manager has yet to answer. */
#define ROUTE_PENDING ((enum ttp_route)0xff)

/* Why a context is over. */
struct ending {
	int error; /* 0 while it is not */
	int culprit;
	bool has_limit;
	uint32_t limit; /* the slots before it may still come back */
};

struct note {
	enum context_message kind;
	uint16_t member; /* its sender's place */
	uint64_t fingerprint;
	uint32_t epoch;	 /* counts the routes */
	uint32_t slot;	 /* REPORT: the first that is not back. START: the first on the route. */
	uint32_t reach;	 /* START: the first slot that no member has back */
	uint32_t serial; /* of the member's offer. START: the one that the root went by. */
	struct context_offer offer; /* without its first switch */
	enum ttp_route first_route;
	struct ending ending;
};

void note_write(uint8_t bytes[NOTE_BYTES], const struct note *note);
bool note_read(struct note *note, const uint8_t *bytes, size_t length);
