#include "ttpd/port/repair.h"

#include "ttpd/port/detours.h"
#include "ttpd/port/protection.h"
#include "ttpd/port/vetting.h"

/* Switches that news of a flush, and a search for corruption, pass at most. */
#define FLUSH_HOPS 3
#define TRACE_HOPS 6
#define TRACE_TIME (2 * SEC)
/* Between searches from one port: for any source, and for the same. */
#define TRACE_PAUSE	 (1 * SEC)
#define TRACE_PAUSE_SAME (10 * SEC)
#define DRIVER_RETEST	 (2 * MSEC)
#define DRAIN_CHECK	 (10 * MSEC)

static void describe(struct ports *ports, struct ladder *ladder)
{
	const struct tables *tables = ports->tables;

	*ladder = (struct ladder){ .ports = tables->ports,
				   .spares = tables->spares,
				   .high_priority = tables->high_priority };
	for_each_bit(number, tables->ports) {
		struct port *port = &ports->port[number];
		uint64_t bit = port_bit(number);
		bool managed = port->plan->link.expect == EXPECT_MANAGED;

		ladder->health[number] = &port->health;
		ladder->bundle[number] = port->plan->bundle;
		if (port->condition == LINK_SILENT || port->condition == LINK_UNHEARD)
			ladder->doubtful |= bit;
		ladder->unmanaged |= managed ? 0 : bit;
		ladder->speaks |= !managed || tables->id < port->plan->link.id ? bit : 0;
		ladder->to_endpoint |= port->link.neighbour.flags & HELLO_SWITCH ? 0 : bit;
	}
}

static void start_flush(struct ports *ports, uint8_t hops)
{
	if (ports->tables->is_switch && hops)
		ports->flush = (struct relay){ ports->flush.serial + 1, hops };
}

void repair_review(struct ports *ports, struct outlook *outlook, uint64_t now)
{
	const struct tables *tables = ports->tables;
	const struct usable *before = &ports->outlook.usable;
	struct usable *usable = &outlook->usable, inbound;
	struct ladder ladder;
	unsigned steps = ports->steps.count;

	describe(ports, &ladder);
	ladder_choose(&ladder, HEADING_OUT, before, usable);
	ladder_choose(&ladder, HEADING_IN, &ports->inbound, &inbound);
	ports->inbound = inbound;
	outlook->receiving = usable_in_use(&inbound);
	for_each_bit(number, usable->alive)
		if (ports->port[number].health.measures)
			detours_add(outlook, (unsigned)number,
				    &ports->port[number].link.neighbour.detours);

	uint64_t needed = detours_needed(tables, outlook, ladder_sound(&ladder, usable));

	ladder_climb(&ladder, usable, &inbound, needed, &ports->steps, now);
	ports->news |= steps != ports->steps.count;
	if (usable_in_use(before) & ~usable->alive)
		start_flush(ports, FLUSH_HOPS);
	if (tables->is_switch) {
		struct detour_list list;

		detours_list(tables, outlook, &list);
		ports->detours_serial += !detour_list_equal(&list, &ports->detours);
		ports->detours = list;
	}
	for_each_bit(number, tables->ports) {
		struct port *port = &ports->port[number];

		port->marks = port->health.measures;
		pacer_set_rate(&port->pacer,
			       lower_rate(port->plan->rate_mbps, port->health.throttle.rate_mbps));
	}
}

static void send_probe(struct ports *ports, struct port *port, struct link_probe probe,
		       uint64_t now)
{
	const struct envelope envelope = { .kind = ENVELOPE_HELLO,
					   .vlan = port->plan->vlan,
					   .from_mac = port->interface.mac,
					   .to_mac = MAC_NEAREST_BRIDGE };
	uint8_t *buffer = nic_take(port->nic);

	probe.stamped = vetting_stamps(ports) && probe.length >= LINK_PROBE_STAMPED;
	link_probe_encode(&probe, buffer + envelope_size(&envelope));
	if (probe.stamped)
		vetting_stamp(ports, port, buffer + envelope_size(&envelope));
	port_transmit(port,
		      (struct nic_frame){ buffer, envelope_write(&envelope, buffer, probe.length) },
		      now);
	port->counters[PORT_LINK_PROBES_SENT]++;
}

