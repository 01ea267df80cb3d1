#include "model/fabric.h"

#include <ctype.h>
#include <errno.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

/* Port indexes from here up are hashes of a name, those below are the number in it. */
#define INDEX_HASHED 0x8000u

/* Hash tables with open addressing, at most half full. Pods, nodes and links start with a name. */
struct fabric_index {
	void **pods, **nodes, **links;
	struct fabric_node **ids;
	uint32_t mask;
	struct fabric_node **members;
	struct fabric_port **ports;
};

int fabric_fail(struct fabric_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

const char *fabric_error_text(const struct fabric_error *error, const char *file,
			      char text[FABRIC_ERROR_TEXT_MAX])
{
	bool has_path = error->path[0];
	char line[32] = "";

	if (error->line)
		snprintf(line, sizeof(line), "line %u: ", error->line);
	snprintf(text, FABRIC_ERROR_TEXT_MAX, "%.400s%s%s%s%s%s%s", file ? file : "",
		 file ? ": " : "", line, error->message, has_path ? " (at " : "", error->path,
		 has_path ? ")" : "");
	return text;
}

struct fabric *fabric_new(uint32_t pods, uint32_t nodes, uint32_t links)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return NULL;
	fabric->pods = calloc(pods + 1, sizeof(*fabric->pods));
	fabric->nodes = calloc(nodes + 1, sizeof(*fabric->nodes));
	fabric->links = calloc(links + 1, sizeof(*fabric->links));
	fabric->index = calloc(1, sizeof(*fabric->index));
	fabric->pod_count = pods;
	fabric->node_count = nodes;
	fabric->link_count = links;
	if (fabric->pods && fabric->nodes && fabric->links && fabric->index)
		return fabric;
	fabric_free(fabric);
	return NULL;
}

void fabric_free(struct fabric *fabric)
{
	if (!fabric)
		return;
	if (fabric->index) {
		free(fabric->index->pods);
		free(fabric->index->nodes);
		free(fabric->index->links);
		free(fabric->index->ids);
		free(fabric->index->members);
		free(fabric->index->ports);
	}
	free(fabric->index);
	free(fabric->by_id);
	free(fabric->pods);
	free(fabric->nodes);
	free(fabric->links);
	free(fabric);
}

/* Port MACs depend on this, so it must never change. */
static uint32_t hash_name(const char *name)
{
	uint64_t hash = 0;

	for (; *name; name++)
		hash = hash * 131 + (unsigned char)*name;
	return (uint32_t)mix64(hash);
}

/* The slot that holds the name, or the empty one where it belongs. */
static void **name_slot(const struct fabric_index *index, void **table, const char *name)
{
	uint32_t at = hash_name(name) & index->mask;

	while (table[at] && strcmp(table[at], name) != 0)
		at = (at + 1) & index->mask;
	return &table[at];
}

static struct fabric_node **id_slot(const struct fabric_index *index, uint32_t id)
{
	uint32_t at = (uint32_t)mix64(id) & index->mask;

	while (index->ids[at] && index->ids[at]->id != id)
		at = (at + 1) & index->mask;
	return &index->ids[at];
}

struct fabric_pod *fabric_pod(const struct fabric *fabric, const char *name)
{
	return *name_slot(fabric->index, fabric->index->pods, name);
}

struct fabric_link *fabric_link(const struct fabric *fabric, const char *name)
{
	return *name_slot(fabric->index, fabric->index->links, name);
}

struct fabric_node *fabric_node_by_id(const struct fabric *fabric, uint32_t id)
{
	return *id_slot(fabric->index, id);
}

struct fabric_node *fabric_node(const struct fabric *fabric, const char *name_or_id)
{
	size_t digits = strspn(name_or_id, "0123456789");

	if (digits && digits < 10 && !name_or_id[digits])
		return fabric_node_by_id(fabric, (uint32_t)strtoul(name_or_id, NULL, 10));
	return *name_slot(fabric->index, fabric->index->nodes, name_or_id);
}

static int compare_name_to_port(const void *name, const void *port)
{
	return strcmp(name, (*(struct fabric_port *const *)port)->name);
}

