#include "ttpd/mesh/pair.h"

#include "common/util.h"

#define STANDING_QUEUE_US 1000
#define CALM_SLACK_US	  10
/* In a period. It is well above the drift of two clocks, and follows a longer route. */
#define FLOOR_RISE_US 100
#define CROWDED_TIME  (1 * SEC)
#define VERDICT_LIFE  (60 * SEC)
/* A run clears a fault if that would have lost this many of its probes. */
#define CLEARING_LOSSES 6
/* Longer gaps are an outage, which is no rate of loss. */
#define GAP_MAX 256

static uint32_t microseconds(uint64_t now)
{
	return (uint32_t)(now / USEC);
}

void pair_init(struct pair *pair, const struct partner *partner, uint32_t instance)
{
	*pair = (struct pair){ .partner = *partner,
			       .instance = instance,
			       .urgent = true,
			       .path = instance >> 8 & FRAME_PATH_MASK };
}

static void meet(struct pair *pair, const struct message *message, uint64_t now)
{
	const struct probe *probe = &message->probe;
	bool large = probe->flags & PROBE_LARGE;

	pair->far_instance = message->instance;
	pair->far_small = probe->small - !large;
	pair->far_large = probe->large - large;
	memset(pair->tally, 0, sizeof(pair->tally));
	memset(pair->mark, 0, sizeof(pair->mark));
	memset(pair->known_lost, 0, sizeof(pair->known_lost));
	pair->run_start = (struct tally){ 0 };
	pair->delay = (struct delay){ .floor = microseconds(now) - probe->sent_us };
	pair->unanswered = 0;
	pair->urgent = true;
}

/* Returns whether the probe met no more of a queue than half of them do. */
static bool measure_delay(struct delay *delay, const struct probe *probe, uint64_t now)
{
	uint32_t sample = microseconds(now) - probe->sent_us;

	if ((int32_t)(sample - delay->floor) < 0)
		delay->floor = sample;
	sample -= delay->floor;
	delay->least = MIN(delay->least, sample);

	bool calm = !delay->standing && sample <= delay->usual + CALM_SLACK_US;
	uint32_t step = delay->usual / 16 + 1;

	if (probe->flags & PROBE_FOLLOWS)
		return calm;
	if (sample > delay->usual)
		delay->usual += step;
	else
		delay->usual -= MIN(step, delay->usual);
	return calm;
}

static int64_t missing(uint32_t sent, uint32_t known, bool is_this_one)
{
	return (int64_t)(int32_t)(sent - known) - is_this_one;
}

bool pair_sees_gap(const struct pair *pair, const struct message *message)
{
	const struct probe *probe = &message->probe;

	return message->instance == pair->far_instance &&
	       missing(probe->small + probe->large, pair->far_small + pair->far_large, true) > 0;
}

/* Probes keep to one path, so one that is overtaken is rare, and counts as lost. */
static bool count(struct pair *pair, const struct probe *probe, bool excused, uint64_t now)
{
	struct tally *tally = &pair->tally[DIRECTION_RX];
	bool is_large = probe->flags & PROBE_LARGE;
	int64_t small = missing(probe->small, pair->far_small, !is_large);
	int64_t large = missing(probe->large, pair->far_large, is_large);

	if (small < 0 || large < 0)
		return false;

	bool was_calm = pair->delay.was_calm;

	pair->delay.was_calm = measure_delay(&pair->delay, probe, now);
	pair->far_small = probe->small;
	pair->far_large = probe->large;
	tally->small += !is_large;
	tally->large += is_large;
	/* A driver may refuse a probe for its size, and that is a fault like any other. */
	excused |= small && probe->flags & PROBE_EXCUSED;
	/* Until it has heard this run of ours, it may send what only the last one's kernel took. */
	excused |= !small && probe->heard_instance != pair->instance;
	if (!(small + large) || excused || small + large > GAP_MAX)
		return true;

	bool calm = was_calm && pair->delay.was_calm;

	tally->small += (uint32_t)small;
	tally->large += (uint32_t)large;
	tally->lost_small += (uint32_t)small;
	tally->lost_large += (uint32_t)large;
	tally->gaps++;
	tally->calm += calm;
	tally->lone += calm && small == 1 && !large && probe->flags & PROBE_FOLLOWS;
	return true;
}

static void take_report(struct pair *pair, const struct probe *probe, uint64_t now)
{
	struct tally *tally = &pair->tally[DIRECTION_TX];
	uint32_t round_trip = MAX(microseconds(now) - probe->echo_us, 1);

	pair->answered |= tally_probes(tally) != tally_probes(&probe->tally);
	*tally = probe->tally;
	if (round_trip < INT32_MAX &&
	    (!pair->least_round_trip_us || round_trip < pair->least_round_trip_us))
		pair->least_round_trip_us = round_trip;
	if (probe->flags & PROBE_ASTRAY && !(probe->flags & PROBE_FOLLOWS))
		pair->path = (pair->path + 1) & FRAME_PATH_MASK;
}

