/*
 * Makes the secrets of pods and links, and walks their holders from one to the next. Nothing goes
 * to a node before it is stored, so a restart or a takeover finds the nodes at most a step behind.
 */
#pragma once

#include "fabricmgr/manager.h"

/* Gives the running plan its ledger. On failure it has logged why. */
int secrets_open(struct manager *manager);
void secrets_close(struct manager *manager);

/*
 * Gives the plan of a change its ledger. `record` is NULL if the store has that already; if not, it
 * must be stored in one write with the change, so that no crash forgets a member that has left.
 * Returns 0 or a negative errno. After 0 the walks rest until secrets_resume().
 */
int secrets_draft(struct manager *manager, struct plan *next, char **record);
/* Call when that is stored, before it is the running plan. */
void secrets_spread(struct manager *manager, const struct plan *next);
/* `before` is the plan that the change has replaced, or NULL if it has failed. */
void secrets_resume(struct manager *manager, const struct plan *before);

/* The operations pod-rekey and link-rekey. */
void secrets_rekey(struct manager *manager, struct restconf_call *call,
		   const struct lyd_node *input);
