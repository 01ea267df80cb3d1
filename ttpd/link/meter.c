#include "ttpd/link/meter.h"

#define SETTLING_EPOCHS 2

static unsigned settled_colour(uint8_t epoch)
{
	return (uint8_t)(epoch - SETTLING_EPOCHS) % MARK_COLOURS;
}

void meter_restart(struct meter *meter)
{
	/* Session 0 is the echo of an end that has heard none. */
	meter->own = (struct reading){ .session = meter->own.session % UINT8_MAX + 1,
				       .epoch = meter->own.epoch };
	meter->answered = meter->echoed = false;
	meter->epochs_heard = 0;
}

const struct epoch *meter_tick(struct meter *meter, uint32_t tx_refused, uint64_t now)
{
	struct epoch *ended = &meter->closed[meter->own.epoch % MARK_COLOURS];

	if (!meter->echoed || now - meter->open.began < EPOCH_MIN)
		return NULL;
	*ended = meter->open;
	ended->duration = now - ended->began;
	meter->open = (struct epoch){ .began = now, .refused_before = tx_refused };
	meter->own.epoch++;
	meter->echoed = false;
	return ended;
}

void meter_probe_arrived(struct meter *meter, uint8_t mark, uint16_t length, bool intact)
{
	unsigned colour = mark % MARK_COLOURS;
	bool full = mark & MARK_SET && mark & MARK_FULL;

	if (intact)
		meter->arriving[colour].longest = MAX(meter->arriving[colour].longest, length);
	meter->arriving[colour].intact += full && intact;
	meter->arriving[colour].damaged += full && !intact;
}

bool meter_is_new_session(const struct meter *meter, const struct reading *reading)
{
	return !meter->epochs_heard || reading->session != meter->own.heard_session;
}

static void start_colour(struct meter *meter, unsigned colour, const struct host_counts *host)
{
	meter->counted.frames[colour] = host->tally.frames[colour];
	meter->counted.full[colour] = host->tally.full[colour];
	meter->arriving[colour].intact = meter->arriving[colour].damaged = 0;
	meter->arriving[colour].longest = 0;
	meter->arriving[colour].overruns_before = host->rx_overruns;
}

static void follow(struct meter *meter, const struct reading *reading,
		   const struct host_counts *host)
{
	struct reading *own = &meter->own;
	uint8_t ahead = reading->epoch - own->heard_epoch;
	unsigned colour = settled_colour(reading->epoch);

	if (meter_is_new_session(meter, reading) || ahead > 1) {
		for (unsigned each = 0; each < MARK_COLOURS; each++)
			start_colour(meter, each, host);
		meter->epochs_heard = 1;
		own->has_receipt = false;
	} else if (ahead) {
		own->receipt = (struct receipt){
			.frames = host->tally.frames[colour] - meter->counted.frames[colour],
			.full = host->tally.full[colour] - meter->counted.full[colour],
			.damaged = meter->arriving[colour].damaged,
			.excused = host->rx_overruns - meter->arriving[colour].overruns_before,
			.longest = meter->arriving[colour].longest,
		};
		/* XDP counts ahead of the ring, so a stream of forged probes makes the two differ.
		 */
		own->receipt.damaged = MIN(
			own->receipt.damaged,
			own->receipt.full - MIN(own->receipt.full, meter->arriving[colour].intact));
		/* The first epoch was under way before we counted. */
		own->has_receipt = meter->epochs_heard > SETTLING_EPOCHS;
		meter->epochs_heard += !own->has_receipt;
		start_colour(meter, colour, host);
	}
	own->heard_session = reading->session;
	own->heard_epoch = reading->epoch;
}

bool meter_hear(struct meter *meter, const struct reading *reading, const struct host_counts *host,
		struct sample *sample)
{
	follow(meter, reading, host);
	if (meter->echoed || reading->heard_session != meter->own.session ||
	    reading->heard_epoch != meter->own.epoch)
		return false;
	meter->answered = meter->echoed = true;
	if (!reading->has_receipt)
		return false;

	const struct receipt *receipt = &reading->receipt;
	const struct epoch *sent = &meter->closed[settled_colour(meter->own.epoch)];
	/* Nobody knows the colour of what a host has dropped, so the cable gets the benefit. */
	uint64_t explained = (uint64_t)receipt->frames + receipt->excused +
			     (uint32_t)(host->tx_refused - sent->refused_before);
	/* Anybody can send damaged probes. They count only as far as intact ones are missing. */
	uint32_t damaged = MIN(receipt->damaged, receipt->full);
	uint32_t intact = MIN(receipt->full - damaged, sent->full);

	*sample = (struct sample){
		.sent = *sent,
		.lost = sent->frames > explained ? (uint32_t)(sent->frames - explained) : 0,
		.full_arrived = MIN(receipt->full, sent->full),
		.damaged = MIN(damaged, sent->full - intact),
		.longest = receipt->longest,
		.inflated = receipt->frames > sent->frames,
	};
	uint32_t doubtful = MIN(sample->lost, sent->unwatched);

	sample->lost -= doubtful;
	meter->unwatched_lost += doubtful;
	if (receipt->excused)
		sample->sent.full = sample->full_arrived;
	return sent->duration;
}
