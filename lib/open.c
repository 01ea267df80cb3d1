/* Finding the daemon, attaching to it, and letting go. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/frame.h"
#include "common/memfd.h"
#include "common/rundir.h"
#include "config.h"
#include "lib/internal.h"

#define ANSWER_TIMEOUT_S 8
/* A restart that takes longer has failed. */
#define RESTART_MAX_S	30
#define RESTART_POLL_US 20000

static int connect_error(int error)
{
	if (error == ENOENT || error == ECONNREFUSED || error == ENOTDIR)
		return -ENOTCONN;
	if (error == EAGAIN)
		return -ETIMEDOUT;
	return error == EACCES ? -EPERM : -error;
}

/* Returns the socket. */
static int send_request(struct library_request *request)
{
	struct timeval timeout = { .tv_sec = ANSWER_TIMEOUT_S };
	struct sockaddr_un address;
	int error = rundir_address(&address, rundir(), TTPD_SOCKET);

	if (error)
		return error;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	memcpy(request->magic, LIBRARY_MAGIC, sizeof(request->magic));
	request->version = LIBRARY_VERSION;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		error = connect_error(errno);
	else if (send(fd, request, sizeof(*request), MSG_NOSIGNAL) != sizeof(*request))
		error = -ENOTCONN;
	if (error)
		close(fd);
	return error ? error : fd;
}

