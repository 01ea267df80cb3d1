/* Takes the place of libc's getrandom(), so that a key is the same each time an input is run. */
#include "tests/fuzz/repeatable.h"

#include <sys/random.h>

#include "common/util.h"

static uint64_t state;

void repeat_randomness(void)
{
	state = 0;
}

ssize_t getrandom(void *buffer, size_t length, unsigned flags UNUSED)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)buffer)[i] = (uint8_t)random_next(&state);
	return (ssize_t)length;
}
