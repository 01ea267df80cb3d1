/*
 * Finds a node or list entry that a body has twice. Unvalidated, libyang lets those through, and
 * its time grows with the square of their number; so this runs first, on the plain JSON or XML.
 * It also refuses annotations, some of which crash libyang 2.1. Whatever else is wrong with the
 * body is left to libyang.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "fabricmgr/restconf/body.h"
#include "fabricmgr/restconf/path.h"

/* Of one value, in a leaf-list that may have repeats. */
#define REPEATS_MAX 64

static const struct lysc_node *schema_of_element(struct part part, const struct lysc_node *parent)
{
	const xmlNs *ns = part.xml->ns;
	const struct lys_module *module =
		ns ? ly_ctx_get_module_implemented_ns(part.body->yang, (const char *)ns->href)
		   : NULL;

	if (!module)
		return NULL;
	return lys_find_child(parent, module, (const char *)part.xml->name, 0, 0, 0);
}

/* Writes a value in its canonical form, so that 1 and 01 are the same. */
static void write_value(FILE *out, struct part part, const struct lysc_node *schema)
{
	xmlChar *content = part.xml ? xmlNodeGetContent(part.xml) : NULL;
	const char *text = part.xml ? (const char *)content : json_object_get_string(part.json);
	const char *canonical = NULL;

	if (text)
		lyd_value_validate(NULL, schema, text, strlen(text), NULL, NULL, &canonical);
	if (canonical)
		text = canonical;
	fprintf(out, " %zu:%s", text ? strlen(text) : 0, text ? text : "");
	if (canonical)
		lydict_remove(part.body->yang, canonical);
	xmlFree(content);
}

static bool find_key(struct part entry, const struct lysc_node *key, struct part *value)
{
	char qualified[256];

	if (part_child(entry, key->name, value))
		return true;
	snprintf(qualified, sizeof(qualified), "%s:%s", key->module->name, key->name);
	return part_child(entry, qualified, value);
}

/* What tells a node from its siblings, for the caller to free. */
static char *identify(struct part part, const struct lysc_node *schema)
{
	char *text = NULL;
	struct part value;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	fprintf(out, "%s:%s", schema->module->name, schema->name);
	if (schema->nodetype == LYS_LEAFLIST)
		write_value(out, part, schema);
	for (const struct lysc_node *key = lysc_node_child(schema); lysc_is_key(key);
	     key = key->next)
		if (find_key(part, key, &value))
			write_value(out, value, key);
	fclose(out);
	return text;
}

static int refuse_annotation(struct part part)
{
	return fault_set(part.body->fault, RESTCONF_UNKNOWN_ELEMENT,
			 "a body may hold no annotations: no \"@\" members, and no XML attributes");
}

static int check_node(struct part part, const struct lysc_node *schema, struct json_object *counts)
{
	if (part.xml && part.xml->properties)
		return refuse_annotation(part);
	if (!schema || (schema->nodetype == LYS_LIST && (schema->flags & LYS_KEYLESS)))
		return schema ? part_refuse_repeats(part, schema) : 0;

	char *identity = identify(part, schema);

	if (!identity)
		return fault_no_memory(part.body->fault);
	uint64_t before = json_number(counts, identity);

	json_set_uint(counts, identity, before + 1);
	free(identity);
	if (before >= (lysc_is_dup_inst_list(schema) ? REPEATS_MAX : 1))
		return fault_set(part.body->fault, RESTCONF_INVALID_VALUE,
				 "the body has the same \"%s\" twice", schema->name);
	return schema->nodetype & (LYS_CONTAINER | LYS_LIST) ? part_refuse_repeats(part, schema)
							     : 0;
}

static int check_members(struct part part, const struct lysc_node *parent,
			 struct json_object *counts)
{
	json_object_object_foreach(part.json, name, value) {
		const struct lysc_node *schema =
			path_child(part.body->yang, parent, name, strlen(name));
		struct part child = { .body = part.body, .json = value };

		if (strchr(name, '@'))
			return refuse_annotation(part);
		if (!json_object_is_type(value, json_type_array)) {
			if (check_node(child, schema, counts))
				return -EINVAL;
			continue;
		}
		while (part_next(part, name, &child))
			if (check_node(child, schema, counts))
				return -EINVAL;
	}
	return 0;
}

int part_refuse_repeats(struct part part, const struct lysc_node *parent)
{
	struct json_object *counts = json_object_new_object();
	struct part child = { .body = part.body, .xml = xmlFirstElementChild(part.xml) };
	int err = counts ? 0 : fault_no_memory(part.body->fault);

	for (; child.xml && !err; child.xml = xmlNextElementSibling(child.xml))
		err = check_node(child, schema_of_element(child, parent), counts);
	if (!err && json_object_is_type(part.json, json_type_object))
		err = check_members(part, parent, counts);
	json_object_put(counts);
	return err;
}
