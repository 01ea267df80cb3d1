/* Lists of names, written as the ranges that commands also take: gpu[01-64,70],ingest1 */
#pragma once

#include <json-c/json.h>

/* `names` is an array of strings, which gets sorted, or NULL. The text lasts until the next call.
 */
const char *names_fold(struct json_object *names);
/* The names that the arguments stand for, as an array. NULL once it has reported an error. */
struct json_object *names_expand(char **arguments);
