/* `topo planes|leaf-spine|tree`: fabric files for regular topologies. */
#include <stdlib.h>
#include <string.h>

#include "cli/fabric/draft.h"
#include "cli/fabric/names.h"
#include "cli/parse.h"

/* As in the YANG module; here they only keep a wrong number from eating time and memory. */
#define NODES_MAX 4096
#define LINKS_MAX 32768
#define MEGABIT	  UINT64_C(1000000)

struct shape {
	uint64_t endpoints, pods, planes, links, spares, leaves, spines, uplinks, mtu, rate;
	const char *endpoint_prefix;
	struct json_object *ports; /* of every endpoint, or NULL to number them */
	bool unmanaged;
};

struct builder {
	struct shape shape;
	struct json_object *draft;
	struct built_node {
		char name[128];
		unsigned next_port;
	} nodes[NODES_MAX]; /* the endpoints come first */
	unsigned node_count, link_count, next_switch_id;
	bool too_large;
};

static int digits_of(uint64_t number)
{
	return snprintf(NULL, 0, "%u", (unsigned)number);
}

static struct json_object *add_node(struct builder *builder, const char *prefix, unsigned number,
				    uint64_t last_number, unsigned id)
{
	struct built_node *node = &builder->nodes[builder->node_count++];

	snprintf(node->name, sizeof(node->name), "%.100s%0*u", prefix, digits_of(last_number),
		 number);
	struct json_object *entry = draft_add(builder->draft, "node", node->name);

	json_set_uint(entry, "id", id);
	return entry;
}

/* Pods are runs of neighbouring endpoints, as equal in size as can be. */
static void add_endpoints(struct builder *builder)
{
	const struct shape *shape = &builder->shape;
	const int width = digits_of(shape->pods);
	char pod[32];

	for (unsigned i = 1; i <= shape->pods; i++) {
		snprintf(pod, sizeof(pod), "pod%0*u", width, i);
		draft_add(builder->draft, "pod", pod);
	}
	for (unsigned i = 0; i < shape->endpoints; i++) {
		struct json_object *entry =
			add_node(builder, shape->endpoint_prefix, i + 1, shape->endpoints, i + 1);

		snprintf(pod, sizeof(pod), "pod%0*u", width,
			 (unsigned)(i * shape->pods / shape->endpoints) + 1);
		json_set_string(entry, "pod", shape->pods ? pod : NULL);
	}
	for (builder->next_switch_id = 100; builder->next_switch_id < shape->endpoints;)
		builder->next_switch_id *= 10;
	builder->next_switch_id++;
}

/* Returns its index. `plane` is 0 where the number alone tells switches apart. */
static unsigned add_switch(struct builder *builder, unsigned plane, const char *kind,
			   unsigned number, uint64_t last_number)
{
	char prefix[32];

	if (builder->node_count == NODES_MAX) {
		builder->too_large = true;
		return 0;
	}
	if (plane && builder->shape.planes > 1)
		snprintf(prefix, sizeof(prefix), "p%u-%s", plane, kind);
	else
		snprintf(prefix, sizeof(prefix), "%s", kind);

	struct json_object *entry =
		add_node(builder, prefix, number, last_number, builder->next_switch_id++);

	json_set_string(entry, "role", "switch");
	if (builder->shape.unmanaged)
		json_set_bool(entry, "managed", false);
	builder->nodes[builder->node_count - 1].next_port = 1;
	return builder->node_count - 1;
}

static void plug(struct builder *builder, struct json_object *link, const char *end, unsigned index)
{
	struct built_node *node = &builder->nodes[index];
	struct json_object *named = index < builder->shape.endpoints ? builder->shape.ports : NULL;
	char port[128];

	if (node->next_port < json_length(named))
		snprintf(port, sizeof(port), "%s",
			 json_object_get_string(json_object_array_get_idx(named, node->next_port)));
	else
		snprintf(port, sizeof(port), "p%u", node->next_port);
	node->next_port++;
	draft_plug(link, end, node->name, port);
}

