/* JSON objects, one a line, over a bufferevent (plain or TLS), bounded in both directions. */
#pragma once

#include <event2/bufferevent.h>

#include "common/json.h"

/* The manager protocol, as docs/manager-protocol.md has it. */
#define MANAGER_PROTOCOL_VERSION 1
#define MANAGER_NODES_SOCKET	 "fabricmgr-nodes.sock"
#define MANAGER_NODES_PORT	 7420
#define MANAGER_TO_NODE_MAX	 ((size_t)16 << 20)
#define NODE_TO_MANAGER_MAX	 ((size_t)1 << 20)

struct channel;

/* Handlers run from the event loop only, never inside a call below. Each may close the channel. */
struct channel_handlers {
	/* The message is borrowed: json_object_get() keeps it. */
	void (*message)(void *context, struct json_object *message);
	/* The peer hung up or misbehaved. The channel is freed on return. */
	void (*closed)(void *context, const char *reason);
	/* Optional: the connection, or its TLS handshake, is complete. */
	void (*connected)(void *context);
};

/*
 * Takes the bufferevent, also on failure (NULL). Make it with BEV_OPT_CLOSE_ON_FREE; it may still
 * be connecting, and its timeouts close the channel. So does a line of over `max_message` bytes.
 * The program must ignore SIGPIPE.
 */
struct channel *channel_open(struct bufferevent *stream, size_t max_message,
			     const struct channel_handlers *handlers, void *context);
/* Drops what is unsent. No handler is called from here on. Harmless for NULL. */
void channel_close(struct channel *channel);
/* The same, but what is queued gets a few seconds to leave. */
void channel_finish(struct channel *channel);

/* Queues the message and puts it. A peer that leaves 32 MiB unread is `closed`. */
void channel_send(struct channel *channel, struct json_object *message);
/* The same for an object that is printed already, without the newline. */
void channel_send_text(struct channel *channel, const char *text, size_t length);

/* A new message with its "type" set. */
struct json_object *channel_message(const char *type);
/* Answers a "request" that the caller has no method for: "ping" succeeds, all others fail. */
void channel_answer(struct channel *channel, struct json_object *request);

struct bufferevent *channel_stream(const struct channel *channel);
