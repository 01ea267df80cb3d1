/* Streams the frames of one port to a client, as common/capture.h has it. */
#pragma once

#include <event2/buffer.h>

#include "ttpd/daemon.h"

/* `ended` is called if the port leaves the node, and must close the tap. NULL on failure. */
struct tap *tap_open(struct daemon *daemon, const char *port, struct evbuffer *output,
		     void (*ended)(void *context), void *context, struct json_error *error);
/* Adds the last frames to the output. Harmless for NULL. */
void tap_close(struct tap *tap);
