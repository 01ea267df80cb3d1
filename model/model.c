#include "model/model.h"

#include <errno.h>
#include <libyang/libyang.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/yang_error.h"

static const unsigned char module_text[] = {
#include "model/ttp-fabric.yang.inc"
	0
};

struct ly_ctx *model_context(void)
{
	struct ly_ctx *yang;

	ly_log_options(LY_LOSTORE_LAST);
	if (ly_ctx_new(NULL, LY_CTX_DISABLE_SEARCHDIRS, &yang))
		return NULL;
	if (!lys_parse_mem(yang, (const char *)module_text, LYS_IN_YANG, NULL))
		return yang;
	ly_ctx_destroy(yang);
	return NULL;
}

struct lyd_node *model_root(const struct lyd_node *tree)
{
	for (struct lyd_node *top = lyd_first_sibling(tree); top; top = top->next)
		if (top->schema && !strcmp(top->schema->name, "fabric"))
			return top;
	return NULL;
}

int model_print(const struct lyd_node *tree, char **text)
{
	if (lyd_print_mem(text, model_root(tree), LYD_JSON, LYD_PRINT_SHRINK))
		return -ENOMEM;
	/* libyang leaves out a container that holds only defaults. */
	if (!strchr(*text, ':')) {
		free(*text);
		*text = strdup(MODEL_EMPTY_FILE);
	}
	return *text ? 0 : -ENOMEM;
}

struct lyd_node *model_child(const struct lyd_node *parent, const char *name)
{
	for (struct lyd_node *child = lyd_child(parent); child; child = child->next)
		if (!strcmp(LYD_NAME(child), name))
			return child;
	return NULL;
}

const char *model_string(const struct lyd_node *parent, const char *name)
{
	return lyd_get_value(model_child(parent, name));
}

