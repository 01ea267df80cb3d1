/* A change of configuration: validated whole, then stored, and only then applied. */
#pragma once

#include "fabricmgr/diff.h"
#include "fabricmgr/manager.h"

struct change {
	struct manager *manager;
	struct restconf_call *call;   /* NULL for the first configuration */
	const struct lyd_node *input; /* of the operation; NULL for an edit of the data */
	struct lyd_node *tree;	      /* the candidate */
	struct lyd_node *output;      /* NULL, or it is given the differences and their impact */
	char how[48];		      /* starts its line in the history */
	bool spare_owned;	      /* refuses to cut a pod that has an owner */
	bool without_links;	      /* `tree` has none: they stay as they are */

	struct plan plan; /* it has no routes of its own if only pods change */
	struct diff diff;
	struct fabric_error error;

	void (*done)(struct change *change, int err);
	struct store_write write;
	char summary[DIFF_SUMMARY_MAX + 64];
	char *text, *links_text, *secrets_text;
	struct json_object *memberships;
	struct link_status *statuses;
};

/* Loads the running configuration, after storing the file `seed`, if set, in an empty store. */
int change_load(struct manager *manager, const char *seed);
void change_unload(struct manager *manager);

/* NULL if out of memory. One change at a time goes from its draft to its end. */
struct change *change_new(struct manager *manager, struct restconf_call *call, const char *how);
/* Frees its tree and output too. */
void change_free(struct change *change);

/*
 * The running configuration for a change that is `without_links`: they would be most of the work
 * of copying, validating and printing. Returns 0 or -ENOMEM; the caller frees the tree either way.
 */
int change_copy_without_links(const struct manager *manager, struct lyd_node **tree);
/* Validates and compares. Returns 0, or a negative errno with `error` set. */
int change_prepare(struct change *change);
/*
 * Stores and applies a prepared change, if it differs, and calls `done`, now or later. After one
 * that did differ, `plan` has the fabric that was running before.
 */
void change_commit(struct change *change, void (*done)(struct change *change, int err));

/* The text of a stored revision; revision 0 is the empty fabric. -ENOENT if it is not kept. */
int change_recall(struct manager *manager, uint32_t revision, char **text,
		  struct fabric_error *error);
