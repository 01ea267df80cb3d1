/* Takes a request from its arrival, through the gate, to the resource that it names. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabricmgr/restconf/call.h"

#define READING (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)
#define EDITING (EVHTTP_REQ_POST | EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE)

#define HOST_META "/.well-known/host-meta"

struct restconf *restconf_new(struct event_base *base, struct ly_ctx *yang,
			      const struct restconf_backend *backend)
{
	struct restconf *server = calloc(1, sizeof(*server));

	if (!server)
		return NULL;
	*server = (struct restconf){ .base = base, .yang = yang, .backend = *backend };
	list_init(&server->listeners);
	list_init(&server->calls);
	list_init(&server->pages);
	list_init(&server->streams);
	list_init(&server->edits);
	server->next_edit = evtimer_new(base, edit_run_next, server);
	server->stream_tick = evtimer_new(base, stream_tick, server);
	if (!server->next_edit || !server->stream_tick || discovery_init(yang)) {
		restconf_free(server);
		return NULL;
	}
	return server;
}

void restconf_free(struct restconf *server)
{
	if (!server)
		return;
	listeners_free(server);
	list_for_each(call, &server->calls, struct restconf_call, in_server)
		call_free(call);
	if (server->next_edit)
		event_free(server->next_edit);
	if (server->stream_tick)
		event_free(server->stream_tick);
	free(server);
}

void call_free(struct restconf_call *call)
{
	restconf_end_turn(call);
	if (call->connection)
		connection_set_call(call->connection, NULL);
	list_remove(&call->in_server);
	list_remove(&call->in_queue);
	path_free(&call->path);
	query_free(&call->query);
	lyd_free_all(call->input);
	free(call->created);
	free(call->patch_id);
	free(call->edit_id);
	free(call);
}

void call_orphan(struct restconf_call *call)
{
	/* evhttp either frees the request with its connection, or has detached it for us to free.
	 */
	if (!evhttp_request_get_connection(call->request))
		evhttp_request_free(call->request);
	call->request = NULL;
	call->connection = NULL;
	if (list_linked(&call->in_queue))
		call_free(call);
}

const char *call_header(const struct restconf_call *call, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(call->request), name);
}

bool media_is(const char *header, const char *type)
{
	size_t length = strlen(type);

	return header && !strncasecmp(header, type, length) && strchr(";, \t", header[length]);
}

static bool media_among(const char *header, const char *const types[])
{
	for (; *types; types++)
		if (media_is(header, *types))
			return true;
	return false;
}

/* The weight that an Accept header gives to its most specific match. `types` is in that order. */
static double weight_of(const char *accept, const char *const types[])
{
	for (; *types; types++) {
		for (const char *at = accept; *at; at += strcspn(at, ",")) {
			at += strspn(at, ", \t");
			if (!media_is(at, *types))
				continue;
			const char *q = strstr(at, "q=");

			return q && q < at + strcspn(at, ",") ? strtod(q + 2, NULL) : 1;
		}
	}
	return 0;
}

/* Picks the reply's format. False if the client takes neither. */
static bool negotiate(struct restconf_call *call)
{
	static const char *const xml_bodies[] = { MEDIA_DATA "+xml", MEDIA_PATCH "+xml", NULL };
	static const char *const json_types[] = { (MEDIA_DATA "+json"), "application/json",
						  "application/*", "*/*", NULL };
	static const char *const xml_types[] = { (MEDIA_DATA "+xml"), "application/xml",
						 "application/*", "*/*", NULL };
	const char *accept = call_header(call, "Accept");

	if (!accept || !*accept)
		accept = "*/*";
	double json = weight_of(accept, json_types), xml = weight_of(accept, xml_types);
	bool sent_xml = media_among(call_header(call, "Content-Type"), xml_bodies);

	call->format = xml > json || (xml == json && sent_xml) ? LYD_XML : LYD_JSON;
	return json > 0 || xml > 0;
}

static unsigned data_methods(const struct path *path)
{
	const struct lysc_node *schema = path_schema(path);

	if (!schema)
		return READING | (EDITING & ~EVHTTP_REQ_DELETE);
	if (schema->nodetype & (LYS_RPC | LYS_ACTION))
		return EVHTTP_REQ_POST;
	if (!(schema->flags & LYS_CONFIG_W) || lysc_is_key(schema) || path_is_collection(path))
		return READING;
	if (schema->nodetype & (LYS_CONTAINER | LYS_LIST))
		return READING | EDITING;
	return READING | (EDITING & ~EVHTTP_REQ_POST);
}

