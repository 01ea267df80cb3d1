/*
 * A switch's contexts, as services on its own id. To a member or to the next switch, each tree
 * looks like an application with a flow each way. No I/O and no clock.
 */
#pragma once

#include "ttpd/context/tree.h"
#include "ttpd/transport/report.h"
#include "ttpd/transport/wire.h"

struct hub;
struct planted;

struct hub_guard {
	/* Whether that neighbour may be part of a tree whose root is on that node. */
	bool (*admits)(const struct hub_guard *guard, uint32_t neighbour, uint32_t root);
};

/* Wire and guard must outlive the hub. The wire must lead to neighbours only. 0 or -ENOMEM. */
int hub_create(struct hub **created, const struct transport_config *config, struct wire *wire,
	       const struct hub_guard *guard);
/* With all its trees. NULL is allowed. */
void hub_destroy(struct hub *hub);

/* Any thread may make and free a tree's memory, which spares the worker that. -EINVAL, -ENOMEM. */
int planted_create(struct planted **created, const struct tree *tree);
/* NULL is allowed. */
void planted_destroy(struct planted *planted);

/*
 * Takes *planted, and leaves there what the caller must destroy: a tree that it replaces, itself if
 * the hub has it already, or NULL. 0 or -ENOSPC.
 */
int hub_add(struct hub *hub, struct planted **planted);
/* Closes the tree's flows, and returns it. NULL if there is none. */
struct planted *hub_remove(struct hub *hub, uint16_t service);

void hub_input(struct hub *hub, const struct wire_address *from, const uint8_t *packet,
	       uint32_t length, uint64_t now);
/* As transport_run() and transport_deadline(). */
bool hub_run(struct hub *hub, uint64_t now);
uint64_t hub_deadline(const struct hub *hub);
void hub_routes_changed(struct hub *hub, uint64_t now);
/* Call when the guard's answers may have changed. Breaks the trees that it no longer admits. */
void hub_review(struct hub *hub);

void hub_counters(const struct hub *hub, counter_visitor *visit, void *context);
const struct transport *hub_transport(const struct hub *hub);
