/*
 * Congestion control, in the sender alone: a window and a pace, from delay and loss.
 *
 * Once a round trip, the least delay seen in it is compared with a target. Below the target the
 * window grows, even while frames are lost: loss with no queue behind it is a bad cable. Above it
 * the window holds, and it shrinks once loss, or the delay's persistence, shows a real queue and
 * not a process that was kept off its core.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct congestion {
	float window; /* frames; below 1, the pace leaves whole round trips out */
	bool starting;

	uint64_t rtt, rtt_variation; /* smoothed; 0 until measured */
	uint64_t jitter;	     /* the variation, averaged over much longer */
	uint64_t rtt_min;
	uint8_t drains;			    /* halvings since it last fell */
	uint64_t queue_peak, queue_peak_at; /* the most delay above rtt_min, lately */

	uint64_t round_started_at, round_delay;
	uint32_t round_acked, round_lost;
	bool round_limited;   /* the window or the pace held something back */
	uint8_t lossy_rounds; /* counts down from the last loss */
	uint64_t above_since; /* NEVER while the delay is below its target */

	uint64_t pace_at, pace_gap;
};

void congestion_init(struct congestion *cc, uint64_t now);

/* When the next frame may go: `now` or earlier, later, or NEVER until frames leave the flight. */
uint64_t congestion_next_send(struct congestion *cc, uint32_t in_flight, uint64_t now);
void congestion_sent(struct congestion *cc, uint64_t now);

void congestion_count(struct congestion *cc, uint32_t acked, uint32_t lost);
/* A frame that left at `sent_at` took `rtt` to be answered. */
void congestion_sample(struct congestion *cc, uint64_t sent_at, uint64_t rtt, uint64_t now);
