/*
 * One rank of a group that sums random vectors, in the switches and on the hosts by turns, and
 * passes STAR messages between the sums. It forms again after every error.
 */
#include "soak/workload/stars.h"
#include "ttp_collectives.h"

/* The same in every pod: only the pods keep the groups apart. */
#define GROUP_NAME    "soak"
#define JOIN_LIMIT_MS 10000
#define TICK	      (80 * MSEC)
/* A group that has formed without a tree never gets one, so it forms again after this many. */
#define CALLS_WITHOUT_TREE 150
#define COUNT_BITS	   16
#define VECTOR_BYTES	   (sizeof(uint64_t) << COUNT_BITS)

static uint64_t plain_vector[(size_t)1 << COUNT_BITS], sums[(size_t)1 << COUNT_BITS];

/*
 * Linear modulo 2^64, like the sum itself: the ranks' fingerprints add up to that of the result, so
 * the checker needs no vector. The weights are odd, so no change of one element is lost.
 */
static uint64_t fingerprint(const uint64_t *vector, size_t count)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += vector[i] * (mix64(i + 1) | 1);
	return total;
}

static int reduce(struct workload *w, struct ttp_group *group, struct stars *stars,
		  uint64_t *vector, bool has_tree)
{
	uint64_t name = stars->name, shared_random = name;
	uint64_t last_call = has_tree ? UINT64_MAX : CALLS_WITHOUT_TREE;

	for (uint64_t call = 0;; call++) {
		size_t count = 1 + workload_size(&shared_random, COUNT_BITS);
		uint64_t *result = random_next(&w->random) % 2 ? vector : sums;
		uint64_t began = clock_now();

		ttp_group_prefer(group, call % 3 ? TTP_ALGORITHM_NETWORK : TTP_ALGORITHM_AUTO);
		workload_fill(&w->random, vector, count * sizeof(*vector));
		JOURNAL("offer", name, call, (uint64_t)w->ranks, fingerprint(vector, count));
		int error = ttp_allreduce(group, vector, result, count, TTP_INT64, TTP_SUM,
					  TTP_FOREVER);

		if (error)
			return error;
		JOURNAL("reduced", 0, 0, began, name, call, fingerprint(result, count));
		if (ttp_group_algorithm(group) == TTP_ALGORITHM_NETWORK)
			JOURNAL("switched", name, call);
		if (call == last_call)
			return 0;
		error = stars_tick(stars, w);
		if (error)
			return error;
		workload_sleep(TICK);
	}
}

void allreduce_run(struct workload *w)
{
	for (;;) {
		struct ttp_group *group;
		struct stars stars = { 0 };
		uint64_t name = workload_unique();
		void *vector = plain_vector;
		int error = ttp_group_join(&group, GROUP_NAME, w->rank, w->ranks, JOIN_LIMIT_MS);
		bool has_tree = !error && !ttp_group_fallback(group);

		if (!error)
			error = ttp_broadcast(group, &name, sizeof(name), 0, TTP_FOREVER);
		/* Some ranks send in place, and some through copies. */
		if (!error && w->rank % 2)
			error = ttp_group_alloc(group, VECTOR_BYTES, &vector);
		if (!error)
			error = stars_join(&stars, group, name);
		if (!error)
			error = reduce(w, group, &stars, vector, has_tree);
		if (error)
			workload_failed(0, 0, error);
		ttp_context_close(stars.context);
		ttp_group_leave(group);
		workload_sleep(PAUSE_AFTER_ERROR);
	}
}
