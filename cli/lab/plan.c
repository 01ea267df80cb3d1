/* What a lab consists of. It is stored, so that later commands need neither file nor manager. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/lab/lab.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "common/json.h"
#include "common/text.h"
#include "model/model.h"

#define PLAN_VERSION 1

static const char *const end_keys[] = { "a", "b" };

static bool allocate(struct lab *lab, size_t nodes, size_t links)
{
	lab->nodes = calloc(nodes + 1, sizeof(*lab->nodes));
	lab->links = calloc(links + 1, sizeof(*lab->links));
	if (!lab->nodes || !lab->links)
		return false;
	lab->node_count = nodes;
	lab->link_count = links;
	return true;
}

static bool is_interface_name(const char *name)
{
	return strlen(name) < IF_NAMESIZE && !strpbrk(name, "/:") && strcmp(name, "lo") != 0 &&
	       strcmp(name, "all") != 0 && strcmp(name, "default") != 0;
}

static int plan_end(struct lab *lab, const struct fabric *fabric, uint32_t link, unsigned end)
{
	const struct fabric_port *port = &fabric->links[link].ends[end];
	struct lab_end *planned = &lab->links[link].ends[end];

	planned->node = &lab->nodes[port->node - fabric->nodes];
	if (is_interface_name(port->name))
		memcpy(planned->port, port->name, strlen(port->name) + 1);
	else if (!port->node->managed) /* a label, such as Ethernet1/1 */
		snprintf(planned->port, sizeof(planned->port), "+p%u", link);
	else
		return cli_error(
			"%s: the lab cannot make an interface called '%s'; rename the port",
			port->node->name, port->name);
	return CLI_OK;
}

static int plan_fabric(struct lab *lab, const struct fabric *fabric)
{
	if (fabric->node_count > LAB_NODES_MAX || fabric->link_count > LAB_LINKS_MAX)
		return cli_error("a lab has at most %d nodes and %d links; this has %u and %u",
				 LAB_NODES_MAX, LAB_LINKS_MAX, fabric->node_count,
				 fabric->link_count);
	if (!allocate(lab, fabric->node_count, fabric->link_count))
		return cli_error("out of memory");
	snprintf(lab->name, sizeof(lab->name), "%s", fabric->name);
	lab->mtu = fabric->mtu;
	for (uint32_t i = 0; i < fabric->node_count; i++) {
		const struct fabric_node *from = &fabric->nodes[i];
		struct lab_node *node = &lab->nodes[i];

		if (strcmp(from->name, LAB_MANAGER) == 0)
			return cli_error("in a lab, '" LAB_MANAGER "' is the name of fabricmgr; "
					 "rename that node");
		*node = (struct lab_node){ .id = from->id,
					   .is_switch = from->is_switch,
					   .managed = from->managed };
		snprintf(node->name, sizeof(node->name), "%s", from->name);
		snprintf(node->address, sizeof(node->address), "%s", from->address);
	}
	for (uint32_t i = 0; i < fabric->link_count; i++) {
		snprintf(lab->links[i].name, sizeof(lab->links[i].name), "%s",
			 fabric->links[i].name);
		lab->links[i].rate_mbps = fabric->links[i].rate_mbps;
		if (plan_end(lab, fabric, i, 0) || plan_end(lab, fabric, i, 1))
			return CLI_FAILED;
	}
	return CLI_OK;
}

int lab_plan_from_file(struct lab *lab, const char *path, char **text)
{
	char explanation[FABRIC_ERROR_TEXT_MAX];
	struct json_error unreadable = { 0 };
	struct fabric_error invalid = { 0 };
	struct fabric *fabric;

	if (text_read_file(path, FABRIC_FILE_MAX, text, &unreadable))
		return cli_error("%s: %s", path, unreadable.text);
	if (fabric_parse(*text, &fabric, &invalid))
		return cli_error("%s", fabric_error_text(&invalid, path, explanation));
	int status = plan_fabric(lab, fabric);

	fabric_free(fabric);
	return status;
}

/* It leaves out what only `lab up` needs. */
int lab_plan_store(const struct lab *lab)
{
	struct json_object *plan = json_object_new_object();

	json_set_uint(plan, "version", PLAN_VERSION);
	json_set_string(plan, "name", lab->name);
	json_set_bool(plan, "direct", lab->direct);
	json_set_bool(plan, "made-root", lab->made_root);
	struct json_object *nodes = json_set_array(plan, "nodes");
	struct json_object *links = json_set_array(plan, "links");

	for (const struct lab_node *node = lab->nodes; node < lab->nodes + lab->node_count;
	     node++) {
		struct json_object *row = json_append_object(nodes);

		json_set_string(row, "name", node->name);
		json_set_uint(row, "id", node->id);
		json_set_bool(row, "switch", node->is_switch);
		json_set_bool(row, "managed", node->managed);
	}
	for (const struct lab_link *link = lab->links; link < lab->links + lab->link_count;
	     link++) {
		struct json_object *row = json_append_object(links);

		json_set_string(row, "name", link->name);
		json_set_uint(row, "rate-mbps", link->rate_mbps);
		for (size_t end = 0; end < ARRAY_SIZE(end_keys); end++)
			json_set_uint(row, end_keys[end],
				      (uint64_t)(link->ends[end].node - lab->nodes));
	}
	int status = lab_write_file(lab_path(lab, NULL, LAB_PLAN_FILE).text, json_print(plan));

	json_object_put(plan);
	return status;
}

