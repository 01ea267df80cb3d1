#include "common/keyring.h"

#include <stdio.h>
#include <string.h>

#include "common/json.h"

static const char digits[] = "0123456789abcdef";

static void read_secret(struct secret *secret, struct json_object *entry, struct json_error *error)
{
	struct json_object *value = json_object_object_get(entry, "secret");
	const char *hex =
		json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
	const size_t length = (size_t)2 * SECRET_SIZE;

	secret->id = (uint32_t)json_need_uint(entry, "id", 1, UINT32_MAX, error);
	if (strlen(hex) != length || strspn(hex, digits) != length) {
		json_fail(error, "a \"secret\" must be %zu hexadecimal digits, in lower case",
			  length);
		return;
	}
	for (size_t i = 0; i < SECRET_SIZE; i++)
		secret->bytes[i] = (uint8_t)((strchr(digits, hex[2 * i]) - digits) << 4 |
					     (strchr(digits, hex[2 * i + 1]) - digits));
}

void keyring_read(struct keyring *ring, struct json_object *row, struct json_error *error)
{
	struct json_object *secrets = json_get(row, "secrets", json_type_array, error);

	*ring = (struct keyring){
		.send = (uint32_t)json_get_uint(row, "send", 0, UINT32_MAX, 0, error),
		.strict = json_get_bool(row, "strict", false, error),
	};
	if (json_length(secrets) > KEYRING_MAX)
		json_fail(error, "there are over %d \"secrets\"", KEYRING_MAX);
	for (size_t i = 0; i < json_length(secrets) && !json_failed(error); i++) {
		read_secret(&ring->secrets[i], json_object_array_get_idx(secrets, i), error);
		if (keyring_find(ring, ring->secrets[i].id))
			json_fail(error, "two \"secrets\" have the id %u", ring->secrets[i].id);
		ring->count++;
	}
	if ((ring->send || (ring->strict && ring->count)) && !keyring_find(ring, ring->send))
		json_fail(error, "\"send\" is %u, which is none of the \"secrets\"", ring->send);
}

const char *keyring_print(const struct keyring *ring, char text[KEYRING_TEXT_MAX])
{
	char *at = text;

	at += sprintf(at, "\"send\":%u,\"strict\":%s,\"secrets\":[", ring->send,
		      ring->strict ? "true" : "false");
	for (unsigned i = 0; i < ring->count; i++) {
		at += sprintf(at, "%s{\"id\":%u,\"secret\":\"", i ? "," : "", ring->secrets[i].id);
		for (size_t n = 0; n < SECRET_SIZE; n++) {
			*at++ = digits[ring->secrets[i].bytes[n] >> 4];
			*at++ = digits[ring->secrets[i].bytes[n] & 0xf];
		}
		at = stpcpy(at, "\"}");
	}
	stpcpy(at, "]");
	return text;
}
