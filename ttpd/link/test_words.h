/* The known sequence of STAR messages that fills link probes and test frames. */
#pragma once

#include "common/star.h"

/* What has arrived of a test or a training. Only damaged frames have words to count. */
struct arrivals {
	uint32_t intact, damaged;
	struct star_tally words;
};

/*
 * Fills a frame from offset `first` up to its CRC. The words stop short of the place of a stamp,
 * whether it has one or not, so that no flag of a damaged frame is needed to find them.
 */
void test_words_write(uint8_t *frame, uint32_t length, uint32_t first, uint32_t sequence);
/*
 * For a frame with a wrong CRC, of which `length` bytes have arrived. A word that decodes to
 * something outside the sequence counts as uncorrectable.
 */
void test_words_check(const uint8_t *frame, uint32_t length, uint32_t first,
		      struct star_tally *tally);
