#pragma once

#include <stdint.h>

/* A program that calls this has monotonic clocks that it can put forward, libevent's too. */
void skip_time(uint64_t duration);
