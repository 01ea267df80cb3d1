#include "ttpd/switch/shortcuts.h"

/* Reading the program's counts more often would only take their cache lines from it. */
#define COUNT_INTERVAL (2 * MSEC)
/* Long enough for the link's own counts to find a fault, or none. */
#define CLOSED_AFTER_LOSS (10 * SEC)

_Static_assert(SHORTCUT_PORTS == PORTS_MAX, "a port has the same number on both sides");

/* An unchanged word is not written, so that the program keeps its cache line. */
#define publish(field, value)                                                    \
	do {                                                                     \
		__typeof__(field) published = (value);                           \
		if ((field) != published)                                        \
			__atomic_store_n(&(field), published, __ATOMIC_RELEASE); \
	} while (0)

void shortcuts_init(struct shortcuts *shortcuts, const struct shortcut_maps *maps, uint64_t seed)
{
	*shortcuts =
		(struct shortcuts){ .sets = maps->sets, .shared = maps->ports, .random = seed };
	shortcuts->generation = random_next(&shortcuts->random) | 1;
}

/* What holds for both directions of a port. */
static const char *port_obstacle(const struct port *port)
{
	if (!port->nic || !port->accepts)
		return "it is not in service";
	if (port->nic->mode != NIC_NATIVE && port->nic->mode != NIC_ZERO_COPY)
		return "its driver does not run XDP";
	if (port->holds || port->retry_receiver)
		return "it is protected";
	if (port->plan->vlan)
		return "it is tagged";
	return port->capture ? "it is being captured" : NULL;
}

const char *shortcuts_obstacle(const struct shortcuts *shortcuts, const struct ports *ports,
			       unsigned number, uint64_t now)
{
	const struct port *port = &ports->port[number];
	const struct health *health = &port->health;
	const char *obstacle = port_obstacle(port);

	if (obstacle)
		return obstacle;
	if (!port->interface.xdp.sends)
		return "its driver sends no frames for XDP";
	if (port->interface.is_hardware && !port->interface.speed_mbps)
		return "its speed is unknown";
	if (port->pacer.byte_time || port->node_cap->byte_time)
		return "it is paced";
	if (!(ports->outlook.usable.active & port_bit(number)) || health->draining)
		return "it is not in use";
	if (now < shortcuts->port[number].closed_until || health_is_bad(health) ||
	    verdict_inquires(&health->verdict))
		return "it has lost frames";
	return port->queues.total || port->stuck ? "frames wait for it" : NULL;
}

static void publish_generation(struct shortcuts *shortcuts, const struct ports *ports,
			       unsigned number)
{
	publish(shortcuts->shared[number].generation,
		port_obstacle(&ports->port[number]) ? 0 : shortcuts->generation);
}

void shortcuts_forget(struct shortcuts *shortcuts, const struct ports *ports)
{
	shortcuts->generation = random_next(&shortcuts->random) | 1;
	for_each_bit(number, shortcuts->watched)
		publish_generation(shortcuts, ports, (unsigned)number);
}

void shortcuts_receive(struct shortcuts *shortcuts, unsigned in, const struct nic_frame *frames,
		       unsigned count)
{
	struct shortcut_ledger *ledger = &shortcuts->port[in];

	for (unsigned i = 0; i < count; i++)
		ledger->taken += get16(frames[i].data + FRAME_ETHERTYPE) == ETHERTYPE_TTP;
}

static bool is_current(const struct shortcut_way *way, uint64_t generation)
{
	return way->seal == shortcut_mix(shortcut_hash(&way->key, generation), way->action.word);
}

void shortcuts_teach(struct shortcuts *shortcuts, unsigned in, unsigned out,
		     const struct envelope *envelope)
{
	/* Base TTP tolerates no reordering at all, and the program writes no notes. */
	if (!envelope->extended || envelope->vlan || envelope->way_mtu ||
	    !shortcuts->shared[in].generation)
		return;

	struct shortcut_key key = shortcut_key(envelope->packet - FRAME_PACKET, in);
	uint64_t hash = shortcut_hash(&key, shortcuts->generation);
	struct shortcut_way *ways = shortcuts->sets[shortcut_set_of(hash)].ways;
	union shortcut_action action;

	if (shortcut_matches(&ways[0], &key, hash, &action) ||
	    shortcut_matches(&ways[1], &key, hash, &action))
		return;
	action = (union shortcut_action){ 0 };
	action.out = (uint8_t)out;
	memcpy(action.to_mac, &envelope->to_mac, MAC_SIZE);
	if (is_current(&ways[0], shortcuts->generation))
		ways[1] = ways[0];
	ways[0] = (struct shortcut_way){ key, action, shortcut_mix(hash, action.word) };
}

static uint64_t news_of(const __u64 *count, uint64_t *known)
{
	uint64_t news = __atomic_load_n(count, __ATOMIC_RELAXED) - *known;

	*known += news;
	return news;
}

static void count_sent(struct port *port, const struct shortcut_port *shared,
		       struct shortcut_ledger *ledger)
{
	struct meter *meter = &port->health.meter;
	uint64_t frames = 0, bytes = news_of(&shared->sent_bytes, &ledger->sent_bytes);

