/* Nodes with a port on each of two unmanaged switches, which probe each other in virtual time. */
#pragma once

#include "ttpd/mesh/mesh.h"

#define MESH_NODES_MAX 8
#define MESH_PLANES    2
#define MESH_INBOX     4096

/* One direction of a cable. */
struct strand {
	uint32_t loss_ppm, corrupt_ppm;
	bool drops_large;
	uint32_t burst_ppm;	/* how often it loses the rest of a train */
	uint32_t tail_loss_ppm; /* of long trains, which overflow a tiny buffer by themselves */
	unsigned in_train;
	bool overflowed;
	/* A queue that overflows: deep, so that delay shows it, or too shallow for that. */
	enum {
		QUEUE_NONE,
		QUEUE_DEEP,
		QUEUE_SHALLOW
	} queue;
};

struct mesh_node {
	struct mesh mesh;
	struct mesh_world *world;
	struct strand strands[MESH_PLANES][DIRECTION_COUNT];
	struct port_traffic traffic[MESH_PLANES];
	uint64_t overruns[MESH_PLANES];
	uint32_t ring_loss_ppm; /* after the cable, as the host itself counts */
	uint64_t clock_offset, stalled_until;
	int32_t clock_drift_ppm;
	bool dead;

	/* When each direction was first found at fault, or 0, and as what. */
	uint64_t found_at[MESH_PLANES][DIRECTION_COUNT];
	enum finding_fault found[MESH_PLANES][DIRECTION_COUNT];

	unsigned first, count;
	struct parcel {
		uint64_t at;
		unsigned plane;
		bool damaged;
		uint32_t id, instance;
		struct probe probe;
	} inbox[MESH_INBOX];
};

struct mesh_world {
	uint64_t random, now;
	unsigned count;
	bool loaded;  /* every port carries traffic, unless that has been moved off it */
	bool trickle; /* each node sends 1,000 frames a second on the first plane, and loses none */
	bool traffic_stays; /* as on a last path */
	bool starved;	    /* nodes stall now and then */
	/* From the upper half of the nodes to the lower, as in a link between two switches. */
	uint32_t trunk_loss_ppm;
	uint64_t probes;
	struct mesh_node nodes[MESH_NODES_MAX];
};

/* The caller frees it. */
struct mesh_world *mesh_world_new(unsigned count, uint64_t seed);
void mesh_world_run(struct mesh_world *world, uint64_t time);
struct finding mesh_world_finding(const struct mesh_world *world, unsigned node, unsigned plane,
				  enum direction direction);
/* The pairs that report a fault to the manager now. */
unsigned mesh_world_faulty_pairs(const struct mesh_world *world);
/* The directions that have ever been found at fault. */
unsigned mesh_world_faults(const struct mesh_world *world);
