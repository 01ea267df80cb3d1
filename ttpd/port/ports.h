/* All of a worker's ports: their hellos and announcements, and which of them are usable. */
#pragma once

#include "ttpd/port/outlook.h"
#include "ttpd/port/port.h"

/* A standalone node's ports announce themselves this often. */
#define ANNOUNCE_INTERVAL (5 * SEC)

struct ports {
	const struct tables *tables;
	uint32_t instance;
	uint64_t open; /* the ports that have a NIC */
	struct outlook outlook;
	struct pacer node_cap;
	bool stale; /* something has happened that ports_review() must look at */
	bool news;  /* for the control thread; the owner clears it */
	uint64_t next_tick, next_sibling_period;
	uint64_t retired[PORT_COUNTER_COUNT]; /* counted by ports that have left the tables */
	struct port port[PORTS_MAX];
};

/* Ports that the new tables lack must be closed. The old tables are not used after the call. */
void ports_configure(struct ports *ports, const struct tables *tables, uint64_t now);
/* Lends the port a NIC, or with NULL takes it back. */
void ports_set_nic(struct ports *ports, unsigned number, struct nic *nic);
void ports_set_interface(struct ports *ports, unsigned number,
			 const struct port_interface *interface);

/* Takes a hello of either type. Returns whether it says where a standalone node's peer is. */
bool ports_hear(struct ports *ports, unsigned number, const struct envelope *envelope,
		struct hello *hello, uint64_t now);
/* Call when `stale` is set or `next_tick` has come. Returns whether the outlook has changed. */
bool ports_review(struct ports *ports, uint64_t now);

/* Includes what the NIC has counted. */
void ports_read_counters(struct ports *ports, unsigned number, uint64_t *counters);
