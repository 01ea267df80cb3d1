#include "ttpd/link/health.h"

/* Full probes that must arrive intact and in a row: one of each pattern. */
#define TRAINING_RUN 8
/* Full probes in each epoch, on every link. */
#define ROUTINE_PROBES 4
/* Light traffic is topped up with small probes, or its first loss would be long in coming. */
#define TOP_UP_RATE   3000
#define TOP_UP_FACTOR 3
#define TOP_UP_MIN    100

/* A drain is over when the port has been idle this long, or at the limit. */
#define DRAIN_QUIET (50 * MSEC)
#define DRAIN_LIMIT (1 * SEC)

/* Both ends are reset, but not at once. The first must not report what the second still says. */
#define AMNESTY (500 * MSEC)

#define FIGURES_INTERVAL (2 * SEC)
/* Smaller changes of the delay, in microseconds and as a part of it, are the hosts' noise. */
#define DELAY_NOISE_US	  20
#define DELAY_NOISE_SHARE 4

static void retrain(struct health *health)
{
	meter_restart(&health->meter);
	training_begin(&health->training);
	health->trained = false;
	health->intact_run = 0;
}

void health_reset(struct health *health, uint64_t now)
{
	health->amnesty_until = now + AMNESTY;
	health->heard.evidence = (struct evidence){ 0 };
	health->verdict = health->rx_verdict = (struct verdict){ 0 };
	health->findings = (struct findings){ 0 };
	health->damping = (struct damping){ 0 };
	health->throttle = (struct throttle){ 0 };
	health->figures = (struct figures){ 0 };
	health->pact.rests_until = health->pact.failures = 0;
	health->failed = false;
	retrain(health);
}

static void go_down(struct health *health, const struct link *link, enum link_condition condition,
		    uint64_t now)
{
	bool in_service = !health_in_training(health) && !health->draining;

	/* The other conditions come of the configuration, or of the neighbour's restart. */
	if (in_service && condition <= LINK_NO_CARRIER && link->plan.expect != EXPECT_ANYONE) {
		damping_flap(&health->damping, health->policy, now);
		health->failed = true;
		health->failed_at = now;
		health->figures_at = 0;
	}
	retrain(health);
}

static void refresh_figures(struct health *health, uint64_t now)
{
	const struct findings *findings = &health->findings;
	const struct verdict *verdict = &health->verdict;
	struct figures *figures = &health->figures;
	uint32_t delay = health->measures ? health->least_delay_us : findings->delay_us;
	uint32_t shown = figures->delay_us;

	if (health->measures) {
		figures->measured = verdict->recent_loss.total > 0;
		figures->tx = (struct rates){ share_ppm(&verdict->recent_loss),
					      share_ppm(&verdict->recent_corruption) };
		figures->rx = (struct rates){ health->heard.loss_ppm, health->heard.corrupt_ppm };
	} else {
		figures->measured = findings->delay_us || findings->tx.fault || findings->rx.fault;
		figures->tx = (struct rates){ findings->tx.loss_ppm, findings->tx.corrupt_ppm };
		figures->rx = (struct rates){ findings->rx.loss_ppm, findings->rx.corrupt_ppm };
	}
	figures->penalty = (uint32_t)health->damping.penalty;
	if (delay && (!shown || MAX(delay, shown) - MIN(delay, shown) >
					DELAY_NOISE_US + shown / DELAY_NOISE_SHARE))
		figures->delay_us = delay;
	health->least_delay_us = 0;
	health->figures_at = now;
}

static enum link_condition find_condition(const struct link *link, const struct findings *findings)
{
	enum link_condition condition = link_condition(link);

	if (condition == LINK_UP && findings->rx.fault == FINDING_SILENCE)
		return LINK_SILENT;
	return condition == LINK_UP && findings->tx.fault == FINDING_SILENCE ? LINK_UNHEARD
									     : condition;
}

static void adopt_findings(struct health *health, uint64_t now)
{
	verdict_watch(&health->rx_verdict, health->orders.rx);
	if (!health->up) {
		health->verdict.clean_since = health->rx_verdict.clean_since = now;
		return;
	}
	verdict_adopt(&health->verdict, health->policy, &health->findings.tx, now);
	verdict_adopt(&health->rx_verdict, health->policy, &health->findings.rx, now);
}

