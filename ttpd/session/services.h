/*
 * Which user may take a service that is free. Whoever has one gets what is sent there, and sends in
 * its name, so the operator can reserve some. And one whose owner goes while it has senders is held
 * for that user a while, since they may try again. Any thread may call these.
 */
#pragma once

#include "ttpd/session/users.h"

#define SERVICE_HOLD (10 * SEC)

void services_reserve(const struct quotas *quotas);
/* A user has at most USER_HOLDS of them; a further one ends its oldest. */
void service_hold(uint16_t service, struct user *user, uint64_t now);
bool service_is_open_to(uint16_t service, const struct user *user, uint64_t now);
