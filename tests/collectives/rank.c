/*
 * A rank for the system tests, on a real daemon. Each argument is something to do, in order:
 *
 *	all          every case of trial_of_all()
 *	random N     N random collectives
 *	sum COUNT    one all-reduce
 *	forever      says "running", and then runs random collectives until one fails
 *	count N      adds 1 to a counter on rank 0, N times; rank 0 then prints what all ranks got.
 *	             After a tenth it says "counting", and goes slowly until SIGUSR1.
 *	register     later collectives use registered buffers, fresh ones each time
 *	network      later collectives ask for the switches, and those that cannot are left out.
 *	             Says what ran and why, whenever that changes.
 *	hosts        they ask for the hosts' tree instead
 *	floats COUNT one all-reduce whose result depends on the order; says if it was the ranks'
 *	until-told COUNT   all-reduces in place, until rank 0 gets SIGUSR1
 *	impatient RANK     as "sum 5", but says so once timeouts and waits point to that rank
 *	pause        says "paused", and waits for SIGUSR1
 *	exit         exits without leaving the group
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ttp_memory.h>

#include "common/util.h"
#include "tests/collectives/trial.h"

/* Enough atomics in flight to share frames, and few enough that the ranks interleave. */
#define COUNT_BATCH 50

static struct ttp_group *group;
static int rank, size;
static sigset_t resume;
static void *arena;
static enum ttp_algorithm imposed;

static void check(int error)
{
	if (!error)
		return;
	printf("error %d about rank %d: %s\n", -error, ttp_group_culprit(group),
	       ttp_group_error(group));
	ttp_group_leave(group);
	exit(1);
}

static void check_memory(int error)
{
	if (error < 0) {
		printf("error %d: %s\n", -error, ttp_strerror(error));
		exit(1);
	}
}

static void say_what_ran(void)
{
	static char said[128];
	const char *fallback = ttp_group_fallback(group);
	char line[sizeof(said)];

	snprintf(line, sizeof(line), "ran %s%s%s", ttp_algorithm_name(ttp_group_algorithm(group)),
		 fallback ? ": " : "", fallback ? fallback : "");
	if (imposed && strcmp(line, said) != 0)
		puts(memcpy(said, line, sizeof(line)));
}

static void end(struct part *part)
{
	struct trial trial = part->trial;

	if (!part_end(part)) {
		trial_print(&trial, rank, size);
		exit(3);
	}
	say_what_ran();
}

static void run(struct trial trial)
{
	struct part part;

	if (imposed) {
		if (trial.collective != COLLECTIVE_BARRIER &&
		    trial.collective != COLLECTIVE_BROADCAST &&
		    trial.collective != COLLECTIVE_ALLREDUCE)
			return;
		trial.algorithm = imposed;
	}
	check(part_start(&part, group, &trial, arena, TTP_FOREVER));
	end(&part);
}

static void sum_until_told(size_t count)
{
	int32_t told = 0;

	for (uint64_t seed = 1; !told; seed++) {
		run((struct trial){ COLLECTIVE_ALLREDUCE, .count = count, .in_place = true,
				    .seed = mix64(seed) });
		told = sigtimedwait(&resume, NULL, &(struct timespec){ 0 }) > 0;
		check(ttp_allreduce(group, &told, &told, 1, TTP_INT32, TTP_MAX, TTP_FOREVER));
	}
}

static void sum_impatiently(int late)
{
	const struct trial trial = { COLLECTIVE_ALLREDUCE, .algorithm = imposed, .count = 5 };
	struct part part;
	int error = part_start(&part, group, &trial, arena, 0);

	for (bool said = false; error == -EAGAIN || error == -ETIMEDOUT;) {
		if (!said && ttp_group_culprit(group) == late &&
		    ttp_group_waited(group, late) > ttp_group_waited(group, -1) / 4 * 3)
			said = puts(ttp_group_error(group));
		error = ttp_group_wait(group, 20);
	}
	check(error);
	end(&part);
}

static float float_of(int owner, size_t at)
{
	return (float)(mix64((uint64_t)owner << 40 | at) >> 40) / 3e6F - 2;
}

static void sum_floats(size_t count)
{
	float *sums = calloc(count, sizeof(*sums));
	size_t differing = 0;

	if (!sums)
		abort();
	for (size_t at = 0; at < count; at++)
		sums[at] = float_of(rank, at);
	ttp_group_prefer(group, imposed);
	check(ttp_allreduce(group, sums, sums, count, TTP_FP32, TTP_SUM, TTP_FOREVER));
	say_what_ran();
	for (size_t at = 0; at < count; at++) {
		float sum = float_of(0, at);

		for (int owner = 1; owner < size; owner++)
			sum += float_of(owner, at);
		differing += sum != sums[at];
	}
	puts(differing ? "summed in another order" : "summed in the order of the ranks");
	free(sums);
}

