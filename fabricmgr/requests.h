/* Requests of the manager protocol to nodes, and their replies. */
#pragma once

#include "fabricmgr/nodes.h"

/* Zeroed, it is not pending. */
struct request {
	bool pending;
	char error[JSON_ERROR_MAX]; /* why it failed, or empty */
	/* If set after request_send(), it is lent the result of one that succeeds. */
	void (*take)(struct request *request, struct json_object *result, struct json_error *error);

	uint64_t id;
	struct list in_node;
};

/* Takes `params`. The node must be connected. The request is lent while it is pending. */
void request_send(struct request *request, struct node *node, const char *method,
		  struct json_object *params);
void request_cancel(struct request *request);

void requests_take_reply(struct node *node, struct json_object *reply, struct json_error *error);
/* Fails those of a node that has left. */
void requests_fail(struct node *node);
