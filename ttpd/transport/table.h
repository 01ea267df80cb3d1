/*
 * The connection table, keyed by peer, channel and kind.
 *
 * A connection starts half-open, in a small area of its own, and takes one of the real places
 * only once its peer has proved to exist. So a flood of OPENs displaces nothing that works.
 */
#pragma once

#include "ttpd/transport/conn.h"

/* Half-open entries: this many that peers ask for, and as many for our own users. */
#define HALF_OPEN_MAX 1024

struct table;

/* `conn_size` is the largest size in any conn_ops. Memory is touched only as it is used. */
struct table *table_create(const struct transport_config *config, size_t conn_size);
/* Every connection must have been removed. */
void table_destroy(struct table *table);
/* If it shrinks, the connections too many are evicted when a place is next wanted. */
void table_set_capacity(struct table *table, uint32_t connections);

struct conn *table_find(const struct table *table, uint32_t peer, unsigned vc, bool extended);

/*
 * A zeroed, half-open entry with its key and the table's fields set. If the area is full, the
 * oldest half-open entry that is idle is evicted for it; NULL if there is none. Entries that our
 * own users asked for (`ours`) cannot be crowded out by those that peers ask for.
 */
struct conn *table_add(struct transport *t, const struct conn_ops *ops, uint32_t peer, unsigned vc,
		       bool ours, uint64_t now);

/*
 * Gives a half-open connection a real place. If there is none, it evicts the least recently used
 * idle connection, and returns false unless that has left at once: ask again later. Asking again
 * costs no second victim while the first is leaving.
 */
bool table_establish(struct transport *t, struct conn *conn, uint64_t now);

/* In a two-way table: whether both places that this half-open connection could take are busy. */
bool table_set_is_busy(const struct table *table, const struct conn *conn);

/* Marks it as used. Quick enough for every frame. */
void table_touch(struct table *table, struct conn *conn, uint64_t now);
/* It has become idle with no frame to touch it. Unless told, the table is slow to notice. */
void table_rested(struct table *table, struct conn *conn);
/* A victim that holds our user's data gives up its place like this, and is half-open again. */
void table_demote(struct table *table, struct conn *conn, uint64_t now);
void table_remove(struct table *table, struct conn *conn);

/* The visitor may remove the connection that it is given, and no other. */
void table_visit(const struct table *table, void (*visit)(void *context, struct conn *conn),
		 void *context);
