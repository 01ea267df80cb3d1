#include "ttpd/switch/switch.h"

#include "common/util.h"

/* Tesla's endpoints believe the MAC, and gateways the shim. So both must name the same node. */
static bool is_forged(const struct port_plan *plan, unsigned in, const struct envelope *envelope,
		      const struct destination *source)
{
	return mac_id(&envelope->from_mac) != envelope->source ||
	       (plan->checks_source && !(source && source->enters_by & port_bit(in)));
}

/* A learning switch floods, so a port on its network also hears what is meant for others. */
static bool is_for_this_switch(const struct tables *tables, const struct outlook *outlook,
			       unsigned in, const struct mac *to)
{
	struct mac own = mac_of_port(tables->id, tables->port[in].index);

	return !tables->port[in].network || mac_equal(to, &own) ||
	       (mac_is_node(to) && outlook->base_port[in] == in);
}

/* Base frames have no path number, so all between two nodes stay in order. */
static uint64_t flow_of(const struct tables *tables, const struct envelope *envelope)
{
	uint64_t pair = (uint64_t)envelope->source << 32 | envelope->destination << 8;

	return mix64(pair | envelope->path) + mix64(tables->id);
}

/* Each flow ranks all ports and takes its best, so a lost port moves only the flows it had. */
static unsigned choose_port(const struct usable *usable, uint64_t ports, uint64_t flow)
{
	unsigned best = (unsigned)__builtin_ctzll(ports);
	uint64_t best_rank = 0;

	if (ports == port_bit(best))
		return best;
	for_each_bit(port, ports) {
		uint64_t rank = mix64(flow + usable->place[port]);

		if (rank >= best_rank) {
			best_rank = rank;
			best = (unsigned)port;
		}
	}
	return best;
}

static struct mac choose_mac(const struct destination *destination, unsigned port, uint64_t flow,
			     bool extended)
{
	struct mac best = mac_of_node(destination->id);
	uint64_t best_rank = 0;

	for (uint32_t i = 0; i < destination->way_count; i++) {
		const struct way *way = &destination->ways[i];
		uint64_t rank =
			mix64(flow ^ get32(way->mac.bytes) ^ (uint64_t)mac_id(&way->mac) << 32);

		if (way->port == port && rank >= best_rank) {
			best_rank = rank;
			best = way->mac;
		}
	}
	return !extended && mac_id(&best) == destination->id ? mac_of_node(destination->id) : best;
}

static inline enum port_counter choose_way(const struct tables *tables,
					   const struct outlook *outlook,
					   const struct destination *destination, uint64_t onward,
					   struct envelope *envelope, unsigned *out)
{
	uint64_t ports = outlook_among(outlook, destination->id, onward);
	uint64_t flow = flow_of(tables, envelope);

	if (!ports)
		return onward ? PORT_DROP_LINK_DOWN : PORT_DROP_NO_ROUTE;
	*out = choose_port(&outlook->usable, ports, flow);
	if (unlikely(outlook->usable.set_aside) && envelope->packet[PACKET_VC] == VC_URGENT &&
	    onward & port_bit(outlook->usable.urgent[*out]))
		*out = outlook->usable.urgent[*out];
	/* A learning switch must find the source's base MAC where we accept frames for it. */
	if (mac_is_node(&envelope->from_mac) && onward & port_bit(outlook->base_port[*out]))
		*out = outlook->base_port[*out];
	if (envelope_overhead(0) + envelope->length > outlook->mtu[*out])
		return PORT_DROP_TOO_LONG;
	envelope->to_mac = tables->port[*out].network
				   ? choose_mac(destination, *out, flow, envelope->extended)
				   : mac_of_node(destination->id);
	return PORT_ACCEPT;
}

/*
 * Tells the receiver how long its own frames may be. All ways between the two count, not only the
 * one that this frame takes, so that the first frame of a connection already says it.
 */
static void note_narrow_ports(const struct outlook *outlook, uint64_t ports,
			      struct envelope *envelope)
{
	for_each_bit(port, ports & outlook->narrow)
		if (!envelope->way_mtu || outlook->mtu[port] < envelope->way_mtu)
			envelope->way_mtu = outlook->mtu[port];
}