void repair_test_driver(struct ports *ports, struct port *port, uint64_t now)
{
	struct nic *nic = port->nic;

	port->refusals = nic->tx_refused;
	if (!port->health.up || port->plan->link.expect == EXPECT_ANYONE ||
	    now < port->driver_test_at)
		return;
	port->driver_test_at = now + DRIVER_RETEST;
	if (nic->in_flight || !port_has_slot(port))
		return;
	send_probe(ports, port, (struct link_probe){ .length = LINK_PROBE_MIN }, now);
	nic_flush(nic);

	bool refusing = nic->tx_refused != port->refusals;

	port->refusals = nic->tx_refused;
	ports->stale |= refusing != port->health.refusing;
	port->health.refusing = refusing;
}

/* Returns when the port is next due. */
static uint64_t pulse(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];
	struct pulser *pulser = &port->health.pulser;
	struct probe_demand demand = health_demand(&port->health, now);
	struct pulse probes;

	demand.mtu = ports->outlook.mtu[number];
	demand.link_mbps = lower_rate(lower_rate(port->plan->rate_mbps, ports->tables->rate_mbps),
				      port->health.throttle.rate_mbps);
	demand.link_mbps = lower_rate(demand.link_mbps, port->interface.speed_mbps);
	if (pulser_deadline(pulser, &demand) <= now) {
		pulser_pulse(pulser, &demand, &probes, now);
		/* Some of the ring is left for hellos. */
		for (unsigned i = 0; i < probes.count && port_has_slot(port) &&
				     port->nic->in_flight < PORT_DATA_DEPTH + PULSE_MAX;
		     i++)
			send_probe(ports, port,
				   health_next_probe(&port->health, probes.length[i],
						     probes.length[i] == demand.mtu),
				   now);
	}
	return pulser_deadline(pulser, &demand);
}

void repair_pulse(struct ports *ports, uint64_t now)
{
	ports->next_pulse = NEVER;
	for_each_bit(number, ports->open) {
		struct port *port = &ports->port[number];
		struct health *health = &port->health;
		uint64_t due = NEVER;

		if (health->refusing) {
			repair_test_driver(ports, port, now);
			due = port->driver_test_at;
		} else if (health->measures && health->up) {
			due = pulse(ports, (unsigned)number, now);
		}
		if (port->tester.plan.id)
			due = MIN(due, tester_pulse(ports, (unsigned)number, now));
		if (health->draining && !health->flushed) {
			health_drain(health, port->data_sent,
				     port->queues.total || port->stuck || port->others_wait ||
					     !protection_is_idle(port),
				     now);
			ports->stale |= health->flushed;
			due = MIN(due, health->flushed ? now : now + DRAIN_CHECK);
		}
		ports->next_pulse = MIN(ports->next_pulse, due);
	}
}

void repair_speak(struct ports *ports, struct port *port, struct hello *hello, uint64_t now)
{
	struct bulletin *bulletin = &hello->bulletin;

	if (port->plan->link.expect != EXPECT_MANAGED)
		return;
	hello->has_bulletin = true;
	health_bulletin(&port->health, bulletin, now);
	bulletin->flush = ports->flush;
	bulletin->trace = port->trace.relay;
	bulletin->suspect = port->trace.suspect;
	if (ports->tables->is_switch)
		hello->detours = ports->detours;

	const uint8_t gist[sizeof(port->gist)] = {
		(uint8_t)bulletin->flags,  (uint8_t)(bulletin->flags >> 8),
		bulletin->reading.session, bulletin->reading.heard_session,
		bulletin->flush.serial,	   bulletin->trace.serial,
		ports->detours_serial,	   (uint8_t)bulletin->evidence.fault,
	};

	if (port->health.measures && memcmp(gist, port->gist, sizeof(gist)) != 0) {
		link_hurry(&port->link);
		ports->news = true;
	}
	memcpy(port->gist, gist, sizeof(gist));
}

