/* An application's bytes for one address, as far as its shared memory goes: queue and status. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct app;
struct sessions;

#define NO_BLOCK UINT16_MAX

/* Our own record of one of the application's send blocks. It is queued while start < end. */
struct extent {
	uint16_t start, end;
	uint16_t next;
};

struct flow {
	struct app *app; /* NULL once the flow has let go of it */
	uint16_t slot;
	bool ending;	/* the application has given up the slot; what is queued still goes */
	bool flush_due; /* once `sent` reaches `flush_at` */
	uint16_t first, last;
	uint32_t queued;
	uint64_t sent, flush_at;
};

/* How flows of one kind, extended or raw, get to their peer. */
struct flow_ops {
	int (*open)(struct sessions *sessions, struct app *app, uint32_t node, uint16_t service,
		    unsigned vc, struct flow **opened);
	/* It has new bytes, a flush is due, or it is ending. This may free it. */
	void (*changed)(struct sessions *sessions, struct flow *flow);
};

void flow_attach(struct flow *flow, struct app *app, uint16_t slot);
/* Drops what is queued, and reports the error if there is one. Harmless a second time. */
void flow_detach(struct flow *flow, int error);

/* False if the bytes are not the application's to append. */
bool flow_append(struct flow *flow, uint32_t offset, uint32_t length);
/* The queued bytes that are next, and contiguous. The application can change them at any time. */
const uint8_t *flow_peek(const struct flow *flow, uint32_t *length);
void flow_consume(struct flow *flow, uint32_t length);

void flow_report_accepted(struct flow *flow);
/* `flush_ns` is 0 unless this completes a flush. */
void flow_report_taken(struct flow *flow, uint64_t taken, uint64_t flush_ns);
