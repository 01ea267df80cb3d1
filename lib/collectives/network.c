#include "lib/collectives/network.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/collectives/attendance.h"
#include "lib/collectives/exchange.h"
#include "lib/collectives/verdict.h"
#include "lib/collectives/watch.h"

/* A context gives up on its manager sooner. This is for a rank whose context never comes. */
#define JOIN_LIMIT (5 * SEC)
/* Two nodes are one hop from each other, as near as they are to a result from their switch. */
#define NODES_MIN 3U

static void enter(struct ttp_group *group, enum stage stage)
{
	group->network.stage = stage;
	group->stuck_since = 0;
	attendance_begin(group);
}

/*
 * Every rank fills in its own part of zeroed memory, and gets all parts. A sum on a tree does that
 * with few messages. They bear the name of the present call.
 */
static void share(struct ttp_group *group, enum stage stage, void *parts, size_t size)
{
	struct plan *plan = &group->plan;

	plan->call = (struct call){ .collective = COLLECTIVE_ALLREDUCE,
				    .type = TTP_INT32,
				    .reduction = TTP_SUM,
				    .count = size / sizeof(int32_t) };
	plan->in = plan->out = parts;
	plan_start(plan, TTP_ALGORITHM_TREE);
	enter(group, stage);
}

static void end_forming(struct network_state *network)
{
	free(network->services);
	free(network->ballots);
	network->services = NULL;
	network->ballots = NULL;
}

void network_close(struct ttp_group *group)
{
	ttp_context_close(group->network.context);
	group->network.context = NULL;
	end_forming(&group->network);
}

/* Forming. Each of these ends a stage, and returns whether that has ended the call. */

static bool stay_on_hosts(struct ttp_group *group, const char *why)
{
	network_close(group);
	group->network.no_tree = group->network.fallback = why;
	return true;
}

static bool share_services(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	if (network->nodes == 1)
		return stay_on_hosts(group, "all ranks are on one node");
	if (!network->willing || network->unwilling_peer)
		return stay_on_hosts(group, "a rank's libttp is too old for it");
	network->services = calloc(group->size, sizeof(*network->services));
	network->ballots = calloc(group->size, sizeof(*network->ballots));
	if (!network->services || !network->ballots) {
		watch_error(group, NULL, -ENOMEM);
		return true;
	}
	if (group->site->open_context(group->site, &network->context))
		network->context = NULL;
	else
		network->services[group->rank] = ttp_context_address(network->context).service;
	share(group, STAGE_SHARE_SERVICES, network->services, group->size * sizeof(int32_t));
	return false;
}

static bool join_context(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	for (unsigned rank = 0; rank < group->size; rank++)
		if (!network->services[rank] || !network->context)
			return stay_on_hosts(group, "a rank's ttpd had no room for its context");
	struct ttp_address *members = calloc(group->size, sizeof(*members));
	const struct ttp_context_definition definition = { .id = group->id,
							   .kind = TTP_CONTEXT_ALLREDUCE,
							   .flags = TTP_CONTEXT_PATIENT,
							   .members = members,
							   .member_count = group->size };

	for (unsigned rank = 0; members && rank < group->size; rank++) {
		members[rank].node = group->peers[rank].address.node;
		members[rank].service = (uint16_t)network->services[rank];
	}
	network->result = members ? ttp_context_join(network->context, &definition, 0) : -ENOMEM;
	network->deadline = group->site->now(group->site) + JOIN_LIMIT;
	free(members);
	enter(group, STAGE_JOIN_CONTEXT);
	return false;
}

/* A join may fail on one rank when it has succeeded on another. */
static bool vote(struct ttp_group *group)
{
	struct network_state *network = &group->network;
	struct ballot *own = &network->ballots[group->rank];

	own->route = ttp_context_state(network->context).first_route;
	own->planes = ttp_context_state(network->context).planes;
	if (network->result ||
	    (own->route == TTP_ROUTE_SWITCHES && receipts_open(group, &own->receipt)))
		own->route = TTP_ROUTE_REFUSED;
	share(group, STAGE_VOTE, network->ballots, group->size * sizeof(*own));
	return false;
}

