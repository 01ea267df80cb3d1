#include "fabricmgr/health/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "fabricmgr/events.h"
#include "fabricmgr/health/alarms.h"
#include "fabricmgr/health/decisions.h"
#include "fabricmgr/health/health.h"
#include "fabricmgr/nodes.h"
#include "fabricmgr/output.h"

/* Few receivers work below this. */
#define WEAK_LIGHT_MDBM (-14000)

static __attribute__((format(printf, 2, 3))) void append(char *text, const char *format, ...)
{
	size_t length = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + length, LINK_TEXT_MAX - length, format, arguments);
	va_end(arguments);
	output_clean(text + length);
}

static void next_clause(char *text)
{
	if (*text)
		append(text, "; ");
}

static const char *symptom(const char *fault)
{
	static const struct {
		const char *fault, *words;
	} symptoms[] = {
		{ "loss", "loses frames" },
		{ "corruption", "damages frames" },
		{ "large-frames", "drops large frames" },
		{ "silence", "passes nothing" },
		{ "flapping", "keeps going down" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(symptoms); i++)
		if (!strcmp(fault, symptoms[i].fault))
			return symptoms[i].words;
	return "is faulty";
}

static bool has_fault(const struct manager *manager, const struct fabric_link *link,
		      const char *fault)
{
	for (int side = 0; side < 2; side++)
		if (!strcmp(link_status(manager, link)->from[side].fault, fault) ||
		    !strcmp(health_measured(manager, &link->ends[side]).fault, fault))
			return true;
	return false;
}

struct finding {
	char fault[REPORT_FAULT_MAX], evidence[REPORT_EVIDENCE_MAX];
};

static struct finding finding_of(const struct manager *manager, const struct fabric_port *sender)
{
	const struct direction_status *known =
		&link_status(manager, sender->link)->from[side_of(sender)];
	struct direction_report seen = health_measured(manager, sender);
	struct finding finding;

	memcpy(finding.fault, *known->fault ? known->fault : seen.fault, sizeof(finding.fault));
	memcpy(finding.evidence, *known->fault ? known->evidence : seen.evidence,
	       sizeof(finding.evidence));
	return finding;
}

static void say_finding(const struct fabric_port *sender, const char *arrow,
			const struct finding *finding, char *text)
{
	if (!*finding->fault)
		return;
	next_clause(text);
	append(text, "%s:%s %s %s:%s %s", sender->node_name, sender->name, arrow,
	       sender->far->node_name, sender->far->name, symptom(finding->fault));
	if (*finding->evidence)
		append(text, " (%s)", finding->evidence);
}

const char *explain_fault(const struct manager *manager, const struct fabric_link *link,
			  char text[LINK_TEXT_MAX])
{
	const struct direction_status *from = link_status(manager, link)->from;
	struct finding findings[2] = { finding_of(manager, &link->ends[0]),
				       finding_of(manager, &link->ends[1]) };

	*text = '\0';
	if (!strcmp(findings[0].fault, findings[1].fault)) {
		say_finding(&link->ends[0], "<->", &findings[from[1].severity > from[0].severity],
			    text);
		return text;
	}
	for (int side = 0; side < 2; side++)
		say_finding(&link->ends[side], "->", &findings[side], text);
	return text;
}

const char *explain_drain(const struct manager *manager, const struct fabric_link *link,
			  char text[LINK_TEXT_MAX])
{
	const struct fabric_node *node;
	const struct drain *drain = decisions_drain(manager, link, &node);

	*text = '\0';
	if (drain)
		append(text, "%s%sdrained by %s", node ? node->name : "", node ? " was " : "",
		       drain->user);
	return text;
}

const struct fabric_link *explain_spare(const struct manager *manager,
					const struct fabric_port *sender)
{
	const struct routes *routes = plan_routes(&manager->plan);
	const struct port_report *report = link_end_report(manager, sender);
	const struct fabric_port *named =
		report && *report->tx.replaced_by
			? fabric_port(sender->node, report->tx.replaced_by)
			: NULL;

	if (named || sender->link->spare || routes_carries(routes, sender))
		return named ? named->link : NULL;
	/* Looked for among the ports of the end that has fewer. */
	bool near = sender->node->port_count <= sender->far->node->port_count;
	const struct fabric_port *end = near ? sender : sender->far;

	for (uint32_t i = 0; i < end->node->port_count; i++) {
		const struct fabric_port *other = end->node->ports[i];

		if (other->link->spare && other->far->node == end->far->node &&
		    routes_carries(routes, near ? other : other->far))
			return other->link;
	}
	return NULL;
}

static bool is_in_cut_pod(const struct manager *manager, const struct fabric_link *link)
{
	for (int side = 0; side < 2; side++) {
		const struct fabric_node *node = link->ends[side].node;

		if (!node->is_switch)
			return node->pod && alarms_cut_pod(manager, node->pod);
	}
	return alarms_cut_pod(manager, NULL);
}

static void say_where_traffic_went(const struct manager *manager, const struct fabric_port *sender,
				   char *text)
{
	const struct fabric_link *spare = explain_spare(manager, sender);

	if (spare)
		append(text, ", and the spare %s has its place", spare->name);
	else if (!link_is_alive(manager, sender) && is_in_cut_pod(manager, sender->link))
		append(text, ", and a pod is cut (see 'ttpcli status')");
	else if (!sender->link->spare)
		append(text, ", and traffic takes other paths");
}

static void say_why_it_stays(const struct manager *manager, const struct fabric_port *sender,
			     enum verdict verdict, char *text)
{
	struct direction_report seen = health_measured(manager, sender);

	if (verdict == VERDICT_LAST_PATH)
		append(text, " stays in use, as the last path within a pod");
	else if (verdict == VERDICT_CAP)
		append(text, " stays in use, as no more links may be out (max-removed is %u)",
		       manager->plan.fabric->health.max_removed);
	else if (verdict == VERDICT_REPORT_ONLY)
		append(text, " stays in use, as health is set to report-only");
	else if (verdict == VERDICT_UNMANAGED)
		append(text, " stays in use, as only the switches themselves can avoid it");
	else
		append(text, " is still in use");
	if (seen.is_protected)
		append(text, ", protected by link retry");
	if (seen.slowed_mbps)
		append(text, ", slowed to %u Mb/s", seen.slowed_mbps);
}

static void say_direction(const struct manager *manager, const struct fabric_port *sender,
			  bool whole_link, char *text)
{
	const struct direction_status *direction =
		&link_status(manager, sender->link)->from[side_of(sender)];

	next_clause(text);
	if (whole_link)
		append(text, "the link");
	else
		append(text, "%s -> %s", sender->node_name, sender->far->node_name);
	if (link_is_usable(manager, sender)) {
		say_why_it_stays(manager, sender, direction->verdict, text);
		return;
	}
	append(text, " is %s", direction->verdict == VERDICT_HELD ? "held out" : "out of use");
	say_where_traffic_went(manager, sender, text);
}

const char *explain_action(const struct manager *manager, const struct fabric_link *link,
			   char text[LINK_TEXT_MAX])
{
	const struct link_status *status = link_status(manager, link);
	const struct direction_status *from = status->from;
	bool usable[2] = { link_is_usable(manager, &link->ends[0]),
			   link_is_usable(manager, &link->ends[1]) };

	*text = '\0';
	if (status->state <= LINK_STANDBY || status->state == LINK_TRAINING)
		return text;
	if (status->state == LINK_DRAINING) {
		append(text, "traffic is being moved off it");
	} else if (usable[0] == usable[1] && (!usable[0] || from[0].verdict == from[1].verdict)) {
		say_direction(manager, &link->ends[0], true, text);
	} else {
		int first = !usable[0] || !usable[1] ? usable[0] : !*from[0].fault;

		say_direction(manager, &link->ends[first], false, text);
		if (!usable[first] || *from[!first].fault)
			say_direction(manager, &link->ends[!first], false, text);
	}
	return text;
}

/* An unmanaged switch's port goes by the name that the switch itself gives it. */
static void name_end(const struct manager *manager, const struct fabric_port *port, char *text)
{
	const struct port_report *far =
		port->node->managed ? NULL : link_end_report(manager, port->far);

	append(text, "%s:%s", port->node_name,
	       far && *far->lldp.port ? far->lldp.port : port->name);
}

static void name_cable(const struct manager *manager, const struct fabric_link *link, char *text)
{
	append(text, "the cable between ");
	name_end(manager, &link->ends[0], text);
	append(text, " and ");
	name_end(manager, &link->ends[1], text);
}

/* A node that has left the manager, or a switch without a working link, is the likelier fault. */
static const struct fabric_node *suspect_node(const struct manager *manager,
					      const struct fabric_link *link)
{
	for (int side = 0; side < 2; side++) {
		const struct fabric_node *node = link->ends[side].node;
		const struct node *known = nodes_find(manager, node->name);
		bool suspect = node->managed ? !known || !known->connection : node->port_count > 1;

		for (uint32_t i = 0; suspect && i < node->port_count; i++) {
			const struct link_status *other =
				link_status(manager, node->ports[i]->link);

			suspect = other->dead || other->state == LINK_UNKNOWN;
		}
		if (suspect)
			return node;
	}
	return NULL;
}

static void advise_on_dead(const struct manager *manager, const struct fabric_link *link,
			   char *text)
{
	const struct fabric_node *node = suspect_node(manager, link);

	if (node) {
		append(text, "check %s itself: none of its links works%s", node->name,
		       node->managed ? ", and its ttpd is not connected to the manager" : "");
		return;
	}
	append(text, "check ");
	name_cable(manager, link, text);
	append(text, ", and that both ports are up; the link returns by itself");
}

static void advise_on_drained(const struct manager *manager, const struct fabric_link *link,
			      char *text)
{
	const struct fabric_node *node;

	/* A ttpd that is told to stop drains its links by itself. */
	if (!decisions_drain(manager, link, &node)) {
		if (suspect_node(manager, link))
			advise_on_dead(manager, link, text);
		return;
	}
	if (link_status(manager, link)->state == LINK_DRAINING)
		append(text, "do not unplug it yet; 'ttpcli %s drain %s' returns when that is safe",
		       node ? "node" : "link", node ? node->name : link->name);
	else
		append(text, "when the work is done, run 'ttpcli %s restore %s'",
		       node ? "node" : "link", node ? node->name : link->name);
}

static void advise_on_light(const struct manager *manager, const struct fabric_link *link,
			    char *text)
{
	for (int side = 0; side < 2; side++) {
		const struct fabric_port *port = &link->ends[side];
		const struct port_report *report = link_end_report(manager, port);

		if (report && report->nic[NIC_RX_POWER] != NIC_ABSENT &&
		    report->nic[NIC_RX_POWER] < WEAK_LIGHT_MDBM)
			append(text,
			       "%s:%s gets little light (%.1f dBm), so clean its connectors or ",
			       port->node_name, port->name,
			       (double)report->nic[NIC_RX_POWER] / 1000);
	}
}

static bool has_verdict(const struct link_status *status, enum verdict verdict)
{
	for (const struct direction_status *from = status->from; from < status->from + 2; from++)
		if ((*from->fault || from->held) && from->verdict == verdict)
			return true;
	return false;
}

static void advise_on_faulty(const struct manager *manager, const struct fabric_link *link,
			     char *text)
{
	const struct link_status *status = link_status(manager, link);
	const struct fabric *fabric = manager->plan.fabric;

	if (has_fault(manager, link, "large-frames")) {
		append(text, "set an MTU of at least %u on both ports of ", fabric->mtu);
	} else {
		advise_on_light(manager, link, text);
		append(text, "reseat or replace ");
	}
	name_cable(manager, link, text);
	append(text, ", then run 'ttpcli link test %s' and 'ttpcli link restore %s'", link->name,
	       link->name);
	if (has_verdict(status, VERDICT_LAST_PATH))
		append(text,
		       "; unplugging it cuts a pod, so first bring up another path if you can");
	else if (has_verdict(status, VERDICT_CAP))
		append(text, "; so many bad links may have one cause, or else raise max-removed");
	else if (has_verdict(status, VERDICT_REPORT_ONLY))
		append(text, "; 'ttpcli link drain %s' takes it out first", link->name);
	else if (has_verdict(status, VERDICT_REMOVE) && fabric->health.clean_s)
		append(text, "; it also returns by itself after %u s without a fault",
		       fabric->health.clean_s);
	else if (has_verdict(status, VERDICT_HELD))
		append(text, "; it also returns by itself once it stays up");
}

const char *explain_advice(const struct manager *manager, const struct fabric_link *link,
			   char text[LINK_TEXT_MAX])
{
	enum link_state state = link_status(manager, link)->state;

	*text = '\0';
	if (state == LINK_MISWIRED)
		append(text, "move the cable, or correct the link in the configuration");
	else if (state == LINK_DRAINING || state == LINK_DISABLED)
		advise_on_drained(manager, link, text);
	else if (state == LINK_DOWN)
		advise_on_dead(manager, link, text);
	else if (state == LINK_DEGRADED || state == LINK_REMOVED)
		advise_on_faulty(manager, link, text);
	return text;
}

/* An alarm says the same. */
void explain_news(struct manager *manager)
{
	const struct fabric *fabric = manager->plan.fabric;
	char reason[LINK_TEXT_MAX], action[LINK_TEXT_MAX], advice[LINK_TEXT_MAX];

	for (const struct fabric_link *link = fabric->links;
	     link < fabric->links + fabric->link_count; link++) {
		struct link_status *status = link_status(manager, link);

		if (status->unexplained && !status->in_work && !alarms_name_link(manager, link) &&
		    *explain_advice(manager, link, advice))
			events_add(manager, EVENT_WARNING, "link-repair", link->name,
				   "link %s: %s; %s. Next: %s", link->name,
				   *link_reason(manager, link, reason)
					   ? reason
					   : link_state_name(status->state),
				   explain_action(manager, link, action), advice);
		status->unexplained = false;
	}
}
