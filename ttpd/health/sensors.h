/* What the NICs themselves count and measure. */
#pragma once

#include "ttpd/daemon.h"
#include "xdp/diagnostics.h"

struct sensors;

/* NULL if memory is short. */
struct sensors *sensors_create(struct daemon *daemon);
void sensors_destroy(struct sensors *sensors);

/*
 * While a neighbour suspects a link, keeps the worker told of what that port's NIC has dropped
 * for lack of buffers. No XDP program sees such frames, and they are not the cable's fault.
 */
void sensors_watch_overruns(struct sensors *sensors);
/* Adds `nic` to a port's row, if there is anything to say. */
void sensors_describe(const struct sensors *sensors, unsigned number, struct json_object *row);
/* Adds `nic` to a port's training: the change from the last reading before it, up to its end. */
void sensors_describe_training(struct sensors *sensors, unsigned number,
			       const struct health *health, struct json_object *training);

/* Asks the port's driver now. */
struct nic_errors sensors_read_errors(const struct daemon *daemon, unsigned number);
