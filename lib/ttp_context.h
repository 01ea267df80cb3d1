/*
 * Contexts: a set of endpoints in one pod, and what becomes of a message that one of them sends.
 * They are part of libttp, and ttp.h says how errors and timeouts are written.
 *
 * Where it can, the manager builds a tree, and the switches copy and reduce. Elsewhere the members
 * do, during their calls. A context moves from one tree to the next, or to the hosts and back, and
 * loses nothing. All that is sent arrives once and in order, or the members get an error.
 *
 * A context belongs to one thread at a time and has no thread of its own. Signals do not end a
 * wait. -EAGAIN, -ETIMEDOUT, -EINVAL and -EBUSY leave it intact. Any other error ends it, for every
 * member, and ttp_context_state() names the member that it is about.
 *
 * -EPIPE       a member has died, or has left before this call
 * -EHOSTDOWN   its node has been silent for 8 s; or another of ttp_send()'s errors about a node
 * -EBADE       the members disagree about the definition, or about a call
 * -EILSEQ      a STAR message was damaged beyond repair
 * -ENOLINK     the route had to change, and a member has made no call for 60 s; see
 *              ttp_context_wait()
 */
#ifndef TTP_CONTEXT_H
#define TTP_CONTEXT_H

#include <stddef.h>
#include <stdint.h>

#include "ttp.h"
#include "ttp_collectives.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ttp_context;

/* The root is the first member. */
enum ttp_context_kind {
	TTP_CONTEXT_DELIVER,   /* what any other member sends goes to the root */
	TTP_CONTEXT_COPY,      /* what the root sends goes to every other member */
	TTP_CONTEXT_REDUCE,    /* every member sends, and the root gets the reduction */
	TTP_CONTEXT_ALLREDUCE, /* the same, and every member gets it */
};

#define TTP_CONTEXT_MEMBERS_MAX 4096

/* Every member gives the same. */
struct ttp_context_definition {
	uint32_t id; /* any number; STAR messages bear it, and operators see it */
	enum ttp_context_kind kind;
	enum ttp_reduction reduction; /* of STAR messages, in a context that reduces */
	unsigned flags;
	const struct ttp_address *members; /* as ttp_context_address() gives them, each once */
	size_t member_count;		   /* from 2 */
};

/* For `flags`: ask for no tree. */
#define TTP_CONTEXT_ON_HOSTS 1u
/* For `flags`: wait without limit for a member that makes no call, and never give -ENOLINK. */
#define TTP_CONTEXT_PATIENT 2u

/*
 * Makes a context that has yet to be joined. It takes a service, or any with TTP_ANY_SERVICE, and
 * has the errors of ttp_open().
 */
int ttp_context_open(struct ttp_context **context, uint16_t service);

/* This member's node and service. */
struct ttp_address ttp_context_address(const struct ttp_context *context);

/*
 * Joins, and waits until all members have. They may start in any order. The definition is copied.
 * After -EAGAIN or -ETIMEDOUT the join is still under way, and ttp_context_wait() goes on with it.
 */
int ttp_context_join(struct ttp_context *context, const struct ttp_context_definition *definition,
		     int timeout_ms);

/*
 * Leaves and frees the context, at once. The others still get all that this member has received or
 * flushed, unless the route changes just then, and after that -EPIPE. NULL is allowed.
 */
void ttp_context_close(struct ttp_context *context);

/* What a STAR message holds, and so what a reduction does with it. */
enum ttp_star_type {
	TTP_STAR_BYTES,		   /* cannot be reduced */
	TTP_STAR_TWO_DOUBLES,	   /* sum, product, min or max */
	TTP_STAR_DOUBLE_AND_INDEX, /* TTP_MAX_INDEX */
	TTP_STAR_TWO_INTEGERS,	   /* as two doubles */
	TTP_STAR_FOUR_FLOATS,	   /* the same */
};

/* Types up to this one may be sent. Those without a name are bytes. */
#define TTP_STAR_TYPE_MAX 23

struct ttp_star {
	union {
		uint8_t bytes[16];
		double doubles[2];
		struct {
			double value;
			int64_t index;
		} indexed;
		int64_t integers[2];
		float floats[4];
	} payload;
	uint32_t context; /* set on receipt: the definition's id */
	uint16_t member;  /* set on receipt: the sender's place among the members; 0 for a reduction
			   */
	uint8_t type;	  /* enum ttp_star_type */
};

#define TTP_STAR_BATCH_MAX 256

