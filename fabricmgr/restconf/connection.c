/* Listening sockets and their connections, with the limits that evhttp lacks. */
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

#include "common/listen.h"
#include "common/log.h"
#include "fabricmgr/restconf/call.h"

#define BODY_MAX	(8L * MIB)
#define HEADERS_MAX	(16L * KIB)
#define CONNECTIONS_MAX 512
/* Clients must leave the store some descriptors, but a few may always connect. */
#define DESCRIPTORS_SPARED 16
#define CONNECTIONS_MIN	   4
/* Requests and replies in transit on one listener. Past it, the stalest large one is dropped. */
#define BUFFERED_MAX	 (128UL * MIB)
#define BUFFERED_NOTABLE (64UL * KIB)
#define EXCHANGE_SECONDS 60 /* to take a reply and send the whole of the next request */

struct listener {
	struct list in_server;
	struct restconf *server;
	struct restconf_gate gate;
	struct evhttp *http;
	struct list fresh;	    /* connections that evhttp is still setting up */
	struct list connections;    /* the others, longest without a request first */
	struct connection *by_peer; /* the same, hashed */
	struct event *tidy;
	bool grown; /* since it was last tidied */
};

struct connection {
	struct list in_listener;
	UT_hash_handle hh;
	struct listener *listener;
	struct bufferevent *peer;
	struct evhttp_connection *http;
	struct evbuffer_cb_entry *meter;
	struct event *deadline;
	struct restconf_call *call;
	size_t received; /* since the last reply */
};

struct bufferevent *connection_peer(const struct connection *connection)
{
	return connection->peer;
}

/* evhttp does not read while a call is in progress, so it would not notice. */
bool restconf_client_has_left(const struct restconf_call *call)
{
	if (!call->connection)
		return true;

	struct pollfd peer = { bufferevent_getfd(call->connection->peer), POLLRDHUP, 0 };

	return poll(&peer, 1, 0) > 0;
}

void connection_close(struct connection *connection)
{
	evhttp_connection_free(connection->http);
}

static void tidy_soon(struct listener *listener)
{
	event_active(listener->tidy, EV_TIMEOUT, 0);
}

static size_t buffered(const struct connection *connection)
{
	return connection->received + evbuffer_get_length(bufferevent_get_output(connection->peer));
}

void connection_set_call(struct connection *connection, struct restconf_call *call)
{
	connection->call = call;
	list_move_to_end(&connection->listener->connections, &connection->in_listener);
	if (call) {
		evtimer_del(connection->deadline);
		return;
	}
	connection->received = evbuffer_get_length(bufferevent_get_input(connection->peer));
	evtimer_add(connection->deadline, &(struct timeval){ .tv_sec = EXCHANGE_SECONDS });
	tidy_soon(connection->listener);
}

static void on_input(UNUSED struct evbuffer *input, const struct evbuffer_cb_info *change,
		     void *context)
{
	struct connection *connection = context;

	connection->received += change->n_added;
	if (change->n_added && connection->received > BUFFERED_NOTABLE)
		tidy_soon(connection->listener);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *connection)
{
	connection_close(connection);
}

static void connection_free(struct connection *connection)
{
	if (connection->meter)
		evbuffer_remove_cb_entry(bufferevent_get_input(connection->peer),
					 connection->meter);
	if (connection->deadline)
		event_free(connection->deadline);
	list_remove(&connection->in_listener);
	bufferevent_decref(connection->peer);
	free(connection);
}

static void on_close(UNUSED struct evhttp_connection *http, void *context)
{
	struct connection *connection = context;

	if (connection->call)
		call_orphan(connection->call);
	HASH_DEL(connection->listener->by_peer, connection);
	connection_free(connection);
}

/*
 * evhttp names a connection only once a whole request has come, which a slow client never sends.
 * It is the argument of the bufferevent's callbacks, though, unless it is gone already.
 */
static void adopt_fresh(struct listener *listener)
{
	list_for_each(connection, &listener->fresh, struct connection, in_listener) {
		void *http = NULL;

		bufferevent_getcb(connection->peer, NULL, NULL, NULL, &http);
		if (!http) {
			connection_free(connection);
			continue;
		}
		connection->http = http;
		listener->grown = true;
		evhttp_connection_set_closecb(http, on_close, connection);
		HASH_ADD_PTR(listener->by_peer, peer, connection);
		connection_set_call(connection, NULL);
	}
}

static void log_overload(const char *what)
{
	static struct log_limit limit;

	if (log_allowed(&limit))
		log_warning("API: %s", what);
}

/* How many descriptors the rest of the program is short of. */
static unsigned count_missing_descriptors(const struct connection *any)
{
	int spare[DESCRIPTORS_SPARED];
	unsigned got = 0;

	while (got < DESCRIPTORS_SPARED && (spare[got] = dup(bufferevent_getfd(any->peer))) >= 0)
		got++;

	unsigned missing =
		got < DESCRIPTORS_SPARED && errno == EMFILE ? DESCRIPTORS_SPARED - got : 0;

	while (got)
		close(spare[--got]);
	return missing;
}

