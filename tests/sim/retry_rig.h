/* One protected direction, whose frames are numbered and checked. The caller is the cable. */
#pragma once

#include "ttpd/link/retry/retry_receiver.h"
#include "ttpd/link/retry/retry_sender.h"

#define RETRY_RIG_TICKET 0x1234567

struct retry_rig {
	uint64_t now;
	uint32_t mtu;
	uint32_t put[VC_COUNT], taken[VC_COUNT]; /* frames */
	uint32_t wrong;				 /* those that were not the next of a channel */
	uint64_t bytes_taken, flits, replays, polls, damaged;
	struct retry_sender sender;
	struct retry_receiver receiver;
};

/* The caller frees it. */
struct retry_rig *retry_rig_create(uint32_t mtu);

/* False if the sender does not want one. */
bool retry_rig_put(struct retry_rig *rig, unsigned vc, uint32_t length);
/* Takes up to that many frames. */
void retry_rig_take(struct retry_rig *rig, unsigned count);

/*
 * Each writes a frame of up to `mtu` bytes if its end has one, and returns the length or 0. `feed`
 * may be NULL, and is called before each flit.
 */
uint32_t retry_rig_send(struct retry_rig *rig, uint8_t *bytes, void (*feed)(void *context),
			void *context);
uint32_t retry_rig_answer(struct retry_rig *rig, uint8_t *bytes);
/* A frame from either end arrives at the other. */
void retry_rig_hear(struct retry_rig *rig, const uint8_t *bytes, uint32_t length);
