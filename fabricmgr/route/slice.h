/* A node's slice, as docs/manager-protocol.md has it, and the changes from one to the next. */
#pragma once

#include <stddef.h>

#include "fabricmgr/route/routes.h"

struct port_orders {
	const char *tx, *rx; /* NULL for none */
	bool drain;
};

/* All that slices are cut from. */
struct plan {
	struct fabric *fabric;
	uint32_t *membership;  /* by node: the revision at which it joined its pod */
	struct ledger *ledger; /* NULL where slices must hold no secret */
	struct routes *ideal;  /* as if all links worked */
	struct routes *live;   /* NULL while they do */
	struct port_orders (*orders)(const void *context,
				     const struct fabric_port *port); /* or NULL */
	const void *orders_context;
};

static inline const struct routes *plan_routes(const struct plan *plan)
{
	return plan->live ? plan->live : plan->ideal;
}

/* `node` must be of the plan's own fabric. */
static inline uint32_t plan_membership(const struct plan *plan, const struct fabric_node *node)
{
	return plan->membership[node - plan->fabric->nodes];
}

enum slice_table {
	SLICE_NODE,
	SLICE_PORTS,
	SLICE_ROUTES,
	SLICE_PEERS,
	SLICE_MEMBERS,
	SLICE_KEYS,
	SLICE_TABLE_COUNT,
};

#define SLICE_ALL ((1u << SLICE_TABLE_COUNT) - 1)

/* Only the members of its pod have changed, so the rows of those that stay need no look. */
#define SLICE_POD (1u << SLICE_TABLE_COUNT)

/* What a node was last sent: only a hash of each row. Zeroed, it is the empty slice. */
struct slice {
	struct slice_row *rows[SLICE_TABLE_COUNT];
	uint32_t counts[SLICE_TABLE_COUNT];
	uint32_t newest_membership;
};

struct slice_stamp {
	const char *store;
	uint32_t epoch;
	uint64_t generation, base;
	bool keyless; /* the node would ignore secrets */
};

/*
 * Brings the tables whose bits are set up to date, and gives the message that does the same for
 * the node, which the caller frees. There is none (NULL) if nothing has changed and the base is
 * not 0. `node` is NULL for one that is not in the fabric. On -ENOMEM the slice is cleared.
 */
int slice_update(struct slice *slice, const struct plan *plan, const struct fabric_node *node,
		 unsigned tables, const struct slice_stamp *stamp, char **message);
void slice_clear(struct slice *slice);
/* A managed node's whole slice as if all links worked, to run without a manager. 0 or -ENOMEM. */
int slice_standalone(const struct plan *plan, const struct fabric_node *node, uint32_t generation,
		     char **message);
