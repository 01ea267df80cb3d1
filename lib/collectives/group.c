/* A group's life, and the one loop in which all its calls wait. */
#include "lib/collectives/group.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "lib/collectives/exchange.h"
#include "lib/collectives/lobby.h"
#include "lib/collectives/verdict.h"
#include "lib/collectives/watch.h"

/*
 * A wait is cut into naps, which grow as it lasts. One that overruns shows that this process was
 * kept from running, and the excess does not count as waiting for another.
 */
#define NAP_MIN	    (10 * MSEC)
#define NAP_MAX	    (250 * MSEC)
#define NAP_SERVING (20 * MSEC) /* the most, where a context is served between naps */
#define NAP_OVERRUN (3 * MSEC)
/* libttp does not end a wait for messages when there is room to send again. */
#define NAP_CROWDED	 MSEC
#define FAREWELL_WAIT_MS 1000

/*
 * In a long transfer, spinning or being woken for every few frames takes CPU time that the daemon
 * needs. So a rank that has caught up lets a few pieces gather, while the other lanes keep the
 * links busy. Where pieces come faster than a timer, it waits as usual.
 */
#define DOZE_PIECES	     3U
#define DOZE_MIN	     (150 * USEC)
#define DOZE_MAX	     MSEC
#define DOZE_PIECES_PER_RANK 32U

static void begin(struct ttp_group *group, struct call call, const void *in, void *out)
{
	struct plan *plan = &group->plan;

	plan->call = call;
	plan->in = in;
	plan->out = out;
	plan_start(plan, group->preferred);
	group->call = plan->call;
	group->ran = plan->call.algorithm;
	group->busy = true;
	group->listened = false;
	group->pieces_used = group->flowing_since = 0;
	group->attendance.unassigned = 0;
	network_begin(group);
}

static int compare_nodes(const void *a, const void *b)
{
	uint32_t x = ((const struct ttp_address *)a)->node;
	uint32_t y = ((const struct ttp_address *)b)->node;

	return (x > y) - (x < y);
}

/* It sorts the addresses. */
static unsigned count_nodes(struct ttp_address *addresses, unsigned count)
{
	unsigned nodes = 1;

	qsort(addresses, count, sizeof(*addresses), compare_nodes);
	for (unsigned i = 1; i < count; i++)
		nodes += addresses[i].node != addresses[i - 1].node;
	return nodes;
}

/* The ranks greet each other, as call 0. That makes the flows whose end shows a death. */
static int meet(struct ttp_group *group, struct ttp_address *addresses)
{
	if (exchange_open(group, addresses))
		return verdict_set(&group->report, -ENOMEM, NO_RANK, "%s", ttp_strerror(-ENOMEM));
	group->network.nodes = count_nodes(addresses, group->size);
	begin(group, (struct call){ .collective = COLLECTIVE_JOIN }, NULL, NULL);
	return 0;
}

static int advance_plan(struct ttp_group *group, uint64_t *wake_at)
{
	bool finished = !watch_doomed(group) && network_advance(group);

	/* A rank that only sends must still hear of failures. */
	if (finished && !group->listened && group->size > 1) {
		while (exchange_listen(group, 0))
			continue;
		group->now = group->site->now(group->site);
	}
	if (finished) {
		watch_finished(group);
	} else if (!watch_doomed(group)) {
		group->now = group->site->now(group->site);
		*wake_at = watch_stuck(group);
		if (group->crowded)
			*wake_at = group->now + NAP_CROWDED;
	}
	if (likely(!watch_doomed(group)))
		return finished ? 0 : -EAGAIN;
	group->report = group->doom;
	exchange_farewell(group, &group->report, 0);
	network_close(group);
	return group->report.error;
}

/* Does all that needs no waiting. With -EAGAIN, group->now is fresh. */
static int advance(struct ttp_group *group, uint64_t *wake_at)
{
	if (unlikely(group->lobby)) {
		group->now = group->site->now(group->site);
		int error = lobby_advance(group, wake_at);

		if (error == -EAGAIN)
			return error;
		if (!error)
			error = meet(group, group->lobby->addresses);
		lobby_close(group);
		if (error)
			return error;
	}
	return advance_plan(group, wake_at);
}

