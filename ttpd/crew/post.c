#include "ttpd/crew/post.h"

#include "ttpd/datapath.h"
#include "ttpd/port/repair.h"

enum parcel_kind {
	PARCEL_DATA,
	PARCEL_LINK_FRAME,
	PARCEL_OUTBOUND,
	PARCEL_ALLOWANCE,
	PARCEL_ANNOUNCEMENT,
	PARCEL_REFUSALS,
	PARCEL_DAMAGE,
	PARCEL_SUSPICION,
};

struct announcement {
	struct hello hello;
	struct way way;
};

struct suspicion {
	enum direction own;
	struct envelope to_far_port;
};

static bool post(struct desk *desk, unsigned to, enum parcel_kind kind, unsigned port,
		 const void *bytes, uint32_t length)
{
	struct handoff *ring = office_handoff(desk->office, desk->member->number, to);
	bool is_traffic = kind == PARCEL_DATA || kind == PARCEL_OUTBOUND;
	struct parcel *parcel = handoff_add(ring, length, is_traffic ? HANDOFF_RESERVE : 0);

	if (unlikely(!parcel))
		return false;
	parcel->kind = kind;
	parcel->port = (uint8_t)port;
	memcpy(parcel->bytes, bytes, length);
	desk->unpublished |= 1U << to;
	return true;
}

/* The same sender as switch_admit() finds. Whoever gets a frame judges it, so it may be forged. */
static unsigned worker_for(const struct desk *desk, const struct envelope *envelope)
{
	const struct tables *tables = desk->datapath->ports.tables;

	/* The lead has the hub. */
	if (tables->is_switch)
		return envelope->destination == tables->id ? LEAD : desk->member->number;
	return crew_owner(desk->office->crew.size,
			  envelope->kind == ENVELOPE_UDP ? tables_id_at(tables, &envelope->from_ip)
							 : mac_id(&envelope->from_mac));
}

/* Returns whether the frame is this worker's. */
static bool sort_frame(struct desk *desk, unsigned in, struct nic_frame frame)
{
	struct port *port = &desk->datapath->ports.port[in];
	struct envelope envelope;

	if (envelope_parse(&envelope, frame.data, frame.length, port->plan->vlan) != PORT_ACCEPT)
		return true;
	bool links_own = envelope.kind == ENVELOPE_HELLO || scout_wants(&envelope);
	unsigned to = links_own ? LEAD : worker_for(desk, &envelope);

	if (to == desk->member->number)
		return true;
	if (likely(post(desk, to, links_own ? PARCEL_LINK_FRAME : PARCEL_DATA, in, frame.data,
			frame.length)))
		desk->handed_over++;
	else
		port->counters[PORT_DROP_WORKER_BUSY]++;
	return false;
}

unsigned post_sort(struct desk *desk, unsigned in, struct nic_frame *frames, unsigned count)
{
	unsigned kept = 0;

	if (desk_is_lead(desk) && desk->datapath->ports.tables->is_switch)
		return count;
	for (unsigned i = 0; i < count; i++)
		if (sort_frame(desk, in, frames[i]))
			frames[kept++] = frames[i];
	post_dispatch(desk);
	return kept;
}

void post_dispatch(struct desk *desk)
{
	if (!desk->unpublished)
		return;
	for_each_bit(to, desk->unpublished) {
		handoff_publish(office_handoff(desk->office, desk->member->number, (unsigned)to));
		crew_nudge(desk->member, (unsigned)to);
	}
	desk->unpublished = 0;
	crew_ring(desk->member);
}

static void read_note(struct datapath *datapath, struct parcel *parcel)
{
	struct ports *ports = &datapath->ports;
	const struct announcement *announcement = (const void *)parcel->bytes;
	struct suspicion *suspicion = (void *)parcel->bytes;

	switch (parcel->kind) {
	case PARCEL_ANNOUNCEMENT:
		path_map_announced(&datapath->paths, &announcement->hello, &announcement->way,
				   datapath->now);
		break;
	case PARCEL_ALLOWANCE:
		ports->port[parcel->port].allowance = PORT_ALLOWANCE;
		break;
	case PARCEL_REFUSALS:
		repair_test_driver(ports, &ports->port[parcel->port], datapath->now);
		break;
	case PARCEL_DAMAGE:
		ports_suspect(ports, parcel->port, *(const uint32_t *)parcel->bytes, datapath->now);
		break;
	default:
		scout_suspect(datapath, parcel->port, suspicion->own, &suspicion->to_far_port);
	}
}

