/* Where a command's fabric file or slice goes. */
#pragma once

#include <json-c/json.h>

#include "cli/command.h"
#include "model/fabric.h"

#define OUTPUT_OPTION                                                     \
	{                                                                 \
		"output", "FILE", "Write it here, not to standard output" \
	}

/* Writes to --output, whole or not at all, or to standard output. Returns the exit status. */
int config_write(const struct cli *cli, const char *text, unsigned mode);
/* Warns of what is valid but would not work, and appends the same to `list` unless it is NULL. */
void config_warn(const struct fabric *fabric, struct json_object *list);
