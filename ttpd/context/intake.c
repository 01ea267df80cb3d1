#include "ttpd/context/intake.h"

#include <assert.h>

#include "ttpd/context/outlet.h"

/* Enough for a window of slots, also in the smallest frames. */
#define CREDIT_FULL (4 * MIB)

/* Credit that is not `urgent` waits for the next slot that goes the same way. */
static void owe(struct hub *hub, struct intake *intake, enum chunk_type type, bool urgent)
{
	intake->owed = type;
	list_append_once(&intake->neighbour->answering, &intake->answering);
	if (urgent)
		transport_wake(hub->transport, intake->neighbour->peer, VC_NORMAL);
}

void intake_destroy(struct hub *hub, struct intake *intake)
{
	if (intake->edge)
		intake->edge->intake = NULL;
	list_remove(&intake->in_neighbour);
	list_remove(&intake->answering);
	intake->neighbour->flow_count--;
	intake->neighbour = NULL;
	pool_put(&hub->intakes, intake);
}

void intake_close(struct hub *hub, struct intake *intake)
{
	intake->edge->intake = NULL;
	intake->edge = NULL;
	owe(hub, intake, intake->owed == CHUNK_ACCEPT ? CHUNK_REFUSE : CHUNK_CLOSED, true);
}

uint8_t *intake_write(struct hub *hub, struct intake *intake, uint8_t *at)
{
	enum chunk_type type = intake->owed;

	list_remove(&intake->answering);
	intake->owed = 0;
	at = chunk_begin(at, type, intake->remote);
	if (type == CHUNK_REFUSE) {
		intake_destroy(hub, intake);
		return put8(at, REFUSE_NO_SERVICE);
	}
	if (type == CHUNK_CLOSED)
		return put64(at, intake->received);
	if (type == CHUNK_ACCEPT)
		at = put24(at, pool_index(&hub->intakes, intake));
	at = put32(at, CREDIT_FULL - intake->lent);
	intake->lent = CREDIT_FULL;
	return type == CHUNK_ACCEPT ? at : put64(at, intake->received);
}

uint8_t *intake_write_refusal(struct refusals *refusals, uint8_t *at)
{
	return put8(chunk_begin(at, CHUNK_REFUSE, refusals->handles[--refusals->count]),
		    REFUSE_NO_SERVICE);
}

/* A stranger to a tree gets the same refusal as if there were none. */
static bool refuse(struct hub *hub, struct neighbour *neighbour, const struct chunk *chunk)
{
	struct refusals *refusals = &neighbour->refusals[chunk->vc];

	if (refusals->count == OUTBOUND_MAX)
		return false;
	refusals->handles[refusals->count++] = chunk->handle;
	hub->counters[HUB_FLOWS_REFUSED]++;
	transport_wake(hub->transport, neighbour->peer, chunk->vc);
	return true;
}

static bool read_open(struct hub *hub, struct neighbour *neighbour, struct chunk *chunk)
{
	uint16_t service = read16(chunk->rest);
	struct tree_branch from = { peer_node(neighbour->peer), read16(chunk->rest) };

	if (chunk->rest->failed)
		return false;

	struct edge *edge = planted_find_edge(hub, service, from);

	if (!edge || chunk->vc != VC_NORMAL || neighbour->flow_count >= NEIGHBOUR_FLOWS_MAX)
		return refuse(hub, neighbour, chunk);

	struct intake *intake = pool_get(&hub->intakes);

	*intake = (struct intake){ .neighbour = neighbour, .edge = edge, .remote = chunk->handle };
	list_init(&intake->answering);
	list_append(&neighbour->intakes, &intake->in_neighbour);
	neighbour->flow_count++;
	owe(hub, intake, CHUNK_ACCEPT, true);
	edge->intake = intake;
	edge->had_intake = true;
	outlet_wake(hub, edge);
	return true;
}

