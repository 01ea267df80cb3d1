/*
 * Sessions: what this node's applications have in progress with each peer. A session carries
 * flows, each from one application to one service on one channel, and each with credit of its
 * own. Memory operations have a lane for each channel. A session lasts as long as it has a flow or
 * a lane, whatever becomes of the connections beneath.
 */
#pragma once

#include "common/frame.h"
#include "common/list.h"
#include "common/pool.h"
#include "ttpd/session/memory/region.h"
#include "ttpd/session/part.h"
#include "ttpd/session/round.h"
#include "ttpd/transport/transport.h"

#define RAW_BUCKETS  256
#define APPS_MAX     1024
#define OUTBOUND_MAX 196608 /* flows out of one node */

#define SESSION_COUNTERS(X)                                   \
	X(FLOWS_OPENED, "flows-opened")                       \
	X(FLOWS_ACCEPTED, "flows-accepted")                   \
	X(FLOWS_REFUSED, "flows-refused")                     \
	X(FLOWS_FAILED, "flows-failed")                       \
	X(BYTES_UNREAD, "bytes-for-closed-services")          \
	X(BYTES_IN_PLACE_SENT, "bytes-sent-in-place")         \
	X(BYTES_IN_PLACE_RECEIVED, "bytes-received-in-place") \
	X(BROKEN, "sessions-broken-by-peer")                  \
	X(APPS_EXPELLED, "applications-expelled")             \
	X(FLITS_SENT, "flits-sent")                           \
	X(REQUESTS_SENT, "memory-requests-sent")              \
	X(REQUESTS_SERVED, "memory-requests-received")        \
	X(REQUESTS_REFUSED, "memory-requests-refused")

enum session_counter {
#define X(name, key) SESSION_##name,
	SESSION_COUNTERS(X)
#undef X
	SESSION_COUNTER_COUNT
};

struct session {
	struct peer *peer;
	struct list outbounds, inbounds;
	uint32_t inbound_count;
	bool broken; /* the peer has made no sense, and is about to be failed */
	/* Flows with something to say. Receivers go first: credit must not wait behind data. */
	struct list answering[VC_COUNT];
	struct round sending[VC_COUNT];
	struct lane *lanes[VC_COUNT];
	uint8_t lane_count;
	bool lane_first[VC_COUNT]; /* it and the flows take turns */
};

struct sessions {
	struct transport_user user;
	struct transport *transport;
	uint64_t now; /* the owner keeps it current */

	struct list apps;
	uint32_t app_count, open_count, next_service;

	struct pool sessions, outbounds, inbounds, loans;
	uint32_t inbound_serial, daemon_senders;
	struct list active; /* outbound flows that the next tick looks at */
	uint64_t tick_at;

	struct regions regions;
	struct pool lanes, relays;
	struct list all_lanes, new_relays;
	uint64_t lane_tick_at;

	struct app *raw_listeners[VC_COUNT];
	struct list raw_flows, raw_buckets[RAW_BUCKETS];
	uint32_t raw_flow_count;
	uint64_t raw_retry_at;

	uint64_t counters[SESSION_COUNTER_COUNT];
	struct part part;
};

/* Also makes the transport. */
int sessions_init(struct sessions *sessions, const struct transport_config *config,
		  struct wire *wire);
/* Every application must have been removed. */
void sessions_destroy(struct sessions *sessions);
/* Fails every flow, those of closed applications too, and drops all that is queued. */
void sessions_reset(struct sessions *sessions, int error);

static inline uint64_t sessions_deadline(const struct sessions *sessions)
{
	if (unlikely(!list_empty(&sessions->new_relays)))
		return 0;
	return MIN(MIN(sessions->tick_at, sessions->lane_tick_at), sessions->raw_retry_at);
}

void sessions_expire(struct sessions *sessions);

/* For the flows. */
int session_get(struct sessions *sessions, uint32_t node, struct session **found);
/* Frees it if it has no flow or lane left. */
void session_settle(struct sessions *sessions, struct session *session);
