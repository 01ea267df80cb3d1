/*
 * The messages of the type "contexts": an endpoint's claims go up and offers come down, and a
 * switch is given trees. None of it is in the slice, so none costs new tables or a write to disk.
 */
#pragma once

#include "ttpd/daemon.h"

/* NULL if out of memory. */
struct context_link *context_link_create(struct daemon *daemon);
void context_link_destroy(struct context_link *link);

/* Fills an object with all that the node holds, for a hello. */
void context_link_report(struct context_link *link, struct json_object *report);
/* Takes a row that has changed, or NULL for one that has gone, and soon tells the manager. */
void context_link_tell(struct context_link *link, const char *table, uint16_t service,
		       struct json_object *row);
void context_link_take(struct context_link *link, struct json_object *message);
unsigned context_link_tree_count(const struct context_link *link);
/* Call it once new tables have replaced `old`. */
void context_link_review(struct context_link *link, const struct tables *old);
