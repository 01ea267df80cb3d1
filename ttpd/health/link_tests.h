/* The manager's requests that run a link test, as docs/manager-protocol.md has them. */
#pragma once

#include "common/json.h"
#include "ttpd/daemon.h"

/* Each adds to `result`. After an error nothing has been done. */
void link_tests_open(struct daemon *daemon, struct json_object *params, struct json_object *result,
		     struct json_error *error);
void link_tests_send(struct daemon *daemon, struct json_object *params, struct json_object *result,
		     struct json_error *error);
void link_tests_read(struct daemon *daemon, struct json_object *params, struct json_object *result,
		     struct json_error *error);
void link_tests_close(struct daemon *daemon, struct json_object *params, struct json_object *result,
		      struct json_error *error);
