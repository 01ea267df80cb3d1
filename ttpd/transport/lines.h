/*
 * A bounded pool of payload buffers, called lines: for payloads that await their acknowledgement,
 * or a gap before them. Memory is touched only as lines are first used, and the line freed last
 * is reused first, so that the cache stays warm.
 */
#pragma once

#include "common/list.h"

struct line {
	struct line *next;  /* its owner's queue, in the order of ids */
	struct list flight; /* extended senders: in the order of transmission */
	uint8_t *payload;
	uint64_t sent_at;
	uint32_t id;
	uint32_t number; /* of the packet that carried it last */
	uint16_t length;
	uint8_t path;
	uint8_t state;
	bool replayed;
	bool jumbo;
};

struct line_class {
	struct line *lines, *free;
	uint8_t *payloads;
	uint32_t size, capacity, touched, used;
};

struct lines {
	struct line_class standard, jumbo;
};

int lines_init(struct lines *pool);
void lines_destroy(struct lines *pool);

/*
 * A line of at least `size` bytes, up to PACKET_MAX, for an owner that already has `held`.
 * NULL if it has its share: never more than what is still free, which leaves some for all others.
 */
struct line *lines_get(struct lines *pool, uint32_t size, uint32_t held);
void lines_put(struct lines *pool, struct line *line);
/* Frees a queue that is linked through `next`. */
void lines_put_all(struct lines *pool, struct line *first);
