/*
 * Slots: the numbered rounds of a context. Every member sends each slot up the tree, with or
 * without data, and gets it back down. docs/context-protocol.md has the format.
 */
#pragma once

#include "common/bytes.h"

/* A member sends a slot only once it has had the one this far before it back. */
#define SLOT_WINDOW 128U
#define SLOT_BYTES  8192U
#define SLOT_HEADER 24U

/* The first byte of every message of a context. */
enum context_message {
	CONTEXT_UP = 1,
	CONTEXT_DOWN,
	CONTEXT_REPORT,
	CONTEXT_STOP,
	CONTEXT_START,
	CONTEXT_FAREWELL,
	CONTEXT_SETTLED,
};

#define SLOT_WANTS 0x01U /* on the way up: somebody beneath needs the result's data */
#define SLOT_FINAL 0x02U /* on the way up: it is the result, which an earlier tree gave */
#define SLOT_WORDS 0x04U /* the data is STAR messages */
#define SLOT_FLAGS 0x07U

/* In place of a reduction: there is only one giver. */
#define SLOT_COPY 0xffU

enum slot_fault {
	SLOT_FAULT_NONE,
	SLOT_FAULT_DISAGREEMENT,
	SLOT_FAULT_DAMAGE,
	SLOT_FAULT_COUNT,
};

struct slot_header {
	uint8_t direction; /* CONTEXT_UP or CONTEXT_DOWN */
	uint8_t flags, type, reduction, fault;
	uint16_t givers; /* the members whose data is in it */
	uint32_t generation, number;
	uint64_t label;
};

struct slot {
	struct slot_header header;
	uint32_t length;
	uint8_t *data; /* SLOT_BYTES */
};

static inline uint8_t *slot_write_header(uint8_t *at, const struct slot_header *header)
{
	at = put8(put8(at, header->direction), header->flags);
	at = put8(put8(at, header->type), header->reduction);
	at = put16(put8(put8(at, header->fault), 0), header->givers);
	return put64(put32(put32(at, header->generation), header->number), header->label);
}

/* Reads SLOT_HEADER bytes. False if they make no sense for that much data. */
static inline bool slot_read_header(struct slot_header *header, const uint8_t *at, uint64_t length)
{
	*header = (struct slot_header){
		.direction = at[0],
		.flags = at[1],
		.type = at[2],
		.reduction = at[3],
		.fault = at[4],
		.givers = get16(at + 6),
		.generation = get32(at + 8),
		.number = get32(at + 12),
		.label = get64(at + 16),
	};
	return (header->direction == CONTEXT_UP || header->direction == CONTEXT_DOWN) &&
	       !(header->flags & ~SLOT_FLAGS) && header->fault < SLOT_FAULT_COUNT &&
	       length <= (header->givers ? SLOT_BYTES : 0);
}

/* Slot numbers wrap. They start here, so that the wrap is in everyday use. */
#define SLOT_FIRST 0xffffffc0U

static inline bool slot_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}
