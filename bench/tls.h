/*
 * TLS 1.3 with AES-256-GCM on one connection of the process, by OpenSSL at its best: it reads
 * ahead, and gathers records into large writes. Both ends are ours, so nobody checks a certificate.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Exits on failure. With `spin`, later calls never sleep. */
void tls_begin(int fd, bool server, bool spin);
/* As recv() and send(). A receive takes all that has arrived, and may fail with EAGAIN. */
ssize_t tls_receive(void *into, size_t size);
ssize_t tls_send(const void *bytes, size_t size);
