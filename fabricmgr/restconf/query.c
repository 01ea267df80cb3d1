#include "fabricmgr/restconf/query.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "fabricmgr/restconf/path.h"

#define DEPTH_MAX 65535

static int find_word(const char *word, const char *const words[])
{
	for (int i = 0; words[i]; i++)
		if (!strcmp(word, words[i]))
			return i;
	return -1;
}

enum insert query_insert(const char *word)
{
	return find_word(word, (const char *[]){ "first", "last", "before", "after", NULL }) + 1;
}

static bool set_content(struct query *query, const char *value)
{
	int index = find_word(value, (const char *[]){ "all", "config", "nonconfig", NULL });

	query->content = MAX(index, 0);
	return index >= 0;
}

static bool set_depth(struct query *query, const char *value)
{
	if (!strcmp(value, "unbounded"))
		return true;
	unsigned long depth = strtoul(value, NULL, 10);

	query->depth = (unsigned)depth;
	return !value[strspn(value, "0123456789")] && depth >= 1 && depth <= DEPTH_MAX;
}

static bool set_fields(struct query *query, const char *value)
{
	query->fields = value;
	return *value;
}

static bool set_defaults(struct query *query, const char *value)
{
	int index = find_word(value, (const char *[]){ "explicit", "trim", "report-all",
						       "report-all-tagged", NULL });

	query->defaults = MAX(index, 0);
	return index >= 0;
}

static bool set_insert(struct query *query, const char *value)
{
	query->insert = query_insert(value);
	return query->insert != INSERT_UNSAID;
}

static bool set_point(struct query *query, const char *value)
{
	query->point = value;
	return *value == '/';
}

static const struct parameter {
	const char *name;
	enum query_parameter flag;
	bool (*set)(struct query *query, const char *value);
	const char *values;
} parameters[] = {
	{ "content", QUERY_CONTENT, set_content, "config, nonconfig or all" },
	{ "depth", QUERY_DEPTH, set_depth, "1 to 65535, or unbounded" },
	{ "fields", QUERY_FIELDS, set_fields, "names, as in a;b/c;d(e;f)" },
	{ "with-defaults", QUERY_DEFAULTS, set_defaults,
	  "explicit, trim, report-all or report-all-tagged" },
	{ "insert", QUERY_INSERT, set_insert, "first, last, before or after" },
	{ "point", QUERY_POINT, set_point, "the path of a list entry" },
};

static int take(struct query *query, char *value, unsigned allowed, unsigned *seen,
		struct fault *fault)
{
	char *name = strsep(&value, "=");

	if (!path_decode(name) || (value && !path_decode(value)))
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "the query is not percent-encoded UTF-8");
	for (const struct parameter *p = parameters; p < parameters + ARRAY_SIZE(parameters); p++) {
		if (strcmp(p->name, name) != 0)
			continue;
		if (!(allowed & p->flag))
			return fault_set(fault, RESTCONF_INVALID_VALUE,
					 "\"%s\" does not go with this method and resource", name);
		if (*seen & p->flag)
			return fault_set(fault, RESTCONF_INVALID_VALUE, "\"%s\" is given twice",
					 name);
		*seen |= p->flag;
		if (!value || !p->set(query, value))
			return fault_set(fault, RESTCONF_INVALID_VALUE, "\"%s\" takes %s", name,
					 p->values);
		return 0;
	}
	return fault_set(fault, RESTCONF_INVALID_VALUE,
			 "the query parameter \"%s\" is not supported", name);
}

int query_parse(struct query *query, const char *text, unsigned allowed, struct fault *fault)
{
	unsigned seen = 0;

	*query = (struct query){ .depth = UINT_MAX };
	if (!text || !*text)
		return 0;
	query->text = strdup(text);
	if (!query->text)
		return fault_no_memory(fault);
	for (char *rest = query->text; rest;)
		if (take(query, strsep(&rest, "&"), allowed, &seen, fault))
			return -EINVAL;
	return 0;
}

void query_free(struct query *query)
{
	free(query->text);
	query->text = NULL;
}

struct fields_parser {
	struct fields *fields;
	const struct ly_ctx *yang;
	const char *at;
	struct fault *fault;
};

static bool skip(struct fields_parser *parser, char mark)
{
	if (*parser->at != mark)
		return false;
	parser->at++;
	return true;
}

static const struct lysc_node *parse_names(struct fields_parser *parser,
					   const struct lysc_node *node)
{
	do {
		size_t length = strcspn(parser->at, "/;()");

		node = path_child(parser->yang, node, parser->at, length);
		if (!node) {
			fault_set(parser->fault, RESTCONF_INVALID_VALUE,
				  "\"fields\" names \"%.*s\", which the model does not have there",
				  (int)length, parser->at);
			return NULL;
		}
		parser->at += length;
	} while (skip(parser, '/'));
	return node;
}

/* Each bracket follows a step down the schema, which bounds the recursion. */
static int parse_list(struct fields_parser *parser, const struct lysc_node *parent)
{
	do {
		const struct lysc_node *node = parse_names(parser, parent);

		if (!node)
			return -EINVAL;
		if (skip(parser, '(')) {
			if (parse_list(parser, node))
				return -EINVAL;
			if (!skip(parser, ')'))
				return fault_set(parser->fault, RESTCONF_INVALID_VALUE,
						 "\"fields\" lacks a closing bracket");
		} else if (parser->fields->count < QUERY_FIELDS_MAX) {
			parser->fields->nodes[parser->fields->count++] = node;
		} else {
			return fault_set(parser->fault, RESTCONF_INVALID_VALUE,
					 "\"fields\" takes at most %d names", QUERY_FIELDS_MAX);
		}
	} while (skip(parser, ';'));
	return 0;
}

int fields_parse(struct fields *fields, const struct ly_ctx *yang, const struct lysc_node *target,
		 const char *text, struct fault *fault)
{
	struct fields_parser parser = { fields, yang, text, fault };

	fields->count = 0;
	if (parse_list(&parser, target))
		return -EINVAL;
	if (*parser.at)
		return fault_set(fault, RESTCONF_INVALID_VALUE,
				 "\"fields\" goes on with \"%s\" where a semicolon belongs",
				 parser.at);
	return 0;
}

bool fields_name(const struct fields *fields, const struct lysc_node *schema)
{
	for (unsigned i = 0; i < fields->count; i++)
		if (fields->nodes[i] == schema)
			return true;
	return false;
}

bool fields_below(const struct fields *fields, const struct lysc_node *schema)
{
	for (unsigned i = 0; i < fields->count; i++)
		for (const struct lysc_node *up = fields->nodes[i]->parent; up; up = up->parent)
			if (up == schema)
				return true;
	return false;
}
