#include "ttpd/port/ports.h"

#include <errno.h>
#include <stdio.h>

#include "ttpd/port/protection.h"
#include "ttpd/port/repair.h"
#include "ttpd/port/vetting.h"

/* Where announcements serve only learning switches, which forget a MAC after minutes. */
#define REFRESH_INTERVAL (30 * SEC)
/* A new port's announcements come quickly, at twice the distance each time, since some get lost. */
#define FIRST_REPEAT  (100 * MSEC)
#define QUICK_REPEATS 5
/* Newcomers answered in one tick. The others ask again. */
#define ANSWERS_MAX 128
/* The least that is believed of a neighbour: a full base payload must fit. */
#define MTU_MIN 1100

static const struct mac broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static void add_nic_drops(struct nic *nic, uint64_t *counters)
{
	struct nic_drops drops;

	nic_drops(nic, &drops);
	counters[PORT_DROP_RX_RING_FULL] += drops.rx_ring_full;
	counters[PORT_DROP_RX_NO_BUFFER] += drops.rx_no_buffer;
	counters[PORT_DROP_TOO_LONG] += drops.rx_too_long;
	counters[PORT_DROP_TX_INVALID] += drops.tx_invalid;
	counters[PORT_DROP_TX_REFUSED] += drops.tx_refused;
}

void ports_read_counters(struct ports *ports, unsigned number, uint64_t *counters)
{
	const struct port *port = &ports->port[number];

	memcpy(counters, port->counters, sizeof(port->counters));
	if (port->nic)
		add_nic_drops(port->nic, counters);
}

static void retire(struct ports *ports, struct port *port)
{
	for (unsigned counter = 0; counter < PORT_COUNTER_COUNT; counter++)
		ports->retired[counter] += port->counters[counter];
	memset(port, 0, sizeof(*port));
}

void ports_configure(struct ports *ports, const struct tables *tables, uint64_t now)
{
	const struct tables *old = ports->tables;

	for_each_bit(number, old ? old->ports : 0)
		if (strcmp(old->port[number].name, tables->port[number].name) != 0)
			retire(ports, &ports->port[number]);
	for_each_bit(number, tables->ports) {
		struct port *port = &ports->port[number];
		const struct port_plan *plan = &tables->port[number];

		if (!port->plan)
			port->condition = LINK_NO_CARRIER;
		else if (old && (old->id != tables->id || port->plan->vlan != plan->vlan))
			port->announcer = (struct announcer){ 0 };
		if (!port->plan || port->plan->link.id != plan->link.id)
			health_reset(&port->health, now);
		port->health.policy = &tables->health;
		port->health.orders = plan->orders;
		port->health.always_protected = plan->protect;
		port->plan = plan;
		port->mac = mac_of_port(tables->id, plan->index);
		port->node_cap = &ports->node_cap;
		port->link.guarded =
			tables->link_keys.strict && plan->link.expect != EXPECT_NOTHING;
		link_configure(&port->link, &plan->link, ports->instance);
	}
	pacer_set_rate(&ports->node_cap, tables->rate_mbps);
	ports->tables = tables;
	ports->next_tick = MIN(ports->next_tick, now + tables->hello_ms * MSEC);
	ports->stale = ports->news = true;
}

static void update_carrier(struct ports *ports, struct port *port)
{
	port->tester.interrupted |= !port->nic || !port->interface.carrier;
	port->link.paused = !port->nic;
	link_set_carrier(&port->link,
			 (port->nic || port->interface.reopening) && port->interface.carrier);
	ports->stale = ports->news = true;
}

void ports_set_nic(struct ports *ports, unsigned number, struct nic *nic)
{
	struct port *port = &ports->port[number];

	if (port->nic) {
		protection_close(port);
		ports->protecting &= ~port_bit(number);
		port_purge(port);
		add_nic_drops(port->nic, port->counters);
	}
	port->nic = nic;
	port->announcer = (struct announcer){ 0 };
	port->refused = port->stuck = false;
	ports->open = nic ? ports->open | port_bit(number) : ports->open & ~port_bit(number);
	update_carrier(ports, port);
}

void ports_set_interface(struct ports *ports, unsigned number,
			 const struct port_interface *interface)
{
	struct port *port = &ports->port[number];

	if (port->interface.mtu != interface->mtu) {
		port->announcer.port_due = 0;
		port->link.hello_wanted = true;
	}
	port->interface = *interface;
	update_carrier(ports, port);
}

