#include "ttpd/control.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/capture.h"
#include "common/groups.h"
#include "common/list.h"
#include "common/rundir.h"
#include "ttpd/claims.h"
#include "ttpd/lifecycle.h"
#include "ttpd/members.h"
#include "ttpd/report.h"
#include "ttpd/session/guest.h"
#include "ttpd/session/janitor.h"
#include "ttpd/session/users.h"
#include "ttpd/tap.h"
#include "ttpd/telemetry/telemetry.h"
#include "ttpd/usage.h"

/* Attached applications do not count. */
#define CLIENTS_MAX  256
#define REQUEST_MAX  4096
#define ACCEPT_PAUSE (100 * MSEC)
/* libevent accepts until nobody waits, which a flood can put off for ever. */
#define ACCEPT_BATCH 64
/* Sockets that wait for a janitor, above which no more are accepted. */
#define CLOSING_MAX 4096
/* How long a daemon that was killed a moment ago may take to be gone. */
#define DYING_MS 500

struct control {
	struct daemon *daemon;
	struct sockaddr_un address;
	struct evconnlistener *listener;
	struct event *resume;
	struct list clients;
	unsigned client_count, accepted;
};

struct client {
	struct control *control;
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

static void drop(struct client *client)
{
	tap_close(client->tap);
	event_release(client->readable);
	if (client->stream) {
		bufferevent_disable(client->stream, EV_WRITE);
		bufferevent_free(client->stream);
	}
	if (client->input)
		evbuffer_free(client->input);
	if (client->socket >= 0)
		guest_close(client->socket);
	list_remove(&client->node);
	client->control->client_count--;
	client->user->connections--;
	user_put(client->user);
	free(client);
}

static void attach(struct datapath *datapath, void *argument)
{
	struct client *client = argument;

	endpoint_attach(datapath->endpoint, client->socket, &client->request);
	client->socket = -1;
}

static int check_library_request(const struct tables *tables, const struct library_request *request)
{
	if (memcmp(request->magic, LIBRARY_MAGIC, sizeof(request->magic)) != 0 ||
	    request->version != LIBRARY_VERSION)
		return -EPROTO;
	if (!tables->id)
		return -ENETDOWN;
	if (request->operation == LIBRARY_ATTACH || request->operation == LIBRARY_CLAIM)
		return tables->is_switch ? -EOPNOTSUPP : 0;
	if (request->operation == LIBRARY_POD_NODES)
		return 0;
	if (request->operation != LIBRARY_RESOLVE ||
	    !memchr(request->name, 0, sizeof(request->name)))
		return -EINVAL;
	return tables_resolve(tables, request->name) ? 0 : -ENOENT;
}

static void send_pod_nodes(const struct client *client)
{
	struct {
		struct library_reply reply;
		uint32_t ids[LIBRARY_POD_MAX];
	} answer = { .reply.version = LIBRARY_VERSION };

	answer.reply.node = members_list(client->control->daemon, answer.ids);
	send(client->socket, &answer, sizeof(answer.reply) + answer.reply.node * sizeof(uint32_t),
	     MSG_NOSIGNAL);
}

static void serve_library(struct client *client)
{
	const struct daemon *daemon = client->control->daemon;
	const struct library_request *request = &client->request;
	struct library_reply reply = { .error = check_library_request(daemon->tables, request),
				       .version = LIBRARY_VERSION };

	if (daemon->restarting)
		reply.error = -ENOTCONN;
	event_del(client->readable);
	if (!reply.error && request->operation == LIBRARY_ATTACH) {
		worker_call(daemon->worker, attach, client);
	} else if (!reply.error && request->operation == LIBRARY_CLAIM) {
		claims_add(daemon->claims, client->socket, request);
		client->socket = -1;
	} else if (!reply.error && request->operation == LIBRARY_POD_NODES) {
		send_pod_nodes(client);
	} else {
		reply.node = reply.error ? 0 : tables_resolve(daemon->tables, request->name);
		send(client->socket, &reply, sizeof(reply), MSG_NOSIGNAL);
	}
	drop(client);
}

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
		drop(client);
}

static struct json_object *start_capture(struct client *client, struct json_object *request,
					 struct json_error *error)
{
	const char *port = json_need_string(request, "port", NAME_MAX, error);

	if (!may_manage(client, "capture", error) || json_failed(error))
		return NULL;
	client->tap = tap_open(client->control->daemon, port,
			       bufferevent_get_output(client->stream), on_tap_ended, client, error);
	if (!client->tap)
		return NULL;