static const char *route_text(int32_t route)
{
	const char *text = ttp_route_text(route);

	return text ? text : ttp_route_text(TTP_ROUTE_REFUSED);
}

static bool count_votes(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	for (unsigned rank = 0; rank < group->size; rank++) {
		const struct ballot *ballot = &network->ballots[rank];

		if (ballot->route != TTP_ROUTE_SWITCHES)
			return stay_on_hosts(group, route_text(ballot->route));
		group->peers[rank].receipt = ballot->receipt;
		network->planes = rank ? MIN(network->planes, ballot->planes) : ballot->planes;
	}
	end_forming(network);
	network->fallback = NULL;
	return true;
}

/* Collectives. */

/* The switches compare it, so ranks that disagree get no result. */
static uint64_t label_of(const struct call *call, enum stage stage)
{
	uint64_t kind = (uint64_t)stage << 40 | (uint64_t)call->root << 24 |
			(uint64_t)call->collective << 16 | (uint64_t)call->type << 8 |
			call->reduction;

	return mix64(mix64(mix64(call->number) ^ call->count) ^ kind);
}

static bool carry(struct ttp_group *group)
{
	struct network_state *network = &group->network;
	const struct call *call = &group->call;
	const struct plan *plan = &group->plan;
	uint64_t label = label_of(call, STAGE_CARRY);

	if (call->collective == COLLECTIVE_BROADCAST)
		network->result = ttp_context_copy(network->context, plan->out, plan->bytes,
						   call->root, label, 0);
	else
		network->result =
			ttp_context_reduce(network->context, plan->in, plan->out, call->count,
					   call->type, call->reduction, label, 0);
	enter(group, STAGE_CARRY);
	return false;
}

/*
 * A context that has lost its tree makes one of its members. That is as good as ours, but much
 * slower than a ring. So before a large call the ranks find out whether any knows of such a loss.
 */
static void poll_route(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	network_serve(group);
	network->polled = (int32_t)ttp_context_state(network->context).route;
	network->result =
		ttp_context_reduce(network->context, &network->polled, &network->polled, 1,
				   TTP_INT32, TTP_MAX, label_of(&group->call, STAGE_POLL), 0);
	enter(group, STAGE_POLL);
}

static bool follow_poll(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	if (network->polled == TTP_ROUTE_SWITCHES)
		return carry(group);
	network->fallback = route_text(network->polled);
	group->ran = group->plan.call.algorithm;
	enter(group, STAGE_PLAIN);
	return false;
}

static bool end_carrying(struct ttp_group *group)
{
	enum ttp_route route = ttp_context_state(group->network.context).route;

	if (unlikely(route != TTP_ROUTE_SWITCHES)) {
		group->network.fallback = route_text((int32_t)route);
		group->ran = TTP_ALGORITHM_TREE;
	}
	receipts_sign(group);
	return true;
}

/* NULL if the switches should run the call. */
static const char *reason_for_hosts(const struct ttp_group *group)
{
	const struct network_state *network = &group->network;
	const struct plan *plan = &group->plan;
	enum collective collective = plan->call.collective;
	bool broadcast = collective == COLLECTIVE_BROADCAST;

	if (!network->context)
		return network->no_tree;
	if (collective != COLLECTIVE_BARRIER && collective != COLLECTIVE_ALLREDUCE && !broadcast)
		return "switches run only barrier, broadcast and all-reduce";
	if (group->preferred == TTP_ALGORITHM_NETWORK)
		return NULL;
	if (group->preferred == plan->call.algorithm)
		return "another algorithm was asked for";
	if (network->nodes < NODES_MIN)
		return "two nodes are faster by themselves";
	if (plan->bytes <= SMALL)
		return broadcast ? "the hosts are faster at a small broadcast" : NULL;
	if (plan->call.algorithm == TTP_ALGORITHM_RING && network->planes > 1)
		return "a ring over all planes is faster than a tree in one";
	/* Each rank's data would cross the node's link by itself. */
	return network->nodes < group->size ? "ranks that share a node are faster by themselves"
					    : NULL;
}

