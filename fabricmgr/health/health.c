#include "fabricmgr/health/health.h"

#include <errno.h>
#include <stdio.h>

#include "fabricmgr/events.h"
#include "fabricmgr/health/decisions.h"

static struct direction_status *direction_from(const struct manager *manager,
					       const struct fabric_port *sender)
{
	return &link_status(manager, sender->link)->from[side_of(sender)];
}

/* Silence and flapping end by themselves, so they are not kept here. */
static bool needs_verdict(const char *fault)
{
	return !strcmp(fault, "loss") || !strcmp(fault, "corruption") ||
	       !strcmp(fault, "large-frames");
}

struct direction_report health_measured(const struct manager *manager,
					const struct fabric_port *sender)
{
	static const struct direction_report nothing = { .loss_ppm = -1, .corrupt_ppm = -1 };
	const struct port_report *near = link_end_report(manager, sender);
	const struct port_report *far = link_end_report(manager, sender->far);
	const struct direction_report *tx = near ? &near->tx : &nothing;
	const struct direction_report *rx = far ? &far->rx : &nothing;
	bool by_sender = *tx->fault && !tx->cured, by_receiver = *rx->fault && !rx->cured;
	struct direction_report both = by_receiver && !by_sender ? *rx : *tx;

	if (!by_sender && !by_receiver)
		both.fault[0] = '\0';
	both.cured = (tx->cured || rx->cured) && !*both.fault;
	both.loss_ppm = MAX(tx->loss_ppm, rx->loss_ppm);
	both.corrupt_ppm = MAX(tx->corrupt_ppm, rx->corrupt_ppm);
	both.avoided = tx->avoided;
	both.slowed_mbps = tx->slowed_mbps;
	both.is_protected = tx->is_protected;
	memcpy(both.unprotected_because, tx->unprotected_because, sizeof(both.unprotected_because));
	memcpy(both.replaced_by, tx->replaced_by, sizeof(both.replaced_by));
	return both;
}

/* Severity only grows, and in big steps, so that two bad links do not take turns. */
static bool accuse(struct direction_status *direction, const char *fault, uint32_t severity,
		   uint64_t since_ms, const char *evidence)
{
	bool fresh = !*direction->fault;

	if (!fresh && severity <= 2 * direction->severity && !strcmp(direction->fault, fault))
		return false;
	if (fresh)
		direction->since_ms = since_ms ? MIN(since_ms, wall_clock_ms()) : wall_clock_ms();
	direction->severity = MAX(direction->severity, severity);
	snprintf(direction->fault, sizeof(direction->fault), "%s", fault);
	snprintf(direction->evidence, sizeof(direction->evidence), "%s", evidence);
	return true;
}

/* The verdict stays until the next judgement. */
static void clear(struct direction_status *direction)
{
	*direction = (struct direction_status){ .verdict = direction->verdict,
						.follows = direction->follows,
						.held = direction->held };
}

static uint32_t severity_of(const struct direction_report *seen)
{
	if (!strcmp(seen->fault, "large-frames"))
		return ALL_PPM;
	return (uint32_t)(MAX(seen->loss_ppm, 0) + MAX(seen->corrupt_ppm, 0));
}

/*
 * A node that has just started knows of no fault. So a direction that was once removed needs proof
 * of its cure, while for any other it is enough that the fault is no longer reported.
 */
static bool observe_fault(struct manager *manager, const struct fabric_port *sender,
			  const struct direction_report *seen)
{
	struct direction_status *direction = direction_from(manager, sender);
	bool all_report = (!sender->node->managed || link_end_report(manager, sender)) &&
			  (!sender->far->node->managed || link_end_report(manager, sender->far));

	if (needs_verdict(seen->fault))
		return accuse(direction, seen->fault, severity_of(seen), seen->since_ms,
			      seen->evidence);
	if (!*direction->fault || direction->blamed ||
	    !(seen->cured || (all_report && !direction->convicted)))
		return false;
	clear(direction);
	return true;
}

bool health_observe(struct manager *manager, const struct fabric_link *link)
{
	struct link_status *status = link_status(manager, link);
	struct direction_report seen[2];
	bool changed = false;

	for (int side = 0; side < 2; side++) {
		seen[side] = health_measured(manager, &link->ends[side]);
		changed |= observe_fault(manager, &link->ends[side], &seen[side]);
	}
	for (int side = 0; side < 2; side++) {
		struct direction_status *direction = &status->from[side];
		/* Once it is ordered to stay, the sender no longer says that it had left. */
		bool follows =
			*status->from[!side].fault && (direction->follows || seen[side].avoided);

		changed |= follows != direction->follows;
		direction->follows = follows;
		if (!link_end_report(manager, &link->ends[side]))
			continue;
		bool held = seen[side].avoided && !strcmp(seen[side].fault, "flapping") &&
			    !*direction->fault && !follows;

		changed |= held != direction->held;
		direction->held = held;
	}
	if (changed)
		decisions_changed(manager);
	return changed;
}

