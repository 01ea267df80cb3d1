/*
 * Waiting for the daemon, and waking it. Every call that can wait has this shape:
 *
 *	struct wait wait = wait_begin(timeout_ms, events);
 *	do
 *		result = attempt();
 *	while (result == -EAGAIN && wait_again(endpoint, &wait, &result));
 *	wait_end(endpoint, &wait, result);
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/spin.h"

struct ttp_endpoint;

/* The wait of a caller that polls, from one ttp_idle() to the next. */
struct idling {
	uint64_t since, left_at;
	uint64_t work;	 /* changes with whatever is received or handed to the daemon */
	unsigned rounds; /* in a row, with nothing else between them */
	unsigned passes, passes_left; /* rounds in which it does not give way */
	long preemptions;
	bool wants_room; /* a call has given -EAGAIN for want of it */
	uint32_t send_events;
};

struct sleeper {
	uint32_t ticket; /* the last one published */
	unsigned armed;	 /* the events that the daemon will wake us for */
	uint32_t daemon_woken;
	uint64_t daemon_checked_at;
	struct spinner spinner;
	struct idling idling;

	/* Once ttp_fd() is called: an epoll descriptor over the socket and an eventfd of our own.
	 */
	int poll_fd, signal_fd;
	bool signalled;
	bool retry_wanted;
	uint32_t retry_events; /* the daemon's count of send events before the call that gave up */
	bool signal_wanted;
	uint32_t signal_events; /* the same for ttp_wait_signal() */
};

struct wait {
	int timeout_ms;
	unsigned events;
	uint64_t started_at, awake_since; /* 0 until the first attempt has failed */
	bool armed, drained;
	uint32_t send_events, signal_events;
};

void sleeper_init(struct sleeper *sleeper);
void sleeper_destroy(struct sleeper *sleeper);

static inline struct wait wait_begin(int timeout_ms, unsigned events)
{
	return (struct wait){ .timeout_ms = timeout_ms, .events = events };
}

/* Returns true when another attempt is worth making. Otherwise it sets *error. */
bool wait_again(struct ttp_endpoint *endpoint, struct wait *wait, int *error);
void wait_end(struct ttp_endpoint *endpoint, const struct wait *wait, int result);

/* Call after publishing anything that the daemon should act on. */
void wake_daemon(struct ttp_endpoint *endpoint);
/* Notices a daemon that was killed, for callers that never sleep. Nearly always free. */
void check_daemon(struct ttp_endpoint *endpoint);
