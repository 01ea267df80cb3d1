#include "ttpd/slice_tables.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "ttpd/transport/report.h"
#include "xdp/nic.h"

#define NO_GROUP UINT64_MAX

struct builder {
	struct tables *tables;
	struct json_object *ports, *routes, *peers, *members; /* the slice's tables, or NULL */
	struct json_object *pods;			      /* their numbers, by name */
	struct json_error *error;
};

typedef void row_reader(struct builder *builder, const char *key, struct json_object *row);

static void each_row(struct builder *builder, struct json_object *table, const char *what,
		     row_reader *read)
{
	if (!table || json_failed(builder->error))
		return;
	json_object_object_foreach(table, key, row) {
		if (json_need(table, key, json_type_object, builder->error))
			read(builder, key, row);
		if (json_failed(builder->error)) {
			struct json_error cause = *builder->error;

			*builder->error = (struct json_error){ 0 };
			json_fail(builder->error, "%s %s: %s", what, key, cause.text);
			return;
		}
	}
}

static void get_name(char *name, struct json_object *row, const char *key, struct json_error *error)
{
	snprintf(name, NODE_NAME_MAX + 1, "%s",
		 json_get_string(row, key, NODE_NAME_MAX, "", error));
}

static void get_address(struct ip_address *address, struct json_object *row,
			struct json_error *error)
{
	const char *text = json_get_string(row, "address", NAME_MAX, NULL, error);

	if (text && ip_parse(address, text))
		json_fail(error, "\"%s\" is not an IP address", text);
}

static bool get_is_switch(struct json_object *row, struct json_error *error)
{
	static const char *const roles[] = { "endpoint", "switch", NULL };

	return settings_choice("\"role\"", json_get_string(row, "role", NAME_MAX, roles[0], error),
			       roles, error);
}

static uint32_t get_setting(struct json_object *health, const char *key, uint32_t min,
			    uint32_t fallback, struct json_error *error)
{
	return (uint32_t)json_get_uint(health, key, min, PPM, fallback, error);
}

static void read_health(struct health_policy *policy, struct json_object *self,
			struct json_error *error)
{
	struct json_object *health = json_get(self, "health", json_type_object, error);

	*policy = HEALTH_POLICY_DEFAULT;
	policy->loss_ppm = get_setting(health, "loss-ppm", 1, policy->loss_ppm, error);
	policy->corrupt_ppm = get_setting(health, "corrupt-ppm", 1, policy->corrupt_ppm, error);
	policy->clean_s = get_setting(health, "clean-s", 0, policy->clean_s, error);
	policy->flap_penalty = get_setting(health, "flap-penalty", 0, policy->flap_penalty, error);
	policy->flap_out = get_setting(health, "flap-out", 1, policy->flap_out, error);
	policy->flap_back = get_setting(health, "flap-back", 1, policy->flap_back, error);
	policy->half_life_s = get_setting(health, "half-life-s", 1, policy->half_life_s, error);
	policy->report_only = json_get_bool(health, "report-only", false, error);
	policy->auto_protect = json_get_bool(health, "auto-protect", true, error);
}

/* One that a later manager has made up is ignored, as unknown members are. */
static enum order get_order(struct json_object *row, const char *key, struct json_error *error)
{
	const char *order = json_get_string(row, key, NAME_MAX, "", error);

	if (!strcmp(order, "remove"))
		return ORDER_REMOVE;
	return strcmp(order, "keep") ? ORDER_NONE : ORDER_KEEP;
}

static void read_self(struct tables *tables, struct json_object *self, struct json_error *error)
{
	tables->id = self ? (uint32_t)json_need_uint(self, "id", 1, NODE_ID_MAX, error) : 0;
	tables->is_switch = get_is_switch(self, error);
	get_name(tables->name, self, "name", error);
	get_name(tables->pod, self, "pod", error);
	get_address(&tables->address, self, error);
	tables->membership = json_get_count(self, "membership", error);
	tables->mtu = (uint32_t)json_get_uint(self, "mtu", 1280, UINT16_MAX, NIC_MTU_MAX, error);
	tables->hello_ms =
		(uint16_t)json_get_uint(self, "hello-ms", 1, UINT16_MAX, HELLO_MS_DEFAULT, error);
	tables->misses =
		(uint16_t)json_get_uint(self, "misses", 1, UINT16_MAX, MISSES_DEFAULT, error);
	tables->connections = (uint32_t)json_get_uint(self, "connections", 2, CONNECTIONS_MAX,
						      CONNECTIONS_DEFAULT, error);
	mesh_plan_read_limits(&tables->mesh, self, error);
	read_health(&tables->health, self, error);
	tables->two_way = json_get_bool(self, "two-way", false, error);
	tables->rate_mbps = (uint32_t)json_get_uint(self, "rate-mbps", 0, UINT32_MAX, 0, error);
}

