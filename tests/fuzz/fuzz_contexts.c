/*
 * What members and switches say to each other. The input changes either the members' messages,
 * which the linker sends here, or the payloads that reach a switch or come from one. Another pod's
 * context on the same switches must not notice.
 */
#include <stdlib.h>

#include "tests/fuzz/edits.h"
#include "tests/sim/chorus.h"
#include "ttpd/transport/extended/packet.h"

#define HOSTS	       3
#define BYSTANDER_NODE 3
#define CALLS	       3
#define ARRAY_MAX      (12 * KIB)
#define PAYLOAD_MAX    1400
#define ROUNDS	       60
#define REBUILD_ROUND  12

enum script_bit {
	ON_PAYLOADS = 0x04,
	ON_HOSTS = 0x08,
	DEEP = 0x10,
	REBUILT = 0x20,
};

static struct edits *on_messages, *on_payloads;
static bool tampered;
static void (*host_input)(struct sim_node *, const struct wire_address *, const uint8_t *,
			  uint32_t);
static __typeof__(host_input) switch_input;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(ttp_send) __real_ttp_send, __wrap_ttp_send;

int __wrap_ttp_send(struct ttp_endpoint *endpoint, struct ttp_address to, const void *message,
		    size_t size, int timeout_ms)
{
	static uint8_t changed[2 * SLOT_BYTES];
	uint32_t length = (uint32_t)size;
	unsigned flags = on_messages && ttp_local_address(endpoint).node != BYSTANDER_NODE
				 ? edits_apply(on_messages, memcpy(changed, message, length),
					       &length, sizeof(changed))
				 : 0;
	int error = flags ? __real_ttp_send(endpoint, to, changed, length, 0) : 0;

	tampered |= flags;
	if (error || (flags && !(flags & EDIT_BESIDE)))
		return error;
	return __real_ttp_send(endpoint, to, message, size, timeout_ms);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Switches are trusted with each other's trees, so what passes between two stays as it is. */
static void tamper(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		   uint32_t length)
{
	unsigned opcode = packet[PACKET_OPCODE];
	uint8_t changed[PACKET_MAX];

	if (on_payloads && (opcode == OP_DATA || opcode == OP_DATA_ACK_NOW) &&
	    MIN(node->id, from->peer) < BYSTANDER_NODE && MAX(node->id, from->peer) > HOSTS) {
		uint32_t payload = length - PACKET_OVERHEAD;

		packet = memcpy(changed, packet, length);
		if (edits_apply(on_payloads, changed + PACKET_HEADER, &payload,
				MAX(payload, PAYLOAD_MAX))) {
			length = packet_seal(changed, changed + PACKET_HEADER + payload,
					     packet_crc_seed(from->peer, node->id));
			tampered = true;
		}
	}

	uint8_t *exact = fuzz_copy(packet, length);

	(node->id > HOSTS ? switch_input : host_input)(node, from, exact, length);
	free(exact);
}

static void give_tree(struct chorus *chorus, unsigned fan)
{
	struct shape *shape = &chorus->shapes[chorus->shape_count++];

	require(shape_plant(shape, &chorus->circle, fan, NULL));
	for (unsigned place = 0; place < chorus->circle.definition.member_count; place++)
		shape_offer(shape, &chorus->circle, place);
}

static void step(struct chorus *chorus)
{
	for (unsigned place = 0; place < chorus->circle.definition.member_count; place++)
		chorus_step(chorus, place);
}

static void expect_success(const struct chorus *chorus)
{
	require(!chorus->failure);
	for (unsigned place = 0; place < chorus->circle.definition.member_count; place++)
		require(chorus->singers[place].done);
}

static void play(struct edits *edits, struct reader *script)
{
	static struct chorus victim, bystander;
	uint8_t bits = read8(script);
	struct grove *grove = grove_create(1, HOSTS, 2, (struct faults){ 0 });

	on_payloads = bits & ON_PAYLOADS ? edits : NULL;
	on_messages = on_payloads ? NULL : edits;
	tampered = false;
	host_input = grove->hosts[0].node->input;
	switch_input = grove->switches[0].node->input;
	for (unsigned i = 0; i < grove->network->config.nodes; i++)
		grove->network->nodes[i].input = tamper;
	grove->pod_of[BYSTANDER_NODE - 1] = 1;

	victim = bystander = (struct chorus){ 0 };
	circle_open(&victim.circle, grove, bits % 4, (const uint32_t[]){ 1, 2, 2 }, 3);
	circle_open(&bystander.circle, grove, TTP_CONTEXT_ALLREDUCE,
		    (const uint32_t[]){ BYSTANDER_NODE, BYSTANDER_NODE }, 2);
	victim.circle.definition.flags = bits & ON_HOSTS ? TTP_CONTEXT_ON_HOSTS : 0;
	chorus_begin(&victim, read8(script), CALLS, ARRAY_MAX);
	chorus_begin(&bystander, 1, 2 * CALLS, 512);
	give_tree(&bystander, 2);
	if (!(bits & ON_HOSTS))
		give_tree(&victim, bits & DEEP ? 2 : 3);
	for (unsigned round = 0; round < ROUNDS; round++) {
		if (round == REBUILD_ROUND && bits & REBUILT)
			give_tree(&victim, 2);
		step(&victim);
		step(&bystander);
		grove_run(grove, round < ROUNDS / 2 ? 10 * USEC : 200 * USEC);
	}
	expect_success(&bystander);
	if (!tampered)
		expect_success(&victim);
	for (unsigned place = 0; place < 3; place++) {
		int culprit = ttp_context_state(victim.circle.members[place]).culprit;

		require(culprit >= -1 && culprit < 3);
	}
	chorus_end(&victim);
	chorus_end(&bystander);
	grove_destroy(grove);
}

static void run(struct reader *input)
{
	struct edits edits;

	edits_read(&edits, input);
	play(&edits, input);
	edits_free(&edits);
}

static void sow(void)
{
	SEED_CONVERSATION(play, TTP_CONTEXT_DELIVER, 1);
	SEED_CONVERSATION(play, TTP_CONTEXT_COPY | ON_PAYLOADS, 2);
	SEED_CONVERSATION(play, TTP_CONTEXT_REDUCE | ON_HOSTS, 3);
	SEED_CONVERSATION(play, TTP_CONTEXT_ALLREDUCE | DEEP | REBUILT, 4);
	SEED_CONVERSATION(play, TTP_CONTEXT_ALLREDUCE | ON_PAYLOADS | REBUILT, 5);
}

const struct fuzz_target fuzz_target = { .name = "contexts", .run = run, .sow = sow };
