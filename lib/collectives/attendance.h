/*
 * Whom a call in the switches is waiting for. No message of that call shows it, so ranks that have
 * waited for a while report to rank 0, which answers with a rank that it has not heard from.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct peer;
struct ttp_group;

struct attendance {
	uint64_t reported_at; /* 0 if not in this stage */
	bool answered;
	uint64_t unassigned; /* time spent waiting, before it was known for whom */
};

/* Rank 0's note of a peer's last report. */
struct presence {
	uint64_t call, heard_at;
	bool answer_owed;
};

void attendance_begin(struct ttp_group *group);
/* For each turn of waiting. It keeps group->awaited, which is NULL while no rank is known to lag.
 */
void attendance_take(struct ttp_group *group);

void attendance_hear_report(struct ttp_group *group, struct peer *peer);
/* Any number that is no other rank's means that none is late. */
void attendance_hear_answer(struct ttp_group *group, const struct peer *peer, unsigned late);
