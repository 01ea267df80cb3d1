/*
 * How well one port's link works: training, measurement, flaps and draining. Each end judges the
 * direction that it sends in, and tells the other. No I/O and no clock; ladder.h acts on it.
 */
#pragma once

#include "ttpd/link/damping.h"
#include "ttpd/link/link.h"
#include "ttpd/link/pulser.h"
#include "ttpd/link/throttle.h"
#include "ttpd/link/training.h"

/* Where a link stands on the repair ladder. */
enum rung {
	RUNG_NONE,
	RUNG_SPARE_ONE_WAY,
	RUNG_SPARE_BOTH_WAYS,
	RUNG_REMOVED,
	RUNG_KEPT,
};

/* Refreshed every few seconds, so that reports stay few. */
struct figures {
	bool measured;
	struct rates {
		uint32_t loss_ppm, corrupt_ppm;
	} tx, rx;
	uint32_t delay_us, penalty;
};

struct health {
	const struct health_policy *policy;
	struct orders orders;
	bool always_protected; /* by an operator */

	bool up;       /* as hellos and carrier have it */
	bool refusing; /* the driver takes no frames: carrier has gone, and we are yet to be told */
	bool measures; /* the neighbour sends bulletins */
	bool trained;  /* our training sequence has arrived */
	bool proven;   /* it did so before, on this cable and with this neighbour */
	bool failed;   /* it went down in service, and is not back */
	uint64_t failed_at; /* the last time */
	uint32_t neighbour_instance;
	struct bulletin heard; /* zeroed while the neighbour is unknown */
	uint64_t heard_at, heard_fault_at;
	uint64_t amnesty_until; /* after a reset: the neighbour's old verdict is not believed */
	unsigned intact_run;	/* of the neighbour's probes */
	uint16_t next_sequence;
	struct training training;

	struct meter meter;
	struct verdict verdict;
	/* Towards an unmanaged switch, which judges nothing. */
	struct findings findings;
	struct verdict rx_verdict;
	struct damping damping;
	struct throttle throttle;
	enum throttle_news throttle_news; /* the ladder takes it */
	struct pact pact;
	struct pulser pulser;
	uint32_t data_rate, marked_rate; /* frames a second, probes apart */
	uint32_t probes_in_epoch;
	uint64_t traced_until; /* probes are fast, because something further on is damaged */
	uint32_t least_delay_us;
	struct figures figures;
	uint64_t figures_at;

	bool stopping; /* the daemon is */
	bool draining, flushed;
	uint64_t drain_began, busy_at, busy_count;

	/* The ladder's. */
	enum rung rung, rx_rung;
	uint64_t stranded_since;
	bool held_told, protection_told, dispensable, left, avoided;
};

/* Forgets measurements, faults and penalty, and trains again. */
void health_reset(struct health *health, uint64_t now);
/* Call whenever the link or the findings may have changed, and at every tick. */
enum link_condition health_follow(struct health *health, const struct link *link,
				  const struct findings *findings, uint64_t now);
/* Call after link_hear(). Returns whether the ladder should look again. */
bool health_hear(struct health *health, const struct link *link, const struct host_counts *host,
		 uint64_t now);
/* The same for a probe, and whether it was intact. */
bool health_hear_probe(struct health *health, const struct link_probe *probe, bool intact);
/* Also for a probe with a wrong CRC, of which `length` bytes have arrived. */
void health_hear_damage(struct health *health, const struct link_probe *probe, const uint8_t *bytes,
			uint32_t length);
void health_tick(struct health *health, uint32_t tx_refused, uint64_t now);
/* Goes on with a drain. `sent` counts the port's data frames, and `queued` if some still wait. */
void health_drain(struct health *health, uint64_t sent, bool queued, uint64_t now);

/* Fills in all but the relays. */
void health_bulletin(const struct health *health, struct bulletin *bulletin, uint64_t now);
/* Whether the record of the last training is complete in both directions. */
bool health_training_is_over(const struct health *health);
/* Its `mtu` and `link_mbps` are the caller's to set. */
struct probe_demand health_demand(const struct health *health, uint64_t now);
/* Notes a probe that is about to go, and gives it its mark and number. */
struct link_probe health_next_probe(struct health *health, uint16_t length, bool full);

static inline const struct evidence *health_rx_evidence(const struct health *health)
{
	return health->measures ? &health->heard.evidence : &health->rx_verdict.evidence;
}

/* Whether the port's own traffic should leave it, for loss or damage. */
static inline bool health_is_bad(const struct health *health)
{
	return health->orders.tx == ORDER_REMOVE ||
	       (health->verdict.evidence.fault && health->orders.tx != ORDER_KEEP &&
		!health->policy->report_only);
}

/* The same for what it receives. */
static inline bool health_is_bad_inbound(const struct health *health)
{
	return health->orders.rx == ORDER_REMOVE ||
	       (health_rx_evidence(health)->fault && health->orders.rx != ORDER_KEEP &&
		!health->policy->report_only);
}

static inline bool health_is_held(const struct health *health)
{
	return health->damping.held && !health->policy->report_only;
}

/* Whether the neighbour has taken the link out, and no order says otherwise. */
static inline bool health_is_left(const struct health *health)
{
	return health->heard.flags & BULLETIN_LEFT && health->orders.tx != ORDER_KEEP &&
	       health->orders.rx != ORDER_KEEP;
}

/* The ladder's wish for a direction that must stay. Flit frames are large, so they cure no MTU. */
static inline bool health_needs_protection(const struct health *health)
{
	enum fault fault = health->verdict.evidence.fault;

	return health->rung == RUNG_KEPT && health->policy->auto_protect &&
	       (fault == FAULT_LOSS || fault == FAULT_CORRUPTION);
}

/* A link that cannot pass its training is left to the ladder. */
static inline bool health_in_training(const struct health *health)
{
	return health->up && (health->measures ? !health->trained : health->findings.training) &&
	       !health->verdict.evidence.fault;
}

/* Whether both ends of a draining link have stopped. */
static inline bool health_is_drained(const struct health *health)
{
	return health->flushed &&
	       (!health->up || !health->measures || health->heard.flags & BULLETIN_FLUSHED);
}
