/*
 * What comes in payloads: chunks, the fragments of messages, flits and memory operations. A peer
 * with a sound transport sends them to a whole node, whose library reads on. Or, with a first byte
 * of FLITS_ALONE, the input goes to the flits' codec alone, and what that reads must survive being
 * written.
 */
#include <stdlib.h>

#include "tests/fuzz/edits.h"
#include "tests/fuzz/stage.h"
#include "ttpd/session/memory/flit.h"
#include "ttpd/transport/extended/packet.h"

#define ACTS_MAX    48
#define PAYLOAD_MAX 1400
#define FLITS_ALONE 2

static struct edits *tampering;

static void tamper(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		   uint32_t length)
{
	unsigned opcode = packet[PACKET_OPCODE];
	uint8_t changed[PACKET_MAX];

	if (from->peer == STAGE_PARTNER_NODE && (opcode == OP_DATA || opcode == OP_DATA_ACK_NOW)) {
		uint32_t payload = length - PACKET_OVERHEAD;

		packet = memcpy(changed, packet, length);
		if (edits_apply(tampering, changed + PACKET_HEADER, &payload,
				MAX(payload, PAYLOAD_MAX)))
			length = packet_seal(changed, changed + PACKET_HEADER + payload,
					     packet_crc_seed(from->peer, node->id));
	}

	uint8_t *exact = fuzz_copy(packet, length);

	endpoint_input(((struct host *)node->owner)->endpoint, from, exact, length,
		       node->network->now);
	free(exact);
}

static void play(struct edits *edits, struct reader *script)
{
	struct stage stage;

	tampering = edits;
	stage_open(&stage, 0);
	stage.actors[0].host->node->input = tamper;
	for (unsigned acts = 0; script->left && acts < ACTS_MAX; acts++)
		stage_act(&stage, script);
	stage_close(&stage);
}

/* Each field that is read is written to a second stream, and read from that. */
struct echo {
	struct flit_writer writer;
	struct flit_reader reader;
	const void *field;
	const uint8_t *data;
	unsigned fields;
};

static uint32_t data_of(const struct flit_request *request)
{
	if (request->operation == FLIT_WRITE || request->operation == FLIT_WRITE_MASKED)
		return request->length + (request->operation == FLIT_WRITE ? 0 : FLIT_HALF);
	return request->operation == FLIT_COPY || request->operation >= FLIT_SIGNAL_ADD ? FLIT_HALF
											: 0;
}

static bool match_request(void *context, const struct flit_request *request, const uint8_t *data)
{
	struct echo *echo = context;
	const struct flit_request *first = echo->field;

	echo->fields++;
	return request->operation == first->operation && request->tag == first->tag &&
	       request->length == first->length && request->space == first->space &&
	       request->key == first->key && request->offset == first->offset &&
	       !memcmp(data, echo->data, data_of(request));
}

static bool match_response(void *context, const struct flit_response *response, const uint8_t *data)
{
	struct echo *echo = context;
	const struct flit_response *first = echo->field;

	echo->fields++;
	return response->status == first->status && response->tag == first->tag &&
	       response->count == first->count && response->length == first->length &&
	       !memcmp(data, echo->data, response->length);
}

static bool take_flow(void *context UNUSED, enum flit_flow flow UNUSED, uint32_t room UNUSED)
{
	return true;
}

static bool read_back(struct echo *echo, const void *field, const uint8_t *data)
{
	static const struct flit_visitor matcher = { match_request, match_response, take_flow };

	echo->field = field;
	echo->data = data;
	echo->fields = 0;
	while (!flit_writer_empty(&echo->writer)) {
		uint32_t continued = MIN(flit_writer_continued(&echo->writer), 2U);
		uint8_t flit[FLIT_SIZE] = { 0 };

		flit_writer_take(&echo->writer, flit, sizeof(flit));
		require(flit_read(&echo->reader, flit, 1, continued, &matcher, echo));
	}
	require(echo->fields == 1);
	return true;
}

static bool echo_request(void *context, const struct flit_request *request, const uint8_t *data)
{
	struct echo *echo = context;

	memcpy(flit_put_request(&echo->writer, request), data, data_of(request));
	return read_back(echo, request, data);
}

static bool echo_response(void *context, const struct flit_response *response, const uint8_t *data)
{
	struct echo *echo = context;

	memcpy(flit_put_response(&echo->writer, response), data, response->length);
	return read_back(echo, response, data);
}

static void read_flits(struct reader *input)
{
	static const struct flit_visitor visitor = { echo_request, echo_response, take_flow };
	struct flit_reader reader = { 0 };
	struct echo echo = { 0 };
	bool good = true;

	while (good && input->left) {
		uint8_t shape = read8(input);
		size_t count = 1 + shape % 4, size = MIN(count * FLIT_SIZE, input->left);
		uint8_t *flits = calloc(count, FLIT_SIZE);

		memcpy(flits, read_bytes(input, size), size);
		good = flit_read(&reader, flits, (uint32_t)count, shape >> 2, &visitor, &echo);
		free(flits);
	}
}

static void run(struct reader *input)
{
	struct edits edits;

	if (input->left && *input->at == FLITS_ALONE) {
		read8(input);
		read_flits(input);
		return;
	}
	edits_read(&edits, input);
	play(&edits, input);
	edits_free(&edits);
}

static void seed_script(const uint8_t *script, size_t length)
{
	seed_conversation(play, script, length);
}

static void sow(void)
{
	for (unsigned operation = FLIT_READ; operation <= FLIT_SIGNAL_ADD; operation++) {
		struct flit_request request = { (uint8_t)operation, 1, 8, .space = 1, .key = 7 };
		struct flit_writer writer = { 0 };
		uint8_t flits[4 * FLIT_SIZE];

		flit_put_request(&writer, &request);
		flit_put_response(&writer, &(struct flit_response){ .count = 1, .length = 8 });
		SEED(FLITS_ALONE, 3);
		seed_bytes(flits, flit_writer_take(&writer, flits, sizeof(flits)));
		seed_end();
	}
	stage_scripts(seed_script);
}

const struct fuzz_target fuzz_target = { .name = "sessions", .run = run, .sow = sow };
