/*
 * Base TTP. Node 1 gets any packets from made-up peers, while it talks with a real node 2. Nothing
 * that the others send may disturb the order of that talk, and in the end all must come to rest.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/base_rig.h"
#include "tests/unit/base_script.h"

#define FIRST_STRANGER 3
#define STRANGERS      4
#define STEPS_MAX      200
#define PAYLOADS_MAX   600

enum step {
	STEP_PACKET,
	STEP_ANSWER, /* a packet whose ids count from those of node 1's last to that peer */
	STEP_WAIT,
	STEP_WRITE,
	STEP_TALK,
	STEP_FULL,
	STEP_ROUTE,
	STEP_NETWORK,
	STEP_TABLE,
	STEP_COUNT,
};

struct trial {
	struct rig *rig;
	struct rig_node *node;
	struct rig_frame last[STRANGERS][VC_COUNT];
	unsigned payloads;
};

static bool (*deliver_checked)(struct transport_user *user, uint32_t peer, unsigned vc,
			       const uint8_t *payload, uint32_t length);

static bool deliver(struct transport_user *user, uint32_t peer, unsigned vc, const uint8_t *payload,
		    uint32_t length)
{
	if (peer < FIRST_STRANGER)
		return deliver_checked(user, peer, vc, payload, length);
	require(vc < VC_COUNT && length && length <= BASE_PAYLOAD_MAX);
	free(fuzz_copy(payload, length));
	return !container_of(user, struct rig_node, user)->reader_full;
}

static void overhear(struct rig *rig, const struct rig_frame *frame)
{
	struct trial *trial = rig->context;

	require(frame->to - FIRST_STRANGER < STRANGERS);
	require(frame->vc < VC_COUNT && frame->opcode < OP_BASE_COUNT);
	trial->last[frame->to - FIRST_STRANGER][frame->vc] = *frame;
}

static void send_packet(struct trial *trial, struct reader *input, bool answer)
{
	uint8_t who = read8(input);
	struct wire_address from = { .peer = FIRST_STRANGER + who % STRANGERS, .path = who >> 2 };
	struct reader block = read_block(input);
	uint8_t *packet = fuzz_copy(block.at, block.left);

	if (answer && block.left >= PACKET_HEADER) {
		const struct rig_frame *last =
			&trial->last[who % STRANGERS][packet[PACKET_VC] % VC_COUNT];

		put32(packet + PACKET_TX_ID, last->rx + (uint32_t)(int8_t)packet[PACKET_TX_ID + 3]);
		put32(packet + PACKET_RX_ID, last->tx + (uint32_t)(int8_t)packet[PACKET_RX_ID + 3]);
	}
	transport_input(trial->node->t, &from, packet, (uint32_t)block.left, trial->rig->now);
	free(packet);
}

static void write_payloads(struct trial *trial, struct rig_node *node, uint32_t peer,
			   struct reader *input)
{
	uint8_t how = read8(input);
	unsigned count = read8(input);

	if (how & 0x80)
		transport_raw_begin(node->t, peer, how % VC_COUNT);
	count = MIN(count, PAYLOADS_MAX - trial->payloads);
	trial->payloads += count;
	rig_write(node, peer, how % VC_COUNT, count);
}

static void set_route(struct trial *trial, int error, uint16_t paths)
{
	trial->node->route_error = error;
	trial->node->paths = paths ? paths : 1;
	transport_routes_changed(trial->node->t, trial->rig->now);
}

static void take_step(struct trial *trial, struct reader *input)
{
	static const int route_errors[] = { 0, -EHOSTUNREACH, -EACCES, -ENETDOWN };
	struct rig *rig = trial->rig;
	enum step step = read8(input) % STEP_COUNT;
	uint8_t how = step > STEP_WAIT ? read8(input) : 0;

	if (step == STEP_PACKET || step == STEP_ANSWER) {
		send_packet(trial, input, step == STEP_ANSWER);
	} else if (step == STEP_WAIT) {
		rig_run(rig, read_duration(input));
	} else if (step == STEP_WRITE) {
		write_payloads(trial, trial->node, FIRST_STRANGER + how % STRANGERS, input);
	} else if (step == STEP_TALK) {
		write_payloads(trial, rig->nodes[1 + how % 2], 2 - how % 2, input);
	} else if (step == STEP_FULL) {
		trial->node->reader_full = how & 1;
		trial->node->port_full = how & 2;
	} else if (step == STEP_ROUTE) {
		set_route(trial, route_errors[how % 4], how >> 2);
	} else if (step == STEP_NETWORK) {
		rig->loss = how % 32;
		rig->delay = (how >> 5) * 20 * USEC;
	} else if (how % 8) {
		transport_set_connections(trial->node->t, how % 8);
	} else {
		transport_close_connections(trial->node->t, rig->now);
	}
	rig_run(rig, 0);
}

