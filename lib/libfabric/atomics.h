/* The arithmetic of atomic operations. Datatypes and operations may be any numbers at all. */
#pragma once

#include "lib/libfabric/provider.h"

#define ATOMIC_BYTES_MAX 4096U

/* `kind` is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. The others need a pair that is valid. */
bool atomic_is_valid(uint64_t datatype, unsigned op, uint64_t kind);
size_t atomic_size(uint64_t datatype);

static inline bool atomic_compares(unsigned op)
{
	return op >= FI_CSWAP;
}

/* How many arrays a request carries: the operands, and then the values to compare with. */
static inline size_t atomic_arrays(unsigned op)
{
	return op == FI_ATOMIC_READ ? 0 : 1 + atomic_compares(op);
}

/*
 * Works on `size` bytes of elements, and stores their former values. One of up to 8 bytes that is
 * aligned to its size changes by the CPU's compare-and-swap; others rely on the domain's lock.
 */
void atomic_apply(uint64_t datatype, unsigned op, uint8_t *target, const uint8_t *arrays,
		  uint8_t *former, size_t size);
