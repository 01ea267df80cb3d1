/*
 * The socket of a local client, who may send descriptors along with any byte. The kernel closes
 * those that a plain recv() or close() leaves behind, on the caller's thread, and that can take as
 * long as the sender likes. So such a socket is read and closed only through these.
 */
#pragma once

#include <sys/types.h>

/* Call it before the first read. */
void guest_admit(int socket);

/*
 * As recv(), but it never waits, and gives a negative errno. *fd gets the one descriptor that came,
 * or -1. With more than one, or with any if `fd` is NULL, it takes no bytes and gives -EPROTO;
 * *fd is then still the caller's to close.
 */
ssize_t guest_receive(int socket, void *buffer, size_t size, int *fd);

/* The client sees the end at once. */
void guest_close(int socket);
