#include "ttpd/path_choice.h"

#include <errno.h>

#include "common/util.h"
#include "ttpd/port/envelope.h"

/* Three announcements may go missing. */
#define SIGHTING_LIFE_S 17
/* Longer than a connection lasts in silence: a new one hears of it again as it opens. */
#define WAY_MTU_LIFE_S 40

static enum welcome redirect(const struct path_map *map, const struct peer_paths *peer,
			     struct way *way)
{
	if (!peer->address.version)
		return notices_redirect(map->notices, &way->mac);
	return notices_redirect_udp(map->notices, peer->id,
				    map->tables->mesh.port[way->port].network, &way->mac);
}

/*
 * Leads each way to a far port that wants data, and returns the paths to use. Where one end or the
 * other objects to every way, the transport is offered both kinds, and finds out which work.
 */
static uint16_t heed_notices(const struct path_map *map, struct peer_paths *peer, uint16_t present)
{
	const struct usable *usable = &map->outlook->usable;
	uint16_t best = 0, last_resort = 0;

	for_each_bit(path, present) {
		struct way *way = &peer->ways[path];

		if (redirect(map, peer, way) != WELCOME)
			continue;
		best |= peer->route.paths & 1u << path;
		if (usable->last_resort & port_bit(way->port))
			last_resort |= (uint16_t)(1u << path);
	}
	return best ? best : peer->route.paths | last_resort;
}

static bool far_end_delivers(const struct path_map *map, const struct peer_paths *peer,
			     struct way way)
{
	return !map->notices || !map->notices->count || redirect(map, peer, &way) != UNREACHABLE;
}

/* Only a way that has died has lost its frames. One that is drained or withdrawn has not. */
static uint16_t find_settling(const struct path_map *map, struct peer_paths *peer, uint16_t present)
{
	uint64_t alive =
		map->outlook->usable.alive & ~outlook_blockage(map->outlook, peer->id).dead;
	uint16_t settling = 0;

	for_each_bit(path, (present | peer->numbered) & ~peer->route.paths)
		if (alive & port_bit(peer->ways[path].port) &&
		    far_end_delivers(map, peer, peer->ways[path]))
			settling |= (uint16_t)(1u << path);
	return settling;
}

/* `present` has a bit for each of the peer's ways. Sets its route, its base way and its error. */
static void choose_usable(const struct path_map *map, struct peer_paths *peer, uint16_t present)
{
	const struct outlook *outlook = map->outlook;
	uint32_t mtu = peer->mtu ? peer->mtu : UINT16_MAX;
	uint64_t ports = 0;

	for_each_bit(path, present)
		ports |= port_bit(peer->ways[path].port);
	ports = outlook_among(outlook, peer->id, ports);
	peer->route.paths = 0;
	for_each_bit(path, present)
		if (ports & port_bit(peer->ways[path].port))
			peer->route.paths |= (uint16_t)(1u << path);
	peer->error = ports ? 0 : -EHOSTUNREACH;
	if (!ports)
		return;
	if (map->notices && map->notices->count)
		peer->route.paths = heed_notices(map, peer, present);
	peer->route.settling = find_settling(map, peer, present);

	peer->base = peer->ways[__builtin_ctz(peer->route.paths)];
	if (!peer->address.version) {
		peer->base.port = outlook->base_port[peer->base.port];
		if (mac_id(&peer->base.mac) == peer->id)
			peer->base.mac = mac_of_node(peer->id);
	}
	if (peer->way_mtu)
		mtu = MIN(mtu, peer->way_mtu);
	for_each_bit(port, ports | port_bit(peer->base.port) | peer->also_ports)
		mtu = MIN(mtu, outlook->mtu[port]);

	uint32_t overhead = envelope_overhead(peer->address.version);

	if (mtu < overhead + PACKET_HEADER + BASE_PAYLOAD_MAX)
		peer->error = -EHOSTUNREACH;
	peer->route.max_packet = (uint16_t)(mtu - overhead);
}

/* Repeats the ways in equal shares, so that switches or routers have more numbers to hash. */
static unsigned repeat_ways(struct peer_paths *peer, unsigned count)
{
	unsigned total = count ? WIRE_PATHS / count * count : 0;

	for (unsigned path = count; path < total; path++)
		peer->ways[path] = peer->ways[path - count];
	return total;
}

