/* Joins the mesh and the notices to the worker's ports. */
#pragma once

#include "ttpd/mesh/herald.h"
#include "ttpd/mesh/mesh.h"
#include "ttpd/port/envelope.h"
#include "ttpd/transport/wire.h"

struct datapath;

struct scout {
	uint64_t deadline;
	uint64_t next_expiry, hinted_at[PORTS_MAX];
	bool rerouted;		    /* a notice has come since the paths were last worked out */
	struct freshness freshness; /* for hints, notices and challenges */
	uint64_t period_began;
	unsigned exchanges; /* challenges and answers that were sent since then */
	struct mesh mesh;
	struct herald herald;
	struct notices notices;
};

void scout_init(struct scout *scout, uint64_t seed);
/* After the ports have taken new tables, and before they are reviewed. */
void scout_configure(struct datapath *datapath);
/* Before the ports are reviewed: gives them the findings. */
void scout_inform(struct datapath *datapath);
/* After that: tells other nodes of ports that want no data. */
void scout_review(struct datapath *datapath);
/* Call once `deadline` has come. */
void scout_run(struct datapath *datapath);
/* Forgets what was found out about a port, and trains it again. */
void scout_reset(struct datapath *datapath, unsigned port);

static inline bool scout_wants(const struct envelope *envelope)
{
	return envelope->kind != ENVELOPE_RAW &&
	       message_is_ours(envelope->packet, envelope->length);
}

/* Takes a frame that scout_wants(). */
enum port_counter scout_hear(struct datapath *datapath, unsigned in,
			     const struct envelope *envelope);
/* The transport has lost a frame on that path; a peer's has arrived damaged on that port. */
void scout_lost(struct datapath *datapath, uint32_t peer, uint8_t path);
void scout_damaged(struct datapath *datapath, unsigned in, const struct envelope *envelope);
/* Has both cables probed that a frame has crossed: ours, and the far port's in the other sense. */
void scout_suspect(struct datapath *datapath, unsigned port, enum direction own,
		   struct envelope *to_far_port);
/* Call for each frame of a peer over UDP until `herald.replies_until`. */
void scout_reply(struct datapath *datapath, uint32_t peer, uint8_t path);
