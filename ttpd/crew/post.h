/*
 * What passes between data paths. A frame goes to the worker that owns its sender, a link's own
 * frames and those for flits go to the lead, and a switch forwards a frame on the worker that has
 * received it.
 */
#pragma once

#include "ttpd/crew/desk.h"
#include "ttpd/mesh/message.h"
#include "ttpd/port/envelope.h"
#include "xdp/nic.h"

/* Hands over the frames that are other workers', and returns how many it leaves in `frames`. */
unsigned post_sort(struct desk *desk, unsigned in, struct nic_frame *frames, unsigned count);
/* Lets the others see what was handed over, and wakes them. */
void post_dispatch(struct desk *desk);
/* Serves a batch from each other worker. Returns whether there was traffic. */
bool post_collect(struct desk *desk);
bool post_pending(const struct desk *desk);

/* Hands the lead what waits for a protected port. Returns whether there was any. */
bool post_outbound(struct desk *desk, unsigned port);
/* The lead lets those who have done that queue more. */
void post_allowances(struct desk *desk, unsigned port);

/* Notes. Like the frames that they are about, they may be lost. */

/* To the peer's owner: path_map_announced(). False if that is the caller. */
bool post_announcement(struct desk *desk, const struct hello *hello, const struct way *way);
/* To the lead: repair_test_driver(), ports_suspect() and scout_suspect(). */
void post_refusals(struct desk *desk, unsigned port);
void post_damage(struct desk *desk, unsigned port, uint32_t source);
void post_suspicion(struct desk *desk, unsigned port, enum direction own,
		    const struct envelope *to_far_port);
