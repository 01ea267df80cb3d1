/* What the files of this folder share. Nothing here points into the fabric, which is replaced. */
#pragma once

#include <uthash.h>

#include "common/claims.h"
#include "common/list.h"
#include "common/log.h"
#include "fabricmgr/contexts/contexts.h"
#include "fabricmgr/contexts/tree.h"

#define WHY_MAX 192

struct use {
	uint32_t trees;
	uint64_t bytes;
};

/* A node that has spoken of contexts. */
struct site {
	char name[FABRIC_NAME_MAX + 1];
	struct connection *connection; /* NULL while it is away */
	bool heard;		       /* it is connected, and we know all that it holds */
	uint32_t id, membership;       /* with which it was last heard */
	struct claim *claims;	       /* by service, like the next */
	struct holding *holdings;
	uint32_t claim_count;
	struct use use;
	uint64_t shunned_until; /* it has failed to take a tree */
	bool silent;		/* and has not even said so */
	struct json_object *outbox;
	struct list in_mail;
	UT_hash_handle hh;
};

/* What one pod has on one switch. */
struct share {
	struct site *site;
	struct use use;
	UT_hash_handle hh;
};

/* A pod that has had a claim. Numbers count on from chance in each, to tell nothing of others. */
struct tenant {
	char name[FABRIC_NAME_MAX + 1];
	struct context *contexts;
	struct standing *trees;
	struct share *shares; /* by site */
	uint32_t last_generation;
	uint16_t last_service;
	uint64_t busy_until; /* for the rate of requests */
	struct log_limit events;
	uint64_t built, rebuilt, refused;
	UT_hash_handle hh;
};

struct claim {
	uint16_t service, rank;
	uint64_t number;
	struct site *site;
	struct context *context;
	struct standing *tree; /* or NULL */
	uint32_t first_switch;
	bool fresh; /* made a moment ago, and not yet in any tree */
	bool has_offer;
	struct context_offer offer;
	struct list in_tree;
	UT_hash_handle hh;
};

/* It lasts while it has a claim. */
struct context {
	struct context_name {
		uint64_t id, fingerprint;
	} name;
	struct tenant *tenant;
	enum ttp_context_kind kind;
	uint16_t size;
	struct claim **claims; /* by rank, without gaps */
	uint32_t count, room;

	bool admitted; /* it has passed the limit on requests */
	bool settled;  /* `route` counts */
	enum ttp_route route;
	const char *why;    /* it has no tree */
	char loss[WHY_MAX]; /* why it lost its tree, until an event has said so */
	uint32_t rebuilds;
	uint32_t unconfirmed;	      /* trees in a row that it was not offered */
	uint64_t pause, paused_until; /* before its next tree, after members found one broken */
	uint64_t since_ms;
	struct list in_queue;
	UT_hash_handle hh;
};

/* A tree that stands on switches. It outlives the claims of nodes that are merely away. */
struct standing {
	uint64_t key;
	uint32_t generation;
	uint16_t service;
	struct tenant *tenant;
	struct list claims, holdings;
	uint32_t unconfirmed; /* holdings */
	uint64_t deadline;    /* for those */
	struct list in_all, in_doubt, in_planting;
	UT_hash_handle hh;
};

/* One switch's part in it. */
struct holding {
	uint16_t service;
	bool confirmed;
	struct site *site;
	struct standing *tree;
	struct share *share;
	uint32_t parent; /* an id, or 0 */
	uint32_t branch_count, below_count;
	struct list in_tree;
	UT_hash_handle hh;
	uint32_t below[]; /* the ids of its children, each once */
};

struct contexts {
	struct site *sites;
	struct tenant *tenants;
	struct list trees;    /* the oldest first */
	struct list planting; /* those that are not confirmed, likewise */
	struct list doubtful; /* those to check */
	struct list mail;     /* sites with an outbox */
	/* Contexts: to look at now; without a tree until something changes; to try at leisure. */
	struct list urgent, waiting, retrying;
	uint64_t retry_at; /* for those that wait, or NEVER */
	bool audit_due;
	struct event *work, *calm;
	struct tree_map *map; /* NULL when outdated */
	struct draft *draft;  /* room for planting, which goes with the map */
};

/* contexts.c */

void work_soon(const struct manager *manager);
/* A node has come or gone: all trees are checked, after a pause that gathers a crowd. */
void audit_soon(const struct manager *manager);
void retry_by(const struct manager *manager, uint64_t time);
void context_touch(const struct manager *manager, struct context *context);
/* Finds or makes it. NULL if out of memory. */
struct tenant *tenant_of(const struct manager *manager, const char *pod);
struct tenant *tenant_find(const struct manager *manager, const char *pod);
/* Whether its members may have a key, also while that is being given or taken. */
bool pod_has_keys(const struct manager *manager, const struct fabric_pod *pod);

/* sites.c */

struct site *site_find(const struct manager *manager, const char *name);
/* Takes the row; NULL is a deletion. A site that is away is sent nothing. */
void site_post(const struct manager *manager, struct site *site, const char *table,
	       uint16_t service, struct json_object *row);
void sites_send(const struct manager *manager);
void sites_reconfigure(struct manager *manager);
void sites_free(struct manager *manager);

/* claims.c */

/* One row of a node's table "claims". `fresh` is false in a whole report. */
void claim_take(struct manager *manager, struct site *site, const struct fabric_pod *pod,
		uint16_t service, struct json_object *row, bool fresh, struct json_error *error);
void claim_drop(const struct manager *manager, struct claim *claim);

#define CONTEXT_NAME_MAX sizeof("4294967295-0123456789abcdef")
const char *context_name(const struct context *context, char text[CONTEXT_NAME_MAX]);

/* offers.c */

/* Sends it, unless the claim has it already. */
void claim_offer(const struct manager *manager, struct claim *claim, struct context_offer offer);
/* Takes it off its queue, and gives its claims a tree, or the reason for none. */
void context_settle(struct manager *manager, struct context *context);

/* standing.c */

/* Finds or makes it. NULL if out of memory, here and in the next. */
struct standing *standing_of(const struct manager *manager, struct tenant *tenant, uint16_t service,
			     uint32_t generation);
/* The site has no holding of that service. The new one is not confirmed. */
struct holding *standing_hold(struct standing *tree, struct site *site, uint32_t parent,
			      uint32_t branch_count);
void standing_doubt(const struct manager *manager, struct standing *tree);
/* Takes it off its switches, and frees it. Its contexts are told why. */
void standing_fell(const struct manager *manager, struct standing *tree, const char *why);
/* Fells it if it is broken, past a quota, or of use to nobody. */
void standing_check(struct manager *manager, struct standing *tree);

struct holding *holding_find(const struct site *site, uint16_t service);
/* One row of a switch's table "trees". */
void holding_take(struct manager *manager, struct site *site, uint16_t service,
		  struct json_object *row, struct json_error *error);
void holding_drop(const struct manager *manager, struct holding *holding);
/* The quota that would not allow `more` on top of what a pod has there, or NULL. */
const char *quota_passed(const struct fabric *fabric, const struct fabric_pod *pod,
			 const struct tenant *tenant, const struct site *site, struct use more);

/* planner.c */

/* Makes the map if it is outdated. False if out of memory. */
bool planner_prepare(const struct manager *manager);
void planner_forget(struct contexts *contexts);
/*
 * For a context with all its claims and no tree: sends one to the switches, and gives
 * TTP_ROUTE_SWITCHES. For any other route it sets `why`.
 */
enum ttp_route planner_plant(const struct manager *manager, struct context *context,
			     const struct fabric_pod *pod, const char **why);
