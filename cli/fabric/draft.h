/* A fabric file in the making. It is the object under "ttp-fabric:fabric". */
#pragma once

#include "cli/fabric/config.h"
#include "cli/fabric/manager.h"

/* Appends an entry to the list "pod", "node" or "link", and lends it. */
struct json_object *draft_add(struct json_object *draft, const char *list, const char *name);
/* `end` is "a" or "b". */
void draft_plug(struct json_object *link, const char *end, const char *node, const char *port);
/* Checks the draft, writes it with an entry to a line, and frees it. Returns the exit status. */
int draft_write(const struct cli *cli, struct json_object *draft);
