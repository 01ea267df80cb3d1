#include "tests/sim/grove.h"

#include <stdlib.h>

static const struct network *current;

static uint64_t virtual_clock(void)
{
	return current->now;
}

static void must(bool succeeded)
{
	if (!succeeded)
		abort();
}

static bool admits(const struct hub_guard *guard, uint32_t neighbour, uint32_t root)
{
	const struct grove *grove = container_of(guard, struct grove, guard);

	return neighbour > grove->host_count ||
	       grove->pod_of[neighbour - 1] == grove->pod_of[root - 1];
}

static void input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		  uint32_t length)
{
	const struct sim_switch *which = node->owner;

	if (which->hub)
		hub_input(which->hub, from, packet, length, node->network->now);
}

static void run(struct sim_node *node)
{
	const struct sim_switch *which = node->owner;

	if (!which->hub)
		return;
	hub_run(which->hub, node->network->now);
	network_wake(node, hub_deadline(which->hub));
}

void switch_start(struct grove *grove, struct sim_switch *which)
{
	struct transport_config config = { .id = which->node->id,
					   .connections = CONNECTIONS_DEFAULT,
					   .seed = random_next(&grove->network->random) };

	must(!hub_create(&which->hub, &config, &which->node->wire, &grove->guard));
}

void switch_kill(struct sim_switch *which)
{
	hub_destroy(which->hub);
	which->hub = NULL;
}

struct search {
	const char *name;
	uint64_t value;
};

static void match_counter(void *context, const char *name, uint64_t value)
{
	struct search *search = context;

	if (!strcmp(name, search->name))
		search->value = value;
}

uint64_t switch_counter(const struct sim_switch *which, const char *name)
{
	struct search search = { name, UINT64_MAX };

	hub_counters(which->hub, match_counter, &search);
	must(search.value != UINT64_MAX);
	return search.value;
}

void switch_plant(struct sim_switch *which, const struct tree *tree)
{
	struct planted *planted;

	must(!planted_create(&planted, tree) && !hub_add(which->hub, &planted));
	planted_destroy(planted);
}

struct grove *grove_create(uint64_t seed, unsigned hosts, unsigned switches, struct faults faults)
{
	struct network_config config = { .seed = seed,
					 .nodes = hosts + switches,
					 .planes = 1,
					 .max_packet = 1472,
					 .gbps = 10,
					 .latency = 2 * USEC,
					 .buffer_bytes = MIB,
					 .faults = faults };
	struct grove *grove = calloc(1, sizeof(*grove));

	must(grove);
	current = grove->network = network_create(&config);
	grove->guard.admits = admits;
	grove->host_count = hosts;
	grove->switch_count = switches;
	for (unsigned i = 0; i < hosts; i++) {
		host_init(&grove->hosts[i], &grove->network->nodes[i],
			  (struct transport_config){ .connections = CONNECTIONS_DEFAULT });
		host_start(&grove->hosts[i]);
	}
	for (unsigned i = 0; i < switches; i++) {
		struct sim_node *node = grove->switches[i].node = &grove->network->nodes[hosts + i];

		node->owner = &grove->switches[i];
		node->input = input;
		node->run = run;
		switch_start(grove, &grove->switches[i]);
	}
	return grove;
}

void grove_destroy(struct grove *grove)
{
	for (unsigned i = 0; i < grove->host_count; i++)
		host_stop(&grove->hosts[i]);
	for (unsigned i = 0; i < grove->switch_count; i++)
		switch_kill(&grove->switches[i]);
	network_destroy(grove->network);
	free(grove);
}

void grove_run(struct grove *grove, uint64_t duration)
{
	for (unsigned i = 0; i < grove->host_count; i++)
		host_notice(&grove->hosts[i]);
	network_run_for(grove->network, duration);
}

void circle_open(struct circle *circle, struct grove *grove, enum ttp_context_kind kind,
		 const uint32_t *nodes, unsigned count)
{
	*circle = (struct circle){
		.grove = grove,
		.definition = { .id = 7,
				.kind = kind,
				.members = circle->addresses,
				.member_count = count },
	};
	for (unsigned place = 0; place < count; place++) {
		struct ttp_endpoint *endpoint;

		must(!host_open(&grove->hosts[nodes[place] - 1], &endpoint, false, TTP_ANY_SERVICE,
				TTP_REPORT_SENDERS) &&
		     !context_create(&circle->members[place], endpoint, virtual_clock));
		circle->addresses[place] = ttp_context_address(circle->members[place]);
	}
}

