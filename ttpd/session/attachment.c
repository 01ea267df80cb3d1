#include "ttpd/session/attachment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/memfd.h"
#include "common/pool.h"
#include "ttpd/session/guest.h"
#include "ttpd/session/janitor.h"
#include "ttpd/session/leftovers.h"
#include "ttpd/session/sharing.h"

enum {
	THEIR_AREA,
	OUR_AREA,
	AREAS
};

/* The seals keep the application from pulling the memory from under us. */
static void *make_area(const char *name, size_t size, int extra_seals, int *fd)
{
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | extra_seals;

	*fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0 || ftruncate(*fd, (off_t)size))
		return NULL;
	void *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);

	if (area == MAP_FAILED)
		return NULL;
	if (fcntl(*fd, F_ADD_SEALS, seals)) {
		munmap(area, size);
		return NULL;
	}
	return area;
}

static int make_areas(struct attachment *attachment, int fds[AREAS])
{
	struct app *app = &attachment->app;

	attachment->offered =
		make_area("ttp-application", sizeof(*app->theirs), 0, &fds[THEIR_AREA]);
	if (attachment->offered)
		app->theirs = memory_reserve(sizeof(*app->theirs));
	if (app->theirs)
		app->ours = make_area("ttp-daemon", attachment->our_size,
				      F_SEAL_FUTURE_WRITE | F_SEAL_SEAL, &fds[OUR_AREA]);
	if (app->ours)
		app->memory = memory_reserve(sizeof(*app->memory));
	if (app->memory)
		return 0;
	return errno == EMFILE || errno == ENFILE ? -EUSERS : -ENOMEM;
}

static void return_quotas(struct attachment *attachment)
{
	for_each_bit(quota, attachment->quotas)
		user_return(attachment->app.user, (enum quota)quota, 1);
	attachment->quotas = 0;
}

static int take_quotas(struct attachment *attachment, int socket,
		       const struct library_request *request)
{
	struct user *user = attachment->app.user = user_of_socket(socket);
	unsigned wanted = 1U << QUOTA_ENDPOINTS;

	if (!user)
		return -EUSERS;
	if (request->flags & LIBRARY_ATTACH_RAW)
		wanted |= 1U << QUOTA_RAW_ENDPOINTS;
	else if (request->service)
		wanted |= 1U << QUOTA_SERVICES;
	/* Closing cannot be refused, so opening is. */
	if (user->used[QUOTA_CLOSED_ENDPOINTS] && !user_has_room(user, QUOTA_CLOSED_ENDPOINTS)) {
		user_count_refusal(user, QUOTA_CLOSED_ENDPOINTS);
		return -EDQUOT;
	}
	for_each_bit(quota, wanted) {
		if (!user_take(user, (enum quota)quota, 1))
			return -EDQUOT;
		attachment->quotas |= 1U << quota;
	}
	return 0;
}

static void free_attachment(struct attachment *attachment)
{
	if (!attachment)
		return;
	janitor_close(attachment->offered_fd);
	janitor_unmap(attachment->offered, sizeof(*attachment->offered));
	janitor_unmap(attachment->app.theirs, sizeof(*attachment->app.theirs));
	janitor_unmap(attachment->app.ours, attachment->our_size);
	memory_release(attachment->app.memory, sizeof(*attachment->app.memory));
	return_quotas(attachment);
	leftover_leave(attachment->leftover);
	user_put(attachment->app.user);
	free(attachment);
}