/* 0 if this is no time to doze. */
static uint64_t doze_time(struct ttp_group *group)
{
	if (likely(group->plan.pieces < group->size * DOZE_PIECES_PER_RANK) || !group->pieces_used)
		return 0;
	if (!group->flowing_since)
		group->flowing_since = group->now;
	uint64_t time = (group->now - group->flowing_since) * DOZE_PIECES / group->pieces_used;
	bool stalled = group->now - group->stuck_since > NAP_MIN;

	return time < DOZE_MIN || stalled ? 0 : MIN(time, DOZE_MAX);
}

static bool listen_for_plan(struct ttp_group *group, uint64_t length, int timeout_ms)
{
	uint64_t doze = MIN(doze_time(group), length);
	bool reaps = group->crowded && group->registered.flight_count;
	bool came = exchange_listen(group, doze || reaps ? 0 : timeout_ms);

	if (reaps && !came)
		came = flights_reap(group, timeout_ms);
	else if (doze && !came)
		nanosleep(&(struct timespec){ .tv_nsec = (long)doze }, NULL);
	if (!came)
		network_serve(group);
	return came;
}

static void count_wait(struct ttp_group *group, struct peer *awaited, uint64_t waited)
{
	group->waited += waited;
	group->attendance.unassigned += waited;
	if (awaited) {
		awaited->waited += group->attendance.unassigned;
		group->attendance.unassigned = 0;
	}
}

/* Returns whether a message came. */
static bool nap(struct ttp_group *group, uint64_t until)
{
	uint64_t start = group->now, length = NAP_MAX;
	bool in_network = network_is_awaited(&group->network);

	if (in_network)
		length = NETWORK_SLICE_MS * MSEC;
	else if (!group->lobby)
		length = CLAMP((start - group->stuck_since) / 8, NAP_MIN,
			       group->network.context ? NAP_SERVING : NAP_MAX);
	length = until > start ? MIN(length, until - start) : 0;
	int timeout_ms = (int)((length + MSEC - 1) / MSEC);

	if (unlikely(group->lobby))
		return lobby_listen(group, timeout_ms);
	struct peer *awaited = group->awaited;
	bool came = in_network ? network_listen(group, timeout_ms)
			       : listen_for_plan(group, length, timeout_ms);

	group->now = group->site->now(group->site);
	if (group->call.number)
		count_wait(group, awaited, MIN(group->now - start, length + NAP_OVERRUN));
	return came;
}

static int explain_timeout(struct ttp_group *group, int error)
{
	if (group->lobby)
		lobby_explain(group, error);
	else if (!group->awaited)
		verdict_set(&group->report, error, NO_RANK,
			    "call %" PRIu64 ", %s, is waiting for the switches, or for a rank",
			    group->call.number, call_describe(&group->call).text);
	else
		verdict_set(&group->report, error, rank_of(group, group->awaited),
			    "call %" PRIu64 ", %s, is waiting for rank %d on node %u",
			    group->call.number, call_describe(&group->call).text,
			    rank_of(group, group->awaited), group->awaited->address.node);
	return error;
}

int ttp_group_wait(struct ttp_group *group, int timeout_ms)
{
	uint64_t deadline = timeout_ms < 0 ? NEVER : 0, wake_at = NEVER;
	bool came = true;
	int result;

	if (!group->busy)
		return group->failed ? group->report.error : 0;
	while ((result = advance(group, &wake_at)) == -EAGAIN) {
		if (!deadline)
			deadline = group->now + (uint64_t)timeout_ms * MSEC;
		if (timeout_ms ? group->now >= deadline : !came)
			return explain_timeout(group, timeout_ms ? -ETIMEDOUT : -EAGAIN);
		came = nap(group, MIN(wake_at, deadline));
	}
	group->busy = false;
	group->failed = result;
	group->report.error = result;
	return result;
}

int group_run(struct ttp_group *group, struct call call, const void *in, void *out, int timeout_ms)
{
	if (unlikely(group->failed))
		return group->report.error;
	if (unlikely(group->busy))
		return verdict_set(&group->report, -EBUSY, NO_RANK,
				   "another call is under way; finish it with ttp_group_wait()");
	call.number = group->call.number + 1;
	begin(group, call, in, out);
	return ttp_group_wait(group, timeout_ms);
}

