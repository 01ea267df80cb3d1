/* Joining on the real node, and what the environment says about that. */
#include <limits.h>
#include <stdlib.h>

#include "common/clock.h"
#include "lib/collectives/group.h"
#include "lib/collectives/verdict.h"

static int open_here(struct site *site UNUSED, struct ttp_endpoint **endpoint, uint16_t service)
{
	return ttp_open(endpoint, service, TTP_REPORT_SENDERS);
}

static int nodes_here(struct site *site UNUSED, uint32_t *nodes, size_t capacity)
{
	const char *root = getenv("TTP_GROUP_ROOT");

	if (!root || !*root)
		return ttp_pod_nodes(nodes, capacity);
	int error = ttp_resolve(root, nodes);

	return error ? error : 1;
}

static uint64_t now_here(struct site *site UNUSED)
{
	return clock_now();
}

static int open_context_here(struct site *site UNUSED, struct ttp_context **context)
{
	return ttp_context_open(context, TTP_ANY_SERVICE);
}

int ttp_group_join(struct ttp_group **group, const char *name, int rank, int size, int timeout_ms)
{
	static struct site here = { open_here, nodes_here, now_here, open_context_here };

	return group_join(group, &here, name, rank, size, timeout_ms);
}

/* -1 unless it is set to a number, with nothing but white space around it. */
static int read_number(const char *variable)
{
	const char *text = getenv(variable);
	char *end = NULL;
	long number = text ? strtol(text, &end, 10) : -1;

	if (!text || end == text || end[strspn(end, " \t\r\n")] || number < 0 || number > INT_MAX)
		return -1;
	return (int)number;
}

int ttp_group_join_env(struct ttp_group **group, int timeout_ms)
{
	const char *name = getenv("TTP_GROUP");
	int rank = read_number("TTP_RANK"), size = read_number("TTP_SIZE");
	int error = ttp_group_join(group, name, rank, size, timeout_ms);

	if (error == -EINVAL && (!name || rank < 0 || size < 0))
		verdict_set(&(*group)->report, error, NO_RANK,
			    "%s; set TTP_GROUP, TTP_RANK and TTP_SIZE, as 'ttpcli lab run' does",
			    !name      ? "TTP_GROUP is not set"
			    : rank < 0 ? "TTP_RANK is not a number from 0"
				       : "TTP_SIZE is not a number from 1");
	return error;
}
