/* All of a worker's ports: their hellos and announcements, and which of them are usable. */
#pragma once

#include "ttpd/link/ladder.h"
#include "ttpd/port/outlook.h"
#include "ttpd/port/port.h"
#include "ttpd/port/tagger.h"

/* A standalone node's ports announce themselves this often. */
#define ANNOUNCE_INTERVAL (5 * SEC)

/* Bridges do not forward this one, so a hello stays on its cable. */
#define MAC_NEAREST_BRIDGE ((struct mac){ { 0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e } })

struct ports {
	const struct tables *tables;
	uint32_t instance;
	uint64_t open;	     /* the ports that have a NIC */
	uint64_t protecting; /* those of them that hold their traffic, or receive flits */
	struct outlook outlook;
	struct pacer node_cap;
	bool stale; /* something has happened that ports_review() must look at */
	bool news;  /* for the control thread; the owner clears it */
	uint64_t next_tick, next_sibling_period;

	uint64_t next_pulse;   /* when repair_pulse() is due */
	struct usable inbound; /* the ports to receive on */
	struct steps steps;
	struct detour_list detours; /* what a switch tells its neighbours */
	uint8_t detours_serial;
	struct relay flush;
	bool flush_relayed; /* since the last tick */
	bool replay;	    /* a link has died somewhere; the owner clears it */

	struct tagger tagger;		      /* the owner closes it */
	uint64_t retired[PORT_COUNTER_COUNT]; /* counted by ports that have left the tables */
	struct port port[PORTS_MAX];
};

/* Ports that the new tables lack must be closed. The old tables are not used after the call. */
void ports_configure(struct ports *ports, const struct tables *tables, uint64_t now);
/* Lends the port a NIC, or with NULL takes it back. */
void ports_set_nic(struct ports *ports, unsigned number, struct nic *nic);
/* Before a port closes to open anew: its neighbour must not take the silence for a fault. */
void ports_take_leave(struct ports *ports, unsigned number, uint64_t now);
void ports_set_interface(struct ports *ports, unsigned number,
			 const struct port_interface *interface);

/* Takes a hello of either type. Returns whether it says where a standalone node's peer is. */
bool ports_hear(struct ports *ports, unsigned number, const struct envelope *envelope,
		struct hello *hello, uint64_t now);
/* Call when `stale` is set or `next_tick` has come. Returns whether the outlook has changed. */
bool ports_review(struct ports *ports, uint64_t now);

/* Frames from `source` arrive damaged here: every managed hop towards it is probed fast. */
void ports_suspect(struct ports *ports, unsigned number, uint32_t source, uint64_t now);
/* Forgets the port's faults and penalty, and trains it again. Traffic on it is not lost. */
void ports_reset(struct ports *ports, unsigned number, uint64_t now);
/* Drains every port for good. Call it until it returns true. */
bool ports_stop(struct ports *ports);

/* What an open port could carry, whatever its neighbour can. */
uint16_t ports_own_mtu(const struct ports *ports, const struct port *port);
/* Includes what the NIC has counted. */
void ports_read_counters(struct ports *ports, unsigned number, uint64_t *counters);
