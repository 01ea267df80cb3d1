#include "cli/daemon.h"

#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/rundir.h"

#define DAEMON_TIMEOUT_S 5
#define REPLY_MAX	 ((size_t)64 * MIB)

static int socket_error(void)
{
	return errno == EAGAIN ? -ETIMEDOUT : -errno;
}

int daemon_connect(const char *dir)
{
	const struct timeval timeout = { .tv_sec = DAEMON_TIMEOUT_S };
	struct sockaddr_un address;
	int err = rundir_address(&address, dir, TTPD_SOCKET);

	if (err)
		return err;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		err = socket_error();
		close(fd);
		return err;
	}
	return fd;
}

static int send_all(int socket, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t sent = send(socket, text, left, MSG_NOSIGNAL);

		if (sent < 0)
			return socket_error();
		text += sent;
		left -= (size_t)sent;
	}
	return 0;
}

static int read_reply(int socket, struct json_tokener *parser, struct json_object **reply)
{
	char chunk[16 * KIB];

	for (size_t total = 0; total < REPLY_MAX;) {
		ssize_t length = recv(socket, chunk, sizeof(chunk), MSG_PEEK);

		/* A socket with a timeout gives this after Ctrl-Z and fg. */
		if (length < 0 && errno == EINTR)
			continue;
		if (length <= 0)
			return length ? socket_error() : -ECONNRESET;
		const char *end = memchr(chunk, '\n', (size_t)length);

		length = recv(socket, chunk, (size_t)(end ? end + 1 - chunk : length), 0);
		if (length < 0)
			return socket_error();
		total += (size_t)length;
		if (!*reply)
			*reply = json_tokener_parse_ex(parser, chunk, (int)length);
		if (end)
			return json_object_is_type(*reply, json_type_object) ? 0 : -EPROTO;
		if (!*reply && json_tokener_get_error(parser) != json_tokener_continue)
			return -EPROTO;
	}
	return -EMSGSIZE;
}

int daemon_exchange(int socket, struct json_object *request, struct json_object **reply)
{
	const char *text = json_object_to_json_string_ext(request, JSON_C_TO_STRING_PLAIN);
	struct json_tokener *parser = json_tokener_new();
	int err = text && parser ? send_all(socket, text) : -ENOMEM;

	*reply = NULL;
	if (!err)
		err = send_all(socket, "\n");
	if (!err)
		err = read_reply(socket, parser, reply);
	if (parser)
		json_tokener_free(parser);
	if (err) {
		json_object_put(*reply);
		*reply = NULL;
	}
	return err;
}

int daemon_error(const char *dir, int error)
{
	switch (-error) {
	case ENOENT:
	case ENOTDIR:
	case ECONNREFUSED:
		return cli_error("ttpd is not running: nothing answers at %s/" TTPD_SOCKET
				 "; start it, set TTP_RUNDIR to where it runs, or in a lab use "
				 "'ttpcli lab exec NODE -- ...'",
				 dir);
	case EACCES:
	case EPERM:
		return cli_error("no permission to use %s/" TTPD_SOCKET
				 "; run as root, or join the group ttp",
				 dir);
	case ENAMETOOLONG:
		return cli_error("'%s' is too long a path for a socket; shorten TTP_RUNDIR", dir);
	case ETIMEDOUT:
		return cli_error("ttpd did not answer within %d s; is it stopped or overloaded?",
				 DAEMON_TIMEOUT_S);
	default:
		return cli_error("cannot talk to ttpd at %s/" TTPD_SOCKET ": %s; see its log", dir,
				 strerror(-error));
	}
}

int daemon_query(const char *dir, const char *name, struct json_object **reply)
{
	int fd = daemon_connect(dir);

	*reply = NULL;
	if (fd < 0)
		return fd;
	struct json_object *request = json_object_new_object();
	int err = -ENOMEM;

	if (request && !json_object_object_add(request, "request", json_object_new_string(name)))
		err = daemon_exchange(fd, request, reply);
	json_object_put(request);
	close(fd);
	return err;
}

struct json_object *daemon_ask(const char *name)
{
	struct json_object *reply;
	int err = daemon_query(rundir(), name, &reply);
	const char *refusal = json_text(reply, "error", NULL);

	if (!err && !refusal)
		return reply;
	if (err)
		daemon_error(rundir(), err);
	else
		cli_error("ttpd: %s", refusal);
	json_object_put(reply);
	return NULL;
}
