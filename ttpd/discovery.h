/* Sends and reads LLDP on each port. It goes through the kernel, so a host's lldpd sees it all. */
#pragma once

#include "ttpd/daemon.h"
#include "ttpd/link/lldp.h"

/* NULL on failure, with errno set. */
struct discovery *discovery_create(struct daemon *daemon);
/* Tells the neighbours that we are leaving. */
void discovery_destroy(struct discovery *discovery);

/* Call when ports may have come, gone or changed carrier. */
void discovery_update(struct discovery *discovery);
/* The neighbour that appeared last on that port, or NULL. */
const struct lldp *discovery_neighbour(const struct discovery *discovery, unsigned port);