static void take_verdict(struct direction_status *direction, enum verdict verdict)
{
	direction->verdict = verdict;
	if (verdict == VERDICT_REMOVE && *direction->fault)
		direction->convicted = true;
	if (verdict == VERDICT_REPORT_ONLY)
		direction->convicted = false;
}

static void take_verdicts(struct manager *manager, const struct fabric_link *link,
			  const struct policy_case *cases)
{
	struct link_status *status = link_status(manager, link);
	bool unwell = link_is_faulty(status) || link_is_held(status);
	bool changed = false, accused = false;

	for (int side = 0; side < 2; side++) {
		enum verdict was = status->from[side].verdict;

		changed |= was != cases[side].verdict;
		accused |= was != VERDICT_NONE && was != VERDICT_HELD;
		take_verdict(&status->from[side], cases[side].verdict);
	}
	if (changed) {
		status->unexplained = unwell;
		links_send_orders(manager, link);
		decisions_changed(manager);
	}
	if (accused && !unwell && !status->in_work)
		events_add(manager, EVENT_INFO, "link-repair", link->name,
			   "link %s: its fault is gone, so nothing is held against it", link->name);
	if (changed || status->unjudged) {
		status->unjudged = false;
		links_review(manager, link);
	}
}

int health_judge(struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct policy_case *cases = malloc((direction_count(fabric) + 1) * sizeof(*cases));

	if (!cases)
		return -ENOMEM;
	for (uint32_t i = 0; i < direction_count(fabric); i++) {
		const struct fabric_port *sender = direction_sender(fabric, i);
		const struct direction_status *direction = direction_from(manager, sender);

		cases[i] = (struct policy_case){ .alive = link_is_alive(manager, sender),
						 .faulty = *direction->fault,
						 .impassable = direction_is_impassable(direction),
						 .follows = direction->follows,
						 .held = direction->held,
						 .severity = direction->severity,
						 .verdict = direction->verdict };
	}
	int err = policy_judge(fabric, cases);

	for (size_t i = 0; !err && i < fabric->link_count; i++)
		take_verdicts(manager, &fabric->links[i], &cases[2 * i]);
	free(cases);
	return err;
}

static void reconsider(struct manager *manager, const struct fabric_link *link)
{
	link_status(manager, link)->unjudged = true;
	decisions_changed(manager);
	links_review(manager, link);
}

void health_forget(struct manager *manager, const struct fabric_link *link)
{
	for (int side = 0; side < 2; side++)
		clear(direction_from(manager, &link->ends[side]));
	link_status(manager, link)->reset_ms = wall_clock_ms();
	reconsider(manager, link);
}

void health_blame(struct manager *manager, const struct fabric_port *sender, const char *fault,
		  uint32_t loss_ppm, const char *evidence)
{
	struct direction_status *direction = direction_from(manager, sender);
	bool changed = accuse(direction, fault, loss_ppm, 0, evidence) || !direction->blamed;

	direction->blamed = true;
	if (changed)
		reconsider(manager, sender->link);
}

void health_acquit(struct manager *manager, const struct fabric_port *sender)
{
	if (!health_is_blamed(manager, sender))
		return;
	clear(direction_from(manager, sender));
	reconsider(manager, sender->link);
}

bool health_is_blamed(const struct manager *manager, const struct fabric_port *sender)
{
	return direction_from(manager, sender)->blamed;
}

static const char *order_for(const struct manager *manager, const struct fabric_port *sender)
{
	static const char *const orders[VERDICT_UNMANAGED + 1] = {
		[VERDICT_REMOVE] = "remove",
		[VERDICT_LAST_PATH] = "keep",
		[VERDICT_CAP] = "keep",
	};

	return orders[direction_from(manager, sender)->verdict];
}

struct port_orders health_orders(const void *manager, const struct fabric_port *port)
{
	return (struct port_orders){ .tx = order_for(manager, port),
				     .rx = order_for(manager, port->far),
				     .drain = link_status(manager, port->link)->halted };
}