/* Descriptors that did not come are -1. */
static int read_reply(int socket, struct library_reply *reply, int fds[2])
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(2 * sizeof(int))];
	} control = { 0 };
	struct iovec data = { reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = control.space,
				  .msg_controllen = sizeof(control.space) };
	ssize_t length;

	fds[0] = fds[1] = -1;
	do
		length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == EINTR);
	if (length < 0 && errno == EAGAIN)
		return -ETIMEDOUT;
	if (length > 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	if (length != sizeof(*reply))
		return length > 0 ? -EPROTO : -ENOTCONN;
	if (message.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	return reply->error;
}

static size_t size_of(int fd)
{
	struct stat status;

	return fd < 0 || fstat(fd, &status) ? 0 : (size_t)status.st_size;
}

static int map_area(void **area, int fd, size_t size, int protection)
{
	if (size_of(fd) != size)
		return -EPROTO;
	void *mapped = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return -errno;
	*area = mapped;
	return 0;
}

int endpoint_finish_open(struct ttp_endpoint **opened, int socket,
			 const struct library_request *request, unsigned flags)
{
	struct ttp_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	struct library_reply reply;
	void *ours = NULL, *theirs = NULL;
	int fds[2];

	if (!endpoint) {
		close(socket);
		return -ENOMEM;
	}
	int error = read_reply(socket, &reply, fds);

	/* A daemon with several workers has an inbox for each. */
	endpoint->their_size = MAX(size_of(fds[1]), sizeof(*endpoint->theirs));
	if (!error)
		error = map_area(&ours, fds[0], sizeof(*endpoint->ours), PROT_READ | PROT_WRITE);
	if (!error)
		error = map_area(&theirs, fds[1], endpoint->their_size, PROT_READ);
	/* Until then the daemon does not look at it. If it has gone, the next call says so. */
	if (!error)
		error = memfd_make_solid(fds[0]);
	if (!error)
		send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	for (unsigned i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);

	endpoint->ours = ours;
	endpoint->theirs = theirs;
	endpoint->socket = socket;
	endpoint->opener = getpid();
	flows_init(&endpoint->flows);
	operations_init(&endpoint->operations);
	sleeper_init(&endpoint->sleeper);
	if (error) {
		ttp_close(endpoint);
		return error;
	}
	endpoint->address =
		(struct ttp_address){ .node = reply.node, .service = (uint16_t)reply.service };
	endpoint->flags = flags;
	endpoint->raw = request->flags & LIBRARY_ATTACH_RAW;
	*opened = endpoint;
	return 0;
}

static int peek_error(int socket)
{
	struct library_reply reply;
	ssize_t length;

	do
		length = recv(socket, &reply.error, sizeof(reply.error), MSG_PEEK);
	while (length < 0 && errno == EINTR);
	if (length < 0 && errno == EAGAIN)
		return -ETIMEDOUT;
	return length == sizeof(reply.error) ? reply.error : -ENOTCONN;
}

static bool daemon_is_restarting(void)
{
	char path[PATH_MAX];
	struct stat mark;

	snprintf(path, sizeof(path), "%s/" TTPD_RESTARTING, rundir());
	return !stat(path, &mark) && llabs(time(NULL) - mark.st_mtime) < RESTART_MAX_S;
}

int library_ask(struct library_request *request)
{
	for (;; usleep(RESTART_POLL_US)) {
		/* The mark may come, or go, while we ask. */
		bool restarting = daemon_is_restarting();
		int socket = send_request(request);
		int error = socket < 0 ? socket : peek_error(socket);

		if (error != -ENOTCONN && error != -ETIMEDOUT)
			return socket;
		if (socket >= 0)
			close(socket);
		if (error == -ETIMEDOUT || !(restarting || daemon_is_restarting()))
			return error;
	}
}

static int attach(struct ttp_endpoint **endpoint, struct library_request *request, unsigned flags)
{
	request->operation = LIBRARY_ATTACH;
	int socket = library_ask(request);

	return socket < 0 ? socket : endpoint_finish_open(endpoint, socket, request, flags);
}

int ttp_open(struct ttp_endpoint **endpoint, uint16_t service, unsigned flags)
{
	if (flags & ~TTP_REPORT_SENDERS)
		return -EINVAL;
	return attach(endpoint, &(struct library_request){ .service = service }, flags);
}

int ttp_open_raw(struct ttp_endpoint **endpoint, unsigned channels)
{
	struct library_request request = { .flags = LIBRARY_ATTACH_RAW, .service = channels };

	return attach(endpoint, &request, 0);
}

void ttp_close(struct ttp_endpoint *endpoint)
{
	if (!endpoint)
		return;
	sleeper_destroy(&endpoint->sleeper);
	reception_destroy(&endpoint->reception);
	flows_destroy(&endpoint->flows);
	operations_destroy(&endpoint->operations);
	exports_destroy(&endpoint->exports);
	/* A child's copy of the socket must neither keep the endpoint open, nor end it. */
	if (endpoint->opener == getpid())
		shutdown(endpoint->socket, SHUT_RDWR);
	close(endpoint->socket);
	if (endpoint->theirs)
		munmap((void *)endpoint->theirs, endpoint->their_size);
	if (endpoint->ours)
		munmap(endpoint->ours, sizeof(*endpoint->ours));
	free(endpoint);
}

struct ttp_address ttp_local_address(const struct ttp_endpoint *endpoint)
{
	return endpoint->address;
}

static bool read_id(const char *text, uint32_t *node)
{
	bool hexadecimal = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
	const char *digits = hexadecimal ? text + 2 : text;

	if (!*digits ||
	    digits[strspn(digits, hexadecimal ? "0123456789abcdefABCDEF" : "0123456789")])
		return false;
	unsigned long long id = strtoull(digits, NULL, hexadecimal ? 16 : 10);

	if (!id || id > NODE_ID_MAX)
		return false;
	*node = (uint32_t)id;
	return true;
}

int ttp_resolve(const char *name, uint32_t *node)
{
	struct library_request request = { .operation = LIBRARY_RESOLVE };
	struct library_reply reply;
	int fds[2];

	if (read_id(name, node))
		return 0;
	if (strlen(name) > LIBRARY_NAME_MAX)
		return -ENOENT;
	memcpy(request.name, name, strlen(name) + 1);
	int socket = library_ask(&request);

	if (socket < 0)
		return socket;
	int error = read_reply(socket, &reply, fds);

	close(socket);
	if (!error)
		*node = reply.node;
	return error;
}

int ttp_pod_nodes(uint32_t *nodes, size_t capacity)
{
	struct library_reply reply;
	struct library_request request = { .operation = LIBRARY_POD_NODES };
	int fds[2], socket = library_ask(&request);

	if (socket < 0)
		return socket;
	int error = read_reply(socket, &reply, fds);
	size_t size = error ? 0 : MIN(reply.node, capacity) * sizeof(*nodes);

	/* The daemon wrote the ids together with the reply. */
	if (error == -EINVAL || (size && recv(socket, nodes, size, MSG_WAITALL) != (ssize_t)size))
		error = -EPROTO;
	close(socket);
	return error ? error : (int)reply.node;
}

const char *ttp_version(void)
{
	return PACKAGE_VERSION;
}