enum link_condition health_follow(struct health *health, const struct link *link,
				  const struct findings *findings, uint64_t now)
{
	enum link_condition condition = find_condition(link, findings);
	bool up = condition == LINK_UP;

	if (health->up && !up)
		go_down(health, link, condition, now);
	/* New figures go with a new fault. */
	if (findings->tx.fault != health->findings.tx.fault ||
	    findings->rx.fault != health->findings.rx.fault)
		health->figures_at = 0;
	health->up = up;
	health->refusing &= up;
	health->findings = *findings;
	if (!link->heard) {
		health->heard = (struct bulletin){ 0 };
		health->measures = health->proven = false;
	}
	if (up && !health_in_training(health))
		health->failed = false;
	verdict_watch(&health->verdict, health->orders.tx);
	if (link->plan.expect == EXPECT_UNMANAGED)
		adopt_findings(health, now);
	if (now - health->figures_at >= FIGURES_INTERVAL)
		refresh_figures(health, now);
	damping_decay(&health->damping, health->policy, now);

	bool draining = health->orders.drain || health->stopping ||
			(up && health->heard.flags & BULLETIN_DRAINING);

	if (draining && !health->draining)
		health->drain_began = health->busy_at = now;
	health->draining = draining;
	health->flushed &= draining;
	return condition;
}

static uint32_t microseconds(uint64_t now)
{
	return (uint32_t)(now / USEC) | 1;
}

/*
 * A trial costs rate and delay, which an operator who has chosen a remedy is spared. It also waits
 * for protection to be agreed, since flits change the frames that it compares.
 */
static bool may_slow(const struct health *health)
{
	return health->throttle.state != THROTTLE_IDLE ||
	       (!health->always_protected && health->pact.state != PACT_OFFERED);
}

/* Returns whether anything was concluded. */
static bool take_sample(struct health *health, const struct sample *sample, uint64_t now)
{
	const struct verdict *verdict = &health->verdict;
	enum fault fault = verdict->evidence.fault;
	bool cured = verdict->cured, inquired = verdict_inquires(verdict);

	verdict_add(&health->verdict, health->policy, sample, now);
	if (fault != verdict->evidence.fault) {
		health->figures_at = 0;
		return true;
	}
	if (fault && health->rung == RUNG_KEPT && may_slow(health))
		health->throttle_news = throttle_add(&health->throttle, fault, sample, now);
	return health->throttle_news || cured != verdict->cured ||
	       inquired != verdict_inquires(verdict);
}

static void meet(struct health *health, uint32_t instance, uint64_t now)
{
	if (health->neighbour_instance && health->failed)
		damping_forgive(&health->damping, health->policy, now);
	health->neighbour_instance = instance;
	health->proven = false;
	retrain(health);
}

static void note_delay(struct health *health, uint32_t echo_us, uint64_t now)
{
	uint32_t delay = microseconds(now) - echo_us;

	/* The least one, since a host that is busy only ever adds to it. */
	if (echo_us && delay < SEC / USEC &&
	    (!health->least_delay_us || delay < health->least_delay_us))
		health->least_delay_us = MAX(delay, 1);
}

static struct bulletin believe(const struct health *health, const struct bulletin *said,
			       uint64_t now)
{
	struct bulletin believed = *said;

	if (now < health->amnesty_until)
		believed.evidence = (struct evidence){ 0 };
	return believed;
}

bool health_hear(struct health *health, const struct link *link, const struct host_counts *host,
		 uint64_t now)
{
	const struct hello *hello = &link->neighbour;
	const struct bulletin believed = believe(health, &hello->bulletin, now),
			      *bulletin = &believed;
	bool measures =
		hello->has_bulletin && link->plan.expect == EXPECT_MANAGED && link_accepts(link);
	bool news = measures != health->measures, answered = health->meter.answered;
	struct sample sample;

	if (hello->instance != health->neighbour_instance)
		meet(health, hello->instance, now);
	health->measures = measures;
	if (!measures) {
		health->heard = (struct bulletin){ 0 };
		return news;
	}
	if (bulletin->evidence.fault != health->heard.evidence.fault) {
		health->heard_fault_at = now - MIN(bulletin->evidence.ms * MSEC, now);
		news = true;
	}
	if (news)
		health->figures_at = 0;
	news |= bulletin->flags != health->heard.flags;
	health->heard = *bulletin;
	health->heard_at = now;
	/* What it says of us may be about an earlier run of this daemon. */
	if (hello->heard_instance != link->instance)
		return news;
	if (meter_is_new_session(&health->meter, &bulletin->reading)) {
		health->intact_run = 0;
		news = true;
	}
	training_follow(&health->training, hello->instance, bulletin->reading.session);
	note_delay(health, bulletin->echo_us, now);
	if (meter_hear(&health->meter, &bulletin->reading, host, &sample) &&
	    !(link->guarded && sample.inflated && health->verdict.evidence.fault))
		news |= take_sample(health, &sample, now);
	if (!answered && health->meter.answered) {
		health->pulser.sequence = 0;
		health->pulser.owed = TRAINING_RUN;
		news = true;
	}
	if (!health->trained && bulletin->flags & BULLETIN_TRAINED &&
	    bulletin->reading.heard_session == health->meter.own.session)
		news = health->trained = health->proven = true;
	return news;
}

