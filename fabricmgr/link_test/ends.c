/* Which two ports take part in a link test, or why none can. */
#include <errno.h>
#include <stdio.h>

#include "fabricmgr/link_test/link_test.h"

/* One worker sends and checks all of a node's tests, beside its traffic. */
#define TESTS_PER_NODE 4

static int check_free(const struct link_test *test, const struct fabric_port *port,
		      struct fabric_error *error)
{
	unsigned on_node = 0;

	list_for_each(job, &test->job.manager->jobs, struct job, in_manager) {
		const struct link_test *other = link_test_of(job);

		for (int side = 0; other && other != test && side < 2; side++) {
			if (strcmp(other->ends[side].node, port->node_name) != 0)
				continue;
			on_node++;
			if (strcmp(other->ends[side].port, port->name) != 0)
				continue;
			fabric_fail(
				error, "%s:%s is busy with %s's test of link %s; wait for its end",
				port->node_name, port->name, restconf_user(job->call), other->link);
			return -EBUSY;
		}
	}
	if (on_node < TESTS_PER_NODE)
		return 0;
	fabric_fail(error, "%s takes part in %d link tests already; wait for one to end",
		    port->node_name, TESTS_PER_NODE);
	return -EBUSY;
}

static int take_port(struct link_test *test, int side, const struct fabric_port *port,
		     struct fabric_error *error)
{
	const struct node *node = nodes_find(test->job.manager, port->node_name);
	struct test_end *end = &test->ends[side];

	if (!node || !node->connection) {
		fabric_fail(error,
			    "%s is not connected to the manager; start its ttpd, and test again",
			    port->node_name);
		return -EBUSY;
	}
	int err = check_free(test, port, error);

	if (err)
		return err;
	*end = (struct test_end){ .id = port->node->id, .index = port->index };
	memcpy(end->node, port->node_name, sizeof(end->node));
	memcpy(end->port, port->name, sizeof(end->port));
	return 0;
}

static int take_partner(struct link_test *test, const struct fabric_port *own,
			const struct fabric_port *partner, struct fabric_error *error)
{
	int err = take_port(test, !test->own_side, partner, error);

	if (err)
		return err;
	memcpy(test->partner, partner->link->name, sizeof(test->partner));
	test->over_udp = fabric_over_udp(own->node, partner->node);
	return 0;
}

static bool could_partner(const struct fabric_port *own, const struct fabric_port *other)
{
	return other != own && other->node->managed && other->far->node == own->far->node;
}

static bool choose_partner(struct link_test *test, const struct fabric_port *own)
{
	const struct fabric_node *via = own->far->node;
	uint32_t first = 0;

	/* Each link begins at its neighbour, so that tests of many links spread over the switch. */
	while (via->ports[first] != own->far)
		first++;
	for (uint32_t i = 1; i < via->port_count; i++) {
		const struct fabric_port *other = via->ports[(first + i) % via->port_count]->far;
		enum link_state state = link_status(test->job.manager, other->link)->state;
		struct fabric_error ignored = { 0 };

		if (could_partner(own, other) && (state == LINK_UP || state == LINK_STANDBY) &&
		    strcmp(other->link->name, test->partner) != 0 &&
		    !take_partner(test, own, other, &ignored))
			return true;
	}
	return false;
}

static int find_partner(struct link_test *test, const struct fabric_port *own, const char *name,
			struct fabric_error *error)
{
	if (!name && choose_partner(test, own))
		return 0;
	if (!name) {
		fabric_fail(
			error,
			"%s is unmanaged, so the test needs another of its links that leads to a "
			"ttpd, is up, and is in no test; bring one up, or name one as the partner",
			test->via);
		return -EBUSY;
	}
	const struct fabric_link *link =
		fabric_need_link(test->job.manager->plan.fabric, name, error);

	if (!link)
		return -ENOENT;
	test->partner_named = true;
	for (int side = 0; side < 2; side++)
		if (could_partner(own, &link->ends[side]))
			return take_partner(test, own, &link->ends[side], error);
	return fabric_fail(error, "the partner must be another link between %s and a managed node",
			   test->via);
}

int test_find_ends(struct link_test *test, const char *name, const char *partner,
		   struct fabric_error *error)
{
	const struct manager *manager = test->job.manager;
	const struct fabric_link *link = fabric_need_link(manager->plan.fabric, name, error);
	char reason[LINK_TEXT_MAX];

	if (!link)
		return -ENOENT;
	memcpy(test->link, link->name, sizeof(test->link));
	test->own_side = !link->ends[0].node->managed;

	const struct fabric_port *own = &link->ends[test->own_side];
	const struct fabric_node *far = own->far->node;

	if (!own->node->managed)
		return fabric_fail(
			error, "no ttpd runs at either end of link %s; use the devices' own tools",
			name);
	if (!far->managed && !far->is_switch)
		return fabric_fail(error,
				   "%s is an unmanaged endpoint, which cannot count test frames; "
				   "'ttpcli link show %s' has the error counters of %s's NIC",
				   far->name, name, own->node_name);
	if (far->managed && partner)
		return fabric_fail(error, "both ends of link %s run ttpd, so it needs no partner",
				   name);
	if (link_status(manager, link)->state == LINK_MISWIRED) {
		fabric_fail(error,
			    "link %s is miswired: %s; correct the cable or the configuration first",
			    name, link_reason(manager, link, reason));
		return -EBUSY;
	}
	int err = take_port(test, test->own_side, own, error);

	if (err)
		return err;
	if (far->managed)
		return take_port(test, !test->own_side, own->far, error);
	memcpy(test->via, far->name, sizeof(test->via));
	return find_partner(test, own, partner, error);
}

bool test_change_partner(struct link_test *test)
{
	const struct fabric_link *link = fabric_link(test->job.manager->plan.fabric, test->link);
	const struct fabric_port *own = link ? &link->ends[test->own_side] : NULL;
	const struct test_end *end = &test->ends[test->own_side];
	char failed[sizeof(test->partner)];

	memcpy(failed, test->partner, sizeof(failed));
	if (!own || strcmp(own->node_name, end->node) != 0 || strcmp(own->name, end->port) != 0 ||
	    !choose_partner(test, own))
		return false;
	memcpy(test->failed_partner, failed, sizeof(failed));
	return true;
}
