/* Joins the ports to the switch or to the endpoint: a worker's turn, and every frame's way in. */
#pragma once

#include "ttpd/context/hub.h"
#include "ttpd/endpoint.h"
#include "ttpd/mesh/scout.h"
#include "ttpd/path_map.h"
#include "ttpd/port/ports.h"
#include "ttpd/switch/shortcuts.h"

struct datapath {
	struct wire wire;
	struct endpoint *endpoint; /* NULL until the node has an id */
	struct hub *hub;	   /* NULL but for the lead of a switch */
	struct hub_guard hub_guard;
	struct desk *desk; /* NULL unless there are several workers */
	uint64_t now;	   /* one reading of the clock serves a turn */
	uint64_t next_ageing;
	/* The ports before these go last, so that none always leads in a queue or under the cap. */
	unsigned first_port;

	/* From the wire's reserve to its commit. */
	struct {
		struct port *port;
		uint64_t also_ports;
		struct envelope envelope;
	} reserved;

	bool input_damaged; /* the endpoint has found the frame that it was given to be so */

	struct ports ports;
	struct path_map paths;
	struct scout scout;
	struct shortcuts shortcuts;
};

/* It must be zeroed, and gets its first tables before its first turn. */
void datapath_init(struct datapath *datapath, uint64_t seed);
/*
 * Swaps the tables, between two frames. Only what involves a changed row is disturbed.
 * `endpoint` serves from now on; the caller destroys one that it replaces.
 */
void datapath_install(struct datapath *datapath, const struct tables *tables,
		      struct endpoint *endpoint);
/* The second half of that, for ports that have their new tables. */
void datapath_serve(struct datapath *datapath, const struct tables *old, struct endpoint *endpoint);
/* Call after changing the paths from outside. */
void datapath_routes_changed(struct datapath *datapath);
/* Call after changing the ports from outside, before the next frame. */
void datapath_review(struct datapath *datapath);

/* Its worker's. */
unsigned datapath_number(const struct datapath *datapath);

/* Takes a frame that another worker has received on an open port. False for a link's own. */
bool datapath_input(struct datapath *datapath, unsigned in, const struct nic_frame *frame);
/* Receives, serves and sends one batch. Returns whether there was traffic; hellos do not count. */
bool datapath_turn(struct datapath *datapath, uint64_t now);
/* When the ports need another turn at the latest, even if no frame comes. */
uint64_t datapath_deadline(const struct datapath *datapath);
