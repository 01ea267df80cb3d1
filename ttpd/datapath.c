#include "ttpd/datapath.h"

#include "common/prefetch.h"
#include "ttpd/crew/meeting.h"
#include "ttpd/crew/post.h"
#include "ttpd/datapath_wire.h"
#include "ttpd/packing.h"
#include "ttpd/port/protection.h"
#include "ttpd/port/repair.h"
#include "ttpd/switch/requeue.h"
#include "ttpd/switch/switch.h"

#define AGEING_INTERVAL (2 * SEC)

static bool guard_admits(const struct hub_guard *guard, uint32_t neighbour, uint32_t root)
{
	return switch_admits_to_tree(container_of(guard, struct datapath, hub_guard)->ports.tables,
				     neighbour, root);
}

void datapath_init(struct datapath *datapath, uint64_t seed)
{
	datapath->hub_guard.admits = guard_admits;
	datapath_wire_init(datapath);
	datapath->ports.instance = (uint32_t)random_next(&seed) | 1;
	path_map_init(&datapath->paths, &datapath->ports.outlook, random_next(&seed));
	datapath->paths.notices = &datapath->scout.notices;
	scout_init(&datapath->scout, random_next(&seed));
}

void datapath_routes_changed(struct datapath *datapath)
{
	path_map_invalidate(&datapath->paths);
	shortcuts_forget(&datapath->shortcuts, &datapath->ports);
	if (datapath->endpoint)
		endpoint_routes_changed(datapath->endpoint, datapath->now);
	if (datapath->hub)
		hub_routes_changed(datapath->hub, datapath->now);
	meeting_routes_changed(datapath);
}

void datapath_review(struct datapath *datapath)
{
	meeting_begin(datapath);
	scout_inform(datapath);
	bool changed = ports_review(&datapath->ports, datapath->now);

	if (changed)
		requeue(&datapath->ports, datapath->now);
	if (changed || datapath->ports.replay)
		datapath_routes_changed(datapath);
	datapath->ports.replay = false;
	scout_review(datapath);
	if (datapath->now >= datapath->next_ageing) {
		path_map_invalidate(&datapath->paths);
		datapath->next_ageing = datapath->now + AGEING_INTERVAL;
	}
	meeting_end(datapath);
}

static bool has_left_pod(const struct tables *old, const struct tables *new)
{
	return old->is_switch != new->is_switch ||
	       (old->pod[0] &&
		(strcmp(old->pod, new->pod) != 0 || old->membership != new->membership));
}

void datapath_install(struct datapath *datapath, const struct tables *tables,
		      struct endpoint *endpoint)
{
	const struct tables *old = datapath->ports.tables;

	meeting_begin(datapath);
	meeting_empty_post(datapath);
	ports_configure(&datapath->ports, tables, datapath->now);
	scout_configure(datapath);
	scout_inform(datapath);
	ports_review(&datapath->ports, datapath->now);
	requeue(&datapath->ports, datapath->now);
	scout_review(datapath);
	datapath_serve(datapath, old, endpoint);
	meeting_install(datapath);
	meeting_end(datapath);
}

void datapath_serve(struct datapath *datapath, const struct tables *old, struct endpoint *endpoint)
{
	const struct tables *tables = datapath->ports.tables;

	datapath->paths.tables = tables;
	path_map_invalidate(&datapath->paths);
	if (datapath->endpoint && has_left_pod(old, tables))
		endpoint_leave_pod(datapath->endpoint);
	datapath->endpoint = endpoint;
	if (endpoint) {
		endpoint_set_connections(endpoint, tables->connections);
		endpoint_set_keys(endpoint, &tables->pod_keys, datapath->now);
	}
	if (datapath->hub)
		hub_review(datapath->hub);

	/* A peer may have left the pod and joined it again since the last slice. */
	datapath->paths.former = old;
	datapath_routes_changed(datapath);
	datapath->paths.former = NULL;
	path_map_invalidate(&datapath->paths);
}

unsigned datapath_number(const struct datapath *datapath)
{
	return datapath->desk ? datapath->desk->member->number : LEAD;
}

static __attribute__((noinline)) void give_to_hub(struct datapath *datapath, unsigned in,
						  const struct envelope *envelope)
{
	struct way way = { (uint8_t)in, envelope->from_mac };
	struct wire_address from = { .peer = envelope->source, .extended = true };

	from.path =
		path_map_way_back(&datapath->paths, from.peer, &way, envelope->path, datapath->now);
	hub_input(datapath->hub, &from, envelope->packet, envelope->length, datapath->now);
	if (unlikely(datapath->input_damaged))
		ports_suspect(&datapath->ports, in, from.peer, datapath->now);
	datapath->input_damaged = false;
}

static enum port_counter forward(struct datapath *datapath, unsigned in, struct envelope *envelope)
{
	struct ports *ports = &datapath->ports;
	unsigned out;
	enum port_counter verdict =
		switch_route(ports->tables, &ports->outlook, in, envelope, &out);