static bool expect_slot(struct intake *intake)
{
	struct edge *edge = intake->edge;
	uint64_t length = intake->framing.size - SLOT_HEADER;
	struct slot_header header;

	intake->data = slot_read_header(&header, intake->header, length)
			       ? junction_expect(&edge->planted->junction, edge_side(edge), &header,
						 (uint32_t)length)
			       : NULL;
	return intake->data;
}

/* Takes some of the bytes, and returns how many. 0 if they are no slot, or one out of turn. */
static uint32_t read_slot(struct hub *hub, struct intake *intake, const uint8_t *bytes,
			  uint32_t length)
{
	struct framing *framing = &intake->framing;
	uint64_t offset = framing->received;

	if (!framing->fragment_left) {
		length = framing_read_header(framing, bytes, length);
		return framing->broken || (!framing->header_length && framing->size < SLOT_HEADER)
			       ? 0
			       : length;
	}
	if (offset >= SLOT_HEADER) {
		assert(intake->data);
		length = framing_pass_data(framing, length);
		memcpy(intake->data + (offset - SLOT_HEADER), bytes, length);
	} else {
		length = framing_pass_data(framing, MIN(length, SLOT_HEADER - (uint32_t)offset));
		memcpy(intake->header + offset, bytes, length);
		if (framing->received == SLOT_HEADER && !expect_slot(intake))
			return 0;
	}
	if (!framing_in_message(framing))
		planted_accept(hub, intake->edge);
	return length;
}

static void renew_credit(struct hub *hub, struct intake *intake, bool urgent)
{
	if (intake->edge && (urgent || intake->lent < CREDIT_FULL / 2))
		owe(hub, intake, CHUNK_CREDIT, urgent || intake->lent < CREDIT_MIN / 2);
}

static bool read_flow_bytes(struct hub *hub, struct intake *intake, struct reader *rest)
{
	uint32_t length = read16(rest);
	const uint8_t *bytes = read_bytes(rest, length);

	if (rest->failed || !length || length + CHUNK_COST > intake->lent)
		return false;
	intake->lent -= length + CHUNK_COST;
	hub->counters[HUB_BYTES_RECEIVED] += length;
	while (length && intake->edge) {
		uint32_t used = read_slot(hub, intake, bytes, length);

		if (unlikely(!used)) {
			hub->counters[HUB_SLOTS_REFUSED]++;
			planted_break(hub, intake->edge->planted);
		}
		intake->received += used;
		bytes += used;
		length -= used;
	}
	hub->counters[HUB_BYTES_UNREAD] += length;
	renew_credit(hub, intake, false);
	return true;
}

/* Members see to each other's leaving. Only a parent's means that the tree is gone. */
static void read_end(struct hub *hub, struct intake *intake)
{
	struct edge *edge = intake->edge;

	intake_destroy(hub, intake);
	if (edge && edge_leads_up(edge))
		planted_break(hub, edge->planted);
}

bool intake_read(struct hub *hub, struct neighbour *neighbour, struct chunk *chunk)
{
	if (unlikely(chunk->type == CHUNK_OPEN))
		return read_open(hub, neighbour, chunk);

	struct intake *intake = pool_item(&hub->intakes, chunk->handle);
	uint32_t credit;

	if (!intake || intake->neighbour != neighbour || chunk->vc != VC_NORMAL ||
	    intake->owed == CHUNK_ACCEPT || intake->owed == CHUNK_REFUSE)
		return false;
	switch (chunk->type) {
	case CHUNK_BYTES:
		return read_flow_bytes(hub, intake, chunk->rest);
	case CHUNK_FLUSH:
		renew_credit(hub, intake, true);
		return true;
	case CHUNK_RETURN:
		credit = read32(chunk->rest);
		if (chunk->rest->failed || credit > intake->lent)
			return false;
		intake->lent -= credit;
		renew_credit(hub, intake, false);
		return true;
	case CHUNK_END:
		read_end(hub, intake);
		return true;
	default:
		return false;
	}
}