static void add_bundle(struct builder *builder, unsigned a, unsigned b, uint64_t links)
{
	char name[16];

	for (unsigned i = 0; i < links + builder->shape.spares; i++) {
		builder->too_large |= builder->link_count == LINKS_MAX;
		if (builder->too_large)
			return;
		snprintf(name, sizeof(name), "l%u", ++builder->link_count);
		struct json_object *link = draft_add(builder->draft, "link", name);

		plug(builder, link, "a", a);
		plug(builder, link, "b", b);
		if (i >= links)
			json_set_bool(link, "spare", true);
		if (builder->shape.rate)
			json_set_uint(link, "rate-mbps", builder->shape.rate / MEGABIT);
	}
}

static void build_single_tier(struct builder *builder, unsigned plane)
{
	unsigned hub = add_switch(builder, 0, "sw", plane, builder->shape.planes);

	for (unsigned i = 0; i < builder->shape.endpoints; i++)
		add_bundle(builder, i, hub, builder->shape.links);
}

static void build_leaf_spine(struct builder *builder, unsigned plane)
{
	const struct shape *shape = &builder->shape;
	const unsigned first_leaf = builder->node_count;

	for (unsigned i = 1; i <= shape->leaves; i++)
		add_switch(builder, plane, "leaf", i, shape->leaves);
	for (unsigned i = 0; i < shape->endpoints; i++)
		add_bundle(builder, i,
			   first_leaf + (unsigned)(i * shape->leaves / shape->endpoints),
			   shape->links);
	for (unsigned i = 1; i <= shape->spines; i++) {
		unsigned spine = add_switch(builder, plane, "spine", i, shape->spines);

		for (unsigned leaf = 0; leaf < shape->leaves; leaf++)
			add_bundle(builder, first_leaf + leaf, spine, shape->uplinks);
	}
}

/* Joins a run of endpoints under one node, and returns that. */
static unsigned build_subtree(struct builder *builder, unsigned plane, unsigned *switches,
			      unsigned first, unsigned count)
{
	if (count == 1)
		return first;
	unsigned top = add_switch(builder, plane, "sw", ++*switches, builder->shape.endpoints - 1);
	unsigned half = (count + 1) / 2;

	add_bundle(builder, build_subtree(builder, plane, switches, first, half), top,
		   builder->shape.links);
	add_bundle(builder, build_subtree(builder, plane, switches, first + half, count - half),
		   top, builder->shape.links);
	return top;
}

static void build_tree(struct builder *builder, unsigned plane)
{
	build_subtree(builder, plane, &(unsigned){ 0 }, 0, (unsigned)builder->shape.endpoints);
}

static int read_shape(const struct cli *cli, struct shape *shape)
{
	const struct {
		const char *option;
		uint64_t *value, fallback, min, max;
	} numbers[] = {
		{ "endpoints", &shape->endpoints, 4, 2, NODES_MAX },
		{ "pods", &shape->pods, 1, 0, NODES_MAX },
		{ "planes", &shape->planes, shape->planes, 1, 64 },
		{ "links", &shape->links, cli_flag(cli, "doubled") ? 2 : 1, 1, 64 },
		{ "spares", &shape->spares, 0, 0, 63 },
		{ "leaves", &shape->leaves, 2, 1, NODES_MAX },
		{ "spines", &shape->spines, 2, 1, NODES_MAX },
		{ "uplinks", &shape->uplinks, 1, 1, 64 },
		{ "mtu", &shape->mtu, 0, 1, UINT16_MAX },
	};
	const char *endpoint = cli_option(cli, "endpoint-prefix");

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		*numbers[i].value = numbers[i].fallback;
		if (cli_option_quantity(cli, numbers[i].option, QUANTITY_NUMBER, numbers[i].min,
					numbers[i].max, numbers[i].value))
			return CLI_USAGE;
	}
	if (shape->pods > shape->endpoints || shape->leaves > shape->endpoints)
		return cli_usage(cli, "there are more %s than endpoints",
				 shape->pods > shape->endpoints ? "pods" : "leaves");
	shape->endpoint_prefix = endpoint ? endpoint : "gpu";
	shape->unmanaged = cli_flag(cli, "unmanaged");
	return cli_option_quantity(cli, "rate", QUANTITY_RATE, MEGABIT, UINT32_MAX * MEGABIT,
				   &shape->rate);
}

