#include "ttpd/transport/extended/paths.h"

#include "common/frame.h"
#include "common/util.h"

#define LOSS_SCALE 65535U
#define LOSS_GAIN  256U /* the average spans about this many frames */
/* A path is avoided once it loses twice as much as the best one, and this much more. */
#define LOSS_MARGIN (LOSS_SCALE * 3 / 100)

/* A path whose delay exceeds the quickest one's by this much has its flight cut back. */
#define LAG_MAX	  (400 * USEC)
#define LIMIT_MIN 2
#define LIMIT_MAX 1024

#define PROBE_INTERVAL (1 * MSEC)
#define STRIKES_MAX    8
/* So many frames delivered in a row take a strike away. */
#define GOOD_RUN 1024

void paths_init(struct paths *paths, unsigned number)
{
	*paths = (struct paths){ .good = (uint16_t)(1U << path_index(number)) };
	for (unsigned i = 0; i < WIRE_PATHS; i++)
		paths->path[i] = (struct path){ .number = (uint8_t)i, .limit = LIMIT_MAX };
	paths->path[path_index(number)].number = (uint8_t)number;
}

/* This steers away from a path within a few round trips, long before any loss is known. */
unsigned paths_keeping_up(const struct paths *paths, unsigned candidates, uint64_t patience)
{
	unsigned keeping_up = candidates;

	for_each_bit(i, candidates) {
		const struct path *path = &paths->path[i];

		if (path->in_flight >= path->limit ||
		    (path->in_flight && path->progress_at + patience < paths->acked_at))
			keeping_up &= ~(1U << i);
	}
	return keeping_up;
}

/* The load is frames in flight, weighted by delay. Among idle paths, the quickest wins. */
unsigned paths_choose(const struct paths *paths, unsigned candidates)
{
	uint64_t best_load = UINT64_MAX;
	unsigned best = 0;

	for_each_bit(i, candidates) {
		const struct path *path = &paths->path[i];
		uint64_t load = ((uint64_t)path->rtt + USEC) * (64U * path->in_flight + 1);

		if (load < best_load) {
			best_load = load;
			best = path->number;
		}
	}
	return best;
}

unsigned paths_rotate(const struct paths *paths, unsigned usable, unsigned turn)
{
	unsigned count = (unsigned)__builtin_popcount(usable);

	for (unsigned skip = turn % count; skip; skip--)
		usable &= usable - 1;
	unsigned index = (unsigned)__builtin_ctz(usable);
	unsigned first = paths ? paths->path[index].number : index;

	/* Each lap hashes differently, in case every first choice runs into the same fault. */
	return (first + turn / count * WIRE_PATHS) & FRAME_PATH_MASK;
}

int paths_next_probe(struct paths *paths, unsigned usable, uint64_t now)
{
	for_each_bit(i, usable & ~paths->good) {
		struct path *path = &paths->path[i];

		if (path->probe_at > now)
			continue;
		if (path->probe_at)
			path->number = (path->number + WIRE_PATHS) & FRAME_PATH_MASK;
		path->probe_at = now + (PROBE_INTERVAL << path->strikes);
		path->strikes = MIN(path->strikes + 1, STRIKES_MAX);
		return path->number;
	}
	return -1;
}

void paths_sent(struct paths *paths, unsigned number, uint64_t now)
{
	struct path *path = &paths->path[path_index(number)];

	if (!path->in_flight++)
		path->progress_at = now;
}

void paths_acked(struct paths *paths, unsigned number, uint64_t now)
{
	struct path *path = &paths->path[path_index(number)];

	path->in_flight--;
	path->progress_at = paths->acked_at = now;
	path->loss -= path->loss / LOSS_GAIN;
	if (path->strikes && ++path->good_run == GOOD_RUN) {
		path->strikes--;
		path->good_run = 0;
	}
}

/* The loss above which a path is worse than the other good ones; LOSS_SCALE if there are none. */
static unsigned loss_limit(const struct paths *paths, unsigned index)
{
	unsigned limit = LOSS_SCALE;

	for_each_bit(i, paths->good & ~(1U << index))
		limit = MIN(limit, 2U * paths->path[i].loss + LOSS_MARGIN);
	return limit;
}

bool paths_lost(struct paths *paths, unsigned number, bool silent, uint64_t now)
{
	unsigned index = path_index(number);
	struct path *path = &paths->path[index];

	path->in_flight--;
	path->good_run = 0;
	path->loss += (LOSS_SCALE - path->loss) / LOSS_GAIN;
	if (!(paths->good & 1U << index) || number != path->number)
		return false;
	if (!silent && path->loss <= loss_limit(paths, index))
		return false;
	paths->good &= ~(1U << index);
	paths->failed |= 1U << index;
	path->probe_at = now + (PROBE_INTERVAL << path->strikes);
	return true;
}

void paths_sample(struct paths *paths, unsigned number, uint64_t rtt)
{
	struct path *path = &paths->path[path_index(number)];

	rtt = MIN(rtt, UINT32_MAX);
	/* It falls at once, or one late answer would starve a path that gets few samples. */
	path->rtt = (uint32_t)(path->rtt && rtt > path->rtt ? (3 * (uint64_t)path->rtt + rtt) / 4
							    : rtt);

	bool lagging = false;

	for_each_bit(i, paths->good & ~(1U << path_index(number)))
		lagging |= paths->path[i].rtt &&
			   path->rtt > paths->path[i].rtt * UINT64_C(5) / 4 + LAG_MAX;
	if (lagging)
		path->limit = MAX(MIN(path->limit, path->in_flight + 1) * 7 / 8, LIMIT_MIN);
	else
		path->limit = MIN(path->limit + path->limit / 4 + 1, LIMIT_MAX);
}

bool paths_probe_answered(struct paths *paths, unsigned number)
{
	unsigned index = path_index(number);
	struct path *path = &paths->path[index];
	bool had_failed = paths->failed & 1U << index;

	if (paths->good & 1U << index)
		return false;
	path->number = (uint8_t)number;
	path->loss /= 2;
	if (path->loss > loss_limit(paths, index) / 2) {
		path->probe_at = 0; /* promising: ask again now, the same way */
		return false;
	}
	paths->good |= 1U << index;
	paths->failed &= ~(1U << index);
	return had_failed;
}
