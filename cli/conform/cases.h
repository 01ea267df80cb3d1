/* Conformance cases, as data: what to send to a device, and what it must and must not answer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Each side picks its own ids, so a case counts from one of these. */
enum anchor {
	ANCHOR_NONE,   /* any id fits, and 0 is sent */
	ANCHOR_OURS,   /* the id of our OPEN */
	ANCHOR_THEIRS, /* the id of the device's first payload */
	ANCHOR_TAKEN,  /* the id of the last payload that we have acknowledged */
};

/* From anchor + low to anchor + high. */
struct id_range {
	enum anchor anchor;
	int32_t low, high;
};

enum verb {
	VERB_END,
	VERB_SEND,
	VERB_EXPECT,	   /* an answer; other frames are passed over */
	VERB_EXPECT_TIMER, /* the same, but the device may have to wait for a timer */
	VERB_EXPECT_IDLE,  /* the same, for its idle timer */
	VERB_NEVER,	   /* no such frame since our last send, nor for a short while yet */
	VERB_PAUSE,	   /* lets frames that are on their way arrive, and disregards them */
	VERB_TRIGGER,	   /* makes the device send */
	VERB_ANSWER_OPENS, /* from here on */
	VERB_TAKE,	   /* acknowledges payloads until the device has no more */
};

struct move {
	enum verb verb;
	uint8_t opcode;
	struct id_range tx, rx;
	uint16_t length; /* of a payload that is sent; 0 for the usual */
};

#define MOVES_MAX 16

struct conform_case {
	const char *name;
	const char *expected; /* the rule, as a sentence */
	struct move moves[MOVES_MAX];
	uint32_t open_id;  /* 0 for any */
	const char *known; /* how Tesla's Linux module is known to differ, or NULL */
};

extern const struct conform_case conform_cases[];
extern const size_t conform_case_count;
