/*
 * libttp: remote memory. An application exports regions; any application in the pod that has a
 * region's address may read it, write it and run atomics on it. The owner's ttpd does that work,
 * also while the owner is busy or stopped. The conventions of ttp.h apply.
 *
 * Order. An endpoint's operations for one node on one channel take effect in the order of their
 * submission, blocking or not; their results may come in any order. Nothing orders other
 * operations, or operations and messages, but a result, a fence or a chain. Channels do not wait
 * for each other, so an atomic on TTP_CHANNEL_URGENT overtakes data on the others.
 *
 * Errors. These four fail one operation, which then has touched no memory at either end:
 *
 * -EKEYREJECTED   the key is wrong, there is no such space, or the region was withdrawn
 * -EBADRQC        the region lacks the right
 * -ERANGE         some byte lies outside the region
 * -EFAULT         the word of an atomic or a signal is not aligned to its size
 *
 * Only a withdrawal can stop an operation half way. The next errors concern the node:
 *
 * -ENOSYS         it is a switch, or its ttpd is too old for remote memory
 * -ENOBUFS        a ttpd on the way has as many peers or copies as it can take
 * -EHOSTDOWN, -ECONNRESET, -EHOSTUNREACH, -EACCES, -EPROTONOSUPPORT, -ECOMM   as for ttp_send()
 *
 * After one of those the operation may have taken effect wholly, partly or not at all, but never
 * twice. All later ones for that node and channel fail with it, until you have been given the first
 * of these results. So no signal announces data that was lost. -ENOTCONN and -ENETRESET end the
 * endpoint, and fail all that is under way.
 *
 * Buffers. Any memory will do. One that lies in a region of the same endpoint is not copied: ttpd
 * uses it in place. Others pass through shared memory in steps, during calls on the endpoint.
 */
#ifndef TTP_MEMORY_H
#define TTP_MEMORY_H

#include "ttp.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * One byte of the pod's memory, with the key to it. It is plain data: send it in a message, and add
 * to `offset` as to a pointer. Whoever has it has the region's rights. The local node is valid.
 */
struct ttp_fabric_address {
	uint32_t node;
	uint32_t space; /* which of the node's regions; never 0 */
	uint64_t offset;
	uint64_t key;
};

static inline struct ttp_fabric_address ttp_at(struct ttp_fabric_address address, uint64_t bytes)
{
	address.offset += bytes;
	return address;
}

/* What others may do. A region with no rights is a local buffer that needs no copy. */
#define TTP_RIGHT_READ	 1u
#define TTP_RIGHT_WRITE	 2u /* also signals */
#define TTP_RIGHT_ATOMIC 4u
#define TTP_RIGHTS_ALL	 7u

#define TTP_REGIONS_MAX	     4096		 /* of one endpoint */
#define TTP_REGION_BYTES_MAX ((uint64_t)1 << 40) /* of all of them together */

struct ttp_region;

/*
 * Makes `size` bytes of zeroed, page-aligned memory, and exports them under a fresh random key.
 * It takes up to a millisecond, and the time to allocate the pages: do it once, not per transfer.
 *
 * -EDQUOT   the endpoint, user or node has as many regions, or bytes in them, as it may
 * -ENOMEM   there is not that much memory
 */
int ttp_region_create(struct ttp_endpoint *endpoint, size_t size, unsigned rights,
		      struct ttp_region **region);

/*
 * The same for `size` bytes of your own memfd, from `offset`, which is a multiple of the page size.
 * Its pages are allocated if they are not yet. The descriptor stays yours, and may be closed. The
 * same bytes may be exported several times, with different rights.
 *
 * Unless you are root or ttpd's own user, this adds F_SEAL_FUTURE_WRITE, which forbids holes. So
 * map the memfd first, or use ttp_region_memory(). From then on write() fails, and only an endpoint
 * that still has a region in the memfd can export more of it for writing.
 *
 * -EBADFD   it is not a memfd of ordinary pages that is sealed with F_SEAL_SHRINK, it cannot take
 *           that other seal, or it cannot be written and the rights need that
 * -ERANGE   it is too short
 */