/* Idle connections go first. If every one is busy, the newest does. */
static void shed_connections(struct listener *listener)
{
	unsigned count = HASH_COUNT(listener->by_peer), limit = CONNECTIONS_MAX;
	unsigned missing =
		count > CONNECTIONS_MIN ? count_missing_descriptors(listener->by_peer) : 0;

	if (missing)
		limit = count > missing + CONNECTIONS_MIN ? count - missing : CONNECTIONS_MIN;
	list_for_each(connection, &listener->connections, struct connection, in_listener) {
		if (HASH_COUNT(listener->by_peer) <= limit)
			return;
		if (connection->call)
			continue;
		log_overload(
			missing ? "closing an idle connection; raise the limit on open files"
				: "too many connections; closing the one that is idle longest");
		connection_close(connection);
	}
}

static void shed_buffers(struct listener *listener)
{
	size_t total = 0;

	list_for_each(connection, &listener->connections, struct connection, in_listener)
		total += buffered(connection);
	list_for_each(connection, &listener->connections, struct connection, in_listener) {
		if (total <= BUFFERED_MAX)
			return;
		if (buffered(connection) < BUFFERED_NOTABLE)
			continue;
		total -= buffered(connection);
		log_overload("too much data in transit; closing the slowest connection");
		connection_close(connection);
	}
}

static void on_tidy(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct listener *listener = context;

	adopt_fresh(listener);
	if (listener->grown)
		shed_connections(listener);
	listener->grown = false;
	shed_buffers(listener);
}

/* On NULL, evhttp makes a plain bufferevent of its own, whose requests on_request() refuses. */
static struct bufferevent *on_accept(struct event_base *base, void *context)
{
	struct listener *listener = context;
	const struct restconf_gate *gate = &listener->gate;
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	struct bufferevent *peer =
		gate->connection ? gate->connection(base, gate->context)
				 : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);

	if (!peer) {
		free(connection);
		return NULL;
	}
	bufferevent_incref(peer);
	connection->listener = listener;
	connection->peer = peer;
	connection->deadline = evtimer_new(base, on_deadline, connection);
	connection->meter = evbuffer_add_cb(bufferevent_get_input(peer), on_input, connection);
	list_append(&listener->fresh, &connection->in_listener);
	if (connection->deadline && connection->meter)
		tidy_soon(listener);
	else
		connection_free(connection);
	return peer;
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct listener *listener = context;
	struct bufferevent *peer =
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
	struct connection *connection;

	adopt_fresh(listener);
	HASH_FIND_PTR(listener->by_peer, &peer, connection);
	if (connection)
		call_begin(listener->server, &listener->gate, connection, request);
	else
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
}

static void on_accept_error(struct evconnlistener *acceptor, UNUSED void *http)
{
	static struct log_limit limit;
	int err = errno;

	if (log_allowed(&limit))
		log_warning("API: cannot accept a connection: %s%s", strerror(err),
			    err == EMFILE ? "; raise the limit on open files" : "");
	listen_pause(acceptor);
}

static void listener_free(struct listener *listener)
{
	adopt_fresh(listener);
	if (listener->http)
		evhttp_free(listener->http);
	if (listener->tidy)
		event_free(listener->tidy);
	list_remove(&listener->in_server);
	free(listener);
}

void listeners_free(struct restconf *server)
{
	list_for_each(listener, &server->listeners, struct listener, in_server)
		listener_free(listener);
}

static void configure(struct listener *listener)
{
	/* All of them, so that an unfit method gets our error body instead of evhttp's page. */
	evhttp_set_allowed_methods(listener->http, UINT16_MAX);
	evhttp_set_max_body_size(listener->http, BODY_MAX);
	evhttp_set_max_headers_size(listener->http, HEADERS_MAX);
	evhttp_set_default_content_type(listener->http, NULL);
	evhttp_set_bevcb(listener->http, on_accept, listener);
	evhttp_set_gencb(listener->http, on_request, listener);
}

int restconf_listen(struct restconf *server, int fd, const struct restconf_gate *gate)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	struct evhttp_bound_socket *bound = NULL;

	if (!listener)
		goto err_socket;
	*listener = (struct listener){ .server = server, .gate = *gate };
	list_init(&listener->fresh);
	list_init(&listener->connections);
	list_append(&server->listeners, &listener->in_server);
	listener->tidy = evtimer_new(server->base, on_tidy, listener);
	listener->http = evhttp_new(server->base);
	if (listener->tidy && listener->http)
		bound = evhttp_accept_socket_with_handle(listener->http, fd);
	if (!bound)
		goto err_listener;
	configure(listener);
	evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
	return 0;
err_listener:
	listener_free(listener);
err_socket:
	close(fd);
	return -ENOMEM;
}
