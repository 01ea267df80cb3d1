#include "ttpd/mesh/mesh.h"

#include "common/util.h"

/* Probes go in trains. The second of each LARGE_EVERY is as large as the MTU. */
#define IDLE_TRAIN   4
#define GENTLE_TRAIN 3
#define FULL_TRAIN   12
#define LARGE_EVERY  6
#define LIGHT_GAP    (8 * MSEC)
#define FAST_GAP     (2 * MSEC)
/* On the wire, about. */
#define SMALL_BYTES 128
/* A port's probes take at most one part in so many of a rate that is known. */
#define FAST_SHARE  10
#define LIGHT_SHARE 100
#define IDLE_SHARE  400

/* Until the gap that a host's own drop has made will have been seen. */
#define EXCUSE_TIME (300 * MSEC)

void mesh_init(struct mesh *mesh, const struct mesh_host *host, uint64_t seed)
{
	mesh->host = host;
	mesh->random = seed;
	mesh->deadline = NEVER;
}

void mesh_configure(struct mesh *mesh, const struct mesh_plan *plan,
		    const struct mesh_settings *settings)
{
	uint64_t ports = 0;

	for_each_bit(port, plan->ports | mesh->ports) {
		struct watch *watch = &mesh->watch[port];
		bool same = mesh->ports & port_bit(port) && settings->id == mesh->settings.id &&
			    settings->index[port] == watch->index;

		watch_configure(watch, &plan->port[port], settings->index[port], &mesh->random);
		if (!same)
			watch_restart(watch, true, &mesh->random);
		/* A link that carries traffic is not stopped because it has been given partners. */
		watch->training &= same || !watch->carrier;
		ports |= watch->count ? port_bit(port) : 0;
	}
	mesh->ports = ports;
	mesh->settings = *settings;
	mesh->limits = (struct limits){ plan->loss_ppm, plan->corrupt_ppm };
	mesh->changed = mesh->news = true;
	mesh->deadline = 0;
}

static void restart(struct mesh *mesh, unsigned port, bool forget)
{
	watch_restart(&mesh->watch[port], forget, &mesh->random);
	mesh->changed = mesh->news = true;
	mesh->deadline = 0;
}

void mesh_set_carrier(struct mesh *mesh, unsigned port, bool carrier)
{
	if (mesh->watch[port].carrier == carrier)
		return;
	mesh->watch[port].carrier = carrier;
	restart(mesh, port, false);
}

void mesh_reset(struct mesh *mesh, unsigned port)
{
	restart(mesh, port, true);
}

void mesh_suspect(struct mesh *mesh, unsigned port, enum direction direction)
{
	mesh->watch[port].inquiries[direction].hinted = true;
}

static uint64_t excuse_time(const struct mesh *mesh)
{
	return MAX(EXCUSE_TIME, 2 * MSEC * mesh->settings.hello_ms);
}

static bool has_overrun(struct mesh *mesh, unsigned port, uint64_t now)
{
	uint64_t *until = &mesh->watch[port].excused_until[DIRECTION_RX];

	if (mesh->seen[port].overruns_at != now) {
		uint64_t overruns = mesh->host->overruns(mesh, port);

		if (overruns != mesh->seen[port].overruns)
			*until = now + excuse_time(mesh);
		mesh->seen[port].overruns = overruns;
		mesh->seen[port].overruns_at = now;
	}
	return now < *until;
}

static bool is_own_port(const struct mesh *mesh, const struct partner *partner, unsigned port)
{
	return partner->id == mesh->settings.id && partner->index == mesh->watch[port].index;
}

/* A port of ours that hears anybody is a witness for those that it is paired with. */
static void vouch_for_own_port(struct mesh *mesh, struct pair *pair, const struct watch *watch,
			       unsigned witness)
{
	const struct pair *back =
		watch_find(&mesh->watch[witness], mesh->settings.id, watch->index);

	pair->heard_elsewhere = true;
	if (back && back->missed >= mesh->settings.misses)
		pair->disowned = mesh->settings.misses + 1;
}

/* A probe shows that its node lives, and may say which of our ports that does not hear. */
static void tell_other_ports(struct mesh *mesh, unsigned heard_on, const struct message *message)
{
	const struct probe *probe = &message->probe;

	for_each_bit(port, mesh->ports & ~port_bit(heard_on)) {
		struct watch *watch = &mesh->watch[port];

		for (struct pair *pair = watch->pairs; pair < watch->pairs + watch->count; pair++) {
			if (is_own_port(mesh, &pair->partner, heard_on))
				vouch_for_own_port(mesh, pair, watch, heard_on);
			if (pair->partner.id != message->id)
				continue;
			pair->heard_elsewhere = true;
			if (probe->flags & PROBE_UNHEARD && probe->unheard_index == watch->index)
				pair->disowned = mesh->settings.misses + 1;
		}
	}
}