static void check_rest(struct trial *trial)
{
	struct rig *rig = trial->rig;

	trial->node->reader_full = trial->node->port_full = false;
	rig->loss = 0;
	set_route(trial, 0, 1);
	rig_run(rig, 300 * SEC);
	for (uint32_t id = 1; id <= 2; id++) {
		require(!rig_connections(rig->nodes[id]));
		for (unsigned vc = 0; vc < VC_COUNT; vc++) {
			const struct rig_flow *sent = &rig->nodes[id]->flows[3 - id][vc];
			const struct rig_flow *got = &rig->nodes[3 - id]->flows[id][vc];

			require(sent->acked == sent->wanted);
			require(sent->failures || (got->last_serial == sent->wanted && !got->gaps));
		}
	}
	for (uint32_t peer = FIRST_STRANGER; peer < FIRST_STRANGER + STRANGERS; peer++)
		for (unsigned vc = 0; vc < VC_COUNT; vc++)
			require(trial->node->flows[peer][vc].acked ==
				trial->node->flows[peer][vc].wanted);
}

static void run(struct reader *input)
{
	uint8_t table = read8(input);
	struct transport_config config = {
		.id = 1, .connections = 1 + table % 8, .two_way = table & 8, .base_only = true
	};
	struct trial trial = { .rig = rig_create(1) };

	trial.rig->outside = overhear;
	trial.rig->context = &trial;
	trial.node = rig_add(trial.rig, config);
	deliver_checked = trial.node->user.raw_deliver;
	trial.node->user.raw_deliver = deliver;
	config.id = 2;
	rig_add(trial.rig, config);
	for (unsigned steps = 0; input->left && steps < STEPS_MAX; steps++)
		take_step(&trial, input);
	check_rest(&trial);
	rig_destroy(trial.rig);
}

static void seed_packet(enum step step, uint8_t opcode, uint32_t tx, uint32_t rx)
{
	uint8_t packet[PACKET_HEADER + 4] = { opcode };

	put32(put32(packet + PACKET_TX_ID, tx), rx);
	SEED(step, 0);
	seed_block(packet, opcode == OP_PAYLOAD ? sizeof(packet) : PACKET_HEADER);
}

/* Takes what drives the node from a dialogue of base_script.h. */
static void seed_dialogue(const char *dialogue)
{
	char *steps = strdup(dialogue), *rest = steps, *words;

	while ((words = strsep(&rest, ";"))) {
		const char *verb = strtok(words, " "), *object = strtok(NULL, " ");

		if (verb && !strcmp(verb, "send")) {
			SEED(STEP_WRITE, 0, 0, (uint8_t)strtoul(object, NULL, 10));
		} else if (verb && !strcmp(verb, ">>")) {
			SEED(STEP_WAIT);
			seed_duration(10 * SEC);
		} else if (verb && !strcmp(verb, "<")) {
			uint32_t tx = (uint32_t)strtoul(strtok(NULL, " "), NULL, 10);
			uint32_t rx = (uint32_t)strtoul(strtok(NULL, " "), NULL, 10);
			uint8_t opcode = 0;

			while (strcmp(rig_opcodes[opcode], object) != 0)
				opcode++;
			seed_packet(STEP_PACKET, opcode, tx, rx);
		}
	}
	free(steps);
}

/* Each opcode in each state. */
static void sow(void)
{
	static const char *const states[] = {
		"", IN_OPEN_SENT, IN_HALF_OPEN, IN_OPEN, IN_CLOSE_SENT, IN_SENDING, IN_CLOSE_RECD,
	};

	for (size_t state = 0; state < ARRAY_SIZE(states); state++) {
		for (unsigned opcode = 0; opcode < OP_BASE_COUNT; opcode++) {
			SEED(opcode % 2);
			seed_dialogue(states[state]);
			seed_packet(STEP_ANSWER, (uint8_t)opcode, 1, 0);
			SEED(STEP_TALK, opcode % 2, 0, 3, STEP_WAIT);
			seed_duration(MSEC);
			seed_end();
		}
	}
}

const struct fuzz_target fuzz_target = { .name = "base", .run = run, .sow = sow };
