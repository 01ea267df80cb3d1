#include "ttpd/path_map.h"

#include "common/util.h"
#include "ttpd/path_choice.h"

#define ASK_INTERVAL (1 * SEC)
/* A peer that has only knocked is answered the way it came, so a flood costs the kernel nothing. */
#define ASK_DELAY   (20 * MSEC)
#define WAY_MTU_MIN 1100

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
	*peer = (struct peer_paths){ .id = id,
				     .seen_s = path_map_seconds(now) + 1,
				     .ask_at = NEVER };
	return peer;
}

static void mark_stale(const struct path_map *map, struct peer_paths *peer)
{
	peer->epoch = map->epoch - 1;
}

static struct peer_paths *routed(struct path_map *map, uint32_t id, uint64_t now)
{
	struct peer_paths *peer = map->last = find_or_add(map, id, now);

	if (unlikely(peer->epoch != map->epoch))
		path_choice_route(map, peer, now);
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

	peer->seen_s = path_map_seconds(now) + 1;
	for (unsigned i = 0; i < WIRE_PATHS; i++) {
		struct sighting *sighting = &peer->sightings[i];

		if (sighting->valid && way_equal(&sighting->way, way)) {
			sighting->at_s = path_map_seconds(now);
			sighting->mtu = mtu ? mtu : sighting->mtu;
			return;
		}
		if (!sighting->valid && !free_place)
			free_place = sighting;
	}
	if (free_place) {
		*free_place = (struct sighting){ *way, true, mtu, path_map_seconds(now) };
		mark_stale(map, peer);
	}
}

static uint8_t path_back(const struct peer_paths *peer, const struct way *way, uint8_t path)
{
	uint16_t exact = 0, by_port = 0;

	for_each_bit(number, peer->route.paths) {
		by_port |= (uint16_t)((peer->ways[number].port == way->port) << number);
		exact |= (uint16_t)(way_equal(&peer->ways[number], way) << number);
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
		path_choice_route(map, peer, now);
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
	peer->way_mtu_s = path_map_seconds(now);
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
		struct sighting new = { answer->ways[i], i < answer->count, 0,
					path_map_seconds(now) };

		changed |=
			old->valid != new.valid || (new.valid && !way_equal(&old->way, &new.way));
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
