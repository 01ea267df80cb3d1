#include "ttpd/link/ladder.h"

/* A manager gets this long to find a longer way, before a link counts as one that must stay. */
#define STRANDED_AFTER (300 * MSEC)

static bool is_ready(const struct health *health)
{
	return health->up && !health_in_training(health);
}

static bool is_shunned(const struct health *health, const struct finding *finding, enum order order)
{
	return finding->shunned && order != ORDER_KEEP && !health->policy->report_only;
}

static bool is_healthy(const struct health *health, enum heading direction)
{
	if (!is_ready(health) || health->draining || health_is_held(health) ||
	    health_is_left(health))
		return false;
	if (direction == HEADING_OUT)
		return !health_is_bad(health) &&
		       !is_shunned(health, &health->findings.tx, health->orders.tx);
	return !health_is_bad_inbound(health) && !health->left &&
	       !is_shunned(health, &health->findings.rx, health->orders.rx);
}

static double severity(const struct health *health)
{
	const struct evidence *evidence = &health->verdict.evidence;

	return evidence->fault ? (double)evidence->bad / MAX(evidence->total, 1) : 0;
}

/* Those that are not much worse than the best. */
static uint64_t least_bad(const struct ladder *ladder, uint64_t candidates)
{
	double best = 1;

	for_each_bit(port, candidates)
		best = MIN(best, severity(ladder->health[port]));
	for_each_bit(port, candidates)
		if (severity(ladder->health[port]) > 4 * best)
			candidates &= ~port_bit(port);
	return candidates;
}

static void choose_in_group(const struct ladder *ladder, uint64_t group, uint64_t healthy,
			    const struct usable *before, struct usable *usable)
{
	for_each_bit(spare, group & ladder->spares & healthy)
		if (group & ~ladder->spares & ~healthy & before->replaced &
		    port_bit(before->place[spare]))
			usable_replace(usable, before->place[spare], (unsigned)spare);
	usable_add_bundle(usable, group, ladder->spares, healthy);
}

void ladder_choose(const struct ladder *ladder, enum heading direction, const struct usable *before,
		   struct usable *usable)
{
	uint64_t healthy = 0, avoided = 0, last_resort = 0, done = 0;

	for_each_bit(port, ladder->ports) {
		const struct health *health = ladder->health[port];
		bool retraining = health->up && health->proven;

		if (health->flushed)
			continue;
		if (!health->refusing && is_healthy(health, direction))
			healthy |= port_bit(port);
		else if (!health->refusing && (is_ready(health) || retraining))
			avoided |= port_bit(port);
		else if (health->refusing || ladder->doubtful & port_bit(port))
			last_resort |= port_bit(port);
	}
	usable_init(usable, healthy | avoided | last_resort);
	usable->alive = 0;
	for_each_bit(port, ladder->ports) {
		uint64_t bundle = ladder->bundle[port] & ladder->ports;

		if (ladder->health[port]->up && !ladder->health[port]->refusing)
			usable->alive |= port_bit(port);
		if (done & port_bit(port))
			continue;
		done |= bundle;
		choose_in_group(ladder, bundle & ~ladder->high_priority, healthy, before, usable);
		choose_in_group(ladder, bundle & ladder->high_priority, healthy, before, usable);
		usable_set_aside(usable, bundle, ladder->high_priority);
		usable->reserve |= least_bad(ladder, bundle & avoided);
	}
}

uint64_t ladder_sound(const struct ladder *ladder, const struct usable *usable)
{
	uint64_t sound = usable_in_use(usable);

	for_each_bit(port, sound) {
		const struct health *health = ladder->health[port];

		if (health_is_bad_inbound(health))
			sound &= ~port_bit(port);
	}
	return sound;
}

bool steps_take(struct steps *steps, struct step *step)
{
	if (!steps->count)
		return false;
	*step = steps->ring[steps->first];
	steps->first = (steps->first + 1) % STEPS_MAX;
	steps->count--;
	return true;
}

/* One port's turn on the ladder. */
struct climber {
	struct health *health;
	struct steps *steps;
	uint8_t port, spare;
	bool replaced, dispensable, speaks;
	uint64_t now;
};

static struct step *tell(const struct climber *climber, enum step_kind kind, enum heading direction)
{
	const struct health *health = climber->health;
	struct steps *steps = climber->steps;
	struct step *step = &steps->ring[(steps->first + steps->count) % STEPS_MAX];

	if (steps->count == STEPS_MAX)
		steps->first = (steps->first + 1) % STEPS_MAX;
	else
		steps->count++;
	*step = (struct step){ .kind = kind,
			       .at = climber->now,
			       .port = climber->port,
			       .spare = climber->spare,
			       .direction = direction,
			       .dead = health->failed,
			       .rate_mbps = health->throttle.rate_mbps,
			       .flaps = health->damping.flaps,
			       .penalty = (uint32_t)health->damping.penalty,
			       .evidence = direction == HEADING_IN ? *health_rx_evidence(health)
								   : health->verdict.evidence };
	return step;
}

static enum rung find_rung(const struct climber *climber)
{
	const struct health *health = climber->health;
	bool other_way_too =
		health->heard.flags & BULLETIN_MOVED || health->rx_rung == RUNG_SPARE_ONE_WAY;

	if (health->draining || health->refusing)
		return health->rung;
	if (!is_ready(health))
		return health->failed && climber->replaced ? RUNG_SPARE_BOTH_WAYS : health->rung;
	if (!health_is_bad(health)) {
		if (health->verdict.evidence.fault && !health->policy->report_only)
			return RUNG_KEPT;
		return health_is_held(health) ? health->rung : RUNG_NONE;
	}
	if (climber->replaced)
		return other_way_too ? RUNG_SPARE_BOTH_WAYS : RUNG_SPARE_ONE_WAY;
	if (climber->dispensable || health->orders.tx == ORDER_REMOVE)
		return RUNG_REMOVED;
	return climber->now - health->stranded_since >= STRANDED_AFTER ? RUNG_KEPT : health->rung;
}

