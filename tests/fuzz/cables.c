#include "tests/fuzz/cables.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fabrics.h"
#include "tests/fuzz/slices.h"
#include "ttpd/port/protection.h"
#include "ttpd/slice_tables.h"

#define TURNS_MAX 400
#define TURN_COST (20 * USEC)

static const char *const names[CABLE_NODES] = { "g1", "g2", "s1" };
static const struct {
	unsigned node;
	const char *port;
} places[CABLE_ENDS] = { { 0, "p0" }, { 2, "p1" }, { 0, "p1" }, { 2, "p2" },
			 { 1, "p0" }, { 2, "p3" }, { 0, "p2" }, { 1, "p2" } };

static struct json_object *slices[CABLING_COUNT][CABLE_NODES];

void cables_prepare(void)
{
	static const char *const fabrics[] = { FUZZ_FABRIC, FUZZ_FABRIC_VLAN, FUZZ_FABRIC_UDP };

	for (size_t cabling = 0; cabling < ARRAY_SIZE(fabrics); cabling++) {
		for (unsigned node = 0; node < CABLE_NODES; node++) {
			char *text = slice_for(fabrics[cabling], names[node]);

			slices[cabling][node] =
				json_parse(text, strlen(text), &(struct json_error){ 0 });
			free(text);
		}
	}
}

static struct cable_end *end_of(struct nic *nic)
{
	return container_of(nic, struct cable_end, nic);
}

void cables_put(struct cable_end *to, const uint8_t *frame, uint32_t length)
{
	uint32_t header = ETHERNET_HEADER + (to->vlan ? VLAN_TAG_SIZE : 0);
	unsigned mark = length > header + MARK_OFFSET
				? frame_mark(get16(frame + header - 2), frame + header)
				: 0;

	if (to->arrived == NIC_BATCH || length > CABLE_FRAME || !length)
		return;
	to->frames[to->arrived++] = (struct nic_frame){ fuzz_copy(frame, length), length };
	/* The BPF program's part. */
	if (mark) {
		to->marks.frames[mark % MARK_COLOURS]++;
		to->marks.full[mark % MARK_COLOURS] += !!(mark & MARK_FULL);
	}
}

static unsigned receive(struct nic *nic, struct nic_frame *frames)
{
	memcpy(frames, end_of(nic)->frames, end_of(nic)->arrived * sizeof(*frames));
	return end_of(nic)->arrived;
}

static void release(struct nic *nic)
{
	while (end_of(nic)->arrived)
		free(end_of(nic)->frames[--end_of(nic)->arrived].data);
}

static bool flush(struct nic *nic)
{
	struct cables *cables = end_of(nic)->cables;
	struct cable_end *far = &cables->ends[(end_of(nic) - cables->ends) ^ 1];

	for (const struct nic_frame *frame = nic->batch; frame < nic->batch + nic->batched;
	     frame++) {
		struct envelope envelope;

		require(frame->length >= FRAME_MIN - 4 && frame->length <= CABLE_FRAME);
		require(envelope_parse(&envelope, frame->data, frame->length, far->vlan) ==
			PORT_ACCEPT);
		cables->carry(far, frame->data, frame->length);
		nic_give_back(nic, frame->data);
	}
	nic->batched = nic->in_flight = 0;
	return true;
}

static void count_drops(struct nic *nic UNUSED, struct nic_drops *drops)
{
	*drops = (struct nic_drops){ 0 };
}

static uint32_t tally(struct nic *nic, struct mark_counts *counts)
{
	*counts = end_of(nic)->marks;
	return 0;
}

static const struct nic_backend backend = {
	.receive = receive, .release = release, .flush = flush, .drops = count_drops, .tally = tally
};

