/* The hub's end of a flow that goes out. It has no queue: slots are read from the junction. */
#pragma once

#include "ttpd/context/core.h"

enum outlet_state {
	OUTLET_NEW,
	OUTLET_OPENING,
	OUTLET_OPEN,
};

struct outlet {
	struct neighbour *neighbour; /* NULL while the item is free */
	struct edge *edge;	     /* NULL once it is ending */
	struct list in_neighbour, sending;
	enum outlet_state state;
	uint32_t remote; /* the receiver's handle */
	uint32_t credit;
	uint32_t offset; /* in the message that is next */
};

/* The edge may have something to send. This opens its flow if it has had none. */
void outlet_wake(struct hub *hub, struct edge *edge);
/* False if the chunk breaks the protocol. */
bool outlet_read(struct hub *hub, struct neighbour *neighbour, struct chunk *chunk);
/* Writes one chunk, and returns its end. This may free it. */
uint8_t *outlet_write(struct hub *hub, struct outlet *outlet, uint8_t *at, const uint8_t *end);
/* Parts it from its edge, and ends the flow. */
void outlet_close(struct hub *hub, struct outlet *outlet);
/* The peer has restarted. Returns false unless the flow was still opening, and now does anew. */
bool outlet_reopen(struct hub *hub, struct outlet *outlet);
void outlet_destroy(struct hub *hub, struct outlet *outlet);
