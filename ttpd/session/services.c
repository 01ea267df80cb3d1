#include "ttpd/session/services.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct reservation reservations[RESERVATIONS_MAX];
static uint32_t reservation_count;
static struct hold {
	uid_t uid;
	uint32_t until; /* in seconds */
} holds[UINT16_MAX + 1];

void services_reserve(const struct quotas *quotas)
{
	pthread_mutex_lock(&lock);
	reservation_count = quotas->reservation_count;
	memcpy(reservations, quotas->reservations, sizeof(reservations));
	pthread_mutex_unlock(&lock);
}

void service_hold(uint16_t service, struct user *user, uint64_t now)
{
	struct hold hold = { user->uid, (uint32_t)((now + SERVICE_HOLD + SEC - 1) / SEC) };

	pthread_mutex_lock(&lock);
	/* Each worker's share of an application asks. */
	if (holds[service].uid != hold.uid || holds[service].until != hold.until) {
		uint16_t *oldest = &user->holds[user->hold_count++ % USER_HOLDS];

		if (holds[*oldest].uid == user->uid)
			holds[*oldest].until = 0;
		*oldest = service;
		holds[service] = hold;
	}
	pthread_mutex_unlock(&lock);
}

bool service_is_open_to(uint16_t service, const struct user *user, uint64_t now)
{
	pthread_mutex_lock(&lock);

	bool open = holds[service].uid == user->uid || now / SEC >= holds[service].until;

	for (uint32_t i = 0; i < reservation_count; i++)
		if (service >= reservations[i].first && service <= reservations[i].last)
			open = reservations[i].uid == user->uid;
	pthread_mutex_unlock(&lock);
	return open || user->exempt;
}
