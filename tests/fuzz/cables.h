/* The data paths of the nodes in fabrics.h, joined by cables in memory, in virtual time. */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "ttpd/datapath.h"

#define CABLE_MTU   1500
#define CABLE_FRAME (NIC_HEADER + CABLE_MTU)
/* An end's number with the lowest bit changed is the far end. The unmanaged switch is a cable. */
#define CABLE_ENDS  8
#define CABLE_NODES 3

enum cabling {
	CABLING_PLAIN,
	CABLING_VLAN,
	CABLING_UDP,
	CABLING_STANDALONE,
	CABLING_COUNT,
};

/* Of the links' key. */
enum guard {
	GUARD_NONE,
	GUARD_STRICT,
	GUARD_LENIENT,
	GUARD_COUNT,
};

struct cable_end {
	struct nic nic;
	struct cables *cables;
	struct datapath *node;
	unsigned port;
	uint16_t vlan;
	struct mark_counts marks;
	unsigned arrived;
	struct nic_frame frames[NIC_BATCH];
	uint8_t buffers[NIC_BATCH][CABLE_FRAME];
};

struct cables {
	uint64_t now;
	unsigned turns_left; /* time stops after these, which bounds the cost of an input */
	struct tables *tables[CABLE_NODES];
	struct datapath *nodes[CABLE_NODES];
	struct cable_end ends[CABLE_ENDS];
	/* Gets each frame that is sent, and calls cables_put() unless it is to be lost. */
	void (*carry)(struct cable_end *to, const uint8_t *frame, uint32_t length);
	void *context;
};

void cables_prepare(void);
struct cables *cables_create(enum cabling cabling, enum guard guard, bool protect);
/* Also checks that no buffer has been lost. */
void cables_destroy(struct cables *cables);
void cables_put(struct cable_end *to, const uint8_t *frame, uint32_t length);
void cables_set_carrier(struct cable_end *end, bool carrier);
void cables_run(struct cables *cables, uint64_t duration);
