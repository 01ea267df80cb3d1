/*
 * A group's insides. It uses libttp through its public headers alone.
 *
 *	lobby.c, roll.c   finding rank 0, and its list of who has come
 *	plan.c            the steps of a collective
 *	exchange.c        carrying them out, in messages under credit
 *	registered.c      buffers that ttpd reads in place
 *	network.c         the same in the switches, and agreeing on whether to use them
 *	attendance.c      which rank such a call is waiting for
 *	receipt.c         giving up on one that only a rank which has left it can complete
 *	watch.c           noticing ranks that have gone or that disagree
 *	group.c           the calls, and the loop that waits
 *
 * The clock is the site's. Every rank has a flow to every other, so each learns of a death from its
 * own daemon, and none depends on a neighbour that may be busy computing.
 */
#pragma once

#include <errno.h>

#include "common/address.h"
#include "common/list.h"
#include "lib/collectives/arithmetic.h"
#include "lib/collectives/attendance.h"
#include "lib/collectives/network.h"
#include "lib/collectives/receipt.h"
#include "lib/collectives/registered.h"

#define VERDICT_TEXT_MAX 384

/* The node that a group runs on: the real one, or one in the simulator. */
struct site {
	/* As ttp_open() with TTP_REPORT_SENDERS. */
	int (*open)(struct site *site, struct ttp_endpoint **endpoint, uint16_t service);
	/* Where rank 0 may be, as ttp_pod_nodes(). */
	int (*nodes)(struct site *site, uint32_t *nodes, size_t capacity);
	uint64_t (*now)(struct site *site);
	/* As ttp_context_open(). Without it the rank behaves as one that knows no contexts. */
	int (*open_context)(struct site *site, struct ttp_context **context);
};

/* Why a call did not succeed. */
struct verdict {
	int error; /* 0 if there is none */
	int culprit;
	uint64_t from_call; /* earlier calls can still succeed */
	char text[VERDICT_TEXT_MAX];
};

/* One that came before its step. */
struct piece {
	struct list link;
	struct call call;
	size_t length;
	uint8_t bytes[];
};

struct peer {
	struct ttp_address address;
	struct call latest; /* of its last message */
	size_t announced;   /* the length of a piece whose header has come alone; else 0 */
	struct list pieces;
	struct list holding; /* in the group's list while there are any */

	/* Credit, in bytes that wrap. */
	uint32_t sent, granted;	 /* towards it */
	uint32_t taken, renewed; /* from it, and how much of that it has been told */
	uint32_t arrived;

	bool heard, parted; /* any message has come; its farewell has */
	bool ended;	    /* nothing more can come */
	bool told;	    /* it has our farewell */
	int error;	    /* of either flow */
	uint64_t error_at;

	struct presence presence;
	struct ttp_fabric_address receipt;
	uint64_t waited;
};

struct ttp_group {
	struct site *site;
	char name[TTP_GROUP_NAME_MAX + 1];
	unsigned rank, size;
	uint32_t id; /* tells it from earlier groups of that name */
	struct ttp_endpoint *endpoint;
	struct lobby *lobby; /* until the ranks know of each other */
	struct peer *peers;  /* by rank; NULL until then */
	uint16_t *ranks;     /* a hash table by address, of the rank plus 1 */
	unsigned rank_mask;

	const struct kernels *kernels;
	enum ttp_algorithm preferred;
	struct call call; /* the last, as all ranks must see it */
	enum ttp_algorithm ran;
	struct plan plan; /* of that call, or of one of its stages */
	bool busy;	  /* the call is under way */
	bool listened;	  /* during it */
	uint64_t pieces_used, flowing_since;

	/* exchange.c */
	struct piece *landing; /* where messages are received */
	struct list holding;
	struct peer *owed;	 /* credit is due to it */
	struct peer *awaited;	 /* the call is stuck on it; NULL if on the switches */
	const struct step *open; /* and this is the step, if it receives */
	bool header_sent;	 /* for the step that is due */
	bool crowded; /* libttp had no room for a message, or still reads bytes that are needed */
	struct registered registered;

	struct network_state network;
	struct attendance attendance;
	struct receipts receipts;

	/* watch.c */
	uint64_t now; /* as of the last wait */
	uint64_t stuck_since, ask_at, judge_at;
	struct verdict doom;   /* the first call that cannot succeed */
	struct verdict report; /* of the last call */
	bool failed;

	uint64_t waited;
};

static inline int rank_of(const struct ttp_group *group, const struct peer *peer)
{
	return (int)(peer - group->peers);
}

/* Whether ttp_recv() only found nothing to return. */
static inline bool nothing_came(ssize_t result)
{
	return result == -EAGAIN || result == -ETIMEDOUT || result == -EINTR;
}

/* ttp_group_join(), at a site that outlives the group. */
int group_join(struct ttp_group **joined, struct site *site, const char *name, int rank, int size,
	       int timeout_ms);
/* Runs a call whose arguments have been checked. */
int group_run(struct ttp_group *group, struct call call, const void *in, void *out, int timeout_ms);
