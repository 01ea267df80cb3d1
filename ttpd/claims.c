#include "ttpd/claims.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/claims.h"
#include "common/list.h"
#include "ttpd/context_link.h"
#include "ttpd/manager_link.h"
#include "ttpd/session/guest.h"
#include "ttpd/session/janitor.h"
#include "ttpd/session/users.h"

#define EVENTS_PER_TURN 64

struct claims {
	struct daemon *daemon;
	int sockets; /* epoll: libevent cannot wait for a hang-up alone */
	struct event *ready;
	struct list all;
	unsigned count;
	uint64_t last_number;
};

struct context_claim {
	struct list node;
	struct user *user;
	int socket;
	/* A copy of the endpoint's socket. The worker shuts that down, however the endpoint ends.
	 */
	int endpoint;
	uint64_t number; /* tells it from an earlier claim of the same service */
	struct context_request request;
	struct context_offer offer, told;
	bool has_offer, has_told;
	bool spent;   /* the program has given the tree on offer up */
	bool blocked; /* its socket is full */
};

static void free_claim(struct context_claim *claim)
{
	guest_close(claim->socket);
	janitor_close_suspect(claim->endpoint);
	user_put(claim->user);
	free(claim);
}

static void forget(struct claims *claims, struct context_claim *claim)
{
	epoll_ctl(claims->sockets, EPOLL_CTL_DEL, claim->socket, NULL);
	epoll_ctl(claims->sockets, EPOLL_CTL_DEL, claim->endpoint, NULL);
	list_remove(&claim->node);
	claims->count--;
	user_return(claim->user, QUOTA_CONTEXTS, 1);
	free_claim(claim);
}

static void withdraw(struct claims *claims, struct context_claim *claim)
{
	context_link_tell(claims->daemon->contexts, "claims", claim->request.service, NULL);
	forget(claims, claim);
}

static int watch(struct claims *claims, int operation, int fd, struct context_claim *claim,
		 uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = claim };

	return epoll_ctl(claims->sockets, operation, fd, &event);
}

static uint8_t count_planes(const struct tables *tables)
{
	uint8_t planes = 0;

	for (uint64_t left = tables->ports & ~tables->spares; left;) {
		int port = __builtin_ctzll(left);
		const struct port_plan *plan = &tables->port[port];

		planes += plan->to_switch;
		left &= ~(plan->bundle | UINT64_C(1) << port);
	}
	return planes;
}

/* Whether the node has ports to that switch, and all are down. */
static bool is_cut_off(const struct daemon *daemon, uint32_t first_switch)
{
	bool any = false;

	for_each_bit(number, daemon->tables->ports) {
		const struct port_plan *plan = &daemon->tables->port[number];

		if (plan->link.id != first_switch)
			continue;

		struct json_object *row = json_object_object_get(daemon->reported, plan->name);
		const char *state = json_object_get_string(json_object_object_get(row, "state"));

		if (!state || strcmp(state, "down") != 0)
			return false;
		any = true;
	}
	return any;
}

/* With keys for its pod, or no link to its switch, the node need not wait for a manager's word. */
static void tell(struct claims *claims, struct context_claim *claim)
{
	const struct keyring *keys = &claims->daemon->tables->pod_keys;
	bool encrypts = (keys->count || keys->strict) && claim->request.kind != TTP_CONTEXT_DELIVER;
	struct context_offer offer;
	bool blocked = false;

	memset(&offer, 0, sizeof(offer));
	offer.route = encrypts ? TTP_ROUTE_ENCRYPTED : claim->offer.route;
	if (offer.route == TTP_ROUTE_SWITCHES &&
	    is_cut_off(claims->daemon, claim->offer.first_switch))
		offer.route = TTP_ROUTE_BROKEN;
	if (offer.route == TTP_ROUTE_SWITCHES) {
		offer.first_switch = claim->offer.first_switch;
		offer.service = claim->offer.service;
		offer.generation = claim->offer.generation;
		offer.planes = count_planes(claims->daemon->tables);
	}
	if ((encrypts || claim->has_offer) &&
	    !(claim->has_told && offer_equal(&offer, &claim->told))) {
		blocked =
			send(claim->socket, &offer, sizeof(offer), MSG_DONTWAIT | MSG_NOSIGNAL) < 0;
		claim->has_told = !blocked;
		claim->told = offer;
	}
	if (blocked != claim->blocked)
		watch(claims, EPOLL_CTL_MOD, claim->socket, claim,
		      EPOLLIN | EPOLLRDHUP | (blocked ? EPOLLOUT : 0));
	claim->blocked = blocked;
}

static struct context_claim *find(struct claims *claims, uint16_t service)
{
	list_for_each(claim, &claims->all, struct context_claim, node)
		if (claim->request.service == service)
			return claim;
	return NULL;
}

static struct json_object *row_of(const struct context_claim *claim)
{
	struct json_object *row = json_object_new_object();

	json_set_uint(row, "claim", claim->number);
	claim_print(row, &claim->request);
	if (claim->has_offer && claim->offer.route == TTP_ROUTE_SWITCHES)
		offer_print(row, &claim->offer);
	if (claim->spent)
		json_set_bool(row, "spent", true);
	return row;
}

