/* How a client learns what the server has: its root, operations, modules and capabilities. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabricmgr/restconf/call.h"
#include "fabricmgr/restconf/tree.h"

#define LIBRARY	      "ietf-yang-library"
#define MONITORING    "ietf-restconf-monitoring"
#define WITH_DEFAULTS "ietf-netconf-with-defaults"
#define CAPABILITY    "urn:ietf:params:restconf:capability:"

/*
 * Debian packages neither module. The first is just the shape of the state that we serve. Of the
 * second libyang needs only the name to tag defaults, and the namespace is that of the XML tag.
 */
static const char *const outlines[] = {
	"module " MONITORING " { yang-version 1.1; prefix rcmon;"
	"  namespace \"" IETF_NAMESPACE(
		MONITORING) "\"; revision 2017-01-26;"
			    "  container restconf-state { config false;"
			    "    container capabilities { leaf-list capability { type string; } }"
			    "    container streams { list stream { key name;"
			    "      leaf name { type string; }"
			    "      leaf description { type string; }"
			    "      leaf replay-support { type boolean; }"
			    "      list access { key encoding;"
			    "        leaf encoding { type string; }"
			    "        leaf location { type string; } } } } } }",
	"module " WITH_DEFAULTS " { prefix wd;"
	"  namespace \"urn:ietf:params:xml:ns:netconf:default:1.0\"; }",
};

static const char *const capabilities[] = {
	CAPABILITY "defaults:1.0?basic-mode=explicit",
	CAPABILITY "depth:1.0",
	CAPABILITY "fields:1.0",
	CAPABILITY "with-defaults:1.0",
	CAPABILITY "yang-patch:1.0",
};

int discovery_init(struct ly_ctx *yang)
{
	for (size_t i = 0; i < ARRAY_SIZE(outlines); i++)
		if (lys_parse_mem(yang, outlines[i], LYS_IN_YANG, NULL))
			return -ENOMEM;
	return ly_ctx_get_module_implemented(yang, LIBRARY) ? 0 : -ENOENT;
}

bool discovery_owns(const struct lys_module *module)
{
	return !strcmp(module->name, LIBRARY) || !strcmp(module->name, MONITORING);
}

static bool is_outline(const char *name)
{
	return !strcmp(name, MONITORING) || !strcmp(name, WITH_DEFAULTS);
}

void discovery_host_meta(struct restconf_call *call)
{
	if (*call->rest) {
		restconf_fail(call, RESTCONF_NOT_FOUND, NULL, "there is no such resource");
		return;
	}
	evbuffer_add_printf(reply_body(call),
			    "<XRD xmlns='http://docs.oasis-open.org/ns/xri/xrd-1.0'>\n"
			    "  <Link rel='restconf' href='" RESTCONF_ROOT "'/>\n"
			    "</XRD>\n");
	reply_send(call, HTTP_OK, "application/xrd+xml");
}

static struct json_object *library_version(const struct restconf_call *call)
{
	return json_object_new_string(
		ly_ctx_get_module_implemented(call->server->yang, LIBRARY)->revision);
}

static void add_root_member(struct json_object *root, const char *name, struct json_object *value)
{
	if (json_object_object_add(root, name, value))
		json_object_put(value);
}

static bool add_root_field(struct restconf_call *call, struct json_object *root, const char *name)
{
	if (!strcmp(name, "yang-library-version"))
		add_root_member(root, name, library_version(call));
	else if (!strcmp(name, "data") || !strcmp(name, "operations"))
		add_root_member(root, name, json_object_new_object());
	else
		return false;
	return true;
}

