/* What a member asks of the manager, and what it is told. */
#pragma once

#include <stdint.h>

#include "lib/ttp_context.h"

struct context_request {
	uint32_t id;
	uint64_t fingerprint; /* of the whole definition: with `id`, it names the context in its pod
			       */
	enum ttp_context_kind kind;
	uint16_t rank, size;
	uint16_t service;
};

struct context_offer {
	enum ttp_route route; /* the rest counts only with TTP_ROUTE_SWITCHES */
	uint32_t first_switch;
	uint16_t service; /* the tree's, on every switch */
	uint8_t planes;	  /* the daemon's own count, which the manager does not send */
	uint32_t generation;
};
