/* What base and extended connections have in common. Each embeds this as its first member. */
#pragma once

#include "common/list.h"
#include "ttpd/transport/report.h"
#include "ttpd/transport/timer.h"

struct conn;

enum transmit_result {
	TRANSMIT_SENT,	  /* it sent, and may have more */
	TRANSMIT_DONE,	  /* nothing more until conn_wake() */
	TRANSMIT_BLOCKED, /* its ports are full */
};

struct conn_ops {
	bool extended;
	size_t size; /* of the structure that embeds the conn */
	/* After conn_owe_answer(): sends the acknowledgement for a whole batch of input. */
	void (*answer)(struct transport *t, struct conn *conn, uint64_t now);
	/* After conn_wake(): sends up to *budget payloads, and subtracts them. */
	enum transmit_result (*transmit)(struct transport *t, struct conn *conn, uint32_t *budget,
					 uint64_t now);
	void (*expire)(struct transport *t, struct conn *conn, uint64_t now);
	/* Whether closing it now would lose nothing. */
	bool (*idle)(const struct conn *conn);
	/* Its place is wanted: it calls conn_remove(), at once or after a short goodbye. */
	void (*evict)(struct transport *t, struct conn *conn, uint64_t now);
	/* It calls conn_remove() at once, sends nothing, and reports what that loses. */
	void (*abort)(struct transport *t, struct conn *conn, int error);
	/* It must not remove any connection but itself. */
	void (*routes_changed)(struct transport *t, struct conn *conn, uint64_t now);
	/* Fills in all but peer, vc and extended. */
	void (*report)(const struct conn *conn, struct connection_report *report);
};

struct conn {
	const struct conn_ops *ops;
	uint32_t peer;
	uint8_t vc;

	/* The table's. */
	bool established;
	bool leaving; /* evicted, and not yet gone */
	struct conn *hash_next;
	struct list age;
	uint64_t used_at;

	/* The scheduler's. */
	struct list ready, answering;
	struct timer timer;
};

/* A zeroed, half-open connection, or NULL if the table has no room: see table_add(). */
struct conn *conn_add(struct transport *t, const struct conn_ops *ops, uint32_t peer, unsigned vc,
		      bool ours, uint64_t now);
/* Frees it. The caller has given its lines back. */
void conn_remove(struct transport *t, struct conn *conn);
void conn_wake(struct transport *t, struct conn *conn);
void conn_owe_answer(struct transport *t, struct conn *conn);
