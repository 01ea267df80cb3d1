/* The nodes that have dialled in: what each reports, and which slice it has. */
#pragma once

#include "common/histogram.h"
#include "common/list.h"
#include "fabricmgr/manager.h"
#include "fabricmgr/report.h"

struct connection;

/* Made by a node's first hello. It outlives the connection while the node is in the fabric. */
struct node {
	char name[FABRIC_NAME_MAX + 1];
	struct connection *connection; /* NULL while it is away */
	struct port_report *ports;
	struct node_counters *counters; /* NULL until it has sent some */
	char software[32];
	uint16_t workers;	  /* 0 if it has not said */
	char pending_restart[64]; /* why; empty if none is */
	char role[16];		  /* these two as the node says */
	uint32_t id;
	char error[JSON_ERROR_MAX]; /* why it refused its last slice */

	struct slice slice;
	uint64_t generation;	/* of the last message; 0 if the next must be a full slice */
	uint32_t sent, applied; /* revisions */
	uint64_t ledger_sent, ledger_applied; /* serials, plus 1 */
	bool knows_keys;		      /* its ttpd understands the table "keys" */
	uint64_t sent_at;
	unsigned stale_tables;
	bool awaiting_ack;
	bool has_slice; /* `slice` is, or is about to be, what the node has */
	bool has_applied;
	struct list requests; /* pending */
	uint64_t last_request;
	struct list in_queue;
	UT_hash_handle hh;
};

int nodes_open(struct manager *manager);
/* After connections_close(). */
void nodes_close(struct manager *manager);

/* NULL if it has not connected since the manager started. */
struct node *nodes_find(const struct manager *manager, const char *name);
/* The rest follow by hh.next. */
struct node *nodes_first(const struct manager *manager);
/* NULL unless the fabric has a managed node of that name. */
const struct fabric_node *node_config(const struct manager *manager, const struct node *node);

/* Whether slices are waiting to be cut. */
bool nodes_busy(const struct manager *manager);
/* From sending a slice to its acknowledgement. */
const struct histogram *nodes_slice_times(const struct manager *manager);

/* Whether it is known to have its current slice. `node` may be NULL, here and in the next. */
bool node_is_current(const struct node *node);
bool node_has_applied(const struct node *node, uint32_t revision);

/*
 * These tables of its slice may change. For a new revision, call it before that is the running
 * one. Slices are cut and sent from the event loop, a few at a time.
 */
void node_touch(struct manager *manager, struct node *node, unsigned tables);

/* For connection.c. The first is given a valid name, and returns NULL if out of memory. */
struct node *node_arrive(struct manager *manager, const char *name, struct connection *connection);
int node_report(struct manager *manager, struct node *node, struct json_object *message,
		struct json_error *error);
int node_acknowledge(struct manager *manager, struct node *node, struct json_object *ack,
		     struct json_error *error);
/* May free the node. */
void node_leave(struct manager *manager, struct node *node);