bool lab_exists(const struct lab *lab)
{
	return access(lab_path(lab, NULL, LAB_PLAN_FILE).text, F_OK) == 0;
}

/* Names become paths and words of scripts. */
static void read_name(struct json_object *row, char name[LAB_NAME_MAX + 1],
		      struct json_error *error)
{
	snprintf(name, LAB_NAME_MAX + 1, "%s", json_need_string(row, "name", LAB_NAME_MAX, error));
	for (const char *at = name; at == name || *at; at++) {
		if (!isalnum((unsigned char)*at) && (at == name || !strchr("._-", *at))) {
			json_fail(error, "bad name");
			return;
		}
	}
}

static bool read_plan(struct lab *lab, struct json_object *plan)
{
	struct json_error error = { 0 };
	struct json_object *nodes = json_need(plan, "nodes", json_type_array, &error);
	struct json_object *links = json_need(plan, "links", json_type_array, &error);

	json_need_uint(plan, "version", PLAN_VERSION, PLAN_VERSION, &error);
	if (json_failed(&error) || json_length(nodes) > LAB_NODES_MAX ||
	    (json_length(links) && !json_length(nodes)) ||
	    !allocate(lab, json_length(nodes), json_length(links)))
		return false;
	read_name(plan, lab->name, &error);
	lab->direct = json_get_bool(plan, "direct", false, &error);
	lab->made_root = json_get_bool(plan, "made-root", false, &error);
	for (size_t i = 0; i < lab->node_count; i++) {
		struct json_object *row = json_object_array_get_idx(nodes, i);

		read_name(row, lab->nodes[i].name, &error);
		lab->nodes[i].id = (uint32_t)json_need_uint(row, "id", 0, UINT32_MAX, &error);
		lab->nodes[i].is_switch = json_get_bool(row, "switch", false, &error);
		lab->nodes[i].managed = json_get_bool(row, "managed", true, &error);
	}
	for (size_t i = 0; i < lab->link_count; i++) {
		struct json_object *row = json_object_array_get_idx(links, i);

		read_name(row, lab->links[i].name, &error);
		lab->links[i].rate_mbps = json_need_uint(row, "rate-mbps", 0, UINT32_MAX, &error);
		for (size_t end = 0; end < ARRAY_SIZE(end_keys); end++)
			lab->links[i].ends[end].node = &lab->nodes[json_need_uint(
				row, end_keys[end], 0, lab->node_count - 1, &error)];
	}
	return !json_failed(&error);
}

bool lab_plan_load(struct lab *lab)
{
	struct json_error error = { 0 };
	struct json_object *plan;

	if (json_read_file(lab_path(lab, NULL, LAB_PLAN_FILE).text, FABRIC_FILE_MAX, &plan, &error))
		return false;
	bool whole = read_plan(lab, plan);

	json_object_put(plan);
	if (!whole) {
		lab->name[0] = '\0';
		lab->node_count = lab->link_count = 0;
	}
	return whole;
}

const struct lab_node *lab_find_node(const struct lab *lab, const char *name)
{
	struct suggestion hint;
	uint64_t id;
	bool is_id = parse_quantity(QUANTITY_NUMBER, name, &id);

	suggest_start(&hint, name);
	for (const struct lab_node *node = lab->nodes; node < lab->nodes + lab->node_count;
	     node++) {
		if (strcmp(node->name, name) == 0 || (is_id && node->id == id))
			return node;
		suggest_consider(&hint, node->name);
	}
	cli_error("the lab %s has no node '%s'%s", lab->name, name, suggest_text(&hint));
	return NULL;
}

const struct lab_link *lab_find_link(const struct lab *lab, const char *name)
{
	struct suggestion hint;

	suggest_start(&hint, name);
	for (const struct lab_link *link = lab->links; link < lab->links + lab->link_count;
	     link++) {
		if (strcmp(link->name, name) == 0)
			return link;
		suggest_consider(&hint, link->name);
	}
	cli_error("the lab %s has no link '%s'%s", lab->name, name, suggest_text(&hint));
	return NULL;
}
