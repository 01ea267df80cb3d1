/*
 * The repair ladder: which of a node's ports carry its traffic, given their health, and the steps
 * that this takes. No I/O and no clock.
 *
 * A port that is avoided stays in reserve, so nothing here can cut a path.
 */
#pragma once

#include "ttpd/link/bundle.h"
#include "ttpd/link/health.h"

/* Steps that wait for the control thread. The oldest gives way. */
#define STEPS_MAX (2 * PORTS_MAX)

enum step_kind {
	STEP_SPARE_ONE_WAY,
	STEP_SPARE_BOTH_WAYS,
	STEP_REMOVED,
	STEP_KEPT,
	STEP_PROTECTED,
	STEP_UNPROTECTED,
	STEP_SLOWED,
	STEP_SLOW_CURED,
	STEP_SLOW_UNDONE,
	STEP_HELD,
	STEP_RELEASED,
	STEP_RETURNED,
};

enum heading {
	HEADING_OUT,
	HEADING_IN,
	HEADING_BOTH
};

struct step {
	enum step_kind kind;
	uint64_t at;
	uint8_t port, spare;
	enum heading direction;
	bool dead; /* the link had no carrier, or was silent */
	uint32_t rate_mbps, flaps, penalty;
	struct evidence evidence;
};

struct steps {
	unsigned first, count;
	struct step ring[STEPS_MAX];
};

/* A node's ports, as the ladder needs them. The arrays are set for those in `ports`. */
struct ladder {
	uint64_t ports, spares, high_priority;
	uint64_t doubtful;		 /* silent, or not heard by the neighbour */
	uint64_t speaks;		 /* this end tells of the steps that both take */
	uint64_t to_endpoint, unmanaged; /* by their neighbours */
	uint64_t bundle[PORTS_MAX];
	struct health *health[PORTS_MAX];
};

/* The ports to send on, or to receive on. `before` is the last choice: a spare keeps its place. */
void ladder_choose(const struct ladder *ladder, enum heading direction, const struct usable *before,
		   struct usable *usable);
/* The ports in use that are good in both directions. */
uint64_t ladder_sound(const struct ladder *ladder, const struct usable *usable);
/* `needed`: the ports without which some destination would have no sound one. */
void ladder_climb(const struct ladder *ladder, const struct usable *usable,
		  const struct usable *inbound, uint64_t needed, struct steps *steps, uint64_t now);

/* Takes the oldest. False if there is none. */
bool steps_take(struct steps *steps, struct step *step);
