/*
 * The hub's end of a flow that comes in. The window of slots bounds what a sender may have under
 * way, so credit is given freely.
 */
#pragma once

#include "ttpd/context/core.h"

struct intake {
	struct neighbour *neighbour; /* NULL while the item is free */
	struct edge *edge;	     /* NULL once its tree has closed */
	struct list in_neighbour, answering;
	uint32_t remote; /* the sender's handle */
	uint8_t owed;	 /* the chunk_type to send next */
	uint32_t lent;
	uint64_t received;

	struct framing framing;
	uint8_t header[SLOT_HEADER];
	uint8_t *data; /* of the slot under way, once its header is in */
};

/* False if the chunk breaks the protocol. */
bool intake_read(struct hub *hub, struct neighbour *neighbour, struct chunk *chunk);
/* Writes the chunk that it owes, and returns its end. This may free it. */
uint8_t *intake_write(struct hub *hub, struct intake *intake, uint8_t *at);
/* The same for a flow that was refused as it opened. */
uint8_t *intake_write_refusal(struct refusals *refusals, uint8_t *at);
/* Parts it from its edge, and tells the sender. */
void intake_close(struct hub *hub, struct intake *intake);
void intake_destroy(struct hub *hub, struct intake *intake);
