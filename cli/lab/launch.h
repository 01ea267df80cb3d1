/* Starts the ranks of `lab run`, and sees them to their end. */
#pragma once

#include "cli/lab/lab.h"

#define LAUNCH_RANKS_MAX    1024
#define LAUNCH_PER_NODE_MAX 64

struct launch {
	const struct lab *lab;
	char **command;
	const char *group;
	const struct lab_node *nodes[LAUNCH_RANKS_MAX]; /* by rank */
	unsigned size;
	bool label_output, label_errors;
	uint64_t grace_ns; /* for the others, once a rank has failed or we have a signal */
};

/* Returns the status of the first rank that failed, as a shell would give it. */
int launch_run(const struct launch *launch);
