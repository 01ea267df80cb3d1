/*
 * The endpoint half of a worker: applications, their sessions and the transport.
 * One thread at a time may use it.
 */
#pragma once

#include "common/library.h"
#include "common/spin.h"
#include "ttpd/transport/report.h"
#include "ttpd/transport/wire.h"

struct crew;
struct endpoint;
struct keyring;
struct user;

/* The wire must outlive the endpoint. It is never asked about the node's own id. */
int endpoint_create(struct endpoint **created, const struct transport_config *config,
		    struct wire *wire);
/*
 * The same for several workers, with a wire for each. This gives the lead's part, which stands for
 * all in endpoint_destroy(), endpoint_attach() and endpoint_leave_pod().
 */
int endpoint_create_parts(struct endpoint **created, const struct transport_config *config,
			  struct wire *const *wires, struct crew *crew);
struct endpoint *endpoint_part(struct endpoint *lead, unsigned worker);
/* Applications find their daemon gone. */
void endpoint_destroy(struct endpoint *endpoint);

/* Answers a LIBRARY_ATTACH, also to refuse it, and owns the socket from here on. */
void endpoint_attach(struct endpoint *endpoint, int socket, const struct library_request *request);
/*
 * A copy of the socket of that user's application on a service, which hangs up when that ends.
 * It is for janitor_close_suspect(). -EINVAL if there is no such application, or -EUSERS.
 */
int endpoint_copy_socket(struct endpoint *endpoint, uint16_t service, const struct user *user);

/* One packet that has passed the pod check, without envelope or padding. It is not kept. */
void endpoint_input(struct endpoint *endpoint, const struct wire_address *from,
		    const uint8_t *packet, uint32_t length, uint64_t now);
/* See transport_input_was_fresh(). */
bool endpoint_input_was_fresh(const struct endpoint *endpoint);
/*
 * Serves applications and timers, and sends one batch. Call it on every turn of the loop, after
 * the input and before the ports are flushed. Returns whether there was any work.
 */
bool endpoint_run(struct endpoint *endpoint, uint64_t now);
/* After some work, when there is no more: how to wait for the next. */
enum spin_plan endpoint_plan_wait(struct endpoint *endpoint);

/*
 * Asks applications to wake us, and returns when endpoint_run() is due at the latest: 0 if there
 * is work already, NEVER if nothing is planned. Sleep on endpoint_fd(), then call endpoint_wake().
 */
uint64_t endpoint_prepare_sleep(struct endpoint *endpoint);
int endpoint_fd(const struct endpoint *endpoint);
void endpoint_wake(struct endpoint *endpoint);

/*
 * Call when the wire's answers have changed. Whatever involves a peer that has left the pod
 * fails, and what was in flight on a path that is gone is replayed at once.
 */
void endpoint_routes_changed(struct endpoint *endpoint, uint64_t now);
/* The node has left its pod: applications get -ENETRESET, and every queue is dropped. */
void endpoint_leave_pod(struct endpoint *endpoint);
/* See transport_close_connections(). */
void endpoint_close_connections(struct endpoint *endpoint, uint64_t now);
/* Changes the size of the connection table; it shrinks as connections fall idle. */
void endpoint_set_connections(struct endpoint *endpoint, uint32_t connections);
/* See transport_set_keys(). Each worker's part needs its own call. */
void endpoint_set_keys(struct endpoint *endpoint, const struct keyring *ring, uint64_t now);

void endpoint_counters(const struct endpoint *endpoint, counter_visitor *visit, void *context);
void endpoint_connections(const struct endpoint *endpoint, connection_visitor *visit,
			  void *context);
/* One for each virtual channel, of extended connections. */
const struct histogram *endpoint_round_trips(const struct endpoint *endpoint);
unsigned endpoint_applications(const struct endpoint *endpoint);
/* Also counts those that have gone and left messages to send. */
unsigned endpoint_users(const struct endpoint *endpoint);
