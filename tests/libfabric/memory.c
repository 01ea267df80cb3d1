/* Reads, writes and atomics. */
#include <complex.h>

#include "tests/libfabric/side.h"

#define EVERYTHING (FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct fid_mr *expose(void *bytes, size_t size, uint64_t access, uint64_t key)
{
	struct fid_mr *region;

	OK(fi_mr_reg(b->domain, bytes, size, access, 0, key, 0, &region, NULL));
	return region;
}

static void reads_and_writes_keep_their_order(void)
{
	static const size_t sizes[] = { 0, 1, 15360, 15361, LARGE };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i];
		uint8_t *target = zeros(size + 4), *got = zeros(size);
		uint8_t *first = noise(size), *second = noise(size);
		struct fid_mr *region = expose(target, size + 4, EVERYTHING, 5);

		OK(fi_write(a->ep, first, size, NULL, a->other, 3, 5, first));
		OK(fi_read(a->ep, got, size, NULL, a->other, 3, 5, got));
		OK(fi_write(a->ep, second, size, NULL, a->other, 3, 5, second));
		settle(a, b);
		CHECK(!memcmp(target + 3, second, size) && !target[2] && !target[size + 3]);
		SAME(expect(a, first, 0).flags, FI_RMA | FI_WRITE);
		SAME(expect(a, got, 0).flags, FI_RMA | FI_READ);
		expect(a, second, 0);
		OK(memcmp(got, first, size));
		OK(fi_close(&region->fid));
	}
}

static void virtual_addresses_and_remote_data(void)
{
	char word[4] = "";

	reopen((struct options){ 0 },
	       (struct options){ .node = FAR, .mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY });
	struct fid_mr *region = expose(word, sizeof(word), EVERYTHING, 0);

	CHECK(fi_mr_key(region));
	OK(fi_inject_writedata(a->ep, "ab", 2, 42, a->other, (uintptr_t)word + 1,
			       fi_mr_key(region)));
	struct fi_cq_err_entry entry = expect(b, NULL, 0);

	SAME(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	CHECK(entry.data == 42 && !memcmp(word, "\0ab", 4));
	OK(fi_write(a->ep, "x", 1, NULL, a->other, 0, fi_mr_key(region), word));
	expect(a, word, FI_EACCES);
	OK(fi_close(&region->fid));
}

static void keys_bounds_and_access(void)
{
	uint8_t *target = zeros(LARGE), *bytes = noise(LARGE), *got = zeros(LARGE);
	struct fid_mr *regions[] = { expose(target, LARGE, EVERYTHING, 1),
				     expose(target, LARGE, FI_REMOTE_READ, 2),
				     expose(target, LARGE, FI_REMOTE_WRITE, 3),
				     expose(target, LARGE, FI_SEND, 4) },
		      *twin;
	static const struct {
		uint64_t key, address, size;
		int error;
	} wrong[] = { { 9, 0, LARGE, FI_EKEYREJECTED },
		      { 4, 0, 8, FI_EKEYREJECTED },
		      { 1, 1, LARGE, FI_EACCES },
		      { 1, LARGE, 8, FI_EACCES },
		      { 1, UINT64_MAX - 3, 8, FI_EACCES } };

	SAME(fi_mr_reg(b->domain, target, 1, EVERYTHING, 0, 1, 0, &twin, NULL), -FI_ENOKEY);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		OK(fi_writedata(a->ep, bytes, wrong[i].size, NULL, 1, a->other, wrong[i].address,
				wrong[i].key, bytes));
		expect(a, bytes, wrong[i].error);
		OK(fi_read(a->ep, got, wrong[i].size, NULL, a->other, wrong[i].address,
			   wrong[i].key, got));
		expect(a, got, wrong[i].error);
		OK(fi_atomic(a->ep, bytes, 1, NULL, a->other, wrong[i].address + wrong[i].size - 8,
			     wrong[i].key, FI_UINT64, FI_SUM, bytes));
		expect(a, bytes, wrong[i].error);
	}
	OK(fi_write(a->ep, bytes, 8, NULL, a->other, 0, 2, NULL));
	OK(fi_read(a->ep, got, 8, NULL, a->other, 0, 3, NULL));
	OK(fi_atomic(a->ep, bytes, 1, NULL, a->other, 0, 2, FI_UINT64, FI_SUM, NULL));
	OK(fi_fetch_atomic(a->ep, bytes, 1, NULL, got, NULL, a->other, 0, 3, FI_UINT64, FI_SUM,
			   NULL));
	for (int i = 0; i < 4; i++)
		expect(a, NULL, FI_EACCES);
	OK(memcmp(target, got, LARGE));
	expect_nothing(b);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		OK(fi_close(&regions[i]->fid));
}

static void a_region_closes_under_a_write(void)
{
	size_t size = 16 * (size_t)MIB;
	uint8_t *target = calloc(size, 1), *bytes = memset(zeros(size), 1, size);
	struct fid_mr *region = expose(target, size, EVERYTHING, 1);

	OK(fi_write(a->ep, bytes, size, NULL, a->other, 0, 1, bytes));
	PERSIST(target[0] ? 0 : -FI_EAGAIN);
	OK(fi_close(&region->fid));
	free(target);
	expect(a, bytes, FI_EKEYREJECTED);
	settle(a, b);
}

