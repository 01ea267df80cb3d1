/*
 * A gentle run has every fault that the transport must hide, so any error fails it. A harsh one
 * adds restarts, receivers that leave, and long partitions, where errors are due but silence is
 * not.
 */
#include "tests/sim/scenario.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/ledger.h"
#include "tests/sim/rotation.h"

#define NODES_MAX      4
#define CLIENTS_MAX    24
#define CLIENT_TRACKS  3
#define STEPS	       60
#define MESSAGE_MAX    (1500 * (size_t)KIB)
#define SERVER_SERVICE 1
#define CLIENT_SERVICE 100
#define RAW_CHANNEL    TTP_CHANNEL_BULK
#define PATIENCE       (60 * SEC)

struct client {
	struct ttp_endpoint *endpoint; /* NULL once it has exited */
	struct host *host;
	bool raw;
	struct track tracks[CLIENT_TRACKS];
};

struct server {
	struct ttp_endpoint *endpoint, *raw;
	bool stopped;
};

struct scenario {
	struct network *network;
	uint64_t random;
	bool harsh, errors_due, has_keys;
	struct rotation rotation;
	unsigned nodes, extended; /* a node after the extended ones speaks only base TTP */
	struct host hosts[NODES_MAX];
	struct server servers[NODES_MAX];
	struct client clients[CLIENTS_MAX];
	unsigned client_count;
	struct coverage *coverage;
	const char *failure;
};

static uint8_t buffer[MESSAGE_MAX];

static void fail(struct scenario *s, const char *failure)
{
	if (!s->failure)
		s->failure = failure;
}

static unsigned pick(struct scenario *s, size_t limit)
{
	return (unsigned)random_below(&s->random, limit);
}

static void note_error(struct scenario *s, struct client *client, struct track *track, int error)
{
	static char text[200];

	track->era++;
	if (!client->raw && track->to.node > s->extended && error == -EPROTONOSUPPORT) {
		s->coverage->base_only_refusals++;
	} else if (s->errors_due) {
		s->coverage->errors++;
	} else if (!s->failure) {
		snprintf(text, sizeof(text), "a sender got a needless error: %s",
			 ttp_strerror(error));
		fail(s, text);
	}
}

static void reap(struct scenario *s, struct client *client)
{
	struct ttp_completion done;

	while (ttp_reap(client->endpoint, &done, 1, 0) == 1) {
		struct entry *entry = done.cookie;

		entry->pending = false;
		if (done.error) {
			fail(s, track_refusal(entry));
			note_error(s, client, entry->track, done.error);
		}
	}
}

static struct track *find_track(struct scenario *s, struct ttp_address from, uint32_t to, bool raw)
{
	for (struct client *client = s->clients; client < s->clients + s->client_count; client++)
		for (struct track *track = client->tracks; track < client->tracks + CLIENT_TRACKS;
		     track++)
			if (client->raw == raw && track->to.node == to &&
			    memcmp(&track->from, &from, sizeof(from)) == 0)
				return track;
	return NULL;
}

/* Sometimes with too small a buffer, which must lose nothing. */
static void receive(struct scenario *s, struct host *host, struct ttp_endpoint *endpoint, bool raw)
{
	while (endpoint && is_readable(ttp_fd(endpoint))) {
		size_t capacity = pick(s, 4) ? MESSAGE_MAX : 8 + pick(s, 20000);
		struct ttp_message message;
		ssize_t stored = ttp_recv(endpoint, buffer, capacity, &message,
					  pick(s, 8) ? 0 : TTP_TRUNCATE, 0);

		if (stored == -EAGAIN || (stored == -EMSGSIZE && message.size > capacity))
			continue;
		struct track *track = find_track(s, message.from, host->node->id, raw);

		if (stored < 0 || !track) {
			fail(s, "a receiver got an error, or a message from nobody");
			return;
		}
		fail(s, track_arrival(track, buffer, (size_t)stored, message.size));
		++*(raw ? &s->coverage->raw_payloads : &s->coverage->messages);
	}
}

static void serve(struct host *host)
{
	struct scenario *s = host->owner;
	struct server *server = &s->servers[host->node->id - 1];

	if (!server->stopped) {
		receive(s, host, server->endpoint, false);
		receive(s, host, server->raw, true);
	}
	for (struct client *client = s->clients; client < s->clients + s->client_count; client++)
		if (client->host == host && client->endpoint &&
		    is_readable(ttp_fd(client->endpoint)))
			reap(s, client);
}

