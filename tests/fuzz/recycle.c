/*
 * Each input starts whole nodes, and fresh pages for those would take most of its time. So the
 * linker sends these calls here, and large blocks and mappings are used again, zeroed.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "ttpd/session/janitor.h"

#define SLOTS	    160
#define BLOCK_MIN   (64 * KIB)
#define MAPPING_MAX (1024 * (size_t)MIB)
#define PAGE_MIN    4096
/* A mapping with more pages in use is given back, or every later input would have to zero them. */
#define PAGES_KEPT 128

/* The address is inverted while it is in use, so that LeakSanitizer does not take it for a use. */
struct slot {
	uintptr_t address;
	size_t size;
	bool used;
};

struct stock {
	struct slot slots[SLOTS];
	unsigned count;
};

static struct stock blocks, mappings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr)
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(free) __real_free, __wrap_free;
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;
__typeof__(janitor_unmap) __wrap_janitor_unmap;
__typeof__(janitor_close) __wrap_janitor_close, __wrap_janitor_close_suspect;
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *start, size_t size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t size);

/* Its own comparisons would only mislead the fuzzer. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)
#endif

static void *take(struct stock *stock, size_t size)
{
	void *memory = NULL;

	pthread_mutex_lock(&lock);
	for (struct slot *slot = stock->slots; slot < stock->slots + stock->count; slot++) {
		if (slot->used || slot->size != size)
			continue;
		memory = (void *)slot->address;
		*slot = (struct slot){ ~slot->address, size, true };
		break;
	}
	pthread_mutex_unlock(&lock);
	return memory;
}

static void *add(struct stock *stock, void *memory, size_t size)
{
	pthread_mutex_lock(&lock);
	if (memory && memory != MAP_FAILED && stock->count < SLOTS)
		stock->slots[stock->count++] = (struct slot){ ~(uintptr_t)memory, size, true };
	pthread_mutex_unlock(&lock);
	return memory;
}

/* False if it is not one of ours, or if `clean` refuses it. */
static bool put(struct stock *stock, void *memory, bool (*clean)(uint8_t *memory, size_t size))
{
	bool kept = false;

	pthread_mutex_lock(&lock);
	for (struct slot *slot = stock->slots; slot < stock->slots + stock->count; slot++) {
		require(slot->address != (uintptr_t)memory);
		if (slot->address != ~(uintptr_t)memory)
			continue;
		kept = clean(memory, slot->size);
		*slot = kept ? (struct slot){ (uintptr_t)memory, slot->size, false }
			     : stock->slots[--stock->count];
		break;
	}
	pthread_mutex_unlock(&lock);
	return kept;
}

static bool clean_block(uint8_t *memory, size_t size)
{
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(memory, size);
	return true;
}

static bool clean_mapping(uint8_t *memory, size_t size)
{
	static uint8_t present[MAPPING_MAX / PAGE_MIN];
	size_t page = (size_t)getpagesize(), count = (size + page - 1) / page;
	uint8_t *at = present;

	require(!mincore(memory, size, present));
	for (unsigned kept = 0; (at = memchr(at, 1, count - (size_t)(at - present))); at++) {
		if (++kept > PAGES_KEPT)
			return false;
		memset(memory + (size_t)(at - present) * page, 0, page);
	}
	return true;
}

void *__wrap_calloc(size_t count, size_t size)
{
	if (count != 1 || size < BLOCK_MIN)
		return __real_calloc(count, size);

	void *memory = take(&blocks, size);

	if (!memory)
		return add(&blocks, __real_calloc(1, size), size);
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(memory, size);
	return memset(memory, 0, size);
}

void __wrap_free(void *memory)
{
	if (memory && !put(&blocks, memory, clean_block))
		__real_free(memory);
}

void *__wrap_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
	bool reserves =
		flags == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) && size <= MAPPING_MAX;
	void *memory = reserves ? take(&mappings, size) : NULL;

	if (memory)
		return memory;
	memory = __real_mmap(place, size, protection, flags, fd, offset);
	return reserves ? add(&mappings, memory, size) : memory;
}

int __wrap_munmap(void *memory, size_t size)
{
	return put(&mappings, memory, clean_mapping) ? 0 : __real_munmap(memory, size);
}

/* The janitors' threads would also make an input's course depend on timing. */
void __wrap_janitor_unmap(void *memory, size_t size)
{
	if (memory)
		__wrap_munmap(memory, size);
}

void __wrap_janitor_close(int fd)
{
	if (fd >= 0)
		close(fd);
}

void __wrap_janitor_close_suspect(int fd)
{
	__wrap_janitor_close(fd);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr)
