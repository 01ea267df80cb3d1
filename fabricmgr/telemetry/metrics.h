/* The manager's metrics. docs/monitoring.md lists them. */
#pragma once

#include "common/metrics.h"
#include "fabricmgr/manager.h"

/* Those of one pod, node or link. Any other part of the configuration has none. */
void metrics_of_entry(struct metrics *metrics, const struct manager *manager,
		      const struct lyd_node *entry);
void metrics_of_link(struct metrics *metrics, const struct manager *manager,
		     const struct fabric_link *link, const struct lyd_node *entry);
/* Those of the fabric as a whole. */
void metrics_of_fabric(struct metrics *metrics, const struct manager *manager);
/* A pod's, or with NULL the links'. */
void metrics_of_keys(struct metrics *metrics, const struct manager *manager,
		     const struct fabric_pod *pod);
