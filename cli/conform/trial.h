/* Plays one case against the device. */
#pragma once

#include <signal.h>

#include "cli/conform/cases.h"
#include "cli/conform/tap.h"

enum verdict {
	VERDICT_PASS,
	VERDICT_FAIL,
	VERDICT_SKIP,
	VERDICT_COUNT
};

struct outcome {
	enum verdict verdict;
	char detail[320]; /* what went wrong, or why it was skipped */
};

struct tester {
	struct tap tap;
	double time_scale;
	const char *trigger; /* a shell command that makes the device send, or NULL */
	uint64_t idle;	     /* by when the device closes an idle link; 0 if unknown */
	bool heard;	     /* the device has sent a frame */
	bool refuses;	     /* it has had no room for a payload all through a case */
	volatile sig_atomic_t interrupted;
};

/* Why the case cannot be played with these settings, or NULL. */
const char *trial_obstacle(const struct tester *tester, const struct conform_case *test);
/* Afterwards the device has no link with us, unless it has misbehaved. */
void trial_play(struct tester *tester, const struct conform_case *test, struct outcome *outcome);
