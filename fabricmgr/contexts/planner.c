/* Finds a context a tree that the quotas allow, and sends it to the switches. */
#include "common/clock.h"
#include "common/seed.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/links.h"
#include "ttpd/context/tree.h"

/* Each attempt leaves out the switches on which the last would not fit. */
#define ATTEMPTS_MAX 64
/* It doubles with each tree that was not confirmed, or busy switches would never catch up. */
#define CONFIRM_TIME	 (2 * SEC)
#define DOUBLINGS_MAX	 4
#define SERVICE_STEP_MAX 32

/* A tree on its way. */
struct draft {
	const struct tree_hop *hops;
	uint32_t hop_count;
	uint32_t members[TTP_CONTEXT_MEMBERS_MAX];
	uint32_t *load;
	struct place {
		struct site *site; /* of a switch that could be given a tree */
		uint32_t parent, branch_count;
		struct holding *holding;
		struct json_object *branches;
	} places[]; /* by node, like `load` */
};

void planner_forget(struct contexts *contexts)
{
	tree_map_free(contexts->map);
	if (contexts->draft)
		free(contexts->draft->load);
	free(contexts->draft);
	contexts->map = NULL;
	contexts->draft = NULL;
}

bool planner_prepare(const struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct contexts *contexts = manager->contexts;

	if (contexts->map)
		return true;

	bool *usable = malloc(direction_count(fabric) + 1);

	for (uint32_t i = 0; usable && i < direction_count(fabric); i++)
		usable[i] = link_is_usable(manager, direction_sender(fabric, i));
	contexts->map = usable ? tree_map_new(fabric, usable) : NULL;
	free(usable);
	contexts->draft =
		calloc(1, sizeof(struct draft) + fabric->node_count * sizeof(struct place));
	if (contexts->draft)
		contexts->draft->load = calloc(fabric->node_count + 1, sizeof(uint32_t));
	if (!contexts->map || !contexts->draft || !contexts->draft->load)
		planner_forget(contexts);
	return contexts->map;
}

/* Returns false if any two talk over UDP. There are two families of addresses. */
static bool list_members(const struct fabric *fabric, const struct context *context,
			 uint32_t *members)
{
	const struct fabric_node *addressed[2];
	unsigned families = 0;

	for (uint32_t rank = 0; rank < context->size; rank++) {
		const struct fabric_node *node =
			fabric_node_by_id(fabric, context->claims[rank]->site->id);
		bool known = !*node->address;

		members[rank] = (uint32_t)(node - fabric->nodes);
		for (unsigned i = 0; i < families; i++) {
			if (node != addressed[i] && fabric_over_udp(node, addressed[i]))
				return false;
			known |= node == addressed[i];
		}
		if (!known && families < ARRAY_SIZE(addressed))
			addressed[families++] = node;
	}
	return true;
}

static void weigh_switches(const struct manager *manager, struct draft *draft)
{
	const struct fabric *fabric = manager->plan.fabric;
	uint64_t now = clock_now();

	for (uint32_t i = 0; i < fabric->node_count; i++) {
		if (!fabric->nodes[i].is_switch)
			continue;

		struct site *site = site_find(manager, fabric->nodes[i].name);

		if (site && site->heard && site->shunned_until > now)
			retry_by(manager, site->shunned_until);
		if (site && (!site->heard || site->shunned_until > now))
			site = NULL;
		draft->places[i].site = site;
		draft->load[i] = site ? site->use.trees : TREE_BARRED;
	}
}

static void count_branches(struct draft *draft, uint32_t member_count)
{
	for (uint32_t i = 0; i < draft->hop_count; i++) {
		struct place *place = &draft->places[draft->hops[i].node];

		*place = (struct place){ .site = place->site,
					 .parent = i ? draft->hops[draft->hops[i].parent].node
						     : TREE_NO_PARENT };
		if (i && place->site)
			draft->places[place->parent].branch_count++;
	}
	for (uint32_t rank = 0; rank < member_count; rank++)
		draft->places[draft->places[draft->members[rank]].parent].branch_count++;
}

/* Bars the switches that have no room for their part. Returns why, or NULL if there are none. */
static const char *bar_full(const struct fabric *fabric, const struct fabric_pod *pod,
			    const struct tenant *tenant, struct draft *draft)
{
	const char *why = NULL;

	for (uint32_t i = 0; i < draft->hop_count; i++) {
		const struct place *place = &draft->places[draft->hops[i].node];

		if (!place->site)
			continue;

		const char *passed =
			place->branch_count > TREE_BRANCHES_MAX
				? "a switch would have more than 256 members and switches beneath "
				  "it"
				: quota_passed(fabric, pod, tenant, place->site,
					       (struct use){ 1, tree_bytes(place->branch_count) });

		if (!passed)
			continue;
		draft->load[draft->hops[i].node] = TREE_BARRED;
		why = passed;
	}
	return why;
}

static enum ttp_route explain(struct tree_map *map, struct tree_wish wish, const char **why)
{
	const struct tree_hop *hops;

	wish.load = NULL;
	*why = "a switch that it needs is not connected, does not take trees, or is too old";
	if (tree_build(map, &wish, &hops))
		return TTP_ROUTE_NO_MANAGER;
	wish.as_if_links_worked = true;
	*why = "a link or switch that it needs is down, removed or drained";
	if (tree_build(map, &wish, &hops))
		return TTP_ROUTE_NO_SWITCH;
	wish.as_if_all_managed = true;
	*why = "an unmanaged switch is in the way";
	if (tree_build(map, &wish, &hops))
		return TTP_ROUTE_UNMANAGED;
	*why = "no plane of switches joins all its members";
	return TTP_ROUTE_NO_SWITCH;
}

