#include "lib/collectives/receipt.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "lib/collectives/verdict.h"
#include "lib/collectives/watch.h"

/* Checks are counted in place of time, which also passes while this rank is away. */
#define CHECK_EVERY SEC
#define CHECKS_MAX  20U

int receipts_open(struct ttp_group *group, struct ttp_fabric_address *address)
{
	struct ttp_region *region;
	int error = ttp_region_create(group->endpoint, sizeof(uint64_t), TTP_RIGHT_ATOMIC, &region);

	if (error)
		return error;
	group->receipts.own = ttp_region_memory(region);
	*address = ttp_region_address(region);
	return 0;
}

void receipts_sign(struct ttp_group *group)
{
	atomic_store_explicit(group->receipts.own, group->call.number, memory_order_relaxed);
}

static void give_up(struct ttp_group *group)
{
	struct verdict verdict = { .from_call = group->call.number };
	int rank = group->receipts.asked;

	verdict_set(&verdict, -EDEADLK, rank,
		    "the switches failed at the end of call %" PRIu64
		    ", and the ranks that have the result, "
		    "such as rank %d on node %u, have not all been in a call on the group for %u s",
		    group->call.number, rank, group->peers[rank].address.node, CHECKS_MAX);
	watch_doom(group, &verdict);
}

static void take_answer(struct ttp_group *group)
{
	struct receipts *receipts = &group->receipts;
	struct ttp_result result;

	if (ttp_complete(group->endpoint, &result, 1, 0) != 1)
		return;
	receipts->asking = false;
	if (result.error || result.value < group->call.number)
		return;
	if (receipts->call != group->call.number)
		receipts->checks = 0;
	receipts->call = group->call.number;
	if (++receipts->checks == CHECKS_MAX)
		give_up(group);
}

void receipts_check(struct ttp_group *group)
{
	struct receipts *receipts = &group->receipts;

	if (receipts->asking) {
		take_answer(group);
	} else if (group->awaited && group->now - group->stuck_since >= CHECK_EVERY &&
		   group->now >= receipts->ask_at) {
		const struct ttp_operation read = { .kind = TTP_OP_ATOMIC,
						    .atomic = TTP_ATOMIC_OR,
						    .remote = group->awaited->receipt,
						    .size = sizeof(uint64_t) };

		receipts->asking = !ttp_submit(group->endpoint, &read, 1);
		receipts->asked = rank_of(group, group->awaited);
		receipts->ask_at = group->now + CHECK_EVERY;
	}
}
