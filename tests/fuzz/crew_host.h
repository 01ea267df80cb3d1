/* A simulated node with two workers, which take turns on one thread. */
#pragma once

#include "tests/sim/world.h"

/* In place of host_start(). There is one such host at a time. */
void crew_host_start(struct host *host);
