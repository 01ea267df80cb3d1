#include "lib/collectives/watch.h"

#include <inttypes.h>

#include "lib/collectives/exchange.h"
#include "lib/collectives/verdict.h"

/* Ranks in different calls may all be waiting, with nothing sent that would show it. */
#define ASK_AFTER (250 * MSEC)

void watch_doom(struct ttp_group *group, const struct verdict *verdict)
{
	if (!group->doom.error || verdict->from_call < group->doom.from_call)
		group->doom = *verdict;
}

static bool process_has_gone(int error)
{
	return error == -EPIPE || error == -ECONNREFUSED;
}

static void blame_loss(struct ttp_group *group, const struct peer *peer)
{
	struct verdict verdict = { .from_call = group->call.number };
	int rank = rank_of(group, peer);

	if (process_has_gone(peer->error))
		verdict_set(&verdict, -EPIPE, rank,
			    "rank %d on node %u has died, or has exited without leaving the group",
			    rank, peer->address.node);
	else
		verdict_set(&verdict, peer->error, rank, "rank %d on node %u is lost: %s", rank,
			    peer->address.node, ttp_strerror(peer->error));
	watch_doom(group, &verdict);
}

void watch_error(struct ttp_group *group, struct peer *peer, int error)
{
	if (!peer || error == -ENOTCONN || error == -ENETRESET || error == -ENOMEM) {
		struct verdict verdict = { .from_call = group->call.number };

		verdict_set(&verdict, error, (int)group->rank, "rank %u on node %u has failed: %s",
			    group->rank, group->peers[group->rank].address.node,
			    ttp_strerror(error));
		watch_doom(group, &verdict);
	}
	if (peer && !peer->error) {
		peer->error = error;
		group->judge_at = 0;
	}
}

void watch_end(struct ttp_group *group, struct peer *peer, int error)
{
	/* One that we have not heard was an earlier process at that address. */
	if (!peer->heard)
		return;
	peer->ended = true;
	group->judge_at = 0;
	watch_error(group, peer, error);
}

void watch_flow(struct ttp_group *group, struct peer *peer)
{
	int error = peer->error ? 0 : ttp_connect(group->endpoint, peer->address, 0);

	if (error && error != -EAGAIN)
		watch_error(group, peer, error);
}

void watch_disagreement(struct ttp_group *group, struct peer *peer, const struct call *call)
{
	const struct call *own = &group->call;
	struct verdict verdict = { .from_call = MIN(call->number, own->number) };
	int rank = rank_of(group, peer);

	if (call->number == own->number)
		verdict_set(&verdict, -EBADE, rank,
			    "the ranks disagree about call %" PRIu64
			    ": rank %d called %s, but rank %u called %s",
			    own->number, rank, call_describe(call).text, group->rank,
			    call_describe(own).text);
	else if (call->number < own->number)
		verdict_set(&verdict, -EBADE, rank,
			    "the ranks disagree about call %" PRIu64
			    ": rank %d called %s, but rank %u called something else",
			    call->number, rank, call_describe(call).text, group->rank);
	else
		verdict_set(&verdict, -EBADE, rank,
			    "the ranks disagree about call %" PRIu64
			    ": rank %d called something else than rank %u, which called %s",
			    own->number, rank, group->rank, call_describe(own).text);
	watch_doom(group, &verdict);
}

void watch_nonsense(struct ttp_group *group, struct peer *peer)
{
	struct verdict verdict = { .from_call = group->call.number };

	verdict_set(&verdict, -EBADMSG, rank_of(group, peer),
		    "rank %d on node %u broke the protocol; give all ranks the same libttp",
		    rank_of(group, peer), peer->address.node);
	watch_doom(group, &verdict);
}

/* Blames the peer that went first without a farewell, once its grace is over. */
static void judge(struct ttp_group *group)
{
	const struct peer *first = NULL;

	for (struct peer *peer = group->peers; peer < group->peers + group->size; peer++) {
		/* What it sent before it went is still arriving, and may end in a farewell. */
		bool undecided = peer->heard && !peer->ended && process_has_gone(peer->error);

		if (!peer->error || peer->parted || undecided)
			continue;
		if (!peer->error_at)
			peer->error_at = group->now;
		if (!first || peer->error_at < first->error_at)
			first = peer;
	}
	group->judge_at = first ? first->error_at + WATCH_GRACE : NEVER;
	if (first && group->now >= group->judge_at)
		blame_loss(group, first);
}

/* Looks through the pieces that we keep. With `finished`, none may be left of the present call. */
static void check_pieces(struct ttp_group *group, bool finished)
{
	const struct call *own = &group->call;

	list_for_each(peer, &group->holding, struct peer, holding) {
		const struct call *call = &list_first(&peer->pieces, struct piece, link)->call;

		if (call->number <= own->number && !call_equal(call, own))
			watch_disagreement(group, peer, call);
		else if (call->number == own->number && finished)
			watch_nonsense(group, peer);
	}
}

/*
 * Follow the waiting from rank to rank. If it never ends at one that is merely slow, some rank
 * waits for one in a different call. Asking shows that to one of the two.
 */
static void investigate(struct ttp_group *group)
{
	const struct call *own = &group->call;

	check_pieces(group, false);
	for (struct peer *peer = group->peers; peer < group->peers + group->size; peer++) {
		/* It has no flow to us yet, whose end would tell of its death. */
		if (!peer->heard)
			watch_flow(group, peer);
		else if (own->number && peer->latest.number == own->number && !peer->parted &&
			 !call_equal(&peer->latest, own))
			watch_disagreement(group, peer, &peer->latest);
	}
	if (own->number && group->awaited)
		exchange_ask(group, group->awaited);
	group->ask_at = group->now + (own->number ? group->now - group->stuck_since : ASK_AFTER);
}

static void check_awaited(struct ttp_group *group)
{
	struct peer *peer = group->awaited;
	enum stage stage = group->network.stage;

	/* The switches may have the data of a rank that has gone on since, or has gone. */
	if (network_is_awaited(&group->network) && stage != STAGE_FAIL) {
		attendance_take(group);
		if (group->call.number)
			receipts_check(group);
		return;
	}
	if (!peer)
		return;
	/* Its messages keep their order, so nothing more will come for this call. */
	if (unlikely(peer->latest.number > group->call.number) && !group->crowded &&
	    stage != STAGE_FAIL)
		watch_disagreement(group, peer, &peer->latest);
	if (unlikely(peer->ended && !peer->parted))
		blame_loss(group, peer);
}

uint64_t watch_stuck(struct ttp_group *group)
{
	if (!group->stuck_since) {
		group->stuck_since = group->now;
		group->ask_at = group->now + ASK_AFTER;
	}
	check_awaited(group);
	if (unlikely(group->now >= group->ask_at))
		investigate(group);
	if (unlikely(group->now >= group->judge_at))
		judge(group);
	return MIN(group->ask_at, group->judge_at);
}

void watch_finished(struct ttp_group *group)
{
	check_pieces(group, true);
	if (unlikely(group->now >= group->judge_at))
		judge(group);
}
