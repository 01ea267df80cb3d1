/* Which packet numbers have been seen under one key. They may wrap. Any too old count as seen. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLAY_WORDS 64
/* Paths overtake each other by a sender's whole window, with its replays and answers. */
#define REPLAY_WINDOW ((REPLAY_WORDS - 1) * 64)

struct replay {
	uint32_t highest;
	uint64_t seen[REPLAY_WORDS]; /* a ring of bits, which moves a word at a time */
};

/* `highest` and all before it have been seen. */
static inline void replay_start(struct replay *replay, uint32_t highest)
{
	replay->highest = highest;
	memset(replay->seen, 0xff, sizeof(replay->seen));
	replay->seen[highest / 64 % REPLAY_WORDS] = UINT64_MAX >> (63 - highest % 64);
}

/* For an authentic packet. False if it is a replay. */
static inline bool replay_admit(struct replay *replay, uint32_t number)
{
	uint64_t *word = &replay->seen[number / 64 % REPLAY_WORDS], bit = UINT64_C(1)
									  << number % 64;
	uint32_t ahead = number - replay->highest;

	if ((int32_t)ahead > 0) {
		uint32_t words = (replay->highest % 64 + ahead) / 64;

		for (uint32_t i = 0; i < words && i < REPLAY_WORDS; i++)
			replay->seen[(number / 64 - i) % REPLAY_WORDS] = 0;
		replay->highest = number;
	} else if (-ahead >= REPLAY_WINDOW || *word & bit) {
		return false;
	}
	*word |= bit;
	return true;
}
