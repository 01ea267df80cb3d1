#include "ttpd/crypto/key_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"
#include "common/util.h"

#define KEY_FILE_MAX (64 * (size_t)KIB)

/* A misspelt "strict" must not pass in silence. The name is not quoted: it could be a secret. */
static void check_members(struct json_object *file, struct json_error *error)
{
	json_object_object_foreach(file, name, value) {
		(void)value;
		if (strcmp(name, "version") != 0 && strcmp(name, "send") != 0 &&
		    strcmp(name, "strict") != 0 && strcmp(name, "secrets") != 0)
			json_fail(error,
				  "a key file has only \"version\", \"send\", \"strict\" and "
				  "\"secrets\"; `ttpcli key new` makes one");
	}
}

static void wipe_secrets(struct json_object *file)
{
	struct json_object *secrets = json_object_object_get(file, "secrets");

	for (size_t i = 0;
	     json_object_is_type(secrets, json_type_array) && i < json_length(secrets); i++) {
		struct json_object *text =
			json_object_object_get(json_object_array_get_idx(secrets, i), "secret");

		if (json_object_is_type(text, json_type_string))
			explicit_bzero((char *)json_object_get_string(text),
				       (size_t)json_object_get_string_len(text));
	}
}

int key_file_parse(struct keyring *ring, const char *text, struct json_error *error)
{
	struct json_object *file = json_parse(text, strlen(text), error);

	if (!file)
		return -EINVAL;

	uint64_t version = json_need_uint(file, "version", 1, UINT32_MAX, error);

	if (version != KEY_FILE_VERSION)
		json_fail(error, "it has version %u, and this program reads version %d; upgrade it",
			  (unsigned)version, KEY_FILE_VERSION);
	check_members(file, error);
	json_need_uint(file, "send", 0, UINT32_MAX, error);
	keyring_read(ring, file, error);
	/* Unlike a slice, a file accepts plain text only if it says so. */
	ring->strict = json_get_bool(file, "strict", true, error);
	if (!ring->count)
		json_fail(error, "it has no \"secrets\"; `ttpcli key new` makes a key file");
	if (ring->strict && !ring->send)
		json_fail(error, "\"send\" is 0, for plain text, which needs \"strict\": false");
	wipe_secrets(file);
	json_object_put(file);
	if (!json_failed(error))
		return 0;
	explicit_bzero(ring, sizeof(*ring));
	return -EINVAL;
}

int key_file_read(struct keyring *ring, const char *path, struct json_error *error)
{
	struct stat status;
	char *text;

	/* Its group may read it. systemd's credentials look so too, through their ACL. */
	if (!stat(path, &status) && !S_ISDIR(status.st_mode) &&
	    status.st_mode & (S_IWGRP | S_IROTH | S_IWOTH))
		return json_fail(error,
				 "its mode is %03o, so others can read or change its secrets; run "
				 "`chmod 600` on it, and rotate the key if anybody may have",
				 status.st_mode & ACCESSPERMS);

	int err = text_read_file(path, KEY_FILE_MAX, &text, error);

	if (err)
		return err;
	err = key_file_parse(ring, text, error);
	explicit_bzero(text, strlen(text));
	free(text);
	return err;
}

int key_file_write(const struct keyring *ring, const char *path)
{
	char members[KEYRING_TEXT_MAX], text[KEYRING_TEXT_MAX + 32];
	int length = snprintf(text, sizeof(text), "{\"version\":%d,%s}\n", KEY_FILE_VERSION,
			      keyring_print(ring, members));
	int err = file_write_atomic(path, text, (size_t)length, S_IRUSR | S_IWUSR);

	explicit_bzero(members, sizeof(members));
	explicit_bzero(text, sizeof(text));
	return err;
}
