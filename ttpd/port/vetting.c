#include "ttpd/port/vetting.h"

void vetting_stamp(struct ports *ports, struct port *port, uint8_t *bytes)
{
	struct stamp stamp = freshness_stamp(&port->freshness);

	tagger_write(&ports->tagger, &ports->tables->link_keys, &stamp, bytes);
}

/* It runs while plain hellos still count too, so that neighbours are proven before they must be. */
static enum port_counter prove(struct port *port, const struct hello *hello,
			       const struct stamp *stamp)
{
	struct link *link = &port->link;

	/* All links have one key, so this may have been recorded on another cable. */
	if (link->plan.expect != EXPECT_MANAGED || link_is_stranger(link, hello))
		return PORT_CONTROL_STRANGER;

	enum proof proof = freshness_judge(&port->freshness, stamp, link_echo_ms(link, hello));

	if (proof == PROOF_REPLAYED)
		return PORT_DROP_CONTROL_REPLAYED;
	if (proof == PROOF_LACKING) {
		link->hello_wanted |= freshness_may_answer(&port->freshness);
		return PORT_CONTROL_UNPROVEN;
	}
	if (stamp->own.run != port->freshness.proven.run) {
		port->newest_probe = stamp->own.count;
		link->hello_wanted = true;
	}
	freshness_accept(&port->freshness, stamp);
	return PORT_ACCEPT;
}

bool vetting_admits_hello(struct ports *ports, struct port *port, struct hello *hello,
			  const uint8_t *bytes)
{
	const struct keyring *ring = &ports->tables->link_keys;
	struct link *link = &port->link;
	struct stamp stamp;

	/* A port in no link carries nothing, and what it hears is only for discovery. */
	if ((!ring->count && !ring->strict) || link->plan.expect == EXPECT_NOTHING)
		return true;

	enum port_counter verdict =
		tagger_read(&ports->tagger, ring, bytes, hello->stamped, &stamp);
	bool tagged = verdict == PORT_ACCEPT, wanted = link->hello_wanted;

	if (tagged)
		verdict = prove(port, hello, &stamp);
	ports->stale |= link->hello_wanted && !wanted;
	if (!ring->strict)
		return true;
	if (verdict == PORT_ACCEPT) {
		/* So hellos that were held back cannot bring the link up later. */
		if (!freshness_is_heard(&port->freshness, link_echo_ms(link, hello)))
			hello->flags |= HELLO_DEAF;
		return true;
	}
	port->counters[verdict]++;
	if (!tagged || verdict == PORT_CONTROL_STRANGER)
		ports->news |= link_note_claim(link, hello, tagged);
	return false;
}

enum probe_standing vetting_judge_probe(struct ports *ports, struct port *port,
					const struct link_probe *probe, const uint8_t *bytes)
{
	struct stamp stamp;

	/* The smallest have no room for a stamp, and are only there to be counted. */
	if (!port->link.guarded ||
	    (probe->length < LINK_PROBE_STAMPED && !(probe->mark & MARK_FULL)))
		return PROBE_NEW;

	enum port_counter verdict = tagger_read(&ports->tagger, &ports->tables->link_keys, bytes,
						probe->stamped, &stamp);

	if (verdict == PORT_ACCEPT && stamp.own.run != port->freshness.proven.run)
		verdict = PORT_CONTROL_UNPROVEN;
	else if (verdict == PORT_ACCEPT && count_is_after(stamp.own.count, port->newest_probe))
		port->newest_probe = stamp.own.count;
	else if (verdict == PORT_ACCEPT)
		verdict = PORT_DROP_CONTROL_REPLAYED;
	if (verdict == PORT_ACCEPT)
		return PROBE_NEW;
	port->counters[verdict]++;
	/* A cable that reorders frames must not pass for one that damages them. */
	return verdict == PORT_DROP_CONTROL_REPLAYED &&
			       freshness_is_recent(&port->freshness, stamp.echo, LINK_GRACE_MS)
		       ? PROBE_OVERTAKEN
		       : PROBE_REFUSED;
}