void pair_hear(struct pair *pair, const struct message *message, bool excused, uint64_t now)
{
	const struct probe *probe = &message->probe;
	const struct tally *in = &pair->tally[DIRECTION_RX];

	if (message->instance != pair->far_instance)
		meet(pair, message, now);
	if (!count(pair, probe, excused || pair->was_silent, now))
		return;
	/* It trains until it learns that a large probe has arrived. */
	pair->urgent |= probe->flags & PROBE_LARGE && in->large - in->lost_large == 1;
	pair->heard = true;
	pair->was_silent = false;
	pair->missed = pair->elsewhere = pair->disowned = 0;
	pair->far_flags = probe->flags;
	pair->far_mtu = probe->mtu;
	pair->echo_offset_us = probe->sent_us - microseconds(now);
	if (probe->heard_instance == pair->instance)
		take_report(pair, probe, now);
}

void pair_next_probe(struct pair *pair, struct message *message, uint64_t now)
{
	struct probe *probe = &message->probe;

	if (probe->flags & PROBE_LARGE)
		pair->large++;
	else
		pair->small++;
	if (now < pair->crowded_until)
		probe->flags |= PROBE_CROWDED;
	if (pair->astray)
		probe->flags |= PROBE_ASTRAY;
	message->instance = pair->instance;
	probe->to_id = pair->partner.id;
	probe->to_index = pair->partner.index;
	probe->heard_instance = pair->far_instance;
	probe->small = pair->small;
	probe->large = pair->large;
	probe->sent_us = microseconds(now);
	probe->echo_us = microseconds(now) + pair->echo_offset_us;
	probe->tally = pair->tally[DIRECTION_RX];
}

void pair_tick(struct pair *pair)
{
	pair->missed += !pair->heard;
	pair->elsewhere += !pair->heard && pair->heard_elsewhere;
	pair->unanswered = pair->answered ? 0 : pair->unanswered + 1;
	pair->disowned -= pair->disowned > 0;
	pair->heard = pair->answered = pair->heard_elsewhere = false;
}

static void review_delay(struct pair *pair, bool lossy, uint64_t now)
{
	struct delay *delay = &pair->delay;

	if (delay->least == UINT32_MAX)
		return;
	delay->standing = delay->least > STANDING_QUEUE_US;
	if (delay->standing && lossy && pair->running)
		pair->crowded_until = now + CROWDED_TIME;
	/* A queue that overflows must not come to pass for the way's own delay. */
	if (!lossy)
		delay->floor += MIN(delay->least, FLOOR_RISE_US);
	delay->least = UINT32_MAX;
	if (pair->least_round_trip_us && pair->round_trip_us)
		pair->round_trip_us = MIN(pair->least_round_trip_us,
					  pair->round_trip_us + pair->round_trip_us / 16 + 1);
	else if (pair->least_round_trip_us)
		pair->round_trip_us = pair->least_round_trip_us;
	pair->least_round_trip_us = 0;
}

uint64_t pair_clearing_run(const struct pair *pair)
{
	const struct pair_verdict *verdict = &pair->verdict;

	if (!verdict->fault || !verdict->lost)
		return 0;
	return (uint64_t)CLEARING_LOSSES * verdict->probes / verdict->lost;
}

/* Clean runs add up, since one may be too short to clear a rare fault. */
static bool is_clearing(const struct pair *pair, const struct limits *limits)
{
	struct tally run = tally_since(&pair->tally[DIRECTION_RX], &pair->run_start);

	return pair_clearing_run(pair) && tally_is_clean(&run, limits);
}

static void judge_run(struct pair *pair, bool ended, const struct limits *limits, uint64_t now)
{
	struct tally run = tally_since(&pair->tally[DIRECTION_RX], &pair->run_start);
	enum finding_fault fault =
		tally_rules_out_congestion(&run) ? tally_fault(&run, limits) : FINDING_NONE;
	bool is_news = ended || fault != pair->verdict.fault;

	if (!fault && pair->verdict.fault)
		is_news = tally_is_clean(&run, limits) &&
			  tally_probes(&run) >= pair_clearing_run(pair);
	if (!is_news)
		return;
	pair->verdict = (struct pair_verdict){ fault, (uint32_t)tally_probes(&run),
					       (uint32_t)tally_lost(&run), run.damaged };
	pair->verdict_at = now;
}

bool pair_review(struct pair *pair, bool inquiring, bool silent, const struct limits *limits,
		 uint64_t now)
{
	const struct pair_verdict before = pair->verdict;
	bool running = !silent && (inquiring || pair_far_inquires(pair, DIRECTION_RX));

	review_delay(pair, tally_lost(&pair->tally[DIRECTION_RX]) != pair->known_lost[DIRECTION_RX],
		     now);
	for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
		uint64_t lost = tally_lost(&pair->tally[direction]);

		pair->unexplained[direction] |= lost != pair->known_lost[direction];
		pair->unexplained[direction] &= !pair_far_faulty(pair, direction);
		pair->known_lost[direction] = lost;
	}
	pair->was_silent |= silent;
	if (silent)
		pair->verdict = (struct pair_verdict){ .fault = FINDING_SILENCE };
	else if (before.fault == FINDING_SILENCE ||
		 (!before.fault && now >= pair->verdict_at + VERDICT_LIFE))
		pair->verdict = (struct pair_verdict){ 0 };
	if (pair->running && !silent)
		judge_run(pair, !running, limits, now);
	if (!pair->running && !is_clearing(pair, limits))
		pair->run_start = pair->tally[DIRECTION_RX];
	pair->running = running;
	return memcmp(&before, &pair->verdict, sizeof(before)) != 0;
}
