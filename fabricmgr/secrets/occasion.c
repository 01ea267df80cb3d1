#include "fabricmgr/secrets/occasion.h"

#include <errno.h>
#include <openssl/rand.h>

#include "common/clock.h"
#include "fabricmgr/route/impact.h"
#include "fabricmgr/secrets/holders.h"

int occasion_renew(struct ledger *ledger, struct rotation *rotation, enum rotation_cause cause,
		   bool urgent)
{
	uint8_t secret[SECRET_SIZE];

	if (RAND_priv_bytes(secret, sizeof(secret)) != 1)
		return -EIO;
	rotation_aim(rotation, secret, clock_now());
	explicit_bzero(secret, sizeof(secret));
	rotation->created_ms = wall_clock_ms();
	rotation->urgent |= urgent;
	rotation->cause = cause;
	rotation->serial = ledger->serial;
	return 0;
}

static void give_up_secrets(struct ledger *ledger, struct rotation *rotation)
{
	rotation_aim(rotation, NULL, clock_now());
	rotation->cause = CAUSE_CONFIGURED;
	rotation->serial = ledger->serial;
}

static bool loses_holder(const struct fabric *before, const struct fabric_pod *old,
			 const struct fabric *after)
{
	const struct fabric_node *holder;

	if (old)
		return impact_lost(old, after);
	for (uint32_t at = 0; (holder = holders_next(before, NULL, &at));) {
		const struct fabric_node *node = fabric_node(after, holder->name);

		if (!node || !node->managed)
			return true;
	}
	return false;
}

static bool keeps_member(const struct fabric_pod *old, const struct fabric *after)
{
	for (uint32_t i = 0; old && i < old->member_count; i++)
		if (impact_stays(old->members[i], after))
			return true;
	return false;
}

/* Leaving a node behind cuts it off. That is right for a pod's secrecy, but not for its links. */
int occasion_follow(const struct manager *manager, struct plan *next, const struct fabric_pod *pod)
{
	const struct fabric *running = manager->plan.fabric;
	const struct fabric_pod *old = pod ? fabric_pod(running, pod->name) : NULL;
	struct rotation *rotation = ledger_of(next->ledger, next->fabric, pod);
	bool wanted = pod ? pod->encrypt : next->fabric->security.authenticate_links;
	int err = 0;

	if (!wanted && rotation->target)
		give_up_secrets(next->ledger, rotation);
	else if (wanted && !rotation->target)
		err = occasion_renew(next->ledger, rotation, CAUSE_CONFIGURED, pod);
	else if (wanted && loses_holder(running, old, next->fabric))
		err = occasion_renew(next->ledger, rotation, CAUSE_LEAVER, pod);
	else
		return 0;
	/* Those that arrive must not speak plain text, or learn the secret of those that were here.
	 */
	if (pod ? !keeps_member(old, next->fabric) : !manager->stored.revision) {
		rotation_leap(rotation);
		rotation->open = pod;
	}
	return err;
}

/* The second case is a store from before links had secrets. */
enum rotation_cause occasion_due(const struct fabric *fabric, const struct fabric_pod *pod,
				 const struct rotation *rotation)
{
	uint64_t period_ms = (uint64_t)fabric->security.rekey_s * 1000;

	if (pod && pod->encrypt && period_ms && wall_clock_ms() >= rotation->created_ms + period_ms)
		return CAUSE_SCHEDULE;
	if (!pod && fabric->node_count && fabric->security.authenticate_links && !rotation->target)
		return CAUSE_CONFIGURED;
	return CAUSE_NONE;
}
