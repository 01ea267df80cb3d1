#include "ttpd/session/raw.h"

#include <errno.h>
#include <stdlib.h>

#include "common/bytes.h"

#define RAW_FLOWS_MAX 4096
#define RAW_INBOX_MAX (8 * MIB)
#define TABLE_RETRY   (1 * MSEC)

struct raw_flow {
	struct flow flow;
	struct list all, in_bucket;
	uint32_t node;
	uint8_t vc;
	bool needs_wake;
	uint64_t acked;
};

static struct sessions *sessions_of(struct transport_user *user)
{
	return container_of(user, struct sessions, user);
}

static struct list *bucket(struct sessions *sessions, uint32_t node)
{
	return &sessions->raw_buckets[mix64(node) % RAW_BUCKETS];
}

/* A sender that has exited may still be draining; the next one waits behind it in the list. */
static struct raw_flow *current(struct sessions *sessions, uint32_t node, unsigned vc)
{
	list_for_each(raw, bucket(sessions, node), struct raw_flow, in_bucket)
		if (raw->node == node && raw->vc == vc)
			return raw;
	return NULL;
}

/* Never at once, for the transport may be the caller. */
static void wake_soon(struct sessions *sessions, struct raw_flow *raw)
{
	raw->needs_wake = true;
	sessions->raw_retry_at = 0;
}

static void destroy(struct sessions *sessions, struct raw_flow *raw, int error)
{
	flow_detach(&raw->flow, error);
	list_remove(&raw->all);
	list_remove(&raw->in_bucket);
	sessions->raw_flow_count--;

	struct raw_flow *next = current(sessions, raw->node, raw->vc);

	if (next)
		wake_soon(sessions, next);
	free(raw);
}

static bool is_finished(const struct raw_flow *raw)
{
	return raw->flow.ending && !raw->flow.queued && raw->acked == raw->flow.sent;
}

static int open_flow(struct sessions *sessions, struct app *app UNUSED, uint32_t node,
		     uint16_t service UNUSED, unsigned vc, struct flow **opened)
{
	list_for_each(other, bucket(sessions, node), struct raw_flow, in_bucket)
		if (other->node == node && other->vc == vc && !other->flow.ending)
			return -EADDRINUSE;
	if (sessions->raw_flow_count == RAW_FLOWS_MAX)
		return -EMFILE;
	struct raw_flow *raw = calloc(1, sizeof(*raw));

	if (!raw)
		return -ENOMEM;
	raw->node = node;
	raw->vc = (uint8_t)vc;
	list_append(&sessions->raw_flows, &raw->all);
	list_append(bucket(sessions, node), &raw->in_bucket);
	sessions->raw_flow_count++;
	*opened = &raw->flow;
	return 0;
}

static void changed(struct sessions *sessions, struct flow *flow)
{
	struct raw_flow *raw = container_of(flow, struct raw_flow, flow);

	if (is_finished(raw))
		destroy(sessions, raw, 0);
	else
		wake_soon(sessions, raw);
}

const struct flow_ops raw_flow_ops = { .open = open_flow, .changed = changed };

void raw_retry(struct sessions *sessions)
{
	sessions->raw_retry_at = NEVER;
	list_for_each(raw, &sessions->raw_flows, struct raw_flow, all) {
		if (!raw->needs_wake || raw != current(sessions, raw->node, raw->vc))
			continue;
		if (!raw->flow.sent)
			transport_raw_begin(sessions->transport, raw->node, raw->vc);
		int error =
			transport_raw_wake(sessions->transport, raw->node, raw->vc, sessions->now);

		raw->needs_wake = error == -EAGAIN;
		if (error == -EAGAIN)
			sessions->raw_retry_at =
				MIN(sessions->raw_retry_at, sessions->now + TABLE_RETRY);
		else if (error)
			destroy(sessions, raw, error);
		else
			flow_report_accepted(&raw->flow);
	}
}

static uint32_t raw_fill(struct transport_user *user, uint32_t node, unsigned vc, uint8_t *payload)
{
	struct sessions *sessions = sessions_of(user);
	struct raw_flow *raw = current(sessions, node, vc);
	uint32_t available;

	if (!raw || !raw->flow.queued)
		return 0;
	const uint8_t *fragment = flow_peek(&raw->flow, &available);
	uint32_t length = available > FRAGMENT_HEADER ? get32(fragment) : 0;

	atomic_signal_fence(memory_order_seq_cst);
	if (!length || length > BASE_PAYLOAD_MAX || length > available - FRAGMENT_HEADER) {
		flow_detach(&raw->flow, -EPROTO);
		changed(sessions, &raw->flow);
		return 0;
	}
	memcpy(payload, fragment + FRAGMENT_HEADER, length);
	flow_consume(&raw->flow, FRAGMENT_HEADER + length);
	return length;
}

static void raw_acked(struct transport_user *user, uint32_t node, unsigned vc, uint32_t length)
{
	struct sessions *sessions = sessions_of(user);
	struct raw_flow *raw = current(sessions, node, vc);

	if (!raw)
		return;
	raw->acked += FRAGMENT_HEADER + length;
	bool flushed = raw->flow.flush_due && raw->acked >= raw->flow.flush_at;

	/* A flush that comes later sees this count without being woken. */
	flow_report_taken(&raw->flow, raw->acked, flushed || raw->acked == raw->flow.sent);
	raw->flow.flush_due &= !flushed;
	if (is_finished(raw))
		destroy(sessions, raw, 0);
}

static void raw_failed(struct transport_user *user, uint32_t node, unsigned vc, int error)
{
	struct sessions *sessions = sessions_of(user);
	struct raw_flow *raw = current(sessions, node, vc);

	if (raw)
		destroy(sessions, raw, error);
}

static bool raw_deliver(struct transport_user *user, uint32_t node, unsigned vc,
			const uint8_t *payload, uint32_t length)
{
	struct app *app = sessions_of(user)->raw_listeners[vc];
	struct record record = {
		.type = RECORD_RAW,
		.channel = (uint8_t)vc,
		.node = node,
		.length = length,
		.cost = record_size(length),
	};

	if (!app || app->credit_lent + record.cost > RAW_INBOX_MAX)
		return false;
	app->credit_lent += record.cost;
	inbox_add(&app->inbox, &record, payload);
	app->events |= EVENT_RECEIVE;
	return true;
}

void raw_init(struct sessions *sessions)
{
	list_init(&sessions->raw_flows);
	for (unsigned i = 0; i < RAW_BUCKETS; i++)
		list_init(&sessions->raw_buckets[i]);
	sessions->raw_retry_at = NEVER;
	sessions->user.raw_fill = raw_fill;
	sessions->user.raw_deliver = raw_deliver;
	sessions->user.raw_acked = raw_acked;
	sessions->user.raw_failed = raw_failed;
}

int raw_listen(struct sessions *sessions, struct app *app, uint32_t channels)
{
	if (channels >> VC_COUNT)
		return -EINVAL;
	for_each_bit(vc, channels)
		if (sessions->raw_listeners[vc])
			return -EADDRINUSE;
	for_each_bit(vc, channels)
		sessions->raw_listeners[vc] = app;
	return 0;
}

void raw_unlisten(struct sessions *sessions, const struct app *app)
{
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		if (sessions->raw_listeners[vc] == app)
			sessions->raw_listeners[vc] = NULL;
}

void raw_fail_all(struct sessions *sessions, int error)
{
	list_for_each(raw, &sessions->raw_flows, struct raw_flow, all)
		destroy(sessions, raw, error);
}
