/* A worker's turn on its protected ports. Others hand their frames to the lead, which packs them.
 */
#pragma once

#include "ttpd/datapath.h"

/* After the ports' batches: serves the frames that have come in flits. Returns whether any had. */
bool packing_receive(struct datapath *datapath);
/* Before the ports' flushes. Returns whether traffic left. */
bool packing_send(struct datapath *datapath);
uint64_t packing_deadline(const struct datapath *datapath);