	for (unsigned colour = 0; colour <= SHORTCUT_UNMARKED; colour++) {
		uint64_t news = news_of(&shared->sent[colour], &ledger->sent[colour]);

		frames += news;
		if (colour != SHORTCUT_UNMARKED)
			meter_add_unwatched(meter, colour, (uint32_t)news);
		else
			ledger->exposed += news;
	}
	meter->open.data += (uint32_t)frames;
	meter->open.data_bytes += bytes + frames * PACER_FRAME_OVERHEAD;
	port->data_sent += frames;
	port->counters[PORT_TX_FRAMES] += frames;
	port->counters[PORT_TX_BYTES] += bytes;
	port->counters[PORT_FORWARDED] += frames;
	port->counters[PORT_FORWARDED_IN_XDP] += frames;
}

/*
 * A driver drops the program's frames without a word. A managed neighbour's receipts show that, and
 * else the interface's count must do. The worker then takes over, and tells driver from cable.
 */
static void count_lost(struct port *port, struct shortcut_ledger *ledger, uint64_t now)
{
	uint32_t dropped = port->interface.tx_dropped - ledger->tx_dropped;
	uint64_t lost = port->health.meter.unwatched_lost + MIN(dropped, ledger->exposed);

	port->health.meter.unwatched_lost = 0;
	ledger->tx_dropped = port->interface.tx_dropped;
	if (dropped)
		ledger->exposed = 0;
	if (!lost)
		return;
	port->counters[PORT_DROP_IN_XDP] += lost;
	ledger->closed_until = now + CLOSED_AFTER_LOSS;
}

/* What a full ring has dropped will never be taken. Hellos were among it, and those do not count.
 */
static void write_off(struct nic *nic, const struct shortcut_port *shared,
		      struct shortcut_ledger *ledger)
{
	uint32_t diverted = __atomic_load_n(&shared->diverted, __ATOMIC_RELAXED);
	struct nic_drops drops;

	if (diverted == ledger->taken)
		return;
	nic_drops(nic, &drops);
	ledger->taken += (uint32_t)(drops.rx_ring_full + drops.rx_no_buffer - ledger->overruns);
	ledger->overruns = drops.rx_ring_full + drops.rx_no_buffer;
	diverted = __atomic_load_n(&shared->diverted, __ATOMIC_RELAXED);
	if ((int32_t)(diverted - ledger->taken) < 0)
		ledger->taken = diverted;
}

void shortcuts_begin_turn(struct shortcuts *shortcuts, struct ports *ports, uint64_t now)
{
	if (now < shortcuts->next_count)
		return;
	shortcuts->next_count = now + COUNT_INTERVAL;
	for_each_bit(number, ports->tables->ports) {
		struct port *port = &ports->port[number];
		const struct shortcut_port *shared = &shortcuts->shared[number];
		struct shortcut_ledger *ledger = &shortcuts->port[number];
		uint64_t received = news_of(&shared->received, &ledger->received);

		port->counters[PORT_RX_FRAMES] += received;
		port->counters[PORT_RX_BYTES] +=
			news_of(&shared->received_bytes, &ledger->received_bytes);
		if (received)
			ports->stale |= link_alive(&port->link);
		count_sent(port, shared, ledger);
		count_lost(port, ledger, now);
		if (port->nic)
			write_off(port->nic, shared, ledger);
	}
}

static void publish_output(struct shortcuts *shortcuts, const struct ports *ports, unsigned number,
			   uint64_t now)
{
	const struct port *port = &ports->port[number];
	struct shortcut_port *shared = &shortcuts->shared[number];
	struct pacer wire = { 0 };

	if (port->interface.is_hardware)
		pacer_set_rate(&wire, port->interface.speed_mbps);
	publish(shared->byte_time, wire.byte_time);
	publish(shared->longest, ports->outlook.mtu[number] + ETHERNET_HEADER);
	publish(shared->mark, port->marks ? meter_mark(&port->health.meter) : 0);
	/* The kernel takes a frame out of a zero-copy buffer into a single page. */
	publish(shared->chains,
		port->nic && port->nic->mode == NIC_NATIVE && port->interface.xdp.sends_chains);
	publish(shared->ifindex,
		shortcuts_obstacle(shortcuts, ports, number, now) ? 0 : port->interface.ifindex);
}

void shortcuts_end_turn(struct shortcuts *shortcuts, const struct ports *ports, uint64_t now)
{
	uint64_t numbers = shortcuts->watched | ports->open;

	/* A new socket will not bring what was meant for the last. */
	for_each_bit(number, ports->open & ~shortcuts->watched) {
		shortcuts->port[number].taken =
			__atomic_load_n(&shortcuts->shared[number].diverted, __ATOMIC_RELAXED);
		shortcuts->port[number].overruns = 0;
	}
	shortcuts->watched = ports->open;
	/* First, so that no frame passes one that has just moved from a socket to a queue. */
	for_each_bit(number, numbers)
		publish_output(shortcuts, ports, (unsigned)number, now);
	for_each_bit(number, numbers) {
		publish_generation(shortcuts, ports, (unsigned)number);
		publish(shortcuts->shared[number].settled, shortcuts->port[number].taken);
	}
}
