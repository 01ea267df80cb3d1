/* Named network namespaces, as `ip netns` has them, and the tools that set them up. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define NETNS_DIRECTORY "/run/netns"

bool netns_exists(const char *name);

/* Calls the function with this thread in the namespace. Returns its result, or a negative errno. */
int netns_call(const char *name, int (*function)(void *context), void *context);
/* Moves this process in for good, with a /sys to match. Returns 0 or a negative errno. */
int netns_enter(const char *name);

/*
 * A lab writes its run directory into the alias of each namespace's loopback interface. So it
 * finds its own even when its files are gone, and never takes another's for them.
 */
#define NETNS_OWNER_MAX 256
int netns_set_owner(const char *name, const char *owner);
/* Gives "" if it has none. Both return 0 or a negative errno. */
int netns_owner(const char *name, char owner[NETNS_OWNER_MAX]);

/* Commands for one run of a tool. */
struct script {
	enum script_tool {
		SCRIPT_IP,
		SCRIPT_TC,
		SCRIPT_BRIDGE,
		SCRIPT_NFT,
	} tool;
	FILE *lines; /* NULL if it could not be made, which script_run() reports */
};

struct script script_new(enum script_tool tool);
void script_add(struct script *script, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/*
 * Runs the script in a namespace, or here for NULL, and frees it. Reports a failure with the
 * tool's own words, and returns the exit status. If `output` is given, the caller frees it.
 */
int script_run(struct script *script, const char *namespace, char **output);
