#include "ttpd/endpoint.h"
#include "ttpd/company.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "ttpd/session/attachment.h"
#include "ttpd/session/dealer.h"
#include "ttpd/session/leftovers.h"
#include "ttpd/session/loopback.h"
#include "ttpd/session/memory/relay.h"
#include "ttpd/session/session.h"

/* How often a worker that never sleeps looks for applications that have gone. */
#define SOCKET_CHECK_INTERVAL (1 * MSEC)
#define SOCKET_BATCH	      64
/* A pidfd gives this with EPOLLIN. Sockets are not asked for it, so it tells the two apart. */
#define PROCESS_ENDED EPOLLRDNORM

struct endpoint {
	struct sessions sessions;
	struct loopback loopback;
	bool base_only;
	int sockets; /* epoll */
	uint64_t check_sockets_at;
	uint32_t ticket;
	struct company company;
};

int endpoint_create(struct endpoint **created, const struct transport_config *config,
		    struct wire *wire)
{
	struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int error;

	if (!endpoint)
		return -ENOMEM;
	endpoint->base_only = config->base_only;
	endpoint->sockets = epoll_create1(EPOLL_CLOEXEC);
	if (endpoint->sockets < 0) {
		error = -errno;
		goto free_endpoint;
	}
	error = loopback_init(&endpoint->loopback, config->id, wire);
	if (error)
		goto close_sockets;
	error = sessions_init(&endpoint->sessions, config, &endpoint->loopback.wire);
	if (error)
		goto destroy_loopback;
	*created = endpoint;
	return 0;

destroy_loopback:
	loopback_destroy(&endpoint->loopback);
close_sockets:
	close(endpoint->sockets);
free_endpoint:
	free(endpoint);
	return error;
}

static void free_part(struct endpoint *endpoint)
{
	sessions_destroy(&endpoint->sessions);
	loopback_destroy(&endpoint->loopback);
	close(endpoint->sockets);
	free(endpoint);
}

int endpoint_create_parts(struct endpoint **created, const struct transport_config *config,
			  struct wire *const *wires, struct crew *crew)
{
	struct endpoint *parts[WORKERS_MAX] = { 0 };
	struct transport_config own = *config;

	for (unsigned made = 0; made < crew->size; made++) {
		own.seed = mix64(config->seed + made);

		int error = endpoint_create(&parts[made], &own, wires[made]);

		if (parts[made])
			continue;
		while (made--)
			free_part(parts[made]);
		return error;
	}
	for (unsigned number = 0; number < crew->size; number++) {
		struct part *part = &parts[number]->sessions.part;

		part->number = number;
		part->count = crew->size;
		part->member = &crew->members[number];
		while (1U << part->sender_bits < part->count)
			part->sender_bits++;
		for (unsigned other = 0; other < crew->size; other++)
			part->of[other] = &parts[other]->sessions;
	}
	*created = parts[LEAD];
	return 0;
}

struct endpoint *endpoint_part(struct endpoint *lead, unsigned worker)
{
	return container_of(lead->sessions.part.of[worker], struct endpoint, sessions);
}

static void hang_up(struct endpoint *endpoint, struct attachment *attachment, int error)
{
	if (attachment->socket < 0)
		return;
	epoll_ctl(endpoint->sockets, EPOLL_CTL_DEL, attachment->socket, NULL);
	if (attachment->process >= 0)
		epoll_ctl(endpoint->sockets, EPOLL_CTL_DEL, attachment->process, NULL);
	attachment_close(&endpoint->sessions, attachment, error);
}

/* For the lead, while no other worker runs. */
static void detach_all(struct endpoint *lead, int error)
{
	const struct part *part = &lead->sessions.part;

	list_for_each(app, &lead->sessions.apps, struct app, all) {
		if (!app->share)
			app_publish(app);
		hang_up(lead, attachment_of(app), error);
	}
	for (unsigned number = 0; number < part->count; number++) {
		struct endpoint *endpoint = endpoint_part(lead, number);

		sessions_reset(&endpoint->sessions, error);
		list_for_each(app, &endpoint->sessions.apps, struct app, all)
			attachment_release(&endpoint->sessions, app);
		endpoint->loopback.tail = endpoint->loopback.head;
	}
}