void discovery_root(struct restconf_call *call)
{
	const char *all = call->query.depth > 1 ? "data;operations;yang-library-version" : "";
	char *fields = strdup(call->query.fields ? call->query.fields : all);
	struct json_object *root = json_object_new_object();
	int err = fields && root ? 0 : fault_no_memory(&call->fault);

	for (char *rest = fields; !err && rest && *rest;)
		if (!add_root_field(call, root, strsep(&rest, ";")))
			err = fault_set(&call->fault, RESTCONF_INVALID_VALUE,
					"the root's fields are data, operations and "
					"yang-library-version");
	free(fields);
	if (err) {
		json_object_put(root);
		reply_fault(call);
	} else {
		reply_document(call, HTTP_OK, "ietf-restconf", "restconf", root);
	}
}

void discovery_library_version(struct restconf_call *call)
{
	reply_document(call, HTTP_OK, "ietf-restconf", "yang-library-version",
		       library_version(call));
}

void discovery_operations(struct restconf_call *call)
{
	struct json_object *operations = json_object_new_object();
	const struct lys_module *module;
	char name[256];

	if (!operations) {
		fault_no_memory(&call->fault);
		reply_fault(call);
		return;
	}
	for (uint32_t i = 0; (module = ly_ctx_get_module_iter(call->server->yang, &i));) {
		if (!module->implemented)
			continue;
		for (const struct lysc_node_action *rpc = module->compiled->rpcs; rpc;
		     rpc = rpc->next) {
			snprintf(name, sizeof(name), "%s:%s", module->name, rpc->name);
			add_root_member(operations, name, json_tokener_parse("[null]"));
		}
	}
	reply_document(call, HTTP_OK, "ietf-restconf", "operations", operations);
}

static void module_file(char *file, size_t size, const char *name, const char *revision)
{
	bool dated = revision && *revision;

	snprintf(file, size, "/%s%s%s.yang", name, dated ? "@" : "", dated ? revision : "");
}

/* The revision may be left out of the file's name. */
static const struct lys_module *find_module(const struct restconf_call *call)
{
	const struct lys_module *module;
	char wanted[256], dated[256], plain[256];

	snprintf(wanted, sizeof(wanted), "%s", call->rest);
	if (!path_decode(wanted))
		return NULL;
	for (uint32_t i = 0; (module = ly_ctx_get_module_iter(call->server->yang, &i));) {
		module_file(dated, sizeof(dated), module->name, module->revision);
		module_file(plain, sizeof(plain), module->name, NULL);
		if (!is_outline(module->name) && (!strcmp(wanted, dated) || !strcmp(wanted, plain)))
			return module;
	}
	return NULL;
}

void discovery_module(struct restconf_call *call)
{
	const struct lys_module *module = find_module(call);
	char *text = NULL;

	if (!module) {
		restconf_fail(call, RESTCONF_NOT_FOUND, NULL,
			      "there is no such module; " RESTCONF_DATA "/" LIBRARY
			      ":modules-state lists them");
	} else if (lys_print_mem(&text, module, LYS_OUT_YANG, 0) ||
		   evbuffer_add(reply_body(call), text, strlen(text))) {
		fault_no_memory(&call->fault);
		reply_fault(call);
	} else {
		reply_send(call, HTTP_OK, "application/yang");
	}
	free(text);
}

static const char *child_value(const struct lyd_node *entry, const char *name)
{
	for (const struct lyd_node *child = lyd_child(entry); child; child = child->next)
		if (!strcmp(child->schema->name, name))
			return lyd_get_value(child);
	return NULL;
}

/* Points each module that the XPath finds at our copy, in place of a file on this host. */
static int locate_modules(const struct restconf_call *call, struct lyd_node *library,
			  const char *xpath, const char *leaf)
{
	struct ly_set *entries;
	int err = 0;

	if (lyd_find_xpath(library, xpath, &entries))
		return -ENOMEM;
	for (uint32_t i = 0; i < entries->count && !err; i++) {
		struct lyd_node *entry = entries->dnodes[i], *child, *next;
		const char *name = child_value(entry, "name");
		char file[256];

		LY_LIST_FOR_SAFE(lyd_child(entry), next, child)
			if (!strcmp(child->schema->name, leaf))
				lyd_free_tree(child);
		if (!strcmp(name, WITH_DEFAULTS)) {
			lyd_free_tree(entry);
		} else if (!is_outline(name)) {
			module_file(file, sizeof(file), name, child_value(entry, "revision"));
			char *url = reply_url(call, RESTCONF_MODULES, file);

			err = !url || lyd_new_term(entry, NULL, leaf, url, 0, NULL) ? -ENOMEM : 0;
			free(url);
		}
	}
	ly_set_free(entries, NULL);
	return err;
}

