#include "tests/unit/cable_rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "ttpd/port/protection.h"
#include "ttpd/port/repair.h"
#include "ttpd/port/vetting.h"

#define TURN	    MSEC
#define MTU	    1500
#define BUFFER_SIZE 1536
#define SKEW_TURNS  64

struct rig_nic {
	struct nic nic;
	struct mark_counts arrived;
	uint8_t buffers[NIC_TX_BUFFERS][BUFFER_SIZE];
};

/* Data is only ever counted, so its marks are all that is kept of it. */
struct rig_flight {
	struct mark_counts due[SKEW_TURNS][2][RIG_LINKS_MAX];
};

static uint32_t tally(struct nic *nic, struct mark_counts *counts)
{
	*counts = container_of(nic, struct rig_nic, nic)->arrived;
	return 0;
}

/* Frames leave at the end of each turn. */
static bool flush(struct nic *nic UNUSED)
{
	return true;
}

static const struct nic_backend backend = { .flush = flush, .tally = tally };

static bool chance(struct rig *rig, uint32_t ppm)
{
	return ppm && random_next(&rig->random) % PPM < ppm;
}

static void plan_end(struct rig *rig, unsigned side, uint64_t spares)
{
	struct rig_end *end = &rig->end[side];
	uint64_t all = port_bit(rig->links) - 1;

	end->peer = (struct destination){ .id = 2 - side, .pod = 1, .ports = all };
	end->tables = (struct tables){ .id = 1 + side,
				       .mtu = MTU,
				       .hello_ms = HELLO_MS_DEFAULT,
				       .misses = MISSES_DEFAULT,
				       .health = HEALTH_POLICY_DEFAULT,
				       .ports = all,
				       .spares = spares,
				       .destinations = &end->peer,
				       .destination_count = 1 };
	/* Flits need frames that are real, and `load` is only ever counted. */
	end->tables.health.auto_protect = false;
	for_each_bit(port, all) {
		struct port_plan *plan = &end->tables.port[port];

		plan->bundle = all;
		plan->link = (struct link_plan){ .expect = EXPECT_MANAGED,
						 .id = end->peer.id,
						 .hello_ms = HELLO_MS_DEFAULT,
						 .misses = MISSES_DEFAULT };
		snprintf(plan->name, sizeof(plan->name), "p%u", (unsigned)port);
		snprintf(plan->link.port, sizeof(plan->link.port), "p%u", (unsigned)port);
	}
}

static struct rig_nic *create_nic(void)
{
	struct rig_nic *made = calloc(1, sizeof(*made));

	if (!made)
		abort();
	made->nic.backend = &backend;
	made->nic.mtu = MTU;
	for (unsigned i = 0; i < NIC_TX_BUFFERS; i++)
		nic_give_back(&made->nic, made->buffers[i]);
	return made;
}

struct rig *rig_create(unsigned links, uint64_t spares, uint64_t seed)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	if (!rig || !(rig->flight = calloc(1, sizeof(*rig->flight))))
		abort();
	rig->seed = rig->random = seed;
	rig->now = 100 * SEC;
	rig->links = links;
	for (unsigned side = 0; side < 2; side++) {
		struct rig_end *end = &rig->end[side];

		plan_end(rig, side, spares);
		if (seed % 2)
			end->tables.link_keys =
				(struct keyring){ { { 1, "a secret" } }, 1, 1, true };
		end->ports.instance = 1 + side;
		ports_configure(&end->ports, &end->tables, rig->now);
		end->ports.next_tick = rig->now + random_next(&rig->random) % (100 * MSEC);
		for (unsigned port = 0; port < links; port++) {
			end->nics[port] = create_nic();
			ports_set_nic(&end->ports, port, &end->nics[port]->nic);
		}
	}
	for (unsigned port = 0; port < links; port++)
		rig_set_carrier(rig, port, true);
	return rig;
}

void rig_destroy(struct rig *rig)
{
	if (!rig)
		return;
	for (unsigned port = 0; port < rig->links; port++) {
		protection_close(&rig->end[0].ports.port[port]);
		protection_close(&rig->end[1].ports.port[port]);
		free(rig->end[0].nics[port]);
		free(rig->end[1].nics[port]);
	}
	tagger_close(&rig->end[0].ports.tagger);
	tagger_close(&rig->end[1].ports.tagger);
	free(rig->flight);
	free(rig);
}

