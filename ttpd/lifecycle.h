/* The daemon as a service: readiness, the watchdog, reloads and restarts. */
#pragma once

#include "ttpd/daemon.h"

/* Call it once the daemon serves. Returns 0 or -ENOMEM. */
int lifecycle_start(struct daemon *daemon);
void lifecycle_stop(struct daemon *daemon);

/* Reads the settings and any slice file again. What is bad leaves the old in force. */
void lifecycle_reload(struct daemon *daemon);

/* What only a restart would bring into force, or NULL. */
const char *lifecycle_pending_restart(const struct daemon *daemon);

/*
 * Stops the daemon so that systemd starts it again, unless anybody's data would suffer: then it
 * returns NULL, with the cause. No application can attach in between.
 */
struct json_object *lifecycle_restart(struct daemon *daemon, struct json_error *error);
/* Leaves or removes the file by which libttp knows that a daemon is about to come back. */
void lifecycle_mark_restart(bool under_way);
