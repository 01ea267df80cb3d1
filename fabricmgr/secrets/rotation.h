/* The walk of one ring of secrets, as common/keyring.h describes it. No I/O and no clock. */
#pragma once

#include "common/keyring.h"
#include "common/util.h"

/* A secret is accepted for this long after the last holder has stopped sending with it. */
#define ROTATION_LINGER SEC

enum rotation_cause {
	CAUSE_NONE, /* a step of the walk */
	CAUSE_CONFIGURED,
	CAUSE_SCHEDULE,
	CAUSE_LEAVER,
	CAUSE_REQUEST,
};

/* Zeroed, it rests at plain text. */
struct rotation {
	struct keyring ring;
	uint32_t target;     /* where the walk ends: the newest secret, or 0 for plain text */
	uint32_t generation; /* the id of the last secret that was made */
	uint64_t created_ms; /* when that was, since 1970 */
	bool urgent;	     /* holders that lag are left behind after the grace period */
	bool starting;	     /* the walk comes from plain text */

	/* Not stored. */
	uint64_t serial; /* of the ledger that last changed the ring */
	enum rotation_cause cause;
	uint64_t began;
	uint64_t unanimous_since; /* all holders send with `ring.send`; 0 until that is known */
	bool open;		  /* it walks, or its last step is on the way to the holders */
	bool warned;
};

static inline bool rotation_is_off(const struct rotation *rotation)
{
	return !rotation->open && !rotation->target;
}

bool rotation_walks(const struct rotation *rotation);

/*
 * Turns towards a new secret, or with NULL towards plain text. It may be in the middle of a walk:
 * what holders may be sending with stays accepted.
 */
void rotation_aim(struct rotation *rotation, const uint8_t *secret, uint64_t now);
/* Goes to the end at once, for a ring that nobody has held yet. */
void rotation_leap(struct rotation *rotation);

/* Call while every holder that counts has the present ring. Returns whether a step is due. */
bool rotation_confirm(struct rotation *rotation, uint64_t now);
void rotation_step(struct rotation *rotation);
