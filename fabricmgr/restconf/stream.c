/* The event stream (RFC 8040 section 6), as server-sent events. */
#include <errno.h>
#include <event2/bufferevent.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "fabricmgr/restconf/call.h"

#define STREAMS_MAX 128
/* A reader is dropped if it falls this far behind, or takes nothing for this long. */
#define BACKLOG_MAX   (4UL * MIB)
#define STALL_SECONDS 30
/* A comment now and then keeps proxies from closing a quiet stream, and finds dead readers. */
#define KEEPALIVE_SECONDS 15

static const struct timeval tick = { .tv_sec = 1 };

static unsigned count_streams(const struct restconf *server)
{
	unsigned count = 0;

	for (const struct list *at = server->streams.next; at != &server->streams; at = at->next)
		count++;
	return count;
}

static bool accepts_stream(const char *accept)
{
	return !accept || strcasestr(accept, "text/event-stream") || strstr(accept, "/*");
}

static int check_request(struct restconf_call *call)
{
	if (strcmp(call->rest, "/json") != 0 && strcmp(call->rest, "/xml") != 0)
		return fault_set(&call->fault, RESTCONF_NOT_FOUND,
				 "the streams are " RESTCONF_STREAM "/json and /xml");
	if (!accepts_stream(call_header(call, "Accept")))
		return fault_set(&call->fault, RESTCONF_NOT_ACCEPTABLE, "accept text/event-stream");
	if (count_streams(call->server) >= STREAMS_MAX)
		return fault_set(&call->fault, RESTCONF_BUSY,
				 "%d event streams are open, which is the limit", STREAMS_MAX);
	return 0;
}

/* May free the call. */
static void stream_write(struct restconf_call *call, const void *text, size_t length)
{
	struct bufferevent *peer = connection_peer(call->connection);
	bool behind = evbuffer_get_length(bufferevent_get_output(peer)) > BACKLOG_MAX;
	struct evbuffer *chunk = behind ? NULL : evbuffer_new();
	bool lost = !chunk || evbuffer_add(chunk, text, length);

	if (!lost)
		evhttp_send_reply_chunk(call->request, chunk);
	if (chunk)
		evbuffer_free(chunk);
	if (behind)
		log_warning("API: %s does not read its event stream; closing it", call->user);
	if (lost)
		connection_close(call->connection);
}

static void stream_comment(struct restconf_call *call)
{
	stream_write(call, ":\n\n", 3);
}

void stream_serve(struct restconf_call *call)
{
	struct restconf *server = call->server;

	if (check_request(call)) {
		reply_fault(call);
		return;
	}
	if (call->method == EVHTTP_REQ_HEAD) {
		reply_send(call, HTTP_OK, "text/event-stream");
		return;
	}
	call->format = strcmp(call->rest, "/xml") ? LYD_JSON : LYD_XML;
	reply_header(call, "Content-Type", "text/event-stream");
	reply_header(call, "Cache-Control", "no-cache");
	evhttp_send_reply_start(call->request, HTTP_OK, NULL);
	/* Only by reading do we notice at once that the client has left. */
	bufferevent_enable(connection_peer(call->connection), EV_READ);
	bufferevent_set_timeouts(connection_peer(call->connection), NULL,
				 &(struct timeval){ .tv_sec = STALL_SECONDS });
	list_append(&server->streams, &call->in_queue);
	if (!evtimer_pending(server->stream_tick, NULL))
		evtimer_add(server->stream_tick, &tick);
	stream_comment(call);
}

void stream_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct restconf *server = context;
	bool keepalive = clock_now() / SEC % KEEPALIVE_SECONDS == 0;

	list_for_each(call, &server->streams, struct restconf_call, in_queue) {
		const struct restconf_gate *gate = call->gate;

		if (gate->still_admitted &&
		    !gate->still_admitted(gate->context, connection_peer(call->connection),
					  call_header(call, "Authorization")))
			connection_close(call->connection);
		else if (keepalive)
			stream_comment(call);
	}
	if (!list_empty(&server->streams))
		evtimer_add(server->stream_tick, &tick);
}

/* Every line of an event's text needs a prefix. Only XML can have several. */
static void add_lines(struct evbuffer *event, const char *text, size_t length)
{
	for (size_t i = 0, start = 0; i <= length; i++) {
		if (i < length && text[i] != '\n' && text[i] != '\r')
			continue;
		evbuffer_add(event, text + start, i - start);
		if (i < length)
			evbuffer_add_printf(event, "\ndata: ");
		start = i + 1;
	}
}

static bool format_event(struct evbuffer *event, const struct lyd_node *notification,
			 LYD_FORMAT format, time_t when)
{
	struct evbuffer *content = evbuffer_new();
	char date[32] = "";
	struct tm parts;

	if (!content)
		return false;
	if (gmtime_r(&when, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);

	bool printed = !print_tree(content, notification, format, LYD_PRINT_SHRINK);

	if (format == LYD_XML) {
		evbuffer_add_printf(event,
				    "data: <notification "
				    "xmlns=\"urn:ietf:params:xml:ns:netconf:notification:1.0\">"
				    "<eventTime>%s</eventTime>",
				    date);
	} else {
		evbuffer_add_printf(event,
				    "data: {\"ietf-restconf:notification\":{\"eventTime\":\"%s\",",
				    date);
		evbuffer_drain(content, 1); /* its opening brace */
	}
	add_lines(event, (const char *)evbuffer_pullup(content, -1), evbuffer_get_length(content));
	evbuffer_add_printf(event, format == LYD_XML ? "</notification>\n\n" : "}\n\n");
	evbuffer_free(content);
	return printed;
}

static void notify_in(struct restconf *server, const struct lyd_node *notification, time_t when,
		      LYD_FORMAT format)
{
	struct evbuffer *event = NULL;
	bool formatted = false;

	list_for_each(call, &server->streams, struct restconf_call, in_queue) {
		if (call->format != format)
			continue;
		if (!event) {
			event = evbuffer_new();
			formatted = event && format_event(event, notification, format, when);
		}
		/* A reader must not go on believing that it has seen everything. */
		if (formatted)
			stream_write(call, evbuffer_pullup(event, -1), evbuffer_get_length(event));
		else
			connection_close(call->connection);
	}
	if (event)
		evbuffer_free(event);
}

void restconf_notify(struct restconf *server, const struct lyd_node *notification, time_t when)
{
	notify_in(server, notification, when, LYD_JSON);
	notify_in(server, notification, when, LYD_XML);
}
