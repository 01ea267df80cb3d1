#include "lib/libfabric/index.h"

#include <stdlib.h>

#define GROWTH 4

static void use_buckets(struct index *index, struct list *buckets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		list_init(&buckets[i]);
	index->buckets = buckets;
	index->mask = count - 1;
}

void index_init(struct index *index, uint64_t seed)
{
	index->count = 0;
	index->seed = seed;
	use_buckets(index, index->first_buckets, INDEX_BUCKETS_MIN);
}

void index_destroy(struct index *index)
{
	if (index->buckets != index->first_buckets)
		free(index->buckets);
}

static void grow(struct index *index)
{
	size_t count = index->mask + 1;
	struct list *old = index->buckets,
		    *buckets = reallocarray(NULL, GROWTH * count, sizeof(*buckets));

	if (!buckets)
		return;
	use_buckets(index, buckets, GROWTH * count);
	for (size_t i = 0; i < count; i++)
		list_for_each(node, &old[i], struct index_node, link)
			list_append(index_bucket(index, node->key), &node->link);
	if (old != index->first_buckets)
		free(old);
}

void index_add(struct index *index, struct index_node *node, uint64_t key)
{
	if (unlikely(++index->count > 2 * index->mask))
		grow(index);
	node->key = key;
	list_append(index_bucket(index, key), &node->link);
}
