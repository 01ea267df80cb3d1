/*
 * A member for the system tests: member KIND BYTES ROUNDS SERVICE NODE...
 *
 * Each round moves a batch of STAR messages and, but for KIND deliver, an array of BYTES. It checks
 * all that it gets, and prints JSON after the first round and at the end. With ROUNDS 0 it goes on
 * until any member has had SIGUSR1, which needs KIND allreduce. With ROUNDS -1 the root of a copy
 * sends one batch, and makes no further call until it has had that signal.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"
#include "lib/ttp_context.h"

#define MEMBERS_MAX 16
#define BATCH	    5
#define TIMEOUT_MS  60000

struct member {
	struct ttp_context *context;
	enum ttp_context_kind kind;
	int64_t place, size, round;
	size_t count;
	float *array;
	uint64_t digest; /* of all its sums */
	int64_t heard[MEMBERS_MAX];
};

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number UNUSED)
{
	told_to_stop = 1;
}

static void report(const struct member *member, const char *error)
{
	struct ttp_context_state state = ttp_context_state(member->context);

	printf("{\"error\": \"%s\", \"culprit\": %d, \"rounds\": %" PRId64 ", \"route\": \"%s\", "
	       "\"reroutes\": %u, \"digest\": %" PRIu64 "}\n",
	       error, state.culprit, member->round, ttp_route_text(state.route), state.reroutes,
	       member->digest);
	fflush(stdout);
}

static void expect(const struct member *member, int holds, const char *error)
{
	if (holds)
		return;
	report(member, error);
	ttp_context_close(member->context);
	exit(1);
}

static int check(const struct member *member, int result)
{
	expect(member, result >= 0, result < 0 ? strerrorname_np(-result) : "");
	return result;
}

static int reduces(const struct member *member)
{
	return member->kind == TTP_CONTEXT_REDUCE || member->kind == TTP_CONTEXT_ALLREDUCE;
}

static int receives(const struct member *member)
{
	return member->kind == TTP_CONTEXT_ALLREDUCE ||
	       (member->kind == TTP_CONTEXT_COPY) == (member->place != 0);
}

/* Returns how many of the senders want to stop. */
static int64_t move_messages(struct member *member)
{
	int64_t senders = member->kind == TTP_CONTEXT_DELIVER ? member->size - 1 : 1;
	struct ttp_star stars[BATCH], star = { 0 };

	for (int i = 0; i < BATCH; i++)
		stars[i] = (struct ttp_star){
			.payload.integers = { member->round * BATCH + i, told_to_stop },
			.type = TTP_STAR_TWO_INTEGERS,
		};
	if (reduces(member) || !receives(member))
		check(member, ttp_star_send(member->context, stars, BATCH, TIMEOUT_MS));
	for (int64_t i = 0; receives(member) && i < senders * BATCH; i++) {
		check(member, ttp_star_recv(member->context, &star, 1, TIMEOUT_MS));
		expect(member,
		       star.payload.integers[0] ==
			       member->heard[star.member]++ * (reduces(member) ? member->size : 1),
		       "a wrong message");
	}
	return star.payload.integers[1];
}

/* Thirds, so that the order of a sum shows in its last bits. */
static float element(const struct member *member, int64_t place, size_t index)
{
	return (float)((index + (size_t)member->round) % 1000 + 1) * (float)(place + 1) / 3;
}

static void move_array(struct member *member)
{
	float factor = reduces(member) ? (float)(member->size * (member->size + 1)) / 2 : 1;

	for (size_t i = 0; i < member->count; i++)
		member->array[i] = element(member, member->place, i);
	check(member, reduces(member)
			      ? ttp_context_reduce(member->context, member->array, member->array,
						   member->count, TTP_FP32, TTP_SUM, 0, TIMEOUT_MS)
			      : ttp_context_copy(member->context, member->array,
						 member->count * sizeof(float), 0, 0, TIMEOUT_MS));
	for (size_t i = 0; receives(member) && i < member->count; i++) {
		float ratio = member->array[i] / (element(member, 0, i) * factor);
		uint32_t bits;

		expect(member, ratio > 0.99999F && ratio < 1.00001F, "a wrong array");
		memcpy(&bits, &member->array[i], sizeof(bits));
		member->digest = member->digest * 31 + bits;
	}
}

int main(int argc, char **argv)
{
	static const char *const kinds[] = { "deliver", "copy", "reduce", "allreduce" };
	struct ttp_address addresses[MEMBERS_MAX];
	struct member member = { .size = argc - 5 };

	if (member.size < 2 || member.size > MEMBERS_MAX)
		return 2;
	while (member.kind < TTP_CONTEXT_ALLREDUCE && strcmp(kinds[member.kind], argv[1]) != 0)
		member.kind++;

	int64_t rounds = strtol(argv[3], NULL, 10);
	uint16_t service = (uint16_t)strtoul(argv[4], NULL, 10);

	signal(SIGUSR1, on_signal);
	if (ttp_context_open(&member.context, service))
		return 2;
	for (int64_t place = 0; place < member.size; place++) {
		addresses[place] = (struct ttp_address){ .service = service };
		check(&member, ttp_resolve(argv[5 + place], &addresses[place].node));
		if (addresses[place].node == ttp_context_address(member.context).node)
			member.place = place;
	}
	member.count = strtoul(argv[2], NULL, 10) / sizeof(float);
	member.array = calloc(member.count + 1, sizeof(float));
	expect(&member, member.array != NULL, "no memory");

	struct ttp_context_definition definition = { .id = service,
						     .kind = member.kind,
						     .members = addresses,
						     .member_count = (size_t)member.size };

	check(&member, ttp_context_join(member.context, &definition, TIMEOUT_MS));
	if (rounds < 0) {
		move_messages(&member);
		while (!member.place && !told_to_stop)
			usleep(10000);
	}
	for (int64_t stopping = 0; rounds ? member.round < rounds : !stopping;) {
		stopping = move_messages(&member);
		if (member.kind != TTP_CONTEXT_DELIVER)
			move_array(&member);
		if (!member.round++)
			report(&member, "");
	}
	check(&member, ttp_context_flush(member.context, TIMEOUT_MS));
	report(&member, "");
	ttp_context_close(member.context);
	free(member.array);
	return 0;
}