void rig_set_carrier(struct rig *rig, unsigned port, bool carrier)
{
	for (unsigned side = 0; side < 2; side++)
		ports_set_interface(&rig->end[side].ports, port,
				    &(struct port_interface){ .carrier = carrier, .mtu = MTU });
}

void rig_set_keys(struct rig *rig, unsigned end, const struct keyring *ring)
{
	rig->end[end].tables.link_keys = *ring;
	ports_configure(&rig->end[end].ports, &rig->end[end].tables, rig->now);
}

void rig_restart(struct rig *rig, unsigned end)
{
	struct ports *ports = &rig->end[end].ports;
	uint32_t instance = ports->instance + 2;

	for (struct port *port = ports->port; port < ports->port + rig->links; port++) {
		protection_close(port);
		port_purge(port);
	}
	tagger_close(&ports->tagger);
	memset(ports, 0, sizeof(*ports));
	ports->instance = instance;
	ports->next_tick = rig->now;
	ports_configure(ports, &rig->end[end].tables, rig->now);
	for (unsigned port = 0; port < rig->links; port++) {
		ports_set_nic(ports, port, &rig->end[end].nics[port]->nic);
		ports_set_interface(ports, port,
				    &(struct port_interface){ .carrier = true, .mtu = MTU });
	}
}

void rig_order(struct rig *rig, unsigned end, unsigned port, struct orders orders)
{
	rig->end[end].tables.port[port].orders = orders;
	ports_configure(&rig->end[end].ports, &rig->end[end].tables, rig->now);
	ports_review(&rig->end[end].ports, rig->now);
}

/* It is the neighbour that talks nonsense, so the stamp is good. */
static void garble(struct rig *rig, struct ports *sender, unsigned port, uint8_t *body,
		   uint32_t length)
{
	struct hello hello;
	uint8_t noise[BULLETIN_SIZE];

	if (hello_decode(&hello, body, length) || hello.type != HELLO_LINK)
		return;
	bulletin_write(noise, &hello.bulletin);
	for (size_t i = 0; i < sizeof(noise); i++)
		if (chance(rig, PPM / 8))
			noise[i] = (uint8_t)random_next(&rig->random);
	bulletin_read(&hello.bulletin, &(struct reader){ .at = noise, .left = sizeof(noise) });
	hello_encode(&hello, body);
	if (hello.stamped)
		vetting_stamp(sender, &sender->port[port], body);
}

static void hear(struct rig *rig, struct ports *ports, unsigned number, struct nic_frame frame)
{
	struct envelope envelope;
	struct hello hello;

	envelope_parse(&envelope, frame.data, frame.length, 0);
	if (protection_wants(&envelope))
		protection_hear(ports, number, &envelope, rig->now);
	else if (!repair_hear_probe(ports, &ports->port[number], &envelope))
		ports_hear(ports, number, &envelope, &hello, rig->now);
}

void rig_inject(struct rig *rig, unsigned end, unsigned port, struct nic_frame frame)
{
	struct ports *ports = &rig->end[end].ports;
	struct mark_counts *counts = &rig->end[end].nics[port]->arrived;
	uint8_t *body = frame.data + ETHERNET_HEADER;
	unsigned ethertype = get16(body - 2), mark = frame_mark(ethertype, body);

	counts->frames[mark % MARK_COLOURS] += mark != 0;
	counts->full[mark % MARK_COLOURS] += (mark & MARK_FULL) != 0;
	ports->stale |= link_alive(&ports->port[port].link);
	if (ethertype == ETHERTYPE_HELLO)
		hear(rig, ports, port, frame);
}

static bool gets_through(struct rig *rig, struct rig_wire *wire, uint32_t length)
{
	pacer_set_rate(&wire->bottleneck, wire->mbps);
	if (chance(rig, wire->loss_ppm) || wire->bottleneck.free_at > rig->now + 2 * TURN ||
	    (wire->longest && length > wire->longest + ETHERNET_HEADER))
		return false;
	pacer_charge(&wire->bottleneck, length, rig->now);
	return true;
}

