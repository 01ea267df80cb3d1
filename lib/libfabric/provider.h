/*
 * The libfabric provider "ttp", on libttp's public calls alone. See docs/mpi.md.
 *
 * A domain has one lock, which every entry point takes. Inside, errors are negative errnos as
 * libttp has them; cq.c translates them for the application.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "lib/libfabric/index.h"
#include "lib/ttp.h"

/* After ours, since they define container_of() only if nobody has. */
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>

#define PROVIDER_NAME "ttp"

/* Applications still ask for these, though libfabric 2 warns of FI_MR_BASIC and FI_MR_SCALABLE. */
#define MR_BASIC    (1 << 0)
#define MR_SCALABLE (1 << 1)

#define INJECT_MAX 8192U
#define QUEUED_MAX 16384U     /* operations that wait to leave, for each peer */
#define POSTED_MAX (1U << 22) /* receives */

#define COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS)
#define RX_OP_FLAGS FI_COMPLETION

extern struct fi_provider provider;

/* From FI_TTP_* in the environment. */
extern struct settings {
	size_t unexpected_bytes;
	int nap_us;
} settings;

/* For any member of a table of operations. libfabric calls them without looking. */
ssize_t not_offered(void);
#define NOT_OFFERED ((void *)not_offered)

#define FID_OPS(closer, binder, controller)                                               \
	{                                                                                 \
		.size = sizeof(struct fi_ops), .close = (closer), .bind = (binder),       \
		.control = (controller), .ops_open = NOT_OFFERED, .ops_set = NOT_OFFERED, \
	}

struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	pthread_mutex_t lock;
	_Atomic pthread_t first_thread;
	atomic_bool threaded; /* another one has come for the lock */
	unsigned users;
	uint64_t seed;
	bool virtual_addresses, own_keys;
	struct index regions;
	struct list spare_ops;
	size_t spare_count;
};

static inline void domain_lock(struct domain *domain)
{
	pthread_t first = atomic_load_explicit(&domain->first_thread, memory_order_relaxed);

	if (unlikely(!pthread_equal(first, pthread_self())))
		atomic_store_explicit(&domain->threaded, true, memory_order_relaxed);
	pthread_mutex_lock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

/* For each object that is opened on it, and closed. They take the lock. */
void domain_hold(struct domain *domain);
void domain_release(struct domain *domain);
/* The same for an object that may have users of its own: -FI_EBUSY if so. */
int domain_release_unused(struct domain *domain, const unsigned *users);

/* With the modifiers that they imply. 0 stands for all. */
uint64_t caps_in_full(uint64_t caps);
bool info_is_ours(const struct fi_info *info);

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context);
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		void *context);
/* As fi_cq_strerror() and fi_eq_strerror() need it. */
const char *explain_error(int error, char *buffer, size_t size);
