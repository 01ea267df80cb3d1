/* A wire on which the node reaches itself, and which hands all else to the real one. */
#pragma once

#include "common/frame.h"
#include "ttpd/transport/transport.h"

#define LOOPBACK_PACKETS 128

struct loopback_packet {
	bool extended;
	uint32_t length;
	uint8_t bytes[PACKET_MAX];
};

struct loopback {
	struct wire wire;
	struct wire *outer;
	uint32_t id;
	bool reserved_here;
	uint32_t head, tail;
	struct loopback_packet *packets;
};

int loopback_init(struct loopback *loopback, uint32_t id, struct wire *outer);
void loopback_destroy(struct loopback *loopback);
/* Hands the transport what it has sent itself. Returns whether there was anything. */
bool loopback_deliver(struct loopback *loopback, struct transport *t, uint64_t now);

static inline bool loopback_pending(const struct loopback *loopback)
{
	return loopback->head != loopback->tail;
}
