/* All secrets of one fabric, and their record in the store. */
#pragma once

#include "fabricmgr/secrets/rotation.h"
#include "model/fabric.h"

#define LEDGER_RECORD "secrets"

struct ledger {
	uint64_t serial; /* grows with each ledger that follows from another */
	uint32_t pod_count;
	struct rotation links;
	struct rotation pods[]; /* in the fabric's order */
};

static inline struct rotation *ledger_of(struct ledger *ledger, const struct fabric *fabric,
					 const struct fabric_pod *pod)
{
	return pod ? &ledger->pods[pod - fabric->pods] : &ledger->links;
}

/* One without secrets. NULL if out of memory, here and in the next. */
struct ledger *ledger_new(const struct fabric *fabric);
/* The one to follow `ledger`, for the fabric `to`. Pods keep their secrets by name. */
struct ledger *ledger_next(const struct ledger *ledger, const struct fabric *from,
			   const struct fabric *to);
/* Wipes it. Harmless for NULL. */
void ledger_free(struct ledger *ledger);

/* The record, for ledger_free_text(). NULL if out of memory. */
char *ledger_print(const struct ledger *ledger, const struct fabric *fabric);
void ledger_free_text(char *text);
/* Fills a new ledger. `text` is NULL for a store that has no record. Returns 0 or -EINVAL. */
int ledger_read(struct ledger *ledger, const struct fabric *fabric, const char *text,
		struct json_error *error);
