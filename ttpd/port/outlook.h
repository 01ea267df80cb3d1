/* What the ports can do just now: all that a choice of path depends on, besides the tables. */
#pragma once

#include "ttpd/link/bundle.h"

struct outlook {
	struct usable usable;
	/* For each port, the one on its network that has the node's base MAC: often itself. */
	uint8_t base_port[PORTS_MAX];
	/* The least of the interface's, its buffers', the fabric's and the neighbour's. */
	uint16_t mtu[PORTS_MAX];
};
