#include "ttpd/link/freshness.h"

#include <string.h>
#include <sys/random.h>

/* Room for the frames of a millisecond. */
#define MS_SHIFT 24

void freshness_tick(struct freshness *freshness, unsigned ms)
{
	freshness->own.count += (uint64_t)ms << MS_SHIFT;
	freshness->answers = 0;
	freshness->answering = false;
}

static bool is_within(const struct freshness *freshness, uint64_t count, unsigned ms)
{
	return (freshness->own.count - count) >> MS_SHIFT <= ms;
}

struct stamp freshness_stamp(struct freshness *freshness)
{
	struct nonce drawn;

	if (!freshness->own.run && getrandom(&drawn, sizeof(drawn), 0) == sizeof(drawn))
		freshness->own = (struct nonce){ drawn.run ? drawn.run : 1, drawn.count };
	freshness->own.count++;

	/* Only an answer may pass the proven peer over, or replays could keep its echo from it. */
	bool challenges =
		freshness->candidates[0].run && (freshness->answering || !freshness->proven.run);

	freshness->answering = false;
	return (struct stamp){ freshness->own,
			       challenges ? freshness->candidates[0] : freshness->proven };
}

bool freshness_is_recent(const struct freshness *freshness, struct nonce echo, unsigned within_ms)
{
	return echo.run && echo.run == freshness->own.run &&
	       is_within(freshness, echo.count, within_ms);
}

/* Returns whether it is further on in its run than any before. */
static bool note_candidate(struct freshness *freshness, struct nonce nonce)
{
	struct nonce *candidates = freshness->candidates;
	unsigned at = 0;

	while (at < FRESHNESS_CANDIDATES - 1 && candidates[at].run != nonce.run)
		at++;
	if (candidates[at].run == nonce.run && !count_is_after(nonce.count, candidates[at].count))
		return false;
	memmove(candidates + 1, candidates, at * sizeof(*candidates));
	candidates[0] = nonce;
	return true;
}

enum proof freshness_judge(struct freshness *freshness, const struct stamp *stamp,
			   unsigned within_ms)
{
	const struct nonce *proven = &freshness->proven;

	if (proven->run && stamp->own.run == proven->run)
		return count_is_after(stamp->own.count, proven->count) ? PROOF_FRESH
								       : PROOF_REPLAYED;
	/* A run that has ended cannot have heard what we sent after its successor's frame. */
	if (freshness_is_recent(freshness, stamp->echo, within_ms) &&
	    (!proven->run || count_is_after(stamp->echo.count, freshness->accepted_at)))
		return PROOF_FRESH;
	return note_candidate(freshness, stamp->own) ? PROOF_LACKING : PROOF_REPLAYED;
}

void freshness_accept(struct freshness *freshness, const struct stamp *stamp)
{
	if (stamp->own.run != freshness->proven.run ||
	    (stamp->echo.run == freshness->own.run &&
	     count_is_after(stamp->echo.count, freshness->echoed)))
		freshness->echoed = stamp->echo.count;
	freshness->proven = stamp->own;
	freshness->accepted_at = freshness->own.count;
	memset(freshness->candidates, 0, sizeof(freshness->candidates));
}

bool freshness_is_heard(const struct freshness *freshness, unsigned within_ms)
{
	return is_within(freshness, freshness->echoed, within_ms);
}

bool freshness_may_answer(struct freshness *freshness)
{
	if (freshness->answers == FRESHNESS_ANSWERS)
		return false;
	freshness->answers++;
	freshness->answering = true;
	return true;
}
