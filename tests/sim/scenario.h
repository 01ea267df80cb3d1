/* One seeded run of applications on a faulty network, checked against the ledger. */
#pragma once

#include <stdint.h>

/* What the runs have come across, so that a test can tell that it tested something. */
struct coverage {
	uint64_t messages, raw_payloads, errors, base_only_refusals;
	uint64_t replays, evictions, restarts, bad_checksums, duplicates, paths_avoided;
};

/* Returns NULL, or what went wrong. */
const char *scenario_run(uint64_t seed, struct coverage *coverage);
