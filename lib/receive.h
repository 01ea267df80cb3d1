/* The receiving side: puts messages together from the records of the inbox. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/rings.h"

struct ttp_endpoint;

/* How far one sender's flow has been read. */
struct sender {
	uint8_t header[FRAGMENT_FIRST_HEADER];
	uint8_t header_length;
	bool in_message;
	bool admitted; /* the caller has shown a buffer that it fits, or agreed to truncation */
	bool broken;   /* its fragments made no sense, and the rest is skipped */
	uint32_t fragment_left;
	uint64_t size, received;
	uint64_t kept; /* of `size` */
	uint8_t *held; /* room for `kept`, for a message that does not arrive in one record */
	size_t held_size;
};

struct reception {
	uint32_t taken, known; /* records */
	uint32_t at;	       /* of the current record, in the inbox */
	uint32_t offset;       /* in its bytes */
	struct sender *senders;
	uint32_t sender_count;
	uint8_t *spare;
	size_t spare_size;
};

void reception_destroy(struct reception *reception);
bool reception_pending(struct ttp_endpoint *endpoint);
