#include "fabricmgr/requests.h"

#include <stdio.h>

#include "common/channel.h"
#include "fabricmgr/connection.h"

void request_send(struct request *request, struct node *node, const char *method,
		  struct json_object *params)
{
	struct json_object *message = channel_message("request");

	*request = (struct request){ .id = ++node->last_request };
	json_set_uint(message, "id", request->id);
	json_set_string(message, "method", method);
	if (!message || json_object_object_add(message, "params", params))
		json_object_put(params);
	const char *text = message ? json_print(message) : NULL;

	if (text) {
		request->pending = true;
		list_append(&node->requests, &request->in_node);
		connection_send(node->connection, text);
	} else {
		snprintf(request->error, sizeof(request->error), "the manager is out of memory");
	}
	json_object_put(message);
}

void request_cancel(struct request *request)
{
	if (request->pending)
		list_remove(&request->in_node);
	request->pending = false;
}

/* A reply to a request that was cancelled is no fault. */
void requests_take_reply(struct node *node, struct json_object *reply, struct json_error *error)
{
	uint64_t id = json_need_uint(reply, "id", 0, UINT64_MAX, error);

	list_for_each(request, &node->requests, struct request, in_node) {
		if (request->id != id)
			continue;
		report_text(request->error, sizeof(request->error), reply, "error", error);
		if (request->take && !*request->error)
			request->take(request, json_get(reply, "result", json_type_object, error),
				      error);
		request_cancel(request);
	}
}

void requests_fail(struct node *node)
{
	list_for_each(request, &node->requests, struct request, in_node) {
		snprintf(request->error, sizeof(request->error), "it has disconnected");
		request_cancel(request);
	}
}
