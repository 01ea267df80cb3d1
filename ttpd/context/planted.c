/* A tree in a hub: its junction, and the edges that lead to it. */
#include <errno.h>
#include <stdlib.h>

#include "ttpd/context/intake.h"
#include "ttpd/context/outlet.h"

int planted_create(struct planted **created, const struct tree *tree)
{
	if (!tree->service || !tree->branch_count || tree->branch_count > TREE_BRANCHES_MAX)
		return -EINVAL;

	uint32_t edge_count = tree->branch_count + (tree->parent != 0);
	struct planted *planted = calloc(1, sizeof(*planted) + edge_count * sizeof(struct edge));

	if (!planted ||
	    junction_init(&planted->junction, tree->branch_count, tree->context, !tree->parent)) {
		free(planted);
		return -ENOMEM;
	}
	junction_reset(&planted->junction, tree->generation);
	planted->service = tree->service;
	planted->root = tree->root;
	planted->edge_count = edge_count;
	for (uint32_t side = 0; side < edge_count; side++)
		planted->edges[side] = (struct edge){
			.planted = planted,
			.far = side < tree->branch_count
				       ? tree->branches[side]
				       : (struct tree_branch){ tree->parent, tree->service },
		};
	*created = planted;
	return 0;
}

void planted_destroy(struct planted *planted)
{
	if (planted)
		junction_destroy(&planted->junction);
	free(planted);
}

struct edge *planted_find_edge(const struct hub *hub, uint16_t service, struct tree_branch from)
{
	struct planted *planted = hub->by_service[service];

	if (!planted || planted->broken ||
	    !hub->guard->admits(hub->guard, from.node, planted->root))
		return NULL;
	for (struct edge *edge = planted->edges; edge < planted->edges + planted->edge_count;
	     edge++)
		if (edge->far.node == from.node && edge->far.service == from.service)
			return edge->had_intake ? NULL : edge;
	return NULL;
}

bool planted_is_admitted(const struct hub *hub, const struct planted *planted)
{
	for (uint32_t side = 0; side < planted->edge_count; side++)
		if (planted->edges[side].had_outlet &&
		    !hub->guard->admits(hub->guard, planted->edges[side].far.node, planted->root))
			return false;
	return true;
}

void planted_accept(struct hub *hub, struct edge *edge)
{
	struct planted *planted = edge->planted;
	struct junction *junction = &planted->junction;
	enum junction_news news = junction_accept(junction, edge_side(edge), &hub->tally);

	if (news == NEWS_FOR_PARENT)
		outlet_wake(hub, &planted->edges[junction_parent(junction)]);
	else if (news == NEWS_FOR_BRANCHES)
		for (uint32_t branch = 0; branch < junction->branch_count; branch++)
			outlet_wake(hub, &planted->edges[branch]);
}

void planted_close(struct hub *hub, struct planted *planted)
{
	planted->broken = true;
	for (struct edge *edge = planted->edges; edge < planted->edges + planted->edge_count;
	     edge++) {
		if (edge->intake)
			intake_close(hub, edge->intake);
		if (edge->outlet)
			outlet_close(hub, edge->outlet);
	}
}

void planted_break(struct hub *hub, struct planted *planted)
{
	hub->counters[HUB_TREES_BROKEN] += !planted->broken;
	planted_close(hub, planted);
}
