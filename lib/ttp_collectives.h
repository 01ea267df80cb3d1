/*
 * Collectives for a group of processes in one pod. They are part of libttp, and ttp.h says how
 * errors and timeouts are written.
 *
 * Every rank makes the same calls in the same order, with the same size, type, reduction and root.
 * A group belongs to one thread at a time and has no thread of its own, so it advances only during
 * calls. A process may be in several groups.
 *
 * A call that gives -EAGAIN or -ETIMEDOUT is still under way, and its buffers belong to the library
 * until ttp_group_wait() has finished it or the group is left. Signals do not end a wait. -EINVAL,
 * and -EBUSY while another call is under way, mean that nothing was started. Any other error ends
 * the group, on every rank; ttp_group_error() explains it, and ttp_group_culprit() names the rank.
 *
 * -EPIPE       a rank has died, or has left before this call
 * -EHOSTDOWN   its node has been silent for 8 s; or another of ttp_send()'s errors about a node
 * -EBADE       the ranks disagree about the size of the group, or about a call
 * -EDEADLK     a switch failed at the end of a call, and a rank that has the result stays away
 * -EEXIST      two processes have joined as the same rank
 */
#ifndef TTP_COLLECTIVES_H
#define TTP_COLLECTIVES_H

#include <stddef.h>
#include <stdint.h>

#include "ttp.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ttp_group;

#define TTP_GROUP_SIZE_MAX 4096
#define TTP_GROUP_NAME_MAX 128

/*
 * Joins a group as one of the ranks 0 to size - 1, and waits until all have. The ranks find each
 * other in the pod by the name, and may start in any order. Once the group has formed, the name is
 * free for another. $TTP_GROUP_ROOT, if set, names the node of rank 0 and saves the search.
 * A rank that has met rank 0 and then dies has 5 s to come again, before the join fails on all.
 *
 * Whatever this returns, pass *group to ttp_group_leave() in the end. Until then it is good for
 * ttp_group_error(), and after a timeout for ttp_group_wait(). The errors of ttp_open() also apply.
 */
int ttp_group_join(struct ttp_group **group, const char *name, int rank, int size, int timeout_ms);

/* The same, with the name, rank and size in $TTP_GROUP, $TTP_RANK and $TTP_SIZE. */
int ttp_group_join_env(struct ttp_group **group, int timeout_ms);

/*
 * Leaves and frees the group. The other ranks still finish every call that this one has finished.
 * NULL is allowed.
 */
void ttp_group_leave(struct ttp_group *group);

/* Goes on with the join or the collective that is under way, and returns its result. */
int ttp_group_wait(struct ttp_group *group, int timeout_ms);

/* This process's rank. */
int ttp_group_rank(const struct ttp_group *group);

/* The number of ranks. */
int ttp_group_size(const struct ttp_group *group);

/* The id of a rank's node; 0 if there is no such rank, or the group has not formed. */
uint32_t ttp_group_node(const struct ttp_group *group, int rank);

/*
 * Explains the last error or timeout, such as "rank 2 on node 7 has died, or has exited without
 * leaving the group". The text lasts until the next call on the group. NULL is allowed.
 */
const char *ttp_group_error(const struct ttp_group *group);

/* The rank that the last error is about, or that a timeout was waiting for. -1 if there is none. */
int ttp_group_culprit(const struct ttp_group *group);

/*
 * The nanoseconds that collectives have spent waiting for that rank, or with -1 for any. Time in
 * which this process could not run is left out, so a rank that holds the others up waits least.
 * In the switches, a wait of less than about 50 ms counts only for -1.
 */
uint64_t ttp_group_waited(const struct ttp_group *group, int rank);

/*
 * Makes `size` bytes of zeroed, page-aligned memory that ttpd sends from without a copy. Any part
 * of it may be a buffer of this group's collectives, and each rank chooses for itself. It costs as
 * much as ttp_region_create(), and has that call's errors, which do not end the group.
 *
 * A call that sends from it ends only once its receivers are in the call too. After an error of the
 * group, do not change the memory. ttp_group_leave() frees it.
 */
int ttp_group_alloc(struct ttp_group *group, size_t size, void **memory);

/* Frees what ttp_group_alloc() gave. No call that is under way may use it. NULL is allowed. */
void ttp_group_free(struct ttp_group *group, void *memory);

/* Elements are in the host's byte order, and need no alignment. */
enum ttp_type {
	TTP_INT32,
	TTP_INT64,
	TTP_FP16, /* IEEE 754 binary16 */
	TTP_BF16, /* the upper half of a float */
	TTP_FP32,
	TTP_FP64,
};

