#include "ttpd/port/port.h"

static unsigned queue_of(const struct envelope *envelope)
{
	return frame_queue(envelope->extended, envelope->packet[PACKET_OPCODE] & PACKET_OPCODE_MASK,
			   envelope->packet[PACKET_VC]);
}

void port_hold(struct port *port, struct nic_frame frame, uint64_t now)
{
	struct envelope envelope;
	enum port_counter verdict =
		envelope_parse(&envelope, frame.data, frame.length, port->plan->vlan);

	if (verdict == PORT_ACCEPT && envelope.kind == ENVELOPE_HELLO) {
		port_send_plain(port, frame, now);
		return;
	}
	port->allowance -= port->allowance > 0;
	if (verdict == PORT_ACCEPT && !queues_full(&port->queues, queue_of(&envelope))) {
		queues_push(&port->queues, queue_of(&envelope), frame);
		return;
	}
	port->counters[verdict == PORT_ACCEPT ? PORT_DROP_QUEUE_FULL : verdict]++;
	nic_give_back(port->nic, frame.data);
}

void port_send_copy(struct port *port, struct envelope *envelope, const uint8_t *packet,
		    uint32_t length, uint64_t now)
{
	if (!port_has_slot(port)) {
		port->counters[PORT_DROP_QUEUE_FULL]++;
		return;
	}

	uint8_t *buffer = nic_take(port->nic);

	envelope->vlan = port->plan->vlan;
	memcpy(buffer + envelope_size(envelope), packet, length);
	port_send(port, (struct nic_frame){ buffer, envelope_write(envelope, buffer, length) },
		  now);
}

bool port_forward(struct port *port, struct envelope *envelope, uint64_t now)
{
	unsigned vc = queue_of(envelope);

	if (unlikely(queues_full(&port->queues, vc))) {
		port->counters[PORT_DROP_QUEUE_FULL]++;
		return false;
	}

	struct nic_frame frame = { .data = nic_take(port->nic) };

	envelope->vlan = port->plan->vlan;
	frame.length = envelope_forward(envelope, frame.data);
	if (!port->queues.total && !port->holds && port_wire_is_free(port, now))
		port_send_plain(port, frame, now);
	else
		queues_push(&port->queues, vc, frame);
	return true;
}

bool port_drain(struct port *port, uint64_t now)
{
	unsigned drained = 0;

	for (; drained < PORT_DRAIN_BATCH && port->queues.total && port_wire_is_free(port, now);
	     drained++)
		port_send_plain(port, queues_pop(&port->queues), now);
	return drained;
}

bool port_flush(struct port *port, uint64_t now)
{
	bool drained = port->queues.total && !port->holds && port_drain(port, now);

	port->stuck = !nic_flush(port->nic);
	return drained;
}

uint64_t port_wire_deadline(const struct port *port, uint64_t now)
{
	if (port->nic->in_flight >= PORT_DATA_DEPTH)
		return now + PORT_RING_RETRY;
	return MAX(pacer_deadline(&port->pacer, now), pacer_deadline(port->node_cap, now));
}

uint64_t port_deadline(const struct port *port, uint64_t now)
{
	if (!port->interface.carrier || port->nic->gone)
		return NEVER;
	/* The lead may have sent in this worker's name since its last flush. */
	if (port->nic->busy_polls || (port->nic->batched && !port->stuck))
		return 0;

	uint64_t retry = port->stuck ? now + PORT_RING_RETRY : NEVER;

	if (unlikely(port->holds))
		return port->refused && port_has_room(port, now) ? 0 : retry;
	if (!port->refused && !port->queues.total)
		return retry;
	return MIN(retry, port_wire_deadline(port, now));
}

void port_purge(struct port *port)
{
	port->counters[PORT_DROP_LINK_DOWN] += port->queues.total;
	while (port->queues.total)
		nic_give_back(port->nic, queues_pop(&port->queues).data);
}
