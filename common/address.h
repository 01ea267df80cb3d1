/* Compares applications' addresses. It needs only libttp's public header. */
#pragma once

#include <stdbool.h>

#include "lib/ttp.h"

static inline bool same_address(struct ttp_address a, struct ttp_address b)
{
	return a.node == b.node && a.service == b.service;
}

/* A number that only this address has, to sort or hash by. */
static inline uint64_t address_key(struct ttp_address address)
{
	return (uint64_t)address.node << 16 | address.service;
}
