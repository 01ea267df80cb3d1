/* The path of a data resource (RFC 8040 section 3.5.3), resolved against the schema. */
#pragma once

#include "fabricmgr/restconf/fault.h"

#define PATH_STEPS_MAX 16
#define PATH_KEYS_MAX  4

/* No steps is the datastore itself. */
struct path {
	unsigned length;
	struct path_step {
		const struct lysc_node *schema;
		/*
		 * The step as a node of a tree that holds only this path, to search and to parse
		 * with: a client's keys never go into an XPath. NULL for a last step that is a
		 * leaf, anydata, or a list or leaf-list without keys.
		 */
		struct lyd_node *probe;
	} steps[PATH_STEPS_MAX];
};

/* `text` is still percent-encoded, and is empty or starts with a slash. */
int path_parse(struct path *path, const struct ly_ctx *yang, const char *text, struct fault *fault);
/* Harmless on a zeroed path and after a failure. */
void path_free(struct path *path);

static inline const struct lysc_node *path_schema(const struct path *path)
{
	return path->length ? path->steps[path->length - 1].schema : NULL;
}

static inline struct lyd_node *path_probe(const struct path *path, unsigned length)
{
	return length ? path->steps[length - 1].probe : NULL;
}

/* Whether it names a whole list or leaf-list instead of one entry. */
bool path_is_collection(const struct path *path);
/* The node that the first `length` steps lead to, or the first entry of a collection. */
struct lyd_node *path_find(const struct path *path, unsigned length, const struct lyd_node *tree);

/* The child of `parent` (NULL for the top) that "name" or "module:name" means. NULL if none. */
const struct lysc_node *path_child(const struct ly_ctx *yang, const struct lysc_node *parent,
				   const char *name, size_t length);
/* Decodes in place. False for a bad escape, or what is no YANG text. A plus stays a plus. */
bool path_decode(char *text);
/* The encoded path of a node, for the caller to free. */
char *path_of(const struct lyd_node *node);
