#include "ttpd/control.h"

#include <event2/listener.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/groups.h"
#include "common/list.h"
#include "common/rundir.h"
#include "ttpd/control_client.h"
#include "ttpd/lifecycle.h"
#include "ttpd/session/guest.h"
#include "ttpd/session/janitor.h"
#include "ttpd/session/users.h"

/* Attached applications do not count. */
#define CLIENTS_MAX  256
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

void client_drop(struct client *client)
{
	control_json_end(client);
	event_release(client->readable);
	if (client->socket >= 0)
		guest_close(client->socket);
	list_remove(&client->node);
	client->control->client_count--;
	client->user->connections--;
	user_put(client->user);
	free(client);
}

void client_note_activity(struct client *client)
{
	list_move_to_end(&client->control->clients, &client->node);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct client *client = context;
	struct library_request *request = &client->request;

	if (client->stream) {
		control_json_read(client);
		return;
	}
	ssize_t length = guest_receive(fd, (char *)request + client->received,
				       sizeof(*request) - client->received, NULL);

	if (length <= 0) {
		if (length != -EAGAIN)
			client_drop(client);
		return;
	}
	client->received += (size_t)length;
	if (request->magic[0] != LIBRARY_MAGIC[0]) {
		control_json_begin(client);
		return;
	}
	/* Another version's request may have another size. */
	if (client->received == sizeof(*request) ||
	    (client->received >= offsetof(struct library_request, operation) &&
	     request->version != LIBRARY_VERSION)) {
		event_del(client->readable);
		control_library_answer(client);
		client_drop(client);
	}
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
		client_drop(chosen);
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
	client->daemon = control->daemon;
	client->socket = fd;
	list_append(&control->clients, &client->node);
	control->client_count++;
	client->readable =
		event_new(control->daemon->events, fd, EV_READ | EV_PERSIST, on_readable, client);
	if (!client->readable || event_add(client->readable, NULL))
		client_drop(client);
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
	lifecycle_mark_restart(false);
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
		client_drop(client);
	event_release(control->resume);
	free(control);
}