/* Returns false if the program has sent anything but a generation. */
static bool listen_to(struct claims *claims, struct context_claim *claim)
{
	uint32_t generation;

	if (guest_receive(claim->socket, &generation, sizeof(generation), NULL) !=
	    sizeof(generation))
		return false;
	if (claim->spent || claim->offer.route != TTP_ROUTE_SWITCHES ||
	    generation != claim->offer.generation)
		return true;
	claim->spent = true;
	context_link_tell(claims->daemon->contexts, "claims", claim->request.service,
			  row_of(claim));
	return true;
}

/* One event at a time, since the next may be about a claim that this one has ended. */
static void on_ready(evutil_socket_t fd, short what UNUSED, void *claims)
{
	struct epoll_event event;

	for (unsigned i = 0; i < EVENTS_PER_TURN && epoll_wait(fd, &event, 1, 0) == 1; i++) {
		struct context_claim *claim = event.data.ptr;
		bool lives = !(event.events & ~(EPOLLIN | EPOLLOUT));

		if (lives && event.events & EPOLLIN)
			lives = listen_to(claims, claim);
		if (lives && event.events & EPOLLOUT) {
			tell(claims, claim);
			/* Room that takes no offer: the program has stopped reading for good. */
			lives = !claim->blocked;
		}
		if (!lives)
			withdraw(claims, claim);
	}
}

static void copy_socket(struct datapath *datapath, void *argument)
{
	struct context_claim *claim = argument;

	claim->endpoint =
		endpoint_copy_socket(datapath->endpoint, claim->request.service, claim->user);
}

static int admit(struct claims *claims, struct context_claim *claim)
{
	if (!claim_is_valid(&claim->request))
		return -EINVAL;
	if (!claim->user)
		return -EUSERS;
	worker_call(claims->daemon->worker, copy_socket, claim);
	if (claim->endpoint < 0)
		return claim->endpoint;

	struct context_claim *earlier = find(claims, claim->request.service);

	if (earlier)
		withdraw(claims, earlier);
	if (claims->count == CLAIMS_MAX)
		return -EUSERS;
	if (!user_take(claim->user, QUOTA_CONTEXTS, 1))
		return -EDQUOT;
	claim->number = ++claims->last_number;
	list_append(&claims->all, &claim->node);
	claims->count++;
	return 0;
}

void claims_add(struct claims *claims, int socket, const struct library_request *request)
{
	struct daemon *daemon = claims->daemon;
	struct library_reply reply = { .version = LIBRARY_VERSION, .node = daemon->tables->id };
	struct context_claim *claim = malloc(sizeof(*claim));

	if (!claim) {
		guest_close(socket);
		return;
	}
	*claim = (struct context_claim){ .user = user_of_socket(socket),
					 .socket = socket,
					 .endpoint = -1 };
	memcpy(&claim->request, request->name, sizeof(claim->request));
	reply.error = admit(claims, claim);
	send(socket, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
	if (reply.error) {
		free_claim(claim);
		return;
	}
	if (watch(claims, EPOLL_CTL_ADD, socket, claim, EPOLLIN | EPOLLRDHUP) ||
	    watch(claims, EPOLL_CTL_ADD, claim->endpoint, claim, EPOLLRDHUP)) {
		forget(claims, claim);
		return;
	}
	claim->offer.route = TTP_ROUTE_NO_MANAGER;
	claim->has_offer = !daemon->manager || !manager_link_connected(daemon->manager);
	tell(claims, claim);
	context_link_tell(daemon->contexts, "claims", claim->request.service, row_of(claim));
}

void claims_take_offers(struct claims *claims, struct json_object *offers, struct json_error *error)
{
	json_object_object_foreach(offers, key, row) {
		struct context_claim *claim = find(claims, service_of_key(key, error));
		uint64_t number = json_need_uint(row, "claim", 1, UINT64_MAX, error);
		struct context_offer offer;

		offer_parse(&offer, row, error);
		if (json_failed(error))
			return;
		if (!claim || claim->number != number)
			continue;
		claim->spent &= offer_equal(&claim->offer, &offer);
		claim->offer = offer;
		claim->has_offer = true;
		tell(claims, claim);
	}
}

void claims_report(struct claims *claims, struct json_object *message)
{
	list_for_each(claim, &claims->all, struct context_claim, node)
		service_row_set(message, "claims", claim->request.service, row_of(claim));
}

void claims_review(struct claims *claims, bool left_pod)
{
	list_for_each(claim, &claims->all, struct context_claim, node)
		(left_pod ? forget : tell)(claims, claim);
}

struct claims *claims_create(struct daemon *daemon)
{
	struct claims *claims = calloc(1, sizeof(*claims));

	if (!claims)
		return NULL;
	claims->daemon = daemon;
	list_init(&claims->all);
	claims->sockets = epoll_create1(EPOLL_CLOEXEC);
	if (claims->sockets >= 0)
		claims->ready = event_new(daemon->events, claims->sockets, EV_READ | EV_PERSIST,
					  on_ready, claims);
	if (claims->ready && !event_add(claims->ready, NULL))
		return claims;
	claims_destroy(claims);
	return NULL;
}

void claims_destroy(struct claims *claims)
{
	if (!claims)
		return;
	claims_review(claims, true);
	event_release(claims->ready);
	if (claims->sockets >= 0)
		close(claims->sockets);
	free(claims);
}
