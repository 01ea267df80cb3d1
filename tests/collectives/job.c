#include "tests/collectives/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/sim/exported.h"

#define TICK_MIN (20 * USEC)
#define TICK_MAX (10 * MSEC)

static struct rank *rank_at(struct site *site)
{
	return container_of(site, struct rank, site);
}

static int open_endpoint(struct site *site, struct ttp_endpoint **endpoint, uint16_t service)
{
	return host_open(rank_at(site)->host, endpoint, false, service, TTP_REPORT_SENDERS);
}

static int list_nodes(struct site *site, uint32_t *nodes, size_t capacity UNUSED)
{
	const struct network_config *config = &rank_at(site)->job->network->config;
	unsigned count = config->nodes + config->silent_nodes;

	for (unsigned i = 0; i < count; i++)
		nodes[i] = i + 1;
	return (int)count;
}

static uint64_t tell_time(struct site *site)
{
	return rank_at(site)->job->network->now;
}

static bool is_waiting(const struct rank *rank)
{
	return rank->group && rank->result == -EAGAIN && !rank->paused;
}

static void note_result(struct rank *rank, int result)
{
	rank->result = result;
	rank->ended_at = rank->job->network->now;
}

static void serve(struct host *host)
{
	for (struct rank *rank = host->owner; rank; rank = rank->next_on_host)
		if (is_waiting(rank))
			note_result(rank, ttp_group_wait(rank->group, 0));
}

struct job *job_create(unsigned nodes, unsigned silent, uint64_t seed, struct faults faults)
{
	struct job *job = calloc(1, sizeof(*job));
	struct rlimit descriptors;

	assert_non_null(job);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
	job->network = network_create(&(struct network_config){ .seed = seed,
								.nodes = nodes,
								.silent_nodes = silent,
								.planes = 2,
								.max_packet = 3000,
								.gbps = 10,
								.latency = 2 * USEC,
								.buffer_bytes = MIB,
								.faults = faults });
	job->host_count = nodes;
	job->hosts = calloc(nodes, sizeof(*job->hosts));
	for (unsigned i = 0; i < nodes; i++) {
		host_init(&job->hosts[i], &job->network->nodes[i],
			  (struct transport_config){ .connections = CONNECTIONS_DEFAULT });
		job->hosts[i].serve = serve;
		host_start(&job->hosts[i]);
	}
	return job;
}

static void discard_part(struct rank *rank)
{
	free(rank->part.allocations[0]);
	free(rank->part.allocations[1]);
	rank->part = (struct part){ 0 };
}

void job_destroy(struct job *job)
{
	for (unsigned i = 0; i < job->rank_count; i++)
		rank_kill(&job->ranks[i]);
	for (unsigned i = 0; i < job->host_count; i++)
		host_stop(&job->hosts[i]);
	network_destroy(job->network);
	free(job->hosts);
	free(job);
}

struct rank *job_add(struct job *job, uint32_t node, const char *name, int number, int size)
{
	struct rank *rank = &job->ranks[job->rank_count++];
	struct host *host = &job->hosts[node - 1];

	*rank = (struct rank){
		.site = { .open = open_endpoint, .nodes = list_nodes, .now = tell_time },
		.job = job,
		.host = host,
		.next_on_host = host->owner
	};
	host->owner = rank;
	note_result(rank, group_join(&rank->group, &rank->site, name, number, size, 0));
	return rank;
}

struct job *job_of(int size, unsigned nodes, uint64_t seed, struct faults faults)
{
	struct job *job = job_create(nodes, 0, seed, faults);

	for (int rank = 0; rank < size; rank++)
		job_add(job, (unsigned)rank % nodes + 1, "job", rank, size);
	assert_true(job_settle(job, 30 * SEC));
	for (int rank = 0; rank < size; rank++)
		rank_expect_success(&job->ranks[rank]);
	return job;
}

static bool anybody_waits(const struct job *job)
{
	for (unsigned i = 0; i < job->rank_count; i++)
		if (is_waiting(&job->ranks[i]))
			return true;
	return false;
}

static void run_until(struct job *job, uint64_t end, bool only_while_waiting)
{
	struct network *network = job->network;

	for (uint64_t start = network->now; network->now < end;) {
		for (unsigned i = 0; i < job->host_count; i++) {
			serve(&job->hosts[i]);
			host_notice(&job->hosts[i]);
		}
		if (only_while_waiting && !anybody_waits(job))
			return;
		network_run_for(network, CLAMP((network->now - start) / 4, TICK_MIN, TICK_MAX));
	}
}

bool job_settle(struct job *job, uint64_t limit)
{
	run_until(job, job->network->now + limit, true);
	return !anybody_waits(job);
}

void job_run(struct job *job, uint64_t duration)
{
	run_until(job, job->network->now + duration, false);
}

/* ttp_group_alloc() would wait for a daemon that cannot run meanwhile. */
void rank_register(struct rank *rank)
{
	struct backing backing = backing_create(ARENA_SIZE);
	struct ttp_region *region;

	assert_int_equal(host_export(rank->host, rank->group->endpoint, &backing, 0, &region), 0);
	assert_int_equal(registered_add(rank->group, region), 0);
	rank->arena = ttp_region_memory(region);
	backing_destroy(&backing);
}

void rank_start(struct rank *rank, const struct trial *trial)
{
	discard_part(rank);
	note_result(rank, part_start(&rank->part, rank->group, trial, rank->arena, 0));
}

void rank_expect_success(struct rank *rank)
{
	struct part part = rank->part;

	if (!rank->result && part_end(&rank->part))
		return;
	trial_print(&part.trial, part.rank, part.size);
	fail_msg("%s; the network's seed is %llu",
		 rank->result ? ttp_group_error(rank->group) : "the result is wrong",
		 (unsigned long long)rank->job->network->config.seed);
}

void job_try(struct job *job, const struct trial *trial)
{
	for (unsigned i = 0; i < job->rank_count; i++)
		if (job->ranks[i].group)
			rank_start(&job->ranks[i], trial);
	job_settle(job, 30 * SEC);
	for (unsigned i = 0; i < job->rank_count; i++)
		if (job->ranks[i].group)
			rank_expect_success(&job->ranks[i]);
}

void rank_expect_error(struct rank *rank, int error, int culprit, const char *words)
{
	const char *text = ttp_group_error(rank->group);

	if (rank->result != error || ttp_group_culprit(rank->group) != culprit ||
	    !strstr(text, words))
		fail_msg("rank %d got %d about rank %d: %s", ttp_group_rank(rank->group),
			 rank->result, ttp_group_culprit(rank->group), text);
}

void rank_leave(struct rank *rank)
{
	ttp_group_leave(rank->group);
	rank->group = NULL;
	discard_part(rank);
}

/* Its endpoints close with no farewell, which is all that a daemon sees of a death. */
void rank_kill(struct rank *rank)
{
	struct ttp_group *group = rank->group;

	for (unsigned i = 0; group && group->peers && i < group->size; i++)
		group->peers[i].told = true;
	rank_leave(rank);
}
