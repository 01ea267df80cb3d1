/*
 * Contexts and their trees. Nothing of them is stored: endpoints hold the claims and switches the
 * trees, and both say so in their hello. So a new manager finds all as the last one left it.
 */
#pragma once

#include "common/json.h"
#include "common/metrics.h"
#include "fabricmgr/manager.h"

struct node;

/* Needs the running configuration. Returns 0 or -ENOMEM. */
int contexts_open(struct manager *manager);
void contexts_close(struct manager *manager);

/* Takes a message of the type "contexts", or that member of a hello, which may be NULL. */
int contexts_hear(struct manager *manager, const struct node *node, struct json_object *message,
		  struct json_error *error);
/* The node has disconnected. The trees that it is in stay. */
void contexts_lose(struct manager *manager, const struct node *node);

/* Call it as soon as another configuration is running. */
void contexts_reconfigure(struct manager *manager);
/* Usable links or pods' keys have changed. Harmless before contexts_open(). */
void contexts_review(const struct manager *manager);

/* The lists "context" and "context-use" of the state. */
void contexts_list(const struct manager *manager, struct lyd_node *state);
void contexts_list_use(const struct manager *manager, struct lyd_node *state);
void contexts_pod_metrics(struct metrics *metrics, const struct manager *manager,
			  const struct fabric_pod *pod);
void contexts_switch_metrics(struct metrics *metrics, const struct manager *manager,
			     const struct fabric_node *node);
