/* Sends replies. Errors and the like have no schema here, so they are built as JSON. */
#include <ctype.h>
#include <errno.h>
#include <libxml/tree.h>
#include <stdlib.h>
#include <string.h>

#include "fabricmgr/restconf/call.h"

static const struct {
	int status;
	const char *type, *tag;
} errors[] = {
	[RESTCONF_INVALID_VALUE] = { 400, "application", "invalid-value" },
	[RESTCONF_MALFORMED] = { 400, "rpc", "malformed-message" },
	[RESTCONF_MISSING_ELEMENT] = { 400, "application", "missing-element" },
	[RESTCONF_UNKNOWN_ELEMENT] = { 400, "application", "unknown-element" },
	[RESTCONF_UNAUTHENTICATED] = { 401, "protocol", "access-denied" },
	[RESTCONF_ACCESS_DENIED] = { 403, "protocol", "access-denied" },
	[RESTCONF_NOT_FOUND] = { 404, "protocol", "invalid-value" },
	[RESTCONF_BAD_METHOD] = { 405, "protocol", "operation-not-supported" },
	[RESTCONF_NOT_ACCEPTABLE] = { 406, "protocol", "invalid-value" },
	[RESTCONF_IN_USE] = { 409, "application", "in-use" },
	[RESTCONF_DATA_EXISTS] = { 409, "application", "data-exists" },
	[RESTCONF_DATA_MISSING] = { 409, "application", "data-missing" },
	[RESTCONF_RESOURCE_DENIED] = { 409, "application", "resource-denied" },
	[RESTCONF_STALE] = { 412, "protocol", "operation-failed" },
	[RESTCONF_TOO_BIG] = { 413, "protocol", "too-big" },
	[RESTCONF_BAD_MEDIA_TYPE] = { 415, "protocol", "invalid-value" },
	[RESTCONF_OPERATION_FAILED] = { 500, "application", "operation-failed" },
	[RESTCONF_NOT_SUPPORTED] = { 501, "application", "operation-not-supported" },
	[RESTCONF_BUSY] = { 503, "protocol", "resource-denied" },
};

void reply_header(struct restconf_call *call, const char *name, const char *format, ...)
{
	va_list args;
	char *value;

	va_start(args, format);
	int length = vasprintf(&value, format, args);

	va_end(args);
	if (length < 0)
		return;
	evhttp_add_header(evhttp_request_get_output_headers(call->request), name, value);
	free(value);
}

struct evbuffer *reply_body(struct restconf_call *call)
{
	return evhttp_request_get_output_buffer(call->request);
}

void reply_send(struct restconf_call *call, int status, const char *type)
{
	struct evhttp_request *request = call->request;
	size_t length = evbuffer_get_length(reply_body(call));

	if (type)
		reply_header(call, "Content-Type", "%s", type);
	else if (length)
		reply_header(call, "Content-Type", MEDIA_DATA "+%s",
			     call->format == LYD_XML ? "xml" : "json");
	reply_header(call, "Cache-Control", "no-cache");
	reply_header(call, "X-Content-Type-Options", "nosniff");
	/* evhttp would send the body, and the client take it for the start of the next reply. */
	if (call->method == EVHTTP_REQ_HEAD && length) {
		reply_header(call, "Content-Length", "%zu", length);
		evbuffer_drain(reply_body(call), length);
	}
	call_free(call);
	evhttp_send_reply(request, status, NULL, NULL);
}

char *reply_url(const struct restconf_call *call, const char *path, const char *more)
{
	const char *host = call_header(call, "Host");
	char *url;

	for (const char *at = host; host && *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(".-_:[]", *at))
			host = NULL;
	if (asprintf(&url, "%s://%s%s%s", call->gate->scheme, host ? host : "localhost", path,
		     more) < 0)
		return NULL;
	return url;
}

int print_tree(struct evbuffer *out, const struct lyd_node *tree, LYD_FORMAT format,
	       uint32_t options)
{
	char *text = NULL;
	size_t length = 0;
	/* libyang's own memory output grows by what it needs, which makes it copy all the time. */
	FILE *file = open_memstream(&text, &length);

	if (!file)
		return -ENOMEM;
	bool failed = lyd_print_file(file, tree, format, options);

	failed |= fclose(file) || evbuffer_add(out, text, length);
	free(text);
	return failed ? -ENOMEM : 0;
}

static const char *namespace_of(const struct ly_ctx *yang, const char *name, size_t length)
{
	const struct lys_module *module;

	for (uint32_t i = 0; (module = ly_ctx_get_module_iter(yang, &i));)
		if (strlen(module->name) == length && !strncmp(module->name, name, length))
			return module->ns;
	return NULL;
}

/* In XML every name of an instance identifier has a prefix. The module's name serves as one. */
static void add_xml_path(xmlNode *element, const struct ly_ctx *yang, const char *path)
{
	char module[128] = "", quote = 0;

	for (const char *at = path; *at; at++) {
		xmlNodeAddContentLen(element, BAD_CAST at, 1);
		if (quote ? *at == quote : *at == '\'' || *at == '"')
			quote = (char)(quote ? 0 : *at);
		if (quote || (*at != '/' && *at != '[') || !isalpha((unsigned char)at[1]))
			continue;
		size_t length = strcspn(at + 1, ":/[=");
		const char *uri = at[1 + length] == ':' ? namespace_of(yang, at + 1, length) : NULL;

		if (uri) {
			snprintf(module, sizeof(module), "%.*s", (int)length, at + 1);
			xmlNewNs(element, BAD_CAST uri, BAD_CAST module);
		} else if (*module) {
			xmlNodeAddContent(element, BAD_CAST module);
			xmlNodeAddContent(element, BAD_CAST ":");
		}
	}
}

