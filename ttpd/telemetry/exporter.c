#include "ttpd/telemetry/exporter.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/list.h"
#include "common/listen.h"
#include "common/log.h"
#include "common/metrics.h"

/* A newcomer displaces the client that has been quiet longest. */
#define CLIENTS_MAX 32
#define REQUEST_MAX (8L * KIB)
#define IDLE_S	    120
/* Each fresh look interrupts the worker, so a flood of requests is answered from the last one. */
#define FRESH_FOR (50 * MSEC)

struct exporter {
	struct evhttp *http;
	exporter_source *source;
	void *context;
	struct evbuffer *text;
	uint64_t written_at;
	struct list fresh, clients;
	unsigned client_count;
	struct event *adopt;
};

struct client {
	struct exporter *exporter;
	struct list node;
	struct bufferevent *stream; /* while it is fresh */
	struct evhttp_connection *http;
};

static void on_close(UNUSED struct evhttp_connection *http, void *context)
{
	struct client *client = context;

	list_remove(&client->node);
	client->exporter->client_count--;
	free(client);
}

/* evhttp tells of a connection only with its first request, but its bufferevent knows it. */
static void adopt_fresh(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct exporter *exporter = context;

	list_for_each(client, &exporter->fresh, struct client, node) {
		void *http = NULL;

		bufferevent_getcb(client->stream, NULL, NULL, NULL, &http);
		bufferevent_decref(client->stream);
		client->http = http;
		list_move_to_end(&exporter->clients, &client->node);
		exporter->client_count++;
		if (http)
			evhttp_connection_set_closecb(http, on_close, client);
		else
			on_close(NULL, client);
	}
	list_for_each(client, &exporter->clients, struct client, node)
		if (exporter->client_count > CLIENTS_MAX)
			evhttp_connection_free(client->http);
}

static struct bufferevent *on_accept(struct event_base *base, void *context)
{
	struct exporter *exporter = context;
	struct client *client = calloc(1, sizeof(*client));

	if (client)
		client->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!client || !client->stream) {
		free(client);
		return NULL;
	}
	client->exporter = exporter;
	bufferevent_incref(client->stream);
	bufferevent_setwatermark(client->stream, EV_READ, 0, 2 * REQUEST_MAX);
	list_append(&exporter->fresh, &client->node);
	event_active(exporter->adopt, EV_TIMEOUT, 0);
	return client->stream;
}

static void note_activity(struct exporter *exporter, struct evhttp_request *request)
{
	list_for_each(client, &exporter->clients, struct client, node)
		if (client->http == evhttp_request_get_connection(request)) {
			list_move_to_end(&exporter->clients, &client->node);
			return;
		}
}

static int refresh(struct exporter *exporter)
{
	if (exporter->written_at && clock_now() - exporter->written_at < FRESH_FOR)
		return 0;
	evbuffer_drain(exporter->text, evbuffer_get_length(exporter->text));
	int err = exporter->source(exporter->context, exporter->text);

	exporter->written_at = err ? 0 : clock_now();
	return err;
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct exporter *exporter = context;
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	int status = HTTP_OK;

	note_activity(exporter, request);
	if (!path || strcmp(path, METRICS_PATH) != 0) {
		status = HTTP_NOTFOUND;
		evbuffer_add_printf(body, "ttpd serves only " METRICS_PATH "\n");
	} else if (refresh(exporter) || evbuffer_add(body, evbuffer_pullup(exporter->text, -1),
						     evbuffer_get_length(exporter->text))) {
		status = HTTP_INTERNAL;
	}
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	evhttp_add_header(headers, "Content-Type", METRICS_MEDIA_TYPE);
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_send_reply(request, status, NULL, NULL);
}

static void on_accept_error(struct evconnlistener *listener, UNUSED void *http)
{
	listen_pause(listener);
}

static int serve(struct exporter *exporter, int fd)
{
	if (fd < 0)
		return fd;
	struct evhttp_bound_socket *bound = evhttp_accept_socket_with_handle(exporter->http, fd);

	if (!bound) {
		close(fd);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
	evhttp_set_allowed_methods(exporter->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(exporter->http, REQUEST_MAX);
	evhttp_set_max_body_size(exporter->http, 0);
	evhttp_set_timeout(exporter->http, IDLE_S);
	evhttp_set_bevcb(exporter->http, on_accept, exporter);
	evhttp_set_gencb(exporter->http, on_request, exporter);
	return 0;
}

int exporter_open(struct exporter **opened, struct event_base *base, const char *where,
		  exporter_source *source, void *context)
{
	struct exporter *exporter = malloc(sizeof(*exporter));
	char address[LISTEN_TEXT_MAX];
	int err = -ENOMEM;

	if (exporter) {
		*exporter = (struct exporter){ .http = evhttp_new(base),
					       .source = source,
					       .context = context,
					       .text = evbuffer_new(),
					       .adopt = evtimer_new(base, adopt_fresh, exporter) };
		list_init(&exporter->fresh);
		list_init(&exporter->clients);
	}
	if (exporter && exporter->http && exporter->text && exporter->adopt)
		err = serve(exporter, listen_tcp(listen_default_host(where, address), 0));
	if (err == -ENOMEM)
		log_error("out of memory");
	if (err)
		exporter_close(exporter);
	*opened = err ? NULL : exporter;
	return err;
}

void exporter_close(struct exporter *exporter)
{
	if (!exporter)
		return;
	adopt_fresh(-1, 0, exporter);
	if (exporter->http)
		evhttp_free(exporter->http);
	if (exporter->text)
		evbuffer_free(exporter->text);
	if (exporter->adopt)
		event_free(exporter->adopt);
	free(exporter);
}
