#include "fabricmgr/output.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/utf8.h"
#include "fabricmgr/restconf/demand.h"
#include "model/model.h"

#define NUMBER_MAX sizeof("4294967295")
/* Under an operation, names are looked up in its output. Elsewhere this has no effect. */
#define IN_OUTPUT 1

struct lyd_node *output_root(const struct ly_ctx *yang, const char *name)
{
	struct lyd_node *root = NULL;

	lyd_new_inner(NULL, ly_ctx_get_module_implemented(yang, MODEL_MODULE), name, 0, &root);
	return root;
}

/* Inner nodes carry the demand, so that those who fill them need not know of it. */
void output_only(struct lyd_node *root, const struct restconf_demand *demand)
{
	root->priv = (void *)demand;
}

static const struct lysc_node *child_schema(const struct lyd_node *parent, const char *name)
{
	const struct lysc_node *child = lysc_node_child(parent->schema);

	while (child && strcmp(child->name, name) != 0)
		child = child->next;
	return child;
}

bool output_wants(const struct lyd_node *parent, const char *name)
{
	const struct lysc_node *schema = parent && parent->priv ? child_schema(parent, name) : NULL;

	return schema ? demand_covers(parent->priv, schema) : parent != NULL;
}

static bool wants_entry(const struct lyd_node *parent, const char *list, const char *key,
			const char *second_key)
{
	return output_wants(parent, list) &&
	       (!parent->priv ||
		demand_covers_entry(parent->priv, child_schema(parent, list), key, second_key));
}

struct lyd_node *output_container(struct lyd_node *parent, const char *name)
{
	struct lyd_node *container = NULL;

	if (output_wants(parent, name) && !lyd_new_inner(parent, NULL, name, IN_OUTPUT, &container))
		container->priv = parent->priv;
	return container;
}

struct lyd_node *output_pair_entry(struct lyd_node *parent, const char *list, const char *key,
				   const char *second_key)
{
	struct lyd_node *entry = NULL;

	if (wants_entry(parent, list, key, second_key) &&
	    !lyd_new_list(parent, NULL, list, IN_OUTPUT, &entry, key, second_key))
		entry->priv = parent->priv;
	return entry;
}

struct lyd_node *output_entry(struct lyd_node *parent, const char *list, const char *key)
{
	return output_pair_entry(parent, list, key, NULL);
}

struct lyd_node *output_numbered_entry(struct lyd_node *parent, const char *list, uint32_t key)
{
	char text[NUMBER_MAX];

	snprintf(text, sizeof(text), "%u", key);
	return output_entry(parent, list, text);
}

void output_string(struct lyd_node *parent, const char *name, const char *value)
{
	if (value && *value && output_wants(parent, name))
		lyd_new_term(parent, NULL, name, value, IN_OUTPUT, NULL);
}

void output_uint(struct lyd_node *parent, const char *name, uint32_t value)
{
	char text[NUMBER_MAX];

	snprintf(text, sizeof(text), "%u", value);
	output_string(parent, name, text);
}

void output_uint64(struct lyd_node *parent, const char *name, uint64_t value)
{
	char text[sizeof("18446744073709551615")];

	snprintf(text, sizeof(text), "%ju", (uintmax_t)value);
	output_string(parent, name, text);
}

void output_bool(struct lyd_node *parent, const char *name, bool value)
{
	output_string(parent, name, value ? "true" : "false");
}

void output_time(struct lyd_node *parent, const char *name, uint64_t ms_since_1970)
{
	time_t seconds = (time_t)(ms_since_1970 / 1000);
	struct tm parts = { 0 };
	char text[64];

	if (!output_wants(parent, name))
		return;
	gmtime_r(&seconds, &parts);
	size_t length = strftime(text, sizeof(text), "%FT%T", &parts);

	snprintf(text + length, sizeof(text) - length, ".%03uZ", (unsigned)(ms_since_1970 % 1000));
	output_string(parent, name, text);
}

void output_clean(char *text)
{
	while (*text) {
		size_t length = utf8_printable_length(text);

		if (length)
			text += length;
		else
			*text++ = '?';
	}
}
