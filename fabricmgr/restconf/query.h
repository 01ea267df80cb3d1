/* Query parameters (RFC 8040 section 4.8). */
#pragma once

#include "fabricmgr/restconf/fault.h"

#define QUERY_FIELDS_MAX 128

enum query_parameter {
	QUERY_CONTENT = 1 << 0,
	QUERY_DEPTH = 1 << 1,
	QUERY_FIELDS = 1 << 2,
	QUERY_DEFAULTS = 1 << 3,
	QUERY_INSERT = 1 << 4,
	QUERY_POINT = 1 << 5,
};

#define QUERY_FOR_READING  (QUERY_CONTENT | QUERY_DEPTH | QUERY_FIELDS | QUERY_DEFAULTS)
#define QUERY_FOR_CREATING (QUERY_INSERT | QUERY_POINT)

enum content {
	CONTENT_ALL,
	CONTENT_CONFIG,
	CONTENT_NONCONFIG
};
enum defaults {
	DEFAULTS_EXPLICIT,
	DEFAULTS_TRIM,
	DEFAULTS_ALL,
	DEFAULTS_ALL_TAGGED
};
enum insert {
	INSERT_UNSAID,
	INSERT_FIRST,
	INSERT_LAST,
	INSERT_BEFORE,
	INSERT_AFTER
};

struct query {
	enum content content;
	enum defaults defaults;
	enum insert insert;
	unsigned depth;		    /* UINT_MAX for no limit */
	const char *fields, *point; /* decoded, or NULL */
	char *text;		    /* holds those two */
};

/* `text` may be NULL. `allowed` is a set of query_parameter. Needs query_free() in any case. */
int query_parse(struct query *query, const char *text, unsigned allowed, struct fault *fault);
void query_free(struct query *query);
/* INSERT_UNSAID if the word is none of "first", "last", "before" and "after". */
enum insert query_insert(const char *word);

/* The schema nodes that a "fields" parameter names. */
struct fields {
	unsigned count;
	const struct lysc_node *nodes[QUERY_FIELDS_MAX];
};

/* `target` is NULL for the datastore. */
int fields_parse(struct fields *fields, const struct ly_ctx *yang, const struct lysc_node *target,
		 const char *text, struct fault *fault);
bool fields_name(const struct fields *fields, const struct lysc_node *schema);
/* Whether a named node lies below `schema`. */
bool fields_below(const struct fields *fields, const struct lysc_node *schema);
