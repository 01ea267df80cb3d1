/* Runs a launcher whose children detach themselves, and leaves nothing of them behind. */
#pragma once

#include "cli/lab/lab.h"

/*
 * Moves this process to the node, and gives it the node's host name. *scratch becomes an empty
 * directory that only it and its descendants see, and that vanishes with the last of them.
 */
int sandbox_enter(const struct lab *lab, const struct lab_node *node, struct lab_text *scratch);

/*
 * Runs the command with our input and output, and passes signals on. Then kills whatever is still
 * in the sandbox. Returns the status as a shell would give it.
 */
int sandbox_run(char **command);