uint16_t ports_own_mtu(const struct ports *ports, const struct port *port)
{
	return (uint16_t)MIN(MIN(port->interface.mtu, port->nic->mtu), ports->tables->mtu);
}

static struct hello introduction(const struct ports *ports, const struct port *port)
{
	struct hello hello = {
		.flags = ports->tables->is_switch ? HELLO_SWITCH : 0,
		.id = ports->tables->id,
		.instance = ports->instance,
		.mtu = ports_own_mtu(ports, port),
	};

	snprintf(hello.node, sizeof(hello.node), "%s", ports->tables->name);
	snprintf(hello.port, sizeof(hello.port), "%s", port->plan->name);
	return hello;
}

static void send_hello(struct ports *ports, struct port *port, const struct hello *hello,
		       struct mac from, struct mac to, uint64_t now)
{
	struct envelope envelope = { .kind = ENVELOPE_HELLO, .from_mac = from, .to_mac = to };
	uint8_t bytes[HELLO_SIZE_MAX];
	uint32_t length = hello_encode(hello, bytes);

	if (hello->stamped)
		vetting_stamp(ports, port, bytes);
	port_send_copy(port, &envelope, bytes, length, now);
	port->counters[PORT_HELLOS_SENT]++;
}

static void announce(struct ports *ports, struct port *port, struct mac from, struct mac to,
		     uint8_t flags, uint64_t now)
{
	struct hello hello = introduction(ports, port);

	hello.type = HELLO_ANNOUNCE;
	hello.flags |= flags;
	send_hello(ports, port, &hello, from, to, now);
}

static void announce_if_due(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];
	struct announcer *announcer = &port->announcer;
	bool standalone = ports->tables->standalone;

	if (!port->link.carrier || !(standalone || port->plan->network)) {
		*announcer = (struct announcer){ 0 };
		return;
	}
	if (now >= announcer->port_due) {
		bool is_new = announcer->repeats < QUICK_REPEATS;

		announce(ports, port, port->mac, broadcast, is_new ? HELLO_SOLICIT : 0, now);
		announcer->port_due = now + (standalone ? ANNOUNCE_INTERVAL : REFRESH_INTERVAL);
		if (is_new) {
			announcer->port_due = now + (FIRST_REPEAT << announcer->repeats++);
			announcer->node_due = 0;
		}
	}
	if (ports->outlook.base_port[number] != number || ports->tables->is_switch) {
		announcer->node_due = 0;
	} else if (now >= announcer->node_due) {
		announce(ports, port, mac_of_node(ports->tables->id), broadcast, 0, now);
		announcer->node_due = now + REFRESH_INTERVAL;
	}
}

static void hear_own_announcement(struct ports *ports, unsigned number, const struct hello *hello)
{
	int sibling = tables_port(ports->tables, hello->port);

	if (hello->instance != ports->instance || sibling < 0) {
		ports->port[number].counters[PORT_DROP_FORGED]++;
		return;
	}
	ports->port[number].siblings[0] |= port_bit((unsigned)sibling);
	ports->port[sibling].siblings[0] |= port_bit(number);
	ports->stale = true;
}

bool ports_hear(struct ports *ports, unsigned number, const struct envelope *envelope,
		struct hello *hello, uint64_t now)
{
	const struct tables *tables = ports->tables;
	struct port *port = &ports->port[number];

	if (tester_hear(ports, port, envelope))
		return false;

	int err = hello_decode(hello, envelope->packet, envelope->length);

	/* To any other address it would cross bridges, and let any host lower our MTU. */
	if (!err && hello->type == HELLO_LINK && !mac_equal(&envelope->to_mac, &MAC_NEAREST_BRIDGE))
		err = -EBADMSG;
	if (err) {
		port->counters[err == -EBADMSG ? PORT_DROP_HELLO : PORT_DROP_HELLO_VERSION]++;
		return false;
	}
	port->counters[PORT_HELLOS_RECEIVED]++;
	hello->mtu = MAX(hello->mtu, MTU_MIN);
	if (tables->quiet)
		return false;
	if (hello->type == HELLO_LINK &&
	    vetting_admits_hello(ports, port, hello, envelope->packet) &&
	    repair_hear(ports, port, hello, now))
		ports->stale = ports->news = true;
	if (hello->type != HELLO_ANNOUNCE || !tables->standalone || !hello->id ||
	    !mac_is_port(&envelope->from_mac) || mac_id(&envelope->from_mac) != hello->id)
		return false;
	if (hello->id == tables->id) {
		hear_own_announcement(ports, number, hello);
		return false;
	}
	if (hello->flags & HELLO_SOLICIT && port->announcer.answers++ < ANSWERS_MAX)
		announce(ports, port, port->mac, envelope->from_mac, 0, now);
	return true;
}

