/*
 * All of a node's probing across unmanaged networks: when each probe goes, and whose it is when it
 * comes. No I/O and no clock: messages and the time go in, messages and a deadline come out.
 */
#pragma once

#include "ttpd/mesh/watch.h"

/* Totals that only grow. */
struct port_traffic {
	uint64_t frames_in; /* of any kind */
	uint64_t data[DIRECTION_COUNT];
	uint64_t refused; /* by this host, on their way out */
};

enum passage {
	PASSAGE_RAW,
	PASSAGE_UDP, /* straight from the sender's interface */
	PASSAGE_ROUTED,
};

struct mesh;

struct mesh_host {
	/* Whether the port can take another probe now. */
	bool (*has_room)(struct mesh *mesh, unsigned port);
	/* Pads a probe with PROBE_LARGE to the port's MTU, and sets its `mac`. */
	void (*send)(struct mesh *mesh, unsigned port, const struct pair *pair,
		     struct message *message);
	struct port_traffic (*traffic)(struct mesh *mesh, unsigned port);
	/* The frames that this host has dropped after they had arrived. It may be slow. */
	uint64_t (*overruns)(struct mesh *mesh, unsigned port);
};

struct mesh_settings {
	uint32_t id;
	unsigned hello_ms, misses, mtu;
	uint16_t index[PORTS_MAX];
};

struct mesh {
	const struct mesh_host *host;
	uint64_t random;
	struct mesh_settings settings;
	struct limits limits;
	uint64_t ports; /* those that have partners */
	uint64_t next_tick, next_review, deadline;
	bool light;   /* see PROBE_LIGHT */
	bool changed; /* some port's findings may have; the owner clears it */
	bool news;    /* the same for the verdicts of pairs */
	struct {
		uint64_t frames_in, overruns, overruns_at;
		struct port_traffic traffic;
	} seen[PORTS_MAX];
	struct watch watch[PORTS_MAX];
};

/* It must be zeroed. */
void mesh_init(struct mesh *mesh, const struct mesh_host *host, uint64_t seed);
void mesh_configure(struct mesh *mesh, const struct mesh_plan *plan,
		    const struct mesh_settings *settings);
void mesh_set_carrier(struct mesh *mesh, unsigned port, bool carrier);
/* Forgets all that is known of the port, and trains it again. */
void mesh_reset(struct mesh *mesh, unsigned port);

/* The pair that a probe belongs to, and its port; or NULL. */
struct pair *mesh_pair_of(struct mesh *mesh, const struct message *message, unsigned *port);
/* Ignores a probe that belongs to none of our pairs. */
void mesh_hear(struct mesh *mesh, unsigned arrival, const struct message *message,
	       enum passage passage, uint64_t now);
/* Traffic has been lost or damaged, perhaps in this direction of this port. */
void mesh_suspect(struct mesh *mesh, unsigned port, enum direction direction);
/* Call once `deadline` has come, after reading the frames that wait. */
void mesh_run(struct mesh *mesh, uint64_t now);
