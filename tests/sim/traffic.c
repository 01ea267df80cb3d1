#include "tests/sim/traffic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct station *station_of(struct transport_user *user)
{
	return container_of(user, struct station, user);
}

static uint32_t fill(struct transport_user *user UNUSED, struct peer *peer UNUSED,
		     unsigned vc UNUSED, uint8_t *payload, uint32_t room, bool *more)
{
	payload[0] = 1;
	*more = true;
	return room;
}

static void deliver(struct transport_user *user, struct peer *peer, unsigned vc,
		    const uint8_t *payload UNUSED, uint32_t length)
{
	station_of(user)->received[peer_node(peer) - 1] += length;
	station_of(user)->received_on[vc] += length;
}

static void restarted(struct transport_user *user, struct peer *peer UNUSED)
{
	station_of(user)->failures++;
}

static void failed(struct transport_user *user, struct peer *peer UNUSED, int error UNUSED)
{
	station_of(user)->failures++;
}

static void input(struct sim_node *node, const struct wire_address *from, const uint8_t *packet,
		  uint32_t length)
{
	struct station *station = node->owner;

	transport_input(station->transport, from, packet, length, node->network->now);
}

static void run(struct sim_node *node)
{
	struct station *station = node->owner;

	transport_run(station->transport, node->network->now);
	network_wake(node, transport_deadline(station->transport));
}

struct traffic *traffic_create(const struct network_config *config, uint32_t connections)
{
	struct traffic *traffic = calloc(1, sizeof(*traffic));

	if (!traffic || !(traffic->stations = calloc(config->nodes, sizeof(*traffic->stations))))
		abort();
	traffic->network = network_create(config);
	for (unsigned i = 0; i < config->nodes; i++) {
		struct station *station = &traffic->stations[i];
		struct sim_node *node = &traffic->network->nodes[i];
		struct transport_config settings = { .id = node->id,
						     .connections = connections,
						     .seed = random_next(
							     &traffic->network->random) };

		station->user = (struct transport_user){
			.fill = fill, .deliver = deliver, .restarted = restarted, .failed = failed
		};
		station->node = node;
		station->received = calloc(config->nodes, sizeof(*station->received));
		if (!station->received ||
		    transport_create(&station->transport, &settings, &node->wire, &station->user))
			abort();
		node->owner = station;
		node->input = input;
		node->run = run;
	}
	return traffic;
}

void traffic_destroy(struct traffic *traffic)
{
	for (unsigned i = 0; i < traffic->network->config.nodes; i++) {
		transport_destroy(traffic->stations[i].transport);
		free(traffic->stations[i].received);
	}
	network_destroy(traffic->network);
	free(traffic->stations);
	free(traffic);
}

void traffic_start(struct traffic *traffic, unsigned from, unsigned to, unsigned vc)
{
	struct station *station = &traffic->stations[from];
	struct peer *peer;

	if (transport_peer(station->transport, to + 1, &peer, traffic->network->now))
		abort();
	peer_hold(peer, station);
	transport_wake(station->transport, peer, vc);
	network_wake(station->node, 0);
}

struct tally {
	const char *name;
	uint64_t sum;
};

static void add_counter(void *context, const char *name, uint64_t value)
{
	struct tally *tally = context;

	tally->sum += strcmp(name, tally->name) ? 0 : value;
}

uint64_t traffic_counter(const struct traffic *traffic, const char *name)
{
	struct tally tally = { .name = name };

	for (unsigned i = 0; i < traffic->network->config.nodes; i++)
		transport_counters(traffic->stations[i].transport, add_counter, &tally);
	return tally.sum;
}

static void judge_shares(const struct traffic *traffic, unsigned receivers, double capacity,
			 struct traffic_result *result)
{
	double sum = 0, squares = 0, least = INFINITY, least_sender = INFINITY, pairs = 0;

	for (unsigned from = 0; from < traffic->network->config.nodes; from++) {
		double sent = 0, targets = 0;

		for (unsigned to = 0; to < receivers; to++) {
			double bytes = (double)traffic->stations[to].received[from];

			if (to == from)
				continue;
			sent += bytes;
			squares += bytes * bytes;
			least = fmin(least, bytes);
			targets++;
		}
		if (targets > 0)
			least_sender = fmin(least_sender, sent / targets);
		sum += sent;
		pairs += targets;
	}
	result->utilisation = sum / capacity;
	result->fairness = sum * sum / (pairs * squares);
	result->least_share = least * pairs / sum;
	result->least_sender_share = least_sender * pairs / sum;
}

struct traffic_result traffic_measure(struct traffic *traffic, unsigned receivers,
				      uint64_t duration)
{
	const struct network_config *config = &traffic->network->config;
	uint64_t sent =
		traffic_counter(traffic, "frames-sent") - traffic_counter(traffic, "acks-sent");
	uint64_t replayed = traffic_counter(traffic, "frames-replayed");
	struct traffic_result result = { 0 };

	for (unsigned i = 0; i < config->nodes; i++) {
		memset(traffic->stations[i].received, 0, config->nodes * sizeof(uint64_t));
		memset(traffic->stations[i].received_on, 0,
		       sizeof(traffic->stations[i].received_on));
	}
	network_run_for(traffic->network, duration);
	sent = traffic_counter(traffic, "frames-sent") - traffic_counter(traffic, "acks-sent") -
	       sent;
	result.replayed =
		(double)(traffic_counter(traffic, "frames-replayed") - replayed) / (double)sent;
	judge_shares(traffic, receivers,
		     config->gbps / 8 * (double)duration * config->planes * receivers, &result);
	for (unsigned i = 0; i < config->nodes; i++)
		result.failures += traffic->stations[i].failures;
	return result;
}
