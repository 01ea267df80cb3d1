/* What every command that changes the fabric shares: its deadline, and its report. */
#pragma once

#include "cli/fabric/manager.h"

/* A new input for an operation, with --timeout and --dry-run. NULL after wrong usage. */
struct json_object *outcome_input(const struct cli *cli);
/* Prints and frees an operation's output, which is NULL if it failed. Returns the exit status. */
int outcome_report(const struct cli *cli, struct json_object *outcome, bool dry_run);

/* Edits to the configuration, and what they will have done. */
struct edits {
	struct json_object *patch, *changes;
};

/* `kind` is "node" or "link". The first two take `entry`; `detail` says what it changes. */
void edits_create(struct edits *edits, const char *kind, struct json_object *entry);
void edits_merge(struct edits *edits, const char *kind, struct json_object *entry,
		 const char *detail);
void edits_delete(struct edits *edits, const char *kind, const char *name);

/* Fills in the edits, given the running configuration. Returns the exit status. */
typedef int edits_plan(const struct cli *cli, char **argv, struct json_object *fabric,
		       struct edits *edits);
/* Plans and commits, again if somebody else came first; then waits for the nodes and reports. */
int edits_run(const struct cli *cli, char **argv, edits_plan *plan);
