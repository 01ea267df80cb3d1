/*
 * What the fuzz targets share. Each is one program: libFuzzer drives it under `./dev fuzz`, and in
 * any other build replay.c runs it on its seeds and on the files in tests/fuzz/inputs/NAME/.
 *
 * An input must have the same effect each time, and leave nothing behind. Most are a series of
 * steps, which the target takes with a struct reader: past the end it reads zeros.
 */
#pragma once

#include <glob.h>

#include "common/bytes.h"
#include "common/util.h"

struct fuzz_target {
	const char *name;
	void (*prepare)(void); /* once; may be NULL */
	void (*run)(struct reader *input);
	void (*sow)(void); /* calls seed_end() for each of its seeds */
};

/* Each target defines it. */
extern const struct fuzz_target fuzz_target;

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* On the heap with nothing behind it, so that ASan sees a read past the end. */
uint8_t *fuzz_copy(const void *bytes, size_t length);
/* A length of two bytes and that many, or all that are left. */
struct reader read_block(struct reader *input);
/* Up to the next zero byte, which is skipped. The caller frees it. */
char *read_text(struct reader *input);
/* One byte, as 0 to 25 s in steps of a tenth or less. */
uint64_t read_duration(struct reader *input);

/* A copy with " for each ', so that JSON can be read in a C string. The caller frees it. */
char *fuzz_quote(const char *text);

/* An empty directory that goes when the program ends, and a file in it. */
const char *fuzz_directory(void);
const char *fuzz_write_file(const char *name, const void *bytes, size_t length);
/* With all that is in it. */
void fuzz_remove(const char *path);

/* These add to the seed that is being made. */
#define SEED(...) seed_bytes((const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))
void seed_bytes(const void *bytes, size_t length);
void seed32(uint32_t value);
void seed_block(const void *bytes, size_t length);
void seed_text(const char *text);
/* After fuzz_quote(): with the zero at its end, and without. */
void seed_json(const char *text);
void seed_quoted(const char *text);
void seed_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The shortest that is no less. */
void seed_duration(uint64_t duration);
struct reader *seed_so_far(void);
void seed_end(void);
/* Makes a seed of that byte and each file of the sources that matches. */
void seed_files(uint8_t first, const char *pattern);

/* The sources are in $srcdir, as under `make check`, or here. Free the result with globfree(). */
glob_t fuzz_find(const char *pattern);
/* The caller frees its bytes. */
struct reader fuzz_read_file(const char *path);

/* For replay.c. */
void fuzz_sow(void (*take)(const uint8_t *seed, size_t length));
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
