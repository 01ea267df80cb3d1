#include "tests/sim/chorus.h"

#include <errno.h>
#include <stdlib.h>

/* Of a long array, the judge works out every so many elements. All count in the digest. */
#define SAMPLE_STEP 61U

static unsigned size_of(const struct chorus *chorus)
{
	return (unsigned)chorus->circle.definition.member_count;
}

static enum ttp_context_kind kind_of(const struct chorus *chorus)
{
	return chorus->circle.definition.kind;
}

static uint32_t bits_at(const struct chorus *chorus, unsigned call, unsigned place, uint32_t index)
{
	return (uint32_t)mix64(chorus->seed +
			       ((uint64_t)call << 48 | (uint64_t)place << 32 | index));
}

/* Of magnitudes so different that nearly every order of adding gives other bits. */
static float float_at(const struct chorus *chorus, unsigned call, unsigned place, uint32_t index)
{
	uint32_t bits = bits_at(chorus, call, place, index);

	return (float)(int32_t)bits / (float)(1U << bits % 16);
}

static float sum_on_hosts(const struct chorus *chorus, unsigned call, uint32_t index)
{
	float sums[GROVE_MEMBERS] = { 0 };

	for (unsigned place = size_of(chorus); place-- > 0;) {
		sums[place] = float_at(chorus, call, place, index);
		for (unsigned child = 4 * place + 1; child <= 4 * place + 4; child++)
			if (child < size_of(chorus))
				sums[place] += sums[child];
	}
	return sums[0];
}

static float sum_on_tree(const struct chorus *chorus, const struct shape *shape, unsigned call,
			 uint32_t index)
{
	float sums[2 * GROVE_MEMBERS] = { 0 };

	for (unsigned place = 0; place < size_of(chorus); place++)
		sums[place] = float_at(chorus, call, place, index);
	for (unsigned fork = 0; fork < shape->fork_count; fork++)
		for (unsigned i = 0; i < shape->forks[fork].count; i++)
			sums[GROVE_MEMBERS + fork] += sums[shape->forks[fork].items[i]];
	return sums[GROVE_MEMBERS + shape->fork_count - 1];
}

static bool is_float_sum(const struct chorus *chorus, unsigned call, uint32_t index, float value)
{
	bool found = value == sum_on_hosts(chorus, call, index);

	for (unsigned i = 0; i < chorus->shape_count && !found; i++)
		found = value == sum_on_tree(chorus, &chorus->shapes[i], call, index);
	return found;
}

static void blame(struct chorus *chorus, bool is_wrong, const char *failure)
{
	if (is_wrong && !chorus->failure)
		chorus->failure = failure;
}

static void judge(struct chorus *chorus, unsigned number, uint32_t index, const void *element)
{
	const struct chorus_call *call = &chorus->calls[number];
	uint32_t bits, sum = 0;
	float value;

	memcpy(&bits, element, sizeof(bits));
	memcpy(&value, element, sizeof(value));
	if (call->kind == CALL_COPY || kind_of(chorus) == TTP_CONTEXT_COPY) {
		blame(chorus, bits != bits_at(chorus, number, call->source, index), "a wrong copy");
	} else if (call->kind == CALL_INTEGER_SUM) {
		for (unsigned place = 0; place < size_of(chorus); place++)
			sum += bits_at(chorus, number, place, index);
		blame(chorus, bits != sum, "a wrong sum of integers");
	} else {
		blame(chorus, !is_float_sum(chorus, number, index, value),
		      "a sum in no route's order");
	}
}

static void compare_digest(struct chorus *chorus, struct singer *singer)
{
	struct chorus_call *call = &chorus->calls[singer->call];

	blame(chorus, call->has_digest && call->digest != singer->digest, "members' bits differ");
	call->has_digest = true;
	call->digest = singer->digest;
}

static void take_elements(struct chorus *chorus, struct singer *singer, const void *elements,
			  uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		const uint8_t *element = (const uint8_t *)elements + (size_t)4 * i;

		singer->digest = singer->digest * 31 + get32(element);
		if (i < 4 || i % SAMPLE_STEP == 0 || i == count - 1)
			judge(chorus, singer->call, first + i, element);
	}
}