static void open_or_fail(struct scenario *s, struct host *host, struct ttp_endpoint **endpoint,
			 bool raw, unsigned service)
{
	if (host_open(host, endpoint, raw, service, 0))
		fail(s, "an application could not attach");
}

static void start_client(struct scenario *s, struct host *host, bool raw)
{
	if (s->client_count == CLIENTS_MAX || !host->endpoint)
		return;
	struct client *client = &s->clients[s->client_count++];
	uint16_t service = raw ? 0 : (uint16_t)(CLIENT_SERVICE + s->client_count);

	client->host = host;
	client->raw = raw;
	open_or_fail(s, host, &client->endpoint, raw, service);
	for (uint8_t channel = 0; channel < CLIENT_TRACKS; channel++) {
		/* Offers would disturb a base peer's raw link, so they keep off its channel. */
		uint32_t to = 1 + pick(s, channel == RAW_CHANNEL ? s->extended : s->nodes);

		client->tracks[channel].from =
			(struct ttp_address){ host->node->id, service, channel, 0 };
		client->tracks[channel].to =
			(struct ttp_address){ raw ? s->nodes : to, SERVER_SERVICE, channel, 0 };
	}
}

static void stop_client(struct scenario *s, struct client *client)
{
	if (client->endpoint)
		reap(s, client);
	ttp_close(client->endpoint);
	client->endpoint = NULL;
	host_notice(client->host);
}

static void start_host(struct scenario *s, struct host *host)
{
	struct server *server = &s->servers[host->node->id - 1];

	if (!host->endpoint)
		host_start(host);
	if (s->has_keys)
		rotation_restore(&s->rotation, host);
	if (!server->endpoint && !host->config.base_only)
		open_or_fail(s, host, &server->endpoint, false, SERVER_SERVICE);
}

static void stop_server(struct scenario *s, struct host *host)
{
	struct server *server = &s->servers[host->node->id - 1];

	ttp_close(server->endpoint);
	ttp_close(server->raw);
	*server = (struct server){ 0 };
	host_notice(host);
}

static void stop_host(struct scenario *s, struct host *host)
{
	struct coverage *coverage = s->coverage;

	if (!host->endpoint)
		return;
	coverage->replays += host_counter(host, "frames-replayed");
	coverage->evictions += host_counter(host, "connections-evicted");
	coverage->restarts += host_counter(host, "peers-restarted");
	coverage->bad_checksums += host_counter(host, "dropped-bad-crc");
	coverage->duplicates += host_counter(host, "dropped-duplicate");
	coverage->paths_avoided += host_counter(host, "paths-avoided");
	coverage->worn_keys += host_counter(host, "keys-worn-out");
	coverage->bad_seals += host_counter(host, "dropped-bad-seal");
	coverage->refused_replays += host_counter(host, "dropped-replayed");
	if (host_counter(host, "sessions-broken-by-peer") ||
	    host_counter(host, "applications-expelled"))
		fail(s, "one of our own broke the rules");
	host_stop(host);
	stop_server(s, host);
	for (unsigned i = 0; i < s->client_count; i++)
		if (s->clients[i].host == host)
			stop_client(s, &s->clients[i]);
}

static size_t message_size(struct scenario *s)
{
	static const size_t limits[] = { 3, 100, 100, 3000, 3000, 20000, 20000, 120000 };

	return pick(s, pick(s, 400) ? limits[pick(s, ARRAY_SIZE(limits))] : MESSAGE_MAX);
}

static void send_message(struct scenario *s, struct client *client, struct track *track)
{
	size_t size = client->raw ? 1 + pick(s, TTP_RAW_MAX) : message_size(s);
	struct entry *entry = track_prepare(track, size, &s->random);

	if (!entry)
		return;
	entry->pending = entry->size > TTP_SEND_NOWAIT_MAX || pick(s, 2);
	int error =
		entry->pending
			? ttp_post(client->endpoint, track->to, entry->bytes, entry->size, entry)
			: ttp_send(client->endpoint, track->to, entry->bytes, entry->size, 0);

	if (!error)
		track->count++;
	else if (error != -EAGAIN)
		note_error(s, client, track, error);
	reap(s, client);
}

