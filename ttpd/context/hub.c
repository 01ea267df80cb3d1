#include "ttpd/context/hub.h"

#include <errno.h>
#include <stdlib.h>

#include "ttpd/context/intake.h"
#include "ttpd/context/outlet.h"

/* A switch has 64 ports. Those who have just been unplugged need their places a while longer. */
#define NEIGHBOURS_MAX 128U
#define REFUSALS_BYTES ((size_t)NEIGHBOURS_MAX * VC_COUNT * OUTBOUND_MAX * sizeof(uint32_t))

static struct hub *hub_of(struct transport_user *user)
{
	return container_of(user, struct hub, user);
}

static struct neighbour *neighbour_of(struct hub *hub, struct peer *peer)
{
	struct neighbour *neighbour = peer_state(peer);

	if (likely(neighbour) || !(neighbour = pool_get(&hub->neighbours)))
		return neighbour;
	*neighbour = (struct neighbour){ .peer = peer };
	list_init(&neighbour->intakes);
	list_init(&neighbour->outlets);
	list_init(&neighbour->sending);
	list_init(&neighbour->answering);
	for (size_t vc = 0; vc < VC_COUNT; vc++)
		neighbour->refusals[vc].handles =
			hub->refused_handles +
			((size_t)pool_index(&hub->neighbours, neighbour) * VC_COUNT + vc) *
				OUTBOUND_MAX;
	peer_hold(peer, neighbour);
	return neighbour;
}

struct neighbour *hub_neighbour(struct hub *hub, uint32_t node)
{
	struct peer *peer;

	return transport_peer(hub->transport, node, &peer, hub->now) ? NULL
								     : neighbour_of(hub, peer);
}

static void settle(struct hub *hub, struct neighbour *neighbour)
{
	if (neighbour->flow_count || neighbour->broken)
		return;
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		if (neighbour->refusals[vc].count)
			return;
	peer_release(neighbour->peer);
	pool_put(&hub->neighbours, neighbour);
}

static bool has_flow_chunk(const struct neighbour *neighbour, unsigned vc)
{
	return vc == VC_NORMAL &&
	       (!list_empty(&neighbour->answering) || !list_empty(&neighbour->sending));
}

static uint8_t *write_flow_chunk(struct hub *hub, struct neighbour *neighbour, uint8_t *at,
				 const uint8_t *end)
{
	if (!list_empty(&neighbour->answering))
		return intake_write(
			hub, list_first(&neighbour->answering, struct intake, answering), at);
	return outlet_write(hub, list_first(&neighbour->sending, struct outlet, sending), at, end);
}

static uint32_t fill(struct transport_user *user, struct peer *peer, unsigned vc, uint8_t *payload,
		     uint32_t room, bool *more)
{
	struct hub *hub = hub_of(user);
	struct neighbour *neighbour = peer_state(peer);
	struct refusals *refusals = &neighbour->refusals[vc];
	uint8_t *at = payload, *end = payload + room;

	/* Refusals get half of a payload, so that neither they nor slots can starve the other. */
	while (refusals->count && at < payload + room / 2)
		at = intake_write_refusal(refusals, at);
	while (end - at >= CHUNK_ROOM && has_flow_chunk(neighbour, vc))
		at = write_flow_chunk(hub, neighbour, at, end);
	*more = refusals->count || has_flow_chunk(neighbour, vc);
	settle(hub, neighbour);
	return (uint32_t)(at - payload);
}

static void deliver(struct transport_user *user, struct peer *peer, unsigned vc,
		    const uint8_t *payload, uint32_t length)
{
	struct hub *hub = hub_of(user);
	struct neighbour *neighbour = neighbour_of(hub, peer);
	struct reader reader = { .at = payload, .left = length };

	if (unlikely(!neighbour)) {
		hub->counters[HUB_SESSIONS_BROKEN]++;
		peer_fail(hub->transport, peer, -ENOBUFS);
		return;
	}
	while (reader.left && !neighbour->broken) {
		struct chunk chunk = { .type = read8(&reader), .vc = (uint8_t)vc, .rest = &reader };

		chunk.handle = read24(&reader);
		neighbour->broken =
			reader.failed ||
			!(chunk.type < CHUNK_ACCEPT ? intake_read(hub, neighbour, &chunk)
						    : outlet_read(hub, neighbour, &chunk));
		if (unlikely(neighbour->broken)) {
			hub->counters[HUB_SESSIONS_BROKEN]++;
			peer_fail(hub->transport, peer, -EBADMSG);
		}
	}
	settle(hub, neighbour);
}

/* Breaking a tree frees no flow, so it may be done on the way through a list of them. */
static void lose_flows(struct hub *hub, struct neighbour *neighbour, bool has_restarted)
{
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		neighbour->refusals[vc].count = 0;
	list_for_each(intake, &neighbour->intakes, struct intake, in_neighbour) {
		if (intake->edge)
			planted_break(hub, intake->edge->planted);
		intake_destroy(hub, intake);
	}
	list_for_each(outlet, &neighbour->outlets, struct outlet, in_neighbour) {
		if (has_restarted && outlet_reopen(hub, outlet))
			continue;
		if (outlet->edge)
			planted_break(hub, outlet->edge->planted);
		outlet_destroy(hub, outlet);
	}
	settle(hub, neighbour);
}