int ttp_region_export(struct ttp_endpoint *endpoint, int memfd, uint64_t offset, size_t size,
		      unsigned rights, struct ttp_region **region);

/* The library's own mapping of it. */
void *ttp_region_memory(const struct ttp_region *region);
size_t ttp_region_size(const struct ttp_region *region);
/* Of its first byte. */
struct ttp_fabric_address ttp_region_address(const struct ttp_region *region);

/*
 * Withdraws, unmaps and frees the region. It waits for no other node. Once it returns, no operation
 * touches the memory; those under way get -EKEYREJECTED, as do your own whose buffer lay in it.
 * NULL is allowed. ttp_close() and the end of the process withdraw all regions, but do not wait
 * the moment that ttpd takes to notice.
 */
void ttp_region_withdraw(struct ttp_region *region);

/*
 * On a word of 4 or 8 bytes in the owner's byte order. Each is applied exactly once, is atomic also
 * against the owner's own CPU atomics, and gives the word's former value. For 4 bytes the upper
 * halves of the operands are ignored, and that of the result is 0.
 */
enum ttp_atomic {
	TTP_ATOMIC_ADD = 0,
	TTP_ATOMIC_AND = 1,
	TTP_ATOMIC_OR = 2,
	TTP_ATOMIC_XOR = 3,
	TTP_ATOMIC_MIN = 4, /* signed */
	TTP_ATOMIC_MAX = 5,
	TTP_ATOMIC_MIN_UNSIGNED = 6,
	TTP_ATOMIC_MAX_UNSIGNED = 7,
	TTP_ATOMIC_SWAP = 8,
	TTP_ATOMIC_COMPARE_SWAP = 9, /* stores the operand if the word equals `compare` */
};

/*
 * The blocking forms return once the operation has taken effect, or has failed. They have no
 * timeout and ignore signal handlers: no application can hold them up, and a dead node fails them
 * after 8 s. Sizes have no limit, and may be 0. Large transfers use all planes.
 */
int ttp_read(struct ttp_endpoint *endpoint, struct ttp_fabric_address from, void *buffer,
	     size_t size, enum ttp_channel channel);
int ttp_write(struct ttp_endpoint *endpoint, struct ttp_fabric_address to, const void *buffer,
	      size_t size, enum ttp_channel channel);
/* Writes byte i only if bit i % 8 of mask[i / 8] is set, and does not touch the others. */
int ttp_write_masked(struct ttp_endpoint *endpoint, struct ttp_fabric_address to,
		     const void *buffer, const uint8_t *mask, size_t size,
		     enum ttp_channel channel);

/* `former` may be NULL. TTP_ATOMIC_COMPARE_SWAP has the next call to itself. */
int ttp_atomic(struct ttp_endpoint *endpoint, struct ttp_fabric_address word, size_t size,
	       enum ttp_atomic atomic, uint64_t operand, uint64_t *former,
	       enum ttp_channel channel);
int ttp_compare_swap(struct ttp_endpoint *endpoint, struct ttp_fabric_address word, size_t size,
		     uint64_t compare, uint64_t operand, uint64_t *former,
		     enum ttp_channel channel);

/*
 * Writes, and then changes the 8-byte word `signal`, in any region of the same node, by
 * TTP_ATOMIC_ADD or TTP_ATOMIC_SWAP. Whoever sees the word change sees the data. If either address
 * is wrong, neither is touched. With a size of 0 it only signals, and `to` is ignored.
 */
int ttp_write_signal(struct ttp_endpoint *endpoint, struct ttp_fabric_address to,
		     const void *buffer, size_t size, struct ttp_fabric_address signal,
		     enum ttp_atomic atomic, uint64_t operand, enum ttp_channel channel);

enum ttp_condition {
	TTP_EQUAL = 0,
	TTP_NOT_EQUAL = 1,
	TTP_AT_LEAST = 2, /* unsigned */
};

/*
 * Waits until a word in one of this endpoint's regions meets the condition. It spins briefly and
 * then sleeps; signals and atomics wake it, but plain writes and CPU stores do not. `seen`, which
 * may be NULL, gets the word's value, also after a timeout. It cannot know that a signaller has
 * died: give it a timeout, and ask ttp_connect(). After -EAGAIN, ttp_fd() becomes readable with
 * the next signal.
 */
