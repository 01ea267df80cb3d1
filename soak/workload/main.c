#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "soak/workload/workload.h"

#define USAGE \
	"usage: workload messages|memory|allreduce JOURNAL DIRECTORY SEED NODE NODES RANK RANKS"

static const struct role {
	const char *name;
	void (*run)(struct workload *w);
} roles[] = {
	{ "messages", messages_run },
	{ "memory", memory_run },
	{ "allreduce", allreduce_run },
};

static uint64_t number(const char *text, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || *end || value > most)
		errx(2, USAGE);
	return value;
}

int main(int argc, char **argv)
{
	if (argc != 9)
		errx(2, USAGE);
	struct workload w = {
		.directory = argv[3],
		.random = number(argv[4], UINT64_MAX),
		.node = (uint32_t)number(argv[5], NODES_MAX),
		.nodes = (uint32_t)number(argv[6], NODES_MAX),
		.rank = (int)number(argv[7], NODES_MAX),
		.ranks = (int)number(argv[8], NODES_MAX),
	};

	for (const struct role *role = roles; role < roles + ARRAY_SIZE(roles); role++) {
		if (strcmp(role->name, argv[1]) != 0)
			continue;
		journal_open(argv[2]);
		JOURNAL("start", w.node, (uint64_t)w.rank);
		role->run(&w);
	}
	errx(2, USAGE);
}
