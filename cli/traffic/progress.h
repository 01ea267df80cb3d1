/* One line of progress on standard error, if that is a terminal. */
#pragma once

#include <stdint.h>

/* `total` is the bytes to come, or 0 if that is not known. */
void progress_start(const char *label, uint64_t total);
/* Cheap: it draws a few times a second. */
void progress_update(uint64_t bytes);
/* Replaces the line with a summary. */
void progress_finish(uint64_t bytes);
/* Takes the line away, so that a message can follow. Safe in a signal handler. */
void progress_stop(void);