	if (unlikely(verdict != PORT_ACCEPT) && datapath->hub &&
	    switch_is_for_tree(ports->tables, in, envelope)) {
		give_to_hub(datapath, in, envelope);
		return PORT_ACCEPT;
	}
	if (unlikely(datapath->scout.notices.count))
		notices_redirect(&datapath->scout.notices, &envelope->to_mac);
	if (verdict == PORT_ACCEPT && port_forward(&ports->port[out], envelope, datapath->now))
		ports->port[out].counters[PORT_FORWARDED]++;
	if (verdict == PORT_ACCEPT && datapath->shortcuts.sets)
		shortcuts_teach(&datapath->shortcuts, in, out, envelope);
	return verdict;
}

/* Returns a path that leads back. */
static inline uint8_t learn(struct datapath *datapath, uint32_t peer, const struct way *way,
			    const struct envelope *envelope)
{
	if (unlikely(envelope->way_mtu))
		path_map_narrow(&datapath->paths, peer, envelope->way_mtu, datapath->now);
	return path_map_arrival(&datapath->paths, peer, way, envelope->path, datapath->now);
}

static enum port_counter deliver(struct datapath *datapath, unsigned in,
				 const struct envelope *envelope)
{
	struct wire_address from = { .extended = envelope->extended };
	struct way way = { (uint8_t)in, envelope->from_mac };
	enum port_counter verdict = switch_admit(datapath->ports.tables, in, envelope, &from.peer);

	if (unlikely(verdict != PORT_ACCEPT)) {
		if (!switch_is_for_tree(datapath->ports.tables, in, envelope))
			return verdict;
		from.peer = envelope->source;
	}

	/* In an encrypted pod, a forged or replayed frame must teach nothing about ways. */
	bool believed = !datapath->ports.tables->pod_keys.strict;

	from.path = believed ? learn(datapath, from.peer, &way, envelope)
			     : path_map_way_back(&datapath->paths, from.peer, &way, envelope->path,
						 datapath->now);
	endpoint_input(datapath->endpoint, &from, envelope->packet, envelope->length,
		       datapath->now);
	if (!believed && endpoint_input_was_fresh(datapath->endpoint)) {
		learn(datapath, from.peer, &way, envelope);
		believed = true;
	}
	if (unlikely(datapath->input_damaged)) {
		if (desk_follows(datapath->desk))
			post_damage(datapath->desk, in, from.peer);
		else
			ports_suspect(&datapath->ports, in, from.peer, datapath->now);
		scout_damaged(datapath, in, envelope);
	}
	datapath->input_damaged = false;
	if (unlikely(envelope->kind == ENVELOPE_UDP && believed &&
		     datapath->now < datapath->scout.herald.replies_until))
		scout_reply(datapath, from.peer, from.path);
	return PORT_ACCEPT;
}

static enum port_counter dispatch(struct datapath *datapath, unsigned in, struct envelope *envelope)
{
	const struct tables *tables = datapath->ports.tables;

	if (unlikely(!tables->id))
		return PORT_DROP_NO_SLICE;
	if (unlikely(!datapath->ports.port[in].accepts))
		return PORT_DROP_PORT_CLOSED;
	return tables->is_switch ? forward(datapath, in, envelope)
				 : deliver(datapath, in, envelope);
}

static void hear(struct datapath *datapath, unsigned in, const struct envelope *envelope)
{
	struct way way = { (uint8_t)in, envelope->from_mac };
	struct hello hello;

	if (ports_hear(&datapath->ports, in, envelope, &hello, datapath->now) &&
	    !(datapath->desk && post_announcement(datapath->desk, &hello, &way)))
		path_map_announced(&datapath->paths, &hello, &way, datapath->now);
	/* The frames behind it must find the link as it is now. */
	if (datapath->ports.stale)
		datapath_review(datapath);
}

/* Returns whether it was traffic, and not one of the link's own frames. */
static inline bool input(struct datapath *datapath, unsigned in, const struct nic_frame *frame)
{
	struct port *port = &datapath->ports.port[in];
	struct envelope envelope;
	enum port_counter verdict =
		envelope_parse(&envelope, frame->data, frame->length, port->plan->vlan);
	bool traffic = true;

	if (unlikely(port->capture))
		capture_frame(port->capture, frame->data, frame->length);
	if (unlikely(verdict == PORT_ACCEPT && envelope.kind == ENVELOPE_HELLO)) {
		if (protection_wants(&envelope))
			return protection_hear(&datapath->ports, in, &envelope, datapath->now);
		if (repair_hear_probe(&datapath->ports, port, &envelope))
			return false;
	}
	port->counters[PORT_RX_FRAMES]++;
	port->counters[PORT_RX_BYTES] += frame->length;
	if (unlikely(verdict == PORT_ACCEPT && scout_wants(&envelope))) {
		verdict = scout_hear(datapath, in, &envelope);
		traffic = false;
	} else if (likely(verdict == PORT_ACCEPT && envelope.kind != ENVELOPE_HELLO)) {
		verdict = dispatch(datapath, in, &envelope);
	} else if (verdict == PORT_ACCEPT) {
		hear(datapath, in, &envelope);
		traffic = false;
	}
	if (unlikely(verdict != PORT_ACCEPT))
		port->counters[verdict]++;
	return traffic;
}

