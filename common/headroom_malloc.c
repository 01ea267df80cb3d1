/*
 * Stands in front of libc's allocator, or a preloaded one, for the program and all its libraries.
 * It is in no archive, from which every program would pull it in.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/headroom.h"
#include "common/util.h"

/* A sanitizer's allocator must be the first, and ends the program by itself. */
#if defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#else
#define SANITIZED 0
#endif

#if !SANITIZED

__attribute__((constructor)) static void start(void)
{
	headroom_restore();
}

/* The body of a wrapper. For no bytes, NULL is no failure. */
#define ALLOCATE(function, bytes, ...)                                      \
	static __typeof__(function) *_Atomic next;                          \
                                                                            \
	if (unlikely(!next))                                                \
		next = (__typeof__(function) *)dlsym(RTLD_NEXT, #function); \
	void *memory = next(__VA_ARGS__);                                   \
                                                                            \
	if (likely(memory) || !(bytes) || (bytes) > HEADROOM)               \
		return memory;                                              \
	headroom_spend();                                                   \
	memory = next(__VA_ARGS__);                                         \
	if (!memory)                                                        \
		headroom_exhausted();                                       \
	return memory

void *malloc(size_t size)
{
	ALLOCATE(malloc, size, size);
}

void *calloc(size_t nmemb, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(nmemb, size, &bytes))
		bytes = SIZE_MAX;
	ALLOCATE(calloc, bytes, nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	ALLOCATE(realloc, size, ptr, size);
}

#endif
