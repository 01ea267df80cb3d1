#include "fabricmgr/restconf/body.h"

#include <errno.h>
#include <libxml/parser.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/text.h"
#include "fabricmgr/restconf/call.h"

/* Three times what 1,024 endpoints with 4,096 links take. It bounds the memory for parsing. */
#define VALUES_MAX 200000
/* Of one XML element. libxml2's time grows with the square of their number. */
#define ATTRIBUTES_MAX 16
/* Elements get a copy of each namespace in their scope, which could multiply a body's size. */
#define EXPANDED_MAX (32 * MIB)

static int refuse_size(struct fault *fault)
{
	return fault_set(fault, RESTCONF_TOO_BIG, "a body holds at most %d values", VALUES_MAX);
}

static size_t count_json_values(const char *text, size_t length)
{
	size_t values = 0;
	bool quoted = false;

	for (size_t i = 0; i < length; i++) {
		if (text[i] == '"')
			quoted = !quoted;
		else if (quoted)
			i += text[i] == '\\';
		else
			values += text[i] == ',' || text[i] == '{' || text[i] == '[';
	}
	return values;
}

static int read_json(struct body *body, const char *text)
{
	struct json_error error = { 0 };
	size_t length = strlen(text);

	if (count_json_values(text, length) > VALUES_MAX)
		return refuse_size(body->fault);
	body->json = json_parse(text, length, &error);
	return body->json ? 0
			  : fault_set(body->fault, RESTCONF_MALFORMED, "bad JSON: %s", error.text);
}

/* Called at "<!DOCTYPE", before any entity can be declared. */
static void stop_at_doctype(void *parser, UNUSED const xmlChar *name, UNUSED const xmlChar *public,
			    UNUSED const xmlChar *system)
{
	xmlStopParser(parser);
}

static bool is_too_deep(xmlNode *element, unsigned depth)
{
	for (; element; element = xmlNextElementSibling(element))
		if (depth > JSON_DEPTH_MAX || is_too_deep(xmlFirstElementChild(element), depth + 1))
			return true;
	return false;
}

static int check_xml_size(const char *text, struct fault *fault)
{
	size_t marks = 0;

	for (const char *at = text; (at = strchr(at, '<'));) {
		unsigned attributes = 0;
		char quote = 0;
		const bool tag = *++at != '!';

		for (; tag && *at && *at != '<' && (quote || *at != '>'); at++) {
			if (quote ? *at == quote : *at == '"' || *at == '\'')
				quote = (char)(quote ? 0 : *at);
			attributes += !quote && *at == '=';
		}
		if (attributes > ATTRIBUTES_MAX)
			return fault_set(fault, RESTCONF_TOO_BIG,
					 "an element has at most %d attributes", ATTRIBUTES_MAX);
		marks += 1 + attributes;
	}
	return marks / 2 > VALUES_MAX ? refuse_size(fault) : 0;
}

static int read_xml(struct body *body, const char *text)
{
	if (check_xml_size(text, body->fault))
		return -EINVAL;

	xmlParserCtxt *parser = xmlNewParserCtxt();
	int err = 0;

	if (!parser)
		return fault_no_memory(body->fault);
	parser->sax->internalSubset = stop_at_doctype;
	body->xml = xmlCtxtReadMemory(parser, text, (int)strlen(text), NULL, "UTF-8",
				      XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING |
					      XML_PARSE_NOCDATA | XML_PARSE_IGNORE_ENC);
	if (parser->errNo == XML_ERR_USER_STOP)
		err = fault_set(body->fault, RESTCONF_MALFORMED, "a DOCTYPE is not allowed");
	else if (!body->xml || !parser->nsWellFormed)
		err = fault_set(body->fault, RESTCONF_MALFORMED, "bad XML in line %d: %s",
				parser->lastError.line,
				parser->lastError.message ? parser->lastError.message
							  : "no element");
	else if (is_too_deep(xmlDocGetRootElement(body->xml), 1))
		err = fault_set(body->fault, RESTCONF_MALFORMED, "bad XML: nesting too deep");
	xmlFreeParserCtxt(parser);
	return err;
}

static bool has_type(const struct restconf_call *call, const char *media, const char *suffix)
{
	char type[64];

	snprintf(type, sizeof(type), "%s+%s", media, suffix);
	return media_is(call_header(call, "Content-Type"), type);
}

