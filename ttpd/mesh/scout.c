#include "ttpd/mesh/scout.h"

#include <errno.h>

#include "ttpd/crew/meeting.h"
#include "ttpd/crew/post.h"
#include "ttpd/mesh/credence.h"

#define HINT_INTERVAL	(50 * MSEC)
#define EXPIRY_INTERVAL (1 * SEC)

static const struct mac broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static struct datapath *datapath_of(struct mesh *mesh)
{
	return container_of(mesh, struct datapath, scout.mesh);
}

static bool is_meshed(const struct datapath *datapath, unsigned port)
{
	return datapath->ports.tables->mesh.ports & port_bit(port);
}

static bool can_send(const struct port *port)
{
	return port->nic && port->interface.carrier && port_has_slot(port);
}

static struct envelope raw_envelope(const struct port *port, struct mac to)
{
	return (struct envelope){ .kind = ENVELOPE_HELLO, .from_mac = port->mac, .to_mac = to };
}

static struct envelope udp_envelope(const struct datapath *datapath, const struct way *way,
				    uint32_t id, const struct ip_address *address, uint8_t path)
{
	return (struct envelope){ .kind = ENVELOPE_UDP,
				  .from_mac = datapath->ports.port[way->port].interface.mac,
				  .to_mac = way->mac,
				  .extended = true,
				  .path = path,
				  .source = datapath->ports.tables->id,
				  .destination = id,
				  .from_ip = datapath->ports.tables->address,
				  .to_ip = *address };
}

static void send_message(struct datapath *datapath, unsigned number, struct envelope *envelope,
			 const struct message *message, uint32_t size,
			 const struct nonce *challenge)
{
	struct port *port = &datapath->ports.port[number];
	struct pair *pair = message->type != MESSAGE_PROBE
				    ? NULL
				    : watch_find(&datapath->scout.mesh.watch[number],
						 message->probe.to_id, message->probe.to_index);
	uint8_t bytes[NIC_MTU_MAX];

	if (!can_send(port))
		return;
	port_send_copy(port, envelope, bytes,
		       credence_encode(datapath, message, pair, challenge, bytes, size),
		       datapath->now);
	port->counters[PORT_HELLOS_SENT]++;
}

static bool has_room(struct mesh *mesh, unsigned port)
{
	return can_send(&datapath_of(mesh)->ports.port[port]);
}

/* A partner over UDP to which the kernel knows no way from this port may still be a neighbour. */
static void send_probe(struct mesh *mesh, unsigned number, const struct pair *pair,
		       struct message *message)
{
	struct datapath *datapath = datapath_of(mesh);
	const struct port *port = &datapath->ports.port[number];
	const struct partner *partner = &pair->partner;
	struct envelope envelope = raw_envelope(port, mac_of_port(partner->id, partner->index));
	uint32_t size = MIN(MIN(port->interface.mtu, port->nic->mtu), mesh->settings.mtu);
	const struct next_hop *hop = pair->by_partner.known ? &pair->by_partner : &pair->by_kernel;

	/* Only its buffers excuse a partner. An interface that is set too small is a fault. */
	size = MIN(size, MAX(pair->far_mtu, MTU_ONE_BUFFER));
	if (partner->address.version && hop->known) {
		envelope = udp_envelope(datapath, &(struct way){ (uint8_t)number, hop->mac },
					partner->id, &partner->address, pair->path);
		size = MIN(size, pair->by_kernel.mtu ? pair->by_kernel.mtu : size);
		size -= MIN(size, envelope_overhead(partner->address.version));
	}
	message->probe.mac = port->interface.mac;
	message->probe.flags |= PROBE_HAS_MTU;
	message->probe.mtu = (uint16_t)MIN(port->nic->mtu, mesh->settings.mtu);
	send_message(datapath, number, &envelope, message,
		     message->probe.flags & PROBE_LARGE ? size : 0, NULL);
}

static struct port_traffic traffic(struct mesh *mesh, unsigned number)
{
	const struct port *port = &datapath_of(mesh)->ports.port[number];
	const uint64_t *counters = port->counters;

	return (struct port_traffic){
		.frames_in = counters[PORT_RX_FRAMES],
		.data = { counters[PORT_TX_FRAMES] - counters[PORT_HELLOS_SENT],
			  counters[PORT_RX_FRAMES] - counters[PORT_HELLOS_RECEIVED] -
				  counters[PORT_DROP_HELLO] },
		.refused = port->nic ? port->nic->tx_refused : 0,
	};
}

static uint64_t overruns(struct mesh *mesh, unsigned number)
{
	return meeting_overruns(datapath_of(mesh), number);
}

