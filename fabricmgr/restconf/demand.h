/* What a request for state can show, so that a backend need not build the rest. */
#pragma once

#include "fabricmgr/restconf/path.h"
#include "fabricmgr/restconf/query.h"

struct restconf_demand {
	const struct path *path;
	const struct fields *fields; /* NULL if the request names none */
};

/* Whether such a node, or something below it, can be in the reply. Keys are not asked about. */
bool demand_covers(const struct restconf_demand *demand, const struct lysc_node *schema);
/* Whether the entry of this list with these keys is asked for. `second_key` may be NULL. */
bool demand_covers_entry(const struct restconf_demand *demand, const struct lysc_node *list,
			 const char *key, const char *second_key);