void endpoint_destroy(struct endpoint *endpoint)
{
	const struct part *part = &endpoint->sessions.part;

	/* The workers have gone on to another endpoint, or have stopped. */
	for (unsigned number = 0; number < part->count; number++)
		part->of[number]->part.member = NULL;
	detach_all(endpoint, -ENOTCONN);
	for (unsigned number = part->count; number-- > 0;)
		free_part(endpoint_part(endpoint, number));
}

void endpoint_leave_pod(struct endpoint *endpoint)
{
	if (endpoint->sessions.part.number == LEAD)
		detach_all(endpoint, -ENETRESET);
}

static void check_sockets(struct endpoint *endpoint)
{
	struct epoll_event events[SOCKET_BATCH];
	int count = epoll_wait(endpoint->sockets, events, SOCKET_BATCH, 0);

	for (int i = 0; i < count; i++)
		if (events[i].events & (EPOLLHUP | EPOLLERR | PROCESS_ENDED) ||
		    !attachment_listen(&endpoint->sessions, events[i].data.ptr))
			hang_up(endpoint, events[i].data.ptr, 0);
	leftovers_collect();
}

static bool watch(struct endpoint *endpoint, struct attachment *attachment, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = attachment };

	return fd < 0 || !epoll_ctl(endpoint->sockets, EPOLL_CTL_ADD, fd, &event);
}

void endpoint_attach(struct endpoint *endpoint, int socket, const struct library_request *request)
{
	bool offered = !endpoint->base_only || request->flags & LIBRARY_ATTACH_RAW;

	/* The service's last owner may have exited a moment ago. */
	check_sockets(endpoint);
	struct attachment *attachment =
		attachment_create(&endpoint->sessions, endpoint->loopback.id, socket, request,
				  offered ? 0 : -EOPNOTSUPP);

	if (attachment && !(watch(endpoint, attachment, socket, EPOLLIN) &&
			    watch(endpoint, attachment, attachment->process, PROCESS_ENDED)))
		hang_up(endpoint, attachment, -EUSERS);
}

