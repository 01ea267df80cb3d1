/* What the BPF program and its loader share. */
#pragma once

#include <linux/types.h>

#define STEER_QUEUES_MAX 256

/* UDP is taken only if it is sent to this address, so a host that routes TTP keeps doing so. */
struct steer_address {
	__u32 version; /* 4, 6, or 0 for none */
	__u32 words[4];
};
