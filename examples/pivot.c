/*
 * A pivot search in the switches: each member offers its greatest value, and all learn the greatest
 * of those and its index. Run it once on each node, with the same arguments:
 *
 *	pivot gpu1 gpu2 gpu3
 */
#include <stdio.h>
#include <stdlib.h>

#include <ttp_context.h>

#define SERVICE	    700
#define MEMBERS_MAX 64
#define TIMEOUT_MS  30000

static void check(int result, const char *what)
{
	if (result >= 0)
		return;
	fprintf(stderr, "pivot: %s: %s\n", what, ttp_strerror(result));
	exit(1);
}

int main(int argc, char **argv)
{
	struct ttp_address members[MEMBERS_MAX];
	struct ttp_context_definition definition = {
		.id = 1,
		.kind = TTP_CONTEXT_ALLREDUCE,
		.reduction = TTP_MAX_INDEX,
		.members = members,
		.member_count = (size_t)argc - 1,
	};
	struct ttp_context *context;

	if (argc < 3 || argc > MEMBERS_MAX + 1) {
		fprintf(stderr, "usage: pivot NODE NODE...\n");
		return 2;
	}
	for (int i = 1; i < argc; i++) {
		members[i - 1] = (struct ttp_address){ .service = SERVICE };
		check(ttp_resolve(argv[i], &members[i - 1].node), argv[i]);
	}
	check(ttp_context_open(&context, SERVICE), "open");
	check(ttp_context_join(context, &definition, TIMEOUT_MS), "join");

	uint32_t node = ttp_context_address(context).node;
	struct ttp_star pivot = { .type = TTP_STAR_DOUBLE_AND_INDEX,
				  .payload.indexed = { .value = node * 37 % 10, .index = node } };

	check(ttp_star_send(context, &pivot, 1, TIMEOUT_MS), "send");
	check(ttp_star_recv(context, &pivot, 1, TIMEOUT_MS), "receive");
	printf("the pivot is %g, in row %lld; %s\n", pivot.payload.indexed.value,
	       (long long)pivot.payload.indexed.index,
	       ttp_route_text(ttp_context_state(context).first_route));
	ttp_context_close(context);
	return 0;
}
