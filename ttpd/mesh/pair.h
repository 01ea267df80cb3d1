/*
 * Our end of two ports that probe each other. Each end counts what it receives, and sends the
 * count back, so both know the loss in either direction. No I/O and no clock.
 */
#pragma once

#include "ttpd/link/freshness.h"
#include "ttpd/mesh/plan.h"
#include "ttpd/mesh/tally.h"

/* One-way delay in microseconds, plus the unknown difference between the two clocks. */
struct delay {
	uint32_t floor;
	uint32_t usual; /* the median, above the floor */
	uint32_t least; /* in this period, above the floor; UINT32_MAX if there was no probe */
	bool standing;	/* a queue lasted through the last period */
	bool was_calm;	/* at the last probe */
};

/* What the manager is told of the probes that come in. */
struct pair_verdict {
	enum finding_fault fault;
	uint32_t probes, lost, damaged; /* of the last fast run; 0 once that is old */
};

/* Where probes over UDP go first. */
struct next_hop {
	bool known;
	struct mac mac;
	uint16_t mtu; /* of the route, or 0 */
};

struct pair {
	struct partner partner;
	/* ARP names any port of the partner's node. With no router between, it names its own. */
	struct next_hop by_kernel, by_partner;
	uint32_t instance, far_instance;
	uint32_t small, large; /* sent */
	uint32_t far_small, far_large;
	uint16_t far_flags, far_mtu;
	bool astray;	 /* its probes come in on another of our ports */
	bool deaf;	 /* it talks, and does not hear us */
	bool was_silent; /* so the next gap is no rate of loss */
	bool urgent;	 /* it should hear from us at once */
	uint8_t path;	 /* over UDP: what routers hash */

	struct tally tally[DIRECTION_COUNT];
	struct tally mark[DIRECTION_COUNT];   /* as it was when the present inquiry began */
	uint64_t known_lost[DIRECTION_COUNT]; /* at the last review */
	bool unexplained[DIRECTION_COUNT];    /* losses that no inquiry has looked into */

	struct freshness freshness;
	uint32_t alleged_damage; /* since its last genuine probe */

	struct delay delay;
	uint32_t echo_offset_us, round_trip_us, least_round_trip_us;
	uint64_t crowded_until;

	/* In ticks, so that a stall of this process costs one however long it lasts. */
	unsigned missed;     /* in a row without a probe */
	unsigned unanswered; /* in a row without news that ours arrive */
	unsigned elsewhere;  /* since its last probe, in which other ports heard its node */
	unsigned disowned;   /* for which to believe that it does not hear us */
	bool heard, answered, heard_elsewhere; /* in this tick */

	bool running; /* its probes come fast */
	struct tally run_start;
	struct pair_verdict verdict;
	uint64_t verdict_at;

	uint64_t fast_at, large_at; /* when the next such probes may go */
};

/* `instance` is not 0, and differs each time. */
void pair_init(struct pair *pair, const struct partner *partner, uint32_t instance);
/* Whether probes before this one are missing. */
bool pair_sees_gap(const struct pair *pair, const struct message *message);
/* `excused`: this host has just dropped frames, so a gap is not the network's fault. */
void pair_hear(struct pair *pair, const struct message *message, bool excused, uint64_t now);
/* Numbers the next probe, and adds the pair's part to it. */
void pair_next_probe(struct pair *pair, struct message *message, uint64_t now);

void pair_tick(struct pair *pair);
/* Call every period. Returns whether the verdict has changed. */
bool pair_review(struct pair *pair, bool inquiring, bool silent, const struct limits *limits,
		 uint64_t now);
/* The probes that must pass to clear its verdict, or 0 if that names no rate of loss. */
uint64_t pair_clearing_run(const struct pair *pair);

/* Whether the far end examines, or has blamed, its own cable for this direction of ours. */
static inline bool pair_far_inquires(const struct pair *pair, enum direction direction)
{
	return pair->far_flags &
	       (direction == DIRECTION_TX ? PROBE_INQUIRES_RX : PROBE_INQUIRES_TX);
}

static inline bool pair_far_faulty(const struct pair *pair, enum direction direction)
{
	return pair->far_flags & (direction == DIRECTION_TX ? PROBE_FAULTY_RX : PROBE_FAULTY_TX);
}

static inline bool pair_crowded(const struct pair *pair, enum direction direction, uint64_t now)
{
	return direction == DIRECTION_TX ? pair->far_flags & PROBE_CROWDED
					 : now < pair->crowded_until;
}
