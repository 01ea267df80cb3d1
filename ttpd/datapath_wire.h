/* The wire of ttpd/transport/wire.h on real ports: the way out for a node's own packets. */
#pragma once

#include "ttpd/datapath.h"

/* Fills in `datapath->wire`. */
void datapath_wire_init(struct datapath *datapath);
