#include "fabricmgr/route/slice.h"

#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "common/bytes.h"
#include "common/channel.h"
#include "common/frame.h"
#include "common/util.h"
#include "fabricmgr/route/writer.h"
#include "fabricmgr/secrets/ledger.h"

#define CONNECTIONS_MIN 512

/* In a pod of 1,024, making every row anew would take half a second for each move. */
static bool keep_row(struct writer *w, const struct fabric_node *peer)
{
	if (!w->settled || plan_membership(w->plan, peer) > w->settled || w->old == w->old_end ||
	    get24(w->old->key + 1) != peer->id)
		return false;
	w->rows[w->count++] = *w->old++;
	return true;
}

static void put_identity(struct writer *w, const struct fabric_node *node)
{
	put_string(w, "name", node->name);
	put_uint(w, "id", node->id);
	put_string(w, "role", node->is_switch ? "switch" : "endpoint");
}

static void put_health(struct writer *w, const struct fabric_health *health)
{
	open_member(w, "health", "{");
	put_uint(w, "loss-ppm", health->loss_ppm);
	put_uint(w, "corrupt-ppm", health->corrupt_ppm);
	put_uint(w, "clean-s", health->clean_s);
	put_uint(w, "flap-penalty", health->flap_penalty);
	put_uint(w, "flap-out", health->flap_out);
	put_uint(w, "flap-back", health->flap_back);
	put_uint(w, "half-life-s", health->half_life_s);
	put_bool(w, "report-only", health->report_only);
	if (!health->auto_protect)
		put_bool(w, "auto-protect", false);
	close_with(w, "}");
}

static void write_node(struct writer *w)
{
	const struct fabric *fabric = w->plan->fabric;
	const struct fabric_node *node = w->node;
	uint32_t needed = node->pod ? node->pod->member_count * VC_COUNT : 0;

	writer_begin_row(w, "self", 0);
	put_string(w, "fabric", fabric->name);
	put_identity(w, node);
	if (node->pod) {
		put_string(w, "pod", node->pod->name);
		put_uint(w, "membership", plan_membership(w->plan, node));
	}
	put_uint(w, "mtu", fabric->mtu);
	put_uint(w, "hello-ms", fabric->hello_ms);
	put_uint(w, "misses", fabric->misses);
	put_health(w, &fabric->health);
	put_uint(w, "connections",
		 node->connections ? node->connections : roundup(MAX(needed, 1), CONNECTIONS_MIN));
	put_bool(w, "two-way", node->two_way);
	if (node->rate_mbps)
		put_uint(w, "rate-mbps", node->rate_mbps);
	if (node->address[0])
		put_string(w, "address", node->address);
	writer_end_row(w);
}

static void put_sources_behind(struct writer *w, const struct fabric_port *port)
{
	const struct fabric *fabric = w->plan->fabric;
	bool *behind = malloc(fabric->node_count * sizeof(*behind));

	if (!behind || routes_sources(w->plan->ideal, port, behind))
		w->failed = true;
	for (uint32_t i = 0; behind && !w->failed && i < fabric->node_count; i++)
		if (behind[fabric->by_id[i] - fabric->nodes])
			put_item(w, fabric->by_id[i]->id);
	free(behind);
}

static void put_orders(struct writer *w, const struct fabric_port *port)
{
	struct port_orders orders = w->plan->orders(w->plan->orders_context, port);

	if (orders.drain)
		put_bool(w, "drain", true);
	if (orders.tx)
		put_string(w, "tx", orders.tx);
	if (orders.rx)
		put_string(w, "rx", orders.rx);
}

