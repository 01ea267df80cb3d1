/* Listening sockets. Each returns one that does not block, or a negative errno once it has logged.
 */
#pragma once

#include <sys/un.h>

/* DIR/NAME with mode 0660. It replaces a dead socket, but not one that is served. */
int listen_unix(const char *dir, const char *name, struct sockaddr_un *address);
/* "HOST:PORT", "[IPV6]:PORT" or ":PORT". The port may be left out if `default_port` is not 0. */
int listen_tcp(const char *where, unsigned default_port);
/* The same for what has no TLS: it refuses an address that another host could reach. */
int listen_loopback(const char *where);

#define LISTEN_TEXT_MAX 256
/* For where a port alone may be given: that means 127.0.0.1. Returns `where` or `text`. */
const char *listen_default_host(const char *where, char text[LISTEN_TEXT_MAX]);

struct evconnlistener;

/*
 * Stops accepting for a moment. Call it when accept() fails: out of descriptors, the socket stays
 * readable and the loop would spin. The listener must last as long as its event loop runs.
 */
void listen_pause(struct evconnlistener *listener);