static int read_ports(const struct cli *cli, struct shape *shape)
{
	const char *list = cli_option(cli, "ports");
	unsigned needed = (unsigned)(shape->planes * (shape->links + shape->spares));

	if (!list)
		return CLI_OK;
	shape->ports = names_expand((char *[]){ (char *)list, NULL });
	if (!shape->ports)
		return CLI_USAGE;
	if (json_length(shape->ports) == needed)
		return CLI_OK;
	return cli_usage(cli, "each endpoint has %u link%s, and --ports must name as many", needed,
			 needed == 1 ? "" : "s");
}

static int generate(const struct cli *cli, unsigned default_planes,
		    void (*build_plane)(struct builder *builder, unsigned plane))
{
	static struct builder builder;
	const char *name = cli_option(cli, "name");

	builder.shape.planes = default_planes;
	if (read_shape(cli, &builder.shape) || read_ports(cli, &builder.shape))
		return CLI_USAGE;
	builder.draft = json_object_new_object();
	json_set_string(builder.draft, "name", name ? name : strchr(cli->command->words, ' ') + 1);
	if (builder.shape.mtu)
		json_set_uint(builder.draft, "mtu", builder.shape.mtu);
	add_endpoints(&builder);
	for (unsigned plane = 1; plane <= builder.shape.planes && !builder.too_large; plane++)
		build_plane(&builder, plane);
	json_object_put(builder.shape.ports);
	if (!builder.too_large)
		return draft_write(cli, builder.draft);
	json_object_put(builder.draft);
	return cli_error("that is too large: a fabric has at most %d nodes and %d links", NODES_MAX,
			 LINKS_MAX);
}

static int topo_planes(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	return generate(cli, 2, build_single_tier);
}

static int topo_leaf_spine(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	return generate(cli, 1, build_leaf_spine);
}

static int topo_tree(struct cli *cli, UNUSED int argc, UNUSED char **argv)
{
	return generate(cli, 1, build_tree);
}

/* clang-format off */
#define SHARED_OPTIONS \
	{ "endpoints", "N", "How many endpoints (4)" }, \
	{ "pods", "N", "Share them out among this many pods (1)" }, \
	{ "spares", "N", "Spare links in each bundle (0)" }, \
	{ "unmanaged", NULL, "The switches run no ttpd" }, \
	{ "rate", "RATE", "The speed of every link, such as 100gbit" }, \
	{ "mtu", "BYTES", "The fabric's MTU" }, \
	{ "name", "NAME", "The fabric's name" }, \
	{ "endpoint-prefix", "TEXT", "Endpoints are this and a number (gpu)" }, \
	{ "ports", "IF,...", "The interfaces of every endpoint, one for each link (p0,p1,...)" }, \
	OUTPUT_OPTION, \
	{ 0 }
/* clang-format on */

static const struct command_option planes_options[] = {
	{ "planes", "N", "How many planes, each of one switch (2)" },
	{ "links", "N", "Links from an endpoint to each plane (1)" },
	SHARED_OPTIONS,
};

static const struct command_option leaf_spine_options[] = {
	{ "leaves", "N", "Leaves in a plane (2)" },
	{ "spines", "N", "Spines in a plane (2)" },
	{ "planes", "N", "How many planes (1)" },
	{ "links", "N", "Links from an endpoint to its leaf (1)" },
	{ "uplinks", "N", "Links from a leaf to each spine (1)" },
	SHARED_OPTIONS,
};

static const struct command_option tree_options[] = {
	{ "doubled", NULL, "Two links between neighbours, instead of one" },
	{ "planes", "N", "How many trees side by side (1)" },
	SHARED_OPTIONS,
};

static const struct command commands[] = {
	{ .words = "topo planes",
	  .run = topo_planes,
	  .help = "Write a fabric where every endpoint has a link to each plane's switch",
	  .options = planes_options,
	  .flags = COMMAND_JSON },
	{ .words = "topo leaf-spine",
	  .run = topo_leaf_spine,
	  .help = "Write a fabric of leaves and spines",
	  .options = leaf_spine_options,
	  .flags = COMMAND_JSON },
	{ .words = "topo tree",
	  .run = topo_tree,
	  .help = "Write a fabric that is a binary tree of three-port switches",
	  .options = tree_options,
	  .flags = COMMAND_JSON },
};
REGISTER_COMMANDS(commands)