static void add_xml(xmlNode *parent, const struct ly_ctx *yang, const char *name,
		    struct json_object *value);

static void fill_xml(xmlNode *element, const struct ly_ctx *yang, struct json_object *value)
{
	if (json_object_is_type(value, json_type_object)) {
		json_object_object_foreach(value, name, member)
			add_xml(element, yang, name, member);
	} else if (xmlStrEqual(element->name, BAD_CAST "error-path")) {
		add_xml_path(element, yang, json_object_get_string(value));
	} else if (value) {
		xmlNodeAddContent(element, BAD_CAST json_object_get_string(value));
	}
}

static void add_xml(xmlNode *parent, const struct ly_ctx *yang, const char *name,
		    struct json_object *value)
{
	if (json_object_is_type(value, json_type_array)) {
		for (size_t i = 0; i < json_object_array_length(value); i++)
			add_xml(parent, yang, name, json_object_array_get_idx(value, i));
		return;
	}
	const char *colon = strchr(name, ':');
	xmlNode *element = xmlNewChild(parent, NULL, BAD_CAST(colon ? colon + 1 : name), NULL);

	if (!element)
		return;
	if (colon)
		xmlNewNs(element, BAD_CAST namespace_of(yang, name, (size_t)(colon - name)), NULL);
	fill_xml(element, yang, value);
}

static void write_xml(struct restconf_call *call, const char *module, const char *name,
		      struct json_object *content)
{
	xmlNode *root = xmlNewNode(NULL, BAD_CAST name);
	xmlBuffer *buffer = xmlBufferCreate();
	char uri[128];

	snprintf(uri, sizeof(uri), IETF_NAMESPACE("%s"), module);
	if (root && buffer) {
		xmlNewNs(root, BAD_CAST uri, NULL);
		fill_xml(root, call->server->yang, content);
		xmlNodeDump(buffer, NULL, root, 0, 1);
		evbuffer_add_printf(reply_body(call), "%s\n", xmlBufferContent(buffer));
	}
	xmlBufferFree(buffer);
	xmlFreeNode(root);
}

void reply_document(struct restconf_call *call, int status, const char *module, const char *name,
		    struct json_object *content)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;

	if (call->format == LYD_XML)
		write_xml(call, module, name, content);
	else
		evbuffer_add_printf(reply_body(call), "{\"%s:%s\": %s}\n", module, name,
				    json_object_to_json_string_ext(content, style));
	json_object_put(content);
	reply_send(call, status, NULL);
}

/* Adds a member to an object, which is made if NULL, and returns the object. */
static struct json_object *with(struct json_object *object, const char *name,
				struct json_object *value)
{
	if (!object)
		object = json_object_new_object();
	if (!object || json_object_object_add(object, name, value))
		json_object_put(value);
	return object;
}

static struct json_object *with_text(struct json_object *object, const char *name, const char *text)
{
	return with(object, name, json_object_new_string(text));
}

static struct json_object *list_of(struct json_object *entry)
{
	struct json_object *list = json_object_new_array();

	if (!list || json_object_array_add(list, entry))
		json_object_put(entry);
	return list;
}

static struct json_object *describe_fault(const struct fault *fault)
{
	struct json_object *error = with_text(NULL, "error-type", errors[fault->error].type);

	error = with_text(error, "error-tag", errors[fault->error].tag);
	if (fault->path[0] == '/')
		error = with_text(error, "error-path", fault->path);
	return with(NULL, "error", list_of(with_text(error, "error-message", fault->message)));
}

static void reply_patch_status(struct restconf_call *call, int status, const char *name,
			       struct json_object *outcome)
{
	reply_document(call, status, "ietf-yang-patch", "yang-patch-status",
		       with(with_text(NULL, "patch-id", call->patch_id), name, outcome));
}

void reply_patch_done(struct restconf_call *call)
{
	reply_patch_status(call, HTTP_OK, "ok", list_of(NULL));
}

void reply_fault(struct restconf_call *call)
{
	if (!call->request) {
		call_free(call);
		return;
	}
	int status = errors[call->fault.error].status;
	struct json_object *found = describe_fault(&call->fault);

	evbuffer_drain(reply_body(call), evbuffer_get_length(reply_body(call)));
	if (call->fault.error == RESTCONF_UNAUTHENTICATED)
		reply_header(call, "WWW-Authenticate",
			     "Basic realm=\"restconf\", charset=\"UTF-8\"");
	if (call->fault.error == RESTCONF_BUSY)
		reply_header(call, "Retry-After", "1");
	if (call->edit_id) {
		struct json_object *edit = with_text(NULL, "edit-id", call->edit_id);

		reply_patch_status(call, status, "edit-status",
				   with(NULL, "edit", list_of(with(edit, "errors", found))));
	} else if (call->patch_id) {
		reply_patch_status(call, status, "errors", found);
	} else {
		reply_document(call, status, "ietf-restconf", "errors", found);
	}
}
