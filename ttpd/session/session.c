#include "ttpd/session/session.h"

#include <errno.h>

#include "ttpd/session/inbound.h"
#include "ttpd/session/memory/lane.h"
#include "ttpd/session/memory/relay.h"
#include "ttpd/session/outbound.h"
#include "ttpd/session/raw.h"

static struct sessions *sessions_of(struct transport_user *user)
{
	return container_of(user, struct sessions, user);
}

/* There is one for each flow and lane, and one to spare, so this cannot fail. */
static struct session *session_of(struct sessions *sessions, struct peer *peer)
{
	struct session *session = peer_state(peer);

	if (likely(session))
		return session;
	session = pool_get(&sessions->sessions);
	*session = (struct session){ .peer = peer };
	list_init(&session->outbounds);
	list_init(&session->inbounds);
	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		list_init(&session->answering[vc]);
		round_init(&session->sending[vc]);
	}
	peer_hold(peer, session);
	return session;
}

int session_get(struct sessions *sessions, uint32_t node, struct session **found)
{
	struct peer *peer;
	int error = transport_peer(sessions->transport, node, &peer, sessions->now);

	if (!error)
		*found = session_of(sessions, peer);
	return error;
}

void session_settle(struct sessions *sessions, struct session *session)
{
	if (!list_empty(&session->outbounds) || !list_empty(&session->inbounds) ||
	    session->lane_count || session->broken)
		return;
	peer_release(session->peer);
	pool_put(&sessions->sessions, session);
}

static uint32_t fill(struct transport_user *user, struct peer *peer, unsigned vc, uint8_t *payload,
		     uint32_t room, bool *more)
{
	struct sessions *sessions = sessions_of(user);
	struct session *session = peer_state(peer);
	struct round *round = &session->sending[vc];
	uint8_t *at = payload, *end = payload + room;

	while (end - at >= CHUNK_ROOM && !list_empty(&session->answering[vc]))
		at = inbound_write(sessions, session->answering[vc].next, at);
	bool lane_first = session->lanes[vc] && (session->lane_first[vc] ^= true);

	if (lane_first)
		at = lane_write(sessions, session->lanes[vc], at, end);
	if (unlikely(round->waiting) && end - at >= CHUNK_ROOM)
		round_pass(round);
	while (end - at >= CHUNK_ROOM && !list_empty(&round->present))
		at = outbound_write(sessions, round->present.next, at, end);
	if (session->lanes[vc] && !lane_first)
		at = lane_write(sessions, session->lanes[vc], at, end);
	*more = !list_empty(&session->answering[vc]) || !round_is_empty(round) ||
		(session->lanes[vc] && lane_has_more(session->lanes[vc]));
	session_settle(sessions, session);
	return (uint32_t)(at - payload);
}

static bool read_chunk(struct sessions *sessions, struct session *session, struct chunk *chunk)
{
	if (chunk->type < CHUNK_ACCEPT)
		return inbound_read(sessions, session, chunk);
	if (chunk->type < CHUNK_FLITS)
		return outbound_read(sessions, session, chunk);
	return lane_read(sessions, session, chunk);
}

static void deliver(struct transport_user *user, struct peer *peer, unsigned vc,
		    const uint8_t *payload, uint32_t length)
{
	struct sessions *sessions = sessions_of(user);
	struct session *session = session_of(sessions, peer);
	struct reader reader = { .at = payload, .left = length };

	while (reader.left && !session->broken) {
		struct chunk chunk = { .type = read8(&reader), .vc = (uint8_t)vc, .rest = &reader };

		chunk.handle = read24(&reader);
		if (unlikely(reader.failed || !read_chunk(sessions, session, &chunk))) {
			session->broken = true;
			sessions->counters[SESSION_BROKEN]++;
			peer_fail(sessions->transport, peer, -EBADMSG);
		}
	}
	session_settle(sessions, session);
}

static void restarted(struct transport_user *user, struct peer *peer)
{
	struct sessions *sessions = sessions_of(user);
	struct session *session = peer_state(peer);

	inbound_fail_session(sessions, session, -ECONNRESET);
	outbound_restart_session(sessions, session);
	lanes_restart_session(sessions, session);
	session_settle(sessions, session);
}

static void failed(struct transport_user *user, struct peer *peer, int error)
{
	struct sessions *sessions = sessions_of(user);
	struct session *session = peer_state(peer);

	inbound_fail_session(sessions, session, error);
	outbound_fail_session(sessions, session, error);
	lanes_fail_session(sessions, session, error);
	session->broken = false;
	session_settle(sessions, session);
}

int sessions_init(struct sessions *sessions, const struct transport_config *config,
		  struct wire *wire)
{
	*sessions = (struct sessions){
		.user = { .fill = fill,
			  .deliver = deliver,
			  .restarted = restarted,
			  .failed = failed },
		.next_service = (uint32_t)mix64(config->seed),
		.tick_at = NEVER,
		.lane_tick_at = NEVER,
		.part = { .count = 1,
			  .of = { sessions },
			  .mailbox.lock = PTHREAD_MUTEX_INITIALIZER },
	};
	list_init(&sessions->part.mailbox.relays);
	list_init(&sessions->apps);
	list_init(&sessions->active);
	list_init(&sessions->all_lanes);
	list_init(&sessions->new_relays);
	raw_init(sessions);
	/* A broken session outlasts its flows, but only as long as it has a connection. */
	if (pool_init(&sessions->sessions, sizeof(struct session),
		      OUTBOUND_MAX + INBOUND_MAX + LANES_MAX + 2 * CONNECTIONS_MAX) ||
	    pool_init(&sessions->outbounds, sizeof(struct outbound), OUTBOUND_MAX) ||
	    pool_init(&sessions->inbounds, sizeof(struct inbound), INBOUND_MAX) ||
	    pool_init(&sessions->loans, sizeof(struct loan), NODE_LOANS_MAX) ||
	    pool_init(&sessions->lanes, sizeof(struct lane), LANES_MAX) ||
	    pool_init(&sessions->relays, sizeof(struct relay), RELAYS_MAX) ||
	    regions_init(&sessions->regions) ||
	    transport_create(&sessions->transport, config, wire, &sessions->user)) {
		sessions_destroy(sessions);
		return -ENOMEM;
	}
	return 0;
}

void sessions_destroy(struct sessions *sessions)
{
	if (sessions->transport)
		transport_destroy(sessions->transport);
	regions_destroy(&sessions->regions);
	pool_destroy(&sessions->relays);
	pool_destroy(&sessions->lanes);
	pool_destroy(&sessions->loans);
	pool_destroy(&sessions->inbounds);
	pool_destroy(&sessions->outbounds);
	pool_destroy(&sessions->sessions);
}

void sessions_reset(struct sessions *sessions, int error)
{
	raw_fail_all(sessions, error);
	transport_reset(sessions->transport, error);
}

void sessions_expire(struct sessions *sessions)
{
	if (sessions->tick_at <= sessions->now)
		outbound_tick(sessions);
	if (sessions->raw_retry_at <= sessions->now)
		raw_retry(sessions);
	if (sessions->lane_tick_at <= sessions->now)
		lanes_tick(sessions);
	relays_route(sessions);
}
