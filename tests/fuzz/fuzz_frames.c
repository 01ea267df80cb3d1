/*
 * Whole frames on the cables of a small fabric: envelopes, forwarding, hellos, link probes, flits,
 * the mesh's probes and notices. The input changes what the real nodes send, and adds frames of its
 * own. Without the links' key, nothing that it adds may take a link down.
 * Or, with a first byte of LLDP_ALONE, it is what follows LLDP's ethertype.
 */
#include <stdlib.h>

#include "tests/fuzz/cables.h"
#include "tests/fuzz/codecs.h"
#include "tests/fuzz/edits.h"
#include "ttpd/link/lldp.h"
#include "ttpd/mesh/message.h"

#define MOVES_MAX  32
#define LLDP_ALONE 2
/* Added to the kind of cabling and guard. */
#define PROTECTED (CABLING_COUNT * GUARD_COUNT)
/* Likewise: the cable between ends 0 and 1 is being tested. */
#define TESTED	    (2 * PROTECTED)
#define TEST_FRAMES 12
/* Flags of an edit or a frame. The top two bits of a frame's say how often it comes. */
#define MEND_LENGTH EDIT_OWN
#define MEND_TAG    0x10

/* Each is added to MOVE_COUNT times the number of a cable's end. */
enum move {
	MOVE_WAIT,
	MOVE_TAMPER, /* the edits are for the frames that come to this end from now on */
	MOVE_FRAME,
	MOVE_CARRIER,
	MOVE_COUNT,
};

struct tampering {
	struct edits *edits;
	struct cable_end *end;
	bool harmless; /* no true frame was taken away, and none was added with the key */
};

static void put_changed(struct cable_end *to, uint8_t *frame, uint32_t length, unsigned flags)
{
	struct tampering *tampering = to->cables->context;

	tampering->harmless &= !(flags & MEND_TAG) && to->arrived < NIC_BATCH / 2;
	if (!(flags & EDIT_UNSEALED))
		mend_frame(frame, length, to->vlan, flags & MEND_LENGTH,
			   flags & MEND_TAG ? &to->node->ports.tables->link_keys : NULL);

	uint8_t *exact = fuzz_copy(frame, length);

	check_frame(exact, length, to->vlan);
	cables_put(to, exact, length);
	free(exact);
}

static void carry(struct cable_end *to, const uint8_t *frame, uint32_t length)
{
	struct tampering *tampering = to->cables->context;
	uint8_t changed[CABLE_FRAME];
	uint32_t size = length;
	unsigned flags = 0;

	if (to == tampering->end)
		flags = edits_apply(tampering->edits, memcpy(changed, frame, length), &size,
				    sizeof(changed));
	if (flags)
		put_changed(to, changed, size, flags);
	if (!flags || flags & EDIT_BESIDE)
		cables_put(to, frame, length);
	else
		tampering->harmless = false;
}

static void add_frame(struct cable_end *to, struct reader *script)
{
	uint8_t flags = read8(script), frame[CABLE_FRAME];
	struct reader block = read_block(script);
	uint32_t length = (uint32_t)MIN(block.left, sizeof(frame));

	for (unsigned copies = 1U << (flags >> 6) * 2; copies; copies--)
		put_changed(to, memcpy(frame, block.at, length), length, flags);
}

static struct tester *tester_of(struct cable_end *end)
{
	return &end->node->ports.port[end->port].tester;
}

static void begin_test(struct cables *cables)
{
	const struct test_load load = {
		.length = 200, .rate = 100, .frames = TEST_FRAMES, .until = NEVER
	};

	for (unsigned side = 0; side < 2; side++) {
		struct tester *tester = tester_of(&cables->ends[side]);

		tester_open(tester, &(struct test_plan){ .id = 1, .second = side }, cables->now);
		tester_send(tester, &load, cables->now);
	}
}

