/* Ranks on whole simulated nodes. They never wait: the job polls them, in virtual time. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/collectives/group.h"
#include "tests/collectives/trial.h"
#include "tests/sim/world.h"

#define JOB_RANKS_MAX 1024

struct rank {
	struct site site;
	struct job *job;
	struct host *host;
	struct ttp_group *group; /* NULL once it has gone */
	struct part part;
	uint8_t *arena;
	int result; /* of its last call; -EAGAIN while that is under way */
	uint64_t ended_at;
	bool paused;
	struct rank *next_on_host;
};

struct job {
	struct network *network;
	struct host *hosts;
	unsigned host_count, rank_count;
	struct rank ranks[JOB_RANKS_MAX];
};

/* The pod also has `silent` nodes that are down. */
struct job *job_create(unsigned nodes, unsigned silent, uint64_t seed, struct faults faults);
void job_destroy(struct job *job);

/* Starts a process on a node, whose ids count from 1, and has it begin to join. */
struct rank *job_add(struct job *job, uint32_t node, const char *name, int number, int size);
/* A job whose ranks 0 to size - 1 have joined, spread over the nodes. */
struct job *job_of(int size, unsigned nodes, uint64_t seed, struct faults faults);

/* Runs until no rank has a call under way, paused ones aside. False if `limit` passes first. */
bool job_settle(struct job *job, uint64_t limit);
void job_run(struct job *job, uint64_t duration);
/* Has all ranks run a trial, and checks their results. */
void job_try(struct job *job, const struct trial *trial);

/* From now on its trials use registered buffers. */
void rank_register(struct rank *rank);
void rank_start(struct rank *rank, const struct trial *trial);
/* Its call must have succeeded, with the right result. */
void rank_expect_success(struct rank *rank);
void rank_expect_error(struct rank *rank, int error, int culprit, const char *words);
void rank_leave(struct rank *rank);
void rank_kill(struct rank *rank);
