/*
 * A line for each thing that a workload is about to do, or has seen: the time, a word and numbers.
 * Each is one write(), so SIGKILL loses none that was finished. The checker's files list the words.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define JOURNAL_NUMBERS_MAX 32

/* Both exit if they fail, since a run with a hole in a journal proves nothing. */
void journal_open(const char *path);
void journal_write(const char *word, const uint64_t *numbers, size_t count);

#define JOURNAL(word, ...)                                                           \
	do {                                                                         \
		const uint64_t numbers_[] = { __VA_ARGS__ };                         \
		journal_write(word, numbers_, sizeof(numbers_) / sizeof(*numbers_)); \
	} while (0)
