/* One operation, from the application's call until it has read the completion. */
#pragma once

#include <stdlib.h>

#include "lib/libfabric/match.h"
#include "lib/libfabric/provider.h"

#define SPARE_OPS_MAX 1024

struct op {
	struct list link;	   /* in one of its peer's queues, and at last in a CQ */
	struct index_node by_name; /* a posted receive's context, or a waiting send's id */
	struct peer *peer;

	void *context;
	uint64_t kind;	/* its completion's flags */
	uint64_t flags; /* those of its call; FI_COMPLETION if success is to be reported */
	uint8_t *buffer;
	size_t length;
	uint64_t tag, data;

	uint64_t id;	   /* rises from send to send; for a receive, that of the sender */
	size_t done, goal; /* bytes of its buffer */
	int error;
	bool offered, wants_receipt;

	union {
		struct posted posted;
		struct {
			size_t cut; /* bytes that did not fit */
			fi_addr_t source;
		};
		struct {
			uint64_t key, address;
			const uint8_t *compare;
			uint8_t *result;
			size_t answered;
			enum fi_datatype datatype;
			enum fi_op atomic;
		};
	};
};

/* A copy that is in no list, or NULL. */
static inline struct op *op_new(struct domain *domain, const struct op *model)
{
	struct op *op = list_first(&domain->spare_ops, struct op, link);

	if (likely(domain->spare_count)) {
		domain->spare_count--;
		list_remove(&op->link);
	} else if (!(op = malloc(sizeof(*op)))) {
		return NULL;
	}
	*op = *model;
	list_init(&op->link);
	return op;
}

static inline void op_free(struct domain *domain, struct op *op)
{
	list_remove(&op->link);
	if (unlikely(domain->spare_count == SPARE_OPS_MAX)) {
		free(op);
		return;
	}
	/* At the front, where the next one is taken while it is still in the cache. */
	list_append(domain->spare_ops.next, &op->link);
	domain->spare_count++;
}
