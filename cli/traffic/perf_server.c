/* `ttpcli perf serve`. */
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/parse.h"
#include "cli/traffic/pattern.h"
#include "cli/traffic/peer.h"
#include "cli/traffic/perf_in_place.h"
#include "cli/traffic/perf_target.h"
#include "common/clock.h"

#define CLIENTS_MAX 4096
/* A client that takes no answer must not hold up the others for good. */
#define ANSWER_TIMEOUT_MS 10000

struct client {
	struct ttp_address address;
	bool echo;
	uint64_t size, messages, started_at;
	struct perf_target target;
	struct ttp_region *buffers; /* that are lent for its messages, or NULL */
};

struct server {
	struct ttp_endpoint *endpoint;
	struct pattern pattern;
	void *clients; /* a tsearch() tree */
	size_t client_count;
	size_t in_place_count;
	struct client *latest; /* saves the search while one client streams */
};

static int compare_clients(const void *left, const void *right)
{
	const struct client *a = left, *b = right;

	if (a->address.node != b->address.node)
		return a->address.node < b->address.node ? -1 : 1;
	return a->address.service - b->address.service;
}

static struct client *find_client(struct server *server, struct ttp_address address)
{
	if (!server->latest || !same_address(server->latest->address, address)) {
		struct client **found = tfind(&(struct client){ .address = address },
					      &server->clients, compare_clients);

		server->latest = found ? *found : NULL;
	}
	return server->latest;
}

static void forget(struct server *server, struct client *client)
{
	tdelete(client, &server->clients, compare_clients);
	ttp_region_withdraw(client->target.region);
	ttp_region_withdraw(client->buffers);
	server->in_place_count -= client->buffers != NULL;
	free(client);
	server->latest = NULL;
	if (--server->client_count == 0 && server->pattern.capacity > MIB) {
		struct pattern small = { 0 };

		if (pattern_reserve(&small, 0)) {
			pattern_free(&server->pattern);
			server->pattern = small;
		}
	}
}

static void fail(struct server *server, struct client *client, const char *cause)
{
	cli_warning("node %u: %s", client->address.node, cause);
	note_send(server->endpoint, client->address, NOTE_FAIL, 0, cause, 0);
	forget(server, client);
}

/* Returns the reason for a refusal, or NULL. */
static const char *admit(struct server *server, struct ttp_address from, const struct note *offer)
{
	if (offer->kind == NOTE_FILE)
		return "'ttpcli perf serve' has this service, and takes no transfers";
	bool operations = offers_operations(offer->kind);
	uint64_t size = operations ? 0 : offer->number;

	if (size > PERF_SIZE_MAX || server->client_count == CLIENTS_MAX)
		return "the server has too many clients, or the messages are too large";
	struct client *client = malloc(sizeof(*client));

	if (client)
		*client = (struct client){ from, offer->kind == NOTE_ECHO, .size = size };
	if (!client || !pattern_reserve(&server->pattern, size) ||
	    !tsearch(client, &server->clients, compare_clients)) {
		free(client);
		return "the server is out of memory";
	}
	server->client_count++;
	const char *refusal = operations ? perf_target_open(&client->target, server->endpoint,
							    &server->pattern, offer)
					 : NULL;

	if (offer->kind == NOTE_IN_PLACE) {
		int error = in_place_lend_all(server->endpoint, from, size, &client->buffers);

		server->in_place_count += client->buffers != NULL;
		refusal = error ? ttp_strerror(error) : NULL;
	}
	client->started_at = clock_now();
	if (refusal || note_send(server->endpoint, from, NOTE_ACCEPT, 0, NULL, ANSWER_TIMEOUT_MS) ||
	    (operations &&
	     perf_target_announce(&client->target, server->endpoint, from, ANSWER_TIMEOUT_MS)))
		forget(server, client);
	return refusal;
}

static void meet(struct server *server, struct ttp_address from, size_t size)
{
	struct note offer = note_parse(server->pattern.buffer, size);

	if (offer.kind != NOTE_MEASURE && offer.kind != NOTE_ECHO && offer.kind != NOTE_FILE &&
	    offer.kind != NOTE_IN_PLACE && !offers_operations(offer.kind))
		return;
	const char *refusal = admit(server, from, &offer);

	if (refusal)
		note_send(server->endpoint, from, NOTE_FAIL, 0, refusal, 0);
}

