/*
 * The promise to applications, as a plain model: what one sender has sent to one address arrives
 * once, whole and in order, or the sender gets an error.
 *
 * An error ends an era. Of each era, a gap-free beginning must arrive; of one that is flushed, all.
 */
#pragma once

#include <stdbool.h>

#include "lib/ttp.h"

#define TRACK_MESSAGES 64

struct entry {
	struct track *track;
	uint8_t *bytes;
	size_t size;
	unsigned era;
	bool pending; /* posted, and not yet reaped */
	bool refused; /* it must never arrive */
	bool arrived;
};

struct track {
	struct ttp_address from, to;
	struct entry entries[TRACK_MESSAGES];
	unsigned count, era;
	unsigned next; /* the entry after the last that arrived */
};

/* Makes up the next message; NULL if the track is full. It counts once `count` is raised. */
struct entry *track_prepare(struct track *track, size_t size, uint64_t *random);
void track_free(struct track *track);

/* Each of these returns NULL, or how the promise was broken. */
const char *track_arrival(struct track *track, const uint8_t *bytes, size_t stored, uint64_t size);
const char *track_refusal(struct entry *entry);
const char *track_flushed(const struct track *track);