static void read_keys(struct tables *tables, struct json_object *keys, struct json_error *error)
{
	keyring_read(&tables->pod_keys, json_get(keys, "pod", json_type_object, error), error);
	keyring_read(&tables->link_keys, json_get(keys, "links", json_type_object, error), error);
}

/* What the host's own settings say holds over the fabric's; of two caps, the lower. */
static void apply_settings(struct tables *tables, const struct settings *settings,
			   struct json_error *error)
{
	if (settings->node[0] && tables->id && strcmp(settings->node, tables->name) != 0)
		json_fail(error, "the slice is for node %s, and this is %s", tables->name,
			  settings->node);
	if (settings->node[0])
		memcpy(tables->name, settings->node, sizeof(tables->name));
	if (settings->connections)
		tables->connections = settings->connections;
	tables->rate_mbps = lower_rate(tables->rate_mbps, settings->rate_mbps);
	tables->two_way |= settings->two_way;
	if (!settings->standalone)
		return;
	tables->standalone = true;
	tables->id = settings->id;
	tables->quiet = settings->base_only;
	tables->address = settings->address;
	tables->host_mask = settings->host_mask;
}

static bool is_wanted(const struct builder *builder, const struct settings *settings,
		      const char *name)
{
	for (unsigned i = 0; i < settings->port_count; i++)
		if (!strcmp(settings->ports[i].name, name))
			return true;
	return json_object_object_get_ex(builder->ports, name, NULL);
}

static void place_port(struct tables *tables, unsigned number, const char *name)
{
	struct port_plan *plan = &tables->port[number];

	tables->ports |= port_bit(number);
	memcpy(plan->name, name, strlen(name) + 1);
	plan->index = (uint16_t)number;
	plan->bundle = port_bit(number);
	plan->link =
		(struct link_plan){ .expect = tables->standalone ? EXPECT_ANYONE : EXPECT_NOTHING,
				    .hello_ms = tables->hello_ms,
				    .misses = tables->misses };
}

/* Finds or makes it. NULL on failure. */
static struct port_plan *port_named(struct builder *builder, const char *name)
{
	struct tables *tables = builder->tables;
	int number = tables_port(tables, name);

	if (number >= 0)
		return &tables->port[number];
	if (!interface_name_valid(name) || tables->ports == UINT64_MAX) {
		json_fail(builder->error,
			  "ttpd drives up to %d ports, with names of up to %d characters as Linux "
			  "has",
			  PORTS_MAX, IFNAMSIZ - 1);
		return NULL;
	}
	number = __builtin_ctzll(~tables->ports);
	place_port(tables, (unsigned)number, name);
	return &tables->port[number];
}

static void read_port(struct builder *builder, const char *name, struct json_object *row)
{
	struct json_error *error = builder->error;
	struct json_object *neighbour = json_need(row, "neighbour", json_type_object, error);
	struct port_plan *plan = port_named(builder, name);

	if (!plan)
		return;
	plan->index = (uint16_t)json_need_uint(row, "index", 0, UINT16_MAX, error);
	plan->vlan = (uint16_t)json_get_uint(row, "vlan", 0, VLAN_MAX, 0, error);
	if (json_object_object_get_ex(row, "pause", NULL))
		plan->pause = json_get_bool(row, "pause", false, error) ? PAUSE_ON : PAUSE_OFF;
	plan->rate_mbps = (uint32_t)json_get_uint(row, "rate-mbps", 0, UINT32_MAX, 0, error);
	plan->link.expect = json_get_bool(neighbour, "managed", true, error) ? EXPECT_MANAGED
									     : EXPECT_UNMANAGED;
	plan->link.id = (uint32_t)json_need_uint(neighbour, "id", 1, NODE_ID_MAX, error);
	get_name(plan->link.node, neighbour, "name", error);
	get_name(plan->link.port, neighbour, "port", error);
	plan->to_switch = get_is_switch(neighbour, error);
	plan->checks_source = json_get(row, "sources", json_type_array, error) || !plan->to_switch;
	plan->protect = json_get_bool(row, "protect", false, error);
	plan->orders = (struct orders){ get_order(row, "tx", error), get_order(row, "rx", error),
					json_get_bool(row, "drain", false, error) };
	if (json_get_bool(row, "high-priority", false, error))
		builder->tables->high_priority |=
			port_bit((uint64_t)(plan - builder->tables->port));
	if (json_get_bool(row, "spare", false, error))
		builder->tables->spares |= port_bit((uint64_t)(plan - builder->tables->port));
}

