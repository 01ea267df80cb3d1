/* The order of the work, which yields to the event loop and is done in turns. */
#include <errno.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/seed.h"
#include "fabricmgr/contexts/registry.h"
#include "fabricmgr/secrets/ledger.h"

#define TURN_NS (2 * MSEC)
/* What is not urgent gets one turn this often. */
#define CALM_MS 20

void work_soon(const struct manager *manager)
{
	timer_ensure(manager->contexts->work, 0);
}

void audit_soon(const struct manager *manager)
{
	if (list_empty(&manager->contexts->trees))
		return;
	manager->contexts->audit_due = true;
	timer_ensure(manager->contexts->calm, CALM_MS);
}

void retry_by(const struct manager *manager, uint64_t time)
{
	manager->contexts->retry_at = MIN(manager->contexts->retry_at, time);
	timer_ensure(manager->contexts->calm, CALM_MS);
}

void context_touch(const struct manager *manager, struct context *context)
{
	list_move_to_end(&manager->contexts->urgent, &context->in_queue);
	work_soon(manager);
}

struct tenant *tenant_find(const struct manager *manager, const char *pod)
{
	struct tenant *tenant;

	HASH_FIND_STR(manager->contexts->tenants, pod, tenant);
	return tenant;
}

struct tenant *tenant_of(const struct manager *manager, const char *pod)
{
	struct tenant *tenant = tenant_find(manager, pod);

	if (tenant || !(tenant = calloc(1, sizeof(*tenant))))
		return tenant;

	uint64_t chance = fresh_seed();

	tenant->last_generation = (uint32_t)chance >> 2;
	tenant->last_service = (uint16_t)(chance >> 32);
	snprintf(tenant->name, sizeof(tenant->name), "%s", pod);
	HASH_ADD_STR(manager->contexts->tenants, name, tenant);
	return tenant;
}

/* Its members' claims have gone already. */
static void free_tenant(const struct manager *manager, struct tenant *tenant)
{
	struct standing *tree, *next;

	HASH_ITER(hh, tenant->trees, tree, next)
		standing_fell(manager, tree, "");
	HASH_DEL(manager->contexts->tenants, tenant);
	free(tenant);
}

bool pod_has_keys(const struct manager *manager, const struct fabric_pod *pod)
{
	const struct keyring *ring =
		&ledger_of(manager->plan.ledger, manager->plan.fabric, pod)->ring;

	return pod->encrypt || ring->count || ring->strict;
}

/* The newest first, since those give way to a lowered quota. */
static void doubt_all(const struct manager *manager)
{
	struct list *trees = &manager->contexts->trees;

	manager->contexts->audit_due = false;
	for (struct list *at = trees->prev; at != trees; at = at->prev)
		standing_doubt(manager, container_of(at, struct standing, in_all));
}

/* Trees and contexts take turns, so that a rebuild need not wait until all are checked. */
static void on_work(UNUSED evutil_socket_t fd, UNUSED short what, void *argument)
{
	struct manager *manager = argument;
	struct contexts *contexts = manager->contexts;
	uint64_t end = clock_now() + TURN_NS;

	while (!list_empty(&contexts->doubtful) || !list_empty(&contexts->urgent)) {
		if (!list_empty(&contexts->doubtful))
			standing_check(manager,
				       list_first(&contexts->doubtful, struct standing, in_doubt));
		if (!list_empty(&contexts->urgent))
			context_settle(manager,
				       list_first(&contexts->urgent, struct context, in_queue));
		if (clock_now() >= end) {
			work_soon(manager);
			break;
		}
	}
	sites_send(manager);
}

static void retry(struct manager *manager, uint64_t now)
{
	struct contexts *contexts = manager->contexts;
	struct list turn;

	if (now >= contexts->retry_at) {
		contexts->retry_at = NEVER;
		list_splice(&contexts->retrying, &contexts->waiting);
	}
	list_init(&turn);
	list_splice(&turn, &contexts->retrying);
	while (!list_empty(&turn) && clock_now() < now + TURN_NS)
		context_settle(manager, list_first(&turn, struct context, in_queue));
	/* Those that had no turn go before those that want another. */
	list_splice(&turn, &contexts->retrying);
	list_splice(&contexts->retrying, &turn);
}

static void on_calm(UNUSED evutil_socket_t fd, UNUSED short what, void *argument)
{
	struct manager *manager = argument;
	struct contexts *contexts = manager->contexts;
	uint64_t now = clock_now();

	if (contexts->audit_due)
		doubt_all(manager);
	list_for_each(tree, &contexts->planting, struct standing, in_planting)
		if (now >= tree->deadline)
			standing_doubt(manager, tree);
	retry(manager, now);
	if (contexts->retry_at != NEVER || !list_empty(&contexts->retrying) ||
	    !list_empty(&contexts->planting))
		timer_ensure(contexts->calm, CALM_MS);
}

void contexts_review(const struct manager *manager)
{
	if (!manager->contexts)
		return;
	planner_forget(manager->contexts);
	doubt_all(manager);
	if (!list_empty(&manager->contexts->waiting))
		retry_by(manager, 0);
}

void contexts_reconfigure(struct manager *manager)
{
	struct tenant *tenant, *next;

	sites_reconfigure(manager);
	HASH_ITER(hh, manager->contexts->tenants, tenant, next)
		if (!fabric_pod(manager->plan.fabric, tenant->name))
			free_tenant(manager, tenant);
	contexts_review(manager);
}

int contexts_open(struct manager *manager)
{
	struct contexts *contexts = manager->contexts = calloc(1, sizeof(*contexts));

	if (!contexts)
		return -ENOMEM;
	list_init(&contexts->trees);
	list_init(&contexts->planting);
	list_init(&contexts->doubtful);
	list_init(&contexts->mail);
	list_init(&contexts->urgent);
	list_init(&contexts->waiting);
	list_init(&contexts->retrying);
	contexts->retry_at = NEVER;
	contexts->work = evtimer_new(manager->base, on_work, manager);
	contexts->calm = evtimer_new(manager->base, on_calm, manager);
	return contexts->work && contexts->calm ? 0 : -ENOMEM;
}

/* The sites go first, so no switch is told to give a tree up. */
void contexts_close(struct manager *manager)
{
	struct contexts *contexts = manager->contexts;
	struct tenant *tenant, *next;

	if (!contexts)
		return;
	sites_free(manager);
	HASH_ITER(hh, contexts->tenants, tenant, next)
		free_tenant(manager, tenant);
	planner_forget(contexts);
	if (contexts->work)
		event_free(contexts->work);
	if (contexts->calm)
		event_free(contexts->calm);
	free(contexts);
	manager->contexts = NULL;
}
