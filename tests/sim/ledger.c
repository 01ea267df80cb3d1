#include "tests/sim/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "common/util.h"

struct entry *track_prepare(struct track *track, size_t size, uint64_t *random)
{
	if (track->count == TRACK_MESSAGES)
		return NULL;
	struct entry *entry = &track->entries[track->count];

	/* The first of an era must be recognisable, for what came before it may be missing. */
	if (track->count && entry[-1].era != track->era)
		size = MAX(size, sizeof(uint64_t));
	free(entry->bytes);
	*entry = (struct entry){ .track = track, .size = size, .era = track->era };
	entry->bytes = malloc(size + sizeof(uint64_t));
	if (!entry->bytes)
		abort();
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = random_next(random);

		memcpy(entry->bytes + at, &word, sizeof(word));
	}
	return entry;
}

void track_free(struct track *track)
{
	for (unsigned i = 0; i < TRACK_MESSAGES; i++)
		free(track->entries[i].bytes);
}

const char *track_arrival(struct track *track, const uint8_t *bytes, size_t stored, uint64_t size)
{
	for (unsigned i = track->next; i < track->count; i++) {
		struct entry *entry = &track->entries[i];
		bool may_be_next = i == track->next || entry->era != entry[-1].era;

		if (may_be_next && !entry->refused && entry->size == size &&
		    memcmp(entry->bytes, bytes, stored) == 0) {
			entry->arrived = true;
			track->next = i + 1;
			return NULL;
		}
	}
	return "a message arrived twice, altered, out of order or after a silent gap";
}

const char *track_refusal(struct entry *entry)
{
	entry->refused = true;
	return entry->arrived ? "a message arrived although its post failed" : NULL;
}

const char *track_flushed(const struct track *track)
{
	for (unsigned i = 0; i < track->count; i++) {
		const struct entry *entry = &track->entries[i];

		if (entry->era == track->era && !entry->arrived && !entry->pending &&
		    !entry->refused)
			return "an accepted message is missing, and its sender got no error";
	}
	return NULL;
}
