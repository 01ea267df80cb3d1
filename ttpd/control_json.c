/* What ttpcli asks on the control socket: lines of JSON, of which a capture is the last. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "common/capture.h"
#include "common/groups.h"
#include "ttpd/control_client.h"
#include "ttpd/lifecycle.h"
#include "ttpd/report.h"
#include "ttpd/session/guest.h"
#include "ttpd/tap.h"
#include "ttpd/telemetry/telemetry.h"
#include "ttpd/usage.h"

#define REQUEST_MAX 4096

/* Guards what changes the daemon, and frames: they hold other users' data, and other pods'. */
static bool may_manage(const struct client *client, const char *deed, struct json_error *error)
{
	if (groups_peer_is_admin(client->socket))
		return true;
	json_fail(error,
		  "only root, the daemon's own user and the managing group (ttp-admin) may %s; use "
		  "sudo",
		  deed);
	return false;
}

static void on_tap_ended(void *context)
{
	struct client *client = context;

	tap_close(client->tap);
	client->tap = NULL;
	client->finishing = true;
	/* No answer may follow the frames. */
	event_del(client->readable);
	evbuffer_drain(client->input, REQUEST_MAX);
	if (!evbuffer_get_length(bufferevent_get_output(client->stream)))
		client_drop(client);
}

static struct json_object *start_capture(struct client *client, struct json_object *request,
					 struct json_error *error)
{
	const char *port = json_need_string(request, "port", NAME_MAX, error);

	if (!may_manage(client, "capture", error) || json_failed(error))
		return NULL;
	client->tap = tap_open(client->daemon, port, bufferevent_get_output(client->stream),
			       on_tap_ended, client, error);
	if (!client->tap)
		return NULL;

	struct json_object *answer = json_object_new_object();

	json_set_string(answer, "port", port);
	json_set_uint(answer, "format", CAPTURE_VERSION);
	return answer;
}

static struct json_object *restart(struct client *client, struct json_error *error)
{
	struct json_object *consent = may_manage(client, "restart it", error)
					      ? lifecycle_restart(client->daemon, error)
					      : NULL;

	if (consent)
		lifecycle_mark_restart(true);
	return consent;
}

static struct json_object *answer_request(struct client *client, struct json_object *request,
					  struct json_error *error)
{
	static const char *const names[] = { "stats",	"connections", "capture", "metrics",
					     "restart", "quotas",      NULL };
	enum {
		STATS,
		CONNECTIONS,
		CAPTURE,
		METRICS,
		RESTART,
		USAGE
	};
	const char *name = json_need_string(request, "request", NAME_MAX, error);
	unsigned choice = settings_choice("\"request\"", name, names, error);

	if (json_failed(error))
		return NULL;
	if (choice == CAPTURE)
		return start_capture(client, request, error);
	if (choice == METRICS)
		return telemetry_metrics(client->daemon);
	if (choice == USAGE)
		return usage_report(client->daemon->settings);
	if (choice == RESTART)
		return restart(client, error);
	return (choice == STATS ? telemetry_stats : report_connections)(client->daemon);
}

static void send_answer(struct client *client, struct json_object *answer,
			const struct json_error *error)
{
	if (!answer) {
		answer = json_object_new_object();
		json_set_string(answer, "error",
				json_failed(error) ? error->text : "out of memory");
	}
	evbuffer_add_printf(bufferevent_get_output(client->stream), "%s\n", json_print(answer));
	json_object_put(answer);
}

/* One request at a time, and none while an answer waits: a client that does not read costs little.
 */
static void serve_json(struct bufferevent *stream, void *context)
{
	struct client *client = context;
	struct evbuffer *input = client->input;
	struct json_error error = { 0 };
	size_t length;

	if (client->tap || evbuffer_get_length(bufferevent_get_output(stream)))
		return;

	char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);

	client_note_activity(client);
	if (line) {
		struct json_object *request = json_parse(line, length, &error);

		send_answer(client, request ? answer_request(client, request, &error) : NULL,
			    &error);
		json_object_put(request);
		free(line);
		if (!client->finishing)
			event_add(client->readable, NULL);
	} else if (client->finishing) {
		client_drop(client);
	} else if (evbuffer_get_length(input) >= REQUEST_MAX) {
		json_fail(&error, "a request is one line of less than %d bytes", REQUEST_MAX);
		send_answer(client, NULL, &error);
		client->finishing = true;
	}
}

static void on_write_failed(struct bufferevent *stream UNUSED, short what UNUSED, void *context)
{
	client_drop(context);
}

void control_json_read(struct client *client)
{
	char bytes[REQUEST_MAX];
	size_t room = REQUEST_MAX - evbuffer_get_length(client->input);
	ssize_t length = room ? guest_receive(client->socket, bytes, room, NULL) : -EAGAIN;

	if (length == -EAGAIN)
		length = 0;
	else if (!length)
		client->finishing = true;
	if (length < 0 || evbuffer_add(client->input, bytes, (size_t)length)) {
		client_drop(client);
		return;
	}
	if (client->finishing || (size_t)length == room)
		event_del(client->readable);
	if (client->finishing && client->tap)
		on_tap_ended(client);
	else
		serve_json(client->stream, client);
}

void control_json_begin(struct client *client)
{
	client->stream = bufferevent_socket_new(client->daemon->events, client->socket, 0);
	client->input = evbuffer_new();
	if (!client->stream || !client->input ||
	    evbuffer_add(client->input, &client->request, client->received)) {
		client_drop(client);
		return;
	}
	bufferevent_set_max_single_write(client->stream, MIB);
	bufferevent_setcb(client->stream, NULL, serve_json, on_write_failed, client);
	serve_json(client->stream, client);
}

void control_json_end(struct client *client)
{
	tap_close(client->tap);
	if (client->stream) {
		bufferevent_disable(client->stream, EV_WRITE);
		bufferevent_free(client->stream);
	}
	if (client->input)
		evbuffer_free(client->input);
}
