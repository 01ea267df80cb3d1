/*
 * An intrusive hash table, which gives the nodes of one key in the order of their adding. Adding
 * cannot fail: without memory to grow, the chains get longer. It must not be moved.
 */
#pragma once

#include "common/list.h"

struct index_node {
	struct list link;
	uint64_t key;
};

#define INDEX_BUCKETS_MIN 16

struct index {
	struct list *buckets;
	size_t mask, count;
	uint64_t seed; /* peers choose tags, and must not be able to choose buckets */
	struct list first_buckets[INDEX_BUCKETS_MIN];
};

void index_init(struct index *index, uint64_t seed);
/* The nodes remain their owners'. */
void index_destroy(struct index *index);
void index_add(struct index *index, struct index_node *node, uint64_t key);

static inline void index_remove(struct index *index, struct index_node *node)
{
	list_remove(&node->link);
	index->count--;
}

static inline struct list *index_bucket(const struct index *index, uint64_t key)
{
	return &index->buckets[mix64(key ^ index->seed) & index->mask];
}

/* The key's next node after `after`, or its first if that is NULL. */
static inline struct index_node *index_find(const struct index *index, uint64_t key,
					    const struct index_node *after)
{
	struct list *bucket = index_bucket(index, key);

	for (struct list *at = after ? after->link.next : bucket->next; at != bucket; at = at->next)
		if (container_of(at, struct index_node, link)->key == key)
			return container_of(at, struct index_node, link);
	return NULL;
}

/* The owner of the key's first node, or NULL. */
#define index_first(index, key, type, member)                                 \
	({                                                                    \
		struct index_node *first_node = index_find(index, key, NULL); \
		first_node ? container_of(first_node, type, member) : NULL;   \
	})
