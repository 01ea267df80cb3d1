#include "tests/sim/mesh_world.h"

#include <stdlib.h>

#include "common/util.h"

#define STEP		(500 * USEC)
#define FRAMES_PER_STEP 50
/* A deep queue fills, overflows for the last fifth of this time, and is empty again. */
#define SAWTOOTH    (17 * MSEC)
#define QUEUE_DELAY (4 * MSEC)

static bool chance(struct mesh_world *world, uint32_t ppm)
{
	return ppm && random_next(&world->random) % PPM < ppm;
}

static uint64_t clock_of(const struct mesh_node *node)
{
	int64_t now = (int64_t)node->world->now;

	return node->clock_offset + (uint64_t)(now + now / (int64_t)PPM * node->clock_drift_ppm);
}

static struct finding finding_of(const struct mesh_node *node, unsigned plane,
				 enum direction direction)
{
	struct findings findings = watch_findings(&node->mesh.watch[plane]);

	return direction == DIRECTION_TX ? findings.tx : findings.rx;
}

static bool carries(const struct mesh_node *node, unsigned plane, enum direction direction)
{
	if (!node->world->loaded || node->world->traffic_stays)
		return node->world->loaded;

	struct finding finding = finding_of(node, plane, direction);

	return !finding.fault && !finding.shunned;
}

/* Returns whether the probe gets through. */
static bool cross(struct mesh_node *node, enum direction direction, struct parcel *parcel)
{
	struct mesh_world *world = node->world;
	struct strand *strand = &node->strands[parcel->plane][direction];
	bool large = parcel->probe.flags & PROBE_LARGE;

	strand->in_train = parcel->probe.flags & PROBE_FOLLOWS ? strand->in_train + 1 : 0;
	strand->overflowed = (strand->in_train && strand->overflowed) ||
			     chance(world, strand->burst_ppm) ||
			     (strand->in_train > 6 && chance(world, strand->tail_loss_ppm));
	if (strand->overflowed)
		return false;
	if (strand->queue == QUEUE_DEEP && carries(node, parcel->plane, direction)) {
		uint64_t phase = world->now % SAWTOOTH;

		parcel->at += QUEUE_DELAY * phase / SAWTOOTH;
		if (phase > SAWTOOTH * 4 / 5 && chance(world, large ? 300000 : 30000))
			return false;
	}
	if (strand->queue == QUEUE_SHALLOW && carries(node, parcel->plane, direction) &&
	    chance(world, 20000))
		return false;
	parcel->damaged |= chance(world, strand->corrupt_ppm);
	return !chance(world, strand->loss_ppm) && !(large && strand->drops_large);
}

static bool has_room(struct mesh *mesh UNUSED, unsigned port UNUSED)
{
	return true;
}

static void send_probe(struct mesh *mesh, unsigned port, const struct pair *pair,
		       struct message *message)
{
	struct mesh_node *from = container_of(mesh, struct mesh_node, mesh);
	struct mesh_world *world = from->world;
	struct mesh_node *to = &world->nodes[pair->partner.id - 1];
	struct parcel parcel = { .at = world->now + 1,
				 .plane = port,
				 .id = message->id,
				 .instance = message->instance,
				 .probe = message->probe };

	world->probes++;
	if (!cross(from, DIRECTION_TX, &parcel) || !cross(to, DIRECTION_RX, &parcel))
		return;
	if (message->id > world->count / 2 && pair->partner.id <= world->count / 2 &&
	    chance(world, world->trunk_loss_ppm))
		return;
	if (to->count == MESH_INBOX || chance(world, to->ring_loss_ppm))
		to->overruns[port]++;
	else
		to->inbox[(to->first + to->count++) % MESH_INBOX] = parcel;
}

static struct port_traffic traffic(struct mesh *mesh, unsigned port)
{
	return container_of(mesh, struct mesh_node, mesh)->traffic[port];
}

static uint64_t overruns(struct mesh *mesh, unsigned port)
{
	return container_of(mesh, struct mesh_node, mesh)->overruns[port];
}

static void start(struct mesh_world *world, unsigned number)
{
	static const struct mesh_host host = { has_room, send_probe, traffic, overruns };
	struct mesh_node *node = &world->nodes[number];
	struct mesh_plan plan = { .ports = 3, .loss_ppm = 100, .corrupt_ppm = 100 };
	struct mesh_settings settings = {
		.id = number + 1, .hello_ms = 100, .misses = 3, .mtu = 1500, .index = { 0, 1 }
	};

	for (unsigned other = 0; other < world->count; other++) {
		unsigned distance = (other + world->count - number) % world->count;

		if (!distance || MIN(distance, world->count - distance) > 2)
			continue;
		for (uint16_t plane = 0; plane < MESH_PLANES; plane++)
			plan.port[plane].partners[plan.port[plane].count++] =
				(struct partner){ .id = other + 1, .index = plane, .near = true };
	}
	node->world = world;
	node->clock_offset = SEC + random_next(&world->random) % (10000 * SEC);
	node->clock_drift_ppm = (int32_t)(random_next(&world->random) % 200) - 100;
	node->stalled_until = random_next(&world->random) % (100 * MSEC);
	mesh_init(&node->mesh, &host, random_next(&world->random));
	mesh_configure(&node->mesh, &plan, &settings);
	for (unsigned plane = 0; plane < MESH_PLANES; plane++)
		mesh_set_carrier(&node->mesh, plane, true);
}

