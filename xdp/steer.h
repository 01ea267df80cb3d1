/* What the BPF program and its loader share. */
#pragma once

#include "common/mark.h"

#define STEER_QUEUES_MAX 256

/* One receive queue's, in a cache line of its own. */
struct steer_counts {
	__u64 arrivals; /* link probes apart */
	struct mark_counts tally;
	__u64 too_long;
	__u32 longest; /* set by the daemon: the longest frame that its socket takes */
	__u32 port;    /* the same: its number, for shortcuts */
};

/* UDP is taken only if it is sent to this address, so a host that routes TTP keeps doing so. */
struct steer_address {
	__u32 version; /* 4, 6, or 0 for none */
	__u32 words[4];
};