/*
 * Sends a batch of 1 to TTP_STAR_BATCH_MAX messages by value, all or none. In a context that
 * reduces, the n-th batches of all members must have the same length and types.
 *
 * It waits while 128 batches are under way. A batch is under way until every receiver has room for
 * it, and, where this member gets a result, until it has received that. So as not to wait
 * for ever, such a member then gets -EBUSY with TTP_FOREVER.
 *
 * A batch that cannot leave at once is kept for this member's next calls, unless it can within the
 * timeout and a second. Before waiting for an answer elsewhere, ttp_context_flush() makes sure.
 */
int ttp_star_send(struct ttp_context *context, const struct ttp_star *messages, size_t count,
		  int timeout_ms);

/*
 * Receives up to `capacity` messages by value, and returns how many. It waits only for the first.
 * The root of a TTP_CONTEXT_DELIVER gets -EPIPE once all senders have gone, and loses none before.
 * Waiting for ever for a reduction to which this member has sent nothing gives -EINVAL.
 */
int ttp_star_recv(struct ttp_context *context, struct ttp_star *messages, size_t capacity,
		  int timeout_ms);

/* Waits until nothing that this member has sent could need sending again. Call it before closing.
 */
int ttp_context_flush(struct ttp_context *context, int timeout_ms);

/*
 * Reduces the `count` elements of every member's `in`, by the rules of ttp_collectives.h: as STAR
 * messages up to 256 bytes, and else in full frames. `out` may be `in`. It gets the result on every
 * member of a TTP_CONTEXT_ALLREDUCE, with the same bits, and on the root of a TTP_CONTEXT_REDUCE. A
 * count of 0 is a barrier. The members must agree on count, type, reduction and `label`, which is
 * any number.
 *
 * After -EAGAIN or -ETIMEDOUT the call is still under way, and its buffers belong to the library
 * until ttp_context_wait() has finished it. -EBUSY if another is, or STAR results are still to be
 * received.
 */
int ttp_context_reduce(struct ttp_context *context, const void *in, void *out, size_t count,
		       enum ttp_type type, enum ttp_reduction reduction, uint64_t label,
		       int timeout_ms);

/*
 * Copies `size` bytes from the buffer of the member at place `source` to every other member's, in
 * the same way. That is the root in a TTP_CONTEXT_COPY, and anyone in a TTP_CONTEXT_ALLREDUCE.
 */
int ttp_context_copy(struct ttp_context *context, void *buffer, size_t size, size_t source,
		     uint64_t label, int timeout_ms);

/*
 * Goes on with the join, reduction or copy that is under way, and returns its result.
 *
 * With none under way it serves the other members, and does not wait. A new route needs them all,
 * so a member that waits for something else should call this a few times a second.
 */
int ttp_context_wait(struct ttp_context *context, int timeout_ms);

/* Who copies and reduces, and if it is the hosts, why. Later versions may add more. */
enum ttp_route {
	TTP_ROUTE_SWITCHES,
	TTP_ROUTE_DIRECT,     /* a TTP_CONTEXT_DELIVER needs neither */
	TTP_ROUTE_UNASKED,    /* TTP_CONTEXT_ON_HOSTS */
	TTP_ROUTE_NO_MANAGER, /* a member's node is standalone, or no manager has answered */
	TTP_ROUTE_UNMANAGED,  /* an unmanaged switch or a router is in the way */
	TTP_ROUTE_NO_SWITCH,  /* no working switches join the members */
	TTP_ROUTE_ENCRYPTED,  /* switches hold no key */
	TTP_ROUTE_NO_QUOTA,
	TTP_ROUTE_REFUSED, /* the manager or the daemon would not take the request */
	TTP_ROUTE_BROKEN,  /* the tree has failed, and no other has come */
};

/* Such as "the pod is encrypted". NULL past the last route. The text is static. */
const char *ttp_route_text(enum ttp_route route);

struct ttp_context_state {
	enum ttp_route route;
	enum ttp_route first_route; /* as the join left it: the same on every member */
	uint32_t reroutes;
	uint32_t planes;    /* that this node has links to; a tree lies in one. 0 if not known. */
	int culprit;	    /* the place of the member that the error is about, or -1 */
	uint64_t corrected; /* STAR messages in which this member has corrected a bit */
};

/* How the context is doing. */
struct ttp_context_state ttp_context_state(const struct ttp_context *context);

#ifdef __cplusplus
}
#endif

#endif
