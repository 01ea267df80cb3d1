#include "ttpd/session/outbound.h"

#include <errno.h>

#include "ttpd/session/app.h"

#define TICK (500 * MSEC)
/* What a flow sends before the next has its turn. Each turn costs its receiver a wake-up. */
#define TURN_BYTES (64 * KIB)

static bool may_send_bytes(const struct outbound *out)
{
	return out->flow.queued && out->credit > CHUNK_COST;
}

static bool may_flush(const struct outbound *out)
{
	return out->flow.flush_due && out->flow.sent >= out->flow.flush_at;
}

static bool may_end(const struct outbound *out)
{
	return out->flow.ending && !out->flow.queued;
}

static bool has_chunk(const struct outbound *out)
{
	if (out->state != OUTBOUND_OPEN)
		return out->state == OUTBOUND_NEW;
	return may_send_bytes(out) || may_flush(out) || out->to_return || may_end(out);
}

/* A flow that stopped early in its turn has the rest at once, so a quiet one waits for no other. */
static void line_up(struct outbound *out)
{
	struct list *sending = round_list(&out->session->sending[out->vc], out->user->turn);

	if (out->turn_left > 0) {
		list_append(sending->next, &out->sending);
	} else {
		list_append(sending, &out->sending);
		out->turn_left = TURN_BYTES;
	}
}

static void schedule(struct sessions *sessions, struct outbound *out)
{
	if (list_linked(&out->sending) || !has_chunk(out))
		return;
	line_up(out);
	transport_wake(sessions->transport, out->session->peer, out->vc);
}

static void destroy(struct sessions *sessions, struct outbound *out, int error)
{
	sessions->counters[SESSION_FLOWS_FAILED] += error != 0;
	flow_detach(&out->flow, error);
	list_remove(&out->in_session);
	list_remove(&out->sending);
	list_remove(&out->active);
	user_return_flow(out->user, peer_node(out->session->peer));
	out->session = NULL;
	pool_put(&sessions->outbounds, out);
}

static int open_flow(struct sessions *sessions, struct app *app, uint32_t node, uint16_t service,
		     unsigned vc, struct flow **opened)
{
	struct session *session;

	/* Flows that are ending count too, or one application could take the whole pool. */
	if (!pool_left(&sessions->outbounds) || app->flow_count >= 2 * FLOWS_MAX)
		return -EMFILE;
	if (!user_take_flow(app->user, node))
		return -EDQUOT;
	int error = session_get(sessions, node, &session);

	if (error) {
		user_return_flow(app->user, node);
		return error;
	}
	struct outbound *out = pool_get(&sessions->outbounds);

	*out = (struct outbound){
		.session = session,
		.user = app->user,
		.vc = (uint8_t)vc,
		.service = service,
		.source_service = app->service,
	};
	list_init(&out->sending);
	list_init(&out->active);
	list_append(&session->outbounds, &out->in_session);
	sessions->counters[SESSION_FLOWS_OPENED]++;
	*opened = &out->flow;
	return 0;
}

static void changed(struct sessions *sessions, struct flow *flow)
{
	struct outbound *out = container_of(flow, struct outbound, flow);
	struct session *session = out->session;

	if (may_end(out) && out->state == OUTBOUND_NEW) {
		destroy(sessions, out, 0);
		session_settle(sessions, session);
	} else {
		schedule(sessions, out);
	}
}

const struct flow_ops outbound_flow_ops = { .open = open_flow, .changed = changed };

static uint8_t *write_bytes(struct sessions *sessions, struct outbound *out, uint8_t *at,
			    const uint8_t *end)
{
	uint32_t room = (uint32_t)(end - at) - CHUNK_BYTES_HEADER;
	uint32_t wanted = (uint32_t)MIN(MIN(room, out->credit - CHUNK_COST), out->flow.queued);
	uint32_t length = flow_read(sessions, &out->flow, at + CHUNK_BYTES_HEADER, wanted);

	/* Nothing behind a message that has lost its region was accepted, so the flow ends here. */
	if (unlikely(length < wanted))
		flow_detach(&out->flow, -EKEYREJECTED);
	if (unlikely(!length))
		return at;
	at = put16(chunk_begin(at, CHUNK_BYTES, out->remote), (uint16_t)length) + length;
	out->credit -= length + CHUNK_COST;
	out->turn_left -= (int32_t)length;
	if (unlikely(!list_linked(&out->active))) {
		list_append(&sessions->active, &out->active);
		sessions->tick_at = MIN(sessions->tick_at, sessions->now + TICK);
	}
	return at;
}

