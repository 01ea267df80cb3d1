/*
 * Pairs messages with receives, each with the oldest of the other kind that fits, in a time that
 * does not grow with how many wait.
 *
 * Receives that leave the same things open have one shape, and within a shape matching is a look
 * into a hash table. MPI has about five. A waiting message is filed under a shape only once a
 * receive of that shape has passed it over, so those that are taken in order never are.
 */
#pragma once

#include "lib/libfabric/index.h"

/* Receives of further shapes are matched by a search. */
#define SHAPES_MAX 16

struct envelope {
	void *source;
	uint64_t tag;
	bool tagged;
};

struct pattern {
	struct envelope envelope; /* with no source for any */
	uint64_t ignore;
};

struct posted {
	struct index_node node;
	struct pattern pattern;
	struct shape *shape;
	uint64_t serial;
};

struct unexpected {
	struct list link;
	struct envelope envelope;
	struct filing *filings;
};

struct shape {
	uint64_t ignore;
	bool directed;
	size_t posted;
	struct list *filed; /* the messages up to this link are */
};

struct matcher {
	struct index posted, filings;
	struct list shapeless, unexpected;
	uint64_t serial;
	unsigned shape_count, next_victim;
	struct shape shapes[SHAPES_MAX];
};

void matcher_init(struct matcher *matcher, uint64_t seed);
/* All messages have been removed. */
void matcher_destroy(struct matcher *matcher);

/* The finding ones remove nothing, and give NULL if nothing fits. */
void matcher_add_posted(struct matcher *matcher, struct posted *posted);
void matcher_remove_posted(struct matcher *matcher, struct posted *posted);
struct posted *matcher_find_posted(struct matcher *matcher, const struct envelope *envelope);

void matcher_add_unexpected(struct matcher *matcher, struct unexpected *message);
void matcher_remove_unexpected(struct matcher *matcher, struct unexpected *message);
struct unexpected *matcher_find_unexpected(struct matcher *matcher, const struct pattern *pattern);