enum port_counter switch_route(const struct tables *tables, const struct outlook *outlook,
			       unsigned in, struct envelope *envelope, unsigned *out)
{
	const struct port_plan *plan = &tables->port[in];

	if (envelope->kind != ENVELOPE_RAW)
		return PORT_DROP_ENVELOPE;
	if (!is_for_this_switch(tables, outlook, in, &envelope->to_mac))
		return PORT_DROP_NOT_OURS;

	const struct destination *source = tables_find(tables, envelope->source);
	const struct destination *destination = tables_find(tables, envelope->destination);

	if (is_forged(plan, in, envelope, source))
		return PORT_DROP_FORGED;
	if (!destination)
		return PORT_DROP_NO_ROUTE;
	if (!source || !source->pod || source->pod != destination->pod)
		return PORT_DROP_OTHER_POD;
	if (envelope->extended && envelope->hop_limit-- <= 1)
		return PORT_DROP_HOP_LIMIT;
	if (unlikely(outlook->narrow) && envelope->extended)
		note_narrow_ports(outlook, destination->ports | source->ports | port_bit(in),
				  envelope);

	return choose_way(tables, outlook, destination,
			  destination->ports & ~(plan->bundle | plan->network), envelope, out);
}

enum port_counter switch_reroute(const struct tables *tables, const struct outlook *outlook,
				 struct envelope *envelope, unsigned *out)
{
	const struct destination *destination = tables_find(tables, envelope->destination);

	return destination
		       ? choose_way(tables, outlook, destination, destination->ports, envelope, out)
		       : PORT_DROP_NO_ROUTE;
}

static enum port_counter admit_udp(const struct tables *tables, const struct envelope *envelope,
				   uint32_t *peer)
{
	if (ip_compare(&envelope->to_ip, &tables->address) != 0)
		return PORT_DROP_NOT_OURS;
	*peer = tables_id_at(tables, &envelope->from_ip);
	if (*peer == tables->id)
		return PORT_DROP_FORGED;
	return *peer ? PORT_ACCEPT : PORT_DROP_OTHER_POD;
}

enum port_counter switch_admit(const struct tables *tables, unsigned in,
			       const struct envelope *envelope, uint32_t *peer)
{
	if (envelope->kind == ENVELOPE_UDP)
		return admit_udp(tables, envelope, peer);

	const struct port_plan *plan = &tables->port[in];
	struct mac port_mac = mac_of_port(tables->id, plan->index), base = mac_of_node(tables->id);

	if (!mac_equal(&envelope->to_mac, &port_mac) && !mac_equal(&envelope->to_mac, &base))
		return PORT_DROP_NOT_OURS;
	*peer = mac_id(&envelope->from_mac);
	if (!*peer || *peer == tables->id)
		return PORT_DROP_FORGED;
	/* With no pods to guard, a base frame's shim is ignored, as Tesla's endpoints ignore it. */
	if (tables->standalone && !envelope->extended)
		return tables->address.version ? PORT_DROP_ENVELOPE : PORT_ACCEPT;

	const struct destination *source = tables_find(tables, *peer);

	if (envelope->destination != tables->id)
		return PORT_DROP_NOT_OURS;
	if (is_forged(plan, in, envelope, source))
		return PORT_DROP_FORGED;
	if (tables->standalone)
		return tables->address.version ? PORT_DROP_ENVELOPE : PORT_ACCEPT;
	if (!source || !source->pod)
		return PORT_DROP_OTHER_POD;
	return source->address.version ? PORT_DROP_ENVELOPE : PORT_ACCEPT;
}

bool switch_is_for_tree(const struct tables *tables, unsigned in, const struct envelope *envelope)
{
	return envelope->kind == ENVELOPE_RAW && envelope->extended &&
	       envelope->destination == tables->id &&
	       envelope->source == tables->port[in].link.id &&
	       mac_id(&envelope->from_mac) == envelope->source &&
	       tables_port_joins_trees(tables, in);
}

bool switch_admits_to_tree(const struct tables *tables, uint32_t neighbour, uint32_t root)
{
	const struct destination *member = tables_find(tables, neighbour);
	const struct destination *first = tables_find(tables, root);

	if (member && member->pod)
		return first && first->pod == member->pod;
	for_each_bit(port, tables->ports)
		if (tables->port[port].link.id == neighbour && tables->port[port].to_switch)
			return true;
	return false;
}