static void play(struct edits *edits, struct reader *script)
{
	uint8_t kind = read8(script);
	struct cables *cables = cables_create(
		kind % CABLING_COUNT, kind / CABLING_COUNT % GUARD_COUNT, kind / PROTECTED % 2);
	struct tampering tampering = { edits, NULL, cables->tables[0]->link_keys.strict };

	cables->carry = carry;
	cables->context = &tampering;
	if (kind / TESTED % 2)
		begin_test(cables);
	for (unsigned moves = 0; script->left && moves < MOVES_MAX; moves++) {
		uint8_t code = read8(script);
		struct cable_end *end = &cables->ends[code / MOVE_COUNT % CABLE_ENDS];
		enum move move = code % MOVE_COUNT;

		if (move == MOVE_TAMPER)
			tampering.end = end;
		else if (move == MOVE_FRAME)
			add_frame(end, script);
		else if (move == MOVE_CARRIER)
			cables_set_carrier(end, code & 0x80);
		tampering.harmless &= move != MOVE_CARRIER;
		cables_run(cables, move == MOVE_WAIT ? read_duration(script) : 0);
	}
	for (struct cable_end *end = cables->ends; end < cables->ends + CABLE_ENDS; end++)
		require(!end->node->ports.port[end->port].counters[PORT_LINK_FAILURES] ||
			!tampering.harmless);
	for (unsigned side = 0; side < 2 && tampering.harmless; side++)
		require(tester_of(&cables->ends[side])->arrivals.intact <=
			tester_of(&cables->ends[!side])->sent);
	cables_destroy(cables);
}

static void run(struct reader *input)
{
	struct edits edits;

	if (input->left && *input->at == LLDP_ALONE) {
		check_lldp(input->at + 1, input->left - 1);
		return;
	}
	edits_read(&edits, input);
	play(&edits, input);
	edits_free(&edits);
}

#define AT(end, move) ((end)*MOVE_COUNT + (move))
#define TRAINED	      MOVE_WAIT, 190
#define MOMENT	      MOVE_WAIT, 120

static void seed_frame(uint8_t cabling, uint8_t end, const struct envelope *envelope,
		       const uint8_t *packet, uint32_t length)
{
	uint8_t frame[CABLE_FRAME];

	memcpy(frame + envelope_size(envelope), packet, length);
	SEED(0, cabling, TRAINED, AT(end, MOVE_FRAME), 0);
	seed_block(frame, envelope_write(envelope, frame, length));
	SEED(MOMENT);
	seed_end();
}

/* From g2 to g1, as in test_envelope.c and test_forwarding.c. */
static void sow_traffic(void)
{
	const uint8_t open[PACKET_HEADER] = { OP_OPEN };
	struct envelope envelope = { .to_mac = mac_of_node(1),
				     .from_mac = mac_of_node(2),
				     .source = 2,
				     .destination = 1,
				     .from_ip = { 4, { 10, 0, 0, 2 } },
				     .to_ip = { 4, { 10, 0, 0, 1 } } };

	seed_frame(CABLING_PLAIN, 5, &envelope, open, sizeof(open));
	seed_frame(CABLING_PLAIN + PROTECTED, 5, &envelope, open, sizeof(open));
	seed_frame(CABLING_STANDALONE, 6, &envelope, open, sizeof(open));
	envelope.extended = true;
	seed_frame(CABLING_PLAIN, 5, &envelope, open, sizeof(open));
	envelope.vlan = 7;
	seed_frame(CABLING_VLAN, 6, &envelope, open, sizeof(open));
	envelope.vlan = 0;
	envelope.kind = ENVELOPE_UDP;
	envelope.to_mac = (struct mac){ { 2, 0, 0, 0, 0, 6 } };
	seed_frame(CABLING_UDP, 6, &envelope, open, sizeof(open));
	envelope.from_ip.version = envelope.to_ip.version = 6;
	seed_frame(CABLING_UDP, 6, &envelope, open, sizeof(open));
}

