/* Who may pass, and by which way: the pod checks, and a switch's choice of the next hop. */
#pragma once

#include "ttpd/port/envelope.h"
#include "ttpd/port/outlook.h"
#include "ttpd/tables.h"

/*
 * Decides on a raw frame that came in by port `in`. On PORT_ACCEPT, *out is its port, and the
 * envelope has the MAC and the hop limit to leave with.
 */
enum port_counter switch_route(const struct tables *tables, const struct outlook *outlook,
			       unsigned in, struct envelope *envelope, unsigned *out);

/* The same for one that has passed before, and waits for a port that is no longer in use. */
enum port_counter switch_reroute(const struct tables *tables, const struct outlook *outlook,
				 struct envelope *envelope, unsigned *out);

/* An endpoint's check of a frame that came in by port `in`. On PORT_ACCEPT, *peer has sent it. */
enum port_counter switch_admit(const struct tables *tables, unsigned in,
			       const struct envelope *envelope, uint32_t *peer);

/* Whether a frame that those checks refuse is between a switch's own id and its neighbour. */
bool switch_is_for_tree(const struct tables *tables, unsigned in, const struct envelope *envelope);
/* Whether a switch's neighbour is another switch, or in the pod of node `root`. */
bool switch_admits_to_tree(const struct tables *tables, uint32_t neighbour, uint32_t root);