uint32_t model_uint(const struct lyd_node *parent, const char *name)
{
	const char *text = model_string(parent, name);

	return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

bool model_bool(const struct lyd_node *parent, const char *name)
{
	const char *text = model_string(parent, name);

	return text && !strcmp(text, "true");
}

struct lyd_node *model_entry(const struct lyd_node *root, const char *list, const char *name)
{
	const struct lysc_node *schema =
		lys_find_child(root->schema, root->schema->module, list, 0, LYS_LIST, 0);
	char key[FABRIC_NAME_MAX + sizeof("[name='']")];
	struct lyd_node *entry = NULL;

	if (strlen(name) > FABRIC_NAME_MAX || strchr(name, '\''))
		return NULL;
	snprintf(key, sizeof(key), "[name='%s']", name);
	lyd_find_sibling_val(lyd_child(root), schema, key, 0, &entry);
	return entry;
}

int model_take_error(const struct ly_ctx *yang, struct fabric_error *error)
{
	const struct ly_err_item *item = ly_err_last(yang);

	if (item)
		yang_error_path(item, error->path, sizeof(error->path));
	fabric_fail(error, "%s", item ? item->msg : "out of memory");
	ly_err_clean((struct ly_ctx *)yang, NULL);
	return -EINVAL;
}

static int blame(const struct lyd_node *node, struct fabric_error *error)
{
	if (!lyd_path(node, LYD_PATH_STD, error->path, sizeof(error->path)))
		error->path[0] = '\0';
	return -EINVAL;
}

static const char *first_missing(const struct lyd_node *node)
{
	for (const struct lysc_node *leaf = lysc_node_child(node->schema); leaf; leaf = leaf->next)
		if ((leaf->flags & LYS_MAND_TRUE) && !model_child(node, leaf->name))
			return leaf->name;
	return NULL;
}

/* libyang does not say which entry lacks a mandatory leaf. */
static int explain_missing(const struct lyd_node *entry, struct fabric_error *error)
{
	const struct lyd_node *part = entry;
	const char *missing = first_missing(entry);

	for (const struct lyd_node *child = lyd_child(entry); child && !missing;
	     child = child->next) {
		part = child;
		missing = first_missing(child);
	}
	if (!missing)
		return 0;
	fabric_fail(error, "%s %s lacks \"%s\"%s%s", LYD_NAME(entry), model_string(entry, "name"),
		    missing, part == entry ? "" : " at end ", part == entry ? "" : LYD_NAME(part));
	return blame(part, error);
}

/* Nor does it name the value that is not unique. Values are interned, so pointers compare. */
static int explain_duplicate(const struct lyd_node *root, const char *leaf,
			     struct fabric_error *error)
{
	struct ly_set *values = NULL, *nodes = NULL;
	int err = 0;

	ly_set_new(&values);
	ly_set_new(&nodes);
	for (const struct lyd_node *node = lyd_child(root); node && values && nodes && !err;
	     node = node->next) {
		const char *value = model_string(node, leaf);
		uint32_t at;

		if (value && ly_set_contains(values, (void *)value, &at)) {
			fabric_fail(error, "duplicate %s %s: nodes %s and %s both have it", leaf,
				    value, model_string(nodes->dnodes[at], "name"),
				    model_string(node, "name"));
			err = blame(model_child(node, leaf), error);
		} else if (value && (ly_set_add(nodes, (void *)node, 1, NULL) ||
				     ly_set_add(values, (void *)value, 1, NULL))) {
			break;
		}
	}
	ly_set_free(values, NULL);
	ly_set_free(nodes, NULL);
	return err;
}

static int explain(const struct ly_ctx *yang, const struct lyd_node *tree,
		   struct fabric_error *error)
{
	const struct lyd_node *root = model_root(tree);

	model_take_error(yang, error);
	if (!strncmp(error->message, "Unique", 6) && !explain_duplicate(root, "id", error))
		explain_duplicate(root, "address", error);
	if (strncmp(error->message, "Mandatory", 9) != 0)
		return -EINVAL;
	for (const struct lyd_node *entry = lyd_child(root); entry; entry = entry->next)
		if (entry->schema->nodetype == LYS_LIST && explain_missing(entry, error))
			break;
	return -EINVAL;
}

static void copy_leaf(char *to, size_t size, const struct lyd_node *parent, const char *name)
{
	const char *value = model_string(parent, name);

	if (value)
		memcpy(to, value, strnlen(value, size - 1));
}

static void fill_pod(struct fabric_pod *pod, const struct lyd_node *entry, struct tree_quota usual)
{
	copy_leaf(pod->name, sizeof(pod->name), entry, "name");
	pod->owned = model_child(entry, "owner");
	pod->encrypt = model_bool(entry, "encrypt");
	pod->tree_quota = usual;
	if (model_child(entry, "trees"))
		pod->tree_quota.trees = model_uint(entry, "trees");
	if (model_child(entry, "buffer-mib"))
		pod->tree_quota.buffer_mib = model_uint(entry, "buffer-mib");
}

static void fill_node(struct fabric_node *node, const struct lyd_node *entry)
{
	const char *role = model_string(entry, "role");

	copy_leaf(node->name, sizeof(node->name), entry, "name");
	copy_leaf(node->pod_name, sizeof(node->pod_name), entry, "pod");
	copy_leaf(node->address, sizeof(node->address), entry, "address");
	node->id = model_uint(entry, "id");
	node->rate_mbps = model_uint(entry, "rate-mbps");
	node->connections = model_uint(entry, "connections");
	node->is_switch = !strcmp(role, "switch");
	node->managed = model_bool(entry, "managed");
	node->two_way = model_bool(entry, "two-way");
}

static void fill_link(struct fabric_link *link, const struct lyd_node *entry)
{
	copy_leaf(link->name, sizeof(link->name), entry, "name");
	link->rate_mbps = model_uint(entry, "rate-mbps");
	link->spare = model_bool(entry, "spare");
	link->high_priority = model_bool(entry, "high-priority");
	link->protect = model_bool(entry, "protect");
	for (int side = 0; side < 2; side++) {
		const struct lyd_node *end = model_child(entry, side ? "b" : "a");
		struct fabric_port *port = &link->ends[side];

		copy_leaf(port->node_name, sizeof(port->node_name), end, "node");
		copy_leaf(port->name, sizeof(port->name), end, "port");
		port->vlan = (uint16_t)model_uint(end, "vlan");
		port->sets_pause = model_child(end, "pause");
		port->pause = model_bool(end, "pause");
	}
}

static void fill_health(struct fabric_health *health, const struct lyd_node *container)
{
	health->loss_ppm = model_uint(container, "loss-ppm");
	health->corrupt_ppm = model_uint(container, "corrupt-ppm");
	health->clean_s = model_uint(container, "clean-s");
	health->flap_penalty = model_uint(container, "flap-penalty");
	health->flap_out = model_uint(container, "flap-out");
	health->flap_back = model_uint(container, "flap-back");
	health->half_life_s = model_uint(container, "half-life-s");
	health->max_removed = model_uint(container, "max-removed");
	health->report_only = model_bool(container, "report-only");
	health->auto_protect = model_bool(container, "auto-protect");
}

static void fill_security(struct fabric_security *security, const struct lyd_node *container)
{
	security->authenticate_links = model_bool(container, "authenticate-links");
	security->rekey_s = model_uint(container, "rekey-s");
	security->grace_s = model_uint(container, "rekey-grace-s");
}

static void fill_contexts(struct fabric_contexts *contexts, const struct lyd_node *container)
{
	contexts->per_pod.trees = model_uint(container, "pod-trees");
	contexts->per_pod.buffer_mib = model_uint(container, "pod-buffer-mib");
	contexts->per_switch.trees = model_uint(container, "switch-trees");
	contexts->per_switch.buffer_mib = model_uint(container, "switch-buffer-mib");
	contexts->requests_per_s = model_uint(container, "requests-per-s");
}

static struct fabric *fill(const struct lyd_node *root, const struct fabric *links_from)
{
	uint32_t pods = 0, nodes = 0, links = 0;
	const struct lyd_node *entry;

	LY_LIST_FOR(lyd_child(root), entry) {
		pods += !strcmp(entry->schema->name, "pod");
		nodes += !strcmp(entry->schema->name, "node");
		links += !strcmp(entry->schema->name, "link");
	}
	struct fabric *fabric =
		fabric_new(pods, nodes, links_from ? links_from->link_count : links);

	if (!fabric)
		return NULL;
	if (links_from)
		memcpy(fabric->links, links_from->links,
		       fabric->link_count * sizeof(*fabric->links));
	copy_leaf(fabric->name, sizeof(fabric->name), root, "name");
	fabric->mtu = model_uint(root, "mtu");
	fabric->hello_ms = model_uint(model_child(root, "health"), "hello-ms");
	fabric->misses = model_uint(model_child(root, "health"), "misses");
	fill_health(&fabric->health, model_child(root, "health"));
	fill_security(&fabric->security, model_child(root, "security"));
	fill_contexts(&fabric->contexts, model_child(root, "contexts"));
	pods = nodes = links = 0;
	LY_LIST_FOR(lyd_child(root), entry) {
		if (!strcmp(entry->schema->name, "link"))
			fill_link(&fabric->links[links++], entry);
		else if (!strcmp(entry->schema->name, "node"))
			fill_node(&fabric->nodes[nodes++], entry);
		else if (!strcmp(entry->schema->name, "pod"))
			fill_pod(&fabric->pods[pods++], entry, fabric->contexts.per_pod);
	}
	return fabric;
}

int model_validate(const struct ly_ctx *yang, struct lyd_node **tree,
		   const struct fabric *links_from, struct fabric **fabric,
		   struct fabric_error *error)
{
	const struct lys_module *module = ly_ctx_get_module_implemented(yang, MODEL_MODULE);

	*error = (struct fabric_error){ 0 };
	if (lyd_validate_module(tree, module, LYD_VALIDATE_NO_STATE, NULL))
		return explain(yang, *tree, error);
	struct fabric *filled = fill(model_root(*tree), links_from);

	if (!filled) {
		fabric_fail(error, "out of memory");
		return -ENOMEM;
	}
	int err = fabric_resolve(filled, error);

	if (err)
		fabric_free(filled);
	else
		*fabric = filled;
	return err;
}