/* The ports whose member `key` has the same value as this row's; none if it has no such member. */
static uint64_t ports_sharing(struct builder *builder, struct json_object *row, const char *key)
{
	uint64_t value = json_get_uint(row, key, 0, UINT32_MAX, NO_GROUP, builder->error),
		 ports = 0;

	for_each_bit(number, value == NO_GROUP ? 0 : builder->tables->ports) {
		struct json_object *other =
			json_object_object_get(builder->ports, builder->tables->port[number].name);

		if (json_get_uint(other, key, 0, UINT32_MAX, NO_GROUP, builder->error) == value)
			ports |= port_bit(number);
	}
	return ports;
}

static void belongs_on(struct tables *tables, uint64_t id, int number)
{
	struct destination *source = tables_find(tables, (uint32_t)id);

	if (source)
		source->enters_by |= port_bit((unsigned)number);
}

static void relate_port(struct builder *builder, const char *name, struct json_object *row)
{
	struct tables *tables = builder->tables;
	struct json_object *sources = json_get(row, "sources", json_type_array, builder->error);
	int number = tables_port(tables, name);
	struct port_plan *plan = &tables->port[number];

	plan->bundle |= ports_sharing(builder, row, "bundle");
	plan->network = ports_sharing(builder, row, "network");
	mesh_plan_read_port(&tables->mesh, (unsigned)number, row, builder->error);
	/* Endpoints never forward, so one at the far end is the only source. */
	if (!sources)
		belongs_on(tables, plan->link.id, number);
	for (size_t i = 0; i < json_length(sources); i++)
		belongs_on(tables,
			   json_as_uint(json_object_array_get_idx(sources, i), "a source", 1,
					NODE_ID_MAX, builder->error),
			   number);
}

static void read_ports(struct builder *builder, const struct settings *settings,
		       const struct tables *previous)
{
	for_each_bit(number, previous ? previous->ports : 0)
		if (is_wanted(builder, settings, previous->port[number].name))
			place_port(builder->tables, (unsigned)number, previous->port[number].name);
	for (unsigned i = 0; i < settings->port_count; i++) {
		struct port_plan *plan = port_named(builder, settings->ports[i].name);

		if (plan) {
			plan->vlan = settings->ports[i].vlan;
			plan->pause = settings->ports[i].pause;
			plan->rate_mbps = settings->ports[i].rate_mbps;
		}
	}
	each_row(builder, builder->ports, "port", read_port);
}

static uint32_t id_of(struct builder *builder, const char *key)
{
	return settings_number("the id", key, 1, NODE_ID_MAX, builder->error);
}

static void collect_id(struct builder *builder, const char *key, struct json_object *row UNUSED)
{
	builder->tables->destinations[builder->tables->destination_count++].id =
		id_of(builder, key);
}

static int compare_ids(const void *a, const void *b)
{
	return (int)((const struct destination *)a)->id - (int)((const struct destination *)b)->id;
}

static size_t row_count(struct json_object *table)
{
	return table ? (size_t)json_object_object_length(table) : 0;
}

/* One for each id that any of the three tables has. */
static void make_destinations(struct builder *builder)
{
	struct tables *tables = builder->tables;
	size_t rows = row_count(builder->routes) + row_count(builder->peers) +
		      row_count(builder->members);
	size_t kept = 0;

	tables->destinations = calloc(rows + 1, sizeof(struct destination));
	if (!tables->destinations) {
		json_fail(builder->error, "out of memory");
		return;
	}
	each_row(builder, builder->routes, "route", collect_id);
	each_row(builder, builder->peers, "peer", collect_id);
	each_row(builder, builder->members, "member", collect_id);
	qsort(tables->destinations, tables->destination_count, sizeof(struct destination),
	      compare_ids);
	for (size_t i = 0; i < tables->destination_count; i++)
		if (!kept || tables->destinations[kept - 1].id != tables->destinations[i].id)
			tables->destinations[kept++].id = tables->destinations[i].id;
	tables->destination_count = kept;
}

static struct mac mac_of_via(struct json_object *via, struct json_error *error)
{
	if (!json_object_is_type(via, json_type_array) || json_length(via) < 2) {
		json_fail(error, "each of \"via\" must be [id, port index]");
		return (struct mac){ 0 };
	}

	uint64_t id =
		json_as_uint(json_object_array_get_idx(via, 0), "an id", 1, NODE_ID_MAX, error);
	uint64_t index =
		json_as_uint(json_object_array_get_idx(via, 1), "an index", 0, UINT16_MAX, error);

	return mac_of_port((uint32_t)id, (uint16_t)index);
}