static void run_random(uint64_t calls)
{
	for (uint64_t random = 1; calls--;)
		run(trial_at_random(&random, size, 2 * MIB));
}

static void add_ones(struct ttp_endpoint *endpoint, struct ttp_fabric_address counter,
		     uint64_t *formers, size_t count)
{
	struct ttp_operation adds[COUNT_BATCH];
	struct ttp_result results[COUNT_BATCH];
	const struct timespec pause = { .tv_nsec = 20 * MSEC };
	bool slowly = false;

	for (int i = 0; i < COUNT_BATCH; i++)
		adds[i] = (struct ttp_operation){ .kind = TTP_OP_ATOMIC,
						  .atomic = TTP_ATOMIC_ADD,
						  .remote = counter,
						  .size = sizeof(uint64_t),
						  .operand = 1 };
	for (size_t done = 0; done < count;) {
		int batch = (int)MIN(count - done, COUNT_BATCH);

		check_memory(ttp_execute(endpoint, adds, batch, results));
		for (int i = 0; i < batch; i++)
			formers[done++] = results[i].value;
		if (done == count / 10 / COUNT_BATCH * COUNT_BATCH)
			slowly = puts("counting");
		slowly = slowly && sigtimedwait(&resume, NULL, &pause) < 0;
	}
	puts("counted");
}

static void report_count(const uint64_t *formers, size_t total, uint64_t counter)
{
	uint8_t *seen = calloc(total, 1);
	size_t distinct = 0;

	for (size_t i = 0; seen && i < total; i++) {
		if (formers[i] < total && !seen[formers[i]]) {
			seen[formers[i]] = 1;
			distinct++;
		}
	}
	printf("counter %" PRIu64 ", distinct %zu\n", counter, distinct);
	free(seen);
}

/* Rank 0 owns the counter and only waits, so every addition crosses the fabric. */
static void count_together(size_t count)
{
	uint64_t *formers = calloc((size_t)size * count, sizeof(*formers));
	struct ttp_endpoint *endpoint;
	struct ttp_region *region;

	if (!formers)
		abort();
	check_memory(ttp_open(&endpoint, TTP_ANY_SERVICE, 0));
	check_memory(ttp_region_create(endpoint, sizeof(uint64_t), TTP_RIGHT_ATOMIC, &region));
	struct ttp_fabric_address counter = ttp_region_address(region);
	uint64_t *own = formers + (size_t)rank * count;

	check(ttp_broadcast(group, &counter, sizeof(counter), 0, TTP_FOREVER));
	if (rank)
		add_ones(endpoint, counter, own, count);
	check(ttp_allgather(group, own, formers, count * sizeof(*formers), TTP_FOREVER));
	if (!rank)
		report_count(formers + count, (size_t)(size - 1) * count,
			     *(uint64_t *)ttp_region_memory(region));
	ttp_close(endpoint);
	free(formers);
}

static void renew_arena(void)
{
	ttp_group_free(group, arena);
	check(ttp_group_alloc(group, ARENA_SIZE, &arena));
}

int main(int argc, char **argv)
{
	struct trial trial;

	setlinebuf(stdout);
	sigemptyset(&resume);
	sigaddset(&resume, SIGUSR1);
	sigprocmask(SIG_BLOCK, &resume, NULL);
	check(ttp_group_join_env(&group, 30000));
	rank = ttp_group_rank(group);
	size = ttp_group_size(group);
	for (int i = 1; i < argc; i++) {
		uint64_t number = i + 1 < argc ? strtoull(argv[i + 1], NULL, 10) : 0;

		if (!strcmp(argv[i], "all"))
			for (unsigned index = 0; trial_of_all(&trial, index, size); index++)
				run(trial);
		else if (!strcmp(argv[i], "random"))
			run_random(number);
		else if (!strcmp(argv[i], "sum"))
			run((struct trial){ COLLECTIVE_ALLREDUCE, .count = number });
		else if (!strcmp(argv[i], "forever") && puts("running"))
			run_random(UINT64_MAX);
		else if (!strcmp(argv[i], "count"))
			count_together(number);
		else if (!strcmp(argv[i], "register"))
			renew_arena();
		else if (!strcmp(argv[i], "network"))
			imposed = TTP_ALGORITHM_NETWORK;
		else if (!strcmp(argv[i], "hosts"))
			imposed = TTP_ALGORITHM_TREE;
		else if (!strcmp(argv[i], "floats"))
			sum_floats(number);
		else if (!strcmp(argv[i], "until-told"))
			sum_until_told(number);
		else if (!strcmp(argv[i], "impatient"))
			sum_impatiently((int)number);
		else if (!strcmp(argv[i], "pause") && puts("paused"))
			sigwaitinfo(&resume, NULL);
		else if (!strcmp(argv[i], "exit"))
			return 0;
	}
	ttp_group_leave(group);
	puts("done");
	return 0;
}
