/* One seeded run of applications on a faulty network, checked against the ledger. */
#pragma once

#include <stdint.h>

/* What the runs have come across, so that a test can tell that it tested something. */
struct coverage {
	uint64_t messages, raw_payloads, errors, base_only_refusals;
	uint64_t replays, evictions, restarts, bad_checksums, duplicates, paths_avoided;
	uint64_t rotations, worn_keys, bad_seals, refused_replays;
};

/* Returns NULL, or what went wrong. */
const char *scenario_run(uint64_t seed, struct coverage *coverage);
/* The same in a pod whose keys keep changing, with no base TTP. */
const char *scenario_run_with_keys(uint64_t seed, struct coverage *coverage);
