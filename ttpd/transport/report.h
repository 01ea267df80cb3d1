/* How an endpoint is set up, and what it tells operators. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/histogram.h"

#define CONNECTIONS_DEFAULT 512
#define CONNECTIONS_MAX	    65536

struct transport_config {
	uint32_t id;
	uint32_t connections; /* established at one time, up to CONNECTIONS_MAX */
	bool two_way;	      /* sets of two, as in Tesla's hardware, instead of one pool */
	bool base_only;	      /* a plain TTPoE peer that offers no extension */
	uint64_t seed;	      /* fresh randomness at each start */
	uint64_t key_wear;    /* bytes after which a connection takes new keys; 0 for the most */
};

struct connection_report {
	uint32_t peer;
	unsigned vc;
	bool extended;
	bool encrypted; /* in both directions */
	const char *state;
	uint32_t window, in_flight; /* frames */
	uint32_t paths;		    /* in use, so without the avoided ones */
	uint32_t paths_avoided;
	uint64_t rtt_ns; /* smoothed; 0 until measured */
	uint64_t frames_sent, frames_received, frames_replayed;
};

typedef void connection_visitor(void *context, const struct connection_report *report);
/* Names are JSON keys, and static. Those of dropped frames begin with "dropped-". */
typedef void counter_visitor(void *context, const char *name, uint64_t value);
