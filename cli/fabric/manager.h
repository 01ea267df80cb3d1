/* How commands reach the manager. Whatever fails here has been reported. */
#pragma once

#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/fabric/client.h"
#include "cli/table.h"
#include "common/json.h"

#define MANAGER_COMMAND (COMMAND_JSON | COMMAND_REMOTE)

#define TIMEOUT_OPTION                                                               \
	{                                                                            \
		"timeout", "S", "How long to wait for nodes to apply the change (5)" \
	}

/* Declares `item`. A list that is absent is empty. */
#define json_for_each(item, list)                                                              \
	for (size_t item##_at = 0; item##_at < json_length(list); item##_at++)                 \
		for (struct json_object * (item) = json_object_array_get_idx(list, item##_at); \
		     item; (item) = NULL)

static inline struct json_object *member_of(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static inline const char *name_of(struct json_object *entry)
{
	return json_text(entry, "name", "");
}

/* Returns the exit status. The client needs client_close() only after CLI_OK. */
int manager_open(const struct cli *cli, struct client *client);
/* One request each, as client_get() and client_invoke(). NULL on failure. */
struct json_object *manager_get(const struct cli *cli, const char *path);
struct json_object *manager_invoke(const struct cli *cli, const char *operation,
				   struct json_object *input);

/* Prints a reply as JSON or through `print`, and frees it. NULL gives CLI_FAILED. */
int manager_show(const struct cli *cli, struct json_object *reply,
		 int (*print)(struct json_object *reply));
/* Frees a reply, and returns its list of that name, empty if absent. NULL gives NULL. */
struct json_object *take_list(struct json_object *reply, const char *name);
/* The entry with this name. If there is none, says so, with the name that was probably meant. */
struct json_object *find_entry(struct json_object *list, const char *kind, const char *name);
/* Sorts entries by name, with gpu9 before gpu10, and returns the list. */
struct json_object *sort_by_name(struct json_object *list);

/* Reads a password from a file, TTP_PASSWORD or the terminal. The caller frees it. */
char *read_password(const char *file, bool confirm);
