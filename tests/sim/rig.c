#include "tests/sim/rig.h"

#include <stdlib.h>
#include <string.h>

int rig_setup(void **state)
{
	struct network_config config = { .seed = 1,
					 .nodes = RIG_NODES,
					 .silent_nodes = 1,
					 .planes = 1,
					 .max_packet = 1472,
					 .gbps = 10,
					 .latency = 2 * USEC,
					 .buffer_bytes = MIB };
	struct rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		return -1;
	rig->network = network_create(&config);
	for (unsigned i = 0; i < RIG_NODES; i++) {
		host_init(&rig->hosts[i], &rig->network->nodes[i],
			  (struct transport_config){ .connections = CONNECTIONS_DEFAULT });
		host_start(&rig->hosts[i]);
	}
	*state = rig;
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 0; i < rig->endpoint_count; i++)
		ttp_close(rig->endpoints[i]);
	for (unsigned i = 0; i < RIG_NODES; i++)
		host_stop(&rig->hosts[i]);
	network_destroy(rig->network);
	free(rig);
	return 0;
}

struct ttp_endpoint *rig_open(struct rig *rig, uint32_t node, uint16_t service, unsigned flags)
{
	struct ttp_endpoint **endpoint = &rig->endpoints[rig->endpoint_count++];

	assert_in_range(rig->endpoint_count, 1, RIG_ENDPOINTS);
	assert_int_equal(host_open(&rig->hosts[node - 1], endpoint, false, service, flags), 0);
	return *endpoint;
}

void rig_close(struct rig *rig, struct ttp_endpoint *endpoint)
{
	for (unsigned i = 0; i < rig->endpoint_count; i++)
		if (rig->endpoints[i] == endpoint)
			rig->endpoints[i] = NULL;
	ttp_close(endpoint);
}

void rig_run(struct rig *rig, uint64_t duration)
{
	for (unsigned i = 0; i < RIG_NODES; i++)
		host_notice(&rig->hosts[i]);
	network_run_for(rig->network, duration);
}

void send_text(struct ttp_endpoint *endpoint, struct ttp_address to, const char *text)
{
	assert_int_equal(ttp_send(endpoint, to, text, strlen(text), 0), 0);
}

void expect_text(struct ttp_endpoint *endpoint, const char *text)
{
	char buffer[64];

	assert_int_equal(ttp_recv(endpoint, buffer, sizeof(buffer), NULL, 0, 0), strlen(text));
	assert_memory_equal(buffer, text, strlen(text));
}

ssize_t try_receive(struct ttp_endpoint *endpoint, struct ttp_message *message)
{
	char buffer[64];

	return ttp_recv(endpoint, buffer, sizeof(buffer), message, 0, 0);
}