/* The target starts as 6 and -3, the operands are 5 and 0, and the values to compare 6 and 2. */
static const double outcomes[][2] = {
	[FI_MIN] = { 5, -3 },	   [FI_MAX] = { 6, 0 },		 [FI_SUM] = { 11, -3 },
	[FI_PROD] = { 30, 0 },	   [FI_LOR] = { 1, 1 },		 [FI_LAND] = { 1, 0 },
	[FI_BOR] = { 7, -3 },	   [FI_BAND] = { 4, 0 },	 [FI_LXOR] = { 0, 1 },
	[FI_BXOR] = { 3, -3 },	   [FI_ATOMIC_READ] = { 6, -3 }, [FI_ATOMIC_WRITE] = { 5, 0 },
	[FI_CSWAP] = { 5, -3 },	   [FI_CSWAP_NE] = { 6, 0 },	 [FI_CSWAP_LE] = { 5, -3 },
	[FI_CSWAP_LT] = { 6, -3 }, [FI_CSWAP_GE] = { 5, 0 },	 [FI_CSWAP_GT] = { 6, 0 },
	[FI_MSWAP] = { 4, -3 },
};

/* Returns whether the provider has that operation. */
static bool apply(enum fi_datatype datatype, enum fi_op op, void *target, size_t size,
		  const void *operands, const void *compares, void *former)
{
	struct fi_atomic_attr attr;

	if (fi_query_atomic(a->domain, datatype, op, &attr,
			    op >= FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC))
		return false;
	struct fid_mr *region = expose(target, 2 * size, EVERYTHING, 1);

	SAME(attr.size, size);
	OK(op >= FI_CSWAP ? fi_compare_atomic(a->ep, operands, 2, NULL, compares, NULL, former,
					      NULL, a->other, 0, 1, datatype, op, NULL)
			  : fi_fetch_atomic(a->ep, operands, 2, NULL, former, NULL, a->other, 0, 1,
					    datatype, op, NULL));
	SAME(expect(a, NULL, 0).flags, FI_ATOMIC | FI_READ);
	OK(fi_close(&region->fid));
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type */
/* In an unsigned type -3 is the greatest, so there only the first element tells. */
#define TRY_TYPE(type, datatype, is_signed)                                                        \
	for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {                                       \
		type target[] = { 6, (type)-3 }, former[2];                                        \
		if (!apply(datatype, op, target, sizeof(type), (type[]){ 5, 0 }, (type[]){ 6, 2 }, \
			   former))                                                                \
			continue;                                                                  \
		CHECK(former[0] == 6 && former[1] == (type)-3 && target[0] == outcomes[op][0]);    \
		CHECK(is_signed ? target[1] == outcomes[op][1] : op != FI_MIN || !target[1]);      \
		count++;                                                                           \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

static void every_atomic(void)
{
	unsigned count = 0;

	TRY_TYPE(int8_t, FI_INT8, true)
	TRY_TYPE(uint8_t, FI_UINT8, false)
	TRY_TYPE(int16_t, FI_INT16, true)
	TRY_TYPE(uint16_t, FI_UINT16, false)
	TRY_TYPE(int32_t, FI_INT32, true)
	TRY_TYPE(uint32_t, FI_UINT32, false)
	TRY_TYPE(int64_t, FI_INT64, true)
	TRY_TYPE(uint64_t, FI_UINT64, false)
	TRY_TYPE(float, FI_FLOAT, true)
	TRY_TYPE(double, FI_DOUBLE, true)
	TRY_TYPE(float complex, FI_FLOAT_COMPLEX, true)
	TRY_TYPE(double complex, FI_DOUBLE_COMPLEX, true)
	SAME(count, 8 * 19 + 2 * 15 + 2 * 9);
}

static void atomics_count_exactly(void)
{
	uint64_t counter = 0, one = 1, got;
	struct fid_mr *region = expose(&counter, 8, EVERYTHING, 1);
	size_t most;

	for (int i = 0; i < 10000; i++)
		PERSIST(fi_inject_atomic(a->ep, &one, 1, a->other, 0, 1, FI_UINT64, FI_SUM));
	OK(fi_fetch_atomic(a->ep, NULL, 1, NULL, &got, NULL, a->other, 0, 1, FI_UINT64,
			   FI_ATOMIC_READ, &got));
	expect(a, &got, 0);
	SAME(got, 10000);
	OK(fi_atomicvalid(a->ep, FI_UINT64, FI_SUM, &most));
	SAME(fi_atomic(a->ep, &one, most + 1, NULL, a->other, 0, 1, FI_UINT64, FI_SUM, NULL),
	     -FI_EMSGSIZE);
	SAME(fi_atomicvalid(a->ep, FI_LONG_DOUBLE, FI_SUM, &most), -FI_EOPNOTSUPP);
	SAME(fi_atomic(a->ep, &one, 1, NULL, a->other, 0, 1, FI_UINT64, FI_CSWAP, NULL),
	     -FI_EOPNOTSUPP);
	OK(fi_close(&region->fid));
}

const struct test_case memory_cases[] = {
	CASE(reads_and_writes_keep_their_order),
	CASE(virtual_addresses_and_remote_data),
	CASE(keys_bounds_and_access),
	CASE(a_region_closes_under_a_write),
	CASE(every_atomic),
	CASE(atomics_count_exactly),
	{ 0 },
};
