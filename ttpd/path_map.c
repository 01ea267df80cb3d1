#include "ttpd/path_map.h"

#include <errno.h>

#include "common/util.h"
#include "ttpd/port/envelope.h"

/* Three announcements may go missing. */
#define SIGHTING_LIFE_S 17
#define ASK_INTERVAL	(1 * SEC)
/* A peer that has only knocked is answered the way it came, so a flood costs the kernel nothing. */
#define ASK_DELAY (20 * MSEC)
/* Longer than a connection lasts in silence: a new one hears of it again as it opens. */
#define WAY_MTU_LIFE_S 40
#define WAY_MTU_MIN    1100

static uint32_t seconds(uint64_t now)
{
	return (uint32_t)(now / SEC);
}

void path_map_init(struct path_map *map, const struct outlook *outlook, uint64_t salt)
{
	explicit_bzero(map, sizeof(*map));
	map->outlook = outlook;
	map->salt = salt;
	map->epoch = 1;
	map->last = map->peers;
}

static struct peer_paths *set_of(struct path_map *map, uint32_t id)
{
	return &map->peers[mix64(id + map->salt) % PATH_MAP_SETS * PATH_MAP_SET_SIZE];
}

static struct peer_paths *find(struct path_map *map, uint32_t id)
{
	if (map->last->id == id)
		return map->last;

	struct peer_paths *set = set_of(map, id);

	for (unsigned i = 0; i < PATH_MAP_SET_SIZE; i++)
		if (set[i].id == id)
			return &set[i];
	return NULL;
}

static struct peer_paths *find_or_add(struct path_map *map, uint32_t id, uint64_t now)
{
	struct peer_paths *peer = find(map, id);

	if (likely(peer))
		return peer;

	struct peer_paths *set = set_of(map, id);

	peer = set;
	for (unsigned i = 1; i < PATH_MAP_SET_SIZE; i++)
		if (set[i].sent_s < peer->sent_s ||
		    (set[i].sent_s == peer->sent_s && set[i].seen_s < peer->seen_s))
			peer = &set[i];
	*peer = (struct peer_paths){ .id = id, .seen_s = seconds(now) + 1, .ask_at = NEVER };
	return peer;
}

static bool same_way(const struct way *a, const struct way *b)
{
	return a->port == b->port && mac_equal(&a->mac, &b->mac);
}

static void mark_stale(const struct path_map *map, struct peer_paths *peer)
{
	peer->epoch = map->epoch - 1;
}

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
			same |= (uint16_t)(same_way(&old[number], &peer->ways[path]) << number);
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

		sighting->valid &= seconds(now) - sighting->at_s <= SIGHTING_LIFE_S;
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

static void route_standalone(struct path_map *map, struct peer_paths *peer, uint64_t now)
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