static int flush(struct scenario *s, struct client *client, struct track *track)
{
	int error = ttp_flush(client->endpoint, track->to, 0);

	/* This test's descriptor must go quiet again, whether or not the flush is repeated. */
	if (error == -EAGAIN)
		ttp_flush(client->endpoint, (struct ttp_address){ .node = NODE_ID_MAX }, 0);
	if (error && error != -EAGAIN)
		note_error(s, client, track, error);
	reap(s, client);
	/* A raw flush waits only for the peer's daemon. */
	if (!error && !client->raw)
		fail(s, track_flushed(track));
	host_notice(client->host);
	return error;
}

static void step_client(struct scenario *s)
{
	struct client *client = &s->clients[pick(s, s->client_count)];
	struct track *track = &client->tracks[client->raw ? RAW_CHANNEL : pick(s, CLIENT_TRACKS)];
	unsigned action = pick(s, 20);

	if (!client->endpoint || (action == 0 && !client->raw)) {
		stop_client(s, client);
		start_client(s, &s->hosts[pick(s, s->extended)], false);
	} else if (action < 4) {
		flush(s, client, track);
	} else {
		for (unsigned burst = 1 + pick(s, 4); burst; burst--)
			send_message(s, client, track);
		host_notice(client->host);
	}
}

static void heal(struct scenario *s)
{
	for (unsigned i = 0; i < s->nodes; i++) {
		struct host *host = &s->hosts[i];

		for (unsigned plane = 0; plane < PLANES_MAX; plane++) {
			host->node->ports[plane].loss = 0;
			host->node->ports[plane].no_carrier = false;
		}
		s->servers[i].stopped = false;
		start_host(s, host);
		endpoint_routes_changed(host->endpoint, s->network->now);
		network_wake(host->node, 0);
	}
}

static void step_trouble(struct scenario *s)
{
	struct host *host = &s->hosts[pick(s, s->extended)];
	unsigned planes = s->network->config.planes;
	/* In a gentle run the first plane always works. */
	unsigned plane = s->harsh ? pick(s, planes) : 1 + pick(s, planes - 1);

	switch (pick(s, s->harsh ? 8 : 4)) {
	case 0:
		heal(s);
		break;
	case 1:
		s->servers[host->node->id - 1].stopped = true;
		break;
	case 2:
		host->node->ports[plane].loss = 1;
		break;
	case 3:
		host->node->ports[plane].no_carrier = true;
		if (host->endpoint)
			endpoint_routes_changed(host->endpoint, s->network->now);
		network_wake(host->node, 0);
		break;
	case 4:
		stop_server(s, host);
		break;
	default:
		stop_host(s, host);
		if (pick(s, 4))
			start_host(s, host);
	}
}

static uint64_t pause_length(struct scenario *s)
{
	static const uint64_t limits[] = { 1, 1, 20 * USEC, 20 * USEC, 300 * USEC, 5 * MSEC };

	return random_below(&s->random,
			    pick(s, 40) ? limits[pick(s, ARRAY_SIZE(limits))] : 40 * SEC);
}

static void settle_track(struct scenario *s, struct client *client, struct track *track)
{
	for (uint64_t pause = 10 * USEC; flush(s, client, track) == -EAGAIN; pause *= 2) {
		if (pause > PATIENCE) {
			fail(s, "a flush neither finished nor failed");
			return;
		}
		network_run_for(s->network, pause);
	}
}

static void settle_clients(struct scenario *s, bool send_first)
{
	for (struct client *client = s->clients; client < s->clients + s->client_count; client++) {
		for (unsigned i = client->raw ? RAW_CHANNEL : 0;
		     i < CLIENT_TRACKS && client->endpoint; i++) {
			if (send_first)
				send_message(s, client, &client->tracks[i]);
			settle_track(s, client, &client->tracks[i]);
		}
	}
}

/* On a network that has healed, everything gets through, and then all state goes away. */
static void finish(struct scenario *s)
{
	heal(s);
	network_run_for(s->network, s->harsh ? 20 * SEC : 0);
	settle_clients(s, false);
	s->errors_due = false;
	settle_clients(s, true);
	for (unsigned i = 0; i < s->client_count; i++)
		stop_client(s, &s->clients[i]);
	network_run_for(s->network, 3 * PATIENCE);

	for (unsigned i = 0; i < s->client_count && !s->harsh; i++)
		for (struct track *track = s->clients[i].tracks;
		     track < s->clients[i].tracks + CLIENT_TRACKS; track++)
			if (track->to.node <= s->extended)
				fail(s, track_flushed(track));
	for (struct host *host = s->hosts; host < s->hosts + s->nodes; host++)
		if (host_connections(host) || endpoint_prepare_sleep(host->endpoint) != NEVER)
			fail(s, "a daemon with nothing to do still has connections or timers");
}

