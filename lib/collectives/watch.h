/* Decides when a group has failed, and whose fault that is. It keeps the answer in group->doom. */
#pragma once

#include "lib/collectives/group.h"

/* A process that exits without leaving may have done its whole part: the others may finish. */
#define WATCH_GRACE (500 * MSEC)

/* Whether the present call can no longer succeed. */
static inline bool watch_doomed(const struct ttp_group *group)
{
	return group->doom.error && group->doom.from_call <= group->call.number;
}

/* Of several verdicts, the one about the earliest call stands. */
void watch_doom(struct ttp_group *group, const struct verdict *verdict);

/* libttp gave an error about a peer, or with NULL about this rank's own endpoint. */
void watch_error(struct ttp_group *group, struct peer *peer, int error);
/* The peer's flow to us has ended. */
void watch_end(struct ttp_group *group, struct peer *peer, int error);
/* Ties our flow to the peer's process, or checks that it still is. */
void watch_flow(struct ttp_group *group, struct peer *peer);
/* The peer made that call, and we did not. */
void watch_disagreement(struct ttp_group *group, struct peer *peer, const struct call *call);
void watch_nonsense(struct ttp_group *group, struct peer *peer);

/* The call must wait, for group->awaited if any. Returns when to call this again at the latest. */
uint64_t watch_stuck(struct ttp_group *group);
/* The call has ended. */
void watch_finished(struct ttp_group *group);
