#include "fabricmgr/route/impact.h"

#include <stdio.h>
#include <string.h>

bool impact_stays(const struct fabric_node *member, const struct fabric *after)
{
	const struct fabric_node *node = fabric_node(after, member->name);

	return node && node->id == member->id && !strcmp(node->pod_name, member->pod_name);
}

bool impact_lost(const struct fabric_pod *pod, const struct fabric *after)
{
	for (uint32_t i = 0; i < pod->member_count; i++)
		if (!impact_stays(pod->members[i], after))
			return true;
	return false;
}

static unsigned ways_between(const struct plan *plan, const struct fabric_node *a,
			     const struct fabric_node *b)
{
	return fabric_over_udp(a, b) ? 1 : routes_ways(plan->ideal, a, b);
}

static void count_pair(struct impact *impact, const struct fabric_node *a,
		       const struct fabric_node *b, unsigned had, unsigned has)
{
	if (has >= had)
		return;
	if (!has && !impact->pairs_cut++)
		snprintf(impact->example, sizeof(impact->example), "%s and %s lose their last path",
			 a->name, b->name);
	if (has && !impact->pairs_reduced++ && !impact->pairs_cut)
		snprintf(impact->example, sizeof(impact->example),
			 "%s and %s go from %u paths to %u", a->name, b->name, had, has);
}

struct impact impact_on(const struct fabric_pod *pod, const struct plan *before,
			const struct plan *after)
{
	const struct fabric_node *was[POD_MEMBERS_MAX], *is[POD_MEMBERS_MAX];
	struct impact impact = { 0 };
	uint32_t count = 0;

	for (uint32_t i = 0; i < pod->member_count; i++) {
		if (!impact_stays(pod->members[i], after->fabric))
			continue;
		was[count] = pod->members[i];
		is[count] = fabric_node(after->fabric, was[count]->name);
		count++;
	}
	impact.lost_members = pod->member_count - count;
	for (uint32_t i = 0; i < count && after->ideal; i++)
		for (uint32_t j = i + 1; j < count; j++)
			count_pair(&impact, was[i], was[j], ways_between(before, was[i], was[j]),
				   ways_between(after, is[i], is[j]));
	return impact;
}
