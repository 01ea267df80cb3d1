#include "fabricmgr/contexts/tree.h"

#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/route/routes.h"

#define NONE	  UINT32_MAX
#define WORD_BITS 64

struct neighbour {
	uint32_t node;
	bool sends, receives;
};

/* Only switches are listed as neighbours, since no tree passes through an endpoint. */
struct tree_map {
	const struct fabric *fabric;
	uint32_t *first; /* a node's neighbours end where the next one's start */
	struct neighbour *neighbours;
	uint32_t *switches, switch_count; /* by id */

	/* By node. */
	uint64_t *reached, *reached_next; /* a bit for each of 64 members */
	uint32_t *radius;		  /* the distance of its farthest member, or NONE */
	uint32_t *to_first;		  /* the distance of the first member */
	uint32_t *depth, *place, *queue;
	struct tree_hop *hops;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot have them */
#define for_each_neighbour(next, map, of)                                         \
	for (const struct neighbour *next = (map)->neighbours + (map)->first[of]; \
	     (next) < (map)->neighbours + (map)->first[(of) + 1]; (next)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void list_neighbours(struct tree_map *map, const bool *usable)
{
	const struct fabric *fabric = map->fabric;
	uint32_t count = 0;

	memset(map->place, 0xff, fabric->node_count * sizeof(*map->place));
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		for (uint32_t j = 0; j < fabric->nodes[i].port_count; j++) {
			const struct fabric_port *port = fabric->nodes[i].ports[j];
			uint32_t far = (uint32_t)(port->far->node - fabric->nodes);

			if (!port->far->node->is_switch)
				continue;
			if (map->place[far] == NONE || map->place[far] < map->first[i])
				map->neighbours[map->place[far] = count++].node = far;
			struct neighbour *next = &map->neighbours[map->place[far]];

			next->sends |= !usable || usable[direction_of(fabric, port)];
			next->receives |= !usable || usable[direction_of(fabric, port->far)];
		}
		map->first[i + 1] = count;
		if (fabric->by_id[i]->is_switch)
			map->switches[map->switch_count++] =
				(uint32_t)(fabric->by_id[i] - fabric->nodes);
	}
}

struct tree_map *tree_map_new(const struct fabric *fabric, const bool *usable)
{
	struct tree_map *map = malloc(sizeof(*map));
	size_t nodes = fabric->node_count + 1;

