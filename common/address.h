/* Compares applications' addresses. It needs only libttp's public header. */
#pragma once

#include <stdbool.h>

#include "lib/ttp.h"

static inline bool same_address(struct ttp_address a, struct ttp_address b)
{
	return a.node == b.node && a.service == b.service;
}

/* A number to sort or hash by. Like same_address(), it leaves the channel out. */
static inline uint64_t service_key(struct ttp_address address)
{
	return (uint64_t)address.node << 16 | address.service;
}
