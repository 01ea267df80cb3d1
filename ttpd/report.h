/* The daemon's state as JSON. The caller puts each result. */
#pragma once

#include "ttpd/daemon.h"

/* The "ports" table of docs/manager-protocol.md. */
struct json_object *report_ports(struct daemon *daemon);
/* The answers of the control socket, as docs/ttpd.md has them. NULL without memory. */
struct json_object *report_stats(struct daemon *daemon);
struct json_object *report_connections(struct daemon *daemon);
