/* What the fabric and its manager say about a link's health. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PPM UINT64_C(1000000)

struct health_policy {
	uint32_t loss_ppm, corrupt_ppm;
	uint32_t clean_s; /* 0: a fault stays until it is reset */
	uint32_t flap_penalty, flap_out, flap_back, half_life_s;
	bool report_only, auto_protect;
};

#define HEALTH_POLICY_DEFAULT                          \
	((struct health_policy){ .loss_ppm = 100,      \
				 .corrupt_ppm = 100,   \
				 .clean_s = 60,        \
				 .flap_penalty = 1000, \
				 .flap_out = 1600,     \
				 .flap_back = 1200,    \
				 .half_life_s = 15,    \
				 .auto_protect = true })

enum order {
	ORDER_NONE,
	ORDER_REMOVE,
	ORDER_KEEP
};

struct orders {
	enum order tx, rx;
	bool drain;
};

/* The numbers are on the wire. */
enum fault {
	FAULT_NONE,
	FAULT_LOSS,
	FAULT_CORRUPTION,
	FAULT_LARGE_FRAMES,
	FAULT_COUNT
};

/* `bad` of `total` frames in `ms`. */
struct evidence {
	enum fault fault;
	uint32_t bad, total, ms;
	uint16_t longest; /* with FAULT_LARGE_FRAMES: the longest probe that did arrive */
};
