/*
 * Whole nodes on a simulated network: the daemon's endpoint, and applications on the real library,
 * which never wait. Each side runs only when the other has woken it, so a lost wake-up shows.
 */
#pragma once

#include "lib/ttp.h"
#include "tests/sim/network.h"
#include "ttpd/endpoint.h"

struct host {
	struct sim_node *node;
	struct endpoint *endpoint; /* NULL while its daemon is down */
	struct transport_config config;
	/* Lets the applications act, after the daemon has. */
	void (*serve)(struct host *host);
	void *owner;
};

/* `config.seed` is drawn anew at each start. */
void host_init(struct host *host, struct sim_node *node, struct transport_config config);
void host_start(struct host *host);
void host_stop(struct host *host);
/* Call after using the library from outside `serve`. */
void host_notice(struct host *host);

/* `service` is as for ttp_open(), or ttp_open_raw()'s channels. */
int host_open(struct host *host, struct ttp_endpoint **endpoint, bool raw, unsigned service,
	      unsigned flags);
uint64_t host_counter(const struct host *host, const char *name);
unsigned host_connections(const struct host *host);

bool is_readable(int fd);
