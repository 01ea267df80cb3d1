/* A link's metrics. Those of one direction have the labels `from` and `to`. */
#include "fabricmgr/health/health.h"
#include "fabricmgr/telemetry/counters.h"
#include "fabricmgr/telemetry/metrics.h"
#include "model/model.h"

#define BYTES_A_MBIT 125000

/* Counted at the sender. The receiver stands in only for one that never reports. */
static void add_traffic(struct metrics *metrics, const struct labels *labels, bool sender_managed,
			const struct port_counters *sender, const struct port_counters *receiver)
{
	const struct port_counters *counted = sender_managed ? sender : receiver;

	if (counted) {
		metrics_uint(
			metrics, METRIC("ttp_link_bytes_total", "Bytes sent in one direction."),
			labels,
			counted->values[sender_managed ? REPORTED_TX_BYTES : REPORTED_RX_BYTES]);
		metrics_uint(
			metrics, METRIC("ttp_link_frames_total", "Frames sent in one direction."),
			labels,
			counted->values[sender_managed ? REPORTED_TX_FRAMES : REPORTED_RX_FRAMES]);
	}
	if (sender)
		metrics_uint(metrics,
			     METRIC("ttp_link_discarded_frames_total",
				    "Frames that the sender had no room for."),
			     labels, sender->values[REPORTED_TX_DISCARDS]);
}

static void add_nic(struct metrics *metrics, const struct labels *labels,
		    const struct port_report *sender, const struct port_report *receiver)
{
	static const struct metric figures[NIC_FIGURE_COUNT] = {
		[NIC_FCS_ERRORS] = { "ttp_link_fcs_errors_total", "Frames with a wrong FCS." },
		[NIC_FEC_CORRECTED] = { "ttp_link_fec_corrected_blocks_total",
					"Blocks that FEC mended." },
		[NIC_FEC_UNCORRECTABLE] = { "ttp_link_fec_uncorrectable_blocks_total",
					    "Blocks that FEC could not mend." },
		[NIC_RX_POWER] = { "ttp_link_received_power_dbm", "The light that arrives." },
		[NIC_TX_POWER] = { "ttp_link_sent_power_dbm", "The light that leaves." },
	};

	for (enum nic_figure figure = 0; figure < NIC_FIGURE_COUNT; figure++) {
		const struct port_report *end = figure == NIC_TX_POWER ? sender : receiver;

		if (!end || end->nic[figure] == NIC_ABSENT)
			continue;
		if (figure >= NIC_RX_POWER)
			metrics_real(metrics, figures[figure], labels,
				     (double)end->nic[figure] / 1000);
		else
			metrics_uint(metrics, figures[figure], labels, (uint64_t)end->nic[figure]);
	}
}

static void add_faults(struct metrics *metrics, const struct labels *labels,
		       const struct manager *manager, const struct fabric_port *sender)
{
	const struct direction_status *known =
		&link_status(manager, sender->link)->from[side_of(sender)];
	struct direction_report seen = health_measured(manager, sender);
	const char *fault = *known->fault ? known->fault : seen.fault;
	struct labels more;

	if (seen.loss_ppm >= 0 || known->blamed)
		metrics_real(metrics,
			     METRIC("ttp_link_loss_ratio", "Recent loss, congestion apart."),
			     labels,
			     (known->blamed ? (double)known->severity : seen.loss_ppm) / ALL_PPM);
	if (seen.corrupt_ppm >= 0)
		metrics_real(metrics,
			     METRIC("ttp_link_corruption_ratio", "Frames recently damaged."),
			     labels, (double)seen.corrupt_ppm / ALL_PPM);
	if (seen.is_protected || sender->link->protect)
		metrics_uint(metrics,
			     METRIC("ttp_link_protected",
				    "1 while a direction's traffic travels in flits."),
			     labels, seen.is_protected);
	if (*fault)
		metrics_uint(metrics,
			     METRIC("ttp_link_fault", "1 for what is wrong with a direction."),
			     labels_extend(&more, labels, "fault", fault), 1);
}

static void add_delay(struct metrics *metrics, const struct labels *labels,
		      const struct port_report *a, const struct port_report *b)
{
	uint32_t delay_us = MAX(a ? a->delay_us : 0, b ? b->delay_us : 0);

	if (delay_us)
		metrics_real(metrics,
			     METRIC("ttp_link_round_trip_seconds", "Across a link and back."),
			     labels, (double)delay_us / 1e6);
}

void metrics_of_link(struct metrics *metrics, const struct manager *manager,
		     const struct fabric_link *link, const struct lyd_node *entry)
{
	const struct link_status *status = link_status(manager, link);
	const struct fabric_port *a = &link->ends[0], *b = &link->ends[1];
	const struct port_counters *ends[2] = { counters_of_port(manager, a),
						counters_of_port(manager, b) };
	const struct port_report *reports[2] = { link_end_report(manager, a),
						 link_end_report(manager, b) };
	/* Always the same end, or the counter would jump whenever a node leaves. */
	const struct port_report *flaps = reports[!a->node->managed];
	uint32_t speed = counters_link_speed(manager, link);
	struct labels labels, more;

	labels_set(&labels, "link", link->name);
	metrics_uint(metrics, METRIC("ttp_link_info", "A link, as configured."),
		     labels_extend(&more, &labels, "a_node", a->node_name, "a_port", a->name,
				   "b_node", b->node_name, "b_port", b->name, "spare",
				   link->spare ? "true" : "false", "description",
				   model_string(entry, "description")),
		     1);
	metrics_uint(metrics, METRIC("ttp_link_state", "1 for the state that a link is in."),
		     labels_extend(&more, &labels, "state", link_state_name(status->state)), 1);
	if (speed)
		metrics_uint(metrics,
			     METRIC("ttp_link_speed_bytes_per_second",
				    "A link's configured rate, or else its slower NIC's speed."),
			     &labels, (uint64_t)speed * BYTES_A_MBIT);
	if (flaps)
		metrics_uint(metrics,
			     METRIC("ttp_link_flaps_total", "Times that a link went down."),
			     &labels, flaps->flaps);
	add_delay(metrics, &labels, reports[0], reports[1]);
	for (int side = 0; side < 2; side++) {
		const struct fabric_port *from = &link->ends[side];

		labels_extend(&more, &labels, "from", from->node_name, "to", from->far->node_name);
		add_traffic(metrics, &more, from->node->managed, ends[side], ends[!side]);
		add_faults(metrics, &more, manager, from);
		add_nic(metrics, &more, reports[side], reports[!side]);
	}
}
