#include "tests/sim/world.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/internal.h"

bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

void host_notice(struct host *host)
{
	if (host->endpoint && is_readable(endpoint_fd(host->endpoint)))
		network_wake(host->node, 0);
}

static void input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		  uint32_t length)
{
	struct host *host = node->owner;

	if (host->endpoint)
		endpoint_input(host->endpoint, from, packet, length, node->network->now);
}

static void run(struct sim_node *node)
{
	struct host *host = node->owner;

	if (!host->endpoint)
		return;
	endpoint_wake(host->endpoint);
	endpoint_run(host->endpoint, node->network->now);
	network_wake(node, endpoint_prepare_sleep(host->endpoint));
	if (host->serve)
		host->serve(host);
	host_notice(host);
}

void host_init(struct host *host, struct sim_node *node, struct transport_config config)
{
	*host = (struct host){ .node = node, .config = config };
	host->config.id = node->id;
	node->base_only = config.base_only;
	node->owner = host;
	node->input = input;
	node->run = run;
}

void host_start(struct host *host)
{
	host->config.seed = random_next(&host->node->network->random);
	if (endpoint_create(&host->endpoint, &host->config, &host->node->wire))
		abort();
}

void host_stop(struct host *host)
{
	if (host->endpoint)
		endpoint_destroy(host->endpoint);
	host->endpoint = NULL;
}

int host_open(struct host *host, struct ttp_endpoint **endpoint, bool raw, unsigned service,
	      unsigned flags)
{
	struct library_request request = { .version = LIBRARY_VERSION,
					   .operation = LIBRARY_ATTACH,
					   .flags = raw ? LIBRARY_ATTACH_RAW : 0,
					   .service = service };
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		abort();
	endpoint_attach(host->endpoint, sockets[0], &request);
	network_wake(host->node, 0);
	return endpoint_finish_open(endpoint, sockets[1], &request, flags);
}

struct search {
	const char *name;
	bool found;
	uint64_t value;
};

static void match_counter(void *context, const char *name, uint64_t value)
{
	struct search *search = context;

	if (strcmp(name, search->name) == 0)
		*search = (struct search){ name, true, value };
}

uint64_t host_counter(const struct host *host, const char *name)
{
	struct search search = { .name = name };

	endpoint_counters(host->endpoint, match_counter, &search);
	if (!search.found)
		abort();
	return search.value;
}

static void count_connection(void *context, const struct connection_report *report UNUSED)
{
	++*(unsigned *)context;
}

unsigned host_connections(const struct host *host)
{
	unsigned count = 0;

	endpoint_connections(host->endpoint, count_connection, &count);
	return count;
}