struct mesh_world *mesh_world_new(unsigned count, uint64_t seed)
{
	struct mesh_world *world = calloc(1, sizeof(*world));

	if (!world)
		abort();
	world->random = mix64(seed);
	world->count = count;
	for (unsigned number = 0; number < count; number++)
		start(world, number);
	return world;
}

static void receive(struct mesh_node *node)
{
	for (; node->count && node->inbox[node->first].at <= node->world->now; node->count--) {
		const struct parcel *parcel = &node->inbox[node->first];
		struct message message;

		message.type = MESSAGE_PROBE;
		message.id = parcel->id;
		message.instance = parcel->instance;
		message.probe = parcel->probe;
		node->traffic[parcel->plane].frames_in++;
		if (parcel->damaged)
			watch_find(&node->mesh.watch[parcel->plane], parcel->id,
				   (uint16_t)parcel->plane)
				->tally[DIRECTION_RX]
				.damaged++;
		else
			mesh_hear(&node->mesh, parcel->plane, &message, PASSAGE_RAW,
				  clock_of(node));
		node->first = (node->first + 1) % MESH_INBOX;
	}
}

/* The transport's losses are hints. */
static void carry(struct mesh_node *node, unsigned plane, enum direction direction)
{
	const struct strand *strand = &node->strands[plane][direction];
	uint32_t ppm = strand->queue ? 10000 : strand->loss_ppm + strand->corrupt_ppm;

	if (!carries(node, plane, direction) || ppm >= PPM)
		return;
	node->traffic[plane].data[direction] += FRAMES_PER_STEP;
	if (chance(node->world, ppm * FRAMES_PER_STEP))
		mesh_suspect(&node->mesh, plane, direction);
}

static void note_faults(struct mesh_node *node)
{
	for (unsigned i = 0; i < MESH_PLANES * DIRECTION_COUNT; i++) {
		enum finding_fault fault = finding_of(node, i / 2, i % 2).fault;

		if (fault && !node->found_at[i / 2][i % 2]) {
			node->found_at[i / 2][i % 2] = node->world->now;
			node->found[i / 2][i % 2] = fault;
		}
	}
}

static void step(struct mesh_node *node)
{
	struct mesh_world *world = node->world;

	if (node->dead || world->now < node->stalled_until)
		return;
	receive(node);
	node->traffic[0].data[DIRECTION_TX] += world->trickle && world->now % MSEC == 0;
	for (unsigned i = 0; world->loaded && i < MESH_PLANES * DIRECTION_COUNT; i++)
		carry(node, i / 2, i % 2);
	if (clock_of(node) >= node->mesh.deadline) {
		mesh_run(&node->mesh, clock_of(node));
		note_faults(node);
	}
	if (world->starved && chance(world, 500))
		node->stalled_until = world->now + random_next(&world->random) % SEC;
}

void mesh_world_run(struct mesh_world *world, uint64_t time)
{
	for (uint64_t end = world->now + time; world->now < end; world->now += STEP)
		for (unsigned number = 0; number < world->count; number++)
			step(&world->nodes[number]);
}

struct finding mesh_world_finding(const struct mesh_world *world, unsigned node, unsigned plane,
				  enum direction direction)
{
	return finding_of(&world->nodes[node], plane, direction);
}

unsigned mesh_world_faulty_pairs(const struct mesh_world *world)
{
	unsigned faulty = 0;

	for (unsigned i = 0; i < world->count * MESH_PLANES; i++) {
		const struct watch *watch =
			&world->nodes[i / MESH_PLANES].mesh.watch[i % MESH_PLANES];

		for (unsigned pair = 0; pair < watch->count; pair++)
			faulty += watch->pairs[pair].verdict.fault != FINDING_NONE;
	}
	return faulty;
}

unsigned mesh_world_faults(const struct mesh_world *world)
{
	unsigned faults = 0;

	for (unsigned number = 0; number < world->count; number++)
		for (unsigned i = 0; i < MESH_PLANES * DIRECTION_COUNT; i++)
			faults += world->nodes[number].found_at[i / 2][i % 2] != 0;
	return faults;
}
