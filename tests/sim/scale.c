/* Crowds of senders in the simulator, for `./dev bench`. Prints one JSON object. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/traffic.h"

static double number(int argc, char **argv, int index, double fallback)
{
	return index < argc ? strtod(argv[index], NULL) : fallback;
}

int main(int argc, char **argv)
{
	bool incast = argc > 1 && strcmp(argv[1], "incast") == 0;
	unsigned nodes = (unsigned)number(argc, argv, 2, 1024);

	if ((!incast && (argc < 2 || strcmp(argv[1], "all-to-all") != 0)) || nodes < 2) {
		fprintf(stderr,
			"usage: scale incast|all-to-all [NODES [GBPS [BUFFER-KIB [LOSS]]]]\n");
		return 2;
	}
	struct network_config config = {
		.seed = 1,
		.nodes = nodes,
		.planes = 1,
		.max_packet = 1500 + FRAME_TYPE - FRAME_PACKET,
		.gbps = number(argc, argv, 3, 10),
		.latency = 2 * USEC,
		.buffer_bytes = (size_t)number(argc, argv, 4, 1024) * KIB,
		.faults.loss = number(argc, argv, 5, 0),
	};
	struct traffic *traffic = traffic_create(&config, MAX(nodes, CONNECTIONS_DEFAULT));
	unsigned receivers = incast ? 1 : nodes;
	/* All-to-all has a million connections, so its run is as short as gives each a few turns.
	 */
	double frames = incast ? 400000 : MAX(3.0 * nodes, 1e6 / nodes);
	uint64_t duration = (uint64_t)(frames * 1514 * 8 / config.gbps);

	for (unsigned from = 0; from < nodes; from++)
		for (unsigned step = 1; step < nodes; step++)
			if ((from + step) % nodes < receivers)
				traffic_start(traffic, from, (from + step) % nodes, VC_BULK);
	network_run_for(traffic->network, duration / 4);
	struct traffic_result result = traffic_measure(traffic, receivers, duration);

	printf("{\"pattern\": \"%s\", \"nodes\": %u, \"gbps\": %g, \"buffer-kib\": %zu, "
	       "\"utilisation\": %.3f, \"fairness\": %.3f, \"least-sender-share\": %.3f, "
	       "\"least-pair-share\": %.3f, \"replayed\": %.4f, \"failures\": %u}\n",
	       argv[1], nodes, config.gbps, config.buffer_bytes / KIB, result.utilisation,
	       result.fairness, result.least_sender_share, result.least_share, result.replayed,
	       result.failures);
	traffic_destroy(traffic);
	return 0;
}
