/* Two endpoints' ports on a bundle of simulated cables. Time is virtual, and chance is seeded. */
#pragma once

#include "ttpd/port/ports.h"

#define RIG_LINKS_MAX 3

/* One direction of a cable, and of the hosts at its ends. */
struct rig_wire {
	uint32_t loss_ppm, corrupt_ppm;
	uint32_t longest;      /* longer frames are lost; 0 for no limit */
	uint32_t mbps;	       /* frames beyond this rate are lost */
	uint64_t skew;	       /* data is late by up to this, as in a queue of its own */
	uint32_t refuse_ppm;   /* the sender's driver drops data */
	uint32_t overflow_ppm; /* the receiver's ring does, after XDP has counted it */
	bool garble_bulletins; /* behind a good CRC */
	struct pacer bottleneck;
};

struct rig_end {
	struct tables tables;
	struct destination peer;
	struct ports ports;
	struct rig_nic *nics[RIG_LINKS_MAX];
};

struct rig {
	uint64_t seed, random, now;
	unsigned links;
	uint32_t load; /* full frames a second that each end offers */
	struct rig_end end[2];
	struct rig_wire wire[2][RIG_LINKS_MAX]; /* by the end that sends */
	struct rig_flight *flight;
	/* Sees each hello and probe as it enters a cable. May be NULL. */
	void (*tap)(unsigned end, unsigned port, struct nic_frame frame);
	/* Real traffic, beside `load`: an end's turn to send, and a frame that it gets. The same.
	 */
	void (*offer)(unsigned end);
	void (*receive)(unsigned end, struct nic_frame frame);
};

/* With an odd seed, the links have a key. */
struct rig *rig_create(unsigned links, uint64_t spares, uint64_t seed);
/* Harmless for NULL. */
void rig_destroy(struct rig *rig);

void rig_run(struct rig *rig, uint64_t duration);
void rig_set_carrier(struct rig *rig, unsigned port, bool carrier);
void rig_set_keys(struct rig *rig, unsigned end, const struct keyring *ring);
/* That end's daemon starts anew, and its cables keep their carrier. */
void rig_restart(struct rig *rig, unsigned end);
/* A frame arrives at that end from somebody else. */
void rig_inject(struct rig *rig, unsigned end, unsigned port, struct nic_frame frame);
void rig_order(struct rig *rig, unsigned end, unsigned port, struct orders orders);
