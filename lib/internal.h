/* libttp's insides. Nothing here is exported. */
#pragma once

#include <stdbool.h>

#include "common/library.h"
#include "common/list.h"
#include "common/rings.h"
#include "lib/flows.h"
#include "lib/operations.h"
#include "lib/receive.h"
#include "lib/regions.h"
#include "lib/ttp.h"
#include "lib/wait.h"

struct ttp_endpoint {
	struct application_area *ours;
	const struct daemon_area *theirs;
	size_t their_size;
	int socket;
	pid_t opener;
	int error; /* the daemon is gone, or has let go of us */
	struct ttp_address address;
	unsigned flags;
	bool raw;

	struct flows flows;
	struct reception reception;
	struct sleeper sleeper;
	struct operations operations;
	struct exports exports;
};

/* Returns the socket, with a reply in it from a daemon that is not about to restart. */
int library_ask(struct library_request *request);
/* The second half of ttp_open(), once `request` is sent. It owns the socket, also on failure. */
int endpoint_finish_open(struct ttp_endpoint **opened, int socket,
			 const struct library_request *request, unsigned flags);

static inline int endpoint_error(struct ttp_endpoint *endpoint)
{
	int32_t told = load_acquire(&endpoint->theirs->error);

	if (unlikely(told))
		endpoint->error = told;
	return endpoint->error;
}

/* Whether a call that need not wait has nothing to see to but its own work. */
static inline bool endpoint_is_quiet(struct ttp_endpoint *endpoint)
{
	return endpoint->sleeper.poll_fd < 0 && !endpoint->operations.pieces &&
	       list_empty(&endpoint->flows.posting) && !endpoint_error(endpoint);
}
