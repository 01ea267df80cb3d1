#include "fabricmgr/waiters.h"

#include <errno.h>

#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"
#include "fabricmgr/route/impact.h"

/* A former member of a pod that has lost one. A pod's members stand together. */
struct member {
	char name[FABRIC_NAME_MAX + 1];
	uint32_t pod, new_pod; /* numbers that tell pods apart; 0 for none */
	bool left;
	bool enforces;
};

struct waiter {
	struct manager *manager;
	struct restconf_call *call;
	struct lyd_node *output;
	uint32_t revision;
	struct member *members;
	uint32_t member_count;
	struct event *deadline;
	struct list in_waiters;
};

struct waiters {
	struct list all; /* oldest first, so in the order of their revisions */
	struct event *check;
};

static void destroy(struct waiter *waiter)
{
	list_remove(&waiter->in_waiters);
	if (waiter->deadline)
		event_free(waiter->deadline);
	lyd_free_all(waiter->output);
	free(waiter->members);
	free(waiter);
}

static bool has_applied(const struct waiter *waiter, const char *name)
{
	return node_has_applied(nodes_find(waiter->manager, name), waiter->revision);
}

static bool first_switches_enforce(const struct waiter *waiter, const char *name)
{
	const struct fabric_node *node = fabric_node(waiter->manager->plan.fabric, name);

	/* UDP goes around the switches. */
	if (!node || node->address[0])
		return false;
	for (uint32_t i = 0; i < node->port_count; i++) {
		const struct fabric_node *far = node->ports[i]->far->node;

		if (!far->is_switch || !far->managed || !has_applied(waiter, far->name))
			return false;
	}
	return true;
}

/* One that stays must refuse the leaver. Of two that both leave, either will do. */
static bool is_parted(const struct member *leaver, const struct member *other)
{
	if (other == leaver || other->enforces)
		return true;
	return other->left &&
	       (leaver->enforces || (leaver->new_pod && leaver->new_pod == other->new_pod));
}

static void list_unenforced(struct waiter *waiter)
{
	struct member *members = waiter->members, *end = members + waiter->member_count;
	struct member *pod = members;

	for (struct member *member = members; member < end; member++)
		member->enforces = has_applied(waiter, member->name);
	for (struct member *member = members; member < end; member++) {
		bool parted = true;

		if (member->pod != pod->pod)
			pod = member;
		for (const struct member *other = pod;
		     member->left && parted && other < end && other->pod == pod->pod; other++)
			parted = is_parted(member, other);
		if (!parted && !first_switches_enforce(waiter, member->name))
			output_string(waiter->output, "unenforced", member->name);
	}
}

static void finish(struct waiter *waiter)
{
	const struct manager *manager = waiter->manager;
	const struct fabric *fabric = manager->plan.fabric;

	output_uint(waiter->output, "revision", waiter->revision);
	for (const struct node *node = nodes_first(manager); node; node = node->hh.next)
		if (node->connection && !node_has_applied(node, waiter->revision))
			output_string(waiter->output, "late", node->name);
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		const struct node *node = nodes_find(manager, fabric->nodes[i].name);

		if (fabric->nodes[i].managed && !(node && node->connection) &&
		    !node_has_applied(node, waiter->revision))
			output_string(waiter->output, "away", fabric->nodes[i].name);
	}
	if (waiter->member_count)
		list_unenforced(waiter);
	restconf_done(waiter->call, waiter->output);
	waiter->output = NULL;
	destroy(waiter);
}

/* There is no point in waiting for a node that is away, or has refused its slice. */
static bool must_wait(const struct manager *manager, uint32_t revision)
{
	for (const struct node *node = nodes_first(manager); node; node = node->hh.next)
		if ((node->stale_tables || node->awaiting_ack) && !node_has_applied(node, revision))
			return true;
	return false;
}

static void on_check(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct manager *manager = context;

	list_for_each(waiter, &manager->waiters->all, struct waiter, in_waiters) {
		if (must_wait(manager, waiter->revision))
			break;
		finish(waiter);
	}
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *waiter)
{
	finish(waiter);
}

void waiters_poke(struct manager *manager)
{
	if (!list_empty(&manager->waiters->all))
		timer_ensure(manager->waiters->check, 0);
}

static int note_pod(struct waiter *waiter, const struct fabric_pod *pod, uint32_t number)
{
	const struct fabric *now = waiter->manager->plan.fabric;
	struct member *members = reallocarray(
		waiter->members, waiter->member_count + pod->member_count, sizeof(*members));

	if (!members)
		return -ENOMEM;
	waiter->members = members;
	for (uint32_t i = 0; i < pod->member_count; i++) {
		const struct fabric_node *node = fabric_node(now, pod->members[i]->name);
		struct member *member = &members[waiter->member_count++];

		*member = (struct member){
			.pod = number,
			.new_pod = node && node->pod ? (uint32_t)(node->pod - now->pods) + 1 : 0,
			.left = !impact_stays(pod->members[i], now),
		};
		memcpy(member->name, pod->members[i]->name, sizeof(member->name));
	}
	return 0;
}

static int prepare(struct waiter *waiter, const struct fabric *before, uint32_t timeout_ms)
{
	for (uint32_t i = 0; before && i < before->pod_count; i++)
		if (impact_lost(&before->pods[i], waiter->manager->plan.fabric) &&
		    note_pod(waiter, &before->pods[i], i + 1))
			return -ENOMEM;
	waiter->deadline = evtimer_new(waiter->manager->base, on_deadline, waiter);
	if (!waiter->deadline)
		return -ENOMEM;
	/* Validating and storing took time that the loop's cached clock has not seen. */
	event_base_update_cache_time(waiter->manager->base);
	timer_ensure(waiter->deadline, timeout_ms);
	return 0;
}

void waiters_add(struct manager *manager, struct restconf_call *call, struct lyd_node *output,
		 const struct fabric *before, uint32_t timeout_ms)
{
	struct waiter *waiter = malloc(sizeof(*waiter));

	if (waiter) {
		*waiter = (struct waiter){ .manager = manager,
					   .call = call,
					   .output = output,
					   .revision = manager->stored.revision };
		list_append(&manager->waiters->all, &waiter->in_waiters);
	}
	if (waiter && !prepare(waiter, before, timeout_ms)) {
		waiters_poke(manager);
		return;
	}
	if (waiter)
		destroy(waiter);
	else
		lyd_free_all(output);
	restconf_fail(call, RESTCONF_OPERATION_FAILED, NULL,
		      "revision %u is stored, but there is no memory to wait for the nodes",
		      manager->stored.revision);
}

int waiters_open(struct manager *manager)
{
	struct waiters *waiters = manager->waiters = calloc(1, sizeof(*waiters));

	if (!waiters)
		return -ENOMEM;
	list_init(&waiters->all);
	waiters->check = evtimer_new(manager->base, on_check, manager);
	return waiters->check ? 0 : -ENOMEM;
}

void waiters_close(struct manager *manager)
{
	struct waiters *waiters = manager->waiters;

	if (!waiters)
		return;
	list_for_each(waiter, &waiters->all, struct waiter, in_waiters)
		destroy(waiter);
	if (waiters->check)
		event_free(waiters->check);
	free(waiters);
}