/* The id must change with the modules, also across restarts and upgrades. */
static uint64_t module_set_id(const struct ly_ctx *yang)
{
	const struct lys_module *module;
	uint64_t id = 0;
	char file[256];

	for (uint32_t i = 0; (module = ly_ctx_get_module_iter(yang, &i));) {
		module_file(file, sizeof(file), module->name, module->revision);
		for (const char *at = file; *at; at++)
			id = mix64(id + (unsigned char)*at);
	}
	return id;
}

static int build_library(const struct restconf_call *call, struct lyd_node **library)
{
	const struct ly_ctx *yang = call->server->yang;

	if (ly_ctx_get_yanglib_data(yang, library, "%016llx",
				    (unsigned long long)module_set_id(yang)) ||
	    lyd_new_path(*library, NULL,
			 "/" LIBRARY
			 ":yang-library/datastore[name='ietf-datastores:running']/schema",
			 "complete", 0, NULL))
		return -ENOMEM;
	if (locate_modules(call, *library, "/" LIBRARY ":modules-state/module", "schema"))
		return -ENOMEM;
	return locate_modules(call, *library,
			      "/" LIBRARY ":yang-library/module-set/module | /" LIBRARY
			      ":yang-library/module-set/import-only-module",
			      "location");
}

static bool add_stream_access(const struct restconf_call *call, struct lyd_node *stream,
			      const char *encoding)
{
	char *url = reply_url(call, RESTCONF_STREAM "/", encoding);
	struct lyd_node *access;
	bool added = url && !lyd_new_list(stream, NULL, "access", 0, &access, encoding) &&
		     !lyd_new_term(access, NULL, "location", url, 0, NULL);

	free(url);
	return added;
}

static int build_monitoring(const struct restconf_call *call, struct lyd_node **state)
{
	const struct lys_module *module =
		ly_ctx_get_module_implemented(call->server->yang, MONITORING);
	struct lyd_node *offered, *streams, *stream;

	if (lyd_new_inner(NULL, module, "restconf-state", 0, state) ||
	    lyd_new_inner(*state, NULL, "capabilities", 0, &offered))
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
		if (lyd_new_term(offered, NULL, "capability", capabilities[i], 0, NULL))
			return -ENOMEM;
	if (lyd_new_inner(*state, NULL, "streams", 0, &streams) ||
	    lyd_new_list(streams, NULL, "stream", 0, &stream, "NETCONF") ||
	    lyd_new_term(stream, NULL, "description", "All notifications", 0, NULL) ||
	    lyd_new_term(stream, NULL, "replay-support", "false", 0, NULL))
		return -ENOMEM;
	return add_stream_access(call, stream, "json") && add_stream_access(call, stream, "xml")
		       ? 0
		       : -ENOMEM;
}

int discovery_state(const struct restconf_call *call, struct lyd_node **tree)
{
	struct lyd_node *library = NULL, *monitoring = NULL;
	struct tree_level top = { .top = tree };

	if (build_library(call, &library) || build_monitoring(call, &monitoring)) {
		lyd_free_all(library);
		lyd_free_all(monitoring);
		return -ENOMEM;
	}
	int err = tree_insert(top, monitoring);

	return tree_merge_all(top, lyd_first_sibling(library)) ? -ENOMEM : err;
}
