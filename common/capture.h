/*
 * What follows ttpd's answer to {"request": "capture"} on its control socket: a record and then
 * its frame, over and over. Host byte order.
 */
#pragma once

#include <stdint.h>

#define CAPTURE_VERSION	  1
#define CAPTURE_FRAME_MAX 16384

struct capture_record {
	uint64_t time_ns; /* since 1970 */
	uint32_t length;
	uint32_t missed; /* frames left out just before this one, because the reader was slow */
};
