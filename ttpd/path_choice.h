/* Works out a peer's paths, which the path map then keeps until something changes. */
#pragma once

#include "ttpd/path_map.h"

/* Sets the peer's ways, route and error for the map's epoch, from whichever source it has. */
void path_choice_route(const struct path_map *map, struct peer_paths *peer, uint64_t now);