static void route(struct path_map *map, struct peer_paths *peer, uint64_t now)
{
	const struct destination *destination = tables_find(map->tables, peer->id);

	peer->epoch = map->epoch;
	peer->also_ports = 0;
	if (seconds(now) - peer->way_mtu_s > WAY_MTU_LIFE_S)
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

static struct peer_paths *routed(struct path_map *map, uint32_t id, uint64_t now)
{
	struct peer_paths *peer = map->last = find_or_add(map, id, now);

	if (unlikely(peer->epoch != map->epoch))
		route(map, peer, now);
	return peer;
}

struct peer_paths *path_map_refresh(struct path_map *map, uint32_t id, uint64_t now)
{
	struct peer_paths *peer = routed(map, id, now);

	if (now >= peer->ask_at && map->question_count < PATH_MAP_QUESTIONS_MAX) {
		map->questions[map->question_count++] = id;
		peer->ask_at = now + ASK_INTERVAL;
	}
	return peer;
}

/* When all places are taken the way is not learned, until an old one has been forgotten. */
static void sight(struct path_map *map, struct peer_paths *peer, const struct way *way,
		  uint16_t mtu, uint64_t now)
{
	struct sighting *free_place = NULL;

	peer->seen_s = seconds(now) + 1;
	for (unsigned i = 0; i < WIRE_PATHS; i++) {
		struct sighting *sighting = &peer->sightings[i];

		if (sighting->valid && same_way(&sighting->way, way)) {
			sighting->at_s = seconds(now);
			sighting->mtu = mtu ? mtu : sighting->mtu;
			return;
		}
		if (!sighting->valid && !free_place)
			free_place = sighting;
	}
	if (free_place) {
		*free_place = (struct sighting){ *way, true, mtu, seconds(now) };
		mark_stale(map, peer);
	}
}

static uint8_t path_back(const struct peer_paths *peer, const struct way *way, uint8_t path)
{
	uint16_t exact = 0, by_port = 0;

	for_each_bit(number, peer->route.paths) {
		by_port |= (uint16_t)((peer->ways[number].port == way->port) << number);
		exact |= (uint16_t)(same_way(&peer->ways[number], way) << number);
	}

	unsigned choices = exact ? exact : by_port ? by_port : peer->route.paths;
	unsigned from_own = choices & ~0u << path % WIRE_PATHS;

	return (uint8_t)(path - path % WIRE_PATHS + __builtin_ctz(from_own ? from_own : choices));
}

uint8_t path_map_arrival(struct path_map *map, uint32_t id, const struct way *way, uint8_t path,
			 uint64_t now)
{
	const struct tables *tables = map->tables;

	if (tables->standalone && !tables->address.version) {
		struct way back = { way->port,
				    mac_is_port(&way->mac) ? way->mac : mac_of_node(id) };

		sight(map, map->last = find_or_add(map, id, now), &back, 0, now);
	}

	struct peer_paths *peer = routed(map, id, now);

	if (unlikely(peer->address.version && !peer->sightings[0].valid)) {
		sight(map, peer, way, 0, now);
		peer->ask_at = now + ASK_DELAY;
		route(map, peer, now);
	}
	return peer->error ? 0 : path_back(peer, way, path);
}

uint8_t path_map_way_back(struct path_map *map, uint32_t id, const struct way *way, uint8_t path,
			  uint64_t now)
{
	const struct peer_paths *peer = routed(map, id, now);

	return peer->error ? 0 : path_back(peer, way, path);
}

void path_map_narrow(struct path_map *map, uint32_t id, uint16_t mtu, uint64_t now)
{
	struct peer_paths *peer = find_or_add(map, id, now);

	mtu = MAX(mtu, WAY_MTU_MIN);
	if (peer->way_mtu && mtu > peer->way_mtu)
		return;
	if (mtu != peer->way_mtu)
		mark_stale(map, peer);
	peer->way_mtu = mtu;
	peer->way_mtu_s = seconds(now);
}

void path_map_announced(struct path_map *map, const struct hello *hello, const struct way *way,
			uint64_t now)
{
	if (map->tables->address.version)
		return;

	struct peer_paths *peer = find_or_add(map, hello->id, now);

	/* After a restart its ports may have other numbers. */
	if (peer->instance && peer->instance != hello->instance)
		memset(peer->sightings, 0, sizeof(peer->sightings));
	peer->instance = hello->instance;
	sight(map, peer, way, hello->mtu, now);
	mark_stale(map, peer);
}

unsigned path_map_take_questions(struct path_map *map, struct next_hops *questions)
{
	unsigned count = 0;

	for (unsigned i = 0; i < map->question_count; i++) {
		const struct peer_paths *peer = find(map, map->questions[i]);

		if (peer && peer->address.version)
			questions[count++] =
				(struct next_hops){ .id = peer->id, .address = peer->address };
	}
	map->question_count = 0;
	return count;
}

bool path_map_answer(struct path_map *map, const struct next_hops *answer, uint64_t now)
{
	struct peer_paths *peer = find(map, answer->id);

	if (!peer || ip_compare(&peer->address, &answer->address) != 0)
		return false;
	peer->unresolved = answer->unresolved;
	/* The way by which the peer reached us serves until the kernel has found a better one. */
	if (answer->unresolved && !answer->count)
		return false;

	bool changed = peer->mtu != answer->mtu;

	for (unsigned i = 0; i < WIRE_PATHS; i++) {
		struct sighting *old = &peer->sightings[i];
		struct sighting new = { answer->ways[i], i < answer->count, 0, seconds(now) };

		changed |= old->valid != new.valid || (new.valid && !same_way(&old->way, &new.way));
		*old = new;
	}
	peer->mtu = answer->mtu;
	mark_stale(map, peer);
	return changed;
}

void path_map_ask_again(struct path_map *map, bool only_unresolved)
{
	for (size_t i = 0; i < ARRAY_SIZE(map->peers); i++)
		if (map->peers[i].address.version && (map->peers[i].unresolved || !only_unresolved))
			map->peers[i].ask_at = 0;
}
