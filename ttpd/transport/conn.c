#include "ttpd/transport/core.h"

static void expire(struct transport *t, struct timer *timer, uint64_t now)
{
	struct conn *conn = container_of(timer, struct conn, timer);

	conn->ops->expire(t, conn, now);
}

struct conn *conn_add(struct transport *t, const struct conn_ops *ops, uint32_t peer, unsigned vc,
		      bool ours, uint64_t now)
{
	struct conn *conn = table_add(t, ops, peer, vc, ours, now);

	if (!conn)
		return NULL;
	list_init(&conn->ready);
	list_init(&conn->answering);
	timer_init(&conn->timer, expire);
	return conn;
}

void conn_remove(struct transport *t, struct conn *conn)
{
	timer_set(&t->timers, &conn->timer, NEVER);
	list_remove(&conn->ready);
	list_remove(&conn->answering);
	table_remove(t->table, conn);
}

void conn_wake(struct transport *t, struct conn *conn)
{
	list_append_once(&t->ready[conn->vc], &conn->ready);
	t->runnable = true;
}

void conn_owe_answer(struct transport *t, struct conn *conn)
{
	list_append_once(&t->answering, &conn->answering);
}
