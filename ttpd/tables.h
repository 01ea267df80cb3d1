/*
 * All that the data path is told, from a slice or from the command line. The control thread builds
 * the tables whole; once the worker has them they never change.
 */
#pragma once

#include <net/if.h>

#include "common/keyring.h"
#include "ttpd/address.h"
#include "ttpd/link/bundle.h"
#include "ttpd/link/link.h"
#include "ttpd/mesh/plan.h"

#define NODE_NAME_MAX HELLO_NAME_MAX
#define RATE_MBPS_MAX 10000000
#define VLAN_MAX      4094

enum pause_choice {
	PAUSE_LEAVE,
	PAUSE_OFF,
	PAUSE_ON,
};

/* A port keeps its number for as long as it is in the tables. */
struct port_plan {
	char name[IFNAMSIZ];
	uint16_t index; /* in its MAC */
	uint16_t vlan;
	uint32_t rate_mbps; /* 0: not paced */
	enum pause_choice pause;
	struct link_plan link;
	struct orders orders;
	bool to_switch;
	bool protect;
	bool checks_source; /* only sources with this port in `enters_by` belong here */
	uint64_t bundle;    /* the ports to the same neighbour, this one among them */
	uint64_t network;   /* the same for an unmanaged network; 0 if the port is on none */
};

/* A port of ours, and the MAC to address a frame to there. */
struct way {
	uint8_t port;
	struct mac mac;
};

static inline bool way_equal(const struct way *a, const struct way *b)
{
	return a->port == b->port && mac_equal(&a->mac, &b->mac);
}

struct destination {
	uint32_t id;
	uint32_t pod; /* a number for comparing; 0 is no pod, and an endpoint knows only its own */
	uint64_t ports;	    /* of the equal-cost next hops */
	uint64_t enters_by; /* the ports on which it belongs as a source */
	struct way *ways;   /* those of each port stand together */
	uint32_t way_count;
	struct destination *fallback; /* the ways that the manager has withdrawn, or NULL */
	uint32_t path_count;	      /* from end to end */
	bool managed;
	uint64_t membership;
	struct ip_address address; /* set if it is reached over UDP */
	char name[NODE_NAME_MAX + 1];
};

struct tables {
	uint32_t id;	 /* 0: no slice, so nothing passes */
	bool standalone; /* no pods and no destinations: peers are learned */
	bool is_switch;
	bool quiet; /* sends nothing that a plain TTPoE peer would not */
	char name[NODE_NAME_MAX + 1], pod[NODE_NAME_MAX + 1];
	uint64_t membership;
	struct keyring pod_keys, link_keys;
	uint32_t mtu, rate_mbps, connections;
	uint16_t hello_ms, misses;
	struct health_policy health;
	bool two_way;
	struct ip_address address;
	uint32_t host_mask; /* standalone: the low bits of an address, which hold its node's id */

	uint64_t ports, spares, high_priority;
	struct port_plan port[PORTS_MAX];
	struct mesh_plan mesh;

	struct destination *destinations; /* by id */
	size_t destination_count;
	const struct destination **by_address;
	size_t address_count;
};

void tables_free(struct tables *tables);
/* The number of the port with that name, or -ENODEV. */
int tables_port(const struct tables *tables, const char *name);
/* 0 if neither this node nor a peer has that name. */
uint32_t tables_resolve(const struct tables *tables, const char *name);

/* The peer with that address, or 0. */
uint32_t tables_id_at(const struct tables *tables, const struct ip_address *address);
/* A standalone node's rule for its peers' addresses. False if the id does not fit the prefix. */
bool tables_address_in_prefix(const struct tables *tables, uint32_t id, struct ip_address *address);
/* Makes `by_address`. Returns 0 or -ENOMEM. */
int tables_index_addresses(struct tables *tables);

/* Whether a context's tree may use the port: trees join neighbours, and carry plain text. */
static inline bool tables_port_joins_trees(const struct tables *tables, unsigned number)
{
	const struct port_plan *plan = &tables->port[number];

	return plan->link.expect == EXPECT_MANAGED &&
	       (tables->is_switch ||
		(plan->to_switch && tables->pod[0] && ring_sends_plain(&tables->pod_keys)));
}

static inline struct destination *tables_find(const struct tables *tables, uint32_t id)
{
	size_t low = 0, high = tables->destination_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (tables->destinations[middle].id == id)
			return &tables->destinations[middle];
		if (tables->destinations[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}