bool health_hear_probe(struct health *health, const struct link_probe *probe, bool intact)
{
	meter_probe_arrived(&health->meter, probe->mark, probe->length, intact);
	/* A damaged one ends the run by the gap that it leaves, which a forged one does not. */
	if (health->intact_run >= TRAINING_RUN || !(probe->mark & MARK_FULL) || !intact)
		return false;
	training_hear_intact(&health->training, probe);
	if (probe->sequence != health->next_sequence)
		health->intact_run = 0;
	health->next_sequence = probe->sequence + 1;
	return ++health->intact_run == TRAINING_RUN;
}

void health_hear_damage(struct health *health, const struct link_probe *probe, const uint8_t *bytes,
			uint32_t length)
{
	if (health->intact_run < TRAINING_RUN)
		training_hear_damaged(&health->training, probe, bytes, length);
}

static uint32_t per_second(uint32_t frames, uint64_t duration)
{
	return (uint32_t)MIN(frames * SEC / duration, UINT32_MAX / TOP_UP_FACTOR);
}

void health_tick(struct health *health, uint32_t tx_refused, uint64_t now)
{
	const struct epoch *ended = meter_tick(&health->meter, tx_refused, now);

	if (ended) {
		health->data_rate = per_second(ended->data, ended->duration);
		health->marked_rate =
			per_second(ended->frames - health->probes_in_epoch, ended->duration);
		health->probes_in_epoch = 0;
		health->pulser.owed = ROUTINE_PROBES;
	}
	if (health_in_training(health) && health->meter.answered)
		health->pulser.owed = TRAINING_RUN;
}

void health_drain(struct health *health, uint64_t sent, bool queued, uint64_t now)
{
	if (sent != health->busy_count || queued)
		health->busy_at = now;
	health->busy_count = sent;
	health->flushed |= !health->up || now - health->busy_at >= DRAIN_QUIET ||
			   now - health->drain_began >= DRAIN_LIMIT;
}

void health_bulletin(const struct health *health, struct bulletin *bulletin, uint64_t now)
{
	bool moved = health->rung == RUNG_SPARE_ONE_WAY || health->rung == RUNG_SPARE_BOTH_WAYS;

	bulletin->flags = (health->intact_run >= TRAINING_RUN ? BULLETIN_TRAINED : 0) |
			  (verdict_inquires(&health->verdict) ? BULLETIN_INQUIRING : 0) |
			  (moved && health_is_bad(health) ? BULLETIN_MOVED : 0) |
			  (health->left ? BULLETIN_LEFT : 0) |
			  (health->dispensable ? BULLETIN_DISPENSABLE : 0) |
			  (health->orders.drain || health->stopping ? BULLETIN_DRAINING : 0) |
			  (health->flushed ? BULLETIN_FLUSHED : 0) |
			  (health->stopping ? BULLETIN_STOPPING : 0);
	bulletin->reading = health->meter.own;
	bulletin->time_us = microseconds(now);
	bulletin->echo_us =
		health->heard.time_us
			? health->heard.time_us + (uint32_t)((now - health->heard_at) / USEC)
			: 0;
	bulletin->evidence = health->verdict.evidence;
	bulletin->loss_ppm = health->figures.tx.loss_ppm;
	bulletin->corrupt_ppm = health->figures.tx.corrupt_ppm;
}

bool health_training_is_over(const struct health *health)
{
	return (health->trained || health->training.sent == TRAINING_RECORDED) &&
	       health->intact_run >= TRAINING_RUN;
}

struct probe_demand health_demand(const struct health *health, uint64_t now)
{
	const struct verdict *verdict = &health->verdict;
	uint32_t top_up = MIN(health->data_rate * TOP_UP_FACTOR,
			      TOP_UP_RATE - MIN(health->marked_rate, TOP_UP_RATE));

	/* A neighbour that has stopped answering may be frozen, and then its ring only fills. */
	if (!health->up || !health->meter.answered)
		return (struct probe_demand){ 0 };
	return (struct probe_demand){
		.full_rate =
			now < health->traced_until && !verdict->evidence.fault
				? INQUIRY_RATE
				: verdict_probe_rate(verdict, health->policy, health->marked_rate),
		.small_rate = top_up < TOP_UP_MIN ? 0 : top_up,
		.sweep = verdict->large.epochs,
	};
}

struct link_probe health_next_probe(struct health *health, uint16_t length, bool full)
{
	bool training = full && health->meter.answered && !health->trained &&
			training_send(&health->training, length);

	health->meter.open.frames++;
	health->meter.open.full += full;
	health->probes_in_epoch++;
	health->pulser.sequence += full;
	return (struct link_probe){ .mark = meter_mark(&health->meter) | (full ? MARK_FULL : 0),
				    .sequence = health->pulser.sequence,
				    .length = length,
				    .training = training };
}
