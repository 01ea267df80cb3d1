/*
 * A request's body. A JSON or XML library reads it first, since libyang knows none of RESTCONF's
 * wrappers and overlooks some bad syntax; the parts that are YANG data then go to libyang.
 * Every function that fails sets the call's fault.
 */
#pragma once

#include <json-c/json.h>
#include <libxml/tree.h>

#include "fabricmgr/restconf/fault.h"

struct body {
	const struct ly_ctx *yang;
	struct fault *fault;
	struct json_object *json;
	xmlDoc *xml;
};

/* A JSON object, or an XML element or document: something with named members. */
struct part {
	const struct body *body;
	struct json_object *json;
	xmlNode *xml;
	size_t index; /* for part_next() */
};

/* `media` is the type without its "+json" or "+xml". */
int body_read(struct body *body, struct restconf_call *call, const char *media);
void body_free(struct body *body);
struct part body_top(const struct body *body);

/* Takes the one member that `top` must have. */
int part_unwrap(struct part top, const char *module, const char *uri, const char *name,
		struct part *inside);
/* Refuses members that are not in `names`. Only the one called `list` may be a list. */
int part_allow(struct part part, const char *const names[], const char *list);
bool part_child(struct part part, const char *name, struct part *child);
/* Steps through a list. `entry` starts zeroed. */
bool part_next(struct part part, const char *name, struct part *entry);
/* The text lives as long as the body. It is NULL if the member is absent and not needed. */
int part_text(struct part part, const char *name, bool needed, const char **text);

/* `parent` is the schema node that the members belong under, or NULL. */
int part_refuse_repeats(struct part part, const struct lysc_node *parent);
/* Parses the members as configuration that belongs under `parent`, and gives them unlinked. */
int part_parse_data(struct part part, const struct lyd_node *parent, struct lyd_node **first,
		    struct fault *fault);
/* Parses the members as the input of the operation that `probe` is, and gives it with parents. */
int part_parse_input(struct part part, const struct lyd_node *probe, struct lyd_node **operation);
