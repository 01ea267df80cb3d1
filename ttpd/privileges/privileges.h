/*
 * What the daemon gives up, and when. The control thread keeps what it takes to open a port, since
 * ports come and go; docs/privileges.md says what that leaves to an intruder.
 *
 * These are called in this order. Those with a result have logged the cause of a failure.
 */
#pragma once

#include "ttpd/settings.h"

/* Checks that it has enough to run, and makes the directories that it will write to. */
int privileges_prepare(const struct settings *settings);
/* While there is one thread: changes the user, drops capabilities, and confines writing. */
int privileges_drop(const struct settings *settings);
/* Once it listens: drops what only starting needs, and filters the system calls of all threads. */
int privileges_settle(const struct settings *settings);