	struct json_object *answer = json_object_new_object();

	json_set_string(answer, "port", port);
	json_set_uint(answer, "format", CAPTURE_VERSION);
	return answer;
}

static void mark_restart(bool under_way)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" TTPD_RESTARTING, rundir());
	unlink(path);
	if (under_way)
		mknod(path, S_IFREG | 0600, 0);
}

static struct json_object *restart(struct client *client, struct json_error *error)
{
	struct json_object *consent = may_manage(client, "restart it", error)
					      ? lifecycle_restart(client->control->daemon, error)
					      : NULL;

	if (consent)
		mark_restart(true);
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
		return telemetry_metrics(client->control->daemon);
	if (choice == USAGE)
		return usage_report(client->control->daemon->settings);
	if (choice == RESTART)
		return restart(client, error);
	return (choice == STATS ? telemetry_stats : report_connections)(client->control->daemon);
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

	list_move_to_end(&client->control->clients, &client->node);
	if (line) {
		struct json_object *request = json_parse(line, length, &error);

		send_answer(client, request ? answer_request(client, request, &error) : NULL,
			    &error);
		json_object_put(request);
		free(line);
		if (!client->finishing)
			event_add(client->readable, NULL);
	} else if (client->finishing) {
		drop(client);
	} else if (evbuffer_get_length(input) >= REQUEST_MAX) {
		json_fail(&error, "a request is one line of less than %d bytes", REQUEST_MAX);
		send_answer(client, NULL, &error);
		client->finishing = true;
	}
}

static void on_write_failed(struct bufferevent *stream UNUSED, short what UNUSED, void *context)
{
	drop(context);
}

static void read_json(struct client *client)
{
	char bytes[REQUEST_MAX];
	size_t room = REQUEST_MAX - evbuffer_get_length(client->input);
	ssize_t length = room ? guest_receive(client->socket, bytes, room, NULL) : -EAGAIN;

	if (length == -EAGAIN)
		length = 0;
	else if (!length)
		client->finishing = true;
	if (length < 0 || evbuffer_add(client->input, bytes, (size_t)length)) {
		drop(client);
		return;
	}
	if (client->finishing || (size_t)length == room)
		event_del(client->readable);
	if (client->finishing && client->tap)
		on_tap_ended(client);
	else
		serve_json(client->stream, client);
}

static void begin_json(struct client *client)
{
	client->stream = bufferevent_socket_new(client->control->daemon->events, client->socket, 0);
	client->input = evbuffer_new();
	if (!client->stream || !client->input ||
	    evbuffer_add(client->input, &client->request, client->received)) {
		drop(client);
		return;
	}
	bufferevent_set_max_single_write(client->stream, MIB);
	bufferevent_setcb(client->stream, NULL, serve_json, on_write_failed, client);
	serve_json(client->stream, client);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct client *client = context;
	struct library_request *request = &client->request;

	if (client->stream) {
		read_json(client);
		return;
	}
	ssize_t length = guest_receive(fd, (char *)request + client->received,
				       sizeof(*request) - client->received, NULL);

	if (length <= 0) {
		if (length != -EAGAIN)
			drop(client);
		return;
	}
	client->received += (size_t)length;
	if (request->magic[0] != LIBRARY_MAGIC[0]) {
		begin_json(client);
		return;
	}
	/* Another version's request may have another size. */
	if (client->received == sizeof(*request) ||
	    (client->received >= offsetof(struct library_request, operation) &&
	     request->version != LIBRARY_VERSION))
		serve_library(client);
}

/* Of the user who has most clients, the one that has been idle longest gives way. */
static void make_room(struct control *control)
{
	struct client *chosen = NULL;

	if (control->client_count < CLIENTS_MAX)
		return;
	list_for_each(client, &control->clients, struct client, node)
		if (!client->tap &&
		    (!chosen || client->user->connections > chosen->user->connections))
			chosen = client;
	if (chosen)
		drop(chosen);
}

static void pause_accepting(struct control *control, uint64_t delay)
{
	evconnlistener_disable(control->listener);
	event_after(control->resume, delay);
}

static void on_accept(struct evconnlistener *listener UNUSED, evutil_socket_t fd,
		      struct sockaddr *address UNUSED, int length UNUSED, void *context)
{
	struct control *control = context;
	struct user *user = user_of_socket(fd);
	struct client *client = user ? calloc(1, sizeof(*client)) : NULL;

