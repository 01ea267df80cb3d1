/*
 * What libttp says on ttpd's control socket. It needs only libc, so it sends one fixed structure
 * where other clients send JSON; the first byte tells them apart. Host byte order.
 */
#pragma once

#include <stdint.h>

#define LIBRARY_MAGIC "TTPL"
/* Covers these structures and the shared memory of common/rings.h. */
#define LIBRARY_VERSION	 3
#define LIBRARY_NAME_MAX 64
#define LIBRARY_POD_MAX	 4096

enum library_operation {
	LIBRARY_ATTACH = 1,
	LIBRARY_RESOLVE,
	LIBRARY_POD_NODES = 16, /* the reply's `node` counts the 32-bit ids that follow it */
	LIBRARY_CLAIM, /* `name` holds a context_request, and context_offers follow the reply */
};

#define LIBRARY_ATTACH_RAW 1u

struct library_request {
	char magic[4];
	uint32_t version;
	uint32_t operation;
	uint32_t flags;
	uint32_t service; /* 0 picks a free one; with LIBRARY_ATTACH_RAW, the channels to listen on
			   */
	char name[LIBRARY_NAME_MAX + 4]; /* LIBRARY_RESOLVE: a node's name, NUL-terminated */
};

/* The answer to LIBRARY_ATTACH also carries two memory descriptors. */
struct library_reply {
	int32_t error; /* 0 or a negative errno */
	uint32_t version;
	uint32_t node; /* the daemon's own id, or the one resolved */
	uint32_t service;
};
