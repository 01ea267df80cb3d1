/* An endpoint of libfabric's is one of libttp's. It moves only during the application's calls. */
#pragma once

#include "lib/libfabric/av.h"
#include "lib/libfabric/cq.h"
#include "lib/libfabric/peer.h"
#include "lib/libfabric/wire.h"

#define WATCH_INTERVAL (100 * MSEC)
/* A sender's credit, once the memory is full only by counting the senders' own windows. */
#define CREDIT_TRICKLE (WIRE_WINDOW / 8)

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct ttp_endpoint *ttp;
	struct av *av;
	struct binding tx, rx;
	uint64_t caps;
	bool enabled, polled;
	int error;   /* libttp's endpoint has ended */
	bool failed; /* and all operations with it */
	uint64_t watch_at;

	struct list peers;
	struct list busy;    /* those with work that only libttp holds up */
	struct list starved; /* of credit, for want of memory here */
	struct index by_address, by_id, by_context, claimed;
	uint64_t next_id;
	unsigned posts; /* not yet reaped */

	struct matcher matcher;
	struct list open_receives; /* posted for any source */
	struct list claims;
	size_t held;   /* the cost of the messages that wait for a receive */
	size_t excess; /* the part of it that is beyond their senders' windows */
	bool has_held_back;

	uint8_t incoming[WIRE_PACKET_MAX], outgoing[WIRE_PACKET_MAX];
};

static inline struct endpoint *endpoint_of(struct fid_ep *fid)
{
	return container_of(fid, struct endpoint, fid);
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
		  void *context);

/* In progress.c. */
void endpoint_progress(struct endpoint *endpoint);
/* One moment of waiting, after endpoint_progress() has brought nothing. */
void endpoint_idle(struct endpoint *endpoint, unsigned nap_us);
/* How long it can go without endpoint_progress() while ttp_fd() is quiet. */
uint64_t endpoint_patience(const struct endpoint *endpoint);
/* Those of the process that have ever moved. Open MPI may open one that it never uses. */
extern atomic_uint endpoints_polled;

/*
 * Below, the functions that take a packet return 0, or the error with which to give its peer up.
 * Those that start an operation take the lock, copy `asked`, and return libfabric's errors.
 */

/* In transmit.c. */
ssize_t transmit_start(struct endpoint *endpoint, const struct op *asked, fi_addr_t to);
/* Hands libttp all that is due to the peer, as far as there is room and credit. */
void transmit_pump(struct endpoint *endpoint, struct peer *peer);
/* Returns whether libttp has given anything back. */
bool transmit_reap(struct endpoint *endpoint);
/* Sends it now or later. Until then its `cost` counts against the peer's requests. */
int transmit_reply(struct endpoint *endpoint, struct peer *peer, const struct packet *packet,
		   size_t cost);
int take_pull(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);
int take_receipt(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);
int take_credit(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);

/* In receive.c. */
ssize_t receive_start(struct endpoint *endpoint, const struct op *asked, fi_addr_t from,
		      uint64_t ignore);
int receive_cancel(struct endpoint *endpoint, void *context);
void receives_fail(struct endpoint *endpoint, struct list *posted, int error);
void receives_destroy(struct endpoint *endpoint);
int take_message(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);
int take_piece_header(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);
int take_piece(struct endpoint *endpoint, struct peer *peer, uint64_t size);
fi_addr_t source_of(const struct endpoint *endpoint, const struct peer *peer);

/* In credit.c. False if the message had no credit. */
bool credit_spend(struct peer *peer, size_t cost);
void credit_hold(struct endpoint *endpoint, struct peer *peer, size_t cost);
void credit_release(struct endpoint *endpoint, struct peer *peer, size_t cost);
/* Whether a credit is due, which is then in *packet. Once that has left, it is granted. */
bool credit_prepare(struct endpoint *endpoint, struct peer *peer, struct packet *packet);
void credit_granted(struct peer *peer, const struct packet *packet);

/* In requests.c: reads, writes and atomics, at both ends. The next packet of one, and its cost. */
size_t request_prepare(const struct op *op, struct packet *packet, uint8_t *scratch);
/* The bytes of the operation that the packet covers. */
size_t request_extent(const struct packet *packet);
int take_request(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);
int take_result(struct endpoint *endpoint, struct peer *peer, const struct packet *packet);

/* In calls_message.c and calls_memory.c. */
extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

#define TX_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE)
/* Ours: it is one of the inject calls, which report no success. */
#define OP_SILENT (1ULL << 60)
#define INJECTED  (FI_INJECT | OP_SILENT)

/* For the calls that take no flags. */
static inline uint64_t tx_flags(struct fid_ep *fid)
{
	return endpoint_of(fid)->tx.op_flags;
}

/* Whether the operation gets a completion, as FI_COMPLETION. */
static inline uint64_t flags_in_effect(const struct binding *binding, uint64_t flags)
{
	return binding->selective || flags & OP_SILENT ? flags : flags | FI_COMPLETION;
}

/* Takes a vector of one buffer, or of none. */
static inline bool op_take_vector(struct op *op, const struct iovec *iov, size_t count)
{
	op->buffer = count ? iov->iov_base : NULL;
	op->length = count ? iov->iov_len : 0;
	return count <= 1;
}
