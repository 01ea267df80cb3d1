#include "lib/context/junction.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/util.h"
#include "lib/collectives/arithmetic.h"
#include "lib/context/words.h"
#include "lib/ttp_context.h"

int junction_init(struct junction *junction, uint32_t branch_count, uint32_t context, bool is_apex)
{
	*junction = (struct junction){ .branch_count = branch_count,
				       .context = context,
				       .is_apex = is_apex };

	uint8_t *memory = mmap(NULL, junction_bytes(branch_count), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	junction->memory = memory;
	junction->sides = calloc(branch_count + 1, sizeof(*junction->sides));
	if (!junction->sides) {
		junction_destroy(junction);
		return -ENOMEM;
	}
	for (uint32_t side = 0; side <= branch_count; side++)
		for (uint32_t i = 0; i < SLOT_WINDOW; i++, memory += SLOT_BYTES)
			junction->sides[side].slots[i].data = memory;
	return 0;
}

void junction_destroy(struct junction *junction)
{
	if (junction->memory)
		munmap(junction->memory, junction_bytes(junction->branch_count));
	free(junction->sides);
	*junction = (struct junction){ 0 };
}

static void start_at(struct junction *junction, uint32_t number)
{
	junction->merged = number;
	for (uint32_t side = 0; side <= junction->branch_count; side++)
		junction->sides[side].in = junction->sides[side].out = number;
}

void junction_reset(struct junction *junction, uint32_t generation)
{
	junction->generation = generation;
	junction->started = false;
	memset(junction->arrived, 0, sizeof(junction->arrived));
	start_at(junction, 0);
}

static struct slot *slot_of(const struct junction *junction, uint32_t side, uint32_t number)
{
	return &junction->sides[side].slots[number % SLOT_WINDOW];
}

uint8_t *junction_expect(struct junction *junction, uint32_t side, const struct slot_header *header,
			 uint32_t length)
{
	const struct junction_side *from = &junction->sides[side];
	bool is_parent = side == junction_parent(junction);

	if (header->generation != junction->generation ||
	    header->direction != (is_parent ? CONTEXT_DOWN : CONTEXT_UP))
		return NULL;
	if (unlikely(!junction->started) && !is_parent) {
		junction->started = true;
		start_at(junction, header->number);
	}
	if (header->number != from->in ||
	    !slot_before(from->in, from->out + (is_parent ? 0 : SLOT_WINDOW)))
		return NULL;

	struct slot *slot = slot_of(junction, side, from->in);

	slot->header = *header;
	slot->length = length;
	return slot->data;
}

static void spoil(struct slot *slot, enum slot_fault fault)
{
	slot->header.fault = fault;
	slot->header.givers = 0;
	slot->length = 0;
}

static bool go_together(const struct slot *a, const struct slot *b)
{
	return a->length == b->length && a->header.label == b->header.label &&
	       a->header.type == b->header.type && a->header.reduction == b->header.reduction &&
	       !((a->header.flags ^ b->header.flags) & SLOT_WORDS) &&
	       a->header.givers + b->header.givers <= TTP_CONTEXT_MEMBERS_MAX;
}

/* `so_far` is the data that `sum` stands for. It is a branch's own until the first step. */
static bool add(struct slot *sum, const uint8_t *so_far, const struct slot *slot)
{
	unsigned type = sum->header.type, reduction = sum->header.reduction;
	size_t element = ttp_element_size(type, reduction);

	if (!element || !go_together(sum, slot))
		return false;
	sum->header.givers += slot->header.givers;
	if (sum->header.flags & SLOT_WORDS)
		return words_combine(sum, so_far, slot->data);
	if (sum->length % element)
		return false;
	combine(best_kernels()->table[type][reduction], sum->data, so_far, slot->data,
		sum->length / element);
	return true;
}

static enum slot_fault add_branches(const struct junction *junction, struct slot *sum)
{
	const uint8_t *so_far = NULL;

	for (uint32_t branch = 0; branch < junction->branch_count; branch++) {
		const struct slot *slot = slot_of(junction, branch, junction->merged);

		if (slot->header.fault)
			return slot->header.fault;
		if (!slot->header.givers)
			continue;
		if (so_far && !add(sum, so_far, slot))
			return SLOT_FAULT_DISAGREEMENT;
		if (!so_far) {
			sum->header = slot->header;
			sum->length = slot->length;
		}
		so_far = so_far ? sum->data : slot->data;
	}
	if (so_far && so_far != sum->data)
		memcpy(sum->data, so_far, sum->length);
	return SLOT_FAULT_NONE;
}

/*
 * A result that some member has from an earlier tree beats any sum, for a tree of another shape
 * would round differently.
 */
static void merge(struct junction *junction, struct junction_tally *tally)
{
	struct slot *sum = slot_of(junction, junction_parent(junction), junction->merged);
	const struct slot *final = NULL;
	enum slot_fault fault = SLOT_FAULT_NONE;
	uint8_t wants = 0;

	for (uint32_t branch = 0; branch < junction->branch_count; branch++) {
		const struct slot *slot = slot_of(junction, branch, junction->merged);

		wants |= slot->header.flags & SLOT_WANTS;
		if (unlikely(slot->header.flags & SLOT_FINAL))
			final = slot;
	}
	*sum = (struct slot){ .data = sum->data };
	if (unlikely(final)) {
		sum->header = final->header;
		sum->length = final->length;
		memcpy(sum->data, final->data, final->length);
	} else {
		fault = add_branches(junction, sum);
	}
	if (unlikely(fault))
		spoil(sum, fault);
	sum->header.flags |= wants;
	sum->header.generation = junction->generation;
	sum->header.number = junction->merged++;
	tally->merged++;
	tally->faults += fault != SLOT_FAULT_NONE;
}

enum junction_news junction_accept(struct junction *junction, uint32_t side,
				   struct junction_tally *tally)
{
	struct junction_side *parent = &junction->sides[junction_parent(junction)];
	uint32_t number = junction->sides[side].in++;
	struct slot *slot = slot_of(junction, side, number);
	uint16_t *arrived = &junction->arrived[number % SLOT_WINDOW];

	if (slot->header.flags & SLOT_WORDS) {
		enum slot_fault fault = words_check(slot, junction->context, &tally->words);

		tally->messages += slot->length / STAR_BYTES;
		if (unlikely(fault))
			spoil(slot, fault);
	}
	if (side == junction_parent(junction))
		return NEWS_FOR_BRANCHES;
	if (++*arrived < junction->branch_count)
		return NEWS_NONE;
	*arrived = 0;
	merge(junction, tally);
	if (!junction->is_apex)
		return NEWS_FOR_PARENT;
	parent->in = parent->out = junction->merged;
	return NEWS_FOR_BRANCHES;
}

bool junction_has_next(const struct junction *junction, uint32_t side)
{
	uint32_t parent = junction_parent(junction);

	return junction->sides[side].out !=
	       (side == parent ? junction->merged : junction->sides[parent].in);
}

struct slot junction_next(const struct junction *junction, uint32_t side)
{
	uint32_t number = junction->sides[side].out;
	struct slot slot = *slot_of(junction, junction_parent(junction), number);

	slot.header.direction = CONTEXT_UP;
	if (side == junction_parent(junction))
		return slot;
	slot.header.direction = CONTEXT_DOWN;
	slot.header.flags &= SLOT_WORDS;
	if (!(slot_of(junction, side, number)->header.flags & SLOT_WANTS))
		slot.length = 0;
	return slot;
}

void junction_sent(struct junction *junction, uint32_t side)
{
	junction->sides[side].out++;
}
