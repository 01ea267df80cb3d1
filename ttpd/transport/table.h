/*
 * The connection table, keyed by peer, channel and kind.
 *
 * A connection starts half-open, in a small area of its own, and takes one of the real places
 * only once its peer has proved to exist. So a flood of OPENs displaces nothing that works.
 */
#pragma once

#include "ttpd/transport/conn.h"

struct table;

/* `conn_size` is the largest size in any conn_ops. Memory is touched only as it is used. */
struct table *table_create(const struct transport_config *config, size_t conn_size);
/* Every connection must have been removed. */
void table_destroy(struct table *table);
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
 * idle connection, and returns false unless that has left at once: ask again later.
 */
bool table_establish(struct transport *t, struct conn *conn, uint64_t now);

/* Marks it as used. Quick enough for every frame. */
void table_touch(struct table *table, struct conn *conn, uint64_t now);
void table_remove(struct table *table, struct conn *conn);

/* The visitor may remove the connection that it is given, and no other. */
void table_visit(const struct table *table, void (*visit)(void *context, struct conn *conn),
		 void *context);
