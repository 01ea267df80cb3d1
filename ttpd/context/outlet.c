#include "ttpd/context/outlet.h"

#include <assert.h>

#define PREFIX_BYTES (FRAGMENT_HEADER + SLOT_HEADER)

static bool has_slot(const struct edge *edge)
{
	return junction_has_next(&edge->planted->junction, edge_side(edge));
}

static bool has_chunk(const struct outlet *outlet)
{
	if (outlet->state != OUTLET_OPEN)
		return outlet->state == OUTLET_NEW;
	return !outlet->edge || (outlet->credit > CHUNK_COST && has_slot(outlet->edge));
}

static void schedule(struct hub *hub, struct outlet *outlet)
{
	if (list_linked(&outlet->sending) || !has_chunk(outlet))
		return;
	list_append(&outlet->neighbour->sending, &outlet->sending);
	transport_wake(hub->transport, outlet->neighbour->peer, VC_NORMAL);
}

static void open_flow(struct hub *hub, struct edge *edge)
{
	struct neighbour *neighbour = hub_neighbour(hub, edge->far.node);

	edge->had_outlet = true;
	if (!neighbour || neighbour->flow_count >= NEIGHBOUR_FLOWS_MAX) {
		planted_break(hub, edge->planted);
		return;
	}

	struct outlet *outlet = edge->outlet = pool_get(&hub->outlets);

	assert(outlet);
	*outlet = (struct outlet){ .neighbour = neighbour, .edge = edge };
	list_init(&outlet->sending);
	list_append(&neighbour->outlets, &outlet->in_neighbour);
	neighbour->flow_count++;
}

void outlet_wake(struct hub *hub, struct edge *edge)
{
	if (unlikely(!edge->had_outlet) && !edge->planted->broken)
		open_flow(hub, edge);
	if (likely(edge->outlet))
		schedule(hub, edge->outlet);
}

static void detach(struct outlet *outlet)
{
	if (outlet->edge)
		outlet->edge->outlet = NULL;
	outlet->edge = NULL;
}

void outlet_destroy(struct hub *hub, struct outlet *outlet)
{
	detach(outlet);
	list_remove(&outlet->in_neighbour);
	list_remove(&outlet->sending);
	outlet->neighbour->flow_count--;
	outlet->neighbour = NULL;
	pool_put(&hub->outlets, outlet);
}

void outlet_close(struct hub *hub, struct outlet *outlet)
{
	detach(outlet);
	schedule(hub, outlet);
}

bool outlet_reopen(struct hub *hub, struct outlet *outlet)
{
	if (outlet->state == OUTLET_OPEN)
		return false;
	outlet->state = OUTLET_NEW;
	list_remove(&outlet->sending);
	schedule(hub, outlet);
	return true;
}

/* Writes up to `room` bytes of the next message, and returns how many. */
static uint32_t write_slot(struct outlet *outlet, uint8_t *at, uint32_t room)
{
	struct junction *junction = &outlet->edge->planted->junction;
	uint32_t side = edge_side(outlet->edge), offset = outlet->offset;
	struct slot slot = junction_next(junction, side);
	uint32_t length = MIN(room, PREFIX_BYTES + slot.length - offset), done = 0;

	if (offset < PREFIX_BYTES) {
		uint8_t prefix[PREFIX_BYTES];

		slot_write_header(put32(prefix, SLOT_HEADER + slot.length), &slot.header);
		done = MIN(length, PREFIX_BYTES - offset);
		memcpy(at, prefix + offset, done);
	}
	if (done < length)
		memcpy(at + done, slot.data + (offset + done - PREFIX_BYTES), length - done);
	outlet->offset += length;
	if (outlet->offset == PREFIX_BYTES + slot.length) {
		outlet->offset = 0;
		junction_sent(junction, side);
	}
	return length;
}

static uint8_t *write_bytes(struct hub *hub, struct outlet *outlet, uint8_t *at, const uint8_t *end)
{
	uint32_t room = MIN((uint32_t)(end - at) - CHUNK_BYTES_HEADER, outlet->credit - CHUNK_COST);
	uint32_t length = 0;

	while (length < room && has_slot(outlet->edge))
		length += write_slot(outlet, at + CHUNK_BYTES_HEADER + length, room - length);
	outlet->credit -= length + CHUNK_COST;
	hub->counters[HUB_BYTES_SENT] += length;
	return put16(chunk_begin(at, CHUNK_BYTES, outlet->remote), (uint16_t)length) + length;
}

uint8_t *outlet_write(struct hub *hub, struct outlet *outlet, uint8_t *at, const uint8_t *end)
{
	const struct edge *edge = outlet->edge;

	list_remove(&outlet->sending);
	if (unlikely(!edge)) {
		if (outlet->state == OUTLET_OPEN)
			at = chunk_begin(at, CHUNK_END, outlet->remote);
		outlet_destroy(hub, outlet);
		return at;
	}
	if (unlikely(outlet->state == OUTLET_NEW)) {
		outlet->state = OUTLET_OPENING;
		at = chunk_begin(at, CHUNK_OPEN, pool_index(&hub->outlets, outlet));
		return put16(put16(at, edge->far.service), edge->planted->service);
	}
	at = write_bytes(hub, outlet, at, end);
	if (has_chunk(outlet))
		list_append(&outlet->neighbour->sending, &outlet->sending);
	return at;
}

/* A member that has gone holds up nothing which it had sent. */
static bool read_answer(struct hub *hub, struct outlet *outlet, struct chunk *chunk)
{
	if (!outlet || outlet->state != OUTLET_OPENING)
		return false;
	if (chunk->type == CHUNK_ACCEPT) {
		outlet->remote = read24(chunk->rest);
		outlet->credit = read32(chunk->rest);
		outlet->state = OUTLET_OPEN;
		schedule(hub, outlet);
		return !chunk->rest->failed;
	}

	struct edge *edge = outlet->edge;
	bool has_gone = read8(chunk->rest) == REFUSE_NO_SERVICE;

	outlet_destroy(hub, outlet);
	if (edge && (edge_leads_up(edge) || !has_gone))
		planted_break(hub, edge->planted);
	return !chunk->rest->failed;
}

static bool read_progress(struct hub *hub, struct outlet *outlet, struct chunk *chunk)
{
	uint32_t credit = chunk->type == CHUNK_CREDIT ? read32(chunk->rest) : 0;

	read64(chunk->rest);
	if (chunk->rest->failed)
		return false;
	/* It crossed our CHUNK_END. */
	if (!outlet || outlet->state != OUTLET_OPEN)
		return true;
	if (credit > UINT32_MAX - outlet->credit)
		return false;
	outlet->credit += credit;
	if (chunk->type == CHUNK_CREDIT)
		schedule(hub, outlet);
	else if (outlet->edge && edge_leads_up(outlet->edge))
		planted_break(hub, outlet->edge->planted);
	else
		outlet_close(hub, outlet);
	return true;
}

bool outlet_read(struct hub *hub, struct neighbour *neighbour, struct chunk *chunk)
{
	struct outlet *outlet = pool_item(&hub->outlets, chunk->handle);

	if (outlet && (outlet->neighbour != neighbour || chunk->vc != VC_NORMAL))
		outlet = NULL;
	if (chunk->type == CHUNK_ACCEPT || chunk->type == CHUNK_REFUSE)
		return read_answer(hub, outlet, chunk);
	return (chunk->type == CHUNK_CREDIT || chunk->type == CHUNK_CLOSED) &&
	       read_progress(hub, outlet, chunk);
}
