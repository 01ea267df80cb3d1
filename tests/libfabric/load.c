/* Floods, long queues and threads. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/libfabric/side.h"

#define MILLION 1000000

/* Under ASan it stays 0. */
static size_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* A read passes sends that lack credit, and its answer follows any credit that was due. */
static void drain(struct fid_mr *region)
{
	for (int i = 0; i < 2; i++) {
		OK(fi_read(a->ep, NULL, 0, NULL, a->other, 0, fi_mr_key(region), region));
		expect(a, region, 0);
	}
}

static void a_million_unexpected(void)
{
	struct side *c = side_open((struct options){ 0 });
	size_t before = heap_in_use();
	uint64_t sent = 0, got, stalled_at;
	struct fid_mr *region;

	OK(fi_mr_reg(b->domain, &got, 8, FI_REMOTE_READ, 0, 1, 0, &region, NULL));
	do {
		stalled_at = sent;
		drain(region);
		while (sent < MILLION && !fi_tinject(a->ep, &sent, 8, a->other, sent))
			sent++;
	} while (sent != stalled_at);
	CHECK(sent > MILLION / 10 && sent < MILLION / 4);
	CHECK(heap_in_use() - before < 34 * MIB);

	/* Meanwhile others get through, and so does all that goes the other way. */
	OK(fi_inject(c->ep, "c", 1, meet(c, b->name)));
	OK(fi_recv(b->ep, &got, 1, NULL, ANYONE, c));
	expect(b, c, 0);
	side_close(c);
	uint8_t *large = zeros(LARGE);

	OK(receive_with(a, large, LARGE, 1, large, 0));
	OK(send_with(b, noise(LARGE), LARGE, 1, large, 0));
	expect(a, large, 0);
	expect(b, large, 0);

	for (uint64_t next = 0; next < MILLION; next++) {
		while (next % 64 == 0 && sent < MILLION &&
		       !fi_tinject(a->ep, &sent, 8, a->other, sent))
			sent++;
		for (; sent == next; sent++)
			PERSIST(fi_tinject(a->ep, &sent, 8, a->other, sent));
		OK(fi_trecv(b->ep, &got, 8, NULL, ANYONE, 0, ANY_TAG, NULL));
		SAME(expect(b, NULL, 0).tag, next);
		SAME(got, next);
	}
	CHECK(heap_in_use() - before < 34 * MIB + 2 * LARGE);
	OK(fi_close(&region->fid));
}

/* Their bytes would fill the receiver's memory ten times, and a barrier follows them. */
static void many_large_sends_ahead_of_their_receives(void)
{
	enum {
		COUNT = 20000,
		SIZE = 16000
	};
	uint8_t *sent = noise(SIZE), *got = zeros(SIZE);

	reopen((struct options){ .bind_flags = FI_SELECTIVE_COMPLETION },
	       (struct options){ .node = FAR });
	for (uint64_t i = 0; i < COUNT; i++)
		PERSIST(send_with(a, sent, SIZE, i, NULL, 0));
	settle(a, b);
	for (uint64_t i = 0; i < COUNT; i += COUNT / 10 - 1) {
		memset(got, 0, SIZE);
		OK(receive_with(b, got, SIZE, i, got, 0));
		expect(b, got, 0);
		OK(memcmp(sent, got, SIZE));
	}
}

/* A search of a list would take 5 * 10^9 steps for each half. */
static void matching_in_reverse(void)
{
	enum {
		COUNT = 100000
	};
	uint64_t started = cpu_time();

	for (uint64_t i = 0; i < COUNT; i++)
		PERSIST(fi_tinject(a->ep, NULL, 0, a->other, i << 32));
	settle(a, b);
	for (uint64_t i = COUNT; i--;) {
		OK(fi_trecv(b->ep, NULL, 0, NULL, i % 2 ? ANYONE : b->other, i << 32, i % 3, NULL));
		SAME(expect(b, NULL, 0).tag, i << 32);
	}
	for (uint64_t i = 0; i < COUNT; i++)
		OK(fi_trecv(b->ep, NULL, 0, NULL, i % 2 ? ANYONE : b->other, i << 32, i % 3, NULL));
	for (uint64_t i = COUNT; i--;)
		PERSIST(fi_tinject(a->ep, NULL, 0, a->other, i << 32));
	for (uint64_t i = COUNT; i--;)
		SAME(expect(b, NULL, 0).tag, i << 32);
	CHECK(cpu_time() - started < 15 * SEC);
}

/* Whoever reads an entry counts it for the thread that it belongs to. */
static void collect(struct side *side)
{
	struct fi_cq_tagged_entry entry;
	ssize_t count = fi_cq_read(side->cq, &entry, 1);

	if (count == 1)
		++*(atomic_uint *)entry.op_context;
	else
		SAME(count, -FI_EAGAIN);
}

static void *converse(void *text)
{
	uint64_t end = clock_now() + PATIENCE;
	uint8_t got[40000];
	atomic_uint done = 0;

	for (unsigned round = 1; round <= 100; round++) {
		size_t size = round * sizeof(got) / 100;

		memset(got, 0, size);
		OK(receive_with(b, got, size, (uintptr_t)text, &done, 0));
		OK(send_with(a, text, size, (uintptr_t)text, &done, 0));
		while (done < 2 * round) {
			CHECK(clock_now() < end);
			collect(a);
			collect(b);
		}
		OK(memcmp(got, text, size));
	}
	return NULL;
}

static void threads_share_an_endpoint(void)
{
	pthread_t threads[4];

	SAME(a->info->domain_attr->threading, FI_THREAD_SAFE);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		OK(pthread_create(&threads[i], NULL, converse, noise(40000)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		OK(pthread_join(threads[i], NULL));
}

const struct test_case load_cases[] = {
	CASE(many_large_sends_ahead_of_their_receives),
	CASE(matching_in_reverse),
	CASE(threads_share_an_endpoint),
	{ 0 },
};

const struct test_case flood_cases[] = { CASE(a_million_unexpected), { 0 } };
