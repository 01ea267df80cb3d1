/*
 * libttp: reliable messages over a ttp-fabric, through the node's ttpd.
 *
 * Messages of any size arrive once, whole, and in order per sender, service and channel, or the
 * sender gets an error. Link with `pkg-config --cflags --libs libttp`.
 *
 * Functions return 0 or a count on success, and a negative errno on failure; ttp_strerror()
 * explains it. The library never prints, exits or raises a signal.
 *
 * Timeouts are in milliseconds. TTP_FOREVER waits without limit, and 0 never waits. A call that
 * would have to wait longer gives -EAGAIN for a timeout of 0, and -ETIMEDOUT for any other. A call
 * that is asleep when a signal handler runs gives -EINTR.
 *
 * An endpoint belongs to one thread at a time, and does not survive fork(). Open one per thread.
 */
#ifndef TTP_H
#define TTP_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TTP_FOREVER (-1)

/* Channels do not wait for each other. Urgent overtakes normal, and normal overtakes bulk. */
enum ttp_channel {
	TTP_CHANNEL_NORMAL = 0,
	TTP_CHANNEL_URGENT = 1,
	TTP_CHANNEL_BULK = 2,
};

struct ttp_address {
	uint32_t node;	  /* 24 bits, and never 0; the local node is a valid target */
	uint16_t service; /* from 1; picks the application, like a UDP port */
	uint8_t channel;  /* enum ttp_channel */
	uint8_t reserved; /* 0 */
};

struct ttp_endpoint;

/* For ttp_open(): any free service, from 49152 up. */
#define TTP_ANY_SERVICE 0

/*
 * For ttp_open(): ttp_recv() also reports, after its last message, each sender that has gone:
 * -EPIPE (it closed or died), -EHOSTDOWN, -ECONNRESET, -EHOSTUNREACH or -EACCES. See below.
 */
#define TTP_REPORT_SENDERS 1u

/*
 * Attaches to the daemon in $TTP_RUNDIR (default /run/ttp), and takes a service.
 *
 * -ENOTCONN     no daemon is running; during `ttpcli restart` it waits up to 30 s for the next
 * -ETIMEDOUT    it has not answered for 8 s
 * -EPERM        this user may not use the daemon's socket
 * -EADDRINUSE   another application has the service, or it is kept for another user
 * -EDQUOT       this user has as many endpoints or services as its quota allows
 * -ENETDOWN     the node has not heard from its manager yet
 * -EOPNOTSUPP   the node is a switch, or runs with --base-only
 * -EUSERS       the daemon serves as many applications as it can
 * -EPROTO       library and daemon are of versions that do not work together
 */
int ttp_open(struct ttp_endpoint **endpoint, uint16_t service, unsigned flags);

#define TTP_RAW_MAX 1024

/*
 * Opens an endpoint for bare TTP payloads, which any TTPoE peer understands. Each message is one
 * payload of 1 to TTP_RAW_MAX bytes, with no service and no checksum but Ethernet's. The endpoint
 * receives on the channels whose bits are set in `channels`; 0 is for one that only sends.
 * ttp_flush() then waits for the peer's acknowledgement.
 */
int ttp_open_raw(struct ttp_endpoint **endpoint, unsigned channels);

/*
 * Frees the endpoint at once. Accepted messages are still delivered, as they are when the process
 * exits or is killed; a message that was only partly handed over is not. NULL is allowed.
 */
void ttp_close(struct ttp_endpoint *endpoint);

/* The endpoint's own node and service. */
struct ttp_address ttp_local_address(const struct ttp_endpoint *endpoint);

/* Finds the id for a name in this node's pod, or reads a number. -ENOENT if it is neither. */
int ttp_resolve(const char *name, uint32_t *node);

#define TTP_POD_NODES_MAX 4096

/*
 * Lists the ids of the nodes in this node's pod that run ttpd, itself included, in rising order.
 * Returns how many there are, and stores up to `capacity`. A standalone node has no pod, and lists
 * itself and the nodes that it has heard at the far end of its cables.
 */
int ttp_pod_nodes(uint32_t *nodes, size_t capacity);