	if (janitor_descriptors() >= CLOSING_MAX)
		pause_accepting(control, ACCEPT_PAUSE);
	else if (++control->accepted % ACCEPT_BATCH == 0)
		pause_accepting(control, 0);
	guest_admit(fd);
	if (!client) {
		user_put(user);
		guest_close(fd);
		return;
	}
	make_room(control);
	user->connections++;
	client->user = user;
	client->control = control;
	client->socket = fd;
	list_append(&control->clients, &client->node);
	control->client_count++;
	client->readable =
		event_new(control->daemon->events, fd, EV_READ | EV_PERSIST, on_readable, client);
	if (!client->readable || event_add(client->readable, NULL))
		drop(client);
	else
		/* At once, or a crowd that starts together would displace its own first members. */
		on_readable(fd, EV_READ, client);
}

/* Without a descriptor for the next client, the listener would spin. */
static void on_accept_error(struct evconnlistener *listener UNUSED, void *context)
{
	struct control *control = context;

	if (log_allowed(&control->daemon->log_limit))
		log_warning("cannot accept a client: %s; raise ttpd's limit on open files",
			    strerror(errno));
	pause_accepting(control, ACCEPT_PAUSE);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	evconnlistener_enable(((struct control *)context)->listener);
}

/* 0 if nobody listens there. */
static int probe(const struct sockaddr_un *address)
{
	struct pollfd peer = { .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
					    0) };
	int err = 0;

	if (connect(peer.fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
		err = poll(&peer, 1, DYING_MS) == 1 ? 0 : -EADDRINUSE;
	else if (errno != ECONNREFUSED && errno != ENOENT)
		err = errno == EAGAIN ? -EADDRINUSE : -errno;
	close(peer.fd);
	return err;
}

static int refuse(const char *path, int err)
{
	if (err == -EADDRINUSE)
		log_error("another ttpd is already running at %s; stop it, or set TTP_RUNDIR to "
			  "another directory",
			  path);
	else if (err == -ENAMETOOLONG)
		log_error(
			"%s is too long for a socket's directory; set TTP_RUNDIR to a shorter one",
			rundir());
	else
		log_error("cannot listen on %s: %s; set TTP_RUNDIR to a directory that ttpd may "
			  "write to",
			  path, strerror(-err));
	return err;
}

int control_claim(void)
{
	struct sockaddr_un address;
	struct stat status;
	int err = rundir_address(&address, rundir(), TTPD_SOCKET);

	if (!err && ((mkdir(rundir(), 0755) && errno != EEXIST) || access(rundir(), W_OK | X_OK)))
		err = -errno;
	if (!err && lstat(address.sun_path, &status) == 0) {
		err = S_ISSOCK(status.st_mode) ? probe(&address) : -EEXIST;
		if (!err && unlink(address.sun_path) && errno != ENOENT)
			err = -errno;
	}
	return err ? refuse(address.sun_path, err) : 0;
}

int control_listen(struct control **opened, struct daemon *daemon)
{
	struct control *control = calloc(1, sizeof(*control));

	if (!control)
		return refuse(TTPD_SOCKET, -ENOMEM);
	control->daemon = daemon;
	list_init(&control->clients);
	rundir_address(&control->address, rundir(), TTPD_SOCKET);
	control->resume = evtimer_new(daemon->events, on_resume, control);

	/* The socket has mode 0660 from its first moment. */
	mode_t before = umask(0117);

	control->listener = evconnlistener_new_bind(
		daemon->events, on_accept, control, LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
		(struct sockaddr *)&control->address, sizeof(control->address));
	umask(before);

	int err = !control->listener || !control->resume
			  ? refuse(control->address.sun_path, -errno)
			  : groups_admit(control->address.sun_path,
					 1u << GROUP_USERS | 1u << GROUP_ADMINS);

	if (err) {
		control_close(control);
		return err;
	}
	evconnlistener_set_error_cb(control->listener, on_accept_error);
	mark_restart(false);
	*opened = control;
	return 0;
}

void control_close(struct control *control)
{
	if (!control)
		return;
	if (control->listener) {
		unlink(control->address.sun_path);
		/* Clients that we have not accepted may have sent descriptors. */
		int listening = evconnlistener_get_fd(control->listener);

		evconnlistener_free(control->listener);
		shutdown(listening, SHUT_RDWR);
		janitor_close_suspect(listening);
	}
	list_for_each(client, &control->clients, struct client, node)
		drop(client);
	event_release(control->resume);
	free(control);
}
