/*
 * What the transport's path numbers mean for each peer. The ways come from the slice, from the
 * kernel's routes for a peer over UDP, or on a standalone node from the peer's own frames.
 *
 * A way keeps its number when a port fails: only the mask of usable paths changes.
 */
#pragma once

#include "ttpd/mesh/notices.h"
#include "ttpd/port/outlook.h"
#include "ttpd/tables.h"
#include "ttpd/transport/wire.h"

/* Peers remembered, in sets. A newcomer displaces the one that was sent data longest ago. */
#define PATH_MAP_SETS	  512
#define PATH_MAP_SET_SIZE 8
/* Questions for the kernel that may wait at once. Any more are asked again later. */
#define PATH_MAP_QUESTIONS_MAX 256

/* A way that was learned, from a frame or from the kernel. */
struct sighting {
	struct way way;
	bool valid;
	uint16_t mtu; /* as the far port has announced it, or 0 */
	uint32_t at_s;
};

struct peer_paths {
	uint32_t id;
	uint32_t epoch; /* in which the next members were worked out */
	int error;
	struct wire_route route;
	struct way ways[WIRE_PATHS];
	uint16_t numbered;   /* the paths that have a way from the slice, or had one */
	struct way base;     /* the one way of base frames */
	bool is_daemon;	     /* sure to answer at its ports' own MACs */
	uint64_t also_ports; /* nobody knows where it is: these ports get a copy of each frame */

	struct ip_address address; /* set if it is reached over UDP */
	uint64_t ask_at;	   /* when to ask the kernel about that again */
	bool unresolved;	   /* a next hop has no MAC yet */
	uint16_t mtu;		   /* the peer's or the route's; 0 if unknown */
	uint16_t way_mtu;	   /* what switches have said of the ways to it, or 0 */
	uint32_t way_mtu_s;	   /* when they last said that */
	uint32_t instance;
	uint32_t sent_s, seen_s;
	struct sighting sightings[WIRE_PATHS];
};

/* A question about a peer's address, and the kernel's answer. */
struct next_hops {
	uint32_t id;
	struct ip_address address;
	bool unresolved;
	uint16_t mtu;
	unsigned count;
	struct way ways[WIRE_PATHS];
};

struct path_map {
	const struct tables *tables;
	const struct outlook *outlook;
	const struct notices *notices; /* may be NULL */
	const struct tables
		*former; /* if set, peers count as gone that have rejoined since these */
	uint32_t epoch;
	uint64_t salt;
	struct peer_paths *last;
	unsigned question_count;
	uint32_t questions[PATH_MAP_QUESTIONS_MAX];
	struct peer_paths peers[PATH_MAP_SETS * PATH_MAP_SET_SIZE];
};

/* The time as the members that end in _s have it. */
static inline uint32_t path_map_seconds(uint64_t now)
{
	return (uint32_t)(now / SEC);
}

/* Touches all its memory, so that no flood of peers makes the process grow. */
void path_map_init(struct path_map *map, const struct outlook *outlook, uint64_t salt);

/* Call when the tables or the outlook have changed, and every few seconds to forget old ways. */
static inline void path_map_invalidate(struct path_map *map)
{
	map->epoch++;
}

struct peer_paths *path_map_refresh(struct path_map *map, uint32_t id, uint64_t now);

/* Never NULL: see its `error`. Valid until the next call that names another peer. */
static inline struct peer_paths *path_map_of(struct path_map *map, uint32_t id, uint64_t now)
{
	struct peer_paths *peer = map->last;

	if (peer->id == id && peer->epoch == map->epoch && now < peer->ask_at)
		return peer;
	return path_map_refresh(map, id, now);
}

/* Notes the way a frame came, with which path number, and returns a path that leads back. */
uint8_t path_map_arrival(struct path_map *map, uint32_t id, const struct way *way, uint8_t path,
			 uint64_t now);
/* The same, but it notes nothing: for a frame that has yet to prove whose it is. */
uint8_t path_map_way_back(struct path_map *map, uint32_t id, const struct way *way, uint8_t path,
			  uint64_t now);
/* A frame from that peer says that a link between us has this MTU. */
void path_map_narrow(struct path_map *map, uint32_t id, uint16_t mtu, uint64_t now);
/* A standalone node has heard one of a peer's ports announce itself. */
void path_map_announced(struct path_map *map, const struct hello *hello, const struct way *way,
			uint64_t now);

/* Moves the waiting questions to `questions`, and returns how many there were. */
unsigned path_map_take_questions(struct path_map *map, struct next_hops *questions);
/* Returns whether the peer's ways have changed. */
bool path_map_answer(struct path_map *map, const struct next_hops *answer, uint64_t now);
/* The kernel's routes have changed, or with `only_unresolved`, its neighbours. */
void path_map_ask_again(struct path_map *map, bool only_unresolved);
