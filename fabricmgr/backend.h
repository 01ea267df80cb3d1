/* What the manager offers through RESTCONF. */
#pragma once

#include "fabricmgr/manager.h"

struct restconf_backend backend_of(struct manager *manager);

/* state.c */
int state_build(struct manager *manager, const struct lysc_node *wanted, struct lyd_node **tree);
/* trace.c: fills in the operation's output. Returns 0 or -ENOMEM. */
int trace_paths(struct manager *manager, const struct fabric_node *from,
		const struct fabric_node *to, struct lyd_node *output);
