/* etcd's replies, and the store's keys and values in them. A part of fuzz_files.c. */
#pragma once

#include "tests/fuzz/fuzz.h"

void etcd_prepare(void);
void etcd_run(struct reader *input);
/* Starts each seed with that byte. */
void etcd_sow(uint8_t first);