/* It is queued even if protection has just ended, to keep its place and the port's rate. */
static bool take_outbound(struct desk *desk, unsigned from, const struct parcel *parcel)
{
	struct port *port = &desk->datapath->ports.port[parcel->port];

	desk->office->await_allowance[parcel->port] |= 1U << from;
	if (!port->nic || !port->nic->free_count || parcel->length > NIC_HEADER + port->nic->mtu) {
		port->counters[PORT_DROP_LINK_DOWN]++;
		return false;
	}

	struct nic_frame frame = { nic_take(port->nic), parcel->length };
	unsigned allowance = port->allowance;

	memcpy(frame.data, parcel->bytes, frame.length);
	port_hold(port, frame, desk->datapath->now);
	/* Its sender has paid for it. */
	port->allowance = allowance;
	return true;
}

static bool open_parcel(struct desk *desk, struct parcel *parcel)
{
	struct datapath *datapath = desk->datapath;
	struct port *port = &datapath->ports.port[parcel->port];
	bool is_frame = parcel->kind <= PARCEL_LINK_FRAME;

	desk->taken_over += is_frame;
	if (unlikely(!port->nic))
		port->counters[PORT_DROP_PORT_CLOSED] += is_frame;
	else if (likely(is_frame))
		return datapath_input(datapath, parcel->port,
				      &(struct nic_frame){ parcel->bytes, parcel->length });
	else
		read_note(datapath, parcel);
	return false;
}

bool post_collect(struct desk *desk)
{
	bool busy = false;

	for (unsigned from = 0; from < desk->office->crew.size; from++) {
		struct handoff *ring = office_handoff(desk->office, from, desk->member->number);
		struct parcel *parcel;
		unsigned count = 0;

		for (; count < NIC_BATCH && (parcel = handoff_next(ring)); count++)
			busy |= unlikely(parcel->kind == PARCEL_OUTBOUND)
					? take_outbound(desk, from, parcel)
					: open_parcel(desk, parcel);
		if (count)
			handoff_release(ring);
		busy |= count == NIC_BATCH;
	}
	return busy;
}

bool post_pending(const struct desk *desk)
{
	for (unsigned from = 0; from < desk->office->crew.size; from++)
		if (handoff_pending(office_handoff(desk->office, from, desk->member->number)))
			return true;
	return false;
}

bool post_outbound(struct desk *desk, unsigned number)
{
	struct port *port = &desk->datapath->ports.port[number];
	bool any = port->queues.total;

	while (port->queues.total) {
		struct nic_frame frame = queues_pop(&port->queues);

		if (!post(desk, LEAD, PARCEL_OUTBOUND, number, frame.data, frame.length))
			port->counters[PORT_DROP_QUEUE_FULL]++;
		nic_give_back(port->nic, frame.data);
	}
	return any;
}

void post_allowances(struct desk *desk, unsigned port)
{
	uint32_t *awaiting = &desk->office->await_allowance[port];

	for_each_bit(worker, *awaiting)
		if (post(desk, (unsigned)worker, PARCEL_ALLOWANCE, port, "", 0))
			*awaiting &= ~(1U << worker);
}

bool post_announcement(struct desk *desk, const struct hello *hello, const struct way *way)
{
	unsigned owner = crew_owner(desk->office->crew.size, hello->id);
	struct announcement note = { *hello, *way };

	if (owner == desk->member->number)
		return false;
	post(desk, owner, PARCEL_ANNOUNCEMENT, way->port, &note, sizeof(note));
	return true;
}

void post_refusals(struct desk *desk, unsigned port)
{
	post(desk, LEAD, PARCEL_REFUSALS, port, "", 0);
}

void post_damage(struct desk *desk, unsigned port, uint32_t source)
{
	post(desk, LEAD, PARCEL_DAMAGE, port, &source, sizeof(source));
}

void post_suspicion(struct desk *desk, unsigned port, enum direction own,
		    const struct envelope *to_far_port)
{
	struct suspicion note = { own, *to_far_port };

	post(desk, LEAD, PARCEL_SUSPICION, port, &note, sizeof(note));
}
