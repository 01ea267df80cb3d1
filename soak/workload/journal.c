#include "soak/workload/journal.h"

#include <assert.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"

#define FIELD_BYTES 24

static int journal = -1;

void journal_open(const char *path)
{
	journal = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	if (journal < 0)
		err(1, "cannot open %s", path);
}

void journal_write(const char *word, const uint64_t *numbers, size_t count)
{
	char line[(JOURNAL_NUMBERS_MAX + 2) * FIELD_BYTES];
	int length = snprintf(line, sizeof(line), "%" PRIu64 " %s", clock_now(), word);

	assert(count <= JOURNAL_NUMBERS_MAX);
	for (size_t i = 0; i < count; i++)
		length += snprintf(line + length, FIELD_BYTES, " %" PRIu64, numbers[i]);
	line[length++] = '\n';
	if (write(journal, line, (size_t)length) != length)
		err(1, "cannot write the journal");
}
