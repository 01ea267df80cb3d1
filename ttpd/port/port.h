/* A port as the worker has it, and its way out: pacing, queues and the NIC's ring. */
#pragma once

#include "ttpd/link/health.h"
#include "ttpd/port/capture.h"
#include "ttpd/port/envelope.h"
#include "ttpd/port/pacer.h"
#include "ttpd/port/queues.h"
#include "ttpd/port/tester.h"
#include "ttpd/tables.h"
#include "xdp/diagnostics.h"

/* Data leaves this much of the ring to acknowledgements and hellos. */
#define PORT_DATA_DEPTH (NIC_TX_DEPTH - 64)
/* Nothing wakes us when a full ring has room again. */
#define PORT_RING_RETRY (50 * USEC)
/* Frames from one port's queues in one turn, so that ports share the node's cap. */
#define PORT_DRAIN_BATCH 64
/* The frames that a worker's transport may queue for flits, each time that the queues run low. */
#define PORT_ALLOWANCE 16

/* What the kernel says of the interface. */
struct port_interface {
	bool carrier;
	uint32_t mtu;
	struct mac mac;
	uint32_t speed_mbps; /* 0 if unknown */
	bool reopening;	     /* it is about to get another NIC */

	/* For shortcuts. */
	uint32_t ifindex, tx_dropped;
	bool is_hardware;
	struct xdp_abilities xdp;
};

struct port {
	struct nic *nic; /* NULL while it is closed */
	const struct port_plan *plan;
	struct port_interface interface;
	struct mac mac;
	bool accepts;	  /* frames that arrive here may be believed */
	bool refused;	  /* the endpoint waits for room */
	bool stuck;	  /* the kernel has not taken all that was flushed */
	bool marks;	  /* the neighbour counts marked frames */
	bool others_wait; /* other workers had frames for it at the last meeting */
	bool holds;	  /* all traffic goes through the queues, which protection.c empties */
	unsigned allowance;
	struct pacer pacer;
	struct pacer *node_cap;
	struct capture *capture;
	uint64_t counters[PORT_COUNTER_COUNT];

	struct link link;
	struct freshness freshness;
	uint64_t newest_probe;	  /* the count in the neighbour's stamp */
	struct findings findings; /* towards an unmanaged switch */
	struct health health;
	enum link_condition condition;
	struct retry_sender *retry_sender; /* NULL unless that direction is protected */
	struct retry_receiver *retry_receiver;
	uint64_t unpacked;	 /* frames that came in flits */
	uint64_t data_sent;	 /* frames that are not hellos or probes */
	uint64_t refusals;	 /* by the driver, as far as they have been looked into */
	uint64_t driver_test_at; /* the earliest time for the next */
	uint32_t rx_overruns;	 /* as the NIC has counted them */
	uint8_t gist[8];	 /* of the last bulletin: what is news if it changes */
	struct trace {
		struct relay relay;
		uint32_t suspect;
		uint64_t at;
	} trace;
	struct announcer {
		uint64_t port_due, node_due;
		unsigned repeats; /* since the port came up */
		unsigned answers; /* to newcomers, since the last tick */
	} announcer;
	/* Standalone: our other ports whose announcements came here, in this period and the last.
	 */
	uint64_t siblings[2];

	struct queues queues;
	struct tester tester;
};

/* Whether a frame may go at once, whatever the rate. */
static inline bool port_has_slot(const struct port *port)
{
	return port->nic->in_flight < NIC_TX_DEPTH && port->nic->free_count;
}

/* The same for data, which waits for the port's rate and the node's. */
static inline bool port_wire_is_free(const struct port *port, uint64_t now)
{
	return port->nic->in_flight < PORT_DATA_DEPTH && pacer_allows(&port->pacer, now) &&
	       pacer_allows(port->node_cap, now);
}

/* Whether to give the port more data. */
static inline bool port_has_room(const struct port *port, uint64_t now)
{
	if (unlikely(port->holds))
		return port->allowance && port->nic->free_count;
	return port_wire_is_free(port, now);
}

static inline void port_count_data(struct port *port, uint32_t length)
{
	port->data_sent++;
	port->health.meter.open.data++;
	port->health.meter.open.data_bytes += length + PACER_FRAME_OVERHEAD;
}

/* Sends a buffer taken from the port's NIC, with the next flush. */
static inline void port_transmit(struct port *port, struct nic_frame frame, uint64_t now)
{
	if (unlikely(port->capture))
		capture_frame(port->capture, frame.data, frame.length);
	pacer_charge(&port->pacer, frame.length, now);
	pacer_charge(port->node_cap, frame.length, now);
	nic_send(port->nic, frame);
}

/* The same for all but link probes: it marks and counts the frame. */
static inline void port_send_plain(struct port *port, struct nic_frame frame, uint64_t now)
{
	uint8_t *body = frame.data + ETHERNET_HEADER + (port->plan->vlan ? VLAN_TAG_SIZE : 0);
	unsigned ethertype = get16(body - 2);
	struct meter *meter = &port->health.meter;

	if (likely(frame_is_extended(ethertype, body))) {
		body[MARK_OFFSET] = port->marks ? meter_mark(meter) : 0;
		meter->open.frames += port->marks;
	}
	if (likely(ethertype != ETHERTYPE_HELLO))
		port_count_data(port, frame.length);
	port->counters[PORT_TX_FRAMES]++;
	port->counters[PORT_TX_BYTES] += frame.length;
	port_transmit(port, frame, now);
}

/* The same through the queues, unless it is one of the link's own. A full one drops it. */
void port_hold(struct port *port, struct nic_frame frame, uint64_t now);

/* One or the other, as the link is protected or not. */
static inline void port_send(struct port *port, struct nic_frame frame, uint64_t now)
{
	if (unlikely(port->holds))
		port_hold(port, frame, now);
	else
		port_send_plain(port, frame, now);
}

/* Sends a copy of a small packet at once, or counts it as dropped. Sets the envelope's tag. */
void port_send_copy(struct port *port, struct envelope *envelope, const uint8_t *packet,
		    uint32_t length, uint64_t now);
/* The same for a frame that another port received, but it may queue. False if it was dropped. */
bool port_forward(struct port *port, struct envelope *envelope, uint64_t now);

/* Sends what may leave the queues, as plain frames. Returns whether any did. */
bool port_drain(struct port *port, uint64_t now);
/* The same unless the port holds them, and starts the batch. */
bool port_flush(struct port *port, uint64_t now);
/* When port_wire_is_free() may be true: 0 for now. */
uint64_t port_wire_deadline(const struct port *port, uint64_t now);
/* When something that waits for this port may go on: 0 for now, NEVER if nothing waits. */
uint64_t port_deadline(const struct port *port, uint64_t now);
/* Drops what is queued. */
void port_purge(struct port *port);