	if (!map)
		return NULL;
	*map = (struct tree_map){
		.fabric = fabric,
		.first = calloc(nodes, sizeof(uint32_t)),
		.neighbours = calloc(direction_count(fabric) + 1, sizeof(struct neighbour)),
		.switches = calloc(nodes, sizeof(uint32_t)),
		.reached = calloc(nodes, sizeof(uint64_t)),
		.reached_next = calloc(nodes, sizeof(uint64_t)),
		.radius = calloc(nodes, sizeof(uint32_t)),
		.to_first = calloc(nodes, sizeof(uint32_t)),
		.depth = calloc(nodes, sizeof(uint32_t)),
		.place = calloc(nodes, sizeof(uint32_t)),
		.queue = calloc(nodes, sizeof(uint32_t)),
		.hops = calloc(nodes, sizeof(struct tree_hop)),
	};
	if (!map->first || !map->neighbours || !map->switches || !map->reached ||
	    !map->reached_next || !map->radius || !map->to_first || !map->depth || !map->place ||
	    !map->queue || !map->hops) {
		tree_map_free(map);
		return NULL;
	}
	list_neighbours(map, usable);
	return map;
}

void tree_map_free(struct tree_map *map)
{
	if (!map)
		return;
	free(map->first);
	free(map->neighbours);
	free(map->switches);
	free(map->reached);
	free(map->reached_next);
	free(map->radius);
	free(map->to_first);
	free(map->depth);
	free(map->place);
	free(map->queue);
	free(map->hops);
	free(map);
}

bool tree_map_joins(const struct tree_map *map, uint32_t node, uint32_t to_switch)
{
	for_each_neighbour(next, map, node) if (next->node == to_switch) return next->sends &&
		next->receives;
	return false;
}

static uint32_t load_of(const struct tree_wish *wish, uint32_t node)
{
	return wish->load ? wish->load[node] : 0;
}

static bool may_enter(const struct tree_map *map, const struct tree_wish *wish,
		      const struct neighbour *next)
{
	return ((next->sends && next->receives) || wish->as_if_links_worked) &&
	       (map->fabric->nodes[next->node].managed || wish->as_if_all_managed) &&
	       load_of(wish, next->node) != TREE_BARRED;
}

/* Takes the members' bits one link further. Returns whether any has moved. */
static bool spread(struct tree_map *map, const struct tree_wish *wish, uint32_t *frontier_size)
{
	uint32_t *frontier = map->queue, *touched = map->place, count = 0;

	for (uint32_t i = 0; i < *frontier_size; i++) {
		for_each_neighbour(next, map, frontier[i])
		{
			uint64_t news = map->reached[frontier[i]] & ~map->reached[next->node];

			if (!news || !may_enter(map, wish, next))
				continue;
			if (!map->reached_next[next->node])
				touched[count++] = next->node;
			map->reached_next[next->node] |= news;
		}
	}
	memcpy(frontier, touched, count * sizeof(*frontier));
	*frontier_size = count;
	return count;
}

/* A search from 64 members at once, which raises each switch's radius to cover them. */
static void measure(struct tree_map *map, const struct tree_wish *wish, uint32_t first)
{
	uint32_t count = MIN(wish->member_count - first, WORD_BITS), frontier_size = 0;
	uint64_t all = UINT64_MAX >> (WORD_BITS - count);

	memset(map->reached, 0, map->fabric->node_count * sizeof(*map->reached));
	for (uint32_t i = 0; i < count; i++) {
		uint32_t member = wish->members[first + i];

		if (!map->reached[member])
			map->queue[frontier_size++] = member;
		map->reached[member] |= UINT64_C(1) << i;
	}
	for (uint32_t distance = 1; distance <= TREE_DEPTH_MAX && spread(map, wish, &frontier_size);
	     distance++) {
		for (uint32_t i = 0; i < frontier_size; i++) {
			uint32_t node = map->queue[i];

			if (!first && map->reached_next[node] & 1)
				map->to_first[node] = distance;
			map->radius[node] = MAX(map->radius[node], distance);
			map->reached[node] |= map->reached_next[node];
			map->reached_next[node] = 0;
		}
	}
	for (uint32_t i = 0; i < map->switch_count; i++)
		if (map->reached[map->switches[i]] != all)
			map->radius[map->switches[i]] = NONE;
}

/*
 * A tree may have two centres, side by side. Load must not choose between those, or the same job
 * would add in another order on a busier day.
 */
static uint32_t choose_apex(struct tree_map *map, const struct tree_wish *wish)
{
	uint64_t best_rank = UINT64_MAX;
	uint32_t best = NONE;

	memset(map->radius, 0, map->fabric->node_count * sizeof(*map->radius));
	for (uint32_t first = 0; first < wish->member_count; first += WORD_BITS)
		measure(map, wish, first);
	for (uint32_t i = 0; wish->member_count && i < map->switch_count; i++) {
		uint32_t node = map->switches[i];
		uint64_t rank = (uint64_t)map->radius[node] << 48 |
				(uint64_t)map->to_first[node] << 32 | load_of(wish, node);

		if (map->radius[node] != NONE && rank < best_rank) {
			best_rank = rank;
			best = node;
		}
	}
	return best;
}

static void measure_depths(struct tree_map *map, const struct tree_wish *wish, uint32_t apex)
{
	uint32_t count = 0;

	memset(map->depth, 0xff, map->fabric->node_count * sizeof(*map->depth));
	map->depth[apex] = 0;
	map->queue[count++] = apex;
	for (uint32_t done = 0; done < count; done++) {
		for_each_neighbour(next, map, map->queue[done])
		{
			if (map->depth[next->node] != NONE || !may_enter(map, wish, next))
				continue;
			map->depth[next->node] = map->depth[map->queue[done]] + 1;
			map->queue[count++] = next->node;
		}
	}
}

/* Of the neighbours nearest to the apex, one that the tree has already costs no more room. */
static uint32_t choose_parent(const struct tree_map *map, const struct tree_wish *wish,
			      uint32_t node)
{
	uint64_t best_rank = UINT64_MAX;
	uint32_t best = NONE;

	for_each_neighbour(next, map, node)
	{
		uint64_t rank = (uint64_t)map->depth[next->node] << 33 |
				(uint64_t)(map->place[next->node] == NONE) << 32 |
				load_of(wish, next->node);

		if (map->depth[next->node] != NONE && may_enter(map, wish, next) &&
		    rank < best_rank) {
			best_rank = rank;
			best = next->node;
		}
	}
	return best;
}

uint32_t tree_build(struct tree_map *map, const struct tree_wish *wish,
		    const struct tree_hop **hops)
{
	uint32_t apex = choose_apex(map, wish), count = 0;

	*hops = map->hops;
	if (apex == NONE)
		return 0;
	measure_depths(map, wish, apex);
	memset(map->place, 0xff, map->fabric->node_count * sizeof(*map->place));
	map->place[apex] = count;
	map->hops[count++] = (struct tree_hop){ apex, TREE_NO_PARENT };
	for (uint32_t i = 0; i < wish->member_count; i++) {
		uint32_t *climb = map->queue, height = 0, node = wish->members[i];

		for (; map->place[node] == NONE; node = choose_parent(map, wish, node))
			climb[height++] = node;
		while (height--) {
			map->hops[count] = (struct tree_hop){ climb[height], map->place[node] };
			node = climb[height];
			map->place[node] = count++;
		}
	}
	return count;
}