void scout_init(struct scout *scout, uint64_t seed)
{
	static const struct mesh_host host = { has_room, send_probe, traffic, overruns };

	mesh_init(&scout->mesh, &host, seed);
}

void scout_configure(struct datapath *datapath)
{
	const struct tables *tables = datapath->ports.tables;
	struct mesh_settings settings = { .id = tables->id,
					  .hello_ms = tables->hello_ms,
					  .misses = tables->misses,
					  .mtu = MIN(tables->mtu, NIC_MTU_MAX) };

	for_each_bit(port, tables->ports)
		settings.index[port] = tables->port[port].index;
	mesh_configure(&datapath->scout.mesh, &tables->mesh, &settings);
	datapath->scout.deadline = 0;
}

void scout_reset(struct datapath *datapath, unsigned port)
{
	mesh_reset(&datapath->scout.mesh, port);
	scout_inform(datapath);
}

static bool same_finding(const struct finding *a, const struct finding *b)
{
	return a->fault == b->fault && a->shunned == b->shunned && a->probes == b->probes;
}

void scout_inform(struct datapath *datapath)
{
	struct ports *ports = &datapath->ports;
	struct mesh *mesh = &datapath->scout.mesh;

	for_each_bit(number, ports->tables->ports) {
		struct port *port = &ports->port[number];
		struct findings findings = { 0 };

		if (is_meshed(datapath, (unsigned)number)) {
			mesh_set_carrier(mesh, (unsigned)number,
					 port->nic && port->interface.carrier);
			findings = watch_findings(&mesh->watch[number]);
		}
		ports->stale |= !same_finding(&findings.tx, &port->findings.tx) ||
				!same_finding(&findings.rx, &port->findings.rx) ||
				findings.training != port->findings.training;
		port->findings = findings;
	}
	ports->news |= mesh->news;
	mesh->changed = mesh->news = false;
	datapath->scout.deadline = MIN(datapath->scout.deadline, mesh->deadline);
}

void scout_review(struct datapath *datapath)
{
	const struct ports *ports = &datapath->ports;
	const struct tables *tables = ports->tables;
	struct scout *scout = &datapath->scout;

	if (!tables->mesh.ports && !scout->herald.notice.count)
		return;

	struct herald_view view = { .ports = tables->mesh.ports,
				    .receiving = ports->outlook.receiving,
				    .spares = tables->spares,
				    .over_udp = tables->address.version };

	for_each_bit(number, view.ports) {
		const struct port *port = &ports->port[number];

		view.port[number] = (struct herald_port){ tables->mesh.port[number].network,
							  port->plan->index, port->interface.mac };
		if (port->nic && port->interface.carrier &&
		    port->findings.rx.fault != FINDING_SILENCE &&
		    port->findings.rx.fault != FINDING_LARGE_FRAMES)
			view.delivering |= port_bit(number);
	}
	herald_update(&scout->herald, &view, datapath->now);
	scout->deadline = MIN(scout->deadline, scout->herald.due);
}

static struct message own_notice(const struct datapath *datapath)
{
	return (struct message){ .type = MESSAGE_NOTICE,
				 .id = datapath->ports.tables->id,
				 .instance = datapath->ports.instance,
				 .notice = datapath->scout.herald.notice };
}

static void broadcast_notice(struct datapath *datapath)
{
	struct message message = own_notice(datapath);

	for_each_bit(number, datapath->ports.tables->mesh.ports) {
		struct envelope envelope = raw_envelope(&datapath->ports.port[number], broadcast);

		send_message(datapath, (unsigned)number, &envelope, &message, 0, NULL);
	}
}

void scout_run(struct datapath *datapath)
{
	struct scout *scout = &datapath->scout;
	uint64_t now = datapath->now;

	if (now >= scout->mesh.deadline) {
		credence_tick(scout, now);
		mesh_run(&scout->mesh, now);
	}
	if (herald_broadcasts(&scout->herald, now))
		broadcast_notice(datapath);
	if (scout->notices.count && now >= scout->next_expiry) {
		scout->rerouted |= notices_expire(&scout->notices, now);
		scout->next_expiry = now + EXPIRY_INTERVAL;
	}
	scout->deadline = MIN(MIN(scout->mesh.deadline, scout->herald.due),
			      scout->notices.count ? scout->next_expiry : NEVER);
	if (scout->mesh.changed)
		scout_inform(datapath);
	if (scout->rerouted)
		datapath_routes_changed(datapath);
	scout->rerouted = false;
}

