/* Putting messages into the send blocks, and telling the daemon. */
#include "common/bytes.h"
#include "lib/internal.h"

/* The most that one flow holds: enough to outlast a sender's sleep, and it stays in the cache. */
#define FLOW_BLOCKS 128U
/* A message up to this size takes a new block, where a larger one would be split. */
#define UNSPLIT_MAX 2048U

static bool ring_has_room(struct ttp_endpoint *endpoint, uint32_t entries)
{
	struct flows *flows = &endpoint->flows;

	if (unlikely(flows->room < entries))
		flows->room = SUBMISSIONS -
			      (flows->submitted - load_acquire(&endpoint->theirs->consumed));
	return flows->room >= entries;
}

static struct submission *submit(struct ttp_endpoint *endpoint, const struct flow *flow,
				 enum submission_operation operation)
{
	struct submission *entry =
		&endpoint->ours->submissions[endpoint->flows.submitted++ % SUBMISSIONS];

	endpoint->flows.room--;
	entry->operation = operation;
	entry->channel = flow->to.channel;
	entry->flow = flow->slot;
	return entry;
}

void flows_publish(struct ttp_endpoint *endpoint)
{
	struct flows *flows = &endpoint->flows;

	if (flows->published == flows->submitted)
		return;
	flows->published = flows->submitted;
	store_release(&endpoint->ours->submitted, flows->submitted);
	wake_daemon(endpoint);
}

bool flow_open(struct ttp_endpoint *endpoint, struct flow *flow)
{
	if (likely(flow->epoch))
		return true;
	if (!ring_has_room(endpoint, 1))
		return false;
	struct submission *entry = submit(endpoint, flow, SUBMIT_OPEN);

	endpoint->flows.epoch = endpoint->flows.epoch % UINT32_MAX + 1;
	flow->epoch = entry->open.epoch = endpoint->flows.epoch;
	entry->open.node = flow->to.node;
	entry->open.service = flow->to.service;
	return true;
}

bool flow_ask_flush(struct ttp_endpoint *endpoint, struct flow *flow)
{
	if (flow->flush_asked == flow->written)
		return true;
	if (!ring_has_room(endpoint, 1))
		return false;
	submit(endpoint, flow, SUBMIT_FLUSH);
	flow->flush_asked = flow->written;
	return true;
}

/*
 * A flow can always have one block, so no number of stalled flows stops another. Of the shared
 * ones it holds no more than it leaves.
 */
static bool within_share(const struct flows *flows, const struct flow *flow, uint32_t count)
{
	uint32_t shared = flow->block_count + count - 1;
	uint32_t used = SEND_BLOCKS - flows->free_count - flows->holding_count;

	return !shared || used + shared + count <= SHARED_BLOCKS;
}

static bool may_take_blocks(struct ttp_endpoint *endpoint, struct flow *flow, uint32_t count)
{
	struct flows *flows = &endpoint->flows;

	/* A failed flow has endless room, into which a long message would seem to be sent. */
	if (!flow_reclaim(endpoint, flow) || flow->block_count + count > FLOW_BLOCKS)
		return false;
	if (!within_share(flows, flow, count))
		list_for_each(other, &flows->holding, struct flow, holding)
			flow_reclaim(endpoint, other);
	return within_share(flows, flow, count);
}

static void take_block(struct flows *flows, struct flow *flow)
{
	uint16_t block = flows->free_blocks[--flows->free_count];

	if (flow->block_count++) {
		flows->next_block[flow->last_block] = block;
	} else {
		flow->first_block = block;
		list_append(&flows->holding, &flow->holding);
		flows->holding_count++;
	}
	flow->last_block = block;
	flow->fill = 0;
}

static uint32_t room_in_block(const struct flow *flow)
{
	return flow->block_count ? SEND_BLOCK - flow->fill : 0;
}

bool flow_has_room(struct ttp_endpoint *endpoint, struct flow *flow, size_t size)
{
	/* Two entries to spare: one to open the flow, and one for a ping's flush. */
	if (likely(size + FRAGMENT_HEADER <= room_in_block(flow)))
		return ring_has_room(endpoint, 3);
	uint32_t blocks = (uint32_t)(size / (SEND_BLOCK - FRAGMENT_FIRST_HEADER)) + 1;

	return ring_has_room(endpoint, blocks + 3) && may_take_blocks(endpoint, flow, blocks);
}

static void write_fragment(struct ttp_endpoint *endpoint, struct flow *flow, struct post *post)
{
	uint32_t offset = (uint32_t)flow->last_block * SEND_BLOCK + flow->fill;
	uint8_t *start = endpoint->ours->blocks + offset;
	size_t left = post->size - post->done;
	enum fragment_kind kind = FRAGMENT_MORE;

	if (!post->started)
		kind = left + FRAGMENT_HEADER <= room_in_block(flow) ? FRAGMENT_WHOLE
								     : FRAGMENT_FIRST;
	uint32_t header = kind == FRAGMENT_FIRST ? FRAGMENT_FIRST_HEADER : FRAGMENT_HEADER;
	uint32_t length = (uint32_t)MIN(left, room_in_block(flow) - header);
	uint8_t *at = put32(start, (uint32_t)kind << FRAGMENT_KIND_SHIFT | length);

	if (kind == FRAGMENT_FIRST)
		at = put64(at, post->size);
	if (length)
		memcpy(at, post->bytes + post->done, length);
	post->started = true;
	post->done += length;
	flow->fill += header + length;
	flow->written += header + length;
	endpoint->flows.block_end[flow->last_block] = flow->written;

	struct submission *entry = submit(endpoint, flow, SUBMIT_APPEND);

	entry->append.offset = offset;
	entry->append.length = header + length;
}

bool flow_write(struct ttp_endpoint *endpoint, struct flow *flow, struct post *post)
{
	for (;;) {
		size_t needed = MIN(post->size - post->done, UNSPLIT_MAX) + FRAGMENT_HEADER;

		if (!flow_open(endpoint, flow) || !ring_has_room(endpoint, 1))
			return false;
		if (room_in_block(flow) < needed) {
			if (!may_take_blocks(endpoint, flow, 1))
				return false;
			take_block(&endpoint->flows, flow);
		}
		write_fragment(endpoint, flow, post);
		if (post->done == post->size) {
			flow->message_end = flow->written;
			return true;
		}
		/* The daemon sends one block while we fill the next. */
		flows_publish(endpoint);
	}
}

void flows_advance(struct ttp_endpoint *endpoint)
{
	struct flows *flows = &endpoint->flows;

	list_for_each(flow, &flows->posting, struct flow, posting) {
		flow_check(endpoint, flow);
		list_for_each(post, &flow->posts, struct post, link) {
			if (!flow_write(endpoint, flow, post))
				break;
			flow_finish_post(flows, flow, post, 0);
		}
	}
	flows_publish(endpoint);
}
