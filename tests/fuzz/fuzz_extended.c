/*
 * Extended TTP, plain and sealed, between two real transports. The input drives them, and changes
 * what node 2 sends: on the cable, with the checksum made good or not, or with EDIT_OWN before it
 * is sealed, as a member of the pod could. Whoever lacks the secret must not get a payload altered,
 * repeated or passed over.
 */
#include <errno.h>
#include <stdlib.h>

#include "tests/fuzz/edits.h"
#include "tests/fuzz/repeatable.h"
#include "tests/sim/network.h"
#include "ttpd/crypto/schedule.h"
#include "ttpd/transport/extended/packet.h"
#include "ttpd/transport/transport.h"

#define STEPS_MAX    48
#define PAYLOADS_MAX 200

enum step {
	STEP_WAIT,
	STEP_WRITE,
	STEP_KEYS,
	STEP_FAULTS,
	STEP_CARRIER,
	STEP_MTU,
	STEP_TABLE,
	STEP_RESTART,
	STEP_COUNT,
	STEP_AT_2 = STEP_COUNT,
};

/* The steps from plain text to a secret, and from that to another. */
static const struct keyring rings[] = {
	{ .count = 0 },
	{ { { 1, "one" } }, 1, .send = 1, .strict = true },
	{ { { 1, "one" } }, 1, .send = 0 },
	{ { { 1, "one" } }, 1, .send = 1 },
	{ { { 1, "one" }, { 2, "two" } }, 2, .send = 1, .strict = true },
	{ { { 1, "one" }, { 2, "two" } }, 2, .send = 2, .strict = true },
	{ { { 2, "two" } }, 1, .send = 2, .strict = true },
	{ .strict = true },
};

struct end {
	struct transport_user user;
	struct transport *t;
	struct sim_node *node;
	const struct keyring *ring;
	struct peer *peer; /* while it is held */
	struct stream {
		uint32_t wanted, sent, received;
		uint8_t scale;
	} streams[VC_COUNT];
};

static struct {
	struct network *network;
	struct end ends[2];
	struct edits *edits;
	unsigned payloads, flags_before_sealing;
	bool forged;	  /* a changed packet may have been believed */
	bool interrupted; /* a peer has failed or restarted, which loses what is in flight */
} world;

static struct end *end_of(struct transport_user *user)
{
	return container_of(user, struct end, user);
}

static uint32_t fill(struct transport_user *user, struct peer *peer UNUSED, unsigned vc,
		     uint8_t *payload, uint32_t room, bool *more)
{
	struct stream *stream = &end_of(user)->streams[vc];
	uint32_t length = MIN(room, 6U + stream->scale * stream->scale / 16);

	if (stream->sent == stream->wanted)
		return 0;
	stream->sent++;
	memset(put16(put32(payload, stream->sent), (uint16_t)length), (uint8_t)stream->sent,
	       length - 6);
	*more = stream->sent < stream->wanted;
	return length;
}

static void deliver(struct transport_user *user, struct peer *peer UNUSED, unsigned vc,
		    const uint8_t *payload, uint32_t length)
{
	struct stream *stream = &end_of(user)->streams[vc];

	require(vc < VC_COUNT && length <= PACKET_MAX);
	free(fuzz_copy(payload, length));
	if (world.forged)
		return;
	require(length >= 6 && get16(payload + 4) == length);
	for (uint32_t i = 6; i < length; i++)
		require(payload[i] == payload[3]);
	require(get32(payload) > stream->received);
	require(get32(payload) == stream->received + 1 || world.interrupted);
	stream->received = get32(payload);
}

static void restarted(struct transport_user *user UNUSED, struct peer *peer UNUSED)
{
	world.interrupted = true;
}

static void failed(struct transport_user *user, struct peer *peer UNUSED, int error)
{
	require(error < 0);
	end_of(user)->peer = NULL;
	world.interrupted = true;
}

static bool refuse_raw(struct transport_user *user UNUSED, uint32_t node UNUSED, unsigned vc UNUSED,
		       const uint8_t *payload UNUSED, uint32_t length UNUSED)
{
	require(world.forged);
	return false;
}

static void hand_over(struct end *end, struct wire_address from, const uint8_t *packet,
		      uint32_t length)
{
	uint8_t *exact = fuzz_copy(packet, length);

	transport_input(end->t, &from, exact, length, world.network->now);
	free(exact);
}

