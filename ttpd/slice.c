#include "ttpd/slice.h"

#include <errno.h>

#include "common/channel.h"
#include "common/util.h"

static void merge_tables(struct json_object *into, struct json_object *from,
			 struct json_error *error)
{
	if (!from)
		return;
	json_object_object_foreach(from, name, unchecked) {
		struct json_object *rows = json_need(from, name, json_type_object, error);
		struct json_object *table = json_object_object_get(into, name);

		(void)unchecked;
		if (!rows)
			return;
		table = table ? table : json_set_object(into, name);
		json_object_object_foreach(rows, key, row) {
			if (row)
				json_object_object_add(table, key, json_object_get(row));
			else
				json_object_object_del(table, key);
		}
	}
}

struct json_object *slice_merge(struct json_object *current, struct json_object *message,
				struct json_error *error)
{
	if (strcmp(json_get_string(message, "type", NAME_MAX, "", error), "slice") != 0)
		json_fail(error, "this is not a slice; `ttpcli config slice` writes one");

	uint64_t version = json_need_uint(message, "version", 1, UINT32_MAX, error);
	uint64_t base = json_get_count(message, "base", error);

	if (version != MANAGER_PROTOCOL_VERSION)
		json_fail(error, "the slice has version %u, and this ttpd reads version %d",
			  (unsigned)version, MANAGER_PROTOCOL_VERSION);
	if (base && base != json_get_count(current, "generation", error))
		json_fail(error, "the slice changes generation %ju, which this node does not have",
			  (uintmax_t)base);

	struct json_object *full = channel_message("slice");

	json_set_uint(full, "version", version);
	json_set_string(full, "store", json_get_string(message, "store", NODE_NAME_MAX, "", error));
	json_set_uint(full, "epoch", json_get_count(message, "epoch", error));
	json_set_uint(full, "generation", json_get_count(message, "generation", error));
	json_set_uint(full, "base", 0);

	struct json_object *tables = json_set_object(full, "tables");

	if (base)
		merge_tables(tables, json_object_object_get(current, "tables"), error);
	merge_tables(tables, json_get(message, "tables", json_type_object, error), error);
	if (!json_failed(error))
		return full;
	json_object_put(full);
	return NULL;
}

int slice_read_file(const char *path, struct json_object **slice, struct json_error *error)
{
	struct json_object *message;
	int err = json_read_file(path, 4 * MANAGER_TO_NODE_MAX, &message, error);

	if (err)
		return err;
	*slice = slice_merge(NULL, message, error);
	json_object_put(message);
	return *slice ? 0 : -EINVAL;
}
