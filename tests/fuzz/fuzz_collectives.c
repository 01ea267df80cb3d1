/*
 * What ranks say to each other while they form a group and run collectives, on the hosts or with a
 * tree of switches. The linker sends their calls of ttp_send() here, where the input changes the
 * messages.
 */
#include <stdlib.h>

#include "tests/collectives/switched.h"
#include "tests/fuzz/edits.h"

#define CALLS_MAX   3
#define MESSAGE_MAX (16 * KIB)
/* Long enough for a rank to ask the others, and to give up on one that has gone. */
#define PATIENCE (800 * MSEC)

enum shape_bit {
	THREE_RANKS = 0x01,
	ONE_LEAVES = 0x02,
	ON_SWITCHES = 0x04,
	TREE_GOES = 0x08,
};

static struct edits *tampering;
static bool tampered;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(ttp_send) __real_ttp_send, __wrap_ttp_send;

int __wrap_ttp_send(struct ttp_endpoint *endpoint, struct ttp_address to, const void *message,
		    size_t size, int timeout_ms)
{
	static uint8_t changed[MESSAGE_MAX];
	uint32_t length = (uint32_t)MIN(size, sizeof(changed));
	unsigned flags =
		edits_apply(tampering, memcpy(changed, message, length), &length, sizeof(changed));
	int error = flags ? __real_ttp_send(endpoint, to, changed, length, 0) : 0;

	tampered |= flags;
	if (error || (flags && !(flags & EDIT_BESIDE)))
		return error;
	return __real_ttp_send(endpoint, to, message, size, timeout_ms);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void settle(struct job *job, int size)
{
	job_settle(job, PATIENCE);
	for (struct rank *rank = job->ranks; rank < job->ranks + size; rank++) {
		int culprit = ttp_group_culprit(rank->group);

		require(culprit >= -1 && culprit <= UINT16_MAX);
		for (const char *text = ttp_group_error(rank->group); *text; text++)
			require((unsigned char)*text >= ' ');
		if (!tampered)
			rank_expect_success(rank);
	}
}

static struct job *join_on_one_host(int size)
{
	struct job *job = job_create(1, 0, 1, (struct faults){ 0 });

	for (int rank = 0; rank < size; rank++)
		job_add(job, 1, "job", rank, size);
	return job;
}

static struct job *join_on_switches(int size)
{
	begin_joining((unsigned)size, 1, (struct faults){ 0 }, NOBODY);
	require(answer_claims() || tampered);
	return set.job;
}

static void play(struct edits *edits, struct reader *script)
{
	uint8_t shape = read8(script);
	int size = shape & THREE_RANKS ? 3 : 2;

	tampering = edits;
	tampered = false;

	struct job *job = shape & ON_SWITCHES ? join_on_switches(size) : join_on_one_host(size);

	settle(job, size);
	for (unsigned calls = 0; script->left && calls < CALLS_MAX; calls++) {
		uint64_t seed = read16(script);
		struct trial trial = trial_at_random(&seed, size, MESSAGE_MAX);

		if (shape & ON_SWITCHES) {
			trial.algorithm = TTP_ALGORITHM_NETWORK;
			if (shape & TREE_GOES && calls == 1)
				revoke_tree(TTP_ROUTE_NO_SWITCH);
		}
		/* A rank that is still in a call has its buffers in use. */
		for (struct rank *rank = job->ranks; rank < job->ranks + size; rank++)
			if (!rank->result)
				rank_start(rank, &trial);
		settle(job, size);
	}
	if (shape & ONE_LEAVES) {
		rank_leave(&job->ranks[1]);
		job_run(job, 100 * USEC);
		if (!job->ranks[0].result)
			rank_start(&job->ranks[0],
				   &(struct trial){ .collective = COLLECTIVE_BARRIER });
	}
	if (shape & ON_SWITCHES)
		tear_down();
	else
		job_destroy(job);
}

static void run(struct reader *input)
{
	struct edits edits;

	edits_read(&edits, input);
	play(&edits, input);
	edits_free(&edits);
}

static void sow(void)
{
	for (uint8_t i = 0; i < 16; i++)
		SEED_CONVERSATION(play, i, 0, i, 1, i);
}

const struct fuzz_target fuzz_target = { .name = "collectives", .run = run, .sow = sow };