/* For the way that one of the transport's paths takes. `*port` is PORTS_MAX if there is none. */
static struct envelope envelope_for_path(struct datapath *datapath, uint32_t id, uint8_t path,
					 unsigned *port)
{
	const struct peer_paths *peer = path_map_of(&datapath->paths, id, datapath->now);
	const struct way *way = &peer->ways[path % WIRE_PATHS];

	*port = PORTS_MAX;
	if (peer->error || !(peer->route.paths & 1U << path % WIRE_PATHS) ||
	    !is_meshed(datapath, way->port))
		return (struct envelope){ 0 };
	*port = way->port;
	return peer->address.version ? udp_envelope(datapath, way, id, &peer->address, path)
				     : raw_envelope(&datapath->ports.port[way->port], way->mac);
}

void scout_reply(struct datapath *datapath, uint32_t peer, uint8_t path)
{
	if (!herald_replies(&datapath->scout.herald, peer, datapath->now))
		return;

	unsigned port;
	struct envelope envelope = envelope_for_path(datapath, peer, path, &port);
	struct message message = own_notice(datapath);

	if (port < PORTS_MAX)
		send_message(datapath, port, &envelope, &message, 0, NULL);
}

void scout_suspect(struct datapath *datapath, unsigned port, enum direction own,
		   struct envelope *to_far_port)
{
	struct scout *scout = &datapath->scout;

	if (datapath->now < scout->hinted_at[port] + HINT_INTERVAL)
		return;

	struct message hint = { .type = MESSAGE_HINT,
				.id = datapath->ports.tables->id,
				.instance = datapath->ports.instance,
				.hint = own == DIRECTION_TX ? DIRECTION_RX : DIRECTION_TX };

	scout->hinted_at[port] = datapath->now;
	if (desk_follows(datapath->desk)) {
		post_suspicion(datapath->desk, port, own, to_far_port);
		return;
	}
	mesh_suspect(&scout->mesh, port, own);
	send_message(datapath, port, to_far_port, &hint, 0, NULL);
}

void scout_lost(struct datapath *datapath, uint32_t peer, uint8_t path)
{
	if (!datapath->scout.mesh.ports)
		return;

	unsigned port;
	struct envelope envelope = envelope_for_path(datapath, peer, path, &port);

	if (port < PORTS_MAX)
		scout_suspect(datapath, port, DIRECTION_TX, &envelope);
}

static struct envelope envelope_back(const struct datapath *datapath, unsigned in,
				     const struct envelope *envelope)
{
	if (envelope->kind != ENVELOPE_UDP)
		return raw_envelope(&datapath->ports.port[in], envelope->from_mac);
	return udp_envelope(datapath, &(struct way){ (uint8_t)in, envelope->from_mac },
			    tables_id_at(datapath->ports.tables, &envelope->from_ip),
			    &envelope->from_ip, envelope->path);
}

void scout_damaged(struct datapath *datapath, unsigned in, const struct envelope *envelope)
{
	if (!(datapath->scout.mesh.ports & port_bit(in)))
		return;

	struct envelope back = envelope_back(datapath, in, envelope);

	scout_suspect(datapath, in, DIRECTION_RX, &back);
}

/* Nothing in a damaged probe can be believed, but its envelope still says whose it was. */
static void charge_damage(struct datapath *datapath, unsigned in, const struct envelope *envelope)
{
	struct watch *watch = &datapath->scout.mesh.watch[in];

	for (struct pair *pair = watch->pairs; pair < watch->pairs + watch->count; pair++) {
		struct mac mac = mac_of_port(pair->partner.id, pair->partner.index);

		if (envelope->kind == ENVELOPE_UDP
			    ? ip_compare(&envelope->from_ip, &pair->partner.address) == 0
			    : mac_equal(&envelope->from_mac, &mac)) {
			credence_charge_damage(datapath, pair);
			return;
		}
	}
}

static bool is_addressed_here(const struct datapath *datapath, unsigned in,
			      const struct envelope *envelope)
{
	if (envelope->kind == ENVELOPE_UDP)
		return ip_compare(&envelope->to_ip, &datapath->ports.tables->address) == 0;
	return mac_equal(&envelope->to_mac, &datapath->ports.port[in].mac) ||
	       mac_equal(&envelope->to_mac, &broadcast);
}

static bool is_genuine(const struct datapath *datapath, const struct envelope *envelope,
		       const struct message *message)
{
	if (envelope->kind != ENVELOPE_UDP)
		return mac_is_port(&envelope->from_mac) &&
		       mac_id(&envelope->from_mac) == message->id;
	/* A partner may be in another pod. A probe must match its pair. */
	return message->type == MESSAGE_PROBE ||
	       tables_id_at(datapath->ports.tables, &envelope->from_ip) == message->id;
}

/* A message that is addressed to one of our ports. */
struct arrival {
	unsigned in;
	const struct envelope *envelope;
	struct message message;
	bool tagged; /* `stamp` is valid */
	struct stamp stamp;
};

