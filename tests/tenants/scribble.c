#include "tests/tenants/scribble.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/internal.h"

#define STROKES 200

static void flip(void *bytes, size_t size, uint64_t *random)
{
	((uint8_t *)bytes)[random_next(random) % size] ^= 1U << random_next(random) % 8;
}

static void resubmit(struct application_area *area, uint64_t *random, bool anywhere)
{
	uint32_t count = (uint32_t)area->submitted;
	const struct submission *model =
		&area->submissions[random_next(random) % CLAMP(count, 1, SUBMISSIONS)];
	struct submission entry = *model;

	flip(&entry, offsetof(struct submission, span) + sizeof(entry.span), random);
	if (!anywhere && entry.operation == SUBMIT_OPEN) {
		if (model->operation != SUBMIT_OPEN)
			return;
		entry.open.node = model->open.node;
	}
	area->submissions[count % SUBMISSIONS] = entry;
	store_release(&area->submitted, count + 1);
}

static void request_again(struct application_area *area, uint64_t *random, bool anywhere)
{
	uint32_t count = area->requested;
	const struct piece_request *model =
		&area->requests[random_next(random) % CLAMP(count, 1, PIECES_MAX)];
	struct piece_request request = *model;

	request.slot = count % PIECES_MAX;
	flip(&request, offsetof(struct piece_request, reserved), random);
	/* Lengths at the edges decide which form goes on the wire. */
	if (random_next(random) % 8 == 0)
		request.length = random_next(random) % 2 * PIECE_SHORT + random_next(random) % 2;
	if (!anywhere) {
		request.remote.node = model->remote.node;
		request.other.node = model->other.node;
	}
	area->requests[count % PIECES_MAX] = request;
	store_release(&area->requested, count + 1);
}

static void stroke(struct ttp_endpoint *endpoint, uint64_t *random, bool anywhere)
{
	struct application_area *area = endpoint->ours;
	uint64_t kind = random_next(random) % 32;
	char byte = 0;

	if (kind < 18) {
		request_again(area, random, anywhere);
	} else if (kind < 23) {
		resubmit(area, random, anywhere);
	} else if (kind < 28) {
		flip(area->blocks + random_next(random) % 4 * SEND_BLOCK, 64, random);
	} else if (kind < 30) {
		area->region_request.space = random_next(random) % 16;
		flip(&area->region_request, sizeof(area->region_request), random);
		byte = SOCKET_REGION_REQUEST;
	} else if (kind < 31) {
		area->ticket = area->core = (uint32_t)random_next(random);
	} else {
		flip((void *)&area->records_taken, sizeof(area->records_taken), random);
	}
	send(endpoint->socket, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void scribble(struct ttp_endpoint *endpoint, uint64_t random, bool anywhere)
{
	for (unsigned i = 0; i < STROKES && !endpoint_error(endpoint); i++) {
		stroke(endpoint, &random, anywhere);
		usleep(random_next(&random) % 200);
	}
}
