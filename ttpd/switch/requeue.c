#include "ttpd/switch/requeue.h"

#include "ttpd/switch/switch.h"

/* Returns whether another port has taken a copy. */
static bool divert(struct ports *ports, unsigned from, unsigned vc, struct nic_frame frame,
		   uint64_t now)
{
	struct envelope envelope;
	unsigned to;

	/* An endpoint has queues only for flits, and its transport finds other ways. */
	return ports->tables->is_switch &&
	       envelope_parse(&envelope, frame.data, frame.length, ports->port[from].plan->vlan) ==
		       PORT_ACCEPT &&
	       switch_reroute(ports->tables, &ports->outlook, &envelope, &to) == PORT_ACCEPT &&
	       to != from && !queues_full(&ports->port[to].queues, vc) &&
	       port_forward(&ports->port[to], &envelope, now);
}

static void requeue_port(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];

	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		for (unsigned left = port->queues.channel[vc].count; left; left--) {
			struct nic_frame frame = queues_pop_channel(&port->queues, vc);

			if (divert(ports, number, vc, frame, now)) {
				port->counters[PORT_REROUTED]++;
				nic_give_back(port->nic, frame.data);
			} else {
				queues_push(&port->queues, vc, frame);
			}
		}
	}
	if (port->condition > LINK_UNHEARD)
		port_purge(port);
}

void requeue(struct ports *ports, uint64_t now)
{
	for_each_bit(number, ports->open & ~usable_in_use(&ports->outlook.usable))
		if (ports->port[number].queues.total)
			requeue_port(ports, (unsigned)number, now);
}