struct fabric_port *fabric_port(const struct fabric_node *node, const char *name)
{
	struct fabric_port **found = bsearch(name, node->ports, node->port_count,
					     sizeof(struct fabric_port *), compare_name_to_port);

	return found ? *found : NULL;
}

bool fabric_over_udp(const struct fabric_node *a, const struct fabric_node *b)
{
	return a->address[0] && b->address[0] &&
	       !strchr(a->address, ':') == !strchr(b->address, ':');
}

const char *fabric_node_warning(const struct fabric_node *node, char text[FABRIC_WARNING_MAX])
{
	*text = '\0';
	if (node->managed && node->port_count > ENDPOINT_PORTS_MAX)
		snprintf(
			text, FABRIC_WARNING_MAX,
			"%s has %u ports, and a ttpd refuses a slice with more than %d; make it an "
			"unmanaged switch, or share its links among more switches",
			node->name, node->port_count, ENDPOINT_PORTS_MAX);
	return text;
}

const char *fabric_hint_node(const struct fabric *fabric, const char *typed,
			     struct suggestion *hint)
{
	suggest_start(hint, typed);
	for (uint32_t i = 0; i < fabric->node_count; i++)
		suggest_consider(hint, fabric->nodes[i].name);
	return suggest_text(hint);
}

const char *fabric_hint_pod(const struct fabric *fabric, const char *typed, struct suggestion *hint)
{
	suggest_start(hint, typed);
	for (uint32_t i = 0; i < fabric->pod_count; i++)
		suggest_consider(hint, fabric->pods[i].name);
	return suggest_text(hint);
}

const struct fabric_link *fabric_need_link(const struct fabric *fabric, const char *name,
					   struct fabric_error *error)
{
	const struct fabric_link *link = fabric_link(fabric, name);
	struct suggestion hint;

	if (link)
		return link;
	suggest_start(&hint, name);
	for (uint32_t i = 0; i < fabric->link_count; i++)
		suggest_consider(&hint, fabric->links[i].name);
	fabric_fail(error, "there is no link '%s'%s", name, suggest_text(&hint));
	return NULL;
}

const struct fabric_node *fabric_need_node(const struct fabric *fabric, const char *name_or_id,
					   struct fabric_error *error)
{
	const struct fabric_node *node = fabric_node(fabric, name_or_id);
	struct suggestion hint;

	if (!node)
		fabric_fail(error, "there is no node \"%.100s\"%s", name_or_id,
			    fabric_hint_node(fabric, name_or_id, &hint));
	return node;
}

static int compare_ids(const void *a, const void *b)
{
	return (int)(*(struct fabric_node *const *)a)->id -
	       (int)(*(struct fabric_node *const *)b)->id;
}

static int build_index(struct fabric *fabric)
{
	struct fabric_index *index = fabric->index;
	uint32_t most = MAX(MAX(fabric->pod_count, fabric->node_count), fabric->link_count);
	uint32_t slots = 2;

	while (slots < 2 * most)
		slots *= 2;
	index->mask = slots - 1;
	index->pods = calloc(slots, sizeof(void *));
	index->nodes = calloc(slots, sizeof(void *));
	index->links = calloc(slots, sizeof(void *));
	index->ids = calloc(slots, sizeof(struct fabric_node *));
	index->members = calloc(fabric->node_count + 1, sizeof(struct fabric_node *));
	index->ports = calloc(2 * fabric->link_count + 1, sizeof(struct fabric_port *));
	fabric->by_id = calloc(fabric->node_count + 1, sizeof(struct fabric_node *));
	if (!fabric->by_id || !index->pods || !index->nodes || !index->links || !index->ids ||
	    !index->members || !index->ports)
		return -ENOMEM;
	for (uint32_t i = 0; i < fabric->pod_count; i++)
		*name_slot(index, index->pods, fabric->pods[i].name) = &fabric->pods[i];
	for (uint32_t i = 0; i < fabric->link_count; i++)
		*name_slot(index, index->links, fabric->links[i].name) = &fabric->links[i];
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		*name_slot(index, index->nodes, fabric->nodes[i].name) = &fabric->nodes[i];
		*id_slot(index, fabric->nodes[i].id) = &fabric->nodes[i];
		fabric->by_id[i] = &fabric->nodes[i];
	}
	qsort(fabric->by_id, fabric->node_count, sizeof(struct fabric_node *), compare_ids);
	return 0;
}

