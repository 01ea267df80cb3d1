/*
 * From a fabric file to a tree. libyang's own JSON parser cannot say what a person did wrong, and
 * refuses escaped surrogate pairs, so this walks the parsed JSON along the schema instead.
 */
#include <errno.h>
#include <libyang/libyang.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/text.h"
#include "model/model.h"

#define ROOT_MEMBER MODEL_MODULE ":fabric"

struct walk {
	const struct ly_ctx *yang;
	const char *text;
	struct json_object *document;
	struct fabric_error *error;
};

/* Places the error at `member` of `object`, or at the object's start if that is NULL. */
static int fault(const struct walk *walk, const struct lyd_node *parent, struct json_object *object,
		 const char *member)
{
	struct fabric_error *error = walk->error;

	if (!parent || !lyd_path(parent, LYD_PATH_STD, error->path, sizeof(error->path)))
		error->path[0] = '\0';
	error->line = json_line(walk->text, walk->document, object, member);
	return -EINVAL;
}

static const struct lysc_type *type_of(const struct lysc_node *leaf)
{
	const struct lysc_type *type = ((const struct lysc_node_leaf *)leaf)->type;

	return type->basetype == LY_TYPE_LEAFREF
		       ? ((const struct lysc_type_leafref *)type)->realtype
		       : type;
}

/* What the value must be, or NULL if it is that. */
static const char *wrong_form(const struct lysc_node *schema, struct json_object *value)
{
	enum json_type form = json_object_get_type(value);

	if (schema->nodetype == LYS_LIST)
		return form == json_type_array ? NULL : "a list in [ ]";
	if (schema->nodetype == LYS_CONTAINER)
		return form == json_type_object ? NULL : "an object in { }";
	switch (type_of(schema)->basetype) {
	case LY_TYPE_BOOL:
		return form == json_type_boolean ? NULL : "true or false, without quotes";
	case LY_TYPE_UINT8:
	case LY_TYPE_UINT16:
	case LY_TYPE_UINT32:
		if (form == json_type_string)
			return "a number without quotes";
		if (form == json_type_double)
			return "a whole number in plain digits";
		return form == json_type_int ? NULL : "a whole number";
	default:
		return form == json_type_string ? NULL : "text in quotes";
	}
}

/* libyang would store one, and could then print nothing that an XML parser reads. */
static bool has_control_character(struct json_object *value)
{
	const char *text =
		json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";

	for (; *text; text++)
		if ((unsigned char)*text < ' ' && !strchr("\t\n\r", *text))
			return true;
	return false;
}

static int check_form(const struct walk *walk, const struct lysc_node *schema,
		      struct json_object *value)
{
	const char *wanted = wrong_form(schema, value);

	if (!wanted && has_control_character(value))
		return fabric_fail(walk->error,
				   "\"%s\" cannot be %.60s: it holds a control character",
				   schema->name, json_print(value));
	if (!wanted)
		return 0;
	return fabric_fail(walk->error, "\"%s\" must be %s, not %.60s", schema->name, wanted,
			   json_print(value));
}

/* Rewords what libyang says of a value, where the module cannot give a message of its own. */
static void explain_value(const struct walk *walk, const struct lysc_node *leaf,
			  struct json_object *value)
{
	const struct lysc_type *type = type_of(leaf);
	const struct lysc_type_num *number = (const struct lysc_type_num *)type;
	struct fabric_error cause = { 0 };

	model_take_error(walk->yang, &cause);
	if (json_object_is_type(value, json_type_int) && number->range && number->range->emsg)
		fabric_fail(&cause, "%s", number->range->emsg);
	if (type->basetype == LY_TYPE_UNION)
		fabric_fail(&cause, "it must be an IPv4 or IPv6 address, without a prefix length");
	if (type->basetype == LY_TYPE_ENUM) {
		const struct lysc_type_bitenum_item *item;
		size_t length = 0;

		LY_ARRAY_FOR(((const struct lysc_type_enum *)type)->enums,
			     const struct lysc_type_bitenum_item, item)
			length += (size_t)snprintf(cause.message + length,
						   sizeof(cause.message) - length, "%s \"%s\"",
						   length ? " or" : "it must be", item->name);
	}
	fabric_fail(walk->error, "\"%s\" cannot be %.80s: %.300s", leaf->name, json_print(value),
		    cause.message);
}