static void carry(struct rig *rig, unsigned side, unsigned port, struct nic_frame frame)
{
	struct rig_wire *wire = &rig->wire[side][port];
	struct rig_end *far = &rig->end[!side];
	uint8_t *body = frame.data + ETHERNET_HEADER;
	unsigned ethertype = get16(body - 2), mark = frame_mark(ethertype, body);
	bool is_data = ethertype == ETHERTYPE_TTP;
	uint64_t late = is_data ? random_next(&rig->random) % (wire->skew + 1) : 0;
	struct mark_counts *counts =
		late >= TURN ? &rig->flight->due[(rig->now + late) / TURN % SKEW_TURNS][!side][port]
			     : &far->nics[port]->arrived;

	if (rig->tap && !is_data)
		rig->tap(side, port, frame);
	if (is_data && chance(rig, wire->refuse_ppm)) {
		rig->end[side].nics[port]->nic.tx_refused++;
		return;
	}
	if (!far->ports.port[port].interface.carrier || !gets_through(rig, wire, frame.length))
		return;
	counts->frames[mark % MARK_COLOURS] += mark != 0;
	counts->full[mark % MARK_COLOURS] += (mark & MARK_FULL) != 0;
	if (chance(rig, wire->overflow_ppm))
		return;
	far->ports.stale |= link_alive(&far->ports.port[port].link);
	if (is_data && rig->receive)
		rig->receive(!side, frame);
	if (is_data)
		return;
	if (chance(rig, wire->corrupt_ppm))
		frame.data[frame.length - 8] ^= 1;
	if (wire->garble_bulletins)
		garble(rig, &rig->end[side].ports, port, body, frame.length - ETHERNET_HEADER);
	hear(rig, &far->ports, port, frame);
}

static void offer_load(struct rig *rig, struct ports *ports)
{
	const struct envelope envelope = { .kind = ENVELOPE_RAW, .extended = true };
	uint64_t usable = usable_among(&ports->outlook.usable, ports->open), turn = 0;

	for (unsigned left = usable ? (unsigned)(rig->load * TURN / SEC) : 0; left; left--) {
		turn = turn ? turn : usable;

		struct port *port = &ports->port[__builtin_ctzll(turn)];

		turn &= turn - 1;
		if (!port_has_room(port, rig->now))
			continue;

		struct nic_frame frame = { .data = nic_take(port->nic) };

		frame.length = envelope_write(&envelope, frame.data, MTU - envelope_overhead(0));
		port_send(port, frame, rig->now);
	}
}

static void serve_flits(struct rig *rig, unsigned side)
{
	struct ports *ports = &rig->end[side].ports;
	struct nic_frame frame;

	for_each_bit(number, ports->protecting) {
		struct port *port = &ports->port[number];

		while (port->retry_receiver && protection_unpack(ports, port, &frame))
			rig->receive(side, frame);
		protection_send(ports, (unsigned)number, rig->now);
	}
}

static void serve_port(struct rig *rig, unsigned side, unsigned port)
{
	struct rig_nic *own = rig->end[side].nics[port];
	struct mark_counts *due = &rig->flight->due[rig->now / TURN % SKEW_TURNS][side][port];

	for (unsigned colour = 0; colour < MARK_COLOURS; colour++)
		own->arrived.frames[colour] += due->frames[colour];
	*due = (struct mark_counts){ 0 };
	for (unsigned i = 0; i < own->nic.batched; i++) {
		carry(rig, side, port, own->nic.batch[i]);
		nic_give_back(&own->nic, own->nic.batch[i].data);
	}
	own->nic.batched = own->nic.in_flight = 0;
}

void rig_run(struct rig *rig, uint64_t duration)
{
	for (uint64_t until = rig->now + duration; rig->now < until; rig->now += TURN) {
		for (unsigned side = 0; side < 2; side++) {
			struct ports *ports = &rig->end[side].ports;

			if (ports->stale || rig->now >= ports->next_tick)
				ports_review(ports, rig->now);
			else if (rig->now >= ports->next_pulse)
				repair_pulse(ports, rig->now);
			offer_load(rig, ports);
			if (rig->offer)
				rig->offer(side);
			serve_flits(rig, side);
			for (unsigned port = 0; port < rig->links; port++)
				serve_port(rig, side, port);
		}
	}
}