static void put_partners(struct writer *w, const struct fabric_port *port)
{
	const struct fabric *fabric = w->plan->fabric;
	const uint32_t *partners;
	unsigned count = pairing_partners(routes_pairing(w->plan->ideal),
					  direction_of(fabric, port), &partners);

	open_member(w, "partners", "[");
	for (unsigned i = 0; i < count; i++) {
		const struct fabric_port *partner = direction_sender(fabric, partners[i]);
		uint32_t rate =
			lower_rate(lower_rate(port->link->rate_mbps, port->node->rate_mbps),
				   lower_rate(partner->link->rate_mbps, partner->node->rate_mbps));

		put(w, "{");
		put_uint(w, "id", partner->node->id);
		put_uint(w, "index", partner->index);
		put_bool(w, "near", partner->far->node == port->far->node);
		if (rate)
			put_uint(w, "rate-mbps", rate);
		if (fabric_over_udp(port->node, partner->node))
			put_string(w, "address", partner->node->address);
		close_with(w, "}");
	}
	close_with(w, "]");
}

static void write_port(struct writer *w, const struct fabric_port *port)
{
	const struct fabric_node *far = port->far->node;

	writer_begin_row(w, port->name, 0);
	put_uint(w, "index", port->index);
	put_string(w, "link", port->link->name);
	put_bool(w, "spare", port->link->spare);
	if (port->link->high_priority)
		put_bool(w, "high-priority", true);
	if (port->link->protect)
		put_bool(w, "protect", true);
	if (w->plan->orders)
		put_orders(w, port);
	open_member(w, "neighbour", "{");
	put_identity(w, far);
	put_string(w, "port", port->far->name);
	put_bool(w, "managed", far->managed);
	close_with(w, "}");
	put_uint(w, "bundle", far->id);
	if (fabric_is_unmanaged_switch(far)) {
		put_uint(w, "network", routes_network(w->plan->ideal, far));
		put_partners(w, port);
	}
	if (port->link->rate_mbps)
		put_uint(w, "rate-mbps", port->link->rate_mbps);
	if (port->vlan)
		put_uint(w, "vlan", port->vlan);
	if (port->sets_pause)
		put_bool(w, "pause", port->pause);
	if (w->node->is_switch && !(far->is_switch && far->managed)) {
		open_member(w, "sources", "[");
		if (far->is_switch)
			put_sources_behind(w, port);
		else
			put_item(w, far->id);
		close_with(w, "]");
	}
	writer_end_row(w);
}

static void write_ports(struct writer *w)
{
	for (uint32_t i = 0; i < w->node->port_count; i++)
		write_port(w, w->node->ports[i]);
}

static void put_via(struct writer *w, const struct routes *routes,
		    const struct fabric_node *network, const struct fabric_node *to)
{
	struct hops exits = routes_hops(routes, network, to);

	open_member(w, "via", "[");
	for (const struct fabric_port *exit; (exit = hops_next(&exits));) {
		if (!routes_carries(routes, exit))
			continue;
		put(w, "[");
		put_item(w, exit->far->node->id);
		put_item(w, exit->far->index);
		close_with(w, "]");
	}
	close_with(w, "]");
}

static void put_hop(struct writer *w, const struct routes *routes, const struct fabric_port *port,
		    const struct fabric_node *to)
{
	put(w, "{");
	put_string(w, "port", port->name);
	if (fabric_is_unmanaged_switch(port->far->node))
		put_via(w, routes, port->far->node, to);
	close_with(w, "}");
}

static bool is_among(const struct fabric_port *port, struct hops hops)
{
	for (const struct fabric_port *hop; (hop = hops_next(&hops));)
		if (hop == port)
			return true;
	return false;
}

/* The hops that faults have taken away, in case the rest fail when no manager runs. */
static void put_fallback(struct writer *w, struct hops live, const struct fabric_node *to)
{
	struct hops ideal = routes_hops(w->plan->ideal, w->node, to);
	bool any = false;

	for (const struct fabric_port *port; (port = hops_next(&ideal));) {
		if (is_among(port, live))
			continue;
		if (!any)
			open_member(w, "fallback", "[");
		any = true;
		put_hop(w, w->plan->ideal, port, to);
	}
	if (any)
		close_with(w, "]");
}

