/*
 * An endpoint's two memfds last while any process maps them or has them open, and while they lie
 * unread in a socket. Their pages and their places among the descriptors in flight are on the
 * daemon's account with the kernel, and their seals forbid taking them back. So they stay in their
 * user's quotas until inotify tells that they are gone. Any thread may call these.
 */
#pragma once

#include <stdint.h>

#define LEFTOVER_FILES 2

struct leftover;
struct user;

/*
 * Call it before the files are given away. NULL for a trusted user, and if the kernel cannot watch
 * them; the next two then do nothing.
 */
struct leftover *leftover_watch(struct user *user, const int fds[LEFTOVER_FILES]);
/* Takes on that much of QUOTA_RING_BYTES. */
void leftover_add_rings(struct leftover *leftover, uint64_t bytes);
/* Gives it up. Until its files are gone, it counts as one of QUOTA_CLOSED_ENDPOINTS. */
void leftover_leave(struct leftover *leftover);

/* Returns the quotas of those that are gone. While none is left, it makes no system call. */
void leftovers_collect(void);