void circle_define(struct circle *circle)
{
	for (unsigned place = 0; place < circle->definition.member_count; place++)
		must(!context_define(circle->members[place], &circle->definition));
}

void circle_leave(struct circle *circle, unsigned place)
{
	ttp_context_close(circle->members[place]);
	circle->members[place] = NULL;
}

void circle_kill(struct circle *circle, unsigned place)
{
	circle->members[place]->accord.has_said_farewell = true;
	circle_leave(circle, place);
}

void circle_close(struct circle *circle)
{
	for (unsigned place = 0; place < circle->definition.member_count; place++)
		circle_leave(circle, place);
}

static void shuffle(unsigned *items, unsigned count, uint64_t *random)
{
	for (unsigned left = count; random && left > 1; left--) {
		unsigned other = (unsigned)random_below(random, left), item = items[other];

		items[other] = items[left - 1];
		items[left - 1] = item;
	}
}

static const struct fork *fork_above(const struct shape *shape, unsigned item)
{
	for (const struct fork *fork = shape->forks; fork < shape->forks + shape->fork_count;
	     fork++)
		for (unsigned i = 0; i < fork->count; i++)
			if (fork->items[i] == item)
				return fork;
	return NULL;
}

static void plant_fork(const struct shape *shape, const struct circle *circle, unsigned number)
{
	const struct fork *fork = &shape->forks[number];
	const struct fork *parent = fork_above(shape, GROVE_MEMBERS + number);
	struct tree tree = { .service = shape->offer.service,
			     .generation = shape->offer.generation,
			     .context = circle->definition.id,
			     .root = circle->addresses[0].node,
			     .parent = parent ? parent->at->node->id : 0,
			     .branch_count = fork->count };

	for (unsigned i = 0; i < fork->count; i++) {
		unsigned item = fork->items[i];

		if (item < GROVE_MEMBERS)
			tree.branches[i] = (struct tree_branch){ circle->addresses[item].node,
								 circle->addresses[item].service };
		else
			tree.branches[i] = (struct tree_branch){
				shape->forks[item - GROVE_MEMBERS].at->node->id, tree.service
			};
	}
	switch_plant(fork->at, &tree);
}

bool shape_plant(struct shape *shape, const struct circle *circle, unsigned fan, uint64_t *random)
{
	struct grove *grove = circle->grove;
	unsigned queue[2 * GROVE_MEMBERS], head = 0, tail = 0, up[GROVE_SWITCHES], up_count = 0;

	for (; tail < circle->definition.member_count; tail++)
		queue[tail] = tail;
	for (unsigned i = 0; i < grove->switch_count; i++)
		if (grove->switches[i].hub)
			up[up_count++] = i;
	shuffle(queue, tail, random);
	shuffle(up, up_count, random);
	grove->last_service++;
	*shape = (struct shape){ .offer = { .service = grove->last_service,
					    .generation = grove->last_service % 3U + 1 } };
	while (tail - head > 1) {
		if (shape->fork_count == up_count)
			return false;

		struct fork *fork = &shape->forks[shape->fork_count];

		fork->at = &grove->switches[up[shape->fork_count]];
		while (fork->count < fan && head < tail)
			fork->items[fork->count++] = queue[head++];
		queue[tail++] = GROVE_MEMBERS + shape->fork_count++;
	}
	for (unsigned number = 0; number < shape->fork_count; number++)
		plant_fork(shape, circle, number);
	return true;
}

void shape_uproot(const struct shape *shape)
{
	for (const struct fork *fork = shape->forks; fork < shape->forks + shape->fork_count;
	     fork++) {
		if (fork->at->hub)
			planted_destroy(hub_remove(fork->at->hub, shape->offer.service));
		network_wake(fork->at->node, 0);
	}
}

void shape_offer(const struct shape *shape, const struct circle *circle, unsigned place)
{
	struct context_offer offer = shape->offer;

	offer.first_switch = fork_above(shape, place)->at->node->id;
	if (circle->members[place])
		accord_offer(circle->members[place], offer);
}