static int add_members(const struct walk *walk, struct lyd_node *parent,
		       struct json_object *object);

static int refuse_key(const struct walk *walk, const struct lysc_node *parent, const char *key)
{
	struct suggestion hint;
	char known[200] = "; known keys are";
	size_t length = strlen(known);

	suggest_start(&hint, key);
	for (const struct lysc_node *child = lysc_node_child(parent); child; child = child->next) {
		suggest_consider(&hint, child->name);
		if (length < sizeof(known))
			length += (size_t)snprintf(known + length, sizeof(known) - length, " %s%s",
						   child->name, child->next ? "," : "");
	}
	return fabric_fail(walk->error, "unknown key \"%.80s\"%s", key,
			   *suggest_text(&hint) ? suggest_text(&hint) : known);
}

static int refuse_nameless(const struct walk *walk, struct lyd_node *parent,
			   const struct lysc_node *list, struct json_object *entry)
{
	json_object_object_foreach(entry, key, value) {
		(void)value;
		if (!lys_find_child(list, list->module, key, 0, 0, 0)) {
			refuse_key(walk, list, key);
			return fault(walk, parent, entry, key);
		}
	}
	fabric_fail(walk->error, "a %s lacks \"name\"", list->name);
	return fault(walk, parent, entry, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static int add_entry(const struct walk *walk, struct lyd_node *parent, const struct lysc_node *list,
		     struct json_object *entry)
{
	const struct lysc_node *key = lysc_node_child(list);
	struct lyd_node *added, *same;
	struct json_object *name;

	if (!json_object_object_get_ex(entry, key->name, &name))
		return refuse_nameless(walk, parent, list, entry);
	if (check_form(walk, key, name))
		return fault(walk, parent, entry, key->name);
	if (lyd_new_list(parent, NULL, list->name, 0, &added, json_object_get_string(name))) {
		explain_value(walk, key, name);
		return fault(walk, parent, entry, key->name);
	}
	lyd_unlink_tree(added);
	if (!lyd_find_sibling_first(lyd_child(parent), added, &same)) {
		lyd_free_tree(added);
		fabric_fail(walk->error, "duplicate name: there are two %ss called %s", list->name,
			    json_object_get_string(name));
		return fault(walk, same, entry, key->name);
	}
	if (lyd_insert_child(parent, added)) {
		lyd_free_tree(added);
		return model_take_error(walk->yang, walk->error);
	}
	return add_members(walk, added, entry);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static int add_member(const struct walk *walk, struct lyd_node *parent, struct json_object *object,
		      const char *key, struct json_object *value)
{
	const struct lysc_node *schema =
		*key ? lys_find_child(parent->schema, parent->schema->module, key, 0, 0, 0) : NULL;
	struct lyd_node *added;

	if (schema ? check_form(walk, schema, value) : refuse_key(walk, parent->schema, key))
		return fault(walk, parent, object, key);
	if (!schema || lysc_is_key(schema))
		return 0;
	if (schema->nodetype == LYS_LEAF) {
		if (!lyd_new_term(parent, NULL, key, json_object_get_string(value), 0, NULL))
			return 0;
		explain_value(walk, schema, value);
		return fault(walk, parent, object, key);
	}
	if (schema->nodetype == LYS_CONTAINER)
		return lyd_new_inner(parent, NULL, key, 0, &added)
			       ? model_take_error(walk->yang, walk->error)
			       : add_members(walk, added, value);
	for (size_t i = 0; i < json_length(value); i++) {
		struct json_object *entry = json_object_array_get_idx(value, i);

		if (!json_object_is_type(entry, json_type_object)) {
			fabric_fail(walk->error,
				    "each \"%s\" must be an object like {\"name\": ...}, not %.60s",
				    key, json_print(entry));
			return fault(walk, parent, object, key);
		}
		if (add_entry(walk, parent, schema, entry))
			return -EINVAL;
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static int add_members(const struct walk *walk, struct lyd_node *parent, struct json_object *object)
{
	json_object_object_foreach(object, key, value)
		if (add_member(walk, parent, object, key, value))
			return -EINVAL;
	return 0;
}

static int add_root(const struct walk *walk, struct lyd_node **tree)
{
	const struct lys_module *module = ly_ctx_get_module_implemented(walk->yang, MODEL_MODULE);
	struct json_object *fabric = NULL;

	json_object_object_foreach(walk->document, key, value) {
		fabric = value;
		if (!strcmp(key, ROOT_MEMBER))
			continue;
		fabric_fail(walk->error,
			    "unknown key \"%.80s\"; a fabric file is {\"" ROOT_MEMBER "\": {...}}",
			    key);
		return fault(walk, NULL, walk->document, key);
	}
	if (!json_object_is_type(fabric, json_type_object)) {
		fabric_fail(walk->error,
			    "no fabric; a fabric file is {\"" ROOT_MEMBER "\": {...}}");
		return fault(walk, NULL, walk->document, NULL);
	}
	if (lyd_new_inner(NULL, module, "fabric", 0, tree))
		return model_take_error(walk->yang, walk->error);
	return add_members(walk, *tree, fabric);
}

int model_parse(const struct ly_ctx *yang, const char *text, struct lyd_node **tree,
		struct fabric_error *error)
{
	struct json_error syntax = { 0 };
	struct walk walk = { .yang = yang, .text = text, .error = error };

	*error = (struct fabric_error){ 0 };
	*tree = NULL;
	walk.document = json_parse(text, strlen(text), &syntax);
	if (!walk.document)
		return fabric_fail(error, "%s", syntax.text);
	int err = add_root(&walk, tree);

	json_object_put(walk.document);
	if (err) {
		lyd_free_all(*tree);
		*tree = NULL;
	}
	return err;
}

static struct json_object *entry_named(struct json_object *list, const char *name)
{
	for (size_t i = 0; i < json_length(list); i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);
		const char *found = json_object_get_string(json_object_object_get(entry, "name"));

		if (found && !strcmp(found, name))
			return entry;
	}
	return NULL;
}

void model_locate(const char *text, struct fabric_error *error)
{
	struct json_error syntax = { 0 };
	struct json_object *document = json_parse(text, strlen(text), &syntax);
	struct json_object *at = document, *object = NULL;
	const char *member = NULL;
	char path[sizeof(error->path)], *rest = path;

	memcpy(path, error->path, sizeof(path));
	for (char *step; (step = strsep(&rest, "/"));) {
		char *key = strsep(&step, "[");
		struct json_object *next = json_object_object_get(at, key);

		if (!*key)
			continue;
		if (next && step && strsep(&step, "'") && step)
			next = entry_named(next, strsep(&step, "'"));
		if (!next)
			break;
		object = step ? next : at;
		member = step ? NULL : key;
		at = next;
	}
	if (object)
		error->line = json_line(text, document, object, member);
	json_object_put(document);
}

int model_read(const struct ly_ctx *yang, const char *text, struct lyd_node **tree,
	       struct fabric **fabric, struct fabric_error *error)
{
	int err = model_parse(yang, text, tree, error);

	if (err)
		return err;
	err = model_validate(yang, tree, NULL, fabric, error);
	if (err) {
		model_locate(text, error);
		lyd_free_all(*tree);
		*tree = NULL;
	}
	return err;
}

int fabric_parse(const char *text, struct fabric **fabric, struct fabric_error *error)
{
	struct ly_ctx *yang = model_context();
	struct lyd_node *tree;

	if (!yang) {
		*error = (struct fabric_error){ .message = "out of memory" };
		return -ENOMEM;
	}
	int err = model_read(yang, text, &tree, fabric, error);

	lyd_free_all(tree);
	ly_ctx_destroy(yang);
	return err;
}

int fabric_load(const char *path, struct fabric **fabric, struct fabric_error *error)
{
	struct json_error cause = { 0 };
	char *text;
	int err = text_read_file(path, FABRIC_FILE_MAX, &text, &cause);

	if (err) {
		*error = (struct fabric_error){ 0 };
		fabric_fail(error, "%s", cause.text);
		return err;
	}
	err = fabric_parse(text, fabric, error);
	free(text);
	return err;
}