static const enum step_kind step_to[] = {
	[RUNG_NONE] = STEP_RETURNED,
	[RUNG_SPARE_ONE_WAY] = STEP_SPARE_ONE_WAY,
	[RUNG_SPARE_BOTH_WAYS] = STEP_SPARE_BOTH_WAYS,
	[RUNG_REMOVED] = STEP_REMOVED,
	[RUNG_KEPT] = STEP_KEPT,
};

static void change_rung(const struct climber *climber, enum rung rung)
{
	struct health *health = climber->health;
	bool shared = rung == RUNG_SPARE_BOTH_WAYS ||
		      (rung == RUNG_NONE && health->rung == RUNG_SPARE_BOTH_WAYS &&
		       !health->heard.evidence.fault);

	if (!shared || climber->speaks)
		tell(climber, step_to[rung],
		     shared || (rung == RUNG_REMOVED && health->left) ? HEADING_BOTH : HEADING_OUT);
	health->rung = rung;
	health->throttle = (struct throttle){ 0 };
}

static void tell_of_throttle(const struct climber *climber)
{
	static const enum step_kind kinds[] = {
		[THROTTLE_SLOWED] = STEP_SLOWED,
		[THROTTLE_CURES] = STEP_SLOW_CURED,
		[THROTTLE_UNDONE] = STEP_SLOW_UNDONE,
	};
	struct health *health = climber->health;
	const struct throttle_run *run = health->throttle_news == THROTTLE_SLOWED
						 ? &health->throttle.before
						 : &health->throttle.slowed;
	struct evidence *evidence =
		&tell(climber, kinds[health->throttle_news], HEADING_OUT)->evidence;

	evidence->bad = (uint32_t)MIN(run->bad, UINT32_MAX);
	evidence->total = (uint32_t)MIN(run->total, UINT32_MAX);
	evidence->ms = (uint32_t)(run->duration / MSEC);
	health->throttle_news = THROTTLE_NO_NEWS;
}

/* Where an operator has asked for protection, it is no step of the ladder's. */
static void tell_of_protection(const struct climber *climber)
{
	struct health *health = climber->health;
	bool needed = health_needs_protection(health) && !health->always_protected;

	if (needed == health->protection_told || (needed && !pact_sends_flits(&health->pact)))
		return;
	health->protection_told = needed;
	if (!health->always_protected)
		tell(climber, needed ? STEP_PROTECTED : STEP_UNPROTECTED, HEADING_OUT);
}

/* An unmanaged switch takes no steps, so this end tells of those for what comes from there. */
static void climb_inbound(struct climber climber, const struct usable *inbound)
{
	struct health *health = climber.health;
	enum rung rung = health->rx_verdict.evidence.fault && !health->policy->report_only
				 ? RUNG_KEPT
				 : RUNG_NONE;

	if (health_is_bad_inbound(health) && inbound->replaced & port_bit(climber.port))
		rung = RUNG_SPARE_ONE_WAY;
	else if (health_is_bad_inbound(health) && climber.dispensable)
		rung = RUNG_REMOVED;
	if (rung == health->rx_rung || !is_ready(health) || health->draining)
		return;
	climber.spare = (uint8_t)usable_spare_of(inbound, climber.port);
	tell(&climber, step_to[rung], HEADING_IN);
	health->rx_rung = rung;
}

static void climb(const struct climber *climber, bool is_spare, bool may_leave)
{
	struct health *health = climber->health;
	bool bad = health_is_bad(health), held = health_is_held(health);

	if (!bad || climber->replaced || climber->dispensable || !is_ready(health))
		health->stranded_since = climber->now;
	health->avoided = bad || held || health_is_left(health);
	/* A spare's good direction may be just what the neighbour needs. */
	health->left = may_leave && (held || (bad && !is_spare && !climber->replaced));
	if (health->throttle_news)
		tell_of_throttle(climber);
	if (held != health->held_told && (!held || is_ready(health))) {
		tell(climber, held ? STEP_HELD : STEP_RELEASED, HEADING_BOTH);
		health->held_told = held;
	}

	enum rung rung = find_rung(climber);

	if (rung != health->rung)
		change_rung(climber, rung);
	tell_of_protection(climber);
}

void ladder_climb(const struct ladder *ladder, const struct usable *usable,
		  const struct usable *inbound, uint64_t needed, struct steps *steps, uint64_t now)
{
	for_each_bit(port, ladder->ports) {
		struct health *health = ladder->health[port];
		uint64_t bit = port_bit(port);
		/* A switch has one way to an endpoint, which knows best whether it has others. */
		bool spared =
			ladder->to_endpoint & bit && health->heard.flags & BULLETIN_DISPENSABLE;
		struct climber climber = {
			.health = health,
			.steps = steps,
			.port = (uint8_t)port,
			.spare = (uint8_t)usable_spare_of(usable, (unsigned)port),
			.replaced = usable->replaced & bit,
			.dispensable = !(needed & bit) || spared ||
				       ladder->bundle[port] & ~bit & usable_in_use(usable),
			.speaks = ladder->speaks & bit,
			.now = now,
		};

		health->dispensable = !(needed & bit);
		if (ladder->unmanaged & bit)
			climb_inbound(climber, inbound);
		/* The other direction stays unless another link can take it. */
		climb(&climber, ladder->spares & bit, health->dispensable || spared);
	}
}