/*
 * Integers are signed, and wrap. Each floating-point step rounds to the nearest value of the type,
 * ties to even, keeps subnormals, and overflows to infinity, whatever mode the caller has set. A
 * NaN in any rank gives the positive quiet NaN with no payload, in min and max too. -0 is below +0.
 *
 * The order of the steps depends on the algorithm, the count and the number of ranks, but never on
 * timing or on the CPU. So every rank gets the same bits, and so does every run. In the switches it
 * depends on their tree too, which a fault may change. A group of one takes no step, and copies its
 * data unchanged.
 */
enum ttp_reduction {
	TTP_SUM,
	TTP_PRODUCT,
	TTP_MIN,
	TTP_MAX,
	TTP_MAX_INDEX, /* on struct ttp_indexed; NaN is greatest, and a tie takes the lowest index
			*/
};

/* An element for TTP_MAX_INDEX. In a result, the bytes of `value` beyond its type are 0. */
struct ttp_indexed {
	union {
		int32_t int32;
		int64_t int64;
		uint16_t fp16, bf16;
		float fp32;
		double fp64;
	} value;
	int64_t index;
};

/* Returns once every rank has called it. */
int ttp_barrier(struct ttp_group *group, int timeout_ms);

/* Copies `size` bytes from the root's buffer to every other rank's. */
int ttp_broadcast(struct ttp_group *group, void *buffer, size_t size, int root, int timeout_ms);

/*
 * Reduces the `count` elements of every rank's `in` to the root's `out`, which may be its `in`.
 * Other ranks' `out` is not used, and may be NULL.
 */
int ttp_reduce(struct ttp_group *group, const void *in, void *out, size_t count, enum ttp_type type,
	       enum ttp_reduction reduction, int root, int timeout_ms);

/* Reduces the `count` elements of every rank's `in` to every rank's `out`, which may be `in`. */
int ttp_allreduce(struct ttp_group *group, const void *in, void *out, size_t count,
		  enum ttp_type type, enum ttp_reduction reduction, int timeout_ms);

/*
 * `in` has a block of `count` elements for each rank. Rank R's `out` gets the reduction of all
 * blocks R. In place, `out` is the rank's own block of `in`.
 */
int ttp_reduce_scatter(struct ttp_group *group, const void *in, void *out, size_t count,
		       enum ttp_type type, enum ttp_reduction reduction, int timeout_ms);

/*
 * `out` has a block of `size` bytes for each rank, and block R gets rank R's `in`. In place, `in`
 * is the rank's own block of `out`.
 */
int ttp_allgather(struct ttp_group *group, const void *in, void *out, size_t size, int timeout_ms);

/*
 * Both have a block of `size` bytes for each rank. Block R of rank S's `in` goes to block S of
 * rank R's `out`, which may be its `in`.
 */
int ttp_alltoall(struct ttp_group *group, const void *in, void *out, size_t size, int timeout_ms);

/* Later versions may add more. */
enum ttp_algorithm {
	TTP_ALGORITHM_AUTO,	/* by the size of the data, the group and the fabric */
	TTP_ALGORITHM_DIRECT,	/* all but broadcast and reduce */
	TTP_ALGORITHM_DOUBLING, /* barrier, all-reduce */
	TTP_ALGORITHM_TREE,	/* barrier, broadcast, reduce, all-reduce */
	TTP_ALGORITHM_RING,	/* all but all-to-all */
	TTP_ALGORITHM_NETWORK,	/* in the switches: barrier, broadcast, all-reduce */
};

/* Has later collectives use that algorithm where they can. Every rank must ask for the same. */
int ttp_group_prefer(struct ttp_group *group, enum ttp_algorithm algorithm);

/* The algorithm that the last collective ran. */
enum ttp_algorithm ttp_group_algorithm(const struct ttp_group *group);

/*
 * Why the last collective did not run in the switches, such as "the pod is encrypted", or NULL if
 * it did. Before the first, why the group has no tree. The text is static.
 */
const char *ttp_group_fallback(const struct ttp_group *group);

/* Such as "ring". NULL past the last algorithm. */
const char *ttp_algorithm_name(enum ttp_algorithm algorithm);

/* Such as "fp32". NULL past the last type. */
const char *ttp_type_name(enum ttp_type type);

/* Such as "sum". NULL past the last reduction. */
const char *ttp_reduction_name(enum ttp_reduction reduction);

/* The bytes in one element; 0 if there is no such type or reduction. */
size_t ttp_element_size(enum ttp_type type, enum ttp_reduction reduction);

#ifdef __cplusplus
}
#endif

#endif