int endpoint_copy_socket(struct endpoint *endpoint, uint16_t service, const struct user *user)
{
	struct app *app = app_find(&endpoint->sessions, service);

	if (!app || app->user != user)
		return -EINVAL;

	int copy = fcntl(attachment_of(app)->socket, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? -EUSERS : copy;
}

void endpoint_input(struct endpoint *endpoint, const struct wire_address *from,
		    const uint8_t *packet, uint32_t length, uint64_t now)
{
	endpoint->sessions.now = now;
	transport_input(endpoint->sessions.transport, from, packet, length, now);
}

bool endpoint_input_was_fresh(const struct endpoint *endpoint)
{
	return transport_input_was_fresh(endpoint->sessions.transport);
}

static bool serve_app(struct endpoint *endpoint, struct app *app)
{
	unsigned events = app->events;
	bool busy = events;

	if (app->events && app_publish(app) && !app->closed)
		attachment_wake(attachment_of(app));
	if (app_has_news(app)) {
		app_poll(&endpoint->sessions, app);
		busy = true;
	}
	if (busy)
		company_meet(&endpoint->company, app->ours, app->theirs, events);
	if (unlikely(app->closed)) {
		hang_up(endpoint, attachment_of(app), 0);
		if (app_is_drained(app))
			attachment_release(&endpoint->sessions, app);
	}
	return busy;
}

/* The same for one of several workers. Only the lead has the sockets, and closes applications. */
static bool serve_share(struct endpoint *endpoint, struct app *app)
{
	struct sessions *sessions = &endpoint->sessions;
	bool busy = app->events;

	if (app->events && sharing_publish(app) && !app->closed)
		attachment_wake(attachment_of(app));
	if (likely(!app->closed))
		busy |= dealer_poll(sessions, app);
	if (unlikely(app->closed || dealer_is_broken(app)) && sessions->part.number == LEAD) {
		sessions->counters[SESSION_APPS_EXPELLED] += !app->closed;
		hang_up(endpoint, attachment_of(app), -EPROTO);
	}
	if (unlikely(app_is_drained(app)))
		attachment_release(sessions, app);
	return busy;
}

static bool serve_shares(struct endpoint *endpoint)
{
	bool busy = relays_collect(&endpoint->sessions);

	list_for_each(app, &endpoint->sessions.apps, struct app, all)
		busy |= serve_share(endpoint, app);
	crew_ring(endpoint->sessions.part.member);
	return busy;
}

bool endpoint_run(struct endpoint *endpoint, uint64_t now)
{
	struct sessions *sessions = &endpoint->sessions;
	bool busy;

	sessions->now = now;
	if (unlikely(now >= endpoint->check_sockets_at) && sessions->app_count &&
	    sessions->part.number == LEAD) {
		endpoint->check_sockets_at = now + SOCKET_CHECK_INTERVAL;
		check_sockets(endpoint);
	}
	busy = loopback_deliver(&endpoint->loopback, sessions->transport, now);
	if (unlikely(sessions->part.member))
		busy |= serve_shares(endpoint);
	else
		list_for_each(app, &sessions->apps, struct app, all)
			busy |= serve_app(endpoint, app);
	if (unlikely(sessions_deadline(sessions) <= now))
		sessions_expire(sessions);

	bool sent = transport_run(sessions->transport, now);

	endpoint->company.sent |= sent;
	return sent || busy;
}

enum spin_plan endpoint_plan_wait(struct endpoint *endpoint)
{
	return company_plan(&endpoint->company);
}

static bool has_news(const struct part *part, const struct app *app)
{
	if (!part->member || app->closed)
		return app_has_news(app);
	return dealer_has_dealt(app) || (part->member->last_awake && dealer_has_news(app)) ||
	       (part->number == LEAD && dealer_is_broken(app));
}

uint64_t endpoint_prepare_sleep(struct endpoint *endpoint)
{
	struct sessions *sessions = &endpoint->sessions;
	const struct part *part = &sessions->part;

	/* While any worker is awake it deals for all, and applications need not call. */
	if (!part->member || part->member->last_awake) {
		endpoint->ticket =
			TICKET_STEP +
			(part->member ? atomic_fetch_add(&part->member->crew->ticket, TICKET_STEP)
				      : endpoint->ticket);
		list_for_each(app, &sessions->apps, struct app, all)
			store_release(&app->ours->ticket, endpoint->ticket | EVENT_SEND);
	}
	/* Pairs with the fence after an application's submission: one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	list_for_each(app, &sessions->apps, struct app, all)
		if (app->events || has_news(part, app) || app_is_drained(app))
			return 0;
	if (loopback_pending(&endpoint->loopback) || part->mailbox.full)
		return 0;
	return MIN(sessions_deadline(sessions), transport_deadline(sessions->transport));
}

int endpoint_fd(const struct endpoint *endpoint)
{
	return endpoint->sockets;
}

void endpoint_wake(struct endpoint *endpoint)
{
	list_for_each(app, &endpoint->sessions.apps, struct app, all)
		store_release(&app->ours->ticket, 0);
	endpoint->check_sockets_at = 0;
	endpoint->company.place = COMPANY_NONE;
}

void endpoint_routes_changed(struct endpoint *endpoint, uint64_t now)
{
	endpoint->sessions.now = now;
	transport_routes_changed(endpoint->sessions.transport, now);
}

void endpoint_close_connections(struct endpoint *endpoint, uint64_t now)
{
	endpoint->sessions.now = now;
	transport_close_connections(endpoint->sessions.transport, now);
}

void endpoint_set_connections(struct endpoint *endpoint, uint32_t connections)
{
	transport_set_connections(endpoint->sessions.transport, connections);
}

void endpoint_set_keys(struct endpoint *endpoint, const struct keyring *ring, uint64_t now)
{
	endpoint->sessions.now = now;
	transport_set_keys(endpoint->sessions.transport, ring, now);
}

void endpoint_counters(const struct endpoint *endpoint, counter_visitor *visit, void *context)
{
	transport_counters(endpoint->sessions.transport, visit, context);
#define X(name, key) visit(context, key, endpoint->sessions.counters[SESSION_##name]);
	SESSION_COUNTERS(X)
#undef X
	visit(context, "quota-refusals",
	      endpoint->sessions.part.number == LEAD ? users_refusals() : 0);
}

void endpoint_connections(const struct endpoint *endpoint, connection_visitor *visit, void *context)
{
	transport_connections(endpoint->sessions.transport, visit, context);
}

const struct histogram *endpoint_round_trips(const struct endpoint *endpoint)
{
	return transport_round_trips(endpoint->sessions.transport);
}

unsigned endpoint_applications(const struct endpoint *endpoint)
{
	return endpoint->sessions.open_count;
}

unsigned endpoint_users(const struct endpoint *endpoint)
{
	return endpoint->sessions.app_count;
}