static struct network_config draw_network(struct scenario *s, uint64_t seed)
{
	static const double rates[] = { 0, 0, 0.001, 0.02, 0.1 };
	static const uint16_t packets[] = { 1100, 1472, 1472, PACKET_MAX };
	struct network_config config = { .seed = seed, .nodes = s->nodes };

	config.planes = 1 + pick(s, 3);
	config.max_packet = packets[pick(s, ARRAY_SIZE(packets))];
	config.gbps = pick(s, 2) ? 1 : 25;
	config.latency = USEC << pick(s, 8);
	config.buffer_bytes = (size_t)32 * KIB << pick(s, 6);
	config.faults.loss = rates[pick(s, ARRAY_SIZE(rates))];
	config.faults.duplication = rates[pick(s, ARRAY_SIZE(rates))];
	config.faults.corruption = rates[pick(s, ARRAY_SIZE(rates))];
	config.faults.reordering = rates[pick(s, ARRAY_SIZE(rates))];
	config.faults.staleness = rates[pick(s, ARRAY_SIZE(rates))];
	config.faults.jitter = 10 * USEC << pick(s, 8);
	config.faults.stale_after = MSEC << pick(s, 16);
	return config;
}

static void begin(struct scenario *s, uint64_t seed)
{
	s->random = mix64(~seed);
	s->harsh = s->errors_due = seed % 2;
	s->extended = 2 + pick(s, 2);
	s->nodes = s->extended + (!pick(s, 4) && !s->has_keys);
	if (s->has_keys)
		rotation_init(&s->rotation, s->hosts, s->nodes, seed);

	struct network_config config = draw_network(s, seed);

	s->network = network_create(&config);
	for (unsigned i = 0; i < s->nodes; i++) {
		struct transport_config settings = { .base_only = i == s->extended };

		settings.connections =
			pick(s, 2) || settings.base_only ? CONNECTIONS_DEFAULT : 2 + pick(s, 3);
		settings.two_way = !pick(s, 4);
		settings.key_wear = seed % 3 ? 0 : 300 * KIB;
		host_init(&s->hosts[i], &s->network->nodes[i], settings);
		s->hosts[i].owner = s;
		s->hosts[i].serve = serve;
		start_host(s, &s->hosts[i]);
		if (!settings.base_only)
			start_client(s, &s->hosts[i], false);
	}
	if (!s->harsh && config.planes == 1 && !s->has_keys) {
		open_or_fail(s, &s->hosts[s->nodes - 1], &s->servers[s->nodes - 1].raw, true,
			     1U << RAW_CHANNEL);
		start_client(s, &s->hosts[0], true);
	}
}

static const char *run(uint64_t seed, bool has_keys, struct coverage *coverage)
{
	static struct scenario scenario;
	struct scenario *s = &scenario;

	memset(s, 0, sizeof(*s));
	s->coverage = coverage;
	s->has_keys = has_keys;
	begin(s, seed);
	for (unsigned step = 0; step < STEPS && !s->failure; step++) {
		if (pick(s, 7))
			step_client(s);
		else
			step_trouble(s);
		if (has_keys && pick(s, 3))
			rotation_step(&s->rotation);
		network_run_for(s->network, pause_length(s));
	}
	if (!s->failure)
		finish(s);

	for (unsigned i = 0; i < s->nodes; i++)
		stop_host(s, &s->hosts[i]);
	for (unsigned i = 0; i < s->client_count; i++)
		for (unsigned j = 0; j < CLIENT_TRACKS; j++)
			track_free(&s->clients[i].tracks[j]);
	network_destroy(s->network);
	coverage->rotations += s->rotation.finished;
	return s->failure;
}

const char *scenario_run(uint64_t seed, struct coverage *coverage)
{
	return run(seed, false, coverage);
}

const char *scenario_run_with_keys(uint64_t seed, struct coverage *coverage)
{
	return run(seed, true, coverage);
}
