#include "fabricmgr/telemetry/interfaces.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/log.h"
#include "fabricmgr/links.h"
#include "fabricmgr/output.h"
#include "fabricmgr/telemetry/counters.h"
#include "ttpd/address.h"

#define IETF_MODULE "ietf-interfaces"
#define OWN_MODULE  "ttp-fabric-interfaces"

/* Where Debian's libyuma-base has them. */
static const char *const files[] = {
	"/usr/share/yuma/nmda-modules/ietf/" IETF_MODULE "@2018-02-20.yang",
	"/usr/share/yuma/modules/ietf/iana-if-type@2014-05-08.yang",
};

static const unsigned char own_module[] = {
#include "model/ttp-fabric-interfaces.yang.inc"
	0
};

static const struct {
	const char *leaf;
	enum reported_counter counter;
	bool wraps; /* at 32 bits */
} statistics[] = {
	{ "in-octets", REPORTED_RX_BYTES, false },
	{ "in-unicast-pkts", REPORTED_RX_FRAMES, false },
	{ "in-discards", REPORTED_RX_DISCARDS, true },
	{ "in-errors", REPORTED_RX_ERRORS, true },
	{ "out-octets", REPORTED_TX_BYTES, false },
	{ "out-unicast-pkts", REPORTED_TX_FRAMES, false },
	{ "out-discards", REPORTED_TX_DISCARDS, true },
	{ "out-errors", REPORTED_TX_ERRORS, true },
};

void interfaces_load_modules(struct ly_ctx *yang)
{
	const char *missing = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		missing = access(files[i], R_OK) ? files[i] : missing;
	for (size_t i = 0; !missing && i < ARRAY_SIZE(files); i++)
		missing = lys_parse_path(yang, files[i], LYS_IN_YANG, NULL) ? files[i] : NULL;
	if (missing || lys_parse_mem(yang, (const char *)own_module, LYS_IN_YANG, NULL))
		log_warning("cannot load %s, so " IETF_MODULE
			    " is not served; install libyuma-base",
			    missing ? missing : OWN_MODULE);
	ly_err_clean(yang, NULL);
}

bool interfaces_own(const struct lysc_node *schema)
{
	return !strcmp(schema->module->name, IETF_MODULE) ||
	       !strcmp(schema->module->name, OWN_MODULE);
}

static const char *oper_status(const struct port_report *report)
{
	static const char *const statuses[LINK_STATE_COUNT] = {
		[LINK_UNKNOWN] = "unknown", [LINK_UP] = "up",		[LINK_DEGRADED] = "up",
		[LINK_DRAINING] = "up",	    [LINK_STANDBY] = "dormant", [LINK_TRAINING] = "testing",
	};

	if (!report)
		return "unknown";
	if (!strcmp(report->reason, "no such interface"))
		return "not-present";
	return statuses[report->state] ? statuses[report->state] : "down";
}

static void describe_statistics(const struct port_counters *counters, struct lyd_node *container)
{
	/* It is mandatory. With no counters to go by, none may be compared with earlier ones. */
	output_time(container, "discontinuity-time",
		    counters ? (uint64_t)counters->since * 1000 : wall_clock_ms());
	for (size_t i = 0; counters && i < ARRAY_SIZE(statistics); i++) {
		uint64_t value = counters->values[statistics[i].counter];

		output_uint64(container, statistics[i].leaf,
			      statistics[i].wraps ? (uint32_t)value : value);
	}
}

static void describe_planned(const struct manager *manager, const struct fabric_port *port,
			     struct lyd_node *entry)
{
	struct mac mac = mac_of_port(port->node->id, port->index);

	output_string(entry, "phys-address", mac_format(mac.bytes).text);
	output_time(entry, "last-change", link_status(manager, port->link)->since_ms);
}

/* The port is in the fabric (`planned`), or its node reports it, or both. */
static void describe_port(const struct manager *manager, struct lyd_node *root,
			  const char *node_name, const char *port_name,
			  const struct fabric_port *planned)
{
	const struct lys_module *own = ly_ctx_get_module_implemented(manager->yang, OWN_MODULE);
	const struct node *node = nodes_find(manager, node_name);
	const struct port_report *report = node ? report_find(node->ports, port_name) : NULL;
	const struct port_counters *counters = counters_of_node_port(node, port_name);
	uint32_t mbps = planned ? planned->link->rate_mbps : 0;
	char name[2 * (FABRIC_NAME_MAX + 1)];

	snprintf(name, sizeof(name), "%s:%s", node_name, port_name);
	struct lyd_node *entry = output_entry(root, "interface", name);

	if (!entry)
		return;
	output_string(entry, "type", "iana-if-type:ethernetCsmacd");
	output_string(entry, "oper-status", oper_status(report));
	if (planned)
		describe_planned(manager, planned, entry);
	if (mbps || (counters && counters->speed_mbps))
		output_uint64(entry, "speed",
			      UINT64_C(1000000) * (mbps ? mbps : counters->speed_mbps));
	describe_statistics(counters, output_container(entry, "statistics"));
	lyd_new_term(entry, own, "node", node_name, 0, NULL);
	lyd_new_term(entry, own, "port", port_name, 0, NULL);
	if (planned)
		lyd_new_term(entry, own, "link", planned->link->name, 0, NULL);
	lyd_new_term(entry, own, "state", link_state_name(report ? report->state : LINK_UNKNOWN), 0,
		     NULL);
}

int interfaces_build(struct manager *manager, struct lyd_node **tree)
{
	const struct fabric *fabric = manager->plan.fabric;
	struct lyd_node *root;

	if (!ly_ctx_get_module_implemented(manager->yang, OWN_MODULE))
		return 0;
	if (lyd_new_inner(NULL, ly_ctx_get_module_implemented(manager->yang, IETF_MODULE),
			  "interfaces", 0, &root))
		return -ENOMEM;
	for (const struct fabric_node *node = fabric->nodes;
	     node < fabric->nodes + fabric->node_count; node++)
		for (uint32_t i = 0; node->managed && i < node->port_count; i++)
			describe_port(manager, root, node->name, node->ports[i]->name,
				      node->ports[i]);
	for (const struct node *node = nodes_first(manager); node; node = node->hh.next) {
		const struct fabric_node *config = node_config(manager, node);

		for (const struct port_report *port = node->ports; port; port = port->hh.next)
			if (!config || !fabric_port(config, port->name))
				describe_port(manager, root, node->name, port->name, NULL);
	}
	if (!lyd_insert_sibling(*tree, root, tree))
		return 0;
	lyd_free_tree(root);
	return -ENOMEM;
}
