/* An application's tie to the daemon: its socket, and the memory that the two share. */
#pragma once

#include "common/library.h"
#include "ttpd/session/app.h"

struct attachment {
	struct app app;
	int socket;  /* -1 once it has hung up */
	int process; /* a pidfd, or -1: a child that it has forked would keep the socket open */

	/* Until the application has made its area solid, app.theirs is a blank one of ours. */
	struct application_area *offered;
	int offered_fd;
	size_t our_size;
	unsigned quotas; /* a bit for each of which it has one */
	struct leftover *leftover;
};

/*
 * Makes the memory, opens the application and answers the request. NULL if the answer was a
 * refusal, which a nonzero `refusal` forces; the socket is then closed.
 */
struct attachment *attachment_create(struct sessions *sessions, uint32_t node, int socket,
				     const struct library_request *request, int refusal);
/* Removes an application that has drained, or a worker's share of one. The last frees it all. */
void attachment_release(struct sessions *sessions, struct app *app);
/* Also for a share. */
struct attachment *attachment_of(struct app *app);

/* Closes the application, as app_close(), and its socket. */
void attachment_close(struct sessions *sessions, struct attachment *attachment, int error);

void attachment_wake(const struct attachment *attachment);
/* Swallows its wake-ups, and serves its requests about regions. False if it has gone. */
bool attachment_listen(struct sessions *sessions, struct attachment *attachment);