uint8_t *outbound_write(struct sessions *sessions, struct list *sending, uint8_t *at,
			const uint8_t *end)
{
	struct outbound *out = container_of(sending, struct outbound, sending);

	if (unlikely(out->state == OUTBOUND_NEW)) {
		at = chunk_begin(at, CHUNK_OPEN, pool_index(&sessions->outbounds, out));
		at = put16(put16(at, out->service), out->source_service);
		out->state = OUTBOUND_OPENING;
	} else if (may_flush(out)) {
		at = chunk_begin(at, CHUNK_FLUSH, out->remote);
		out->flow.flush_due = false;
		out->asked_for = out->flow.sent;
		out->asked_at = sessions->now;
	} else if (unlikely(out->to_return)) {
		at = put32(chunk_begin(at, CHUNK_RETURN, out->remote), out->to_return);
		out->to_return = 0;
	} else if (likely(may_send_bytes(out))) {
		at = write_bytes(sessions, out, at, end);
	} else if (may_end(out)) {
		at = chunk_begin(at, CHUNK_END, out->remote);
		destroy(sessions, out, 0);
		return at;
	}
	list_remove(&out->sending);
	if (has_chunk(out))
		line_up(out);
	return at;
}

static bool note_taken(struct sessions *sessions, struct outbound *out, uint64_t taken)
{
	if (taken < out->taken || taken > out->flow.sent)
		return false;
	bool flushed = out->asked_at && taken >= out->asked_for;

	out->taken = taken;
	flow_report_taken(&out->flow, taken, flushed ? MAX(sessions->now - out->asked_at, 1) : 0);
	if (flushed)
		out->asked_at = 0;
	/* A flush that is not even asked for yet may be what the application waits for. */
	if (out->flow.flush_due && taken >= out->flow.flush_at)
		out->flow.app->events |= EVENT_SEND;
	return true;
}

static bool read_answer(struct sessions *sessions, struct outbound *out, struct chunk *chunk)
{
	if (!out || out->state != OUTBOUND_OPENING)
		return false;
	if (chunk->type == CHUNK_REFUSE) {
		bool crowded = read8(chunk->rest) == REFUSE_TOO_MANY;

		destroy(sessions, out, crowded ? -ENOBUFS : -ECONNREFUSED);
	} else {
		out->remote = read24(chunk->rest);
		out->credit = read32(chunk->rest);
		out->state = OUTBOUND_OPEN;
		flow_report_accepted(&out->flow);
		schedule(sessions, out);
	}
	return !chunk->rest->failed;
}

static bool read_progress(struct sessions *sessions, struct outbound *out, struct chunk *chunk)
{
	uint32_t credit = chunk->type == CHUNK_CREDIT ? read32(chunk->rest) : 0;
	uint64_t taken = read64(chunk->rest);

	if (chunk->rest->failed)
		return false;
	/* It crossed our CHUNK_END. A new flow with the handle is still opening: order sees to
	 * that. */
	if (!out || out->state != OUTBOUND_OPEN)
		return true;
	if (credit > UINT32_MAX - out->credit || !note_taken(sessions, out, taken))
		return false;
	out->credit += credit;
	if (chunk->type == CHUNK_CLOSED)
		flow_detach(&out->flow, -EPIPE);
	schedule(sessions, out);
	return true;
}

bool outbound_read(struct sessions *sessions, struct session *session, struct chunk *chunk)
{
	struct outbound *out = pool_item(&sessions->outbounds, chunk->handle);

	if (out && (out->session != session || out->vc != chunk->vc))
		out = NULL;
	switch (chunk->type) {
	case CHUNK_ACCEPT:
	case CHUNK_REFUSE:
		return read_answer(sessions, out, chunk);
	case CHUNK_CREDIT:
	case CHUNK_CLOSED:
		return read_progress(sessions, out, chunk);
	default:
		return false;
	}
}

void outbound_restart_session(struct sessions *sessions, struct session *session)
{
	list_for_each(out, &session->outbounds, struct outbound, in_session) {
		if (out->state == OUTBOUND_OPEN || may_end(out)) {
			destroy(sessions, out, -ECONNRESET);
		} else {
			out->state = OUTBOUND_NEW;
			list_remove(&out->sending);
			schedule(sessions, out);
		}
	}
}

void outbound_fail_session(struct sessions *sessions, struct session *session, int error)
{
	list_for_each(out, &session->outbounds, struct outbound, in_session)
		destroy(sessions, out, error);
}

/*
 * A flow that has slowed down gives back the credit that it does not use, for the receiver's
 * other senders. One that has stopped asks what was taken, so that a later failure of the peer is
 * not reported as a loss.
 */
static void tick_flow(struct sessions *sessions, struct outbound *out)
{
	uint64_t used = out->flow.sent - out->sent_at_tick;
	uint64_t keep = MAX(CREDIT_MIN, 2 * used);

	out->sent_at_tick = out->flow.sent;
	if (!out->flow.queued && out->credit > keep) {
		out->to_return += out->credit - (uint32_t)keep;
		out->credit = (uint32_t)keep;
	}
	if (!used && !out->flow.queued) {
		if (out->taken == out->flow.sent || out->flow.ending) {
			list_remove(&out->active);
		} else if (!out->asked_at) {
			out->flow.flush_due = true;
			out->flow.flush_at = out->flow.sent;
		}
	}
	schedule(sessions, out);
}

void outbound_tick(struct sessions *sessions)
{
	list_for_each(out, &sessions->active, struct outbound, active)
		tick_flow(sessions, out);
	sessions->tick_at = list_empty(&sessions->active) ? NEVER : sessions->now + TICK;
}
