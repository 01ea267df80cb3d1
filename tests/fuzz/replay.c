/* The main() of a target that is built without libFuzzer. It takes files, or runs all it knows. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

#define INPUT_MAX MIB

/* The sowing of a target may use what its inputs use, so they wait until it is over. */
static struct reader *seeds;
static size_t seed_count;

static void keep_seed(const uint8_t *bytes, size_t length)
{
	seeds = reallocarray(seeds, seed_count + 1, sizeof(*seeds));
	require(seeds);
	seeds[seed_count++] = (struct reader){ .at = fuzz_copy(bytes, length), .left = length };
}

static void replay_seeds(void)
{
	fuzz_sow(keep_seed);
	require(seed_count);
	for (size_t i = 0; i < seed_count; i++) {
		LLVMFuzzerTestOneInput(seeds[i].at, seeds[i].left);
		free((void *)seeds[i].at);
	}
	free(seeds);
	printf("[       OK ] %zu seeds\n", seed_count);
}

static void replay_file(const char *path)
{
	static uint8_t bytes[INPUT_MAX];
	FILE *file = fopen(path, "rb");

	printf("[ RUN      ] %s\n", path);
	require(file);

	size_t length = fread(bytes, 1, sizeof(bytes), file);
	uint8_t *input = fuzz_copy(bytes, length);

	fclose(file);
	LLVMFuzzerTestOneInput(input, length);
	free(input);
	printf("[       OK ] %s\n", path);
}

static void replay_kept_inputs(void)
{
	const char *top = getenv("srcdir");
	char pattern[PATH_MAX];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern), "%s/tests/fuzz/inputs/%s/*", top ? top : ".",
		 fuzz_target.name);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		replay_file(found.gl_pathv[i]);
	globfree(&found);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++)
		replay_file(argv[i]);
	if (argc == 1) {
		replay_seeds();
		replay_kept_inputs();
	}
	return 0;
}
