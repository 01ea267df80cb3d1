#include "ttpd/transport/extended/congestion.h"

#include <math.h>

#include "common/util.h"

#define WINDOW_INITIAL 12.0F
#define WINDOW_MAX     1000.0F
/* A window of 1/128 lets some thousands of senders share one link. */
#define WINDOW_MIN (1.0F / 128)
/* Delay alone stops here: it may be a slow host's, and going lower would only idle the link. */
#define WINDOW_MIN_LOSSLESS 2.0F

#define WINDOW_STEP_MIN (1.0F / 32)
/* Halvings that must leave rtt_min as it is, before a long path is believed. */
#define DRAINS_TO_BELIEVE 3

#define TARGET_MAX (400 * USEC)
#define SLACK_MAX  (3 * MSEC / 2)
#define TARGET_MIN (40 * USEC)
/* Longer than the scheduler keeps a runnable process waiting. */
#define STANDING_QUEUE	(12 * MSEC)
#define PEAK_HALF_LIFE	(500 * MSEC)
#define LOSS_MEMORY	32 /* rounds */
#define PACE_BURST	32 /* frames */
#define PACE_EXACT_UPTO 2.0F
/* A delay may be that of a stall, and only the next frame can show that it is over. */
#define PACE_GAP_MAX (500 * MSEC)

void congestion_init(struct congestion *cc, uint64_t now)
{
	*cc = (struct congestion){
		.window = WINDOW_INITIAL,
		.starting = true,
		.rtt_min = NEVER,
		.round_started_at = now,
		.round_delay = NEVER,
		.above_since = NEVER,
	};
}

uint64_t congestion_next_send(struct congestion *cc, uint32_t in_flight, uint64_t now)
{
	uint64_t at = (float)in_flight < cc->window ? cc->pace_at : NEVER;

	if (at > now)
		cc->round_limited = true;
	return at;
}

void congestion_sent(struct congestion *cc, uint64_t now)
{
	uint64_t allowance = cc->window < PACE_EXACT_UPTO ? 0 : PACE_BURST * cc->pace_gap;

	cc->pace_at = MAX(cc->pace_at, now - MIN(now, allowance)) + cc->pace_gap;
}

void congestion_count(struct congestion *cc, uint32_t acked, uint32_t lost)
{
	cc->round_acked += acked;
	cc->round_lost += lost;
}

/*
 * Within a cluster the target does not depend on the path, so senders that share a queue agree on
 * it. Small windows get more: that makes shares converge, and gives a crowd the queue that it
 * needs. A buffer too shallow for the usual target overflows first; then it is kept half full.
 */
static float cluster_target(const struct congestion *cc)
{
	uint64_t room = cc->lossy_rounds ? MAX(cc->queue_peak / 2, TARGET_MIN) : NEVER;
	uint64_t queue = MIN(room, TARGET_MAX);
	/* Where hosts or software switches are often late, a short queue would run dry. */
	uint64_t slack = MIN(MIN(8 * cc->jitter, SLACK_MAX), room - queue);
	float scale = 1 / sqrtf(cc->window);

	return (float)queue * (0.75F + scale) + (float)slack * fminf(0.5F + 2 * scale, 2);
}

static float long_path_target(const struct congestion *cc)
{
	return (float)cc->rtt_min * 1.125F + (float)TARGET_MIN / 2;
}

static void grow(struct congestion *cc, float headroom)
{
	if (cc->starting && headroom > 0.4F) {
		cc->window *= 2;
		return;
	}
	cc->starting = false;
	cc->window += fminf(0.5F, WINDOW_STEP_MIN + cc->window / 16) +
		      cc->window * headroom * headroom / 4;
}

static void shrink(struct congestion *cc, float excess)
{
	float floor = cc->lossy_rounds ? WINDOW_MIN : fminf(cc->window, WINDOW_MIN_LOSSLESS);

	/*
	 * A sender that started behind a queue takes it for a long path, and would crowd the others
	 * out. Halving empties the queue, if that is what it was, and shows the true delay.
	 */
	if (long_path_target(cc) > cluster_target(cc) && cc->drains < DRAINS_TO_BELIEVE) {
		cc->drains++;
		excess = 1;
	}
	cc->starting = false;
	cc->window = fmaxf(floor, cc->window * fmaxf(0.5F, 1 - 0.8F * excess));
}

static void end_round(struct congestion *cc, uint64_t now)
{
	float delay = (float)cc->round_delay;

	if (cc->round_lost) {
		/* Half a frame for each one lost: growth makes that up, unless the loss is heavy.
		 */
		float share = (float)cc->round_lost / (float)(cc->round_lost + cc->round_acked);

		cc->window *= 1 - share / 2;
		cc->starting &= share < 0.25F;
		cc->lossy_rounds = LOSS_MEMORY;
	} else if (cc->lossy_rounds) {
		cc->lossy_rounds--;
	}

	float target = fmaxf(cluster_target(cc), long_path_target(cc));

	if (delay <= target) {
		cc->above_since = NEVER;
		if (cc->round_limited && cc->round_acked)
			grow(cc, (target - delay) / (target - (float)cc->rtt_min));
	} else {
		cc->above_since = MIN(cc->above_since, now);
		if (cc->round_lost || now - cc->above_since >= STANDING_QUEUE)
			shrink(cc, 1 - target / delay);
	}
	cc->window = CLAMP(cc->window, WINDOW_MIN, WINDOW_MAX);

	/* A large window is clocked by its acknowledgements; the pace only spreads its bursts. */
	cc->pace_gap =
		(uint64_t)(delay / cc->window / (cc->window < PACE_EXACT_UPTO ? 1.0F : 2.0F));
	cc->pace_gap = MIN(cc->pace_gap, PACE_GAP_MAX);
	/* A crowd that lost its frames together must not come back together. */
	if (cc->window < 1)
		cc->pace_gap = cc->pace_gap / 2 + mix64(now) % (cc->pace_gap + 1);
	cc->round_started_at = now;
	cc->round_delay = NEVER;
	cc->round_acked = cc->round_lost = 0;
	cc->round_limited = false;
}

static void smooth(struct congestion *cc, uint64_t rtt)
{
	if (!cc->rtt) {
		cc->rtt = rtt;
		cc->rtt_variation = rtt / 2;
		return;
	}
	uint64_t error = rtt > cc->rtt ? rtt - cc->rtt : cc->rtt - rtt;

	cc->rtt_variation = (3 * cc->rtt_variation + error) / 4;
	cc->jitter = (63 * cc->jitter + MIN(error, SLACK_MAX)) / 64;
	cc->rtt = (7 * cc->rtt + rtt) / 8;
}

void congestion_sample(struct congestion *cc, uint64_t sent_at, uint64_t rtt, uint64_t now)
{
	smooth(cc, rtt);
	if (rtt < cc->rtt_min - cc->rtt_min / 32)
		cc->drains = 0;
	cc->rtt_min = MIN(cc->rtt_min, rtt);
	if (now - cc->queue_peak_at > PEAK_HALF_LIFE) {
		cc->queue_peak /= 2;
		cc->queue_peak_at = now;
	}
	cc->queue_peak = MAX(cc->queue_peak, rtt - cc->rtt_min);

	cc->round_delay = MIN(cc->round_delay, rtt);
	if (sent_at >= cc->round_started_at)
		end_round(cc, now);
}
