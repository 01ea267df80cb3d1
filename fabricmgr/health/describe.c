#include "fabricmgr/health/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "fabricmgr/health/alarms.h"
#include "fabricmgr/health/explain.h"
#include "fabricmgr/health/health.h"
#include "fabricmgr/link_test/output.h"
#include "fabricmgr/output.h"

/* A sound direction of a removed or degraded link is not so itself. */
static enum link_state direction_state(const struct manager *manager,
				       const struct fabric_port *sender, bool faulty)
{
	const struct link_status *status = link_status(manager, sender->link);

	if (status->state != LINK_DEGRADED && status->state != LINK_REMOVED)
		return status->state;
	if (status->from[side_of(sender)].verdict == VERDICT_REMOVE ||
	    !link_is_usable(manager, sender))
		return LINK_REMOVED;
	if (faulty)
		return LINK_DEGRADED;
	return routes_carries(plan_routes(&manager->plan), sender) ? LINK_UP : LINK_STANDBY;
}

static void describe_direction(const struct manager *manager, const struct fabric_port *sender,
			       struct lyd_node *container)
{
	const struct direction_status *known =
		&link_status(manager, sender->link)->from[side_of(sender)];
	const struct fabric_link *spare = explain_spare(manager, sender);
	struct direction_report seen = health_measured(manager, sender);
	const char *fault = *known->fault ? known->fault : seen.fault;
	uint64_t since_ms = *known->fault ? known->since_ms : seen.since_ms;

	output_string(container, "state",
		      link_state_name(direction_state(manager, sender, *fault)));
	output_string(container, "fault", fault);
	if (*fault && since_ms)
		output_time(container, "since", since_ms);
	if (seen.loss_ppm >= 0 || known->blamed)
		output_uint(container, "loss-ppm",
			    known->blamed ? known->severity : (uint32_t)seen.loss_ppm);
	if (seen.corrupt_ppm >= 0)
		output_uint(container, "corrupt-ppm", (uint32_t)seen.corrupt_ppm);
	if (*fault)
		output_string(container, "evidence",
			      *known->fault ? known->evidence : seen.evidence);
	if (seen.is_protected)
		output_bool(container, "protected", true);
	output_string(container, "unprotected-because", seen.unprotected_because);
	if (seen.slowed_mbps)
		output_uint(container, "slowed-mbps", seen.slowed_mbps);
	output_string(container, "replaced-by", spare ? spare->name : NULL);
}

static void output_if(struct lyd_node *entry, const char *name, uint32_t value)
{
	if (value)
		output_uint(entry, name, value);
}

void describe_link_health(const struct manager *manager, const struct fabric_link *link,
			  struct lyd_node *entry)
{
	uint32_t delay_us = 0, flaps = 0, penalty = 0;
	char text[LINK_TEXT_MAX];

	if (link->high_priority)
		output_bool(entry, "high-priority", true);
	if (link->protect)
		output_bool(entry, "protect", true);
	for (int side = 0; side < 2; side++) {
		const struct port_report *report = link_end_report(manager, &link->ends[side]);

		describe_direction(manager, &link->ends[side],
				   output_container(entry, side ? "b-to-a" : "a-to-b"));
		if (!report)
			continue;
		delay_us = MAX(delay_us, report->delay_us);
		flaps = MAX(flaps, report->flaps);
		penalty = MAX(penalty, report->penalty);
	}
	output_if(entry, "delay-us", delay_us);
	output_if(entry, "flaps", flaps);
	output_if(entry, "penalty", penalty);
	test_output_training(manager, link, entry);
	output_string(entry, "action", explain_action(manager, link, text));
	output_string(entry, "advice", explain_advice(manager, link, text));
	if (alarms_name_link(manager, link))
		output_bool(entry, "alarm", true);
}

void describe_end_health(const struct manager *manager, const struct fabric_port *port,
			 struct lyd_node *end)
{
	static const char *const leaves[NIC_FIGURE_COUNT] = {
		[NIC_FCS_ERRORS] = "fcs-errors",
		[NIC_FEC_CORRECTED] = "fec-corrected",
		[NIC_FEC_UNCORRECTABLE] = "fec-uncorrectable",
		[NIC_RX_POWER] = "rx-power",
		[NIC_TX_POWER] = "tx-power",
	};
	const struct port_report *own = link_end_report(manager, port);
	const struct port_report *far =
		port->node->managed ? NULL : link_end_report(manager, port->far);
	char text[32];

	if (far) {
		output_string(end, "lldp-system",
			      *far->lldp.system ? far->lldp.system : far->lldp.chassis);
		output_string(end, "lldp-port", far->lldp.port);
	}
	for (int figure = 0; own && figure < NIC_FIGURE_COUNT; figure++) {
		if (own->nic[figure] == NIC_ABSENT)
			continue;
		if (figure >= NIC_RX_POWER)
			snprintf(text, sizeof(text), "%.2f", (double)own->nic[figure] / 1000);
		else
			snprintf(text, sizeof(text), "%" PRId64, own->nic[figure]);
		output_string(end, leaves[figure], text);
	}
}