static int port_with_index(const struct mesh *mesh, uint16_t index)
{
	for_each_bit(port, mesh->ports)
		if (mesh->watch[port].index == index)
			return (int)port;
	return -1;
}

struct pair *mesh_pair_of(struct mesh *mesh, const struct message *message, unsigned *port)
{
	const struct probe *probe = &message->probe;
	int own = probe->to_id == mesh->settings.id ? port_with_index(mesh, probe->to_index) : -1;

	*port = (unsigned)MAX(own, 0);
	return own < 0 ? NULL : watch_find(&mesh->watch[own], message->id, probe->from_index);
}

void mesh_hear(struct mesh *mesh, unsigned arrival, const struct message *message,
	       enum passage passage, uint64_t now)
{
	const struct probe *probe = &message->probe;
	unsigned own;
	struct pair *pair = mesh_pair_of(mesh, message, &own);
	struct watch *watch = &mesh->watch[own];

	if (!pair)
		return;
	if (passage != PASSAGE_RAW)
		pair->by_partner =
			(struct next_hop){ .known = passage == PASSAGE_UDP, .mac = probe->mac };
	/* A neighbour will learn the right MAC, but a router picks whichever port it likes. */
	if (own != arrival && passage != PASSAGE_ROUTED)
		return;
	mesh->news |= !pair->far_instance || pair->astray != (own != arrival);
	pair->astray = own != arrival;
	pair_hear(pair, message, pair_sees_gap(pair, message) && has_overrun(mesh, arrival, now),
		  now);
	mesh->changed |= watch_heard(watch, pair);
	if (!(probe->flags & PROBE_FOLLOWS))
		tell_other_ports(mesh, arrival, message);
	if (pair->urgent)
		mesh->deadline = 0;
	else if (watch_hurries(watch, pair, mesh->settings.misses))
		mesh->deadline = MIN(mesh->deadline, pair->fast_at);
}

/* Names one port of that node which we do not hear, and another one next time. */
static void name_unheard(struct mesh *mesh, uint32_t id, struct probe *probe)
{
	unsigned found = 0;

	for_each_bit(port, mesh->ports) {
		const struct watch *watch = &mesh->watch[port];

		for (const struct pair *pair = watch->pairs; pair < watch->pairs + watch->count;
		     pair++) {
			if (!watch->carrier || pair->partner.id != id ||
			    pair->missed < mesh->settings.misses ||
			    random_next(&mesh->random) % ++found)
				continue;
			probe->flags |= PROBE_UNHEARD;
			probe->unheard_index = pair->partner.index;
		}
	}
}

static void send_train(struct mesh *mesh, unsigned port, struct pair *pair, unsigned length,
		       uint64_t now)
{
	struct message message;

	message.type = MESSAGE_PROBE;
	message.id = mesh->settings.id;
	message.probe = (struct probe){ .flags = watch_flags(&mesh->watch[port], now) |
						 (mesh->light ? PROBE_LIGHT : 0),
					.from_index = mesh->watch[port].index };
	name_unheard(mesh, pair->partner.id, &message.probe);

	uint16_t flags = message.probe.flags;
	/* A jumbo probe waits until the partner has said what its kernel can take. */
	uint16_t large =
		pair->far_instance || mesh->settings.mtu <= MTU_ONE_BUFFER ? PROBE_LARGE : 0;

	for (unsigned i = 0; i < length && mesh->host->has_room(mesh, port); i++) {
		message.probe.flags =
			flags | (i ? PROBE_FOLLOWS : 0) | (i % LARGE_EVERY == 1 ? large : 0);
		pair_next_probe(pair, &message, now);
		mesh->host->send(mesh, port, pair, &message);
	}
}

/* The time in which a train of each of the port's pairs takes that share of the pair's rate. */
static uint64_t train_time(const struct mesh *mesh, const struct watch *watch,
			   const struct pair *pair, unsigned length, unsigned share)
{
	uint64_t bytes = length * SMALL_BYTES + howmany(length, LARGE_EVERY) * mesh->settings.mtu;
	uint32_t rate = pair->partner.rate_mbps;

	return rate ? bytes * 8 * USEC * watch->count * share / rate : 0;
}

/* Many ports share what two would send, so that a daemon with little to do stays cheap. */
static unsigned thinning(const struct mesh *mesh)
{
	return howmany((unsigned)__builtin_popcountll(mesh->ports), 2);
}

