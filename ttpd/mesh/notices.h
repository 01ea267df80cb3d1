/* Which ports of other nodes want no data, as their notices say. No I/O and no clock. */
#pragma once

#include "common/util.h"
#include "ttpd/mesh/message.h"

/* Nodes remembered, in sets. A newcomer displaces the one that was heard longest ago. */
#define NOTICE_SETS	256
#define NOTICE_SET_SIZE 8
/* A node repeats its notice this often, and three repeats may go missing. */
#define NOTICE_INTERVAL (5 * SEC)
#define NOTICE_LIFE	(17 * SEC)

struct notices {
	unsigned count; /* of nodes that name any port */
	struct notice_holder {
		uint32_t id, instance;
		uint64_t heard_at;
		struct nonce last; /* of the notice, if it had a stamp */
	} holders[NOTICE_SETS * NOTICE_SET_SIZE];
	struct notice notices[NOTICE_SETS * NOTICE_SET_SIZE];
};

enum welcome {
	WELCOME,
	UNWELCOME, /* though frames still arrive */
	UNREACHABLE,
};

/* Each returns whether any way may have changed. */
bool notices_hear(struct notices *notices, const struct message *message, uint64_t now);
bool notices_expire(struct notices *notices, uint64_t now);

/* NULL if the node is not remembered. */
struct notice_holder *notices_holder(struct notices *notices, uint32_t id);

/* For the MAC of another node's port. Changes it if another port stands in for that one. */
enum welcome notices_redirect(const struct notices *notices, struct mac *mac);
/* The same for the next hop towards a peer over UDP, from a port of ours on that network. */
enum welcome notices_redirect_udp(const struct notices *notices, uint32_t id, uint32_t network,
				  struct mac *mac);
/* Whether two notices name the same ports in the same way. */
bool notice_equal(const struct notice *a, const struct notice *b);
