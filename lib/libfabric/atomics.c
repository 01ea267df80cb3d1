#include "lib/libfabric/atomics.h"

#include <string.h>

#define OP(op)	    (1U << (op))
#define ALL_OPS	    (OP(FI_MSWAP + 1) - 1)
#define BITWISE_OPS (OP(FI_BOR) | OP(FI_BAND) | OP(FI_BXOR) | OP(FI_MSWAP))
#define ORDERING_OPS                                                                     \
	(OP(FI_MIN) | OP(FI_MAX) | OP(FI_CSWAP_LE) | OP(FI_CSWAP_LT) | OP(FI_CSWAP_GE) | \
	 OP(FI_CSWAP_GT))

union element {
	int8_t i8;
	uint8_t u8;
	int16_t i16;
	uint16_t u16;
	int32_t i32;
	uint32_t u32;
	int64_t i64;
	uint64_t u64;
	float f32;
	double f64;
	float _Complex c32;
	double _Complex c64;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these are cases, members and types */
/* Integers are added and multiplied in `wide`, an unsigned type, where overflow is defined. */
#define COMMON_CASES(wide)                     \
	case FI_SUM:                           \
		old = (wide)old + (wide) new;  \
		break;                         \
	case FI_PROD:                          \
		old = (wide)old * (wide) new;  \
		break;                         \
	case FI_LOR:                           \
		old = old || new;              \
		break;                         \
	case FI_LAND:                          \
		old = old && new;              \
		break;                         \
	case FI_LXOR:                          \
		old = !old != !new;            \
		break;                         \
	case FI_ATOMIC_WRITE:                  \
		old = new;                     \
		break;                         \
	case FI_CSWAP:                         \
		old = test == old ? new : old; \
		break;                         \
	case FI_CSWAP_NE:                      \
		old = test != old ? new : old; \
		break;

#define ORDERING_CASES                         \
	case FI_MIN:                           \
		old = new < old ? new : old;   \
		break;                         \
	case FI_MAX:                           \
		old = new > old ? new : old;   \
		break;                         \
	case FI_CSWAP_LE:                      \
		old = test <= old ? new : old; \
		break;                         \
	case FI_CSWAP_LT:                      \
		old = test < old ? new : old;  \
		break;                         \
	case FI_CSWAP_GE:                      \
		old = test >= old ? new : old; \
		break;                         \
	case FI_CSWAP_GT:                      \
		old = test > old ? new : old;  \
		break;

#define BITWISE_CASES                              \
	case FI_BOR:                               \
		old |= new;                        \
		break;                             \
	case FI_BAND:                              \
		old &= new;                        \
		break;                             \
	case FI_BXOR:                              \
		old ^= new;                        \
		break;                             \
	case FI_MSWAP:                             \
		old = (new &test) | (old & ~test); \
		break;

#define COMBINER(member, cases)                                                       \
	static void combine_##member(unsigned op, union element *value,               \
				     const union element given[2])                    \
	{                                                                             \
		__typeof__(value->member) old = value->member, new = given[0].member, \
					  test = given[1].member;                     \
		switch (op) {                                                         \
			cases                                                         \
		}                                                                     \
		value->member = old;                                                  \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define INTEGER_CASES COMMON_CASES(uint64_t) ORDERING_CASES BITWISE_CASES

COMBINER(i8, INTEGER_CASES)
COMBINER(u8, INTEGER_CASES)
COMBINER(i16, INTEGER_CASES)
COMBINER(u16, INTEGER_CASES)
COMBINER(i32, INTEGER_CASES)
COMBINER(u32, INTEGER_CASES)
COMBINER(i64, INTEGER_CASES)
COMBINER(u64, INTEGER_CASES)
COMBINER(f32, COMMON_CASES(float) ORDERING_CASES)
COMBINER(f64, COMMON_CASES(double) ORDERING_CASES)
COMBINER(c32, COMMON_CASES(float _Complex))
COMBINER(c64, COMMON_CASES(double _Complex))

static const struct type {
	size_t size;
	unsigned ops;
	void (*combine)(unsigned op, union element *value, const union element given[2]);
} types[] = {
	[FI_INT8] = { 1, ALL_OPS, combine_i8 },
	[FI_UINT8] = { 1, ALL_OPS, combine_u8 },
	[FI_INT16] = { 2, ALL_OPS, combine_i16 },
	[FI_UINT16] = { 2, ALL_OPS, combine_u16 },
	[FI_INT32] = { 4, ALL_OPS, combine_i32 },
	[FI_UINT32] = { 4, ALL_OPS, combine_u32 },
	[FI_INT64] = { 8, ALL_OPS, combine_i64 },
	[FI_UINT64] = { 8, ALL_OPS, combine_u64 },
	[FI_FLOAT] = { 4, ALL_OPS & ~BITWISE_OPS, combine_f32 },
	[FI_DOUBLE] = { 8, ALL_OPS & ~BITWISE_OPS, combine_f64 },
	[FI_FLOAT_COMPLEX] = { 8, ALL_OPS & ~BITWISE_OPS & ~ORDERING_OPS, combine_c32 },
	[FI_DOUBLE_COMPLEX] = { 16, ALL_OPS & ~BITWISE_OPS & ~ORDERING_OPS, combine_c64 },
};

bool atomic_is_valid(uint64_t datatype, unsigned op, uint64_t kind)
{
	return datatype < ARRAY_SIZE(types) && op <= FI_MSWAP && types[datatype].ops & OP(op) &&
	       atomic_compares(op) == (kind == FI_COMPARE_ATOMIC) && (kind || op != FI_ATOMIC_READ);
}

size_t atomic_size(uint64_t datatype)
{
	return types[datatype].size;
}

#define LOAD(member) \
	(old->member = __atomic_load_n((__typeof__(old->member) *)target, __ATOMIC_SEQ_CST))
#define SWAP(member)                                                                              \
	__atomic_compare_exchange_n((__typeof__(old->member) *)target, &old->member, new->member, \
				    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

static bool is_word(const void *target, size_t size)
{
	return size <= sizeof(uint64_t) && !((uintptr_t)target & (size - 1));
}

static void load(void *target, size_t size, union element *old)
{
	if (!is_word(target, size))
		memcpy(old, target, size);
	else if (size == 1)
		LOAD(u8);
	else if (size == 2)
		LOAD(u16);
	else if (size == 4)
		LOAD(u32);
	else
		LOAD(u64);
}

/* False, with *old as it is now, if somebody else has changed the target. */
static bool replace(void *target, size_t size, union element *old, const union element *new)
{
	if (is_word(target, size))
		return size == 1   ? SWAP(u8)
		       : size == 2 ? SWAP(u16)
		       : size == 4 ? SWAP(u32)
				   : SWAP(u64);
	memcpy(target, new, size);
	return true;
}

void atomic_apply(uint64_t datatype, unsigned op, uint8_t *target, const uint8_t *arrays,
		  uint8_t *former, size_t size)
{
	const struct type *type = &types[datatype];

	for (size_t at = 0; at < size; at += type->size) {
		union element given[2] = { { .c64 = 0 }, { .c64 = 0 } }, old = { .c64 = 0 }, new;

		for (size_t i = 0; i < atomic_arrays(op); i++)
			memcpy(&given[i], arrays + i * size + at, type->size);
		load(target + at, type->size, &old);
		do {
			new = old;
			type->combine(op, &new, given);
		} while (op != FI_ATOMIC_READ && !replace(target + at, type->size, &old, &new));
		memcpy(former + at, &old, type->size);
	}
}
