#include "fabricmgr/restconf/path.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

#define IDENTIFIER_MAX 160

bool path_decode(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (*in != '%') {
			*out++ = *in;
			continue;
		}
		if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
			return false;
		*out = (char)strtol((char[]){ in[1], in[2], '\0' }, NULL, 16);
		if (!*out++)
			return false;
		in += 2;
	}
	*out = '\0';
	return utf8_is_yang_text(text);
}

const struct lysc_node *path_child(const struct ly_ctx *yang, const struct lysc_node *parent,
				   const char *name, size_t length)
{
	const struct lys_module *module = parent ? parent->module : NULL;
	char text[IDENTIFIER_MAX];

	if (length >= sizeof(text))
		return NULL;
	memcpy(text, name, length);
	text[length] = '\0';

	char *local = strchr(text, ':');

	if (local) {
		*local++ = '\0';
		module = ly_ctx_get_module_implemented(yang, text);
	} else {
		local = text;
	}
	if (!module || !*local || (parent && (parent->nodetype & (LYD_NODE_TERM | LYD_NODE_ANY))))
		return NULL;
	const struct lysc_node *child = lys_find_child(parent, module, local, 0, 0, 0);

	return child && child->nodetype != LYS_NOTIF ? child : NULL;
}

static unsigned count_keys(const struct lysc_node *schema)
{
	unsigned count = schema->nodetype == LYS_LEAFLIST;

	if (schema->nodetype != LYS_LIST)
		return count;
	for (const struct lysc_node *key = lysc_node_child(schema); lysc_is_key(key);
	     key = key->next)
		count++;
	return count;
}

static int split_keys(char *text, const struct lysc_node *schema, const char *keys[],
		      struct fault *fault)
{
	unsigned wanted = count_keys(schema), count = 0;

	while (text && count < wanted && count < PATH_KEYS_MAX) {
		char *key = strsep(&text, ",");

		if (!path_decode(key))
			return fault_set(fault, RESTCONF_INVALID_VALUE,
					 "a key of \"%s\" is not percent-encoded UTF-8, or has a "
					 "control character",
					 schema->name);
		keys[count++] = key;
	}
	if (text || count != wanted)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"%s\" takes %u key%s; write a comma inside a key as %%2C",
				 schema->name, wanted, wanted == 1 ? "" : "s");
	return 0;
}

static int make_probe(struct path_step *step, struct lyd_node *parent, char *key_text,
		      struct fault *fault)
{
	const struct lysc_node *schema = step->schema;
	const struct lys_module *module = schema->module;
	const char *keys[PATH_KEYS_MAX] = { 0 };
	LY_ERR err = LY_SUCCESS;

	if (key_text && split_keys(key_text, schema, keys, fault))
		return -EINVAL;
	if (schema->nodetype & (LYS_CONTAINER | LYS_RPC | LYS_ACTION))
		err = lyd_new_inner(parent, module, schema->name, 0, &step->probe);
	else if (key_text && schema->nodetype == LYS_LIST)
		err = lyd_new_list(parent, module, schema->name, 0, &step->probe, keys[0], keys[1],
				   keys[2], keys[3]);
	else if (key_text)
		err = lyd_new_term(parent, module, schema->name, keys[0], 0, &step->probe);
	if (!err)
		return 0;
	fault_from_yang(fault, module->ctx);
	return fault_at(fault, parent);
}

static int add_step(struct path *path, const struct ly_ctx *yang, char *segment,
		    struct fault *fault)
{
	const struct lysc_node *parent = path_schema(path);
	char *name = strsep(&segment, "=");

	if (path_is_collection(path))
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "the path needs the key of an entry: write %s=KEY", parent->name);
	if (path->length == PATH_STEPS_MAX)
		return fault_set(fault, RESTCONF_INVALID_VALUE, "a path has at most %d steps",
				 PATH_STEPS_MAX);
	if (!path_decode(name) || !*name)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "the path has a name that is empty or badly percent-encoded");
	if (!parent && !strchr(name, ':'))
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "the first name of a path needs its module: write MODULE:%s",
				 name);

	struct path_step step = { .schema = path_child(yang, parent, name, strlen(name)) };

	if (!step.schema || (parent && (parent->nodetype & (LYS_RPC | LYS_ACTION))))
		return fault_set(fault, RESTCONF_NOT_FOUND, "the model has no \"%s\" in %s", name,
				 parent ? parent->name : "any module");
	if (make_probe(&step, path_probe(path, path->length), segment, fault))
		return -EINVAL;
	path->steps[path->length++] = step;
	return 0;
}

int path_parse(struct path *path, const struct ly_ctx *yang, const char *text, struct fault *fault)
{
	int err = 0;

	*path = (struct path){ 0 };
	if (!*text)
		return 0;
	if (*text != '/')
		return fault_set(fault, RESTCONF_INVALID_VALUE, "a path starts with a slash");

	char *copy = strdup(text + 1);

	if (!copy)
		return fault_no_memory(fault);
	for (char *rest = copy; rest && *rest && !err;)
		err = add_step(path, yang, strsep(&rest, "/"), fault);
	free(copy);
	if (err)
		path_free(path);
	return err;
}

void path_free(struct path *path)
{
	lyd_free_all(path->steps[0].probe);
	*path = (struct path){ 0 };
}

bool path_is_collection(const struct path *path)
{
	return path->length && !path_probe(path, path->length) &&
	       (path_schema(path)->nodetype & (LYS_LIST | LYS_LEAFLIST));
}

struct lyd_node *path_find(const struct path *path, unsigned length, const struct lyd_node *tree)
{
	struct lyd_node *node = NULL;

	for (unsigned i = 0; i < length; i++) {
		const struct path_step *step = &path->steps[i];

		if (!tree)
			return NULL;
		if (step->probe ? lyd_find_sibling_first(tree, step->probe, &node)
				: lyd_find_sibling_val(tree, step->schema, NULL, 0, &node))
			return NULL;
		tree = lyd_child(node);
	}
	return node;
}

static void write_key(FILE *out, char separator, const struct lyd_node *key)
{
	char *encoded = evhttp_uriencode(lyd_get_value(key), -1, 0);

	fprintf(out, "%c%s", separator, encoded ? encoded : "");
	free(encoded);
}

static void write_path(FILE *out, const struct lyd_node *node)
{
	const struct lyd_node *parent = lyd_parent(node);
	char separator = '=';

	if (parent)
		write_path(out, parent);
	fputc('/', out);
	if (!parent || parent->schema->module != node->schema->module)
		fprintf(out, "%s:", node->schema->module->name);
	fputs(node->schema->name, out);
	if (node->schema->nodetype == LYS_LEAFLIST)
		write_key(out, separator, node);
	for (const struct lyd_node *key = lyd_child(node); key && lysc_is_key(key->schema);
	     key = key->next) {
		write_key(out, separator, key);
		separator = ',';
	}
}

char *path_of(const struct lyd_node *node)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	write_path(out, node);
	fclose(out);
	return text;
}