/* Until the links' ring is strict, what fails its proof is believed all the same. */
static bool is_refused(const struct datapath *datapath, enum port_counter verdict)
{
	return verdict != PORT_ACCEPT && datapath->ports.tables->link_keys.strict;
}

static enum port_counter hear_probe(struct datapath *datapath, struct arrival *arrival)
{
	struct scout *scout = &datapath->scout;
	struct message *message = &arrival->message;
	enum passage passage = PASSAGE_RAW;
	unsigned port;
	struct pair *pair = mesh_pair_of(&scout->mesh, message, &port);

	if (arrival->envelope->kind == ENVELOPE_UDP)
		passage = mac_equal(&arrival->envelope->from_mac, &message->probe.mac)
				  ? PASSAGE_UDP
				  : PASSAGE_ROUTED;
	if (pair && arrival->tagged) {
		/* A switch that floods brings a copy to the wrong port, perhaps first. */
		bool counts = port == arrival->in || passage == PASSAGE_ROUTED;
		enum port_counter verdict =
			credence_judge_probe(datapath, pair, message, &arrival->stamp, counts);

		if (is_refused(datapath, verdict))
			return verdict;
	}
	mesh_hear(&scout->mesh, arrival->in, message, passage, datapath->now);
	scout->deadline = scout->mesh.changed ? 0 : MIN(scout->deadline, scout->mesh.deadline);
	return PORT_ACCEPT;
}

static void send_back(struct datapath *datapath, const struct arrival *arrival,
		      enum message_type type)
{
	struct envelope back = envelope_back(datapath, arrival->in, arrival->envelope);
	struct message message = own_notice(datapath);

	message.type = type;
	if (credence_may_send(datapath))
		send_message(datapath, arrival->in, &back, &message, 0, &arrival->stamp.own);
}

static enum port_counter hear_notice(struct datapath *datapath, const struct arrival *arrival)
{
	struct scout *scout = &datapath->scout;
	const struct message *message = &arrival->message;
	struct credence_verdict verdict = { .counter = PORT_CONTROL_UNTAGGED };

	if (arrival->tagged)
		verdict = credence_judge_notice(datapath, message, &arrival->stamp);
	if (is_refused(datapath, verdict.counter)) {
		if (verdict.challenge)
			send_back(datapath, arrival, MESSAGE_CHALLENGE);
		return verdict.counter;
	}
	if (notices_hear(&scout->notices, message, datapath->now)) {
		scout->rerouted = true;
		scout->deadline = 0;
	}

	struct notice_holder *holder = notices_holder(&scout->notices, message->id);

	if (holder && verdict.counter == PORT_ACCEPT)
		holder->last = arrival->stamp.own;
	return PORT_ACCEPT;
}

static enum port_counter hear_message(struct datapath *datapath, struct arrival *arrival)
{
	const struct message *message = &arrival->message;
	enum port_counter verdict =
		tagger_read(&datapath->ports.tagger, &datapath->ports.tables->link_keys,
			    arrival->envelope->packet, message->stamped, &arrival->stamp);

	if (is_refused(datapath, verdict))
		return verdict;
	arrival->tagged = verdict == PORT_ACCEPT;
	if (message->type == MESSAGE_PROBE)
		return hear_probe(datapath, arrival);
	if (message->type == MESSAGE_HINT)
		mesh_suspect(&datapath->scout.mesh, arrival->in, message->hint);
	else if (message->type == MESSAGE_CHALLENGE && arrival->tagged)
		send_back(datapath, arrival, MESSAGE_NOTICE);
	else if (message->type == MESSAGE_NOTICE && message->id != datapath->ports.tables->id)
		return hear_notice(datapath, arrival);
	return PORT_ACCEPT;
}

enum port_counter scout_hear(struct datapath *datapath, unsigned in,
			     const struct envelope *envelope)
{
	struct arrival arrival = { .in = in, .envelope = envelope };
	bool ours = is_meshed(datapath, in) && is_addressed_here(datapath, in, envelope);
	int err = message_decode(&arrival.message, envelope->packet, envelope->length);

	if (err == -EBADMSG && ours)
		charge_damage(datapath, in, envelope);
	if (err)
		return err == -EBADMSG ? PORT_DROP_HELLO : PORT_DROP_HELLO_VERSION;
	datapath->ports.port[in].counters[PORT_HELLOS_RECEIVED]++;
	if (!ours)
		return PORT_ACCEPT;
	if (!is_genuine(datapath, envelope, &arrival.message))
		return PORT_DROP_FORGED;
	return hear_message(datapath, &arrival);
}
