#include "soak/workload/workload.h"

#include <err.h>
#include <errno.h>
#include <isa-l/crc64.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define RARE_BITS 3
#define RARITY	  16

struct ttp_endpoint *workload_attach(uint16_t service)
{
	struct ttp_endpoint *endpoint;

	for (int error; (error = ttp_open(&endpoint, service, 0));) {
		workload_failed(0, 0, error);
		workload_sleep(PAUSE_AFTER_ERROR);
	}
	return endpoint;
}

void workload_failed(uint32_t peer, unsigned channel, int error)
{
	JOURNAL("failed", workload_endpoint_ended(error) ? 0 : peer, channel, (uint64_t)-error);
}

bool workload_endpoint_ended(int error)
{
	return error == -ENOTCONN || error == -ENETRESET;
}

uint64_t workload_unique(void)
{
	uint64_t name;

	if (getrandom(&name, sizeof(name), 0) != sizeof(name))
		err(1, "getrandom");
	return name;
}

size_t workload_size(uint64_t *random, unsigned bits)
{
	unsigned most = random_next(random) % RARITY ? bits - RARE_BITS : bits;
	unsigned chosen = 1 + random_next(random) % most;

	return random_next(random) % ((size_t)1 << chosen);
}

void workload_fill(uint64_t *random, void *buffer, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = random_next(random);

		memcpy((char *)buffer + at, &word, MIN(sizeof(word), size - at));
	}
}

/* Not the fabric's CRC-32C, so that what slips through the one is seen by the other. */
uint64_t workload_digest(const void *buffer, size_t size)
{
	return crc64_ecma_refl(0, buffer, size);
}

void workload_sleep(uint64_t ns)
{
	usleep((useconds_t)(ns / USEC));
}