static uint16_t first_paths(unsigned count)
{
	return (uint16_t)((1u << count) - 1);
}

/* With more ways than paths: takes from each usable port in turn, each at another far port. */
static unsigned sample_ways(const struct path_map *map, struct peer_paths *peer,
			    const struct destination *destination)
{
	uint64_t ports = outlook_among(map->outlook, peer->id, destination->ports);
	unsigned count = 0;

	for (uint32_t round = 0; round < WIRE_PATHS; round++) {
		for (uint32_t first = 0, end = 0, group = 0; first < destination->way_count;
		     first = end, group++) {
			const struct way *ways = destination->ways;

			while (end < destination->way_count && ways[end].port == ways[first].port)
				end++;
			if (count < WIRE_PATHS && round < end - first &&
			    ports & port_bit(ways[first].port))
				peer->ways[count++] = ways[first + (group + round) % (end - first)];
		}
	}
	return count;
}

/*
 * If the new ways only lack some of the old, each keeps its numbers. A number that went to another
 * way would let new frames overtake those in flight, which would then be taken for lost.
 */
static uint16_t keep_numbers(struct peer_paths *peer, const struct way *old, unsigned count)
{
	uint16_t kept = 0;

	for (unsigned path = 0; path < count; path++) {
		uint16_t same = 0;

		for_each_bit(number, peer->numbered)
			same |= (uint16_t)(way_equal(&old[number], &peer->ways[path]) << number);
		if (!same)
			return 0;
		kept |= same;
	}
	if ((unsigned)__builtin_popcount(kept) < MIN(count, WIRE_PATHS / 4))
		return 0;
	memcpy(peer->ways, old, sizeof(peer->ways));
	return kept;
}

enum prospect {
	PROSPECT_DEAD,
	PROSPECT_POOR,
	PROSPECT_GOOD,
};

/* Of its best way, by what this node knows without a manager. */
static enum prospect prospect_of(const struct path_map *map, const struct peer_paths *peer,
				 const struct destination *destination)
{
	const struct usable *usable = &map->outlook->usable;
	struct blockage blockage = outlook_blockage(map->outlook, peer->id);
	uint64_t working = (usable->active | usable->reserve) & ~blockage.dead;
	enum prospect best = PROSPECT_DEAD;

	for (uint32_t i = 0; i < destination->way_count; i++) {
		struct way way = destination->ways[i];
		enum welcome welcome = map->notices ? redirect(map, peer, &way) : WELCOME;

		if (welcome == WELCOME && usable->active & ~blockage.avoided & port_bit(way.port))
			return PROSPECT_GOOD;
		if (welcome != UNREACHABLE && working & port_bit(way.port))
			best = PROSPECT_POOR;
	}
	return best;
}

static void route_by_slice(const struct path_map *map, struct peer_paths *peer,
			   const struct destination *destination)
{
	if (destination->fallback &&
	    prospect_of(map, peer, destination->fallback) > prospect_of(map, peer, destination))
		destination = destination->fallback;

	unsigned count = destination->way_count;
	struct way old[WIRE_PATHS];

	memcpy(old, peer->ways, sizeof(old));
	if (count > WIRE_PATHS)
		count = sample_ways(map, peer, destination);
	else if (count)
		memcpy(peer->ways, destination->ways, count * sizeof(struct way));
	if (destination->path_count > count)
		count = repeat_ways(peer, count);

	uint16_t kept = keep_numbers(peer, old, count);

	if (!kept)
		peer->numbered = first_paths(count);
	choose_usable(map, peer, kept ? kept : peer->numbered);
}

static void route_by_kernel(const struct path_map *map, struct peer_paths *peer)
{
	unsigned count = 0;

	for (; count < WIRE_PATHS && peer->sightings[count].valid; count++)
		peer->ways[count] = peer->sightings[count].way;
	choose_usable(map, peer, first_paths(repeat_ways(peer, count)));
}

