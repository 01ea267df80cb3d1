#include "ttpd/port/tester.h"

#include "ttpd/link/test_frame.h"
#include "ttpd/port/vetting.h"

/* In sixteenths of a link's rate. Even an idle link must have room for its hellos and probes. */
#define SHARE_IN_USE 1
#define SHARE_IDLE   14
#define SHARES	     16
/* For a port that tells no speed. */
#define ASSUMED_MBPS 1000

/* Frames leave in pulses, since a wake-up costs more than a frame. A late one catches up a little.
 */
#define PULSE_FRAMES   32
#define PULSE_INTERVAL (500 * USEC)
#define CATCH_UP       (2 * MSEC)

void tester_open(struct tester *tester, const struct test_plan *plan, uint64_t now)
{
	*tester = (struct tester){ .plan = *plan, .lease_until = now + TEST_LEASE };
	replay_start(&tester->seen, 0);
}

void tester_send(struct tester *tester, const struct test_load *load, uint64_t now)
{
	tester->load = *load;
	tester->sending = true;
	tester->began = tester->next_at = now;
}

static uint64_t share_of(uint32_t mbps, unsigned shares, uint16_t length)
{
	uint64_t bits = UINT64_C(8) * (NIC_HEADER + length + PACER_FRAME_OVERHEAD);

	return mbps ? mbps * UINT64_C(1000000) * shares / SHARES / bits : UINT64_MAX;
}

uint32_t tester_allowance(const struct ports *ports, unsigned number, uint16_t length)
{
	const struct port *port = &ports->port[number];
	bool in_use = usable_in_use(&ports->outlook.usable) & port_bit(number);
	const uint32_t limits[] = { port->plan->rate_mbps, port->interface.speed_mbps,
				    port->health.throttle.rate_mbps };
	uint64_t rate = in_use ? TEST_RATE_IN_USE : TEST_RATE_MAX;
	unsigned shares = in_use ? SHARE_IN_USE : SHARE_IDLE;

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		rate = MIN(rate, share_of(limits[i], shares, length));
	if (!port->plan->rate_mbps && !port->interface.speed_mbps)
		rate = MIN(rate, share_of(ASSUMED_MBPS, shares, length));
	/* The node's cap is shared with its other ports. */
	rate = MIN(rate, share_of(ports->tables->rate_mbps, SHARE_IN_USE, length));
	return (uint32_t)MAX(rate, 1);
}

static void send_frame(struct ports *ports, struct port *port, uint64_t now)
{
	struct tester *tester = &port->tester;
	const struct test_plan *plan = &tester->plan;
	const struct envelope envelope = {
		.kind = ENVELOPE_HELLO,
		.vlan = port->plan->vlan,
		.from_mac = plan->crosses_switch ? port->mac : port->interface.mac,
		.to_mac = plan->crosses_switch ? plan->partner : MAC_NEAREST_BRIDGE,
	};
	const struct test_frame frame = { .test = plan->id,
					  .sequence = ++tester->sequence,
					  .length = tester->load.length,
					  .stamped = vetting_stamps(ports),
					  .second = plan->second };
	uint8_t *buffer = nic_take(port->nic), *body = buffer + envelope_size(&envelope);

	test_frame_encode(&frame, body);
	if (frame.stamped)
		vetting_stamp(ports, port, body);
	port_send_plain(
		port, (struct nic_frame){ buffer, envelope_write(&envelope, buffer, frame.length) },
		now);
}

/* A pulse is flushed apart from other frames, so that what the driver refuses of it is known. */
static unsigned send_pulse(struct ports *ports, struct port *port, uint64_t interval, uint64_t now)
{
	struct tester *tester = &port->tester;
	struct nic *nic = port->nic;
	unsigned count = 0, most = MIN(PULSE_FRAMES, tester->load.frames - tester->sent);

	if (!nic_flush(nic))
		return 0;

	uint64_t refused = nic->tx_refused;

	tester->next_at = MAX(tester->next_at, now - CATCH_UP);
	for (; count < most && tester->next_at <= now && nic->in_flight < PORT_DATA_DEPTH &&
	       port_has_slot(port);
	     count++, tester->next_at += interval)
		send_frame(ports, port, now);
	nic_flush(nic);
	tester->sent += count - (unsigned)MIN(nic->tx_refused - refused, count);
	return count;
}

uint64_t tester_pulse(struct ports *ports, unsigned number, uint64_t now)
{
	struct port *port = &ports->port[number];
	struct tester *tester = &port->tester;
	const struct test_load *load = &tester->load;

	if (now >= tester->lease_until)
		tester->plan.id = 0;
	tester->interrupted |= load->length > ports_own_mtu(ports, port);
	tester->sending &= tester->plan.id && !tester->interrupted && now < load->until &&
			   tester->sent < load->frames;
	if (!tester->sending)
		return NEVER;
	if (now < tester->next_at)
		return tester->next_at;

	/* A spare may have gone into use since the last pulse. */
	uint32_t rate = MIN(load->rate, tester_allowance(ports, number, load->length));
	bool behind = send_pulse(ports, port, SEC / MAX(rate, 1), now) == PULSE_FRAMES;

	return MAX(tester->next_at, behind ? now : now + PULSE_INTERVAL);
}

/* A switch may flood the frames of other ports' tests. */
static bool is_addressed_here(const struct port *port, const struct envelope *envelope)
{
	const struct test_plan *plan = &port->tester.plan;

	if (!plan->crosses_switch)
		return mac_equal(&envelope->to_mac, &MAC_NEAREST_BRIDGE);
	return mac_equal(&envelope->to_mac, &port->mac) &&
	       mac_equal(&envelope->from_mac, &plan->partner);
}

/* The manager draws a test's id, so a good tag and a new sequence number prove a frame fresh. */
static enum port_counter judge(struct ports *ports, struct port *port,
			       const struct envelope *envelope)
{
	const struct keyring *ring = &ports->tables->link_keys;
	struct tester *tester = &port->tester;
	struct test_frame frame;
	struct stamp stamp;

	if (!tester->plan.id || !is_addressed_here(port, envelope))
		return PORT_DROP_NOT_OURS;
	if (envelope->length < TEST_FRAME_MIN)
		return PORT_DROP_SHORT;
	if (!test_frame_decode(&frame, envelope->packet, envelope->length)) {
		tester->arrivals.damaged++;
		test_words_check(envelope->packet, envelope->length, TEST_FRAME_WORDS,
				 &tester->arrivals.words);
		return PORT_DROP_LINK_PROBE;
	}
	if (frame.test != tester->plan.id || frame.second == tester->plan.second)
		return PORT_DROP_NOT_OURS;

	enum port_counter verdict =
		ring->strict
			? tagger_read(&ports->tagger, ring, envelope->packet, frame.stamped, &stamp)
			: PORT_ACCEPT;

	if (verdict != PORT_ACCEPT)
		return verdict;
	if (!replay_admit(&tester->seen, frame.sequence))
		return PORT_DROP_CONTROL_REPLAYED;
	tester->arrivals.intact++;
	return PORT_ACCEPT;
}

bool tester_hear(struct ports *ports, struct port *port, const struct envelope *envelope)
{
	if (envelope->length <= HELLO_OFFSET_TYPE ||
	    !frame_is_link_test(ETHERTYPE_HELLO, envelope->packet))
		return false;

	enum port_counter verdict = judge(ports, port, envelope);

	if (verdict != PORT_ACCEPT)
		port->counters[verdict]++;
	return true;
}