static void serve_data(struct restconf_call *call)
{
	if (data_methods(&call->path) == EVHTTP_REQ_POST)
		operation_serve(call);
	else if (call->method & READING)
		read_serve(call);
	else
		edit_serve(call);
}

enum resource_kind {
	RESOURCE_FIXED,	    /* YANG data at one URL */
	RESOURCE_FILES,	    /* with a media type of its own; the handler reads the rest */
	RESOURCE_DATA,	    /* the rest is a data path */
	RESOURCE_OPERATION, /* the rest is an operation's name */
};

static const struct resource {
	const char *prefix;
	enum resource_kind kind;
	void (*serve)(struct restconf_call *call);
	unsigned parameters; /* for reading */
} resources[] = {
	{ HOST_META, RESOURCE_FILES, discovery_host_meta, 0 },
	{ RESTCONF_ROOT, RESOURCE_FIXED, discovery_root, QUERY_DEPTH | QUERY_FIELDS },
	{ RESTCONF_ROOT "/yang-library-version", RESOURCE_FIXED, discovery_library_version, 0 },
	{ RESTCONF_ROOT "/operations", RESOURCE_FIXED, discovery_operations, 0 },
	{ RESTCONF_ROOT "/operations", RESOURCE_OPERATION, operation_serve, 0 },
	{ RESTCONF_DATA, RESOURCE_DATA, serve_data, QUERY_FOR_READING },
	{ RESTCONF_STREAM, RESOURCE_FILES, stream_serve, 0 },
	{ RESTCONF_MODULES, RESOURCE_FILES, discovery_module, 0 },
};

static const struct evhttp_uri *call_uri(const struct restconf_call *call)
{
	return evhttp_request_get_evhttp_uri(call->request);
}

const char *restconf_url_path(const struct restconf_call *call)
{
	const char *path = evhttp_uri_get_path(call_uri(call));

	return path ? path : "";
}

static const struct resource *find_resource(struct restconf_call *call)
{
	static const struct resource page = { "", RESOURCE_FILES, page_serve, 0 };
	const char *path = call->rest = restconf_url_path(call);

	if (page_find(call->server, path))
		return &page;
	for (const struct resource *r = resources; r < resources + ARRAY_SIZE(resources); r++) {
		if (strncmp(path, r->prefix, strlen(r->prefix)) != 0)
			continue;
		call->rest = path + strlen(r->prefix);
		if (!*call->rest ||
		    (*call->rest == '/' && (r->kind != RESOURCE_FIXED || !call->rest[1])))
			return r;
	}
	fault_set(&call->fault, RESTCONF_NOT_FOUND,
		  "there is no such resource; the API starts at " RESTCONF_ROOT);
	return NULL;
}

/* Returns the methods that the resource takes, or a negative errno. */
static int resolve(struct restconf_call *call, const struct resource *resource)
{
	if (resource->kind == RESOURCE_FIXED || resource->kind == RESOURCE_FILES)
		return READING;
	if (path_parse(&call->path, call->server->yang, call->rest, &call->fault))
		return -EINVAL;

	const struct lysc_node *schema = path_schema(&call->path);

	if ((schema && schema->nodetype == LYS_RPC) != (resource->kind == RESOURCE_OPERATION))
		return fault_set(&call->fault, RESTCONF_NOT_FOUND,
				 "data is under " RESTCONF_DATA
				 ", and operations are under " RESTCONF_ROOT "/operations");
	return (int)data_methods(&call->path);
}

static void describe_methods(struct restconf_call *call, unsigned methods)
{
	reply_header(call, "Allow", "OPTIONS%s%s%s%s", methods & READING ? ", GET, HEAD" : "",
		     methods & EVHTTP_REQ_POST ? ", POST" : "",
		     methods & EVHTTP_REQ_PUT ? ", PUT, PATCH" : "",
		     methods & EVHTTP_REQ_DELETE ? ", DELETE" : "");
	if (methods & EVHTTP_REQ_PATCH)
		reply_header(call, "Accept-Patch",
			     MEDIA_DATA "+json, " MEDIA_DATA "+xml, " MEDIA_PATCH
					"+json, " MEDIA_PATCH "+xml");
}

/* A browser adds its stored password or certificate to requests that any page makes. */
static bool from_foreign_page(const struct restconf_call *call)
{
	const char *origin = call_header(call, "Origin"), *host = call_header(call, "Host");
	const char *authority = origin ? strstr(origin, "://") : NULL;

	return origin && (!authority || !host || strcasecmp(authority + 3, host) != 0);
}

