#include "tests/fuzz/crew_host.h"

#include "tests/fuzz/fuzz.h"
#include "ttpd/crew/crew.h"

#define WORKERS 2

static struct crew crew;

static void input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		  uint32_t length)
{
	const struct host *host = node->owner;

	endpoint_input(endpoint_part(host->endpoint, crew_owner(WORKERS, from->peer)), from, packet,
		       length, node->network->now);
}

/* Neither rings the other's bell, so both are asked for their deadlines after both have run. */
static void run(struct sim_node *node)
{
	struct host *host = node->owner;

	for (unsigned worker = 0; worker < WORKERS; worker++) {
		endpoint_wake(endpoint_part(host->endpoint, worker));
		if (endpoint_run(endpoint_part(host->endpoint, worker), node->network->now))
			network_wake(node, 0);
	}
	for (unsigned worker = 0; worker < WORKERS; worker++)
		network_wake(node, endpoint_prepare_sleep(endpoint_part(host->endpoint, worker)));
	host_notice(host);
}

void crew_host_start(struct host *host)
{
	struct wire *const wires[WORKERS] = { &host->node->wire, &host->node->wire };

	crew_init(&crew, WORKERS);
	for (unsigned worker = 0; worker < WORKERS; worker++)
		crew.members[worker].last_awake = true;
	require(!endpoint_create_parts(&host->endpoint, &host->config, wires, &crew));
	host->node->input = input;
	host->node->run = run;
}
