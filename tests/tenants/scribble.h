#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ttp_endpoint;

/*
 * Repeats the endpoint's own earlier entries with bits flipped, which keeps them nearly right, and
 * writes over the rest of its area, until it is expelled or tired. The library must not be called
 * afterwards. Unless `anywhere`, it names no other node, since a silent one is waited for 8 s.
 */
void scribble(struct ttp_endpoint *endpoint, uint64_t random, bool anywhere);
