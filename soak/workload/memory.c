/*
 * Exports a region, and runs atomics, writes and reads on those of all other nodes. Addresses and
 * keys go through files, so that nothing but the pod keeps an outsider from a region.
 */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

#include "soak/workload/workload.h"
#include "ttp_memory.h"

#define TICK	      (40 * MSEC)
#define LOOK_INTERVAL (500 * MSEC)
#define ADDS_MAX      8
#define SIZE_BITS     17
#define SLATE_BYTES   ((size_t)1 << SIZE_BITS)
#define LANES_MAX     (NODES_MAX * CHANNELS)

/* A lane is one node on one channel. Only it touches its counter and slate, and so in order. */
struct exported {
	uint64_t tickets;
	_Atomic uint64_t counters[LANES_MAX];
	uint8_t slates[LANES_MAX][SLATE_BYTES];
};

struct client {
	struct workload *w;
	struct ttp_endpoint *endpoint;
	struct ttp_region *region;
	uint64_t resume_at[LANES_MAX];
	uint64_t seen[LANES_MAX], looked_at;
	unsigned turn;
	bool ended;
};

static uint8_t written[SLATE_BYTES], read_back[SLATE_BYTES];

static void address_path(char path[PATH_MAX], const struct workload *w, uint32_t node,
			 const char *suffix)
{
	snprintf(path, PATH_MAX, "%s/region-%u%s", w->directory, node, suffix);
}

static void publish(const struct workload *w, struct ttp_fabric_address address)
{
	char draft[PATH_MAX], path[PATH_MAX];

	address_path(draft, w, w->node, ".new");
	address_path(path, w, w->node, "");
	FILE *file = fopen(draft, "we");

	if (!file || fwrite(&address, sizeof(address), 1, file) != 1 || fclose(file) ||
	    rename(draft, path))
		err(1, "cannot write %s", path);
}

static bool look_up(const struct workload *w, uint32_t node, struct ttp_fabric_address *address)
{
	char path[PATH_MAX];

	address_path(path, w, node, "");
	FILE *file = fopen(path, "re");
	bool found = file && fread(address, sizeof(*address), 1, file) == 1;

	if (file)
		fclose(file);
	return found;
}

static unsigned own_lane(const struct client *c, uint8_t channel)
{
	return (c->w->node - 1) * CHANNELS + channel;
}

/* Draws a ticket from the word that all share, and adds 1 to our own counter several times. */
static int add(struct client *c, struct ttp_fabric_address region, uint8_t channel)
{
	enum {
		HEAD = 4
	};
	size_t counter =
		offsetof(struct exported, counters) + own_lane(c, channel) * sizeof(uint64_t);
	unsigned adds = 1 + random_next(&c->w->random) % ADDS_MAX;
	uint64_t record[HEAD + 1 + ADDS_MAX] = { region.node, channel, clock_now(), region.key };
	struct ttp_operation operations[1 + ADDS_MAX];
	struct ttp_result results[1 + ADDS_MAX];

	for (unsigned i = 0; i <= adds; i++)
		operations[i] = (struct ttp_operation){
			.kind = TTP_OP_ATOMIC,
			.channel = channel,
			.atomic = TTP_ATOMIC_ADD,
			.remote = ttp_at(region, i ? counter : offsetof(struct exported, tickets)),
			.size = sizeof(uint64_t),
			.operand = 1,
		};
	JOURNAL("add", region.node, channel, region.key, adds);
	int error = ttp_execute(c->endpoint, operations, (int)adds + 1, results);

	if (error)
		return error;
	for (unsigned i = 0; i <= adds; i++)
		record[HEAD + i] = results[i].value;
	journal_write("added", record, HEAD + 1 + adds);
	return 0;
}

/* The read follows the write without waiting for it, so it also depends on their order. */
static int echo(struct client *c, struct ttp_fabric_address region, uint8_t channel)
{
	size_t size = 1 + workload_size(&c->w->random, SIZE_BITS);
	struct ttp_fabric_address slate = ttp_at(
		region, offsetof(struct exported, slates) + own_lane(c, channel) * SLATE_BYTES);
	const struct ttp_operation operations[] = {
		{ .kind = TTP_OP_WRITE,
		  .channel = channel,
		  .remote = slate,
		  .data = written,
		  .size = size },
		{ .kind = TTP_OP_READ,
		  .channel = channel,
		  .remote = slate,
		  .buffer = read_back,
		  .size = size },
	};
	uint64_t began = clock_now();

	workload_fill(&c->w->random, written, size);
	int error = ttp_execute(c->endpoint, operations, ARRAY_SIZE(operations), NULL);

	if (!error)
		JOURNAL("echoed", region.node, channel, began, workload_digest(written, size),
			workload_digest(read_back, size));
	return error;
}

/* Goes through the lanes until one has worked. */
static void take_turn(struct client *c)
{
	unsigned lanes = c->w->nodes * CHANNELS;

	for (unsigned tried = 0; tried < lanes && !c->ended; tried++) {
		unsigned lane = c->turn++ % lanes;
		uint32_t node = 1 + lane / CHANNELS;
		uint8_t channel = lane % CHANNELS;
		struct ttp_fabric_address region;

		if (node == c->w->node || clock_now() < c->resume_at[lane] ||
		    !look_up(c->w, node, &region))
			continue;
		int error = add(c, region, channel);

		if (!error)
			error = echo(c, region, channel);
		if (!error)
			return;
		workload_failed(node, channel, error);
		c->ended = workload_endpoint_ended(error);
		c->resume_at[lane] = clock_now() + PAUSE_AFTER_ERROR;
	}
}

/* The owner's view also shows the operations that their sender took for failed. */
static void look_at_counters(struct client *c)
{
	struct exported *exported = ttp_region_memory(c->region);
	uint64_t now = clock_now();

	for (unsigned lane = 0; lane < LANES_MAX; lane++) {
		uint64_t value = atomic_load(&exported->counters[lane]);

		if (value != c->seen[lane])
			JOURNAL("holds", 1 + lane / CHANNELS, lane % CHANNELS, c->looked_at,
				ttp_region_address(c->region).key, value);
		c->seen[lane] = value;
	}
	c->looked_at = now;
}

static void serve(struct client *c)
{
	publish(c->w, ttp_region_address(c->region));
	while (!c->ended) {
		take_turn(c);
		if (clock_now() >= c->looked_at + LOOK_INTERVAL)
			look_at_counters(c);
		workload_sleep(TICK);
	}
	look_at_counters(c);
}

void memory_run(struct workload *w)
{
	for (;;) {
		struct client c = { .w = w, .endpoint = workload_attach(TTP_ANY_SERVICE) };
		int error = ttp_region_create(c.endpoint, sizeof(struct exported), TTP_RIGHTS_ALL,
					      &c.region);

		c.looked_at = clock_now();
		if (error) {
			workload_failed(0, 0, error);
			workload_sleep(PAUSE_AFTER_ERROR);
		} else {
			serve(&c);
		}
		ttp_close(c.endpoint);
	}
}
