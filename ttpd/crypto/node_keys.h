/* The control thread's part in encryption: the key file, and what operators are told. */
#pragma once

#include "ttpd/daemon.h"

/* Whether the settings' key file is usable. It logs why not. */
bool node_keys_check(const struct settings *settings);
/*
 * Gives new tables the key file's secrets, if there is one, and makes sure that they can be used.
 * Returns 0 or a negative errno.
 */
int node_keys_complete(struct tables *tables, const struct daemon *daemon,
		       struct json_error *error);
/* Takes the file that the fresh settings name, as it is now. A bad one leaves the old keys. */
void node_keys_reload(struct daemon *daemon, const struct settings *fresh);

void node_keys_log_change(const struct tables *old, const struct tables *new);
/* Adds "encryption". It names secrets only by their ids. */
void node_keys_report(struct json_object *stats, const struct tables *tables);