static void start_node(struct cables *cables, enum cabling cabling, enum guard guard, bool protect,
		       unsigned number)
{
	static struct settings settings;
	struct datapath *node = cables->nodes[number] = calloc(1, sizeof(*node));
	struct json_error error = { 0 };
	struct endpoint *endpoint = NULL;

	settings = (struct settings){ .standalone = cabling == CABLING_STANDALONE };
	for (unsigned i = 0; settings.standalone && i < CABLE_ENDS; i++) {
		settings.id = number + 1;
		if (places[i].node == number)
			settings_add_port(&settings, places[i].port, &error);
	}

	struct tables *tables = cables->tables[number] =
		slice_tables(slices[cabling][number], &settings, NULL, &error);

	require(node && tables);
	if (guard && !settings.standalone)
		tables->link_keys =
			(struct keyring){ { { 1, "link" } }, 1, 1, guard == GUARD_STRICT };
	for_each_bit(port, tables->ports)
		tables->port[port].protect = protect;
	datapath_init(node, number + 1);
	node->now = cables->now;
	datapath_install(node, tables, NULL);
	if (!tables->is_switch)
		require(!endpoint_create(
			&endpoint, &(struct transport_config){ .id = tables->id, .connections = 4 },
			&node->wire));
	datapath_install(node, tables, endpoint);
}

void cables_set_carrier(struct cable_end *end, bool carrier)
{
	const struct mac mac = { { 2, 0, 0, 0, 0, (uint8_t)(end - end->cables->ends) } };

	ports_set_interface(
		&end->node->ports, end->port,
		&(struct port_interface){ .carrier = carrier, .mtu = CABLE_MTU, .mac = mac });
	datapath_review(end->node);
}

struct cables *cables_create(enum cabling cabling, enum guard guard, bool protect)
{
	struct cables *cables = calloc(1, sizeof(*cables));

	require(cables);
	cables->now = 100 * SEC;
	cables->turns_left = TURNS_MAX;
	cables->carry = cables_put;
	for (unsigned node = 0; node < CABLE_NODES; node++)
		start_node(cables, cabling, guard, protect, node);
	for (unsigned i = 0; i < CABLE_ENDS; i++) {
		const struct tables *tables = cables->tables[places[i].node];
		struct cable_end *end = &cables->ends[i];

		end->cables = cables;
		end->node = cables->nodes[places[i].node];
		end->port = (unsigned)tables_port(tables, places[i].port);
		end->vlan = tables->port[end->port].vlan;
		end->nic.backend = &backend;
		end->nic.mtu = CABLE_MTU;
		for (unsigned buffer = 0; buffer < NIC_BATCH; buffer++)
			nic_give_back(&end->nic, end->buffers[buffer]);
		ports_set_nic(&end->node->ports, end->port, &end->nic);
	}
	for (unsigned i = 0; i < CABLE_ENDS; i++)
		cables_set_carrier(&cables->ends[i], true);
	return cables;
}

void cables_destroy(struct cables *cables)
{
	for (struct cable_end *end = cables->ends; end < cables->ends + CABLE_ENDS; end++) {
		protection_close(&end->node->ports.port[end->port]);
		port_purge(&end->node->ports.port[end->port]);
		require(end->nic.free_count + end->nic.batched == NIC_BATCH);
		release(&end->nic);
	}
	for (unsigned node = 0; node < CABLE_NODES; node++) {
		if (cables->nodes[node]->endpoint)
			endpoint_destroy(cables->nodes[node]->endpoint);
		tagger_close(&cables->nodes[node]->ports.tagger);
		free(cables->nodes[node]);
		tables_free(cables->tables[node]);
	}
	free(cables);
}

void cables_run(struct cables *cables, uint64_t duration)
{
	uint64_t end = cables->now + duration;

	for (; cables->now <= end && cables->turns_left; cables->turns_left--) {
		uint64_t next = end + 1;

		for (unsigned node = 0; node < CABLE_NODES; node++) {
			datapath_turn(cables->nodes[node], cables->now);
			next = MIN(next, datapath_deadline(cables->nodes[node]));
		}
		for (unsigned i = 0; i < CABLE_ENDS; i++)
			if (cables->ends[i].arrived)
				next = 0;
		cables->now = MAX(next, cables->now + TURN_COST);
	}
}
