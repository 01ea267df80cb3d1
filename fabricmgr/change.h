/* A change of configuration: validated whole, then stored, and only then applied. */
#pragma once

#include "fabricmgr/diff.h"
#include "fabricmgr/manager.h"

/* Start it zeroed but for the first four members, and end it with change_free(). */
struct change {
	struct lyd_node *tree;	 /* the candidate */
	struct lyd_node *output; /* NULL, or it is given the changes and their impact */
	char how[48];		 /* starts its line in the history */
	bool spare_owned;	 /* refuses to cut a pod that has an owner */

	struct plan plan; /* it has no routes of its own if only pods change */
	struct diff diff;
	struct fabric_error error;
};

/* Loads the running configuration, after storing the file `seed`, if set, in an empty store. */
int change_load(struct manager *manager, const char *seed);
void change_unload(struct manager *manager);

/* Returns 0, or a negative errno with `error` set. */
int change_prepare(struct manager *manager, struct change *change);
/*
 * The same, for a change that is prepared and differs. Afterwards `tree` and `plan` are what was
 * running before.
 */
int change_commit(struct manager *manager, struct change *change, const char *user);
void change_free(struct change *change);

/* A copy of the running fabric container, to edit. NULL if out of memory. */
struct lyd_node *change_draft(const struct manager *manager);
/* The text of a stored revision; revision 0 is the empty fabric. -ENOENT if it is not kept. */
int change_recall(struct manager *manager, uint32_t revision, char **text,
		  struct fabric_error *error);
