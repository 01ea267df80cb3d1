#include "ttpd/port/protection.h"

#include <linux/if_ether.h>
#include <sys/mman.h>

#include "common/pool.h"
#include "ttpd/link/retry/retry_receiver.h"
#include "ttpd/link/retry/retry_sender.h"
#include "ttpd/port/repair.h"

/* Enough to fill the flits that a paced port sends after a sleep. */
#define BACKLOG_LOW 8
/* Forwarded frames keep a switch's queues from running low, and must not shut its own out. */
#define BACKLOG_LOW_SWITCH (QUEUE_FRAMES / 2)

_Static_assert(RECORD_FRAME_MAX == NIC_FRAME_MAX, "every frame must fit a record");

/* All at once, or the first megabytes of traffic would wait for page faults. */
static void *reserve(size_t size)
{
	void *memory = memory_reserve(size);

	if (memory)
		madvise(memory, size, MADV_POPULATE_WRITE);
	return memory;
}

/* They go ahead of the frames that wait. Some may have arrived, and only their status was lost. */
static void salvage_channel(struct port *port, unsigned vc)
{
	struct queues *queues = &port->queues;
	unsigned waiting = queues->channel[vc].count;

	for (;;) {
		uint8_t *buffer = queues_full(queues, vc) ? NULL : nic_peek(port->nic);
		uint32_t length = retry_sender_salvage(port->retry_sender, vc, buffer);

		if (!length)
			break;
		if (buffer)
			queues_push(queues, vc, (struct nic_frame){ nic_take(port->nic), length });
		port->counters[buffer ? PORT_SALVAGED : PORT_DROP_LINK_DOWN]++;
	}
	while (waiting--)
		queues_push(queues, vc, queues_pop_channel(queues, vc));
}

static void end_sender(struct port *port)
{
	if (!port->retry_sender)
		return;
	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		salvage_channel(port, vc);
	memory_release(port->retry_sender, sizeof(*port->retry_sender));
	port->retry_sender = NULL;
	port->allowance = 0;
}

static void end_receiver(struct port *port)
{
	struct retry_receiver *receiver = port->retry_receiver;

	if (receiver)
		port->counters[PORT_DROP_FLIT_STRAY] += receiver->next - receiver->taken;
	memory_release(receiver, sizeof(*receiver));
	port->retry_receiver = NULL;
	pact_answer(&port->health.pact, 0);
}

void protection_close(struct port *port)
{
	pact_follow(&port->health.pact, (struct pact_facts){ 0 }, 0);
	end_sender(port);
	end_receiver(port);
	port->holds = false;
}

bool protection_is_idle(const struct port *port)
{
	return !port->retry_sender || retry_sender_is_idle(port->retry_sender);
}

/* While an offer stays unanswered, the neighbour's frames are plain. */
static void review_receiver(struct ports *ports, struct port *port, uint64_t now)
{
	struct pact *pact = &port->health.pact;
	bool heard =
		port->health.measures && port->link.neighbour.heard_instance == port->link.instance;
	uint32_t offer = heard ? pact->heard.offer : 0;

	if (offer == pact->own.echo && !(port->retry_receiver && port->retry_receiver->broken))
		return;
	/* The sender has been told that they have arrived, and can no longer salvage them. */
	if (port->retry_receiver && retry_receiver_has_flits(port->retry_receiver)) {
		ports->stale = true;
		return;
	}
	end_receiver(port);
	if (offer && pact_affords(pact, now) &&
	    (port->retry_receiver = reserve(sizeof(*port->retry_receiver))))
		retry_receiver_init(port->retry_receiver, pact_answer(pact, offer));
}

static void start_sender(struct port *port)
{
	port->retry_sender = reserve(sizeof(*port->retry_sender));
	if (!port->retry_sender) {
		port->health.pact.failed = true;
		return;
	}
	retry_sender_init(port->retry_sender, port->health.pact.ticket);
	port->holds = true;
	port->allowance = PORT_ALLOWANCE;
}

static void review_sender(struct ports *ports, struct port *port, uint64_t now)
{
	struct health *health = &port->health;
	enum pact_state before = health->pact.state;
	struct pact_facts facts = {
		.neighbour = health->neighbour_instance,
		.wanted = health->always_protected || health_needs_protection(health),
		.alive = health->up && health->measures && !health->refusing &&
			 ports_own_mtu(ports, port) >= FLIT_FRAME_MTU_MIN,
		.idle = protection_is_idle(port),
	};
	bool news = facts.wanted != health->pact.wanted;
	enum pact_move move = pact_follow(&health->pact, facts, now);

	if (move == PACT_START)
		start_sender(port);
	else if (move != PACT_STAY)
		end_sender(port);
	port->counters[PORT_PROTECTION_FAILURES] += move == PACT_FAIL;
	ports->news |= news;
	if (health->pact.state == before)
		return;
	/* The ladder tells of it, and a neighbour that has restarted is made a new offer. */
	ports->stale = ports->news = true;
}

