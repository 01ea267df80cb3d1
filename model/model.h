/* The YANG module ttp-fabric, which is built in, and the way from a file to a checked fabric. */
#pragma once

#include "model/fabric.h"

#define MODEL_MODULE	 "ttp-fabric"
#define MODEL_EMPTY_FILE "{\"" MODEL_MODULE ":fabric\":{}}"
#define FABRIC_FILE_MAX	 ((size_t)16 << 20)

struct ly_ctx;
struct lyd_node;

/* All that most callers need. Returns 0 or a negative errno; see fabric_error_text(). */
int fabric_load(const char *path, struct fabric **fabric, struct fabric_error *error);
/* The same for the text of a file, as text_read_file() gives it. */
int fabric_parse(const char *text, struct fabric **fabric, struct fabric_error *error);

/* NULL if out of memory. libyang is told to keep its errors and print none. */
struct ly_ctx *model_context(void);

/* The text of a file as a tree, whose root is the fabric container. It is not validated yet. */
int model_parse(const struct ly_ctx *yang, const char *text, struct lyd_node **tree,
		struct fabric_error *error);
/*
 * Validates a tree, which may be NULL, and adds its defaults. It stays the caller's. With
 * `links_from`, the tree has no links, and the fabric gets those of that one.
 */
int model_validate(const struct ly_ctx *yang, struct lyd_node **tree,
		   const struct fabric *links_from, struct fabric **fabric,
		   struct fabric_error *error);
/* Both in turn. On failure there is no tree, and the error has its line. */
int model_read(const struct ly_ctx *yang, const char *text, struct lyd_node **tree,
	       struct fabric **fabric, struct fabric_error *error);
/* Sets the error's line from its path, if the text has that. */
void model_locate(const char *text, struct fabric_error *error);

/* A validated tree as a file on one line, which the caller frees. Returns 0 or -ENOMEM. */
int model_print(const struct lyd_node *tree, char **text);

/* The fabric container among the top-level nodes of a validated tree. */
struct lyd_node *model_root(const struct lyd_node *tree);
/* The first child of that name, or NULL. `parent` may be NULL. */
struct lyd_node *model_child(const struct lyd_node *parent, const char *name);
/* The value of a leaf under `parent`; NULL, 0 or false if it is absent. */
const char *model_string(const struct lyd_node *parent, const char *name);
uint32_t model_uint(const struct lyd_node *parent, const char *name);
bool model_bool(const struct lyd_node *parent, const char *name);
/* The entry of the list "pod", "node" or "link" with this name, found by hash, or NULL. */
struct lyd_node *model_entry(const struct lyd_node *root, const char *list, const char *name);

/* Moves libyang's last error into `error`. Returns -EINVAL. */
int model_take_error(const struct ly_ctx *yang, struct fabric_error *error);
