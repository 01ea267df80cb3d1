#pragma once

#include <stddef.h>

/*
 * From now on this thread, and those that it starts, can write, make and remove files only below
 * these directories. One that does not exist is skipped. It needs no_new_privs, and Landlock, which
 * came with Linux 5.13. Returns 0 or a negative errno.
 */
int writable_only(const char *const *directories, size_t count);
