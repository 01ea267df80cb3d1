#include "fabricmgr/restconf/demand.h"

#include <string.h>

static const struct path_step *step_of(const struct path *path, const struct lysc_node *schema)
{
	for (const struct path_step *step = path->steps; step < path->steps + path->length; step++)
		if (step->schema == schema)
			return step;
	return NULL;
}

bool demand_covers(const struct restconf_demand *demand, const struct lysc_node *schema)
{
	const struct lysc_node *target = path_schema(demand->path), *above = schema;
	bool named = !demand->fields;

	if (step_of(demand->path, schema))
		return true;
	for (; above && above != target; above = above->parent)
		named = named || fields_name(demand->fields, above);
	return above == target && (named || fields_below(demand->fields, schema));
}

bool demand_covers_entry(const struct restconf_demand *demand, const struct lysc_node *list,
			 const char *key, const char *second_key)
{
	const struct path_step *step = step_of(demand->path, list);
	const struct lyd_node *asked = step && step->probe ? lyd_child(step->probe) : NULL;

	return !asked || (!strcmp(lyd_get_value(asked), key) &&
			  (!second_key || !strcmp(lyd_get_value(asked->next), second_key)));
}