static void input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		  uint32_t length)
{
	struct end *end = node->owner;
	uint8_t changed[PACKET_MAX];
	uint32_t size = length;
	unsigned flags = 0;

	if (node->id == 1 && !(world.flags_before_sealing & EDIT_OWN))
		flags = edits_apply(world.edits, memcpy(changed, packet, length), &size,
				    PACKET_MAX);
	if (flags) {
		struct wire_address claimed = *from;

		/* A fuzzer also finds a checksum by itself. */
		world.forged |= !end->ring->strict;
		claimed.extended ^= flags >> 7;
		if (!(flags & EDIT_UNSEALED) && size >= PACKET_CRC)
			packet_seal(changed, changed + size - PACKET_CRC, packet_crc_seed(2, 1));
		hand_over(end, claimed, changed, size);
	}
	if (!flags || flags & EDIT_BESIDE)
		hand_over(end, *from, packet, length);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(schedule_seal) __real_schedule_seal, __wrap_schedule_seal;

/* The packet's length is settled by now. */
bool __wrap_schedule_seal(struct cipher *key, uint32_t destination, uint8_t *packet,
			  struct octets body, uint8_t *tag)
{
	uint32_t length = PACKET_HEADER + (uint32_t)body.length;
	uint8_t changed[PACKET_MAX];

	if (destination == 1 && world.flags_before_sealing & EDIT_OWN) {
		memcpy(mempcpy(changed, packet, PACKET_HEADER), body.bytes, body.length);
		world.forged |= edits_apply(world.edits, changed, &length, length) != 0;
		memcpy(packet, changed, PACKET_HEADER);
		body.bytes = changed + PACKET_HEADER;
	}
	return __real_schedule_seal(key, destination, packet, body, tag);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void run_node(struct sim_node *node)
{
	struct end *end = node->owner;

	transport_run(end->t, world.network->now);
	network_wake(node, transport_deadline(end->t));
}

static void start(struct end *end)
{
	const struct transport_config config = { .id = end->node->id,
						 .connections = 4,
						 .seed = random_next(&world.network->random),
						 .key_wear = 64 * KIB };

	require(!transport_create(&end->t, &config, &end->node->wire, &end->user));
	transport_set_keys(end->t, end->ring, world.network->now);
}

static void write_payloads(struct end *end, unsigned vc, unsigned count, uint8_t scale)
{
	if (!end->peer && transport_peer(end->t, 3 - end->node->id, &end->peer, world.network->now))
		return;
	count = MIN(count, PAYLOADS_MAX - world.payloads);
	world.payloads += count;
	end->streams[vc].wanted += count;
	end->streams[vc].scale = scale;
	peer_hold(end->peer, end);
	transport_wake(end->t, end->peer, vc);
}

static void change_routes(void)
{
	for (unsigned i = 0; i < 2; i++) {
		transport_routes_changed(world.ends[i].t, world.network->now);
		network_wake(world.ends[i].node, 0);
	}
}

static void take_step(struct reader *script)
{
	struct network *network = world.network;
	uint8_t code = read8(script);
	struct end *end = &world.ends[code / STEP_AT_2 % 2];
	enum step step = code % STEP_COUNT;
	uint8_t how = step == STEP_WAIT ? 0 : read8(script);

	if (step == STEP_WAIT) {
		network_run_for(network, read_duration(script));
	} else if (step == STEP_WRITE) {
		write_payloads(end, how % 4 % VC_COUNT, 1 + how / 4, read8(script));
	} else if (step == STEP_KEYS) {
		end->ring = &rings[how % ARRAY_SIZE(rings)];
		transport_set_keys(end->t, end->ring, network->now);
	} else if (step == STEP_FAULTS) {
		network->config.faults = (struct faults){ .loss = how % 4 * 0.1,
							  .duplication = how & 4 ? 0.2 : 0,
							  .reordering = how & 8 ? 0.3 : 0,
							  .jitter = 100 * USEC };
	} else if (step == STEP_CARRIER) {
		end->node->ports[how / 2 % 2].no_carrier = how % 2;
		change_routes();
	} else if (step == STEP_MTU) {
		network->config.max_packet = (uint16_t)(PACKET_MIN_LIMIT + how * 16);
		change_routes();
	} else if (step == STEP_TABLE && how % 4) {
		transport_set_connections(end->t, how % 4);
	} else if (step == STEP_TABLE) {
		transport_close_connections(end->t, network->now);
	} else {
		transport_destroy(end->t);
		world.interrupted = true;
		start(end);
	}
	network_wake(end->node, 0);
}

static void count_connection(void *count, const struct connection_report *report UNUSED)
{
	++*(unsigned *)count;
}

/* With the faults gone, everything arrives unless a failure was reported, and then all is let go.
 */
static void finish(void)
{
	struct network *network = world.network;
	unsigned connections = 0;

	network->config.faults = (struct faults){ 0 };
	for (struct end *end = world.ends; end < world.ends + 2; end++)
		end->node->ports[0].no_carrier = end->node->ports[1].no_carrier = false;
	change_routes();
	network_run_for(network, world.forged ? 50 * MSEC : 2 * SILENCE_LIMIT);
	if (world.forged)
		return;
	for (unsigned i = 0; i < 2; i++) {
		for (unsigned vc = 0; vc < VC_COUNT && !world.interrupted; vc++)
			require(world.ends[i].streams[vc].wanted ==
				world.ends[1 - i].streams[vc].received);
		if (world.ends[i].peer)
			peer_release(world.ends[i].peer);
	}
	change_routes();
	network_run_for(network, 100 * SEC);
	for (unsigned i = 0; i < 2; i++)
		transport_connections(world.ends[i].t, count_connection, &connections);
	require(!connections || world.forged);
}

static void play(struct edits *edits, struct reader *script)
{
	const struct keyring *ring = &rings[read8(script) % ARRAY_SIZE(rings)];

	repeat_randomness();
	memset(&world, 0, sizeof(world));
	world.edits = edits;
	world.flags_before_sealing = edits->count ? edits->list[0].flags : 0;
	world.network = network_create(&(struct network_config){ .nodes = 2,
								 .planes = 2,
								 .max_packet = 1472,
								 .gbps = 10,
								 .latency = 2 * USEC,
								 .buffer_bytes = MIB });
	for (unsigned i = 0; i < 2; i++) {
		struct end *end = &world.ends[i];

		*end = (struct end){ .user = { fill, deliver, restarted, failed,
					       .raw_deliver = refuse_raw },
				     .node = &world.network->nodes[i],
				     .ring = ring };
		end->node->owner = end;
		end->node->input = input;
		end->node->run = run_node;
		start(end);
	}
	for (unsigned steps = 0; script->left && steps < STEPS_MAX; steps++)
		take_step(script);
	finish();
	transport_destroy(world.ends[0].t);
	transport_destroy(world.ends[1].t);
	network_destroy(world.network);
}

static void run(struct reader *input)
{
	struct edits edits;

	edits_read(&edits, input);
	play(&edits, input);
	edits_free(&edits);
}

#define AT_2(step)	(STEP_AT_2 + (step))
#define BOTH(step, ...) step, __VA_ARGS__, AT_2(step), __VA_ARGS__
#define MOMENT		STEP_WAIT, 90
#define TALK		BOTH(STEP_WRITE, 8, 10), MOMENT

/* After the cases of test_transport.c and test_sealing.c. */
static void sow(void)
{
	for (uint8_t ring = 0; ring < 2; ring++) {
		SEED_CONVERSATION(play, ring, STEP_WRITE, 1, 0, MOMENT);
		SEED_CONVERSATION(play, ring, AT_2(STEP_WRITE), 6, 20, MOMENT, STEP_TABLE, 0, TALK);
		SEED_CONVERSATION(play, ring, STEP_FAULTS, 14, BOTH(STEP_WRITE, 80, 9), MOMENT);
		SEED_CONVERSATION(play, ring, TALK, AT_2(STEP_RESTART), 0, TALK);
		SEED_CONVERSATION(play, ring, AT_2(STEP_WRITE), 0, 1, MOMENT, AT_2(STEP_WRITE), 20,
				  100, STEP_CARRIER, 1, STEP_CARRIER, 3, MOMENT, STEP_MTU, 0);
	}
	SEED_CONVERSATION(play, 2, TALK, STEP_KEYS, 3, TALK, BOTH(STEP_KEYS, 1), TALK);
	SEED_CONVERSATION(play, 4, TALK, STEP_KEYS, 5, TALK, BOTH(STEP_KEYS, 6), TALK);
	for (uint8_t packet = 0; packet < 6; packet++) {
		SEED(1, packet, 0, EDIT_ADD, EDIT_OWN, 0, PACKET_TX_ID, 0, 2, 0, 1, 0, 1, TALK,
		     TALK);
		seed_end();
	}
}

const struct fuzz_target fuzz_target = { .name = "extended", .run = run, .sow = sow };
