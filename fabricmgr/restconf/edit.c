/* POST, PUT, PATCH and DELETE of data. Edits take turns, each on a copy of the running tree. */
#include <errno.h>
#include <stdlib.h>

#include "fabricmgr/restconf/call.h"
#include "fabricmgr/restconf/change.h"

#define HTTP_CREATED 201

static int apply_body(struct restconf_call *call, struct part body, struct lyd_node **tree)
{
	struct change change = { .target = &call->path,
				 .value = body,
				 .insert = call->query.insert,
				 .point = call->query.point };

	if (call->method == EVHTTP_REQ_POST) {
		change.kind = CHANGE_CREATE;
		call->status = HTTP_CREATED;
		return change_add_child(&change, tree, &call->created, &call->fault);
	}
	change.kind = call->method == EVHTTP_REQ_PUT ? CHANGE_REPLACE : CHANGE_MERGE;
	if (change.kind == CHANGE_REPLACE && !change_target_exists(&call->path, *tree))
		call->status = HTTP_CREATED;
	if (!call->path.length &&
	    part_unwrap(body, "ietf-restconf", IETF_NAMESPACE("ietf-restconf"), "data",
			&change.value))
		return -EINVAL;
	return change_apply(&change, tree, &call->fault);
}

static int apply(struct restconf_call *call, struct lyd_node **tree)
{
	const char *type = call_header(call, "Content-Type");
	struct body body;

	call->status = HTTP_NOCONTENT;
	if (call->method == EVHTTP_REQ_DELETE)
		return change_apply(
			&(struct change){ .kind = CHANGE_DELETE, .target = &call->path }, tree,
			&call->fault);
	if (call->method == EVHTTP_REQ_PATCH &&
	    (media_is(type, MEDIA_PATCH "+json") || media_is(type, MEDIA_PATCH "+xml")))
		return patch_apply(call, tree);
	if (body_read(&body, call, MEDIA_DATA))
		return -EINVAL;

	int err = apply_body(call, body_top(&body), tree);

	body_free(&body);
	return err;
}

/* PATCH and DELETE never bring their target into being. */
static int check_target(struct restconf_call *call, const struct lyd_node *tree)
{
	const struct path *path = &call->path;
	bool exists = change_target_exists(path, tree), missing = false;

	if (call->method == EVHTTP_REQ_DELETE)
		missing = !exists;
	else if (call->method == EVHTTP_REQ_PATCH)
		missing = !exists && !path_find(path, path->length, tree);
	if (missing) {
		fault_set(&call->fault, RESTCONF_NOT_FOUND, "there is no such %s",
			  path_schema(path)->name);
		return fault_at(&call->fault, path_probe(path, path->length));
	}
	return condition_check(call, exists);
}

/* `excerpt` stays NULL unless the backend can do with a part of the running tree. */
static int make_candidate(struct restconf_call *call, struct lyd_node **excerpt,
			  struct lyd_node **candidate)
{
	const struct restconf_backend *backend = &call->server->backend;
	const struct lyd_node *running = backend->running(backend->context).tree;

	if (check_target(call, running))
		return -EINVAL;
	if (backend->excerpt && backend->excerpt(backend->context, restconf_target(call), excerpt))
		return fault_no_memory(&call->fault);
	if (running && lyd_dup_siblings(lyd_first_sibling(*excerpt ? *excerpt : running), NULL,
					LYD_DUP_RECURSIVE | LYD_DUP_WITH_FLAGS, candidate))
		return fault_no_memory(&call->fault);
	return apply(call, candidate);
}

static void edit_run(struct restconf_call *call)
{
	const struct restconf_backend *backend = &call->server->backend;
	struct lyd_node *excerpt = NULL, *candidate = NULL;

	if (make_candidate(call, &excerpt, &candidate)) {
		reply_fault(call);
	} else if (excerpt ? call_permit_change(call, excerpt, candidate)
			   : restconf_permit_change(call, candidate)) {
		backend->commit(backend->context, call, candidate);
		candidate = NULL;
	}
	lyd_free_all(candidate);
	lyd_free_all(excerpt);
}

/* One edit to each turn of the loop, so that readers and nodes are served in between. */
void edit_run_next(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct restconf *server = context;

	if (server->editing || list_empty(&server->edits))
		return;
	struct restconf_call *call = list_first(&server->edits, struct restconf_call, in_queue);

	list_remove(&call->in_queue);
	server->editing = call;
	ly_err_clean(server->yang, NULL);
	call->on_turn(call);
}

void edit_enqueue(struct restconf_call *call, void (*on_turn)(struct restconf_call *call))
{
	call->on_turn = on_turn;
	list_append(&call->server->edits, &call->in_queue);
	evtimer_add(call->server->next_edit, &(struct timeval){ 0 });
}

void restconf_end_turn(struct restconf_call *call)
{
	struct restconf *server = call->server;

	if (server->editing != call)
		return;
	server->editing = NULL;
	evtimer_add(server->next_edit, &(struct timeval){ 0 });
}

void edit_serve(struct restconf_call *call)
{
	const char *refusal = call->gate->refuse_edit(call->role);

	if (refusal)
		restconf_fail(call, RESTCONF_ACCESS_DENIED, NULL, "%s", refusal);
	else
		edit_enqueue(call, edit_run);
}

void edit_done(struct restconf_call *call)
{
	char *location = call->created ? reply_url(call, RESTCONF_DATA, call->created) : NULL;

	if (location)
		reply_header(call, "Location", "%s", location);
	free(location);
	condition_describe(call);
	if (call->patch_id)
		reply_patch_done(call);
	else
		reply_send(call, call->status, NULL);
}