static void write_route(struct writer *w, const struct fabric_node *to)
{
	const struct routes *routes = plan_routes(w->plan);
	struct hops hops = routes_hops(routes, w->node, to);

	/* This makes no loop: a node that has a live route leads only to others that have one. */
	if (!hops.distance) {
		routes = w->plan->ideal;
		hops = routes_hops(routes, w->node, to);
	}
	if (!hops.distance)
		return;
	writer_begin_row(w, NULL, to->id);
	open_member(w, "hops", "[");
	struct hops rest = hops;

	for (const struct fabric_port *port; (port = hops_next(&rest));)
		put_hop(w, routes, port, to);
	close_with(w, "]");
	/* Between switches, a mix of two sets of routes could make a loop. */
	if (!w->node->is_switch && routes != w->plan->ideal)
		put_fallback(w, hops, to);
	if (!w->node->is_switch)
		put_uint(w, "ways", routes_ways(routes, w->node, to));
	writer_end_row(w);
}

static void write_routes(struct writer *w)
{
	const struct fabric *fabric = w->plan->fabric;
	const struct fabric_pod *pod = w->node->pod;

	for (uint32_t i = 0; w->node->is_switch && i < fabric->node_count; i++)
		if (!fabric->by_id[i]->is_switch)
			write_route(w, fabric->by_id[i]);
	for (uint32_t i = 0; pod && i < pod->member_count; i++)
		if (!keep_row(w, pod->members[i]))
			write_route(w, pod->members[i]);
}

/* Without secrets an encrypted pod gets a ring that passes nothing, for a key file to fill. */
static const struct keyring *ring_of(const struct plan *plan, const struct fabric_pod *pod)
{
	static const struct keyring plain, closed = { .strict = true };

	if (plan->ledger)
		return &ledger_of(plan->ledger, plan->fabric, pod)->ring;
	return pod && pod->encrypt ? &closed : &plain;
}

static void write_ring(struct writer *w, const char *name, const struct keyring *ring)
{
	char text[KEYRING_TEXT_MAX];

	if (w->keyless || !(ring->count || ring->strict))
		return;
	writer_begin_row(w, name, 0);
	put(w, keyring_print(ring, text));
	explicit_bzero(text, sizeof(text));
	writer_end_row(w);
}

static void write_keys(struct writer *w)
{
	write_ring(w, "links", ring_of(w->plan, NULL));
	if (w->node->pod)
		write_ring(w, "pod", ring_of(w->plan, w->node->pod));
}

static void write_peers(struct writer *w)
{
	const struct fabric_pod *pod = w->node->pod;

	/* Two such nodes would talk to each other in plain text. */
	if (pod && w->keyless && ring_of(w->plan, pod)->strict)
		return;
	for (uint32_t i = 0; pod && i < pod->member_count; i++) {
		const struct fabric_node *peer = pod->members[i];

		if (peer == w->node || keep_row(w, peer))
			continue;
		writer_begin_row(w, NULL, peer->id);
		put_string(w, "name", peer->name);
		put_bool(w, "managed", peer->managed);
		put_uint(w, "membership", plan_membership(w->plan, peer));
		if (fabric_over_udp(w->node, peer))
			put_string(w, "address", peer->address);
		writer_end_row(w);
	}
}

static void write_members(struct writer *w)
{
	const struct fabric *fabric = w->plan->fabric;

	for (uint32_t i = 0; w->node->is_switch && i < fabric->node_count; i++) {
		if (!fabric->by_id[i]->pod)
			continue;
		writer_begin_row(w, NULL, fabric->by_id[i]->id);
		put_string(w, "pod", fabric->by_id[i]->pod_name);
		writer_end_row(w);
	}
}

