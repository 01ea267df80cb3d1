#include "ttpd/session/inbound.h"

#include <errno.h>

#define SENDERS_PER_APP 8192U
/* More than one of the peer's users may open. */
#define INBOUND_PER_SESSION 86016U
/* Flows to the daemon itself count against no user's quota here. */
#define DAEMON_SENDERS_MAX 8192U
/* What one application's senders share, beyond their minimum, and the most that one of them gets.
 */
#define CREDIT_SHARED (32 * MIB)
#define CREDIT_MAX    (4 * MIB)
#define CREDIT_GROWTH 4U
#define CREDIT_DAEMON (256 * KIB)

/* Each block loses a little to its jump and a split record; the first and the last are part full.
 */
_Static_assert((uint64_t)SENDERS_PER_APP *(CREDIT_MIN + CHUNK_COST) + CREDIT_SHARED +
			       RUNS_MAX * (sizeof(struct placed) + CHUNK_COST + CHUNK_COST) <=
		       (uint64_t)(INBOX_BLOCKS - 2) * (INBOX_BLOCK - 4 * CHUNK_COST),
	       "the inbox must hold all the credit that can be lent");
_Static_assert(sizeof(struct record) + RECORD_ALIGN <= CHUNK_COST, "a chunk pays for its record");

static void owe(struct sessions *sessions, struct inbound *in, enum chunk_type type)
{
	in->owed = type;
	list_append_once(&in->session->answering[in->record.channel], &in->answering);
	transport_wake(sessions->transport, in->session->peer, in->record.channel);
}

static void leave_session(struct inbound *in)
{
	list_remove(&in->in_session);
	list_remove(&in->answering);
	in->session->inbound_count--;
	in->session = NULL;
}

static void leave_app(struct inbound *in)
{
	in->app->credit_lent -= in->window - CREDIT_MIN;
	in->app->inbound_count--;
	user_return(in->app->user, QUOTA_SENDERS, 1);
	in->app = NULL;
	list_remove(&in->in_app);
}

/* The item stays until the application has taken the end, for its handle names the sender there. */
static void end_flow(struct sessions *sessions, struct inbound *in, int error)
{
	struct record end = in->record;

	leave_session(in);
	if (!in->app) {
		sessions->daemon_senders -= in->to_daemon;
		pool_put(&sessions->inbounds, in);
		return;
	}
	placement_stop(sessions, in);
	end.type = RECORD_END;
	end.length = end.cost = 0;
	end.error = error;
	inbox_add(&in->app->inbox, &end, NULL);
	in->app->events |= EVENT_RECEIVE;
}

/* The inbox keeps the pages that it has once used, so its user pays for the most it was lent. */
static uint32_t within_quota(struct app *app, uint32_t wanted)
{
	if (unlikely(wanted > app->credit_peak) &&
	    user_take(app->user, QUOTA_RING_BYTES, wanted - app->credit_peak))
		app->credit_peak = wanted;
	return MIN(wanted, app->credit_peak);
}

/* A flow may hold as much shared credit as it leaves for others: n busy ones get 1/(n+1) each. */
static uint32_t next_credit(struct inbound *in)
{
	uint32_t window = in->window;

	if (in->app && in->freed >= in->window / 4) {
		uint32_t others = in->app->credit_lent - (in->window - CREDIT_MIN);
		uint32_t share = CREDIT_MIN + (CREDIT_SHARED - others) / 2;

		window = MIN(MIN(in->window * CREDIT_GROWTH, CREDIT_MAX), share);
		window = MAX(window, in->window - in->freed);
		in->app->credit_lent = within_quota(in->app, others + window - CREDIT_MIN);
		window = in->app->credit_lent - others + CREDIT_MIN;
	}
	uint32_t credit = in->freed + window - in->window;

	in->window = window;
	in->freed = 0;
	in->lent += credit;
	return credit;
}

static bool credit_is_due(const struct inbound *in)
{
	return in->freed >= in->window / 4 || in->taken >= in->flush_at;
}

uint8_t *inbound_write(struct sessions *sessions, struct list *answering, uint8_t *at)
{
	struct inbound *in = container_of(answering, struct inbound, answering);

	list_remove(&in->answering);
	at = chunk_begin(at, in->owed, in->remote);
	switch (in->owed) {
	case CHUNK_ACCEPT:
		in->lent = in->window;
		at = put32(put24(at, in->record.sender), in->lent);
		break;
	case CHUNK_REFUSE:
		at = put8(at, in->refusal);
		end_flow(sessions, in, 0);
		break;
	case CHUNK_CREDIT:
		at = put64(put32(at, next_credit(in)), in->taken);
		if (in->taken >= in->flush_at)
			in->flush_at = NEVER;
		break;
	default:
		at = put64(at, in->taken);
	}
	in->owed = 0;
	return at;
}

static void refuse(struct sessions *sessions, struct inbound *in, enum refusal refusal)
{
	sessions->counters[SESSION_FLOWS_REFUSED]++;
	in->refusal = refusal;
	owe(sessions, in, CHUNK_REFUSE);
}