void network_begin(struct ttp_group *group)
{
	struct network_state *network = &group->network;

	if (unlikely(!group->call.number)) {
		network->willing = group->site->open_context;
		network->stage = STAGE_GREET;
		return;
	}
	network->fallback = reason_for_hosts(group);
	if (network->fallback)
		return;
	group->ran = group->call.algorithm = TTP_ALGORITHM_NETWORK;
	if (group->plan.call.algorithm == TTP_ALGORITHM_RING)
		poll_route(group);
	else
		carry(group);
}

/* Failing. The group's own messages say more than the context can, so they get the first word. */

static bool blame_context(struct ttp_group *group)
{
	struct verdict verdict = { .from_call = group->call.number };
	int error = group->network.result;
	int rank = ttp_context_state(group->network.context).culprit;

	if (rank < 0)
		verdict_set(&verdict, error, NO_RANK, "call %" PRIu64 ", %s, has failed: %s",
			    group->call.number, call_describe(&group->call).text,
			    ttp_strerror(error));
	else
		verdict_set(&verdict, error, rank, "rank %d on node %u is lost: %s", rank,
			    group->peers[rank].address.node, ttp_strerror(error));
	watch_doom(group, &verdict);
	return true;
}

static void fail(struct ttp_group *group)
{
	struct network_state *network = &group->network;
	int culprit = ttp_context_state(network->context).culprit;

	if (network->result == -EBADE) {
		/* Any plan brings two ranks that differ together, and they know both calls. */
		share(group, STAGE_COMPARE_CALLS, NULL, 0);
		return;
	}
	enter(group, STAGE_FAIL);
	network->deadline = group->site->now(group->site) + WATCH_GRACE;
	group->awaited = culprit < 0 ? NULL : &group->peers[culprit];
}

static bool stage_is_over(struct ttp_group *group)
{
	const struct network_state *network = &group->network;

	if (!network_is_awaited(network))
		return exchange_advance(group);
	group->crowded = false;
	if (network->stage == STAGE_FAIL)
		return group->now >= network->deadline;
	return !nothing_came(network->result) ||
	       (network->stage == STAGE_JOIN_CONTEXT && group->now >= network->deadline);
}

bool network_advance(struct ttp_group *group)
{
	static bool (*const after[])(struct ttp_group * group) = {
		[STAGE_GREET] = share_services,
		[STAGE_SHARE_SERVICES] = join_context,
		[STAGE_JOIN_CONTEXT] = vote,
		[STAGE_VOTE] = count_votes,
		[STAGE_POLL] = follow_poll,
		[STAGE_CARRY] = end_carrying,
		[STAGE_COMPARE_CALLS] = blame_context,
		[STAGE_FAIL] = blame_context,
	};
	struct network_state *network = &group->network;

	while (stage_is_over(group)) {
		enum stage stage = network->stage;

		if (unlikely(network->result) && (stage == STAGE_POLL || stage == STAGE_CARRY)) {
			fail(group);
		} else if (stage == STAGE_PLAIN || after[stage](group)) {
			network->stage = STAGE_PLAIN;
			group->stuck_since = 0;
			return true;
		}
	}
	return false;
}

bool network_listen(struct ttp_group *group, int timeout_ms)
{
	struct network_state *network = &group->network;
	bool came = false;

	if (network->stage == STAGE_FAIL)
		return exchange_listen(group, timeout_ms);
	network->result = ttp_context_wait(network->context, timeout_ms);
	if (!nothing_came(network->result))
		return true;
	while (exchange_listen(group, 0))
		came = true;
	return came;
}

void network_serve(struct ttp_group *group)
{
	if (group->network.context)
		ttp_context_wait(group->network.context, 0);
}
