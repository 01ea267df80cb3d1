/*
 * The soak's applications. They use libttp's public calls, and judge nothing: they write down what
 * they do and see. None knows the pods, so each tries every node for as long as it runs.
 */
#pragma once

#include <stdbool.h>

#include "common/clock.h"
#include "common/util.h"
#include "soak/workload/journal.h"
#include "ttp.h"

#define NODES_MAX 16
#define CHANNELS  3
/* Keeps refusals from filling the journal. */
#define PAUSE_AFTER_ERROR (300 * MSEC)

struct workload {
	const char *directory;
	uint32_t node;
	uint32_t nodes; /* their ids are 1 to this */
	int rank, ranks;
	uint64_t random;
};

_Noreturn void messages_run(struct workload *w);
_Noreturn void memory_run(struct workload *w);
_Noreturn void allreduce_run(struct workload *w);

/* Waits for the daemon as long as it takes. */
struct ttp_endpoint *workload_attach(uint16_t service);
/* Journals an error. `peer` is 0 if it concerns no single one. */
void workload_failed(uint32_t peer, unsigned channel, int error);
bool workload_endpoint_ended(int error);

/* A name that no other stream or group has, whatever the seed. */
uint64_t workload_unique(void);
/* Below 2^bits. Each power of two is as likely as the next, but the top three are rare. */
size_t workload_size(uint64_t *random, unsigned bits);
void workload_fill(uint64_t *random, void *buffer, size_t size);
uint64_t workload_digest(const void *buffer, size_t size);
void workload_sleep(uint64_t ns);