/* One function for both callers, so that all of a frame's way in is inlined once. */
static unsigned input_batch(struct datapath *datapath, unsigned in, const struct nic_frame *frames,
			    unsigned count)
{
	unsigned hellos = 0;

	datapath->ports.stale |= link_alive(&datapath->ports.port[in].link);
	for (const struct nic_frame *frame = frames; frame < frames + count; frame++) {
		if (frame + 1 < frames + count)
			prefetch_bytes(frame[1].data, frame[1].length);
		hellos += !input(datapath, in, frame);
	}
	return hellos;
}

bool datapath_input(struct datapath *datapath, unsigned in, const struct nic_frame *frame)
{
	return !input_batch(datapath, in, frame, 1);
}

static bool receive(struct datapath *datapath, unsigned in)
{
	struct port *port = &datapath->ports.port[in];
	struct nic_frame frames[NIC_BATCH];
	unsigned count = nic_receive(port->nic, frames);

	/* The endpoint is about to get the room that it waited for. */
	if (port->refused && port_has_room(port, datapath->now))
		port->refused = false;
	if (!count)
		return false;
	port->counters[PORT_RX_BATCHES]++;
	if (datapath->shortcuts.sets)
		shortcuts_receive(&datapath->shortcuts, in, frames, count);

	unsigned own =
		unlikely(datapath->desk) ? post_sort(datapath->desk, in, frames, count) : count;
	unsigned hellos = input_batch(datapath, in, frames, own);

	nic_release(port->nic);
	return hellos < count || count == NIC_BATCH;
}

static bool flush(struct datapath *datapath, unsigned number)
{
	struct port *port = &datapath->ports.port[number];
	bool busy = port_flush(port, datapath->now);

	if (unlikely(port->nic->tx_refused != port->refusals))
		repair_test_driver(&datapath->ports, port, datapath->now);
	return busy;
}

static inline bool in_turn(struct datapath *datapath, bool (*serve)(struct datapath *, unsigned))
{
	uint64_t open = datapath->ports.open;
	unsigned start = datapath->first_port;
	bool busy = false;

	for_each_bit(offset, open >> start | open << (PORTS_MAX - start) % PORTS_MAX)
		busy |= serve(datapath, (start + (unsigned)offset) % PORTS_MAX);
	return busy;
}

/* Senders go by delay, so a port that was always served last would get less than its share. */
static void rotate_ports(struct datapath *datapath)
{
	uint64_t open = datapath->ports.open;
	uint64_t later = open & ~UINT64_C(1) << datapath->first_port;

	if (open)
		datapath->first_port = (unsigned)__builtin_ctzll(later ? later : open);
}

bool datapath_turn(struct datapath *datapath, uint64_t now)
{
	datapath->now = now;
	rotate_ports(datapath);
	if (datapath->shortcuts.sets)
		shortcuts_begin_turn(&datapath->shortcuts, &datapath->ports, now);

	bool busy = unlikely(datapath->desk) && desk_begin_turn(datapath->desk);

	busy |= in_turn(datapath, receive);
	if (unlikely(datapath->ports.protecting))
		busy |= packing_receive(datapath);
	if (unlikely(now >= datapath->scout.deadline))
		scout_run(datapath);
	if (unlikely(datapath->ports.stale || now >= datapath->ports.next_tick))
		datapath_review(datapath);
	else if (unlikely(now >= datapath->ports.next_pulse))
		repair_pulse(&datapath->ports, now);
	if (datapath->endpoint)
		busy |= endpoint_run(datapath->endpoint, now);
	if (datapath->hub)
		busy |= hub_run(datapath->hub, now);
	if (unlikely(datapath->ports.protecting))
		busy |= packing_send(datapath);
	busy |= in_turn(datapath, flush);
	if (datapath->shortcuts.sets)
		shortcuts_end_turn(&datapath->shortcuts, &datapath->ports, now);
	if (unlikely(datapath->desk))
		desk_end_turn(datapath->desk);
	return busy;
}

uint64_t datapath_deadline(const struct datapath *datapath)
{
	const struct ports *ports = &datapath->ports;
	uint64_t deadline = MIN(MIN(ports->next_tick, ports->next_pulse), datapath->scout.deadline);

	if (ports->stale)
		return 0;
	if (datapath->hub)
		deadline = MIN(deadline, hub_deadline(datapath->hub));
	if (unlikely(ports->protecting))
		deadline = MIN(deadline, packing_deadline(datapath));
	for_each_bit(number, ports->open) {
		uint64_t due = port_deadline(&ports->port[number], datapath->now);

		deadline = MIN(deadline, due);
	}
	return deadline;
}