void protection_review(struct ports *ports, uint64_t now)
{
	ports->protecting = 0;
	for_each_bit(number, ports->open) {
		struct port *port = &ports->port[number];

		if (!port->health.pact.random)
			port->health.pact.random = mix64(now + number) ^ ports->instance;
		review_receiver(ports, port, now);
		review_sender(ports, port, now);
		if (port->holds || port->retry_receiver)
			ports->protecting |= port_bit(number);
	}
}

void protection_tick(const struct ports *ports, struct port *port)
{
	if (port->retry_sender)
		pact_tick(&port->health.pact, ports->tables->hello_ms, protection_is_idle(port),
			  port->retry_sender->next);
}

void protection_speak(struct port *port, struct hello *hello)
{
	struct pact *pact = &port->health.pact;

	pact->own.present = port->plan->link.expect == EXPECT_MANAGED;
	pact->own.taken = port->retry_receiver ? port->retry_receiver->taken : 0;
	hello->terms = pact->own;
	if (port->health.measures && !terms_equal(&pact->own, &pact->spoken))
		link_hurry(&port->link);
	pact->spoken = pact->own;
}

static bool hear_flits(struct ports *ports, struct port *port, const struct flit_frame *frame,
		       uint64_t now)
{
	struct retry_receiver *receiver = port->retry_receiver;

	if (!receiver || frame->ticket != receiver->ticket) {
		port->counters[PORT_DROP_FLIT_STRAY] += frame->flit_count;
		return false;
	}

	struct flit_arrivals arrivals = retry_receiver_hear(receiver, frame);

	port->counters[PORT_FLITS_RECEIVED] += arrivals.kept;
	port->counters[PORT_DROP_FLIT_STRAY] += arrivals.stray;
	port->counters[PORT_DROP_FLIT] += arrivals.damaged;
	/* No endpoint will see this damage, so none will ask for the probes that convict a cable.
	 */
	if (unlikely(arrivals.damaged))
		repair_suspect_cable(ports, port, now);
	return arrivals.kept || arrivals.shows_loss;
}

bool protection_hear(struct ports *ports, unsigned number, const struct envelope *envelope,
		     uint64_t now)
{
	struct port *port = &ports->port[number];
	struct flit_frame frame;

	if (!flit_frame_decode(&frame, envelope->packet, envelope->length)) {
		port->counters[PORT_DROP_FLIT_FRAME]++;
		return false;
	}
	port->counters[PORT_FLIT_FRAMES_RECEIVED]++;
	if (port->retry_sender && frame.status.ticket == port->retry_sender->ticket &&
	    !retry_sender_hear(port->retry_sender, &frame.status))
		port->counters[PORT_DROP_FLIT_STATUS]++;
	return hear_flits(ports, port, &frame, now);
}

/* A link's own frames never travel in flits, and must not get past a check that way. */
static bool is_traffic(const struct nic_frame *frame)
{
	const uint8_t *ethertype = frame->data + FRAME_ETHERTYPE;

	return get16(get16(ethertype) == ETH_P_8021Q ? ethertype + VLAN_TAG_SIZE : ethertype) !=
	       ETHERTYPE_HELLO;
}

bool protection_unpack(struct ports *ports, struct port *port, struct nic_frame *frame)
{
	struct retry_receiver *receiver = port->retry_receiver;

	while ((frame->data = retry_receiver_take(receiver, &frame->length))) {
		if (unlikely(frame->length > NIC_HEADER + port->nic->mtu))
			port->counters[PORT_DROP_TOO_LONG]++;
		else if (unlikely(!is_traffic(frame)))
			port->counters[PORT_DROP_ENVELOPE]++;
		else
			return true;
	}
	ports->stale |= receiver->broken;
	return false;
}

static bool takes_from(const struct port *port, unsigned vc)
{
	return port->queues.channel[vc].count && port->health.pact.state == PACT_RUNNING &&
	       retry_sender_wants(port->retry_sender, vc);
}

/* No more than the next flit needs, so that the rest can still be rerouted or dropped. */
static void feed(struct port *port)
{
	for (unsigned vc = 0; vc < VC_COUNT; vc++) {
		while (takes_from(port, vc)) {
			struct nic_frame frame = queues_pop_channel(&port->queues, vc);

			retry_sender_put(port->retry_sender, vc, frame.data, frame.length);
			port->counters[PORT_TX_FRAMES]++;
			port->counters[PORT_TX_BYTES] += frame.length;
			if (unlikely(port->capture))
				capture_frame(port->capture, frame.data, frame.length);
			nic_give_back(port->nic, frame.data);
		}
	}
}

