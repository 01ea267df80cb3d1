/*
 * The local users, as SO_PEERCRED names them, and what each has in use. There is one table for the
 * process, since a user's sockets and descriptors outlast an endpoint. Any thread may call these.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "ttpd/session/quotas.h"

#define USERS_MAX 1024
/* Users take turns at sending. More than these at once share a place in the round. */
#define USER_TURNS 8
/* Nodes whose ids differ by a multiple of this count as one for QUOTA_FLOWS_TO_NODE. */
#define USER_NODE_BUCKETS 4099
#define USER_HOLDS	  1024

struct user {
	uid_t uid;
	bool exempt; /* root and the daemon's own user, who could stop it anyway */
	uint8_t turn;
	atomic_uint references;
	_Atomic uint64_t used[QUOTA_COUNT], refused[QUOTA_COUNT];
	_Atomic uint32_t flows_to[USER_NODE_BUCKETS];

	unsigned connections; /* the control thread's */
	unsigned hold_count;  /* see services.h */
	uint16_t holds[USER_HOLDS];
};

struct user_report {
	uid_t uid;
	bool exempt;
	uint64_t used[QUOTA_COUNT], refused[QUOTA_COUNT];
};

/* Until then the defaults hold. What is in use above a lowered quota stays. */
void users_set_quotas(const struct quotas *quotas);

/*
 * A reference to the user at the other end of a Unix socket, or NULL if there are too many. A user
 * lasts while it has a reference or anything in use, and only a reference's holder adds to that.
 */
struct user *user_of_socket(int socket);
/* Harmless for NULL. */
void user_put(struct user *user);

/* Adds to what is in use, or counts a refusal. */
bool user_take(struct user *user, enum quota quota, uint64_t amount);
/* The same for QUOTA_FLOWS and QUOTA_FLOWS_TO_NODE together. */
bool user_take_flow(struct user *user, uint32_t node);
void user_return_flow(struct user *user, uint32_t node);
/* Whether one more would be allowed, for what cannot be refused when it comes. */
bool user_has_room(const struct user *user, enum quota quota);
void user_count_refusal(struct user *user, enum quota quota);

static inline void user_add(struct user *user, enum quota quota, uint64_t amount)
{
	user->used[quota] += amount;
}

static inline void user_return(struct user *user, enum quota quota, uint64_t amount)
{
	user->used[quota] -= amount;
}

/* Visits those who have anything in use, or have been refused. */
void users_report(void (*visit)(void *context, const struct user_report *report), void *context);
uint64_t users_refusals(void);