static void finish(struct server *server, struct client *client, const uint8_t *note, size_t size)
{
	struct note end = note_parse(note, size);
	uint64_t elapsed = clock_now() - client->started_at;

	if (end.kind != NOTE_END || end.number != client->messages) {
		fail(server, client, "data check failed: messages are missing, or of a wrong size");
		return;
	}
	note_send(server->endpoint, client->address, NOTE_DONE, elapsed, NULL, ANSWER_TIMEOUT_MS);
	cli_note("node %u: %" PRIu64 " messages of %s in %s", client->address.node,
		 client->messages, format_quantity(QUANTITY_SIZE, client->size).text,
		 format_quantity(QUANTITY_DURATION, elapsed).text);
	forget(server, client);
}

static void finish_operations(struct server *server, struct client *client, size_t size)
{
	struct note end = note_parse(server->pattern.buffer, size);

	if (end.kind != NOTE_END ||
	    !perf_target_check(&client->target, &server->pattern, end.number)) {
		fail(server, client, "data check failed: the memory has wrong bytes");
		return;
	}
	note_send(server->endpoint, client->address, NOTE_DONE, 0, NULL, ANSWER_TIMEOUT_MS);
	cli_note("node %u: %" PRIu64 " operations of %s", client->address.node, end.number,
		 format_quantity(QUANTITY_SIZE, client->target.size).text);
	forget(server, client);
}

static void take(struct server *server, struct client *client, uint8_t *data)
{
	const uint8_t *expected = pattern_message(&server->pattern, client->messages++);

	if (memcmp(data, expected, client->size) != 0)
		fail(server, client, "data check failed: a message has wrong bytes");
	else if (client->echo && ttp_send(server->endpoint, client->address, expected, client->size,
					  ANSWER_TIMEOUT_MS))
		fail(server, client, "the answer could not be sent");
	else if (data != server->pattern.buffer &&
		 in_place_lend(server->endpoint, client->address, client->size, data))
		fail(server, client, "a buffer could not be lent");
}

static ssize_t receive_in_place(struct server *server, struct ttp_message *message, uint8_t **data)
{
	struct ttp_arrival arrival;
	ssize_t size =
		ttp_recv_in_place(server->endpoint, server->pattern.buffer,
				  server->pattern.capacity, &arrival, TTP_TRUNCATE, TTP_FOREVER);

	*message = (struct ttp_message){ arrival.from, arrival.size };
	*data = arrival.data;
	return size;
}

static int serve(struct server *server)
{
	for (;;) {
		struct ttp_message message = { 0 };
		uint8_t *data = server->pattern.buffer;
		ssize_t size = server->in_place_count
				       ? receive_in_place(server, &message, &data)
				       : ttp_recv(server->endpoint, data, server->pattern.capacity,
						  &message, TTP_TRUNCATE, TTP_FOREVER);

		if (failed_locally(size, &message))
			return cli_error("%s", ttp_strerror((int)size));
		struct client *client = find_client(server, message.from);

		if (client && size < 0)
			forget(server, client);
		else if (client && client->target.region)
			finish_operations(server, client, (size_t)size);
		else if (client && message.size == client->size)
			take(server, client, data);
		else if (client)
			finish(server, client, data, (size_t)size);
		else if (size >= 0)
			meet(server, message.from, (size_t)size);
	}
}

/* Being stopped is how a server ends, and it has nothing to save. */
static void on_signal(UNUSED int number)
{
	_exit(CLI_OK);
}

static int run_serve(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	struct ttp_address own = { .service = SERVICE_PERF };
	struct server server = { 0 };

	if (peer_read_options(cli, &own))
		return CLI_USAGE;
	if (!pattern_reserve(&server.pattern, 0))
		return cli_error("out of memory");
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	int status = peer_listen(&server.endpoint, own.service);

	if (status == CLI_OK) {
		cli_note("Serving on node %u, service %u, until stopped.",
			 ttp_local_address(server.endpoint).node, own.service);
		status = serve(&server);
	}
	tdestroy(server.clients, free);
	pattern_free(&server.pattern);
	ttp_close(server.endpoint);
	return status;
}

static const struct command_option options[] = {
	{ "service", "S", "The service to listen on (default 2)" },
	{ 0 },
};

static const struct command commands[] = {
	{ .words = "perf serve",
	  .run = run_serve,
	  .help = "Answer the other perf commands, until stopped",
	  .details = "It serves up to 4,096 clients at once, and checks the data that they send.",
	  .options = options },
};
REGISTER_COMMANDS(commands)
