/* The messages between the ranks of a group. docs/collectives.md has their format. */
#pragma once

#include "lib/collectives/group.h"

/* Makes the peers, from the address of every rank. Returns 0 or -ENOMEM. */
int exchange_open(struct ttp_group *group, const struct ttp_address *addresses);
void exchange_close(struct ttp_group *group);

/* Carries out steps for as long as none has to wait. Returns whether the plan is finished. */
bool exchange_advance(struct ttp_group *group);
/* Handles the next message, and returns false if none came in time. */
bool exchange_listen(struct ttp_group *group, int timeout_ms);

/* Tells a peer which call we are in, and has it answer if it is in a later one. */
void exchange_ask(struct ttp_group *group, struct peer *peer);
/* Tells rank 0 that we wait for the switches. Returns whether that has been sent. */
bool exchange_report(struct ttp_group *group);
/* Rank 0's answer, in the same way. */
bool exchange_name_late(struct ttp_group *group, struct peer *peer, unsigned late);
/* Tells every peer that has not been told. Returns whether none is left. */
bool exchange_farewell(struct ttp_group *group, const struct verdict *verdict, int timeout_ms);