/* As a learning switch would: to the peer's base MAC, on every network that we are on. */
static void route_everywhere(const struct path_map *map, struct peer_paths *peer)
{
	const struct outlook *outlook = map->outlook;
	uint64_t ports = 0;

	for_each_bit(port, outlook->usable.last_resort)
		ports |= port_bit(outlook->base_port[port]);
	peer->error = -EHOSTUNREACH;
	if (!ports)
		return;

	uint8_t first = (uint8_t)__builtin_ctzll(ports);

	peer->ways[0] = (struct way){ first, mac_of_node(peer->id) };
	peer->also_ports = ports & ~port_bit(first);
	choose_usable(map, peer, 1);
}

static void route_by_sightings(const struct path_map *map, struct peer_paths *peer, uint64_t now)
{
	uint16_t to_ports = 0, to_node = 0;

	peer->mtu = UINT16_MAX;
	for (unsigned path = 0; path < WIRE_PATHS; path++) {
		struct sighting *sighting = &peer->sightings[path];

		sighting->valid &= path_map_seconds(now) - sighting->at_s <= SIGHTING_LIFE_S;
		peer->ways[path] = sighting->way;
		if (!sighting->valid)
			continue;
		if (mac_is_port(&sighting->way.mac))
			to_ports |= 1u << path;
		else
			to_node |= 1u << path;
		if (sighting->mtu)
			peer->mtu = MIN(peer->mtu, sighting->mtu);
	}
	choose_usable(map, peer, to_ports);
	peer->is_daemon = !peer->error;
	if (peer->error)
		choose_usable(map, peer, to_node);
	if (peer->error)
		route_everywhere(map, peer);
}

static void set_address(struct peer_paths *peer, const struct ip_address *address)
{
	if (ip_compare(&peer->address, address) == 0)
		return;
	peer->address = *address;
	peer->ask_at = address->version ? 0 : NEVER;
	peer->mtu = peer->numbered = 0;
	memset(peer->sightings, 0, sizeof(peer->sightings));
}

static bool has_rejoined(const struct path_map *map, const struct destination *destination)
{
	const struct destination *before =
		map->former ? tables_find(map->former, destination->id) : NULL;

	return before && before->pod && before->membership != destination->membership;
}

static void route_standalone(const struct path_map *map, struct peer_paths *peer, uint64_t now)
{
	struct ip_address address;

	if (!map->tables->address.version) {
		route_by_sightings(map, peer, now);
	} else if (tables_address_in_prefix(map->tables, peer->id, &address)) {
		set_address(peer, &address);
		route_by_kernel(map, peer);
	} else {
		peer->error = -EHOSTUNREACH;
	}
}

/* A switch's own id is reached by its cables alone. */
static void route_to_neighbour(const struct path_map *map, struct peer_paths *peer)
{
	const struct tables *tables = map->tables;
	struct way ways[PORTS_MAX];
	struct destination neighbour = { .id = peer->id, .ways = ways };

	for_each_bit(port, tables->ports) {
		if (tables->port[port].link.id != peer->id ||
		    !tables_port_joins_trees(tables, (unsigned)port))
			continue;
		neighbour.ports |= port_bit(port);
		ways[neighbour.way_count++] = (struct way){ (uint8_t)port, mac_of_node(peer->id) };
	}
	peer->error = -EACCES;
	if (!neighbour.ports)
		return;
	peer->is_daemon = true;
	set_address(peer, &neighbour.address);
	route_by_slice(map, peer, &neighbour);
}

void path_choice_route(const struct path_map *map, struct peer_paths *peer, uint64_t now)
{
	const struct destination *destination = tables_find(map->tables, peer->id);

	peer->epoch = map->epoch;
	peer->also_ports = 0;
	if (path_map_seconds(now) - peer->way_mtu_s > WAY_MTU_LIFE_S)
		peer->way_mtu = 0;
	peer->is_daemon = destination && destination->managed;
	if (map->tables->standalone) {
		route_standalone(map, peer, now);
	} else if (!map->tables->id) {
		peer->error = -ENETDOWN;
	} else if (map->tables->is_switch || !destination || !destination->pod) {
		route_to_neighbour(map, peer);
	} else if (has_rejoined(map, destination)) {
		peer->error = -EACCES;
	} else {
		set_address(peer, &destination->address);
		if (peer->address.version)
			route_by_kernel(map, peer);
		else
			route_by_slice(map, peer, destination);
	}
}