static bool service_is_free(const struct draft *draft, uint16_t service)
{
	for (uint32_t i = 0; i < draft->hop_count; i++) {
		const struct site *site = draft->places[draft->hops[i].node].site;

		if (site && holding_find(site, service))
			return false;
	}
	return service;
}

static struct standing *new_tree(const struct manager *manager, struct tenant *tenant,
				 const struct draft *draft)
{
	tenant->last_generation = MAX(tenant->last_generation + 1, 1);
	/* By chance among the next few: an even count would show where it skips others' trees. */
	for (unsigned tried = 0; tried <= UINT16_MAX; tried++) {
		uint64_t step = tried < SERVICE_STEP_MAX ? fresh_seed() % SERVICE_STEP_MAX : tried;
		uint16_t service = (uint16_t)(tenant->last_service + 1 + step);

		if (service_is_free(draft, service)) {
			tenant->last_service = service;
			return standing_of(manager, tenant, service, tenant->last_generation);
		}
	}
	return NULL;
}

static bool send_row(const struct manager *manager, const struct context *context,
		     struct standing *tree, struct place *place, uint32_t parent)
{
	struct json_object *row = json_object_new_object();

	json_set_uint(row, "generation", tree->generation);
	json_set_uint(row, "context", context->name.id);
	json_set_uint(row, "root", context->claims[0]->site->id);
	json_set_uint(row, "parent", parent);
	/* The row is filled in further while it is in the outbox. */
	place->branches = json_object_get(json_set_array(row, "branches"));
	place->holding = standing_hold(tree, place->site, parent, place->branch_count);
	site_post(manager, place->site, "trees", tree->service, row);
	return place->holding && place->branches;
}

static bool add_branch(struct place *place, uint32_t node, uint16_t service)
{
	struct json_object *pair = json_object_new_array_ext(2);

	if (pair && !json_object_array_add(pair, json_object_new_int64(node)) &&
	    !json_object_array_add(pair, json_object_new_int(service)) &&
	    !json_object_array_add(place->branches, pair))
		return true;
	json_object_put(pair);
	return false;
}

/* A switch adds in the order of the lowest rank in each branch. */
static bool add_member(const struct fabric *fabric, struct draft *draft, struct claim *claim,
		       struct standing *tree)
{
	uint32_t child = draft->members[claim->rank], node = draft->places[child].parent;
	uint16_t service = claim->service;

	claim->tree = tree;
	claim->fresh = false;
	claim->first_switch = fabric->nodes[node].id;
	list_append(&tree->claims, &claim->in_tree);
	for (bool first = true; first && node != TREE_NO_PARENT; service = tree->service) {
		struct place *place = &draft->places[node];

		first = !json_length(place->branches);
		if (!add_branch(place, fabric->nodes[child].id, service))
			return false;
		child = node;
		node = place->parent;
	}
	return true;
}

static bool plant(const struct manager *manager, struct context *context, struct draft *draft)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct standing *tree = new_tree(manager, context->tenant, draft);
	bool done = tree;

	for (uint32_t i = 0; done && i < draft->hop_count; i++) {
		struct place *place = &draft->places[draft->hops[i].node];
		struct holding *above = i ? draft->places[place->parent].holding : NULL;

		if (above)
			above->below[above->below_count++] = fabric->nodes[draft->hops[i].node].id;
		if (place->site)
			done = send_row(manager, context, tree, place, above ? above->site->id : 0);
	}
	for (uint32_t rank = 0; done && rank < context->size; rank++)
		done = add_member(fabric, draft, context->claims[rank], tree);
	for (uint32_t i = 0; i < draft->hop_count; i++)
		json_object_put(draft->places[draft->hops[i].node].branches);
	if (done) {
		tree->deadline = clock_now() + (CONFIRM_TIME << context->unconfirmed);
		context->unconfirmed = MIN(context->unconfirmed + 1, DOUBLINGS_MAX);
		context->tenant->built++;
		list_append(&manager->contexts->planting, &tree->in_planting);
		retry_by(manager, NEVER);
	} else if (tree) {
		standing_fell(manager, tree, "the manager was out of memory");
	}
	return done;
}

enum ttp_route planner_plant(const struct manager *manager, struct context *context,
			     const struct fabric_pod *pod, const char **why)
{
	const struct fabric *fabric = manager->plan.fabric;
	const char *full = NULL;

	*why = "the manager is out of memory";
	if (!planner_prepare(manager))
		return TTP_ROUTE_REFUSED;

	struct tree_map *map = manager->contexts->map;
	struct draft *draft = manager->contexts->draft;
	const struct tree_wish wish = { .members = draft->members,
					.member_count = context->size,
					.load = draft->load };

	if (!list_members(fabric, context, draft->members)) {
		*why = "members talk over UDP, which no switch of ours forwards";
		return TTP_ROUTE_UNMANAGED;
	}
	weigh_switches(manager, draft);
	for (unsigned attempt = 0;
	     attempt < ATTEMPTS_MAX && (draft->hop_count = tree_build(map, &wish, &draft->hops));
	     attempt++) {
		count_branches(draft, context->size);
		full = bar_full(fabric, pod, context->tenant, draft);
		if (!full)
			return plant(manager, context, draft) ? TTP_ROUTE_SWITCHES
							      : TTP_ROUTE_REFUSED;
	}
	*why = full;
	return full ? TTP_ROUTE_NO_QUOTA : explain(map, wish, why);
}