int ttp_wait_signal(struct ttp_endpoint *endpoint, const uint64_t *word,
		    enum ttp_condition condition, uint64_t value, uint64_t *seen, int timeout_ms);

/*
 * Copies between any two addresses of the pod, which must not overlap. The data goes straight from
 * the one node to the other. In the order of operations it counts as one for the source's node, or
 * for the destination's if the source is local.
 */
int ttp_copy(struct ttp_endpoint *endpoint, struct ttp_fabric_address to,
	     struct ttp_fabric_address from, size_t size, enum ttp_channel channel);

/* For a fence: all nodes, and all channels too. */
#define TTP_ALL_NODES 0

/*
 * Ends once all earlier operations for the node and channel have ended, and holds later ones back
 * until then. A wrong key, right, range or alignment among them is not its error.
 */
int ttp_fence(struct ttp_endpoint *endpoint, uint32_t node, enum ttp_channel channel);

/* With the fields that each uses, beside `channel`, `flags` and `cookie`. */
enum ttp_operation_kind {
	TTP_OP_READ = 1,	 /* remote, buffer, size */
	TTP_OP_WRITE = 2,	 /* remote, data, size; as a DMA descriptor, a push */
	TTP_OP_WRITE_MASKED = 3, /* remote, data, size, mask */
	TTP_OP_WRITE_SIGNAL = 4, /* remote, data, size, signal, atomic, operand */
	TTP_OP_ATOMIC = 5,	 /* remote, size, atomic, operand, compare */
	TTP_OP_COPY = 6,	 /* remote, which is the destination, source, size */
	TTP_OP_FENCE = 7,	 /* remote.node */
};

/* There is a result only if it fails. A later fence tells when its buffer is free. */
#define TTP_QUIET 1u
/*
 * It starts only once the descriptor before it in the array has succeeded, on whatever node, and
 * else fails with -ECANCELED. A chain moves on during calls on the endpoint.
 */
#define TTP_CHAINED 2u

/* An operation, or DMA descriptor. Zero what you do not use. */
struct ttp_operation {
	uint8_t kind;	 /* enum ttp_operation_kind */
	uint8_t channel; /* enum ttp_channel */
	uint8_t atomic;	 /* enum ttp_atomic */
	uint8_t reserved;
	uint32_t flags;
	struct ttp_fabric_address remote;
	union {
		void *buffer;
		const void *data;
	};
	uint64_t size;
	union {
		struct ttp_fabric_address signal;
		struct ttp_fabric_address source;
		const uint8_t *mask;
	};
	uint64_t operand, compare;
	void *cookie;
};

/* Submitted, and not yet ended or their result not yet taken. */
#define TTP_OPERATIONS_MAX 65536

/*
 * Starts `count` operations, all or none, and never waits. The array is free on return; a buffer or
 * mask belongs to the library until its operation has ended. Many in one call share frames and cost
 * less. Those under way when the endpoint closes may be dropped.
 *
 * -EINVAL   one of them makes no sense
 * -EAGAIN   they would exceed TTP_OPERATIONS_MAX: take some results
 * -EMFILE   operations are under way for 4,096 other pairs of node and channel
 */
int ttp_submit(struct ttp_endpoint *endpoint, const struct ttp_operation *operations, int count);

struct ttp_result {
	void *cookie;
	uint64_t value; /* of an atomic: what the word held */
	int error;
};

/*
 * The completion queue: waits for submitted operations to end, and returns how many of `count`
 * results it filled. ttp_fd() is readable while it has a result to give or work to move on.
 */
int ttp_complete(struct ttp_endpoint *endpoint, struct ttp_result *results, int count,
		 int timeout_ms);

/*
 * The blocking form of ttp_submit(), for a chain or a batch. It waits for all of them, and returns
 * the error of the first in the array that failed. `results` is NULL, or gets one for each, in
 * their order. Nothing goes to the completion queue, and TTP_OPERATIONS_MAX only limits `count`.
 */
int ttp_execute(struct ttp_endpoint *endpoint, const struct ttp_operation *operations, int count,
		struct ttp_result *results);

#ifdef __cplusplus
}
#endif

#endif
