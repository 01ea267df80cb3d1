/*
 * The operation link-test. link_test.c runs it, ends.c finds the two ports that take part,
 * and conclusion.c says what came of it.
 */
#pragma once

#include "fabricmgr/health/job.h"
#include "fabricmgr/link_test/result.h"

/* It has names and no pointers, since the configuration may change while it runs. */
struct test_end {
	char node[FABRIC_NAME_MAX + 1], port[FABRIC_NAME_MAX + 1];
	uint32_t id;
	uint16_t index;

	struct request request;
	bool carrier, sending, interrupted;
	uint32_t mtu, rate; /* the latter in frames a second that it can spare */
	struct test_counts counts;
};

struct link_test {
	struct job job;
	char link[FABRIC_NAME_MAX + 1];
	uint32_t frames, ms, asked_mbps; /* the last is 0 by default */
	double wanted_ber;

	/* Across an unmanaged switch, a port on another of its links stands in for one end. */
	char via[FABRIC_NAME_MAX + 1]; /* the switch, or empty */
	char partner[FABRIC_NAME_MAX + 1], failed_partner[FABRIC_NAME_MAX + 1];
	int own_side;
	bool partner_named, over_udp;

	struct test_end ends[2];
	uint32_t id, size, rate;
	bool slowed; /* it has less than the rate that was asked for */
	uint64_t asked_at, seen, quiet_since;

	bool measured; /* `from` is valid */
	bool ended;    /* `verdict` and the message are, and no step has more to do */
	struct test_result from[2];
	enum test_verdict verdict;
};

void link_test_run(struct manager *manager, struct restconf_call *call,
		   const struct lyd_node *input);
/* NULL if it is another kind of job. */
struct link_test *link_test_of(struct job *job);

/* ends.c. `partner` may be NULL. Returns 0 or a negative errno. */
int test_find_ends(struct link_test *test, const char *name, const char *partner,
		   struct fabric_error *error);
/* Returns whether there is one. */
bool test_change_partner(struct link_test *test);

/* conclusion.c. The first sets the verdict and the message from the measurements. */
void test_conclude(struct link_test *test);
void test_report(struct job *job);

/* With the Ethernet header and the FCS. */
static inline uint32_t test_frame_bits(const struct link_test *test)
{
	return 8 * (test->size + 18);
}