static int resolve_pods(struct fabric *fabric, struct fabric_error *error)
{
	struct fabric_node **members = fabric->index->members;
	struct suggestion hint;

	for (uint32_t i = 0; i < fabric->node_count; i++) {
		struct fabric_node *node = &fabric->nodes[i];

		if (!node->pod_name[0])
			continue;
		node->pod = fabric_pod(fabric, node->pod_name);
		if (!node->pod) {
			snprintf(error->path, sizeof(error->path),
				 "/ttp-fabric:fabric/node[name='%s']/pod", node->name);
			return fabric_fail(error, "node %s is in an unknown pod \"%s\"%s",
					   node->name, node->pod_name,
					   *fabric_hint_pod(fabric, node->pod_name, &hint)
						   ? hint.text
						   : "; list the pod, or take the node out of it");
		}
		if (node->pod->encrypt && !node->managed) {
			snprintf(error->path, sizeof(error->path),
				 "/ttp-fabric:fabric/node[name='%s']/pod", node->name);
			return fabric_fail(
				error,
				"pod %s cannot both be encrypted and have the unmanaged "
				"endpoint %s, which speaks only plain text; keep %s out of "
				"it, or leave the pod unencrypted",
				node->pod_name, node->name, node->name);
		}
		if (++node->pod->member_count > POD_MEMBERS_MAX)
			return fabric_fail(error, "pod %s has more than %u members; split it",
					   node->pod_name, POD_MEMBERS_MAX);
	}
	for (uint32_t i = 0; i < fabric->pod_count; i++) {
		fabric->pods[i].members = members;
		members += fabric->pods[i].member_count;
		fabric->pods[i].member_count = 0;
	}
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		struct fabric_node *node = fabric->by_id[i];

		if (node->pod)
			node->pod->members[node->pod->member_count++] = node;
	}
	return 0;
}

static struct fabric_error *at_port(struct fabric_error *error, const struct fabric_port *port,
				    const char *leaf)
{
	snprintf(error->path, sizeof(error->path), "/ttp-fabric:fabric/link[name='%s']/%s/%s",
		 port->link->name, port == port->link->ends ? "a" : "b", leaf);
	return error;
}

static int resolve_end(struct fabric *fabric, struct fabric_port *port, struct fabric_error *error)
{
	const char *link = port->link->name;
	struct suggestion hint;

	port->node = *name_slot(fabric->index, fabric->index->nodes, port->node_name);
	if (!port->node)
		return fabric_fail(at_port(error, port, "node"),
				   "link %s goes to an unknown node \"%s\"%s", link,
				   port->node_name,
				   *fabric_hint_node(fabric, port->node_name, &hint)
					   ? hint.text
					   : "; list the node, or remove the link");
	if (port->node->managed && (strlen(port->name) >= IFNAMSIZ || strpbrk(port->name, "/:")))
		return fabric_fail(
			at_port(error, port, "port"),
			"link %s: \"%s\" is no Linux interface name (at most 15 characters, "
			"no '/' or ':'); if %s runs no ttpd, set \"managed\": false",
			link, port->name, port->node_name);
	if (++port->node->port_count > ENDPOINT_PORTS_MAX && !port->node->is_switch)
		return fabric_fail(
			at_port(error, port, "node"),
			"endpoint %s has more than %u links; if it forwards, set \"role\": "
			"\"switch\"",
			port->node_name, ENDPOINT_PORTS_MAX);
	return 0;
}

static int check_protection(const struct fabric_link *link, struct fabric_error *error)
{
	for (const struct fabric_port *end = link->ends; end < link->ends + 2; end++) {
		if (!link->protect || end->node->managed)
			continue;
		snprintf(error->path, sizeof(error->path),
			 "/ttp-fabric:fabric/link[name='%s']/protect", link->name);
		return fabric_fail(
			error,
			"link %s cannot be protected: that takes a ttpd at both ends, and "
			"%s is unmanaged; leave \"protect\" out",
			link->name, end->node_name);
	}
	return 0;
}

