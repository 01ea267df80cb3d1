/* Invokes an rpc or an action (RFC 8040 section 3.6). */
#include <errno.h>
#include <string.h>

#include "fabricmgr/restconf/body.h"
#include "fabricmgr/restconf/call.h"

static int read_input(struct restconf_call *call)
{
	const struct lyd_node *probe = path_probe(&call->path, call->path.length);
	const struct lys_module *module = probe->schema->module;
	struct part input;
	struct body body;

	if (!evbuffer_get_length(evhttp_request_get_input_buffer(call->request)))
		return lyd_dup_single(probe, NULL, LYD_DUP_WITH_PARENTS, &call->input)
			       ? fault_no_memory(&call->fault)
			       : 0;
	if (body_read(&body, call, MEDIA_DATA))
		return -EINVAL;

	bool failed = part_unwrap(body_top(&body), module->name, module->ns, "input", &input) ||
		      part_refuse_repeats(input, probe->schema) ||
		      part_parse_input(input, probe, &call->input);

	body_free(&body);
	return failed ? -EINVAL : 0;
}

static void operation_run(struct restconf_call *call)
{
	const struct restconf_backend *backend = &call->server->backend;
	int err = read_input(call);

	if (!err && lyd_validate_op(call->input, backend->running(backend->context).tree,
				    LYD_TYPE_RPC_YANG, NULL))
		err = fault_from_yang(&call->fault, call->server->yang);
	if (err)
		reply_fault(call);
	else
		backend->operation(backend->context, call, call->input);
}

static void operation_edit(struct restconf_call *call)
{
	if (condition_check(call, true))
		reply_fault(call);
	else
		operation_run(call);
}

void operation_serve(struct restconf_call *call)
{
	const struct restconf_backend *backend = &call->server->backend;
	const struct lysc_node *schema = path_schema(&call->path);
	const char *refusal = call->gate->refuse_operation(call->role, schema);

	if (refusal)
		restconf_fail(call, RESTCONF_ACCESS_DENIED, NULL, "%s", refusal);
	else if (backend->is_edit && backend->is_edit(schema))
		edit_enqueue(call, operation_edit);
	else
		operation_run(call);
}

void operation_done(struct restconf_call *call, const struct lyd_node *output)
{
	struct evbuffer *body = reply_body(call);

	if (!lyd_child(output)) {
		reply_send(call, HTTP_NOCONTENT, NULL);
		return;
	}
	const struct lys_module *module = output->schema->module;
	const char *name = output->schema->name;
	struct evbuffer *printed = evbuffer_new();
	bool xml = call->format == LYD_XML;

	if (!printed || print_tree(printed, output, call->format, LYD_PRINT_SHRINK)) {
		if (printed)
			evbuffer_free(printed);
		fault_no_memory(&call->fault);
		reply_fault(call);
		return;
	}
	/* The text is {"MODULE:NAME"... or <NAME...</NAME>, and RESTCONF wants "output" for NAME.
	 */
	evbuffer_drain(printed, (xml ? 1 : strlen(module->name) + 3) + strlen(name));
	if (xml) {
		evbuffer_add_printf(body, "<output");
		evbuffer_remove_buffer(printed, body,
				       evbuffer_get_length(printed) - strlen(name) - 1);
		evbuffer_add_printf(body, "output>\n");
	} else {
		evbuffer_add_printf(body, "{\"%s:output", module->name);
		evbuffer_add_buffer(body, printed);
		evbuffer_add_printf(body, "\n");
	}
	evbuffer_free(printed);
	reply_send(call, HTTP_OK, NULL);
}
