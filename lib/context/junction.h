/*
 * A fork of a context's tree, in a switch or in a member. It merges each slot once all its branches
 * have sent it, always in their order, and hands the result back to each. No I/O and no clock.
 *
 * Its sides are the branches, and after them the parent. A branch may send a slot only once it has
 * been sent the one a window earlier, so nothing is overwritten that is still needed.
 */
#pragma once

#include "common/star.h"
#include "lib/context/slot.h"

struct junction_side {
	uint32_t in, out; /* the slots that are next to come from it, and to go to it */
	/* The parent's hold the merged slot until it has gone up, and then the result. */
	struct slot slots[SLOT_WINDOW];
};

struct junction {
	uint32_t branch_count;
	uint32_t context, generation;
	bool is_apex;
	bool started; /* the first slot to come says where the numbers begin */
	uint32_t merged;
	uint16_t arrived[SLOT_WINDOW];
	struct junction_side *sides;
	uint8_t *memory;
};

struct junction_tally {
	uint64_t merged, faults, messages;
	struct star_tally words;
};

/* A window for each branch, and one for their sum. */
static inline size_t junction_bytes(uint32_t branch_count)
{
	return (size_t)(branch_count + 1) * SLOT_WINDOW * SLOT_BYTES;
}

/* Its memory is touched only as it is used. 0 or -ENOMEM. */
int junction_init(struct junction *junction, uint32_t branch_count, uint32_t context, bool is_apex);
/* Harmless for a zeroed one. */
void junction_destroy(struct junction *junction);
/* Forgets all slots, and takes those of that generation from now on. */
void junction_reset(struct junction *junction, uint32_t generation);

static inline uint32_t junction_parent(const struct junction *junction)
{
	return junction->branch_count;
}

/* Where the data of a slot from that side goes. NULL if the slot is out of turn. */
uint8_t *junction_expect(struct junction *junction, uint32_t side, const struct slot_header *header,
			 uint32_t length);

enum junction_news {
	NEWS_NONE,
	NEWS_FOR_PARENT,
	NEWS_FOR_BRANCHES,
};

/* The expected slot's data is there. */
enum junction_news junction_accept(struct junction *junction, uint32_t side,
				   struct junction_tally *tally);

bool junction_has_next(const struct junction *junction, uint32_t side);
/* The next slot for that side. Its data stays until junction_sent(). */
struct slot junction_next(const struct junction *junction, uint32_t side);
void junction_sent(struct junction *junction, uint32_t side);
