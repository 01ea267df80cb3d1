/* Who holds a ring, and who lags. Everywhere here, a `pod` of NULL stands for the links. */
#pragma once

#include "fabricmgr/manager.h"

/* The managed members of a pod, or all managed nodes, one at each call. Start `at` with 0. */
const struct fabric_node *holders_next(const struct fabric *fabric, const struct fabric_pod *pod,
				       uint32_t *at);
/* The same for those that are not known to have the present ring. */
const struct fabric_node *holders_next_lagging(const struct manager *manager,
					       const struct fabric_pod *pod, uint32_t *at);
/* Whether none lags. With `prompt_only`, those that are away or do not answer are not counted. */
bool holders_ready(const struct manager *manager, const struct fabric_pod *pod, bool prompt_only);

#define HOLDERS_TEXT_MAX 320
/* Those that lag, as in "gpu3, gpu4 (its ttpd is too old) and 7 more"; or "". */
const char *holders_lagging(const struct manager *manager, const struct fabric_pod *pod,
			    char text[HOLDERS_TEXT_MAX]);

/* Adds "encryption" to a pod's entry in the state, or "link-authentication" to the state. */
void holders_describe(const struct manager *manager, const struct fabric_pod *pod,
		      struct lyd_node *parent);