int body_read(struct body *body, struct restconf_call *call, const char *media)
{
	struct evbuffer *input = evhttp_request_get_input_buffer(call->request);
	size_t length = evbuffer_get_length(input);
	const void *bytes = evbuffer_pullup(input, -1);
	bool json = has_type(call, media, "json");
	struct json_error error = { 0 };
	char *text;

	*body = (struct body){ .yang = call->server->yang, .fault = &call->fault };
	if (!length)
		return fault_set(body->fault, RESTCONF_MALFORMED, "this request needs a body");
	if (!bytes)
		return fault_no_memory(body->fault);
	if (!json && !has_type(call, media, "xml"))
		return fault_set(body->fault, RESTCONF_BAD_MEDIA_TYPE,
				 "set Content-Type to %s+json or %s+xml", media, media);
	if (text_decode(bytes, length, &text, &error))
		return fault_set(body->fault, RESTCONF_MALFORMED, "%s", error.text);

	int err = json ? read_json(body, text) : read_xml(body, text);

	free(text);
	if (err)
		body_free(body);
	return err;
}

void body_free(struct body *body)
{
	json_object_put(body->json);
	xmlFreeDoc(body->xml);
}

struct part body_top(const struct body *body)
{
	return (struct part){ .body = body, .json = body->json, .xml = (xmlNode *)body->xml };
}

static xmlNode *find_element(xmlNode *from, const char *name)
{
	while (from && !xmlStrEqual(from->name, BAD_CAST name))
		from = xmlNextElementSibling(from);
	return from;
}

bool part_child(struct part part, const char *name, struct part *child)
{
	*child = (struct part){ .body = part.body };
	if (!part.xml)
		return json_object_object_get_ex(part.json, name, &child->json);
	child->xml = find_element(xmlFirstElementChild(part.xml), name);
	return child->xml;
}

int part_unwrap(struct part top, const char *module, const char *uri, const char *name,
		struct part *inside)
{
	char member[256];

	if (top.xml) {
		if (part_child(top, name, inside) && inside->xml->ns &&
		    xmlStrEqual(inside->xml->ns->href, BAD_CAST uri))
			return 0;
		return fault_set(top.body->fault, RESTCONF_MALFORMED,
				 "the body must be <%s xmlns=\"%s\">", name, uri);
	}
	snprintf(member, sizeof(member), "%s:%s", module, name);
	if (part_child(top, member, inside) && json_object_object_length(top.json) == 1 &&
	    json_object_is_type(inside->json, json_type_object))
		return 0;
	return fault_set(top.body->fault, RESTCONF_MALFORMED, "the body must be {\"%s\": {...}}",
			 member);
}

static int allow_name(struct part part, const char *name, const char *const names[])
{
	for (; *names; names++)
		if (!strcmp(name, *names))
			return 0;
	return fault_set(part.body->fault, RESTCONF_UNKNOWN_ELEMENT, "\"%s\" does not belong here",
			 name);
}

int part_allow(struct part part, const char *const names[], const char *list)
{
	for (xmlNode *element = xmlFirstElementChild(part.xml); element;
	     element = xmlNextElementSibling(element)) {
		const char *name = (const char *)element->name;

		if (allow_name(part, name, names))
			return -EINVAL;
		if (!xmlStrEqual(element->name, BAD_CAST list) &&
		    find_element(xmlNextElementSibling(element), name))
			return fault_set(part.body->fault, RESTCONF_MALFORMED,
					 "\"%s\" is given twice", name);
	}
	if (part.xml)
		return 0;
	json_object_object_foreach(part.json, name, value) {
		if (allow_name(part, name, names))
			return -EINVAL;
		if (list && !strcmp(name, list) && !json_object_is_type(value, json_type_array))
			return fault_set(part.body->fault, RESTCONF_MALFORMED,
					 "\"%s\" must be an array", name);
	}
	return 0;
}

bool part_next(struct part part, const char *name, struct part *entry)
{
	struct json_object *array;

	entry->body = part.body;
	if (part.xml) {
		entry->xml = find_element(entry->xml ? xmlNextElementSibling(entry->xml)
						     : xmlFirstElementChild(part.xml),
					  name);
		return entry->xml;
	}
	if (!json_object_object_get_ex(part.json, name, &array) ||
	    entry->index >= json_object_array_length(array))
		return false;
	entry->json = json_object_array_get_idx(array, entry->index++);
	return true;
}

int part_text(struct part part, const char *name, bool needed, const char **text)
{
	struct part child;

	*text = NULL;
	if (!part_child(part, name, &child))
		return needed ? fault_set(part.body->fault, RESTCONF_MISSING_ELEMENT,
					  "\"%s\" is missing", name)
			      : 0;

	const xmlNode *content = child.xml ? child.xml->children : NULL;

	if (json_object_is_type(child.json, json_type_string))
		*text = json_object_get_string(child.json);
	else if (child.xml && !content)
		*text = "";
	else if (content && content->type == XML_TEXT_NODE && !content->next)
		*text = (const char *)content->content;
	else
		return fault_set(part.body->fault, RESTCONF_INVALID_VALUE, "\"%s\" must be text",
				 name);
	return 0;
}

