/* Decides who sends next: answers first, then channels by weight, and connections in turn. */
#pragma once

#include "ttpd/transport/core.h"

/* Sends one batch. Returns whether it sent anything. */
bool scheduler_run(struct transport *t, uint64_t now);
