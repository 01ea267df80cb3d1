#include "ttpd/mesh/inquiry.h"

#include "common/util.h"

/* So many probes of one pair without loss end an inquiry that has found nothing else. */
#define CLEAN_RUN 4000
/* A pair is clean once it should have lost this many, and twice that to undo a finding. */
#define EXPECTED_LOSSES UINT64_C(6)
/* No single mishap makes a fault. */
#define LOSSY_PERIODS_MIN 4
/* So many gaps are enough to tell a cable from a queue, if anything is. */
#define TELLING_GAPS 48
/* No pair may lose less than this fraction of what the worst one does. */
#define SPREAD 8

#define INQUIRY_TIME_MAX (12 * SEC)
/* For senders to hear that they should leave, and partners that they should ease off. */
#define LEAVING_TIME (500 * MSEC)
#define EASING_TIME  (250 * MSEC)
#define REST_MIN     (500 * MSEC)
#define REST_MAX     (16 * SEC)

struct evidence {
	struct tally sum, worst;
	uint32_t fewest_gaps;
	uint64_t longest_clean; /* the most probes that a clean pair has had */
	uint64_t clearing_run;	/* the most that a pair needs to clear its own verdict */
	bool crowded;		/* on every pair */
	bool undecided;		/* a pair may be about to show a fault elsewhere */
};

bool pairs_single_out(const struct pair *pairs, unsigned which)
{
	bool near = false;

	for_each_bit(i, which)
		near |= pairs[i].partner.near;
	return near && __builtin_popcount(which) >= 2;
}

static struct evidence gather(const struct inquiry *inquiry, const struct hearing *hearing)
{
	struct evidence evidence = { .fewest_gaps = UINT32_MAX, .crowded = true };
	enum direction direction = inquiry->direction;

	for_each_bit(i, hearing->witnesses) {
		const struct pair *pair = &hearing->pairs[i];
		struct tally tally = tally_since(&pair->tally[direction], &pair->mark[direction]);
		bool crowded = pair_crowded(pair, direction, hearing->now);

		tally_add(&evidence.sum, &tally);
		if (tally.gaps >= evidence.worst.gaps)
			evidence.worst = tally;
		evidence.fewest_gaps = MIN(evidence.fewest_gaps, tally.gaps);
		evidence.crowded &= crowded;
		if (direction == DIRECTION_RX)
			evidence.clearing_run = MAX(evidence.clearing_run, pair_clearing_run(pair));
		if (tally_is_clean(&tally, hearing->limits))
			evidence.longest_clean = MAX(evidence.longest_clean, tally_probes(&tally));
		else if (direction == DIRECTION_RX && !crowded && !pair->verdict.fault)
			evidence.undecided |=
				(uint64_t)tally.calm * 2 * CLEAN_RUN > tally_probes(&tally) &&
				tally_ignores_queues(&tally, 1) && tally.gaps < TELLING_GAPS;
	}
	return evidence;
}

static bool is_common(const struct evidence *evidence, unsigned gaps)
{
	const struct tally *sum = &evidence->sum;
	/* Then a pair with fewer gaps only has fewer probes, as when its partner is crowded. */
	bool no_large_passes = sum->large >= TELLING_GAPS && sum->lost_large == sum->large;

	return evidence->fewest_gaps >=
	       MAX(gaps, no_large_passes ? 0 : evidence->worst.gaps / SPREAD);
}

/* The probes that one pair must pass, given how often the cable would lose one. */
static uint64_t clean_run(const struct inquiry *inquiry, const struct evidence *evidence,
			  const struct limits *limits)
{
	uint64_t most = MAX(EXPECTED_LOSSES * PPM / 2 / MIN(limits->loss_ppm, limits->corrupt_ppm),
			    CLEAN_RUN);
	struct tally others = tally_since(&evidence->sum, &evidence->worst);
	uint64_t run = 0;

	if (inquiry->finding.fault)
		run = 2 * EXPECTED_LOSSES * inquiry->finding.probes / MAX(inquiry->finding.lost, 1);
	else if (others.gaps)
		run = EXPECTED_LOSSES * tally_probes(&others) / others.gaps;
	run = MAX(run, 2 * evidence->clearing_run);
	return CLAMP(run, CLEAN_RUN, most);
}