/* Trains between the ticks. Returns whether one has gone. */
static bool send_extra(struct mesh *mesh, unsigned port, struct pair *pair, uint64_t now)
{
	const struct watch *watch = &mesh->watch[port];
	bool fast = watch_hurries(watch, pair, mesh->settings.misses), due = now >= pair->fast_at;

	if (!fast && !((mesh->light || pair->far_flags & PROBE_LIGHT) &&
		       watch_may_hurry(pair, mesh->settings.misses)))
		return false;

	unsigned length = fast ? FULL_TRAIN : LARGE_EVERY;
	uint64_t grid = fast ? FAST_GAP : LIGHT_GAP * thinning(mesh);

	if (pair->far_flags & PROBE_GENTLE ||
	    watch->inquiries[DIRECTION_TX].stage == INQUIRY_EASING) {
		length = GENTLE_TRAIN;
		grid = 2 * FAST_GAP;
	}

	uint64_t gap = train_time(mesh, watch, pair, length, fast ? FAST_SHARE : LIGHT_SHARE);

	if (due) {
		send_train(mesh, port, pair, length, now);
		/* On one grid, so that all pairs share a wake-up. */
		pair->fast_at = (now + MAX(gap, grid)) / grid * grid;
	}
	mesh->deadline = MIN(mesh->deadline, pair->fast_at);
	return due;
}

static void serve_pair(struct mesh *mesh, unsigned port, struct pair *pair, bool tick, uint64_t now)
{
	const struct watch *watch = &mesh->watch[port];
	bool busy = watch->busy[DIRECTION_TX] || pair->far_flags & PROBE_BUSY,
	     urgent = pair->urgent;
	unsigned length = busy ? FULL_TRAIN : IDLE_TRAIN;
	uint64_t gap = (busy ? 1 : thinning(mesh)) * WATCH_PERIOD - WATCH_PERIOD / 10;

	pair->urgent = false;
	if (send_extra(mesh, port, pair, now))
		return;
	if (urgent || (tick && (now >= pair->large_at || watch->training))) {
		send_train(mesh, port, pair, length, now);
		pair->large_at = now + MAX(gap, train_time(mesh, watch, pair, length, IDLE_SHARE));
	} else if (tick) {
		send_train(mesh, port, pair, 1, now);
	}
}

static bool has_light_traffic(const struct mesh *mesh)
{
	bool busy = false, loaded = false;

	for_each_bit(port, mesh->ports) {
		const struct watch *watch = &mesh->watch[port];

		busy |= watch->carrier && (watch->busy[DIRECTION_TX] || watch->busy[DIRECTION_RX]);
		loaded |= watch->carrier && watch->loaded;
	}
	return busy && !loaded;
}

static void tick_port(struct mesh *mesh, unsigned port)
{
	uint64_t frames = mesh->host->traffic(mesh, port).frames_in;

	watch_tick(&mesh->watch[port], frames != mesh->seen[port].frames_in, mesh->settings.misses,
		   mesh->settings.hello_ms);
	mesh->seen[port].frames_in = frames;
}

static void review_port(struct mesh *mesh, unsigned port, uint64_t now)
{
	struct port_traffic traffic = mesh->host->traffic(mesh, port);
	struct port_traffic *seen = &mesh->seen[port].traffic;
	const uint64_t data[] = { traffic.data[DIRECTION_TX] - seen->data[DIRECTION_TX],
				  traffic.data[DIRECTION_RX] - seen->data[DIRECTION_RX] };

	mesh->news |=
		watch_review(&mesh->watch[port], data, mesh->settings.misses, &mesh->limits, now);
	memcpy(seen->data, traffic.data, sizeof(seen->data));
}

static void excuse_refusals(struct mesh *mesh, unsigned port, uint64_t now)
{
	uint64_t refused = mesh->host->traffic(mesh, port).refused;

	if (refused != mesh->seen[port].traffic.refused)
		mesh->watch[port].excused_until[DIRECTION_TX] = now + excuse_time(mesh);
	mesh->seen[port].traffic.refused = refused;
}

void mesh_run(struct mesh *mesh, uint64_t now)
{
	bool tick = now >= mesh->next_tick, review = now >= mesh->next_review;

	if (tick)
		mesh->next_tick = now + mesh->settings.hello_ms * MSEC;
	if (review)
		mesh->next_review = now + WATCH_PERIOD;
	mesh->deadline = mesh->ports ? MIN(mesh->next_tick, mesh->next_review) : NEVER;
	mesh->changed |= tick || review;
	for_each_bit(port, mesh->ports) {
		if (tick && mesh->watch[port].carrier)
			tick_port(mesh, (unsigned)port);
		if (review && mesh->watch[port].carrier)
			review_port(mesh, (unsigned)port, now);
	}
	mesh->light = has_light_traffic(mesh);
	for_each_bit(port, mesh->ports) {
		struct watch *watch = &mesh->watch[port];

		if (watch->carrier)
			excuse_refusals(mesh, (unsigned)port, now);
		for (unsigned i = 0; watch->carrier && i < watch->count; i++)
			serve_pair(mesh, (unsigned)port, &watch->pairs[i], tick, now);
	}
}