static void fill(const struct chorus *chorus, unsigned place, void *elements, uint32_t first,
		 uint32_t count)
{
	unsigned number = chorus->singers[place].call;
	enum chorus_call_kind kind = chorus->calls[number].kind;
	bool floats = kind == CALL_FLOAT_SUM ||
		      (kind == CALL_STARS && kind_of(chorus) >= TTP_CONTEXT_REDUCE);

	for (uint32_t i = 0; i < count; i++) {
		if (floats)
			((float *)elements)[i] = float_at(chorus, number, place, first + i);
		else
			((uint32_t *)elements)[i] = bits_at(chorus, number, place, first + i);
	}
}

static int send_stars(struct chorus *chorus, unsigned place)
{
	const struct chorus_call *call = &chorus->calls[chorus->singers[place].call];
	struct ttp_star stars[TTP_STAR_BATCH_MAX];

	for (uint32_t i = 0; i < call->count; i++) {
		stars[i].type = TTP_STAR_FOUR_FLOATS;
		fill(chorus, place, &stars[i].payload, 4 * i, 4);
	}
	return ttp_star_send(chorus->circle.members[place], stars, call->count, 0);
}

static int sing_stars(struct chorus *chorus, unsigned place)
{
	struct ttp_context *context = chorus->circle.members[place];
	struct singer *singer = &chorus->singers[place];
	const struct chorus_call *call = &chorus->calls[singer->call];
	struct ttp_star stars[7];

	if (!singer->sent && !context_only_listens(context)) {
		int error = send_stars(chorus, place);

		if (error)
			return error;
		singer->sent = true;
	}
	if (!context_receives(context))
		return 0;
	while (singer->received < call->count) {
		int count = ttp_star_recv(
			context, stars, MIN(ARRAY_SIZE(stars), call->count - singer->received), 0);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++) {
			blame(chorus,
			      stars[i].context != chorus->circle.definition.id ||
				      stars[i].type != TTP_STAR_FOUR_FLOATS,
			      "a message of another context or type");
			take_elements(chorus, singer, &stars[i].payload, 4 * singer->received++, 4);
		}
	}
	compare_digest(chorus, singer);
	return 0;
}

static int start_array(struct chorus *chorus, unsigned place)
{
	struct ttp_context *context = chorus->circle.members[place];
	struct singer *singer = &chorus->singers[place];
	const struct chorus_call *call = &chorus->calls[singer->call];

	singer->started = true;
	singer->buffer = realloc(singer->buffer, (size_t)4 * call->count + 1);
	if (!singer->buffer)
		abort();
	fill(chorus, place, singer->buffer, 0, call->count);
	if (call->kind == CALL_COPY)
		return ttp_context_copy(context, singer->buffer, (size_t)4 * call->count,
					call->source, singer->call, 0);
	return ttp_context_reduce(context, singer->buffer, singer->buffer, call->count,
				  call->kind == CALL_FLOAT_SUM ? TTP_FP32 : TTP_INT32, TTP_SUM,
				  singer->call, 0);
}

static int sing_array(struct chorus *chorus, unsigned place)
{
	struct ttp_context *context = chorus->circle.members[place];
	struct singer *singer = &chorus->singers[place];
	int error = singer->started ? ttp_context_wait(context, 0) : start_array(chorus, place);

	if (!error && context_receives(context)) {
		take_elements(chorus, singer, singer->buffer, 0, chorus->calls[singer->call].count);
		compare_digest(chorus, singer);
	}
	return error;
}

static void hear_delivery(struct chorus *chorus, const struct ttp_star *star)
{
	unsigned call = 0, index = chorus->singers[0].heard[star->member]++;
	uint32_t bits;

	while (call < chorus->call_count && index >= chorus->calls[call].count)
		index -= chorus->calls[call++].count;
	memcpy(&bits, &star->payload, sizeof(bits));
	blame(chorus,
	      call == chorus->call_count || bits != bits_at(chorus, call, star->member, 4 * index),
	      "a delivery out of turn");
	chorus->steps++;
}

