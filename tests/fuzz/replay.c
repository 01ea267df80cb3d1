/* The main() of a target that is built without libFuzzer. It takes files, or runs all it knows. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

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
	printf("[ RUN      ] %s\n", path);

	struct reader input = fuzz_read_file(path);

	LLVMFuzzerTestOneInput(input.at, input.left);
	free((void *)input.at);
	printf("[       OK ] %s\n", path);
}

static void replay_kept_inputs(void)
{
	char pattern[PATH_MAX];

	snprintf(pattern, sizeof(pattern), "tests/fuzz/inputs/%s/*", fuzz_target.name);

	glob_t found = fuzz_find(pattern);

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