static int resolve_link(struct fabric *fabric, struct fabric_link *link, struct fabric_error *error)
{
	struct fabric_port *a = &link->ends[0], *b = &link->ends[1];

	a->link = b->link = link;
	a->far = b;
	b->far = a;
	if (resolve_end(fabric, a, error) || resolve_end(fabric, b, error))
		return -EINVAL;
	if (a->node == b->node)
		return fabric_fail(at_port(error, b, "node"), "link %s joins %s to itself",
				   link->name, a->node_name);
	if (a->vlan != b->vlan && !fabric_is_unmanaged_switch(a->node) &&
	    !fabric_is_unmanaged_switch(b->node))
		return fabric_fail(at_port(error, b->vlan ? b : a, "vlan"),
				   "the ends of link %s differ in their VLAN; give both the same",
				   link->name);
	return check_protection(link, error);
}

static int compare_ports(const void *left, const void *right)
{
	const struct fabric_port *a = *(struct fabric_port *const *)left;
	const struct fabric_port *b = *(struct fabric_port *const *)right;
	int order = strcmp(a->name, b->name);

	return order ? order : (a > b) - (a < b);
}

/* p7 and eth7 give 7. So a port keeps its MAC while others come and go, with nothing stored. */
static uint16_t preferred_index(const char *name)
{
	const char *number = name;

	while (isalpha((unsigned char)*number))
		number++;
	size_t digits = strspn(number, "0123456789");

	if (digits && digits <= 4 && !number[digits])
		return (uint16_t)strtoul(number, NULL, 10);
	return (uint16_t)(hash_name(name) | INDEX_HASHED);
}

static int number_ports(struct fabric_node *node, uint64_t *taken, struct fabric_error *error)
{
	qsort(node->ports, node->port_count, sizeof(struct fabric_port *), compare_ports);
	for (uint32_t i = 0; i < node->port_count; i++) {
		struct fabric_port *port = node->ports[i];
		uint16_t index = preferred_index(port->name);

		if (i && !strcmp(port->name, node->ports[i - 1]->name))
			return fabric_fail(at_port(error, port, "port"),
					   "port %s of %s is used twice, by links %s and %s",
					   port->name, node->name, node->ports[i - 1]->link->name,
					   port->link->name);
		if (taken[index / 64] >> index % 64 & 1)
			index = (uint16_t)(hash_name(port->name) | INDEX_HASHED);
		while (taken[index / 64] >> index % 64 & 1)
			index++;
		taken[index / 64] |= UINT64_C(1) << index % 64;
		port->index = index;
	}
	for (uint32_t i = 0; i < node->port_count; i++)
		taken[node->ports[i]->index / 64] = 0;
	return 0;
}

static int resolve_links(struct fabric *fabric, struct fabric_error *error)
{
	struct fabric_port **ports = fabric->index->ports;
	uint64_t taken[(UINT16_MAX + 1) / 64] = { 0 };

	for (uint32_t i = 0; i < fabric->link_count; i++)
		if (resolve_link(fabric, &fabric->links[i], error))
			return -EINVAL;
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		fabric->nodes[i].ports = ports;
		ports += fabric->nodes[i].port_count;
		fabric->nodes[i].port_count = 0;
	}
	for (uint32_t i = 0; i < 2 * fabric->link_count; i++) {
		struct fabric_port *port = &fabric->links[i / 2].ends[i % 2];

		port->node->ports[port->node->port_count++] = port;
	}
	for (uint32_t i = 0; i < fabric->node_count; i++)
		if (number_ports(&fabric->nodes[i], taken, error))
			return -EINVAL;
	return 0;
}

int fabric_resolve(struct fabric *fabric, struct fabric_error *error)
{
	if (build_index(fabric)) {
		fabric_fail(error, "out of memory");
		return -ENOMEM;
	}
	return resolve_pods(fabric, error) ? -EINVAL : resolve_links(fabric, error);
}