/* If this fails the application has gone, which its socket will show. */
static void send_reply(int socket, struct library_reply reply, const int fds[AREAS])
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(AREAS * sizeof(int))];
	} control = { .header = { .cmsg_len = CMSG_LEN(AREAS * sizeof(int)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	struct iovec data = { &reply, sizeof(reply) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };

	if (!reply.error) {
		memcpy(CMSG_DATA(&control.header), fds, AREAS * sizeof(int));
		message.msg_control = control.space;
		message.msg_controllen = sizeof(control.space);
	}
	if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		shutdown(socket, SHUT_RDWR);
}

static void identify(struct attachment *attachment)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	attachment->process = -1;
	if (getsockopt(attachment->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return;
	attachment->app.memory->trusted = attachment->app.user->exempt;
	/* This fails for a process in a namespace that we cannot see into. */
	attachment->process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
}

static int open_app(struct sessions *sessions, struct app *app,
		    const struct library_request *request)
{
	int error = app_open(sessions, app, request->flags & LIBRARY_ATTACH_RAW, request->service);

	if (error || sessions->part.count == 1)
		return error;
	error = sharing_open(sessions, app);
	if (error) {
		app_close(sessions, app, error);
		app_remove(sessions, app);
	}
	return error;
}

struct attachment *attachment_create(struct sessions *sessions, uint32_t node, int socket,
				     const struct library_request *request, int refusal)
{
	struct library_reply reply = { .error = refusal, .version = LIBRARY_VERSION, .node = node };
	struct attachment *attachment = calloc(1, sizeof(*attachment));
	int fds[AREAS] = { -1, -1 };

	if (request->version != LIBRARY_VERSION || request->flags & ~LIBRARY_ATTACH_RAW)
		reply.error = -EPROTO;
	if (!attachment)
		reply.error = -ENOMEM;
	else
		attachment->our_size = daemon_area_size(sessions->part.count);
	if (!reply.error)
		reply.error = take_quotas(attachment, socket, request);
	if (!reply.error)
		reply.error = make_areas(attachment, fds);
	if (!reply.error)
		reply.error = open_app(sessions, &attachment->app, request);
	if (!reply.error) {
		reply.service = attachment->app.service;
		attachment->leftover = leftover_watch(attachment->app.user, fds);
	}
	send_reply(socket, reply, fds);
	if (fds[OUR_AREA] >= 0)
		close(fds[OUR_AREA]);
	if (attachment)
		attachment->offered_fd = fds[THEIR_AREA];

	if (reply.error) {
		free_attachment(attachment);
		guest_close(socket);
		return NULL;
	}
	attachment->socket = socket;
	identify(attachment);
	return attachment;
}

struct attachment *attachment_of(struct app *app)
{
	return container_of(app->share ? sharing_lead(app) : app, struct attachment, app);
}

void attachment_release(struct sessions *sessions, struct app *app)
{
	struct attachment *attachment = attachment_of(app);

	leftover_add_rings(attachment->leftover, app->credit_peak);
	if (!app->share)
		app_remove(sessions, app);
	else if (!sharing_remove(sessions, app))
		return;
	free_attachment(attachment);
}

static void close_app(struct sessions *sessions, struct app *app, int error)
{
	if (app->share)
		sharing_close(sessions, app, error);
	else
		app_close(sessions, app, error);
}

static void take_offered_area(struct sessions *sessions, struct attachment *attachment)
{
	struct app *app = &attachment->app;
	struct application_area *blank = app->theirs;

	if (likely(!attachment->offered) || app->closed || !memfd_is_solid(attachment->offered_fd))
		return;
	if (app->share)
		sharing_set_area(sessions, app, attachment->offered);
	else
		app->theirs = attachment->offered;
	memory_release(blank, sizeof(*blank));
	attachment->offered = NULL;
	close(attachment->offered_fd);
	attachment->offered_fd = -1;
	/* It may have gone to sleep on a ticket that we could not see. */
	if (app->published)
		app->events |= EVENT_RECEIVE;
}

void attachment_close(struct sessions *sessions, struct attachment *attachment, int error)
{
	/* It may have sent and exited before we heard from it. */
	take_offered_area(sessions, attachment);
	close_app(sessions, &attachment->app, error);
	return_quotas(attachment);
	user_add(attachment->app.user, QUOTA_CLOSED_ENDPOINTS, 1);
	attachment->quotas = 1U << QUOTA_CLOSED_ENDPOINTS;
	guest_close(attachment->socket);
	attachment->socket = -1;
	if (attachment->process >= 0)
		close(attachment->process);
}

/* A full socket holds wake-ups enough. */
void attachment_wake(const struct attachment *attachment)
{
	send(attachment->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool attachment_listen(struct sessions *sessions, struct attachment *attachment)
{
	char bytes[64];
	struct user *user = attachment->app.user;
	bool takes_one = user_has_room(user, QUOTA_DESCRIPTORS);
	int fd = -1;
	ssize_t count =
		guest_receive(attachment->socket, bytes, sizeof(bytes), takes_one ? &fd : NULL);

	if (count == -EPROTO && !takes_one)
		user_count_refusal(user, QUOTA_DESCRIPTORS);
	if (count == -EPROTO)
		janitor_close_sent(fd, user);
	if (count == -EPROTO && !attachment->app.closed) {
		sessions->counters[SESSION_APPS_EXPELLED]++;
		close_app(sessions, &attachment->app, takes_one ? -EPROTO : -EDQUOT);
	}
	if (count <= 0)
		return count == -EAGAIN || count == -EINTR;
	take_offered_area(sessions, attachment);
	if (!memchr(bytes, SOCKET_REGION_REQUEST, (size_t)count) || attachment->app.closed)
		janitor_close_sent(fd, user);
	else if (attachment->app.share)
		sharing_serve_regions(sessions, &attachment->app, fd);
	else
		regions_serve(&sessions->regions, &attachment->app, fd);
	return true;
}
