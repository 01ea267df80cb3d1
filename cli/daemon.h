/* The client of ttpd's control socket: one JSON object a line, each way. */
#pragma once

#include <stdint.h>

#include "common/json.h"

/* Connects to the ttpd of a run directory. Returns a socket, or a negative errno. */
int daemon_connect(const char *dir);

/*
 * Sends a request and reads one reply, which the caller frees. It reads nothing past the reply's
 * line, so that a stream may follow. Returns 0 or a negative errno.
 */
int daemon_exchange(int socket, struct json_object *request, struct json_object **reply);

/* Reports an error of the two functions above, with its remedy. Returns CLI_FAILED. */
int daemon_error(const char *dir, int error);

/* Sends {"request": name} on a connection of its own. Returns 0 or a negative errno. */
int daemon_query(const char *dir, const char *name, struct json_object **reply);

/* The same for this node's daemon. Reports any failure, a refusal too, and then returns NULL. */
struct json_object *daemon_ask(const char *name);
