#include <errno.h>
#include <stdlib.h>

#include "ttpd/transport/base/base.h"
#include "ttpd/transport/core.h"
#include "ttpd/transport/extended/connection.h"
#include "ttpd/transport/extended/peer.h"
#include "ttpd/transport/scheduler.h"

/* Timers that one run serves, so that a crowd of them cannot hold up the ports. */
#define TIMER_BATCH 64

int transport_create(struct transport **created, const struct transport_config *config,
		     struct wire *wire, struct transport_user *user)
{
	struct transport *t = calloc(1, sizeof(*t));

	if (!t)
		return -ENOMEM;
	t->config = *config;
	t->wire = wire;
	t->user = user;
	t->random = config->seed;
	list_init(&t->answering);
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		list_init(&t->ready[vc]);

	t->table = table_create(config, MAX(base_ops.size, extended_ops.size));
	t->base = base_create();
	t->peers = peers_create(random_next(&t->random));
	if (!t->table || !t->base || !t->peers || lines_init(&t->send_lines) ||
	    lines_init(&t->reorder_lines)) {
		transport_destroy(t);
		return -ENOMEM;
	}
	*created = t;
	return 0;
}

void transport_destroy(struct transport *t)
{
	if (t->table && t->base && t->peers)
		transport_reset(t, -ENOTCONN);
	vault_set(&t->vault, &(struct keyring){ 0 });
	lines_destroy(&t->reorder_lines);
	lines_destroy(&t->send_lines);
	if (t->peers)
		peers_destroy(t->peers);
	if (t->base)
		base_destroy(t->base);
	if (t->table)
		table_destroy(t->table);
	free(t);
}

/*
 * Two independent marks make a packet extended, so that no single damaged byte can pass it off as
 * a base packet, which has no checksum.
 */
static bool is_extended(const struct wire_address *from, const uint8_t *packet, uint32_t length)
{
	unsigned opcode = packet[PACKET_OPCODE] & PACKET_OPCODE_MASK;

	return from->extended || opcode >= OP_DATA || packet_has_offer(packet, length);
}

/* Returns false for what is left to the plain way: the node's own packets, and base TTP. */
static bool input_with_keys(struct transport *t, const struct wire_address *from,
			    const uint8_t *packet, uint32_t length, uint64_t now)
{
	t->input_is_fresh = false;
	if (from->peer == t->config.id)
		return false;
	if (!t->config.base_only && is_extended(from, packet, length))
		sealing_input(t, from, packet, length, now);
	else if (!ring_sends_plain(&t->vault.ring))
		t->counters[COUNT_DROP_PLAIN]++;
	else
		return false;
	return true;
}

bool transport_input_was_fresh(const struct transport *t)
{
	return t->input_is_fresh;
}

void transport_input(struct transport *t, const struct wire_address *from, const uint8_t *packet,
		     uint32_t length, uint64_t now)
{
	t->counters[COUNT_FRAMES_RECEIVED]++;
	t->input_at = now;
	if (unlikely(length < PACKET_HEADER)) {
		t->counters[COUNT_DROP_SHORT]++;
		t->input_is_fresh = false;
		return;
	}
	if (t->has_keys && input_with_keys(t, from, packet, length, now))
		return;
	unsigned opcode = packet[PACKET_OPCODE] & PACKET_OPCODE_MASK;

	if (likely(!t->config.base_only && is_extended(from, packet, length))) {
		extended_input(t, from, packet, length, now);
	} else if (opcode >= OP_BASE_COUNT) {
		t->counters[COUNT_DROP_OPCODE]++;
	} else if (packet[PACKET_VC] >= VC_COUNT) {
		t->counters[COUNT_DROP_VC]++;
	} else if (!extended_takes_base_answer(t, from->peer, packet[PACKET_VC], opcode)) {
		base_input(t, from, packet, length, now);
	}
}

bool transport_run(struct transport *t, uint64_t now)
{
	unsigned expired = 0;
	struct timer *timer;

	while (expired < TIMER_BATCH && (timer = timers_pop(&t->timers, now))) {
		timer->expire(t, timer, now);
		expired++;
	}
	return scheduler_run(t, now);
}

uint64_t transport_deadline(const struct transport *t)
{
	return t->runnable || !list_empty(&t->answering) ? 0 : timers_next(&t->timers);
}

struct sweep {
	struct transport *t;
	uint64_t now;
	int error;
};

static void reroute(void *context, struct conn *conn)
{
	struct sweep *sweep = context;

	conn->ops->routes_changed(sweep->t, conn, sweep->now);
}

void transport_routes_changed(struct transport *t, uint64_t now)
{
	peers_routes_changed(t);
	table_visit(t->table, reroute, &(struct sweep){ .t = t, .now = now });
}

static void abort_conn(void *context, struct conn *conn)
{
	struct sweep *sweep = context;

	conn->ops->abort(sweep->t, conn, sweep->error);
}

void transport_reset(struct transport *t, int error)
{
	table_visit(t->table, abort_conn, &(struct sweep){ .t = t, .error = error });
	peers_fail_all(t, error);
	base_forget(t->base);
}

static void close_conn(void *context, struct conn *conn)
{
	struct sweep *sweep = context;

	if (conn->established && !conn->leaving && (conn->ops->extended || conn->ops->idle(conn)))
		conn->ops->evict(sweep->t, conn, sweep->now);
}

void transport_close_connections(struct transport *t, uint64_t now)
{
	table_visit(t->table, close_conn, &(struct sweep){ .t = t, .now = now });
}

void transport_set_connections(struct transport *t, uint32_t connections)
{
	t->config.connections = connections;
	table_set_capacity(t->table, connections);
}

void transport_set_keys(struct transport *t, const struct keyring *ring, uint64_t now)
{
	sealing_set_keys(t, ring, now);
}

int transport_raw_wake(struct transport *t, uint32_t node, unsigned vc, uint64_t now)
{
	if (!ring_sends_plain(&t->vault.ring) && node != t->config.id)
		return -ENOPROTOOPT;
	return base_wake(t, node, vc, now);
}

void transport_raw_begin(struct transport *t, uint32_t node, unsigned vc)
{
	base_new_sender(t, node, vc);
}

void transport_counters(const struct transport *t, counter_visitor *visit, void *context)
{
#define X(name, key) visit(context, key, t->counters[COUNT_##name]);
	TRANSPORT_COUNTERS(X)
#undef X
	base_counters(t->base, visit, context);
}

const struct histogram *transport_round_trips(const struct transport *t)
{
	return t->round_trips;
}

struct listing {
	connection_visitor *visit;
	void *context;
};

static void list_conn(void *context, struct conn *conn)
{
	struct listing *listing = context;
	struct connection_report report = { 0 };

	conn->ops->report(conn, &report);
	report.peer = conn->peer;
	report.vc = conn->vc;
	report.extended = conn->ops->extended;
	listing->visit(listing->context, &report);
}

void transport_connections(const struct transport *t, connection_visitor *visit, void *context)
{
	table_visit(t->table, list_conn, &(struct listing){ visit, context });
}
