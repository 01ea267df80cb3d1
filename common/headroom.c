#include "common/headroom.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *_Atomic aside;

bool headroom_restore(void)
{
	if (aside)
		return true;
	/* Just above the limit, so that the wrapper lets it fail. */
	void *memory = malloc(HEADROOM + 1);

	if (!memory)
		return false;
	free(atomic_exchange(&aside, memory));
	return true;
}

void headroom_spend(void)
{
	free(atomic_exchange(&aside, NULL));
}

/* The log may allocate, and so may whatever runs at exit. */
void headroom_exhausted(void)
{
	char text[160];
	int length =
		snprintf(text, sizeof(text),
			 "%.32s: out of memory, so it stops; what it has stored is intact. Give "
			 "it more, and start it again\n",
			 program_invocation_short_name);

	(void)!write(STDERR_FILENO, text, (size_t)length);
	_exit(EXIT_FAILURE);
}