static void restarted(struct transport_user *user, struct peer *peer)
{
	lose_flows(hub_of(user), peer_state(peer), true);
}

static void failed(struct transport_user *user, struct peer *peer, int error UNUSED)
{
	struct neighbour *neighbour = peer_state(peer);

	neighbour->broken = false;
	lose_flows(hub_of(user), neighbour, false);
}

/* A hub opens no base connection, and one that a neighbour opens leads nowhere. */
static uint32_t raw_fill(struct transport_user *user UNUSED, uint32_t node UNUSED,
			 unsigned vc UNUSED, uint8_t *payload UNUSED)
{
	return 0;
}

static bool raw_deliver(struct transport_user *user UNUSED, uint32_t node UNUSED,
			unsigned vc UNUSED, const uint8_t *payload UNUSED, uint32_t length UNUSED)
{
	return false;
}

static void raw_failed(struct transport_user *user UNUSED, uint32_t node UNUSED, unsigned vc UNUSED,
		       int error UNUSED)
{
}

int hub_create(struct hub **created, const struct transport_config *config, struct wire *wire,
	       const struct hub_guard *guard)
{
	struct hub *hub = calloc(1, sizeof(*hub));

	if (!hub)
		return -ENOMEM;
	hub->user = (struct transport_user){ .flows_only = true,
					     .fill = fill,
					     .deliver = deliver,
					     .restarted = restarted,
					     .failed = failed,
					     .raw_fill = raw_fill,
					     .raw_deliver = raw_deliver,
					     .raw_failed = raw_failed };
	hub->guard = guard;
	list_init(&hub->trees);
	hub->refused_handles = memory_reserve(REFUSALS_BYTES);
	/* Each neighbour has its full share of flows, so taking one never fails. */
	if (!hub->refused_handles ||
	    pool_init(&hub->neighbours, sizeof(struct neighbour), NEIGHBOURS_MAX) ||
	    pool_init(&hub->intakes, sizeof(struct intake), NEIGHBOURS_MAX * NEIGHBOUR_FLOWS_MAX) ||
	    pool_init(&hub->outlets, sizeof(struct outlet), NEIGHBOURS_MAX * NEIGHBOUR_FLOWS_MAX) ||
	    transport_create(&hub->transport, config, wire, &hub->user)) {
		hub_destroy(hub);
		return -ENOMEM;
	}
	*created = hub;
	return 0;
}

void hub_destroy(struct hub *hub)
{
	if (!hub)
		return;
	if (hub->transport)
		transport_destroy(hub->transport);
	list_for_each(planted, &hub->trees, struct planted, in_hub)
		planted_destroy(planted);
	pool_destroy(&hub->outlets);
	pool_destroy(&hub->intakes);
	pool_destroy(&hub->neighbours);
	memory_release(hub->refused_handles, REFUSALS_BYTES);
	free(hub);
}

struct planted *hub_remove(struct hub *hub, uint16_t service)
{
	struct planted *planted = hub->by_service[service];

	if (!planted)
		return NULL;
	planted_close(hub, planted);
	list_remove(&planted->in_hub);
	hub->by_service[service] = NULL;
	hub->tree_count--;
	return planted;
}

int hub_add(struct hub *hub, struct planted **planted)
{
	struct planted *new = *planted, *old = hub->by_service[new->service];

	if (old && old->junction.generation == new->junction.generation)
		return 0;
	if (!old && hub->tree_count == TREES_MAX)
		return -ENOSPC;
	*planted = hub_remove(hub, new->service);
	list_append(&hub->trees, &new->in_hub);
	hub->by_service[new->service] = new;
	hub->tree_count++;
	hub->counters[HUB_TREES_ADDED]++;
	return 0;
}

void hub_review(struct hub *hub)
{
	list_for_each(planted, &hub->trees, struct planted, in_hub)
		if (!planted_is_admitted(hub, planted))
			planted_break(hub, planted);
}

void hub_input(struct hub *hub, const struct wire_address *from, const uint8_t *packet,
	       uint32_t length, uint64_t now)
{
	hub->now = now;
	transport_input(hub->transport, from, packet, length, now);
}

bool hub_run(struct hub *hub, uint64_t now)
{
	hub->now = now;
	return transport_run(hub->transport, now);
}

uint64_t hub_deadline(const struct hub *hub)
{
	return transport_deadline(hub->transport);
}

void hub_routes_changed(struct hub *hub, uint64_t now)
{
	hub->now = now;
	transport_routes_changed(hub->transport, now);
}

void hub_counters(const struct hub *hub, counter_visitor *visit, void *context)
{
#define X(name, key) visit(context, key, hub->counters[HUB_##name]);
	HUB_COUNTERS(X)
#undef X
	visit(context, "context-slots-merged", hub->tally.merged);
	visit(context, "context-slots-faulty", hub->tally.faults);
	visit(context, "context-star-messages", hub->tally.messages);
	visit(context, "context-star-corrected", hub->tally.words.corrected);
	visit(context, "context-star-uncorrectable", hub->tally.words.uncorrectable);
}

const struct transport *hub_transport(const struct hub *hub)
{
	return hub->transport;
}
