#include "lib/collectives/attendance.h"

#include "lib/collectives/exchange.h"

/* A call that is shorter than the first sends nothing but its data. */
#define REPORT_AFTER (10 * MSEC)
#define REPORT_EVERY (100 * MSEC)
/* Ranks that began with rank 0 have reported by then. */
#define JUDGE_AFTER (30 * MSEC)
/* Past these, rank 0 itself is late; and a rank has stopped in the middle of the call. */
#define ANSWER_LIMIT  (50 * MSEC)
#define SILENCE_LIMIT (3 * REPORT_EVERY)

void attendance_begin(struct ttp_group *group)
{
	group->attendance = (struct attendance){ 0 };
	group->awaited = NULL;
}

static void report(struct ttp_group *group)
{
	struct attendance *attendance = &group->attendance;
	uint64_t since = group->now - attendance->reported_at;

	if (attendance->reported_at && !attendance->answered) {
		if (since >= ANSWER_LIMIT)
			group->awaited = group->peers;
	} else if ((!attendance->reported_at || since >= REPORT_EVERY) && exchange_report(group)) {
		attendance->reported_at = group->now;
		attendance->answered = false;
	}
}

static bool is_present(const struct ttp_group *group, const struct peer *peer)
{
	return peer->presence.call == group->call.number &&
	       group->now - peer->presence.heard_at < SILENCE_LIMIT;
}

static void name(struct ttp_group *group, unsigned late)
{
	group->awaited = late < group->size && late != group->rank ? &group->peers[late] : NULL;
	if (!group->awaited)
		group->attendance.unassigned = 0;
}

static void answer_reports(struct ttp_group *group)
{
	unsigned late = 1;

	while (late < group->size && is_present(group, &group->peers[late]))
		late++;
	name(group, late);
	for (struct peer *peer = group->peers + 1; peer < group->peers + group->size; peer++)
		if (peer->presence.answer_owed && peer->presence.call == group->call.number)
			peer->presence.answer_owed = !exchange_name_late(group, peer, late);
}

void attendance_take(struct ttp_group *group)
{
	uint64_t waited = group->now - group->stuck_since;

	if (group->rank && waited >= REPORT_AFTER)
		report(group);
	else if (!group->rank && waited >= JUDGE_AFTER)
		answer_reports(group);
}

void attendance_hear_report(struct ttp_group *group, struct peer *peer)
{
	peer->presence =
		(struct presence){ peer->latest.number, group->site->now(group->site), true };
}

void attendance_hear_answer(struct ttp_group *group, const struct peer *peer, unsigned late)
{
	enum stage stage = group->network.stage;

	if (peer != group->peers || peer->latest.number != group->call.number ||
	    !network_is_awaited(&group->network) || stage == STAGE_FAIL)
		return;
	group->attendance.answered = true;
	name(group, late);
}
