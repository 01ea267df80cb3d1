#include "ttpd/session/users.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static _Atomic uint64_t limits[QUOTA_COUNT] = {
#define X(name, key, standard, unit) (uint64_t)(standard) * (unit),
	QUOTAS(X)
#undef X
};
static _Atomic uint64_t refusals;

/* Guards who has which entry. Only the entries that have been used are real memory. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct user users[USERS_MAX];
static unsigned user_count;

void users_set_quotas(const struct quotas *quotas)
{
	for (unsigned quota = 0; quota < QUOTA_COUNT; quota++)
		limits[quota] = (uint64_t)quotas->limits[quota] * quota_kinds[quota].unit;
}

/* The references come first: without one, what is in use can only fall. */
static bool is_active(const struct user *user)
{
	bool active = user->references;

	for (unsigned quota = 0; quota < QUOTA_COUNT && !active; quota++)
		active = user->used[quota];
	return active;
}

static uint8_t emptiest_turn(void)
{
	unsigned takers[USER_TURNS] = { 0 };
	uint8_t best = 0;

	for (const struct user *user = users; user < users + user_count; user++)
		takers[user->turn] += is_active(user);
	for (uint8_t turn = 1; turn < USER_TURNS; turn++)
		best = takers[turn] < takers[best] ? turn : best;
	return best;
}

/* An idle user is forgotten as late as possible, for its refusals may explain a failed job. */
static struct user *find(uid_t uid)
{
	struct user *user, *end = users + user_count;

	for (user = users; user < end; user++)
		if (user->uid == uid)
			return user;
	if (user_count < USERS_MAX) {
		user_count++;
	} else {
		for (user = users; user < end && is_active(user);)
			user++;
		if (user == end)
			return NULL;
		memset(user, 0, sizeof(*user));
	}
	user->uid = uid;
	user->exempt = !uid || uid == geteuid();
	return user;
}

struct user *user_of_socket(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return NULL;
	pthread_mutex_lock(&lock);

	struct user *user = find(peer.uid);

	if (user && !is_active(user))
		user->turn = emptiest_turn();
	if (user)
		user->references++;
	pthread_mutex_unlock(&lock);
	return user;
}

void user_put(struct user *user)
{
	if (user)
		user->references--;
}

void user_count_refusal(struct user *user, enum quota quota)
{
	user->refused[quota]++;
	refusals++;
}

bool user_take(struct user *user, enum quota quota, uint64_t amount)
{
	uint64_t used = atomic_fetch_add(&user->used[quota], amount) + amount;

	if (used <= limits[quota] || user->exempt || !amount)
		return true;
	user_return(user, quota, amount);
	user_count_refusal(user, quota);
	return false;
}

bool user_has_room(const struct user *user, enum quota quota)
{
	return user->exempt || user->used[quota] < limits[quota];
}

bool user_take_flow(struct user *user, uint32_t node)
{
	if (!user_take(user, QUOTA_FLOWS, 1))
		return false;
	if (++user->flows_to[node % USER_NODE_BUCKETS] <= limits[QUOTA_FLOWS_TO_NODE] ||
	    user->exempt)
		return true;
	user_return_flow(user, node);
	user_count_refusal(user, QUOTA_FLOWS_TO_NODE);
	return false;
}

void user_return_flow(struct user *user, uint32_t node)
{
	user->flows_to[node % USER_NODE_BUCKETS]--;
	user_return(user, QUOTA_FLOWS, 1);
}

/* False if there is nothing to say. */
static bool describe(const struct user *user, struct user_report *report)
{
	uint64_t *most = &report->used[QUOTA_FLOWS_TO_NODE], any = 0;

	*report = (struct user_report){ .uid = user->uid, .exempt = user->exempt };
	for (unsigned quota = 0; quota < QUOTA_COUNT; quota++) {
		report->used[quota] = user->used[quota];
		report->refused[quota] = user->refused[quota];
		any |= report->used[quota] | report->refused[quota];
	}
	for (unsigned i = 0; report->used[QUOTA_FLOWS] && i < USER_NODE_BUCKETS; i++) {
		uint32_t flows = user->flows_to[i];

		*most = MAX(*most, flows);
	}
	return any;
}

/* The visitor runs without the lock, which the lead needs to attach an application. */
void users_report(void (*visit)(void *context, const struct user_report *report), void *context)
{
	struct user_report report;

	for (unsigned i = 0;; i++) {
		pthread_mutex_lock(&lock);

		bool exists = i < user_count, matters = exists && describe(&users[i], &report);

		pthread_mutex_unlock(&lock);
		if (!exists)
			return;
		if (matters)
			visit(context, &report);
	}
}

uint64_t users_refusals(void)
{
	return refusals;
}
