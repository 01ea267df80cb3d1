/*
 * What a daemon does when malloc() fails. json-c then leaves members out or cuts its text short
 * without a word, and libyang can crash, so no library may see that. The daemon keeps some memory
 * aside, gives it up, and tries again. If that fails too it says so and exits, which its files
 * survive as they do SIGKILL.
 *
 * A program takes part by linking headroom_malloc.c.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It is never touched, so it costs no real memory. A larger allocation may simply fail. */
#define HEADROOM ((size_t)64 << 20)

/* Sets it aside unless it is. If it cannot, memory is short: begin nothing that can be refused. */
bool headroom_restore(void);

/* For the wrappers. */
void headroom_spend(void);
_Noreturn void headroom_exhausted(void);