static int start_joining(struct ttp_group *group, const char *name, int rank, int size)
{
	if (!name || !*name || strlen(name) > TTP_GROUP_NAME_MAX)
		return verdict_set(&group->report, -EINVAL, NO_RANK,
				   "a group's name must have 1 to %d bytes", TTP_GROUP_NAME_MAX);
	if (size < 1 || size > TTP_GROUP_SIZE_MAX || rank < 0 || rank >= size)
		return verdict_set(
			&group->report, -EINVAL, NO_RANK,
			"there is no rank %d of %d: the size is 1 to %d, and ranks count "
			"from 0",
			rank, size, TTP_GROUP_SIZE_MAX);
	memcpy(group->name, name, strlen(name) + 1);
	group->plan.rank = group->rank = (unsigned)rank;
	group->plan.size = group->size = (unsigned)size;
	int error = group->site->open(group->site, &group->endpoint, TTP_ANY_SERVICE);

	if (error)
		return verdict_set(&group->report, error, NO_RANK, "%s", ttp_strerror(error));
	struct ttp_address own = ttp_local_address(group->endpoint);

	group->id = (uint32_t)mix64(group->site->now(group->site) ^ (uint64_t)own.node << 40 ^
				    (uint64_t)own.service << 24);
	return size == 1 ? meet(group, &own) : lobby_open(group);
}

int group_join(struct ttp_group **joined, struct site *site, const char *name, int rank, int size,
	       int timeout_ms)
{
	struct ttp_group *group = *joined = calloc(1, sizeof(*group));

	if (!group)
		return -ENOMEM;
	group->site = site;
	group->kernels = best_kernels();
	group->judge_at = NEVER;
	group->network.fallback = "the group has not formed";
	group->failed = start_joining(group, name, rank, size);
	group->busy = !group->failed;
	return ttp_group_wait(group, timeout_ms);
}

void ttp_group_leave(struct ttp_group *group)
{
	if (!group)
		return;
	if (group->peers && !group->failed) {
		group->report.from_call = group->call.number + !group->busy;
		verdict_set(&group->report, -EPIPE, (int)group->rank,
			    "rank %u on node %u has left the group without finishing call %" PRIu64,
			    group->rank, group->peers[group->rank].address.node,
			    group->report.from_call);
	}
	if (group->peers && !exchange_farewell(group, &group->report, 0))
		exchange_farewell(group, &group->report, FAREWELL_WAIT_MS);
	network_close(group);
	lobby_close(group);
	exchange_close(group);
	ttp_close(group->endpoint);
	free(group->registered.regions);
	free(group);
}

int ttp_group_rank(const struct ttp_group *group)
{
	return (int)group->rank;
}

int ttp_group_size(const struct ttp_group *group)
{
	return (int)group->size;
}

static const struct peer *peer_at(const struct ttp_group *group, int rank)
{
	return group->peers && (unsigned)rank < group->size ? &group->peers[rank] : NULL;
}

uint32_t ttp_group_node(const struct ttp_group *group, int rank)
{
	const struct peer *peer = peer_at(group, rank);

	return peer ? peer->address.node : 0;
}

uint64_t ttp_group_waited(const struct ttp_group *group, int rank)
{
	const struct peer *peer = peer_at(group, rank);

	if (rank == NO_RANK)
		return group->waited;
	return peer ? peer->waited : 0;
}

const char *ttp_group_error(const struct ttp_group *group)
{
	if (!group)
		return ttp_strerror(-ENOMEM);
	return group->report.error ? group->report.text : "no error";
}

int ttp_group_culprit(const struct ttp_group *group)
{
	return group && group->report.error ? group->report.culprit : NO_RANK;
}

enum ttp_algorithm ttp_group_algorithm(const struct ttp_group *group)
{
	return group->call.number ? group->ran : TTP_ALGORITHM_AUTO;
}

const char *ttp_group_fallback(const struct ttp_group *group)
{
	return group->network.fallback;
}
