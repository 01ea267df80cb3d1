#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SEED_MAX (64 * KIB)

static char directory[PATH_MAX];

static struct {
	uint8_t bytes[SEED_MAX];
	size_t length;
	void (*take)(const uint8_t *seed, size_t length);
} seed;

void fuzz_fail(const char *file, int line, const char *condition)
{
	/* Standard error may be closed, to keep the product's log out of the way. */
	printf("%s:%d: this does not hold: %s\n", file, line, condition);
	fflush(stdout);
	abort();
}

uint8_t *fuzz_copy(const void *bytes, size_t length)
{
	uint8_t *copy = malloc(length); // NOLINT(clang-analyzer-optin.portability.UnixAPI)

	require(copy);
	return length ? memcpy(copy, bytes, length) : copy;
}

struct reader read_block(struct reader *input)
{
	size_t length = read16(input);

	length = MIN(length, input->left);
	return (struct reader){ .at = read_bytes(input, length), .left = length };
}

char *read_text(struct reader *input)
{
	size_t length = strnlen((const char *)input->at, input->left);
	char *text = strndup((const char *)read_bytes(input, length), length);

	require(text);
	read8(input);
	return text;
}

static uint64_t duration_of(uint8_t code)
{
	return code ? (UINT64_C(10) + code % 10) * 50 << code / 10 : 0;
}

uint64_t read_duration(struct reader *input)
{
	return duration_of(read8(input));
}

char *fuzz_quote(const char *text)
{
	char *copy = strdup(text);

	require(copy);
	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return copy;
}

glob_t fuzz_find(const char *pattern)
{
	const char *top = getenv("srcdir");
	char path[PATH_MAX];
	glob_t found = { 0 };

	snprintf(path, sizeof(path), "%s/%s", top ? top : ".", pattern);
	glob(path, 0, NULL, &found);
	return found;
}

struct reader fuzz_read_file(const char *path)
{
	static uint8_t bytes[MIB];
	FILE *file = fopen(path, "rb");

	require(file);

	size_t length = fread(bytes, 1, sizeof(bytes), file);

	fclose(file);
	return (struct reader){ .at = fuzz_copy(bytes, length), .left = length };
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

void fuzz_remove(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
	fuzz_remove(directory);
}

const char *fuzz_directory(void)
{
	if (!*directory) {
		const char *parent = getenv("TMPDIR");

		snprintf(directory, sizeof(directory), "%s/fuzz-XXXXXX", parent ? parent : "/tmp");
		require(mkdtemp(directory));
		atexit(remove_directory);
	}
	return directory;
}

static void write_file(const char *path, const void *bytes, size_t length)
{
	FILE *file = fopen(path, "wb");

	require(file && fwrite(bytes, 1, length, file) == length && !fclose(file));
}

const char *fuzz_write_file(const char *name, const void *bytes, size_t length)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", fuzz_directory(), name);
	write_file(path, bytes, length);
	return path;
}

void seed_bytes(const void *bytes, size_t length)
{
	require(length <= SEED_MAX - seed.length);
	if (length)
		memcpy(seed.bytes + seed.length, bytes, length);
	seed.length += length;
}

void seed32(uint32_t value)
{
	uint8_t bytes[4];

	put32(bytes, value);
	seed_bytes(bytes, sizeof(bytes));
}

void seed_block(const void *bytes, size_t length)
{
	SEED((uint8_t)(length >> 8), (uint8_t)length);
	seed_bytes(bytes, length);
}

void seed_text(const char *text)
{
	seed_bytes(text, strlen(text) + 1);
}

void seed_quoted(const char *text)
{
	char *quoted = fuzz_quote(text);

	seed_bytes(quoted, strlen(quoted));
	free(quoted);
}

void seed_json(const char *text)
{
	seed_quoted(text);
	SEED(0);
}

void seed_printf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	require(vasprintf(&text, format, args) >= 0);
	va_end(args);
	seed_bytes(text, strlen(text));
	free(text);
}

void seed_duration(uint64_t duration)
{
	uint8_t code = 0;

	while (code < UINT8_MAX && duration_of(code) < duration)
		code++;
	SEED(code);
}

struct reader *seed_so_far(void)
{
	static struct reader reader;

	reader = (struct reader){ .at = seed.bytes, .left = seed.length };
	return &reader;
}

void seed_end(void)
{
	seed.take(seed.bytes, seed.length);
	seed.length = 0;
}

void seed_files(uint8_t first, const char *pattern)
{
	glob_t found = fuzz_find(pattern);

	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct reader file = fuzz_read_file(found.gl_pathv[i]);

		SEED(first);
		seed_bytes(file.at, file.left);
		seed_end();
		free((void *)file.at);
	}
	globfree(&found);
}

void fuzz_sow(void (*take)(const uint8_t *seed, size_t length))
{
	seed.take = take;
	fuzz_target.sow();
}

static void write_seed(const uint8_t *bytes, size_t length)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/seed-%u", getenv("FUZZ_SEEDS"), ++count);
	write_file(path, bytes, length);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	signal(SIGPIPE, SIG_IGN);
	/* The tests' scaffolding asserts with cmocka. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	if (fuzz_target.prepare)
		fuzz_target.prepare();
	if (getenv("FUZZ_SEEDS"))
		fuzz_sow(write_seed);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	fuzz_target.run(&(struct reader){ .at = bytes, .left = length });
	return 0;
}
