/* Completion queues. An entry is the operation itself, so none can overflow or lack memory. */
#pragma once

#include "lib/libfabric/op.h"

/* Entries for remote CQ data that nobody reads, past which their endpoints stop receiving. */
#define CQ_UNSOLICITED_MAX 65536

struct cq {
	struct fid_cq fid;
	struct domain *domain;
	unsigned users;
	struct list entries, bindings;
	size_t entry_size, unsolicited;
	bool was_empty; /* at the last read */

	/* With a wait object: an epoll descriptor over the other two, and the endpoints' own. */
	int poll_fd, wake_fd, timer_fd;
	bool armed; /* somebody may be asleep, and wake_fd is quiet */
	bool signalled;
	unsigned sleepers;
};

/* Ties one direction of an endpoint to a queue. */
struct binding {
	struct list link; /* in no list if the other direction has the same queue */
	struct endpoint *endpoint;
	struct cq *cq;
	uint64_t op_flags;
	bool selective;
	int watched_fd; /* in the queue's epoll, or -1 */
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **opened,
	    void *context);
void cq_unbind(struct binding *binding);
/* Takes the operation out of its list, and reports it unless it has succeeded quietly. */
void cq_complete(struct cq *cq, struct op *op, int error);
int cq_try_wait(struct cq *cq);

/* The nearest of libfabric's errors, which is negative too. */
int fabric_error(int error);
