#include "ttpd/mesh/credence.h"

#include "ttpd/datapath.h"

#define CHALLENGE_LIFE_MS 1000
/* One from every node of the largest fabric, in a period. */
#define EXCHANGES_MAX	4096
#define EXCHANGE_PERIOD (100 * MSEC)

void credence_tick(struct scout *scout, uint64_t now)
{
	struct mesh *mesh = &scout->mesh;

	for_each_bit(port, now >= mesh->next_tick ? mesh->ports : 0)
		for (unsigned i = 0; i < mesh->watch[port].count; i++)
			freshness_tick(&mesh->watch[port].pairs[i].freshness,
				       mesh->settings.hello_ms);
}

/* For all that belongs to no pair. A node without partners has no ticks, so this follows the clock.
 */
static struct freshness *own_freshness(struct datapath *datapath)
{
	struct scout *scout = &datapath->scout;

	if (datapath->now >= scout->period_began + EXCHANGE_PERIOD) {
		uint64_t ms = (datapath->now - scout->period_began) / MSEC;

		freshness_tick(&scout->freshness, (unsigned)MIN(ms, 2 * CHALLENGE_LIFE_MS));
		scout->period_began = datapath->now;
		scout->exchanges = 0;
	}
	return &scout->freshness;
}

bool credence_may_send(struct datapath *datapath)
{
	own_freshness(datapath);
	if (datapath->scout.exchanges == EXCHANGES_MAX)
		return false;
	datapath->scout.exchanges++;
	return true;
}

uint32_t credence_encode(struct datapath *datapath, const struct message *message,
			 struct pair *pair, const struct nonce *challenge, uint8_t *bytes,
			 uint32_t size)
{
	const struct keyring *ring = &datapath->ports.tables->link_keys;

	if (!ring->send)
		return message_encode(message, bytes, size);

	uint32_t length = message_encode_for_stamp(message, bytes, size);
	struct stamp stamp = freshness_stamp(pair ? &pair->freshness : own_freshness(datapath));

	if (challenge)
		stamp.echo = *challenge;
	tagger_write(&datapath->ports.tagger, ring, &stamp, bytes);
	return length;
}

/* Anybody can send a damaged frame, so it counts only once a real probe turns out to be missing. */
void credence_charge_damage(struct datapath *datapath, struct pair *pair)
{
	if (datapath->ports.tables->link_keys.strict)
		pair->alleged_damage += pair->alleged_damage < UINT32_MAX;
	else
		pair->tally[DIRECTION_RX].damaged++;
}

static void settle_damage(struct pair *pair, const struct message *message)
{
	const struct probe *probe = &message->probe;

	if (pair_sees_gap(pair, message))
		pair->tally[DIRECTION_RX].damaged +=
			MIN(pair->alleged_damage,
			    probe->small + probe->large - pair->far_small - pair->far_large - 1);
	pair->alleged_damage = 0;
}

enum port_counter credence_judge_probe(struct datapath *datapath, struct pair *pair,
				       struct message *message, const struct stamp *stamp,
				       bool counts)
{
	struct mesh *mesh = &datapath->scout.mesh;
	unsigned within_ms = LINK_GRACE_MS + mesh->settings.misses * mesh->settings.hello_ms;
	enum proof proof = freshness_judge(&pair->freshness, stamp, within_ms);

	if (proof == PROOF_REPLAYED)
		return PORT_DROP_CONTROL_REPLAYED;
	if (proof == PROOF_LACKING) {
		if (!(message->probe.flags & PROBE_FOLLOWS) &&
		    freshness_may_answer(&pair->freshness)) {
			pair->urgent = true;
			mesh->deadline = datapath->scout.deadline = 0;
		}
		return PORT_CONTROL_UNPROVEN;
	}
	if (!counts)
		return PORT_ACCEPT;
	freshness_accept(&pair->freshness, stamp);
	settle_damage(pair, message);
	/* Probes that were held back cannot show that ours arrive. */
	if (!freshness_is_heard(&pair->freshness, within_ms))
		message->probe.heard_instance = 0;
	return PORT_ACCEPT;
}

struct credence_verdict credence_judge_notice(struct datapath *datapath,
					      const struct message *message,
					      const struct stamp *stamp)
{
	struct notices *notices = &datapath->scout.notices;
	const struct notice_holder *holder = notices_holder(notices, message->id);
	bool is_known = holder && notice_equal(&notices->notices[holder - notices->holders],
					       &message->notice);

	if (holder && holder->last.run == stamp->own.run) {
		if (count_is_after(stamp->own.count, holder->last.count))
			return (struct credence_verdict){ .counter = PORT_ACCEPT };
		/* Copies race each other across planes. */
		return (struct credence_verdict){ .counter = is_known
								     ? PORT_CONTROL_UNPROVEN
								     : PORT_DROP_CONTROL_REPLAYED };
	}
	if (freshness_is_recent(own_freshness(datapath), stamp->echo, CHALLENGE_LIFE_MS))
		return (struct credence_verdict){ .counter = PORT_ACCEPT };

	bool matters = holder ? !is_known || datapath->now >= holder->heard_at + NOTICE_INTERVAL / 2
			      : message->notice.count > 0;

	return (struct credence_verdict){ PORT_CONTROL_UNPROVEN, matters };
}
