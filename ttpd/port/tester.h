/* A port's part in a link test: it sends its frames, and counts those of the other end. */
#pragma once

#include "ttpd/crypto/replay.h"
#include "ttpd/link/test_words.h"
#include "ttpd/port/envelope.h"
#include "xdp/diagnostics.h"

/* A test ends by itself unless it is asked about this often, so it cannot outlive its manager. */
#define TEST_LEASE (5 * SEC)
/* Frames a second: on a port that carries traffic, and on any other. */
#define TEST_RATE_IN_USE 20000
#define TEST_RATE_MAX	 200000

struct port;
struct ports;

/* Running counts of what may become of a frame in the receiving host. */
struct test_host {
	uint32_t arrived;    /* test frames, ahead of any ring */
	uint32_t uncounted;  /* frames of any kind that were dropped before that count */
	uint32_t ring_drops; /* the same, before it or after */
	uint64_t frames;     /* all that the port has received */
	uint64_t traffic;    /* the data frames that it has sent */
	struct nic_errors nic;
};

struct test_plan {
	uint32_t id; /* 0: there is no test */
	bool second;
	bool crosses_switch;
	struct mac partner; /* the port beyond that switch */
	struct test_host before;
};

struct test_load {
	uint16_t length;
	uint32_t rate, frames; /* a second; in all */
	uint64_t until;
};

struct tester {
	struct test_plan plan;
	uint64_t lease_until;
	bool interrupted; /* the port has closed, or lost carrier */

	struct test_load load;
	bool sending;
	uint32_t sequence, sent; /* the latter leaves out what the driver has refused */
	uint64_t began, next_at;

	struct arrivals arrivals;
	struct replay seen;
};

/* Starts to count, in place of any earlier test. */
void tester_open(struct tester *tester, const struct test_plan *plan, uint64_t now);
/* `load.length` is from TEST_FRAME_MIN to the port's MTU. */
void tester_send(struct tester *tester, const struct test_load *load, uint64_t now);
/* The frames of that length a second that an open port can spare just now. */
uint32_t tester_allowance(const struct ports *ports, unsigned number, uint16_t length);

/* Sends what is due on an open port, and returns when more will be. */
uint64_t tester_pulse(struct ports *ports, unsigned number, uint64_t now);
/* Takes an ENVELOPE_HELLO if it is a test frame. Returns whether it was. */
bool tester_hear(struct ports *ports, struct port *port, const struct envelope *envelope);