/* Writes an element that can stand alone: it gets every namespace that was in its scope. */
static bool write_element(xmlBuffer *out, xmlNode *element)
{
	xmlNs **scope = xmlGetNsList(element->doc, element);

	for (xmlNs **ns = scope; ns && *ns; ns++)
		xmlNewNs(element, (*ns)->href, (*ns)->prefix);
	xmlFree(scope);
	return xmlNodeDump(out, element->doc, element, 0, 0) >= 0 &&
	       (unsigned)xmlBufferLength(out) < EXPANDED_MAX;
}

/* The text of `only`, or of all the part's members. The caller frees it. */
static char *xml_text(struct part part, xmlNode *only)
{
	xmlBuffer *out = xmlBufferCreate();
	bool written = out;

	xmlBufferSetAllocationScheme(out, XML_BUFFER_ALLOC_DOUBLEIT);
	if (only)
		written = written && write_element(out, only);
	else
		for (xmlNode *element = xmlFirstElementChild(part.xml); element && written;
		     element = xmlNextElementSibling(element))
			written = write_element(out, element);

	char *text = written ? strdup((const char *)xmlBufferContent(out)) : NULL;

	xmlBufferFree(out);
	return text;
}

static int copy_with_parents(const struct lyd_node *node, struct lyd_node **copy)
{
	*copy = NULL;
	return node && lyd_dup_single(node, NULL, LYD_DUP_WITH_PARENTS, copy) ? -ENOMEM : 0;
}

static unsigned count_keys(const struct lyd_node *node)
{
	unsigned count = 0;

	for (const struct lyd_node *child = lyd_child(node); child; child = child->next)
		count += lysc_is_key(child->schema);
	return count;
}

static int parse_members(struct part part, struct lyd_node *holder, struct lyd_node **first,
			 struct fault *fault)
{
	char *xml = part.xml ? xml_text(part, NULL) : NULL;
	/* Printed afresh, JSON has none of the escaped surrogate pairs that libyang refuses. */
	const char *text = part.xml ? xml : json_print(part.json);
	struct ly_in *in = NULL;
	int err = 0;

	if (!text || ly_in_new_memory(text, &in))
		err = fault_no_memory(fault);
	else if (lyd_parse_data(part.body->yang, holder, in, part.xml ? LYD_XML : LYD_JSON,
				LYD_PARSE_ONLY | LYD_PARSE_STRICT | LYD_PARSE_NO_STATE, 0,
				holder ? NULL : first))
		err = fault_from_yang(fault, part.body->yang);
	ly_in_free(in, 0);
	free(xml);
	return err;
}

int part_parse_data(struct part part, const struct lyd_node *parent, struct lyd_node **first,
		    struct fault *fault)
{
	struct lyd_node *holder;

	*first = NULL;
	if (!part.xml && !json_object_is_type(part.json, json_type_object))
		return fault_set(fault, RESTCONF_MALFORMED, "the value must be a JSON object");
	if (part_refuse_repeats(part, parent ? parent->schema : NULL))
		return -EINVAL;
	if (copy_with_parents(parent, &holder))
		return fault_no_memory(fault);

	int err = parse_members(part, holder, first, fault);

	if (!err && holder && count_keys(holder) != count_keys(parent))
		err = fault_set(fault, RESTCONF_INVALID_VALUE, "the key of a %s cannot be changed",
				holder->schema->name);
	if (!err && holder) {
		*first = lyd_child_no_keys(holder);
		if (*first)
			lyd_unlink_siblings(*first);
	}
	lyd_free_all(holder);
	if (err) {
		lyd_free_all(*first);
		*first = NULL;
	}
	return err;
}

/* libyang wants the operation's own name where RESTCONF says "input". */
static char *input_text(struct part part, const struct lysc_node *schema)
{
	char *text;

	if (part.xml) {
		xmlNodeSetName(part.xml, BAD_CAST schema->name);
		return xml_text(part, part.xml);
	}
	const char *members = json_print(part.json);

	if (!members ||
	    asprintf(&text, "{\"%s:%s\":%s}", schema->module->name, schema->name, members) < 0)
		return NULL;
	return text;
}

int part_parse_input(struct part part, const struct lyd_node *probe, struct lyd_node **operation)
{
	const struct body *body = part.body;
	char *text = input_text(part, probe->schema);
	struct lyd_node *holder = NULL;
	struct ly_in *in = NULL;
	int err = 0;

	if (!text || ly_in_new_memory(text, &in) || copy_with_parents(lyd_parent(probe), &holder))
		err = fault_no_memory(body->fault);
	else if (lyd_parse_op(body->yang, holder, in, part.xml ? LYD_XML : LYD_JSON,
			      LYD_TYPE_RPC_YANG, NULL, operation))
		err = fault_from_yang(body->fault, body->yang);
	if (err) {
		lyd_free_all(holder);
		*operation = NULL;
	}
	ly_in_free(in, 0);
	free(text);
	return err;
}