/*
 * Sends one message, and returns 0 once it is accepted. The buffer is then free. After any error
 * this message will not arrive.
 *
 * With a timeout of 0 a message is taken whole or not at all, and one above TTP_SEND_NOWAIT_MAX
 * gives -EMSGSIZE: use ttp_post() to send those without waiting.
 *
 * When accepted messages may have been lost, the next ttp_send(), ttp_post(), ttp_connect() or
 * ttp_flush() for that address says why, once. The call after that starts afresh.
 *
 * -ECONNREFUSED      no application has that service
 * -EPIPE             the receiver closed before it had taken everything
 * -ENOBUFS           the receiver has as many senders as it can take
 * -EHOSTDOWN         the node has been silent for 8 s
 * -ECONNRESET        the node's daemon was restarted, or had given us up
 * -EHOSTUNREACH      no link has led to the node for 8 s
 * -EACCES            the node is not in our pod
 * -EPROTONOSUPPORT   the node speaks only base TTP
 * -ECOMM             the node answers, but full-size frames do not reach it
 * -ENOKEY            the node shares no key with ours, or only one of the two encrypts
 * -ENOPROTOOPT       the endpoint is raw, and this node encrypts
 * -EMFILE            the endpoint has messages under way to 4,096 other addresses
 * -EDQUOT            this user's endpoints have as many addresses in use as its quota allows
 *
 * Two errors end the endpoint, and every call gives them from then on:
 *
 * -ENOTCONN          our own daemon has stopped
 * -ENETRESET         our node was taken out of its pod
 */
int ttp_send(struct ttp_endpoint *endpoint, struct ttp_address to, const void *message, size_t size,
	     int timeout_ms);

#define TTP_SEND_NOWAIT_MAX ((size_t)1 << 20)

/*
 * Starts to send a message of any size, and never waits. The buffer belongs to the library until
 * ttp_reap() returns the cookie. The message advances during calls on the endpoint, and keeps its
 * place among those of ttp_send(). -EAGAIN if TTP_POSTS_MAX are not yet reaped.
 */
int ttp_post(struct ttp_endpoint *endpoint, struct ttp_address to, const void *message, size_t size,
	     void *cookie);

#define TTP_POSTS_MAX 65536

struct ttp_completion {
	void *cookie;
	int error; /* what ttp_send() would have returned */
};

/* Waits for posted messages to be accepted or to fail. Returns how many of `count` it filled. */
int ttp_reap(struct ttp_endpoint *endpoint, struct ttp_completion *completions, int count,
	     int timeout_ms);

/*
 * Waits until an application at the address is ready for our messages. Sending does not need it,
 * but it ties the address to that one receiver: when it goes, the next call says so even if
 * nothing was lost, and ttp_fd() becomes readable. With a timeout of 0 it is a cheap check.
 */
int ttp_connect(struct ttp_endpoint *endpoint, struct ttp_address to, int timeout_ms);

/*
 * Waits until the receiving application has taken every message sent to the address so far.
 * A post that fails is reported by ttp_reap() alone.
 */
int ttp_flush(struct ttp_endpoint *endpoint, struct ttp_address to, int timeout_ms);

struct ttp_message {
	struct ttp_address from; /* a reply can go straight to it */
	uint64_t size;
};

/*
 * For ttp_recv(): take the start of a message that is too large, and discard the rest. A message
 * that begins to arrive during such a call is cut to its buffer, whichever call then returns it.
 */
#define TTP_TRUNCATE 1u

/*
 * Receives the next complete message, and returns the number of bytes stored. `message` may be
 * NULL. The buffer's content is undefined after an error, but no message is lost by one.
 *
 * -EMSGSIZE: the next message needs a buffer of message->size bytes, and stays until it gets one.
 * With TTP_REPORT_SENDERS, message->from names the sender that an error is about.
 */
ssize_t ttp_recv(struct ttp_endpoint *endpoint, void *buffer, size_t capacity,
		 struct ttp_message *message, unsigned flags, int timeout_ms);

/*
 * Sends a reliable message of `size` bytes, which the node's daemon answers. *rtt_ns is the round
 * trip between the two daemons. `size` is at most TTP_SEND_NOWAIT_MAX, and the timeout is not 0.
 */
int ttp_ping(struct ttp_endpoint *endpoint, uint32_t node, enum ttp_channel channel, size_t size,
	     uint64_t *rtt_ns, int timeout_ms);

/*
 * A descriptor for poll(), epoll or libevent. It is readable while ttp_recv() or ttp_reap() has
 * something to return; and from when a send, connect or flush that gave -EAGAIN is worth
 * repeating, until the next such call. It may also be readable for nothing, which any call that
 * gives -EAGAIN clears. Do not read or close it.
 */
int ttp_fd(struct ttp_endpoint *endpoint);

/*
 * One moment of waiting, for a loop that polls with timeouts of 0: call it after each round that
 * has brought nothing. It gives way to whoever else needs the core, as a blocking call would.
 *
 * A loop that has done nothing but poll for a while, on a core that others want, also sleeps in it
 * until the daemon has news, but for no more than `nap_us` microseconds. That may be 0.
 */
void ttp_idle(struct ttp_endpoint *endpoint, unsigned nap_us);

/* The cause of an error from this library, and its remedy. The text is static. */
const char *ttp_strerror(int error);

/* The version of the library that is in use, such as "0.1.0". The text is static. */
const char *ttp_version(void);

#ifdef __cplusplus
}
#endif

#endif