/* Returns how many it has written. */
static uint32_t write_flits(struct port *port, uint8_t *at, uint32_t room, uint64_t now)
{
	uint32_t count = 0;

	for (; count < room; count++, at += LINK_FLIT_SIZE) {
		enum flit_kind kind = retry_sender_write(port->retry_sender, at, now);

		if (kind == FLIT_NONE)
			break;
		port->counters[kind == FLIT_NEW ? PORT_FLITS_SENT : PORT_FLITS_REPLAYED]++;
		feed(port);
	}
	return count;
}

/* With an `mtu` of 0 it has no flits. */
static void send_frame(struct port *port, uint32_t mtu, bool polls, uint64_t now)
{
	const struct envelope envelope = { .kind = ENVELOPE_HELLO,
					   .vlan = port->plan->vlan,
					   .from_mac = port->interface.mac,
					   .to_mac = MAC_NEAREST_BRIDGE };
	struct meter *meter = &port->health.meter;
	struct flit_frame header = { .polls = polls, .mark = port->marks ? meter_mark(meter) : 0 };
	struct nic_frame frame = { .data = nic_take(port->nic) };
	uint8_t *body = frame.data + envelope_size(&envelope);

	if (port->retry_receiver)
		retry_receiver_status(port->retry_receiver, &header.status);

	uint32_t size = flit_frame_header_size(&header);
	uint32_t count =
		write_flits(port, body + size, (mtu - MIN(mtu, size)) / LINK_FLIT_SIZE, now);

	if (port->retry_sender) {
		header.ticket = port->retry_sender->ticket;
		header.serial = port->retry_sender->serial;
	}
	flit_frame_encode(&header, body);
	frame.length = envelope_write(&envelope, frame.data, size + count * LINK_FLIT_SIZE);
	meter->open.frames += port->marks;
	if (count)
		port_count_data(port, frame.length);
	port->counters[PORT_FLIT_FRAMES_SENT]++;
	port_transmit(port, frame, now);
}

static bool send_flits(struct port *port, uint32_t mtu, uint64_t now)
{
	unsigned sent = 0;

	feed(port);
	for (; sent < PORT_DRAIN_BATCH && retry_sender_has_flit(port->retry_sender) &&
	       port_wire_is_free(port, now) && port_has_slot(port);
	     sent++)
		send_frame(port, mtu, false, now);
	if (port_has_slot(port) && retry_sender_poll(port->retry_sender, now))
		send_frame(port, 0, true, now);
	return sent;
}

bool protection_has_room(const struct ports *ports, const struct port *port)
{
	return port->health.pact.state == PACT_RUNNING &&
	       port->queues.total < (ports->tables->is_switch ? BACKLOG_LOW_SWITCH : BACKLOG_LOW);
}

bool protection_send(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];
	bool busy = false;

	if (port->retry_sender) {
		busy = send_flits(port, ports->outlook.mtu[number], now);
		if (protection_has_room(ports, port))
			port->allowance = PORT_ALLOWANCE;
		ports->stale |= port->health.pact.state == PACT_CLOSING && protection_is_idle(port);
	} else if (port->holds) {
		/* Protection has ended, and no frame may pass those that have waited for that. */
		busy = port_drain(port, now);
		port->holds = port->queues.total;
		ports->stale |= !port->holds;
	}
	if (port->retry_receiver && retry_receiver_owes_status(port->retry_receiver) &&
	    port_has_slot(port))
		send_frame(port, 0, false, now);
	return busy;
}

static uint64_t sender_deadline(const struct port *port, uint64_t now)
{
	bool waits = retry_sender_has_flit(port->retry_sender);

	for (unsigned vc = 0; vc < VC_COUNT; vc++)
		waits |= takes_from(port, vc);
	return waits ? port_wire_deadline(port, now) : retry_sender_deadline(port->retry_sender);
}

uint64_t protection_deadline(const struct port *port, uint64_t now)
{
	const struct retry_receiver *receiver = port->retry_receiver;

	if (receiver && retry_receiver_has_flits(receiver))
		return 0;
	if (!port->holds && !receiver)
		return NEVER;
	if (!port_has_slot(port))
		return now + PORT_RING_RETRY;
	if (port->retry_sender)
		return sender_deadline(port, now);
	return port->holds && port->queues.total ? port_wire_deadline(port, now) : NEVER;
}