static void tick(struct ports *ports, uint64_t now)
{
	bool new_period = now >= ports->next_sibling_period;

	for_each_bit(number, ports->open) {
		struct port *port = &ports->port[number];
		bool heard = port->link.heard, claimed = port->link.claim.life_ms;

		link_tick(&port->link, (now - ports->next_tick) / MSEC);
		health_tick(&port->health, (uint32_t)port->nic->tx_refused, now);
		protection_tick(ports, port);
		freshness_tick(&port->freshness, ports->tables->hello_ms);
		ports->news |= heard != port->link.heard || (claimed && !port->link.claim.life_ms);
		port->announcer.answers = 0;
		if (new_period) {
			port->siblings[1] = port->siblings[0];
			port->siblings[0] = 0;
		}
	}
	ports->flush_relayed = false;
	if (new_period)
		ports->next_sibling_period = now + 2 * ANNOUNCE_INTERVAL;
	ports->next_tick = now + ports->tables->hello_ms * MSEC;
}

static void update_condition(struct ports *ports, struct port *port, uint64_t now)
{
	enum link_condition condition =
		health_follow(&port->health, &port->link, &port->findings, now);

	port->accepts = link_accepts(&port->link);
	if (condition == port->condition)
		return;
	port->counters[PORT_LINK_FAILURES] += port->condition == LINK_UP;
	if (condition == LINK_NO_CARRIER)
		port->siblings[0] = port->siblings[1] = 0;
	port->condition = condition;
	ports->news = true;
}

static void find_outlook(struct ports *ports, struct outlook *outlook, uint64_t now)
{
	memset(outlook, 0, sizeof(*outlook));
	repair_review(ports, outlook, now);
	for_each_bit(number, ports->open) {
		const struct port *port = &ports->port[number];
		uint64_t network = port->plan->network | port->siblings[0] | port->siblings[1];
		uint64_t able = usable_among(&outlook->usable, network | port_bit(number));
		uint16_t mtu = ports_own_mtu(ports, port);

		if (able & outlook->receiving)
			able &= outlook->receiving;
		outlook->base_port[number] =
			(uint8_t)(able ? (unsigned)__builtin_ctzll(able) : number);
		outlook->mtu[number] = port->link.heard ? MIN(mtu, port->link.neighbour.mtu) : mtu;
		if (outlook->mtu[number] < ports->tables->mtu)
			outlook->narrow |= usable_in_use(&outlook->usable) & port_bit(number);
	}
}

static void speak(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];
	struct hello hello = introduction(ports, port);

	hello.stamped = vetting_stamps(ports);
	repair_speak(ports, port, &hello, now);
	protection_speak(port, &hello);
	/* From the interface's own MAC, which it has before the node has an id. */
	if (link_next_hello(&port->link, &hello))
		send_hello(ports, port, &hello, port->interface.mac, MAC_NEAREST_BRIDGE, now);
	announce_if_due(ports, number, now);
}

void ports_take_leave(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];

	if (!port->nic || ports->tables->quiet)
		return;
	link_take_leave(&port->link);
	speak(ports, number, now);
	nic_flush(port->nic);
}

bool ports_review(struct ports *ports, uint64_t now)
{
	struct outlook outlook;

	ports->stale = false;
	if (now >= ports->next_tick)
		tick(ports, now);
	for_each_bit(number, ports->tables->ports)
		update_condition(ports, &ports->port[number], now);
	find_outlook(ports, &outlook, now);
	protection_review(ports, now);

	bool changed = memcmp(&outlook, &ports->outlook, sizeof(outlook)) != 0;

	ports->outlook = outlook;
	ports->news |= changed;
	for_each_bit(number, ports->tables->quiet ? 0 : ports->open)
		speak(ports, (unsigned)number, now);
	repair_pulse(ports, now);
	return changed;
}
