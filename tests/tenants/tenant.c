/*
 * Usage: tenant UID GROUP RANK SEED [STEPS [anywhere]]
 *
 * One of two ranks that exchange checked messages, loans, memory operations and all-reduces, as the
 * user UID. It prints a dot for each step. With STEPS it scribbles on its rings after that many.
 * SIGTERM to rank 0 ends both. It exits with 1 after an error, and with 3 after wrong data.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ttp_collectives.h>
#include <ttp_zero_copy.h>
#include <unistd.h>

#include "common/util.h"
#include "tests/tenants/scribble.h"

#define SIZE_BITS   19
#define BUFFER	    ((size_t)1 << SIZE_BITS)
#define PATIENCE_MS 30000

struct arena {
	uint8_t out[BUFFER], in[BUFFER], exposed[BUFFER];
	uint64_t counter;
};

struct card {
	struct ttp_address address;
	struct ttp_fabric_address arena;
};

static struct ttp_endpoint *endpoint;
static struct ttp_group *group;
static struct arena *arena;
static struct card partner;
static int rank;

#define MUST(call) must((call), #call)

static long must(long result, const char *call)
{
	if (result >= 0)
		return result;
	fprintf(stderr, "%s: %s\n", call, ttp_strerror((int)result));
	exit(1);
}

static void expect(bool right, const char *what)
{
	if (right)
		return;
	fprintf(stderr, "wrong %s\n", what);
	exit(3);
}

static void fill(uint8_t *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at < size; at += sizeof(seed)) {
		uint64_t word = seed++ * 0x9e3779b97f4a7c15;

		memcpy(bytes + at, &word, MIN(sizeof(word), size - at));
	}
}

static void expect_bytes(const uint8_t *bytes, size_t size, uint64_t seed, const char *what)
{
	static uint8_t right[BUFFER];

	fill(right, size, seed);
	expect(!memcmp(bytes, right, size), what);
}

/* A scribbler may send to any service, as any application may. */
static void receive(size_t size, uint64_t seed)
{
	static uint8_t unlent[BUFFER];
	struct ttp_arrival arrival;

	do
		MUST(ttp_recv_in_place(endpoint, unlent, BUFFER, &arrival, TTP_TRUNCATE,
				       PATIENCE_MS));
	while (arrival.from.node != partner.address.node ||
	       arrival.from.service != partner.address.service);
	expect(arrival.size == size, "size");
	expect_bytes(arrival.data, size, seed + !rank, "message");
}

static void exchange(size_t size, uint64_t seed, bool in_place)
{
	struct ttp_completion done;

	fill(arena->out, size, seed + rank);
	if (in_place)
		MUST(ttp_lend(endpoint, partner.address, arena->in, BUFFER, NULL));
	MUST((in_place ? ttp_post_in_place : ttp_post)(endpoint, partner.address, arena->out, size,
						       NULL));
	receive(size, seed);
	MUST(ttp_reap(endpoint, &done, 1, PATIENCE_MS));
	MUST(done.error);
}

static void use_memory(size_t size, uint64_t seed)
{
	static uint64_t added;
	struct ttp_fabric_address far = ttp_at(partner.arena, offsetof(struct arena, exposed));
	struct ttp_region *brief;
	uint64_t former;

	fill(arena->out, size, seed);
	MUST(ttp_write(endpoint, far, arena->out, size, 0));
	MUST(ttp_region_create(endpoint, size, TTP_RIGHTS_ALL, &brief));
	MUST(ttp_copy(endpoint, ttp_region_address(brief), far, size, 0));
	expect_bytes(ttp_region_memory(brief), size, seed, "copy");
	ttp_region_withdraw(brief);
	MUST(ttp_read(endpoint, far, arena->in, size, 0));
	expect_bytes(arena->in, size, seed, "read");
	MUST(ttp_atomic(endpoint, ttp_at(partner.arena, offsetof(struct arena, counter)), 8,
			TTP_ATOMIC_ADD, 1, &former, 0));
	expect(former == added++, "atomic");
}

/* Returns whether either rank wants to stop. */
static bool reduce(size_t size, bool stopping)
{
	static int64_t values[BUFFER / sizeof(int64_t) + 1];
	size_t count = size / sizeof(*values) + 1;

	values[0] = stopping;
	for (size_t i = 1; i < count; i++)
		values[i] = (int64_t)i << rank;
	MUST(ttp_allreduce(group, values, values, count, TTP_INT64, TTP_SUM, PATIENCE_MS));
	for (size_t i = 1; i < count; i++)
		expect(values[i] == 3 * (int64_t)i, "sum");
	return values[0];
}

static void meet(const char *name)
{
	struct ttp_region *region;
	struct card cards[2];

	MUST(ttp_open(&endpoint, TTP_ANY_SERVICE, 0));
	MUST(ttp_region_create(endpoint, sizeof(*arena), TTP_RIGHTS_ALL, &region));
	arena = ttp_region_memory(region);

	struct card own = { ttp_local_address(endpoint), ttp_region_address(region) };

	MUST(ttp_group_join(&group, name, rank, 2, PATIENCE_MS));
	MUST(ttp_allgather(group, &own, cards, sizeof(own), PATIENCE_MS));
	partner = cards[!rank];
}

/* A handler would interrupt the library's calls. */
static bool is_told_to_stop(void)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, SIGTERM);
}

int main(int argc, char **argv)
{
	sigset_t term;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	if (argc < 5 || setuid((uid_t)strtoul(argv[1], NULL, 10)))
		return 2;
	uint64_t random = strtoull(argv[4], NULL, 10);
	uint64_t steps = argc > 5 ? strtoull(argv[5], NULL, 10) : UINT64_MAX;

	rank = argv[3][0] == '1';
	meet(argv[2]);
	for (uint64_t step = 0; step < steps; step++) {
		size_t size = 1 + random_next(&random) % (2U << random_next(&random) % SIZE_BITS);
		uint64_t seed = random_next(&random);

		exchange(size, seed, seed >> 63);
		use_memory(size, seed);
		if (reduce(size, is_told_to_stop()))
			return 0;
		MUST(write(STDOUT_FILENO, ".", 1));
	}
	MUST(ttp_lend(endpoint, partner.address, arena->in, BUFFER, NULL));
	MUST(ttp_post_in_place(endpoint, partner.address, arena->out, BUFFER, NULL));
	scribble(endpoint, random, argc > 6);
	return 0;
}