static int check_request(struct restconf_call *call, const struct resource *resource,
			 unsigned methods)
{
	unsigned parameters = call->method & READING ? resource->parameters : 0;

	if (!(call->method & methods)) {
		describe_methods(call, methods);
		return fault_set(&call->fault, RESTCONF_BAD_METHOD,
				 "this resource does not take that method; see the Allow header");
	}
	if ((call->method & EDITING) && from_foreign_page(call))
		return fault_set(&call->fault, RESTCONF_ACCESS_DENIED,
				 "a page from another origin may not make changes");
	if (resource->kind != RESOURCE_FILES && !negotiate(call))
		return fault_set(&call->fault, RESTCONF_NOT_ACCEPTABLE,
				 "accept " MEDIA_DATA "+json or " MEDIA_DATA "+xml");
	if ((methods & EVHTTP_REQ_PUT) && (call->method & (EVHTTP_REQ_POST | EVHTTP_REQ_PUT)))
		parameters = QUERY_FOR_CREATING;
	return query_parse(&call->query, evhttp_uri_get_query(call_uri(call)), parameters,
			   &call->fault);
}

/* So that a client can offer only the operations that its user may call. */
static bool may_invoke(const struct restconf_call *call)
{
	const struct lysc_node *schema = path_schema(&call->path);

	return !schema || schema->nodetype != LYS_RPC ||
	       !call->gate->refuse_operation(call->role, schema);
}

static int check_backend(struct restconf_call *call, const struct resource *resource)
{
	const struct restconf_backend *backend = &call->server->backend;
	bool needed = resource->kind == RESOURCE_DATA || resource->kind == RESOURCE_OPERATION ||
		      resource->serve == stream_serve;
	const char *reason =
		needed && backend->unavailable
			? backend->unavailable(backend->context, path_schema(&call->path))
			: NULL;

	return reason ? fault_set(&call->fault, RESTCONF_BUSY, "%s", reason) : 0;
}

static void dispatch(struct restconf_call *call)
{
	ly_err_clean(call->server->yang, NULL);

	const struct resource *resource = find_resource(call);
	int methods = resource ? resolve(call, resource) : -ENOENT;

	if (methods >= 0 && call->method == EVHTTP_REQ_OPTIONS) {
		describe_methods(call, may_invoke(call) ? (unsigned)methods : 0);
		reply_send(call, HTTP_OK, NULL);
	} else if (methods < 0 || check_request(call, resource, (unsigned)methods) ||
		   check_backend(call, resource)) {
		reply_fault(call);
	} else {
		resource->serve(call);
	}
}

void call_begin(struct restconf *server, const struct restconf_gate *gate,
		struct connection *connection, struct evhttp_request *request)
{
	struct restconf_call *call = calloc(1, sizeof(*call));

	if (!call) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
		return;
	}
	call->server = server;
	call->gate = gate;
	call->connection = connection;
	call->request = request;
	call->method = evhttp_request_get_command(request);
	list_append(&server->calls, &call->in_server);
	list_init(&call->in_queue);
	connection_set_call(connection, call);
	negotiate(call);
	/* Clients look for the root before they log in, and it tells them nothing else. */
	if (!strcmp(restconf_url_path(call), HOST_META))
		dispatch(call);
	else
		gate->authenticate(gate->context, call, connection_peer(connection),
				   call_header(call, "Authorization"));
}

void restconf_admit(struct restconf_call *call, const char *user, int role)
{
	snprintf(call->user, sizeof(call->user), "%s", user);
	call->role = role;
	if (call->request)
		dispatch(call);
	else
		call_free(call);
}

const char *restconf_user(const struct restconf_call *call)
{
	return call->user;
}

const struct lysc_node *restconf_target(const struct restconf_call *call)
{
	return path_schema(&call->path);
}

void restconf_done(struct restconf_call *call, struct lyd_node *output)
{
	if (!call->request)
		call_free(call);
	else if (call->input)
		operation_done(call, output);
	else
		edit_done(call);
	lyd_free_all(output);
}

void restconf_fail(struct restconf_call *call, enum restconf_error error, const char *path,
		   const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fault_vset(&call->fault, error, format, args);
	va_end(args);
	fault_set_path(&call->fault, path);
	reply_fault(call);
}

bool call_permit_change(struct restconf_call *call, const struct lyd_node *before,
			const struct lyd_node *candidate)
{
	const char *reason = call->gate->refuse_change(call->role, before, candidate);

	if (reason)
		restconf_fail(call, RESTCONF_ACCESS_DENIED, NULL, "%s", reason);
	return !reason;
}

bool restconf_permit_change(struct restconf_call *call, const struct lyd_node *candidate)
{
	const struct restconf_backend *backend = &call->server->backend;

	return call_permit_change(call, backend->running(backend->context).tree, candidate);
}
