/* A client of the control socket, shared by the files that admit it and that answer it. */
#pragma once

#include "common/library.h"
#include "common/list.h"
#include "ttpd/daemon.h"

struct client {
	struct control *control;
	struct daemon *daemon;
	struct list node;
	struct user *user;
	int socket; /* -1 once something else owns it */
	struct event *readable;
	/* Until its first byte says otherwise, it may be libttp. */
	struct library_request request;
	size_t received;

	struct bufferevent *stream; /* only writes: see ttpd/session/guest.h */
	struct evbuffer *input;
	bool finishing; /* it is closed once its answers have left */
	struct tap *tap;
};

/* In control.c. */

/* Closes and frees it. */
void client_drop(struct client *client);
/* When room is needed, those that have been idle longest give way. */
void client_note_activity(struct client *client);

/* In control_library.c. */

/* Answers `request`, or hands the socket to an endpoint or a claim. The caller then drops it. */
void control_library_answer(struct client *client);

/* In control_json.c. The first two may drop the client. */

/* Its first bytes, in `request`, have shown that it is not libttp. */
void control_json_begin(struct client *client);
/* Call when it is readable from then on. */
void control_json_read(struct client *client);
/* Releases the capture and the buffers, if it has any. */
void control_json_end(struct client *client);
