#pragma once

/*
 * Limits all threads to the system calls of a running daemon. Any other gives ENOSYS, on which
 * libc falls back to an older one. Returns 0 or a negative errno.
 */
int filter_install(void);