static void admit(struct sessions *sessions, struct inbound *in, uint16_t service)
{
	struct app *app = app_find(sessions, service);

	if (service == SERVICE_DAEMON && sessions->daemon_senders < DAEMON_SENDERS_MAX) {
		in->window = CREDIT_DAEMON;
		in->to_daemon = true;
		sessions->daemon_senders++;
	} else if (!app || app->inbound_count == SENDERS_PER_APP ||
		   !user_take(app->user, QUOTA_SENDERS, 1)) {
		refuse(sessions, in,
		       app || service == SERVICE_DAEMON ? REFUSE_TOO_MANY : REFUSE_NO_SERVICE);
		return;
	} else {
		in->app = app;
		in->window = CREDIT_MIN;
		app->inbound_count++;
		list_append(&app->inbounds, &in->in_app);
	}
	sessions->counters[SESSION_FLOWS_ACCEPTED]++;
	owe(sessions, in, CHUNK_ACCEPT);
}

static bool read_open(struct sessions *sessions, struct session *session, struct chunk *chunk)
{
	uint16_t service = read16(chunk->rest), source_service = read16(chunk->rest);

	if (chunk->rest->failed || !pool_left(&sessions->inbounds) ||
	    session->inbound_count == 2 * INBOUND_PER_SESSION)
		return false;
	struct inbound *in = pool_get(&sessions->inbounds);

	*in = (struct inbound){
		.session = session,
		.record = { .type = RECORD_BYTES,
			    .channel = chunk->vc,
			    .service = source_service,
			    .node = peer_node(session->peer),
			    .sender = pool_index(&sessions->inbounds, in)
					      << sessions->part.sender_bits |
				      sessions->part.number,
			    .serial = ++sessions->inbound_serial },
		.remote = chunk->handle,
		.flush_at = NEVER,
	};
	list_init(&in->in_app);
	list_init(&in->answering);
	list_init(&in->placement.loans);
	list_append(&session->inbounds, &in->in_session);

	/* A refusal needs an item until it is sent, so refusing starts well before they run out. */
	if (++session->inbound_count > INBOUND_PER_SESSION ||
	    pool_left(&sessions->inbounds) < INBOUND_MAX / 8)
		refuse(sessions, in, REFUSE_TOO_MANY);
	else
		admit(sessions, in, service);
	return true;
}

static void note_taken(struct sessions *sessions, struct inbound *in, uint64_t length,
		       uint32_t cost)
{
	in->taken += length;
	in->freed += cost;
	if (in->session && !in->owed && !in->closed && credit_is_due(in))
		owe(sessions, in, CHUNK_CREDIT);
}

static bool read_flow_bytes(struct sessions *sessions, struct inbound *in, struct reader *rest)
{
	uint32_t length = read16(rest), cost = length + CHUNK_COST;
	const uint8_t *bytes = read_bytes(rest, length);

	if (rest->failed || !length || cost > in->lent)
		return false;
	in->lent -= cost;
	in->received += length;
	if (likely(in->app)) {
		uint32_t freed = placement_deliver(sessions, in, bytes, length);

		if (freed)
			note_taken(sessions, in, 0, freed);
	} else if (in->closed) {
		sessions->counters[SESSION_BYTES_UNREAD] += length;
	} else {
		note_taken(sessions, in, length, cost);
	}
	return true;
}

static bool read_return(struct sessions *sessions, struct inbound *in, struct reader *rest)
{
	uint32_t credit = read32(rest);

	if (rest->failed || credit > in->lent)
		return false;
	/* The window may have shrunk meanwhile; what it cannot lose is lent again. */
	uint32_t smaller = in->app ? MIN(credit, in->window - CREDIT_MIN) : 0;

	in->lent -= credit;
	in->window -= smaller;
	if (in->app)
		in->app->credit_lent -= smaller;
	note_taken(sessions, in, 0, credit - smaller);
	return true;
}

bool inbound_read(struct sessions *sessions, struct session *session, struct chunk *chunk)
{
	if (unlikely(chunk->type == CHUNK_OPEN))
		return read_open(sessions, session, chunk);
	struct inbound *in = inbound_of(sessions, chunk->handle);

	if (unlikely(!in || in->session != session || in->record.channel != chunk->vc ||
		     in->owed == CHUNK_ACCEPT || in->owed == CHUNK_REFUSE))
		return false;
	switch (chunk->type) {
	case CHUNK_BYTES:
		return read_flow_bytes(sessions, in, chunk->rest);
	case CHUNK_FLUSH:
		placement_report(in);
		in->flush_at = in->received;
		note_taken(sessions, in, 0, 0);
		return true;
	case CHUNK_RETURN:
		return read_return(sessions, in, chunk->rest);
	case CHUNK_END:
		end_flow(sessions, in, -EPIPE);
		return true;
	default:
		return false;
	}
}

void inbound_record_taken(struct sessions *sessions, const struct record *record)
{
	struct inbound *in = inbound_of(sessions, record->sender);

	if (record->type == RECORD_END) {
		leave_app(in);
		pool_put(&sessions->inbounds, in);
	} else {
		in->app->run_count -= record->type == RECORD_PLACED;
		note_taken(sessions, in, record_flow_bytes(record), record->cost);
	}
}

void inbound_close_app(struct sessions *sessions, struct app *app)
{
	list_for_each(in, &app->inbounds, struct inbound, in_app) {
		placement_stop(sessions, in);
		leave_app(in);
		in->closed = true;
		if (!in->session)
			pool_put(&sessions->inbounds, in);
		else if (in->owed == CHUNK_ACCEPT)
			refuse(sessions, in, REFUSE_NO_SERVICE);
		else
			owe(sessions, in, CHUNK_CLOSED);
	}
}

void inbound_fail_session(struct sessions *sessions, struct session *session, int error)
{
	list_for_each(in, &session->inbounds, struct inbound, in_session)
		end_flow(sessions, in, error);
}
