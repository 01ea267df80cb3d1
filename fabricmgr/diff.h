/* The differences between two validated configurations, in time that grows with their size. */
#pragma once

#include <libyang/libyang.h>
#include <stdbool.h>

#define DIFF_SUMMARY_MAX 400

struct diff {
	unsigned count;
	bool only_pods;	 /* nothing but pods, and which of them nodes are in */
	bool owned_only; /* and of those, only what concerns a pod with an owner */
	char summary[DIFF_SUMMARY_MAX];
};

/* Both are fabric containers. Each difference is added to the list "change" of `output`, if set. */
void diff_trees(struct diff *diff, const struct lyd_node *before, const struct lyd_node *after,
		bool skip_links, struct lyd_node *output);
