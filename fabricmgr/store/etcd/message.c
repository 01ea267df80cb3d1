#include "fabricmgr/store/etcd/message.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

/* A request that lacks a member might be carried out all the same, so none is ever left out. */
static void set_bytes(struct json_object *message, const char *name, const void *bytes,
		      size_t length)
{
	unsigned char *text = malloc(length / 3 * 4 + 5);

	if (!text)
		abort();
	EVP_EncodeBlock(text, bytes, (int)length);
	json_set_string(message, name, (const char *)text);
	free(text);
}

static int get_bytes(struct json_object *message, const char *name, char **bytes, size_t *length)
{
	const char *text = json_object_get_string(json_object_object_get(message, name));
	size_t size = text ? strlen(text) : 0;

	*bytes = malloc(size / 4 * 3 + 1);
	if (!*bytes)
		return -ENOMEM;
	int decoded = size % 4 ? -1
		      : size ? EVP_DecodeBlock((unsigned char *)*bytes, (const unsigned char *)text,
					       (int)size)
			     : 0;

	if (decoded > 0)
		decoded -= (text[size - 1] == '=') + (text[size - 2] == '=');
	if (decoded < 0)
		return -EBADMSG;
	*length = (size_t)decoded;
	(*bytes)[decoded] = '\0';
	return 0;
}

void message_set_number(struct json_object *message, const char *name, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%ju", (uintmax_t)number);
	json_set_string(message, name, text);
}

uint64_t message_number(struct json_object *message, const char *name)
{
	return (uint64_t)json_object_get_int64(json_object_object_get(message, name));
}

uint64_t message_revision(struct json_object *reply)
{
	return message_number(json_object_object_get(reply, "header"), "revision");
}

struct json_object *range_new(const struct gateway *gateway, const char *key)
{
	struct json_object *range = json_object_new_object();
	char whole[ETCD_PREFIX_MAX + 1 + ETCD_KEY_MAX];

	snprintf(whole, sizeof(whole), "%s%s", gateway_prefix(gateway), key);
	size_t length = strlen(whole);

	set_bytes(range, "key", whole, length);
	if (whole[length - 1] == '/') {
		whole[length - 1]++;
		set_bytes(range, "range_end", whole, length);
	}
	return range;
}

struct txn txn_new(struct gateway *gateway)
{
	struct txn txn = { gateway, json_object_new_object() };

	json_set_array(txn.request, "compare");
	json_set_array(txn.request, "success");
	json_set_array(txn.request, "failure");
	return txn;
}

static struct json_object *add_condition(struct txn *txn, const char *key, const char *target)
{
	struct json_object *condition = range_new(txn->gateway, key);

	json_set_string(condition, "target", target);
	json_set_string(condition, "result", "EQUAL");
	json_object_array_add(json_object_object_get(txn->request, "compare"), condition);
	return condition;
}

void txn_if_version(struct txn *txn, const char *key, uint64_t version)
{
	message_set_number(add_condition(txn, key, "MOD"), "mod_revision", version);
}

void txn_if_value(struct txn *txn, const char *key, const char *value)
{
	set_bytes(add_condition(txn, key, "VALUE"), "value", value, strlen(value));
}

static struct json_object *add_operation(struct txn *txn, const char *branch, const char *kind,
					 const char *key)
{
	struct json_object *operation = range_new(txn->gateway, key);

	json_object_object_add(json_append_object(json_object_object_get(txn->request, branch)),
			       kind, operation);
	return operation;
}

void txn_put(struct txn *txn, const char *key, const void *value, size_t length, uint64_t lease)
{
	struct json_object *put = add_operation(txn, "success", "request_put", key);

	set_bytes(put, "value", value, length);
	message_set_number(put, "lease", lease);
}

void txn_delete(struct txn *txn, const char *key)
{
	add_operation(txn, "success", "request_delete_range", key);
}

void txn_get(struct txn *txn, const char *key, uint64_t revision)
{
	message_set_number(add_operation(txn, "success", "request_range", key), "revision",
			   revision);
}

void txn_else_get(struct txn *txn, const char *key)
{
	add_operation(txn, "failure", "request_range", key);
}

int txn_run(struct txn *txn, const struct gateway_pace *pace, struct json_object **reply)
{
	return gateway_call(txn->gateway, "kv/txn", txn->request, pace, reply);
}

bool txn_succeeded(struct json_object *reply)
{
	return json_flag(reply, "succeeded");
}

static struct json_object *element(struct json_object *message, const char *list, size_t index)
{
	struct json_object *array = json_object_object_get(message, list);

	return json_object_is_type(array, json_type_array) ? json_object_array_get_idx(array, index)
							   : NULL;
}

struct json_object *txn_range(struct json_object *reply, size_t index)
{
	return json_object_object_get(element(reply, "responses", index), "response_range");
}

size_t range_length(struct json_object *range)
{
	struct json_object *pairs = json_object_object_get(range, "kvs");

	return json_object_is_type(pairs, json_type_array) ? json_object_array_length(pairs) : 0;
}

int range_pair(const struct gateway *gateway, struct json_object *range, size_t index,
	       struct pair *pair)
{
	struct json_object *encoded = element(range, "kvs", index);
	size_t skipped = strlen(gateway_prefix(gateway)), length = 0;

	*pair = (struct pair){ .version = message_number(encoded, "mod_revision") };
	int err = get_bytes(encoded, "key", &pair->key, &length);

	if (!err && (length < skipped || length - skipped >= ETCD_KEY_MAX))
		err = -EBADMSG;
	if (!err) {
		memmove(pair->key, pair->key + skipped, length - skipped + 1);
		err = get_bytes(encoded, "value", &pair->value, &pair->length);
	}
	if (err)
		pair_free(pair);
	return err;
}

void pair_free(struct pair *pair)
{
	free(pair->key);
	free(pair->value);
	*pair = (struct pair){ 0 };
}