static void mark(struct inquiry *inquiry, const struct hearing *hearing)
{
	for (unsigned i = 0; i < PARTNERS_MAX; i++)
		hearing->pairs[i].mark[inquiry->direction] =
			hearing->pairs[i].tally[inquiry->direction];
	inquiry->marked_at = hearing->now;
	inquiry->lossy_periods = inquiry->periods = inquiry->last_lossy = inquiry->gaps = 0;
	inquiry->loaded = false;
}

static void begin(struct inquiry *inquiry, const struct hearing *hearing, enum inquiry_stage stage)
{
	inquiry->stage = stage;
	inquiry->began_at = hearing->now;
	mark(inquiry, hearing);
}

static void end(struct inquiry *inquiry, const struct hearing *hearing)
{
	for (unsigned i = 0; i < PARTNERS_MAX; i++)
		hearing->pairs[i].unexplained[inquiry->direction] = false;
	inquiry->stage = INQUIRY_IDLE;
	inquiry->hinted = false;
	inquiry->rest = CLAMP(2 * inquiry->rest, REST_MIN, REST_MAX);
	inquiry->rest_until = hearing->now + inquiry->rest;
}

static void acquit(struct inquiry *inquiry, const struct hearing *hearing)
{
	if (inquiry->finding.fault)
		inquiry->rest = 0;
	inquiry->finding = (struct finding){ 0 };
	end(inquiry, hearing);
}

static void convict(struct inquiry *inquiry, const struct hearing *hearing, const struct tally *sum)
{
	uint64_t damaged = MIN(sum->damaged, tally_lost(sum));

	if (!inquiry->finding.fault)
		inquiry->rest = 0;
	inquiry->finding = (struct finding){
		.fault = tally_fault(sum, hearing->limits),
		.loss_ppm = tally_ppm(sum, tally_lost(sum) - damaged),
		.corrupt_ppm = tally_ppm(sum, damaged),
		.probes = (uint32_t)tally_probes(sum),
		.lost = (uint32_t)tally_lost(sum),
		.damaged = (uint32_t)damaged,
		.span_ms = (uint32_t)((hearing->now - inquiry->marked_at) / MSEC),
	};
	inquiry->sure = pairs_single_out(hearing->pairs, hearing->witnesses);
	end(inquiry, hearing);
}

/* While the far end inquires, a pair's losses are left to it. */
static bool has_cause(const struct inquiry *inquiry, const struct hearing *hearing)
{
	bool cause = inquiry->hinted || inquiry->finding.fault;

	for_each_bit(i, hearing->witnesses) {
		const struct pair *pair = &hearing->pairs[i];

		cause |= pair->unexplained[inquiry->direction] &&
			 !pair_far_inquires(pair, inquiry->direction);
		cause |= inquiry->direction == DIRECTION_RX && pair->verdict.fault;
	}
	return cause;
}

static void rest(struct inquiry *inquiry, const struct hearing *hearing)
{
	if (hearing->now < inquiry->rest_until)
		return;
	if (has_cause(inquiry, hearing))
		begin(inquiry, hearing,
		      inquiry->finding.fault ? INQUIRY_RETESTING : INQUIRY_LOOKING);
	else if (hearing->now >= inquiry->rest_until + inquiry->rest)
		inquiry->rest = 0;
}

static bool proves_fault(const struct inquiry *inquiry, const struct evidence *evidence)
{
	if (inquiry->lossy_periods < LOSSY_PERIODS_MIN)
		return false;
	if (inquiry->stage == INQUIRY_EASING)
		return !inquiry->loaded && tally_ignores_queues(&evidence->sum, 1);
	return is_common(evidence, 2) && tally_rules_out_congestion(&evidence->sum) &&
	       (!inquiry->loaded || inquiry->stage == INQUIRY_TRYING || evidence->sum.damaged);
}

