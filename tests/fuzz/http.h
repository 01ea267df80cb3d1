/* A client of a server in the same thread, and what must hold for any reply. */
#pragma once

#include <event2/event.h>
#include <sys/un.h>

#include "tests/fuzz/fuzz.h"

#define HTTP_DATA_JSON	"application/yang-data+json"
#define HTTP_DATA_XML	"application/yang-data+xml"
#define HTTP_PATCH_JSON "application/yang-patch+json"
#define HTTP_PATCH_XML	"application/yang-patch+xml"

/* Runs the loop until a few turns have passed with nothing to do. */
void http_settle(struct event_base *base);
int http_connect(const struct sockaddr_un *address, socklen_t size);
/* Reads a head and a body as two texts, and sends them with the length that fits. */
void http_send(int fd, struct reader *input);
/* Checks what has come. Returns the first reply's status, or 0 if there is none yet. */
int http_check_reply(int fd);
/* The same for a socket that carries lines of JSON. Harmless for -1. */
void check_json_lines(int fd);

/* `request` is a method and a URL, and perhaps more lines of the head. `type` may be NULL. */
void seed_request(const char *request, const char *type, const char *body);
