#include "soak/workload/stars.h"

#include <errno.h>

/* The same in every pod: only the pods keep the contexts apart. */
#define CONTEXT_ID 7
#define BATCH_MAX  4

static int unless_unfinished(int result)
{
	return result == -EAGAIN ? 0 : result;
}

int stars_join(struct stars *stars, struct ttp_group *group, uint64_t name)
{
	struct ttp_address members[NODES_MAX];
	const struct ttp_context_definition definition = {
		.id = CONTEXT_ID,
		.kind = TTP_CONTEXT_COPY,
		.members = members,
		.member_count = (size_t)ttp_group_size(group),
	};
	int error = ttp_context_open(&stars->context, TTP_ANY_SERVICE);

	if (error)
		return error;
	struct ttp_address own = ttp_context_address(stars->context);

	stars->name = name;
	error = ttp_allgather(group, &own, members, sizeof(own), TTP_FOREVER);
	return error ? error : unless_unfinished(ttp_context_join(stars->context, &definition, 0));
}

static int send_batch(struct stars *stars, struct workload *w)
{
	struct ttp_star batch[BATCH_MAX];
	size_t count = 1 + random_next(&w->random) % BATCH_MAX;

	for (size_t i = 0; i < count; i++)
		batch[i] = (struct ttp_star){
			.payload.integers = { (int64_t)stars->name, (int64_t)(stars->sent + i) },
			.type = TTP_STAR_TWO_INTEGERS,
		};
	JOURNAL("stars", stars->name, stars->sent + count);
	int error = ttp_star_send(stars->context, batch, count, 0);

	if (!error)
		stars->sent += count;
	return error;
}

static int take_all(struct stars *stars)
{
	struct ttp_star batch[BATCH_MAX];
	int count;

	while ((count = ttp_star_recv(stars->context, batch, BATCH_MAX, 0)) > 0)
		for (int i = 0; i < count; i++)
			JOURNAL("star", (uint64_t)batch[i].payload.integers[0],
				(uint64_t)batch[i].payload.integers[1]);
	return count;
}

int stars_tick(struct stars *stars, struct workload *w)
{
	int error = ttp_context_wait(stars->context, 0);

	if (!error)
		error = w->rank ? take_all(stars) : send_batch(stars, w);
	return unless_unfinished(error);
}