/* The true flits of a frame that the switch forwards are changed, behind their header's CRC. */
static void sow_flits(void)
{
	const struct envelope envelope = {
		.to_mac = mac_of_node(1), .from_mac = mac_of_node(2), .source = 2, .destination = 1
	};
	uint8_t frame[CABLE_FRAME] = { 0 };

	SEED(1, 0, 9, EDIT_XOR, EDIT_BESIDE, 0, 40, 0, 1, 2, 0);
	SEED(GUARD_STRICT * CABLING_COUNT + PROTECTED, TRAINED, AT(0, MOVE_TAMPER),
	     AT(5, MOVE_FRAME), 0x80);
	seed_block(frame, envelope_write(&envelope, frame, PACKET_HEADER));
	SEED(TRAINED);
	seed_end();
}

static void sow_lldp(void)
{
	static const uint8_t by_address[] = { LLDP_ALONE, 2, 7,	 4, 2, 0, 0, 0, 0, 1, 4, 6,
					      4,	  1, 10, 0, 0, 1, 6, 2, 0, 9, 0, 0 };
	const struct lldp lldp = { "chassis", "port", "system", 120, true };
	uint8_t bytes[LLDP_SIZE_MAX];

	SEED(LLDP_ALONE);
	seed_bytes(bytes, lldp_encode(&lldp, bytes));
	seed_end();
	seed_bytes(by_address, sizeof(by_address));
	seed_end();
}

static void sow_conversations(uint8_t kind)
{
	SEED_CONVERSATION(play, kind, AT(6, MOVE_TAMPER), TRAINED);
	SEED_CONVERSATION(play, kind, AT(1, MOVE_TAMPER), TRAINED);
	SEED_CONVERSATION(play, kind, TRAINED, AT(0, MOVE_TAMPER), TRAINED);
	/* A lost link makes a switch tell of detours, and an endpoint send notices. */
	SEED_CONVERSATION(play, kind, TRAINED, AT(0, MOVE_TAMPER), AT(5, MOVE_CARRIER), TRAINED);
	SEED_CONVERSATION(play, kind, TRAINED, AT(5, MOVE_TAMPER), AT(7, MOVE_CARRIER), TRAINED);
}

static void sow(void)
{
	const uint8_t guarded = GUARD_STRICT * CABLING_COUNT;

	sow_conversations(CABLING_PLAIN);
	sow_conversations(guarded);
	SEED_CONVERSATION(play, guarded + PROTECTED, AT(0, MOVE_TAMPER), TRAINED);
	SEED_CONVERSATION(play, TESTED, AT(1, MOVE_TAMPER), TRAINED);
	SEED_CONVERSATION(play, TESTED + guarded, AT(1, MOVE_TAMPER), TRAINED);
	for (enum cabling cabling = CABLING_VLAN; cabling < CABLING_COUNT; cabling++)
		SEED_CONVERSATION(play, cabling, AT(6, MOVE_TAMPER), MOMENT);
	for (uint8_t end = 0; end < CABLE_ENDS; end += 3) {
		SEED(1, 0, 9, EDIT_XOR, MEND_TAG, 0, 25, 0, 1, 2, 0);
		SEED(guarded, TRAINED, AT(end, MOVE_TAMPER), TRAINED);
		seed_end();
		SEED(1, 2, 9, EDIT_REPLAY, EDIT_BESIDE, 0, 1, 0, 0, 0);
		SEED(guarded, AT(end, MOVE_TAMPER), TRAINED, TRAINED);
		seed_end();
	}
	for (unsigned type = MESSAGE_HINT; type <= MESSAGE_NOTICE; type++) {
		struct message message = { type, 2, 1, .notice = { 1, 1, { { .network = 102 } } } };
		const struct envelope envelope = { ENVELOPE_HELLO,
						   .to_mac = { { 255, 255, 255, 255, 255, 255 } },
						   .from_mac = mac_of_port(2, 2) };
		uint8_t bytes[MESSAGE_SIZE_MAX];

		seed_frame(CABLING_PLAIN, 6, &envelope, bytes, message_encode(&message, bytes, 0));
	}
	sow_traffic();
	sow_flits();
	sow_lldp();
}

const struct fuzz_target fuzz_target = {
	.name = "frames", .prepare = cables_prepare, .run = run, .sow = sow
};