/* The stage in which fewer frames are sent, for loss that is on every pair; else the same one. */
static enum inquiry_stage next_stage(const struct inquiry *inquiry, const struct tally *sum)
{
	if (inquiry->stage == INQUIRY_RETESTING || inquiry->lossy_periods < 2)
		return inquiry->stage;
	if (inquiry->loaded)
		return inquiry->stage == INQUIRY_LOOKING && tally_ignores_queues(sum, 3)
			       ? INQUIRY_TRYING
			       : inquiry->stage;
	return inquiry->lossy_periods >= LOSSY_PERIODS_MIN && sum->gaps >= TELLING_GAPS &&
			       tally_ignores_queues(sum, 1)
		       ? INQUIRY_EASING
		       : inquiry->stage;
}

/* More probes would only add to the congestion. */
static bool is_congestion(const struct inquiry *inquiry, const struct evidence *evidence,
			  const struct limits *limits)
{
	const struct tally *sum = &evidence->sum;

	if (evidence->crowded)
		return true;
	if (inquiry->lossy_periods < LOSSY_PERIODS_MIN || sum->gaps < TELLING_GAPS ||
	    !is_common(evidence, 1) || tally_fault(sum, limits) != FINDING_LOSS)
		return false;
	return !tally_ignores_queues(sum, 1) ||
	       (inquiry->stage == INQUIRY_TRYING && inquiry->loaded);
}

/* Losses that have ended are forgotten, or they would keep the inquiry going for long. */
static bool has_stopped(const struct inquiry *inquiry)
{
	uint64_t quiet = inquiry->periods - inquiry->last_lossy;

	return inquiry->gaps && quiet >= LOSSY_PERIODS_MIN &&
	       quiet * inquiry->gaps >= 2 * EXPECTED_LOSSES * inquiry->last_lossy;
}

static void weigh(struct inquiry *inquiry, const struct hearing *hearing)
{
	struct evidence evidence = gather(inquiry, hearing);
	bool lossy = tally_fault(&evidence.sum, hearing->limits) && is_common(&evidence, 1);
	bool clean = evidence.longest_clean >= clean_run(inquiry, &evidence, hearing->limits);
	bool retesting = inquiry->stage == INQUIRY_RETESTING;

	inquiry->periods++;
	if (evidence.sum.gaps > inquiry->gaps) {
		inquiry->lossy_periods++;
		inquiry->last_lossy = inquiry->periods;
	}
	inquiry->gaps = evidence.sum.gaps;
	inquiry->loaded |= hearing->loaded;
	if (clean && (retesting || !evidence.undecided))
		acquit(inquiry, hearing);
	else if (lossy && proves_fault(inquiry, &evidence))
		convict(inquiry, hearing, &evidence.sum);
	else if (is_congestion(inquiry, &evidence, hearing->limits) ||
		 hearing->now >= inquiry->began_at + INQUIRY_TIME_MAX ||
		 (lossy && retesting && inquiry->lossy_periods > 2 * LOSSY_PERIODS_MIN))
		end(inquiry, hearing);
	else if (lossy && next_stage(inquiry, &evidence.sum) != inquiry->stage)
		begin(inquiry, hearing, next_stage(inquiry, &evidence.sum));
	else if (has_stopped(inquiry))
		mark(inquiry, hearing);
}

/* What is lost while traffic leaves, or while the probes slow down, says nothing yet. */
static bool is_settling(const struct inquiry *inquiry, const struct hearing *hearing)
{
	if (inquiry->stage == INQUIRY_TRYING)
		return hearing->loaded && hearing->now < inquiry->began_at + LEAVING_TIME;
	return inquiry->stage == INQUIRY_EASING && hearing->now < inquiry->began_at + EASING_TIME;
}

void inquiry_review(struct inquiry *inquiry, const struct hearing *hearing)
{
	if (!hearing->witnesses) {
		if (!inquiry->sure)
			inquiry->finding = (struct finding){ 0 };
		inquiry->stage = INQUIRY_IDLE;
		inquiry->hinted = false;
	} else if (inquiry->stage == INQUIRY_IDLE) {
		rest(inquiry, hearing);
	} else if (is_settling(inquiry, hearing)) {
		mark(inquiry, hearing);
	} else {
		weigh(inquiry, hearing);
	}
}