static void read_hop(struct builder *builder, struct destination *destination,
		     struct json_object *hop)
{
	const char *name = json_need_string(hop, "port", NAME_MAX, builder->error);
	struct json_object *via = json_get(hop, "via", json_type_array, builder->error);
	size_t count = MAX(json_length(via), 1);
	int port = tables_port(builder->tables, name);

	if (port < 0) {
		json_fail(builder->error, "the slice has no port \"%s\"", name);
		return;
	}

	struct way *ways =
		reallocarray(destination->ways, destination->way_count + count, sizeof(*ways));

	if (!ways) {
		json_fail(builder->error, "out of memory");
		return;
	}
	destination->ways = ways;
	destination->ports |= port_bit((unsigned)port);
	for (size_t i = 0; i < count; i++)
		ways[destination->way_count++] = (struct way){
			(uint8_t)port,
			json_length(via)
				? mac_of_via(json_object_array_get_idx(via, i), builder->error)
				: mac_of_node(destination->id),
		};
}

static struct destination *destination_of(struct builder *builder, const char *key)
{
	return tables_find(builder->tables, id_of(builder, key));
}

static void read_fallback(struct builder *builder, struct destination *destination,
			  struct json_object *hops)
{
	if (!json_length(hops) || destination->fallback)
		return;

	struct destination *fallback = destination->fallback = calloc(1, sizeof(*fallback));

	if (!fallback) {
		json_fail(builder->error, "out of memory");
		return;
	}
	fallback->id = destination->id;
	fallback->path_count = destination->path_count;
	for (size_t i = 0; i < json_length(hops); i++)
		read_hop(builder, fallback, json_object_array_get_idx(hops, i));
}

static void read_route(struct builder *builder, const char *key, struct json_object *row)
{
	struct destination *destination = destination_of(builder, key);
	struct json_object *hops = json_need(row, "hops", json_type_array, builder->error);

	destination->path_count =
		(uint32_t)json_get_uint(row, "ways", 0, UINT32_MAX, 0, builder->error);
	for (size_t i = 0; i < json_length(hops); i++)
		read_hop(builder, destination, json_object_array_get_idx(hops, i));
	read_fallback(builder, destination,
		      json_get(row, "fallback", json_type_array, builder->error));
}

static void read_peer(struct builder *builder, const char *key, struct json_object *row)
{
	struct destination *destination = destination_of(builder, key);

	destination->pod = 1;
	destination->managed = json_get_bool(row, "managed", true, builder->error);
	destination->membership = json_get_count(row, "membership", builder->error);
	get_name(destination->name, row, "name", builder->error);
	get_address(&destination->address, row, builder->error);
	if (destination->address.version &&
	    destination->address.version != builder->tables->address.version)
		json_fail(builder->error, "this node has no address of that family");
}

static void read_member(struct builder *builder, const char *key, struct json_object *row)
{
	const char *pod = json_need_string(row, "pod", NODE_NAME_MAX, builder->error);

	if (!json_object_object_get_ex(builder->pods, pod, NULL))
		json_set_uint(builder->pods, pod, row_count(builder->pods) + 1);
	destination_of(builder, key)->pod =
		(uint32_t)json_get_count(builder->pods, pod, builder->error);
}

struct tables *slice_tables(struct json_object *slice, const struct settings *settings,
			    const struct tables *previous, struct json_error *error)
{
	struct json_object *all = json_get(slice, "tables", json_type_object, error);
	struct json_object *node = json_get(all, "node", json_type_object, error);
	struct builder builder = {
		.tables = calloc(1, sizeof(struct tables)),
		.ports = json_get(all, "ports", json_type_object, error),
		.routes = json_get(all, "routes", json_type_object, error),
		.peers = json_get(all, "peers", json_type_object, error),
		.members = json_get(all, "members", json_type_object, error),
		.error = error,
	};

	if (!builder.tables) {
		json_fail(error, "out of memory");
		return NULL;
	}
	builder.pods = json_object_new_object();
	read_self(builder.tables, json_get(node, "self", json_type_object, error), error);
	read_keys(builder.tables, json_get(all, "keys", json_type_object, error), error);
	apply_settings(builder.tables, settings, error);
	read_ports(&builder, settings, previous);
	make_destinations(&builder);
	each_row(&builder, builder.ports, "port", relate_port);
	each_row(&builder, builder.routes, "route", read_route);
	each_row(&builder, builder.peers, "peer", read_peer);
	each_row(&builder, builder.members, "member", read_member);
	json_object_put(builder.pods);
	if (!json_failed(error) && tables_index_addresses(builder.tables))
		json_fail(error, "out of memory");
	if (!json_failed(error))
		return builder.tables;
	tables_free(builder.tables);
	return NULL;
}