static int collect(struct chorus *chorus)
{
	unsigned total = 0, heard = 0;
	struct ttp_star stars[50];

	for (unsigned call = 0; call < chorus->call_count; call++)
		total += chorus->calls[call].count * (size_of(chorus) - 1);
	for (unsigned place = 0; place < size_of(chorus); place++)
		heard += chorus->singers[0].heard[place];
	while (heard < total) {
		int count = ttp_star_recv(chorus->circle.members[0], stars, ARRAY_SIZE(stars), 0);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++, heard++)
			hear_delivery(chorus, &stars[i]);
	}
	chorus->singers[0].call = chorus->call_count;
	return 0;
}

static int advance(struct chorus *chorus, unsigned place)
{
	struct ttp_context *context = chorus->circle.members[place];
	struct singer *singer = &chorus->singers[place];
	int error;

	if (!singer->joined) {
		error = ttp_context_wait(context, 0);
		singer->joined = !error;
	} else if (singer->call == chorus->call_count) {
		error = ttp_context_flush(context, 0);
		singer->done = !error;
	} else if (kind_of(chorus) == TTP_CONTEXT_DELIVER && place == 0) {
		error = collect(chorus);
	} else {
		error = chorus->calls[singer->call].kind == CALL_STARS ? sing_stars(chorus, place)
								       : sing_array(chorus, place);
		if (!error)
			*singer = (struct singer){ .joined = true,
						   .call = singer->call + 1,
						   .buffer = singer->buffer };
	}
	return error;
}

void chorus_step(struct chorus *chorus, unsigned place)
{
	struct ttp_context *context = chorus->circle.members[place];
	struct singer *singer = &chorus->singers[place];
	int error = 0;

	if (!context || singer->error)
		return;

	uint32_t have = context->window.have;

	if (singer->done)
		ttp_context_wait(context, 0);
	while (!singer->done && !(error = advance(chorus, place)))
		chorus->steps++;
	chorus->steps += context->window.have - have;
	singer->error = error == -EAGAIN ? 0 : error;
}

static struct chorus_call draw_call(const struct chorus *chorus, uint64_t *random,
				    uint32_t bytes_max)
{
	static const unsigned choices[] = { [TTP_CONTEXT_DELIVER] = 1U << CALL_STARS,
					    [TTP_CONTEXT_COPY] = 1U << CALL_STARS | 1U << CALL_COPY,
					    [TTP_CONTEXT_REDUCE] = ~(1U << CALL_COPY),
					    [TTP_CONTEXT_ALLREDUCE] = ~0U };
	uint32_t limits[] = { 1, 70, 70, MIN(5000, bytes_max / 4), bytes_max / 4 };
	struct chorus_call call = { 0 };

	do
		call.kind = (enum chorus_call_kind)random_below(random, CALL_INTEGER_SUM + 1);
	while (!(choices[kind_of(chorus)] & 1U << call.kind));
	if (call.kind == CALL_STARS)
		call.count = 1 + (uint32_t)random_below(random, 1U << random_below(random, 9));
	else
		call.count = (uint32_t)random_below(
			random, limits[random_below(random, ARRAY_SIZE(limits))]);
	if (kind_of(chorus) == TTP_CONTEXT_ALLREDUCE)
		call.source = (unsigned)random_below(random, size_of(chorus));
	return call;
}

void chorus_begin(struct chorus *chorus, uint64_t seed, unsigned call_count, uint32_t bytes_max)
{
	chorus->seed = mix64(seed);
	chorus->call_count = call_count;
	for (unsigned call = 0; call < call_count; call++)
		chorus->calls[call] = draw_call(chorus, &seed, bytes_max);
	circle_define(&chorus->circle);
}

void chorus_end(struct chorus *chorus)
{
	circle_close(&chorus->circle);
	for (unsigned place = 0; place < size_of(chorus); place++)
		free(chorus->singers[place].buffer);
}

bool chorus_is_over(const struct chorus *chorus)
{
	for (unsigned place = 0; place < size_of(chorus); place++)
		if (chorus->circle.members[place] && !chorus->singers[place].done &&
		    !chorus->singers[place].error)
			return false;
	return true;
}
