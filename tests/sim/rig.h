/* For tests of applications: three whole nodes on a clean network, and short ways to use them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/sim/world.h"

#define RIG_NODES     3
#define RIG_ENDPOINTS 1100

struct rig {
	struct network *network;
	struct host hosts[RIG_NODES];
	struct ttp_endpoint *endpoints[RIG_ENDPOINTS];
	unsigned endpoint_count;
};

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

/* `node` is an id, from 1. The rig closes what is still open at the end. */
struct ttp_endpoint *rig_open(struct rig *rig, uint32_t node, uint16_t service, unsigned flags);
void rig_close(struct rig *rig, struct ttp_endpoint *endpoint);
void rig_run(struct rig *rig, uint64_t duration);

static inline struct ttp_address address(uint32_t node, uint16_t service)
{
	return (struct ttp_address){ .node = node, .service = service };
}

void send_text(struct ttp_endpoint *endpoint, struct ttp_address to, const char *text);
/* The next message must be there, and be this one. */
void expect_text(struct ttp_endpoint *endpoint, const char *text);
/* What ttp_recv() gives for a small buffer. */
ssize_t try_receive(struct ttp_endpoint *endpoint, struct ttp_message *message);
