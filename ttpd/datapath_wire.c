#include "ttpd/datapath_wire.h"

static struct datapath *datapath_of(struct wire *wire)
{
	return container_of(wire, struct datapath, wire);
}

static int wire_route(struct wire *wire, uint32_t id, struct wire_route *route)
{
	struct datapath *datapath = datapath_of(wire);
	const struct peer_paths *peer = path_map_of(&datapath->paths, id, datapath->now);

	*route = peer->route;
	return peer->error;
}

static const struct way *way_of_path(const struct peer_paths *peer, uint8_t path)
{
	unsigned number = path % WIRE_PATHS;

	if (unlikely(!(peer->route.paths & 1u << number)))
		number = (unsigned)__builtin_ctz(peer->route.paths);
	return &peer->ways[number];
}

/* `plain`: the frame must look as a base peer expects it. */
static void address_envelope(struct datapath *datapath, const struct peer_paths *peer,
			     const struct wire_address *to, bool plain)
{
	const struct tables *tables = datapath->ports.tables;
	const struct port *port = datapath->reserved.port;
	struct envelope *envelope = &datapath->reserved.envelope;

	envelope->vlan = port->plan->vlan;
	envelope->source = tables->id;
	envelope->destination = to->peer;
	envelope->path = to->path & FRAME_PATH_MASK;
	if (likely(!peer->address.version)) {
		envelope->kind = ENVELOPE_RAW;
		envelope->extended = to->extended;
		envelope->from_mac = plain ? mac_of_node(tables->id) : port->mac;
		return;
	}
	envelope->kind = ENVELOPE_UDP;
	envelope->extended = !plain;
	envelope->from_mac = port->interface.mac;
	envelope->from_ip = tables->address;
	envelope->to_ip = peer->address;
}

/*
 * Where forwarded frames wait, a switch's own line up behind them, and their senders share the link
 * by its delay. Going first or last would starve one or the other.
 */
static bool may_line_up(const struct datapath *datapath, const struct port *port)
{
	return datapath->hub && port->queues.total && !queues_full(&port->queues, VC_NORMAL) &&
	       port->nic->free_count;
}

static uint8_t *wire_reserve(struct wire *wire, const struct wire_address *to, enum wire_class kind)
{
	struct datapath *datapath = datapath_of(wire);
	struct peer_paths *peer = path_map_of(&datapath->paths, to->peer, datapath->now);

	if (unlikely(peer->error))
		return NULL;

	bool plain = !to->extended || (kind == WIRE_OFFER && !peer->is_daemon);
	const struct way *way = plain ? &peer->base : way_of_path(peer, to->path);
	const struct usable *usable = &datapath->ports.outlook.usable;
	struct port *port =
		&datapath->ports.port[to->urgent && !plain ? usable->urgent[way->port] : way->port];

	if (!(kind == WIRE_DATA ? port_has_room(port, datapath->now) : port_has_slot(port)) &&
	    !may_line_up(datapath, port)) {
		port->refused = true;
		return NULL;
	}
	if (kind == WIRE_DATA)
		peer->sent_s = (uint32_t)(datapath->now / SEC) + 1;
	datapath->reserved.port = port;
	datapath->reserved.also_ports = peer->also_ports;
	datapath->reserved.envelope.to_mac = way->mac;
	address_envelope(datapath, peer, to, plain);
	return nic_peek(port->nic) + envelope_size(&datapath->reserved.envelope);
}

static void send_copies(struct datapath *datapath, const uint8_t *packet, uint32_t length)
{
	struct envelope copy = datapath->reserved.envelope;

	for_each_bit(number, datapath->reserved.also_ports) {
		struct port *port = &datapath->ports.port[number];

		if (mac_is_port(&copy.from_mac))
			copy.from_mac = port->mac;
		port_send_copy(port, &copy, packet, length, datapath->now);
	}
}

static void wire_commit(struct wire *wire, uint32_t length)
{
	struct datapath *datapath = datapath_of(wire);
	const struct envelope *envelope = &datapath->reserved.envelope;
	struct port *port = datapath->reserved.port;
	struct nic_frame frame = { .data = nic_take(port->nic) };

	frame.length = envelope_write(envelope, frame.data, length);
	if (unlikely(port->holds || port->queues.total))
		port_hold(port, frame, datapath->now);
	else
		port_send_plain(port, frame, datapath->now);
	if (unlikely(datapath->reserved.also_ports))
		send_copies(datapath, frame.data + envelope_size(envelope), length);
}

static void wire_lost(struct wire *wire, uint32_t peer, uint8_t path)
{
	scout_lost(datapath_of(wire), peer, path);
}

static void wire_damaged(struct wire *wire, uint32_t peer UNUSED)
{
	datapath_of(wire)->input_damaged = true;
}

void datapath_wire_init(struct datapath *datapath)
{
	datapath->wire =
		(struct wire){ wire_route, wire_reserve, wire_commit, wire_lost, wire_damaged };
}