static const struct {
	const char *name;
	void (*write)(struct writer *w);
} table_kinds[SLICE_TABLE_COUNT] = {
	[SLICE_NODE] = { "node", write_node },		[SLICE_PORTS] = { "ports", write_ports },
	[SLICE_ROUTES] = { "routes", write_routes },	[SLICE_PEERS] = { "peers", write_peers },
	[SLICE_MEMBERS] = { "members", write_members }, [SLICE_KEYS] = { "keys", write_keys },
};

static void update_table(struct writer *w, struct slice *slice, enum slice_table table)
{
	size_t start = w->length;

	open_member(w, table_kinds[table].name, "{");
	size_t first_row = w->length;

	w->count = 0;
	w->old = slice->rows[table];
	w->old_end = w->old ? w->old + slice->counts[table] : NULL;
	if (w->node)
		table_kinds[table].write(w);
	writer_delete_before(w, NULL);
	if (w->length == first_row) {
		w->length = start;
		return;
	}
	close_with(w, "}");
	struct slice_row *rows = realloc(slice->rows[table], w->count * sizeof(*rows) + 1);

	if (!rows) {
		w->failed = true;
		return;
	}
	slice->rows[table] = memcpy(rows, w->rows, w->count * sizeof(*rows));
	slice->counts[table] = w->count;
}

static uint32_t newest_membership(const struct plan *plan, const struct fabric_node *node)
{
	uint32_t newest = 0;

	for (uint32_t i = 0; node && node->pod && i < node->pod->member_count; i++)
		newest = MAX(newest, plan_membership(plan, node->pod->members[i]));
	return newest;
}

int slice_update(struct slice *slice, const struct plan *plan, const struct fabric_node *node,
		 unsigned tables, const struct slice_stamp *stamp, char **message)
{
	size_t most_rows = MAX(plan->fabric->node_count, node ? node->port_count : 0) + 1;
	struct writer w = { .plan = plan, .node = node, .keyless = stamp->keyless };

	w.rows = malloc(most_rows * sizeof(*w.rows));
	w.failed = !w.rows;
	put(&w, "{");
	put_string(&w, "type", "slice");
	put_uint(&w, "version", MANAGER_PROTOCOL_VERSION);
	put_string(&w, "store", stamp->store);
	put_uint(&w, "epoch", stamp->epoch);
	put_uint(&w, "generation", stamp->generation);
	put_uint(&w, "base", stamp->base);
	open_member(&w, "tables", "{");
	size_t unchanged = w.length;
	bool stays = node && plan_membership(plan, node) <= slice->newest_membership;
	uint32_t settled = stays ? slice->newest_membership : 0;

	for (unsigned table = 0; w.rows && table < SLICE_TABLE_COUNT; table++) {
		bool whole = tables >> table & 1;

		w.settled = whole ? 0 : settled;
		if (whole || ((tables & SLICE_POD) && table != SLICE_PORTS))
			update_table(&w, slice, table);
	}
	slice->newest_membership = newest_membership(plan, node);
	bool needed = w.length > unchanged || !stamp->base;

	close_with(&w, "}}");
	free(w.rows);
	*message = NULL;
	if (needed && !w.failed) {
		w.text[w.length - 1] = '\0';
		*message = w.text;
		return 0;
	}
	free(w.text);
	if (w.failed)
		slice_clear(slice);
	return w.failed ? -ENOMEM : 0;
}

void slice_clear(struct slice *slice)
{
	for (unsigned table = 0; table < SLICE_TABLE_COUNT; table++)
		free(slice->rows[table]);
	*slice = (struct slice){ 0 };
}

int slice_standalone(const struct plan *plan, const struct fabric_node *node, uint32_t generation,
		     char **message)
{
	const struct slice_stamp stamp = { .store = "", .generation = generation };
	struct plan ideal = *plan;
	struct slice slice = { 0 };

	ideal.live = NULL;
	ideal.ledger = NULL;
	ideal.orders = NULL;
	int err = slice_update(&slice, &ideal, node, SLICE_ALL, &stamp, message);

	slice_clear(&slice);
	return err;
}
