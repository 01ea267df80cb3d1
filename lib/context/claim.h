/*
 * A member's claim on a context: a connection to ttpd, which asks the manager for a tree and passes
 * its offers on. The claim lasts until the descriptor or the service's endpoint is closed.
 */
#pragma once

#include "lib/context/offer.h"

/*
 * Returns the descriptor, without waiting for the manager. -EINVAL for a request out of range or a
 * service that is not this user's, -EDQUOT, -EUSERS, or an error of ttp_open().
 */
int claim_open(const struct context_request *request);
/* Never waits. Returns 1 with the newest offer, 0 if none is new, or -ENOTCONN once it is gone. */
int claim_read(int claim, struct context_offer *offer);
/* Says that a tree is of no more use. If it is the one on offer, the manager builds another. */
void claim_renew(int claim, uint32_t generation);
