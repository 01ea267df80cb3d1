/*
 * Contexts on a simulated network: whole endpoints, switches' hubs, and members on the real
 * library, which never wait. The test plays the manager.
 */
#pragma once

#include "lib/context/context.h"
#include "tests/sim/world.h"
#include "ttpd/context/hub.h"

#define GROVE_HOSTS    9
#define GROVE_SWITCHES 12
#define GROVE_MEMBERS  90

struct sim_switch {
	struct sim_node *node;
	struct hub *hub; /* NULL while it is down */
};

struct grove {
	struct network *network;
	struct hub_guard guard;
	unsigned host_count, switch_count;
	struct host hosts[GROVE_HOSTS];
	unsigned pod_of[GROVE_HOSTS];
	struct sim_switch switches[GROVE_SWITCHES];
	uint16_t last_service;
};

/* A tree as a whole. Items below GROVE_MEMBERS are members, and the others forks. */
struct shape {
	struct context_offer offer;
	unsigned fork_count; /* the last is the apex */
	struct fork {
		struct sim_switch *at;
		unsigned count, items[GROVE_MEMBERS];
	} forks[GROVE_MEMBERS];
};

struct circle {
	struct grove *grove;
	struct ttp_context_definition definition;
	struct ttp_address addresses[GROVE_MEMBERS];
	struct ttp_context *members[GROVE_MEMBERS]; /* NULL once it has gone */
};

/* Hosts have the ids from 1, and switches those after them. All hosts start in one pod. */
struct grove *grove_create(uint64_t seed, unsigned hosts, unsigned switches, struct faults faults);
void grove_destroy(struct grove *grove);
void grove_run(struct grove *grove, uint64_t duration);
void switch_start(struct grove *grove, struct sim_switch *which);
void switch_kill(struct sim_switch *which);
uint64_t switch_counter(const struct sim_switch *which, const char *name);
void switch_plant(struct sim_switch *which, const struct tree *tree);

/* Opens a member on each of those nodes. Change the definition before circle_define(), if at all.
 */
void circle_open(struct circle *circle, struct grove *grove, enum ttp_context_kind kind,
		 const uint32_t *nodes, unsigned count);
void circle_define(struct circle *circle);
void circle_close(struct circle *circle);
void circle_leave(struct circle *circle, unsigned place);
/* As SIGKILL would. */
void circle_kill(struct circle *circle, unsigned place);

/*
 * Plants a tree of at most `fan` branches a fork on the switches that are up, in an order that
 * `random` shuffles unless it is NULL. False if they are too few.
 */
bool shape_plant(struct shape *shape, const struct circle *circle, unsigned fan, uint64_t *random);
void shape_uproot(const struct shape *shape);
void shape_offer(const struct shape *shape, const struct circle *circle, unsigned place);