static void trace(struct ports *ports, struct port *port, uint32_t source, uint8_t hops,
		  uint64_t now)
{
	uint64_t pause = source == port->trace.suspect ? TRACE_PAUSE_SAME : TRACE_PAUSE;

	if (!port->health.measures || (port->trace.at && now - port->trace.at < pause))
		return;
	port->trace = (struct trace){ { port->trace.relay.serial + 1, hops }, source, now };
	ports->stale = true;
}

void ports_suspect(struct ports *ports, unsigned number, uint32_t source, uint64_t now)
{
	trace(ports, &ports->port[number], source, TRACE_HOPS, now);
}

void repair_suspect_cable(struct ports *ports, struct port *port, uint64_t now)
{
	trace(ports, port, 0, 1, now);
}

/* Frames from a source come by the ports that lead to it. */
static void follow_trace(struct ports *ports, struct port *port, uint64_t now)
{
	const struct bulletin *heard = &port->health.heard;
	const struct destination *source = tables_find(ports->tables, heard->suspect);
	uint8_t hops = MIN(heard->trace.hops, TRACE_HOPS);

	port->health.traced_until = now + TRACE_TIME;
	if (ports->tables->is_switch && source && hops > 1)
		for_each_bit(number, source->ports & ports->outlook.receiving)
			trace(ports, &ports->port[number], heard->suspect, hops - 1, now);
}

static void follow_flush(struct ports *ports, const struct relay *flush)
{
	ports->replay |= !ports->tables->is_switch;
	if (!ports->flush_relayed && flush->hops)
		start_flush(ports, MIN(flush->hops, FLUSH_HOPS) - 1);
	ports->flush_relayed = true;
}

bool repair_hear(struct ports *ports, struct port *port, const struct hello *hello, uint64_t now)
{
	struct health *health = &port->health;
	struct host_counts host = { .rx_overruns = port->rx_overruns,
				    .tx_refused = (uint32_t)port->nic->tx_refused };
	const struct bulletin before = health->heard;
	bool known = health->measures && hello->instance == health->neighbour_instance;
	bool news = !detour_list_equal(&hello->detours, &port->link.neighbour.detours);

	if (hello->has_bulletin)
		host.rx_overruns += nic_tally(port->nic, &host.tally);
	news |= link_hear(&port->link, hello);
	news |= pact_hear(&health->pact, &hello->terms);
	news |= health_hear(health, &port->link, &host, now);
	if (!known || !health->measures)
		return news;
	if (health->heard.flush.serial != before.flush.serial) {
		follow_flush(ports, &health->heard.flush);
		news = true;
	}
	if (health->heard.trace.serial != before.trace.serial) {
		follow_trace(ports, port, now);
		news = true;
	}
	return news;
}

bool repair_hear_probe(struct ports *ports, struct port *port, const struct envelope *envelope)
{
	struct link_probe probe;

	if (envelope->length < LINK_PROBE_MIN ||
	    !frame_is_link_probe(ETHERTYPE_HELLO, envelope->packet))
		return false;

	bool intact = link_probe_decode(&probe, envelope->packet, envelope->length);
	enum probe_standing standing =
		intact ? vetting_judge_probe(ports, port, &probe, envelope->packet) : PROBE_REFUSED;

	port->counters[intact ? PORT_LINK_PROBES_RECEIVED : PORT_DROP_LINK_PROBE]++;
	if (!port->health.measures)
		return true;
	if (!intact)
		health_hear_damage(&port->health, &probe, envelope->packet, envelope->length);
	if (standing == PROBE_OVERTAKEN)
		meter_probe_arrived(&port->health.meter, probe.mark, probe.length, true);
	else if (health_hear_probe(&port->health, &probe, standing == PROBE_NEW))
		ports->stale = true;
	return true;
}

void ports_reset(struct ports *ports, unsigned number, uint64_t now)
{
	health_reset(&ports->port[number].health, now);
	ports->port[number].findings = (struct findings){ 0 };
	ports->stale = ports->news = true;
}

bool ports_stop(struct ports *ports)
{
	bool drained = true;

	for_each_bit(number, ports->open) {
		struct health *health = &ports->port[number].health;

		ports->stale |= !health->stopping;
		health->stopping = true;
		drained &= health_is_drained(health);
	}
	return drained;
}
