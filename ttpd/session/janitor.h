/*
 * Threads for what could hold the worker or the control thread up. Dropping the last mapping of a
 * memfd frees all its pages, and closing a descriptor that a stranger sent can take as long as the
 * stranger likes. Any thread may call these.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct user;

/* NULL and -1 are allowed. */
void janitor_unmap(void *memory, size_t size);
void janitor_close(int fd);
/* For a socket that may hold descriptors from a stranger. */
void janitor_close_suspect(int fd);
/* For a descriptor that a user has sent. It counts against QUOTA_DESCRIPTORS until it is closed. */
void janitor_close_sent(int fd, struct user *sender);

/* The calls of the first two that are not carried out yet. */
uint32_t janitor_backlog(void);
/* The descriptors that wait to be closed, and count against nobody. */
uint32_t janitor_descriptors(void);
