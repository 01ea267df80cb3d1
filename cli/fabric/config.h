/* Where a command's fabric file or slice goes. */
#pragma once

#include "cli/command.h"

#define OUTPUT_OPTION                                                     \
	{                                                                 \
		"output", "FILE", "Write it here, not to standard output" \
	}

/* Writes to --output, whole or not at all, or to standard output. Returns the exit status. */
int config_write(const struct cli *cli, const char *text, unsigned mode);
