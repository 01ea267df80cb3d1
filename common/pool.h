/* A bounded pool of equal items. Memory is touched only as items are first used. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct pool {
	uint8_t *items;
	uint32_t *free; /* a stack, so that the item in the cache is reused first */
	size_t size;
	uint32_t capacity, touched, free_count;
};

int pool_init(struct pool *pool, size_t item_size, uint32_t capacity);
/* Harmless for a zeroed pool. */
void pool_destroy(struct pool *pool);

static inline uint32_t pool_left(const struct pool *pool)
{
	return pool->capacity - pool->touched + pool->free_count;
}

/* NULL if there is no such item. A free item is as it was given back. */
static inline void *pool_item(const struct pool *pool, uint32_t index)
{
	return index < pool->touched ? pool->items + index * pool->size : NULL;
}

static inline uint32_t pool_index(const struct pool *pool, const void *item)
{
	return (uint32_t)((size_t)((const uint8_t *)item - pool->items) / pool->size);
}

/* An item that the caller must initialise, or NULL if all are in use. */
static inline void *pool_get(struct pool *pool)
{
	if (pool->free_count)
		return pool->items + pool->free[--pool->free_count] * pool->size;
	return pool->touched < pool->capacity ? pool->items + pool->touched++ * pool->size : NULL;
}

static inline void pool_put(struct pool *pool, void *item)
{
	pool->free[pool->free_count++] = pool_index(pool, item);
}

/* Zeroed, page-aligned memory that costs nothing until it is touched. NULL on failure. */
void *memory_reserve(size_t bytes);
/* NULL is allowed. */
void memory_release(void *memory, size_t bytes);
