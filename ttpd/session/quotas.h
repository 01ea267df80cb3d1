/* What one local user may have of all that the node's applications share. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/util.h"

/* Name, key, default, and the unit of both. Each leaves others about a quarter. */
#define QUOTAS(X)                                        \
	X(ENDPOINTS, "endpoints", 768, 1)                \
	X(CLOSED_ENDPOINTS, "closed-endpoints", 1536, 1) \
	X(RAW_ENDPOINTS, "raw-endpoints", 64, 1)         \
	X(SERVICES, "services", 512, 1)                  \
	X(RING_BYTES, "ring-mib", 8192, MIB)             \
	X(FLOWS, "flows", 147456, 1)                     \
	X(FLOWS_TO_NODE, "flows-to-a-node", 65536, 1)    \
	X(SENDERS, "senders", 122880, 1)                 \
	X(REGIONS, "regions", 12288, 1)                  \
	X(REGION_BYTES, "region-mib", 24 << 20, MIB)     \
	X(DESCRIPTORS, "descriptors", 256, 1)            \
	X(CONTEXTS, "contexts", 384, 1)

enum quota {
#define X(name, key, standard, unit) QUOTA_##name,
	QUOTAS(X)
#undef X
	QUOTA_COUNT
};

static const struct quota_kind {
	const char *key;
	uint32_t standard, unit;
} quota_kinds[] = {
#define X(name, key, standard, unit) { key, standard, unit },
	QUOTAS(X)
#undef X
};

#define RESERVATIONS_MAX 256

/* Services that only one user may take. */
struct reservation {
	uid_t uid;
	uint16_t first, last;
};

/* It has no padding: a reload compares settings as memory. */
struct quotas {
	uint32_t limits[QUOTA_COUNT]; /* in their units */
	uint32_t reservation_count;
	struct reservation reservations[RESERVATIONS_MAX];
};
