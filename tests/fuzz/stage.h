/*
 * Whole nodes in the simulator, with two applications that act as the input says, and two
 * bystanders whom nothing that the others do may harm.
 */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/sim/memory_rig.h"

/* The node under test has an actor and a bystander. Their partners are on nodes of their own. */
#define STAGE_BYSTANDER_NODE 1
#define STAGE_NODE	     2
#define STAGE_PARTNER_NODE   3

/* Not whole pages, so that bytes behind it are mapped and can be checked. */
#define STAGE_REGION (96 * KIB - 128)

/* An act is one of these, plus ACT_BY_PARTNER or not, and two bytes: a variant and a size. */
enum act {
	ACT_WAIT,
	ACT_SEND,
	ACT_POST_IN_PLACE,
	ACT_FLUSH,
	ACT_RECEIVE,
	ACT_LEND,
	ACT_RECALL,
	ACT_READ,
	ACT_WRITE,
	ACT_WRITE_MASKED,
	ACT_WRITE_SIGNAL,
	ACT_ATOMIC,
	ACT_COPY,
	ACT_WITHDRAW,
	ACT_CLOSE,
	ACT_RESTART,
	ACT_COUNT,
	ACT_BY_PARTNER = ACT_COUNT,
};

struct actor {
	struct owner owner; /* its endpoint is NULL once it has closed */
	struct ttp_address address;
	struct host *host;
	bool retired; /* its library is not to be called any more */
};

struct stage {
	struct rig *rig;
	struct actor actors[2]; /* the partner is the second */
	struct owner bystanders[2];
	uint32_t exchanges;
	size_t bytes_left; /* for all acts together, which bounds the cost of an input */
};

enum stage_flag {
	STAGE_RAW = 1,	/* the actors speak base TTP */
	STAGE_CREW = 2, /* the node under test has two workers */
};

void stage_open(struct stage *stage, unsigned flags);
void stage_act(struct stage *stage, struct reader *input);
/* Checks that nobody else was harmed, and that the node lets go of everything in the end. */
void stage_close(struct stage *stage);

/* Calls `take` with scripts of acts, after the cases of tests/sim/. */
void stage_scripts(void (*take)(const uint8_t *script, size_t length));
